"""Holds kernels to the launch and the limits that a policy gives them."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Self

from gpuobj.analysis.diff.answer import Violation
from gpuobj.analysis.diff.scope import Scope, loaded_slots
from gpuobj.analysis.diff.snapshot import Filter, ImageKey, KernelFacts, KernelResources, Snapshot
from gpuobj.analysis.gate.policy import KernelRule
from gpuobj.analysis.listing.kernel_fields import checked_features
from gpuobj.gpus.catalogue import Gpu
from gpuobj.gpus.launching import GivenLaunch, launchability
from gpuobj.gpus.occupancy import check_launch
from gpuobj.model.amounts import amount_of, percentage_of
from gpuobj.model.errors import RequestError
from gpuobj.model.kinds import KINDS
from gpuobj.system.demangle import Demangler


class Rule(NamedTuple):
    scope: Scope
    pattern: str
    launch: GivenLaunch
    most_registers: int | None
    most_spill_bytes: int | None
    least_occupancy: float | None
    uses: frozenset[str]
    never_uses: frozenset[str]

    @classmethod
    def of(cls, stated: KernelRule) -> Self:
        launch = GivenLaunch(stated.block_size, amount_of(stated.dynamic_shared, "dynamic-shared"))
        check_launch(*launch)
        spills, occupancy = stated.max_spill_bytes, stated.min_occupancy
        if occupancy is not None and not occupancy.strip().endswith("%"):
            raise RequestError(f'min-occupancy needs a percentage such as "25%", not {occupancy!r}')
        return cls(
            Scope([Filter(name=stated.name)], (), include_relocatable=False),
            stated.name,
            launch,
            stated.max_registers,
            None if spills is None else amount_of(spills, "max-spill-bytes"),
            None if occupancy is None else percentage_of(occupancy, "min-occupancy"),
            checked_features(stated.uses),
            checked_features(stated.never_uses),
        )


class _Code(NamedTuple):
    slot: ImageKey
    build: KernelResources
    device: str | None
    label: str


class RuledKernels:
    def __init__(self, rules: Sequence[Rule], snapshot: Snapshot, gpus: Sequence[Gpu]) -> None:
        self._files, self._gpus = snapshot.files, gpus
        self._rules: dict[str, list[Rule]] = {}
        names = [name for file in snapshot.files.values() for name in file.kernels]
        demangler = Demangler()
        for rule in rules:
            matching = rule.scope.matching(names, demangler)
            # What could not be read fails the gate by itself, and may hold the kernel.
            if not matching and not any(file.gaps for file in snapshot.files.values()):
                raise RequestError(f"the policy's kernel name {rule.pattern!r} matches no kernel")
            for name in matching:
                self._rules.setdefault(name, []).append(rule)

    def launch_of(self, name: str) -> GivenLaunch:
        """The last rule that gives a value settles it."""
        launches = [each.launch for each in reversed(self._rules.get(name, ()))]
        return GivenLaunch(
            next((each.block_size for each in launches if each.block_size), None),
            next((each.dynamic_shared for each in launches if each.dynamic_shared), 0),
        )

    def violations(self) -> Iterator[Violation]:
        applied: set[str] = set()
        for path, file in self._files.items():
            for name in sorted(self._rules.keys() & file.kernels.keys()):
                kernel, needs_shared = file.kernels[name], name in file.with_dynamic_shared
                for code in self._code_of(kernel):
                    applied.update(each.pattern for each in self._rules[name])
                    for gate, message in self._breaches(
                        name, kernel, code, needs_shared=needs_shared
                    ):
                        yield Violation(gate, message, name, None, code.label, path)
        for pattern in sorted(
            {x.pattern for rules in self._rules.values() for x in rules} - applied
        ):
            yield Violation("no-kernels", f"none of the GPUs loads a kernel named {pattern}")

    def _code_of(self, kernel: KernelFacts) -> list[_Code]:
        """What the GPUs load, or without them all that is compiled."""
        if self._gpus:
            return [
                _Code(slot, build, str(gpu.target), gpu.name)
                for gpu in self._gpus
                for slot, build in kernel.builds
                if slot in loaded_slots(gpu, kernel)[:1]
            ]
        every = [_Code(slot, build, slot.target, slot.label) for slot, build in kernel.builds]
        return [each for each in every if KINDS[each.slot.kind].is_machine_code] or every

    def _breaches(
        self, name: str, kernel: KernelFacts, code: _Code, *, needs_shared: bool
    ) -> Iterator[tuple[str, str]]:
        known = [text.split(",") for slot, text in kernel.uses if slot == code.slot]
        for rule in self._rules[name]:
            own, common = rule.launch, self.launch_of(name)
            launch = GivenLaunch(
                own.block_size or common.block_size, own.dynamic_shared or common.dynamic_shared
            )
            if rule.least_occupancy and needs_shared and not launch.dynamic_shared:
                yield "occupancy", "it uses dynamic shared memory; give its size as dynamic-shared"
            yield from _against_limits(rule, code, launch)
            if (rule.uses or rule.never_uses) and not known:
                yield "features", "its features are unknown"
            for uses in known:
                yield from (
                    ("features", f"it does not use {x}") for x in sorted(rule.uses - {*uses})
                )
                yield from (("features", f"it uses {x}") for x in uses if x in rule.never_uses)


def _against_limits(rule: Rule, code: _Code, launch: GivenLaunch) -> Iterator[tuple[str, str]]:
    slot, build, device, _ = code
    unknown = "unknown" if KINDS[slot.kind].is_machine_code else "unknown until its PTX is compiled"
    found = launchability(device or "", build.usage(slot.kind), *launch)
    if any(rule.launch) and found.launch == "fails":
        yield "launch", f"it cannot launch: {found.launch_reason}"
    elif any(rule.launch) and found.launch is None:
        yield "launch", f"whether it launches is {unknown}"
    if (most := rule.most_registers) is not None:
        if build.registers is None:
            yield "registers", f"its registers are {unknown}"
        elif build.registers > most:
            yield "registers", f"it takes {build.registers} registers, and the limit is {most}"
    if (most := rule.most_spill_bytes) is not None and build.spills != 0 and build.private != 0:
        if build.spill_bytes is None:
            yield (
                "spills",
                "it spills an unknown number of bytes"
                if build.spills
                else f"its spills are {unknown}",
            )
        elif build.spill_bytes > most:
            yield "spills", f"it spills {build.spill_bytes:,} bytes, and the limit is {most:,}"
    if (least := rule.least_occupancy) is not None and found.launch != "fails":
        if (share := build.occupancy(slot.kind, device, launch)) is None:
            yield "occupancy", f"its occupancy is {unknown}"
        elif 100 * share < least:
            yield "occupancy", f"its occupancy is {100 * share:.3g}%, and the least is {least:g}%"
