"""Holds kernels to the launch and the limits that a policy gives them."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Self

from gpuobj.analysis.diff.answer import Violation
from gpuobj.analysis.diff.routes import FileRoutes
from gpuobj.analysis.diff.scope import Scope, loaded_slots
from gpuobj.analysis.diff.snapshot import Filter, ImageKey, KernelFacts, KernelResources, Snapshot
from gpuobj.analysis.gate.policy import KernelRule
from gpuobj.analysis.listing.kernel_fields import checked_features
from gpuobj.formats.instructions import perhaps_inlined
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
    block_size: int | None
    dynamic_shared: int | None
    most_registers: int | None
    most_spill_bytes: int | None
    least_occupancy: float | None
    uses: frozenset[str]
    never_uses: frozenset[str]

    @classmethod
    def of(cls, stated: KernelRule) -> Self:
        check_launch(stated.block_size, 0)
        shared, spills = stated.dynamic_shared, stated.max_spill_bytes
        occupancy = stated.min_occupancy
        if occupancy is not None and not occupancy.strip().endswith("%"):
            raise RequestError(f'min-occupancy needs a percentage such as "25%", not {occupancy!r}')
        return cls(
            Scope([Filter(name=stated.name)], (), include_relocatable=False),
            stated.name,
            stated.block_size,
            None if shared is None else amount_of(shared, "dynamic-shared"),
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

    @property
    def unknown(self) -> str:
        is_compiled = KINDS[self.slot.kind].is_machine_code
        return "unknown" if is_compiled else "unknown until it is compiled"


_NOT_LISTED = ImageKey("unknown", None), KernelResources()
"""What a GPU compiles out of a zebin, or out of the objects of a device link."""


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
        return _launch_by(self._rules.get(name, ()))

    def violations(self) -> Iterator[Violation]:
        applied: set[str] = set()
        for path, file in self._files.items():
            routes = FileRoutes(file, self._gpus)
            for name in sorted(self._rules.keys() & file.kernels.keys()):
                kernel, rules = file.kernels[name], self._rules[name]
                for code in self._code_of(kernel, routes):
                    applied.update(each.pattern for each in rules)
                    for gate, message in _breaches(
                        rules, kernel, code, needs_shared=name in file.with_dynamic_shared
                    ):
                        yield Violation(gate, message, name, None, code.label, path)
        patterns = {each.pattern for rules in self._rules.values() for each in rules}
        for pattern in sorted(patterns - applied):
            yield Violation("no-kernels", f"none of the GPUs loads a kernel named {pattern}")

    def _code_of(self, kernel: KernelFacts, routes: FileRoutes) -> Iterator[_Code]:
        """What the GPUs load, in any of their modes, or without them all that is compiled."""
        if not self._gpus:
            every = [_Code(slot, build, slot.target, slot.label) for slot, build in kernel.builds]
            yield from [each for each in every if KINDS[each.slot.kind].is_machine_code] or every
        for gpu in self._gpus:
            slots = loaded_slots(gpu, kernel)
            builds = [(slot, build) for slot, build in kernel.builds if slot in slots]
            if gpu in routes.of(kernel).jit:
                sources = [(s, build) for s, build in builds if not KINDS[s.kind].is_machine_code]
                builds = sources or [_NOT_LISTED]
            yield from (_Code(*each, str(gpu.target), gpu.name) for each in builds)


def _launch_by(rules: Sequence[Rule]) -> GivenLaunch:
    """The last rule that gives a value settles it."""
    sizes = (each.block_size for each in reversed(rules) if each.block_size)
    shared = (each.dynamic_shared for each in reversed(rules) if each.dynamic_shared is not None)
    return GivenLaunch(next(sizes, None), next(shared, 0))


def _breaches(
    rules: Sequence[Rule], kernel: KernelFacts, code: _Code, *, needs_shared: bool
) -> Iterator[tuple[str, str]]:
    lacks_shared = needs_shared and all(each.dynamic_shared is None for each in rules)
    for rule in rules:
        if rule.least_occupancy and lacks_shared:
            yield "occupancy", "it uses dynamic shared memory; give its size as dynamic-shared"
        yield from _against_limits(rule, code, _launch_by([*rules, rule]))
        if rule.most_spill_bytes is not None and (text := _spills(code, rule.most_spill_bytes)):
            yield "spills", text
        if rule.uses or rule.never_uses:
            yield from (("features", text) for text in _against_features(rule, kernel, code))


def _against_limits(rule: Rule, code: _Code, launch: GivenLaunch) -> Iterator[tuple[str, str]]:
    slot, build, device, _ = code
    found = launchability(device or "", build.usage(slot.kind), *launch)
    if rule.block_size or rule.dynamic_shared:
        if found.launch == "fails":
            yield "launch", f"it cannot launch: {found.launch_reason}"
        elif found.launch is None:
            yield "launch", f"whether it launches is {code.unknown}"
    if (most := rule.most_registers) is not None:
        if build.registers is None:
            yield "registers", f"its registers are {code.unknown}"
        elif build.registers > most:
            yield "registers", f"it takes {build.registers} registers, and the limit is {most}"
    if (least := rule.least_occupancy) is not None and found.launch != "fails":
        if (share := build.occupancy(slot.kind, device, launch)) is None:
            yield "occupancy", f"its occupancy is {code.unknown}"
        elif 100 * share < least:
            yield "occupancy", f"its occupancy is {100 * share:.3g}%, and the least is {least:g}%"


def _spills(code: _Code, most: int) -> str | None:
    """Without a stack, they can only go to other registers."""
    build = code.build
    if 0 in (build.spills, build.private):
        return None
    amount = build.spills if KINDS[code.slot.kind].spill_unit == "B" else build.spill_bytes
    if amount is not None:
        return f"it spills {amount:,} bytes, and the limit is {most:,}" if amount > most else None
    if build.spills:
        return "it spills an unknown number of bytes"
    return f"its spills are {code.unknown}"


def _against_features(rule: Rule, kernel: KernelFacts, code: _Code) -> Iterator[str]:
    kind, copies = KINDS[code.slot.kind], kernel.features_in(code.slot)
    if not copies:
        yield "its features are unknown"
    for uses in copies:
        for feature in sorted(rule.uses | rule.never_uses):
            if feature in uses:
                if feature in rule.never_uses:
                    yield f"it uses {feature}"
            elif kind.declared_features and feature not in kind.declared_features:
                yield f"whether it uses {feature} is unknown"
            elif feature in rule.uses:
                yield f"it does not use {feature}"
            elif feature == "local-memory" and not kind.is_machine_code:
                yield f"whether it uses {feature} is {code.unknown}"
            elif feature in perhaps_inlined(uses):
                yield f"it uses hostcall, as for {feature}"
