"""Finds what violates each gate."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property

from msgspec import Struct

from gpuobj.analysis.diff.answer import (
    Amounts,
    Delta,
    Diff,
    ResourceChange,
    SignatureChange,
    Violation,
)
from gpuobj.analysis.diff.code_changes import CodeComparison
from gpuobj.analysis.diff.gates import Gate
from gpuobj.analysis.diff.harms import Harms
from gpuobj.analysis.diff.identity import is_numbered
from gpuobj.analysis.diff.kernels import KernelComparison
from gpuobj.analysis.diff.losses import Asked
from gpuobj.analysis.diff.pairing import KernelInFile, Sides
from gpuobj.analysis.diff.resources import worsening
from gpuobj.analysis.diff.routes import newly_compiled
from gpuobj.analysis.diff.scope import Scope
from gpuobj.analysis.diff.snapshot import FileFacts
from gpuobj.gpus.catalogue import Gpu, product_names
from gpuobj.gpus.gpu_names import listed_gpus
from gpuobj.gpus.rocm import parse_rocm
from gpuobj.model.kinds import KINDS
from gpuobj.model.paths import last_name
from gpuobj.model.wording import counted
from gpuobj.system.demangle import Demangler, is_mangled


def describe(delta: Delta) -> str:
    """`registers 10 -> 56`."""

    if delta.field == "dynamic_stack":
        return "the stack became dynamic" if delta.new else "the stack is no longer dynamic"
    if delta.field == "stub":
        return "now empty" if delta.new else "no longer empty"

    def shown(value: float | None) -> str:
        if value is None:
            return "unknown"
        return f"{value:.0%}" if delta.field == "occupancy" else f"{value:,}"

    return f"{delta.field} {shown(delta.old)} -> {shown(delta.new)}"


class Judge(Struct, dict=True):
    changes: Diff
    """Without its violations."""
    sides: Sides
    kernels: KernelComparison
    code: CodeComparison
    scope: Scope
    asked: Asked
    demangler: Demangler

    @cached_property
    def harms(self) -> Harms:
        return Harms(self.sides, self.kernels.pairs, self.kernels.successors, self.scope)

    def violations(self, gate: Gate) -> Iterable[Violation]:
        finders: dict[str, Callable[[Gate], Iterable[Violation]]] = {
            "gpu-lost": self._lost_gpus,
            "kernel-removed": self._removals,
            "layout": self._layouts,
            "code": self._code,
            "size": self._size,
            "launch": lambda _: self._about(gate, self.harms.of_launch()),
            "stub": lambda _: self._about(gate, self.harms.of_body()),
            "features": lambda _: self._about(gate, self.harms.of_features()),
            "debug": self._debug,
            "driver": self._driver,
            "jit": self._jit,
        }
        return finders.get(gate.name, self._resources)(gate)

    def why_nothing_compared(self, gate: Gate) -> str | None:
        """Such a gate has not been passed. Its violations must have been asked for."""
        name, compared = gate.name, self.kernels.compared
        if name == "code" and not self.code.compared:
            return "no kernel has its code on both sides for one target"
        if (gate.resource or name == "layout") and not compared[name]:
            where = "" if name == "layout" else " for one target or GPU"
            return f"no kernel records its {name}{where} on both sides"
        if name == "features" and not self.harms.features["compared"]:
            return "no kernel records its features on both sides"
        if name == "stub" and "stubs" in self.asked.left_out:
            return "one side does not record which kernels are empty"
        if name == "debug" and not all(any(map(_debug_levels, x.values())) for x in self.sides):
            return "one side does not record its debug level"
        return None

    def _lost_gpus(self, gate: Gate) -> Iterator[Violation]:
        if lost := self.changes.gpus.lost:
            yield Violation(gate.name, f"no longer serves {listed_gpus(lost)}")

    def _size(self, gate: Gate) -> Iterator[Violation]:
        yield from _growth(gate, "GPU code", self.changes.size.code_bytes)
        # The files' sizes say nothing of a selected part.
        if not self.scope.selects_code:
            yield from _growth(gate, "files", self.changes.size.file_bytes)

    def _debug(self, gate: Gate) -> Iterator[Violation]:
        was = {level for file in self.sides.old.values() for level in _debug_levels(file)}
        changes = (x for x in self.changes.builds if x.field == "debug" and "full" in x.added)
        paths = {path for each in changes for path in each.paths}
        if was and "full" not in was:
            paths |= {at for at, file in self.sides.new.items() if "full" in _debug_levels(file)}
        for path in sorted(paths):
            message = f"{last_name(path)} has full debug information, as when -G or -g is left on"
            yield Violation(gate.name, message, path=path)

    def _driver(self, gate: Gate) -> Iterator[Violation]:
        """A need that the given release meets is no harm."""
        software = self.asked.software
        for each in self.changes.min_driver:
            if each.old and (each.new is None or each.new > max(each.old, software.driver or 0)):
                need = f"driver {each.new}" if each.new else "a driver that is not known"
                yield Violation(gate.name, _later(need, each.old, each.gpus))
        for rocm in self.changes.min_rocm:
            had = max(parse_rocm(rocm.old) if rocm.old else (0, 0), software.rocm or (0, 0))
            if rocm.new and parse_rocm(rocm.new) > had:
                yield Violation(gate.name, _later(f"ROCm {rocm.new}", rocm.old or "any", rocm.gpus))

    def _jit(self, gate: Gate) -> Iterator[Violation]:
        kernels = self.kernels
        pairs = (*kernels.pairs, *kernels.successors)
        if found := newly_compiled(self.sides, pairs, kernels.newcomers, self.asked.gpus):
            affected = frozenset[Gpu]().union(*found.values())
            gpus = listed_gpus(product_names(gpu for gpu in self.asked.gpus if gpu in affected))
            message = f"{gpus} must now compile up to {counted(len(found), 'kernel')} at load"
            yield Violation(gate.name, message)

    def _is_launched_by_name(self, name: str, paths: Sequence[str]) -> bool:
        """Any other kernel's launches are built again with it."""
        is_bare = any((self.sides.new.get(at) or self.sides.old[at]).is_bare for at in paths)
        return not is_numbered(name) and (is_bare or not is_mangled(name))

    def _removals(self, gate: Gate) -> Iterator[Violation]:
        replaced = {old.name for old, _ in self.kernels.successors}
        lost_files = set(self.changes.paths.removed)
        for each in self.kernels.changes.removed:
            is_tuned = each.name in replaced and not self._is_launched_by_name(
                each.name, each.paths
            )
            is_edited_out = is_numbered(each.name) and lost_files.isdisjoint(each.paths)
            if not (gate.is_lenient and (is_tuned or is_edited_out)):
                message = "one kernel of this name was removed" if each.namesakes else "removed"
                name = each.name, each.demangled_name
                yield Violation(gate.name, message, *name, None, each.paths[0])
        for old in self.kernels.changes.renamed:
            matters = self._is_launched_by_name(old.old_name, old.paths)
            if matters if gate.is_lenient else not is_numbered(old.old_name):
                message = f"renamed to {old.demangled_name or old.name}"
                name = old.old_name, old.old_demangled_name
                yield Violation(gate.name, message, *name, None, old.paths[0])
        for change in self.kernels.changes.changed:
            if change.new_target is None:
                yield _at(change, gate, "no code for this target any more")

    def _layouts(self, gate: Gate) -> Iterator[Violation]:
        for each in self.kernels.changes.signature_changed:
            if gate.is_lenient and not self._is_launched_by_name(each.name, each.paths):
                continue
            message = _signature_message(each)
            yield Violation(gate.name, message, each.name, each.demangled_name, None, each.paths[0])
        entries = self.kernels.layouts_become_unknown
        yield from self._about(
            gate, [(entry, "the layout became unknown", None) for entry in entries]
        )

    def _code(self, gate: Gate) -> Iterator[Violation]:
        for message, rows in (
            ("the code changed", self.code.kernels),
            ("the device function changed", self.code.functions),
            ("the data changed", self.code.data),
        ):
            for each in rows:
                for target in each.targets:
                    name, path = (each.name, each.demangled_name), each.paths[0]
                    yield Violation(gate.name, message, *name, target, path)
        entries = self.code.become_unknown
        yield from self._about(gate, [(each, "the code became unknown", None) for each in entries])

    def _resources(self, gate: Gate) -> Iterator[Violation]:
        is_inherited = gate.is_lenient or gate.name == "spills"
        for change in self.kernels.changes.changed + self.kernels.successor_changes * is_inherited:
            for delta in change.changes:
                if (gate.name, delta.field, delta.new) == ("private", "dynamic_stack", 1):
                    yield _at(change, gate, describe(delta))
                entry = KernelInFile(change.path, change.name)
                if delta.field != gate.name or self._is_free(gate, entry, change.new_target):
                    continue
                worse_by = worsening(delta)
                if worse_by is None or gate.is_exceeded(worse_by, delta.old or 0):
                    yield _at(change, gate, describe(delta))
        if gate.name == "spills":
            rows = [
                (
                    entry,
                    f"new code with spills {spills:,} {KINDS[slot.kind].spill_unit}",
                    slot.label,
                )
                for entry, slot, spills in sorted(self.kernels.new_spills, key=repr)
                if gate.is_exceeded(spills, 0) and not self._is_free(gate, entry, slot.label)
            ]
            yield from self._about(gate, rows)
        if gate.name == "private":
            stacks = sorted(set(self.kernels.new_dynamic_stacks), key=repr)
            message = "new code with a dynamic stack"
            yield from self._about(gate, [(entry, message, slot.label) for entry, slot in stacks])

    def _is_free(self, gate: Gate, entry: KernelInFile, target: str | None) -> bool:
        """AMD's spills to other registers cost no access to memory."""
        is_lenient = gate.is_lenient and gate.name == "spills"
        return is_lenient and (entry, target) in self.kernels.without_stack

    def _about(
        self, gate: Gate, found: Iterable[tuple[KernelInFile, str, str | None]]
    ) -> Iterator[Violation]:
        rows = list(dict.fromkeys(found))
        names = self.demangler.demangle(entry.name for entry, _, _ in rows)
        for (entry, message, target), demangled in zip(rows, names, strict=True):
            yield Violation(gate.name, message, entry.name, demangled, target, entry.path)


def _debug_levels(file: FileFacts) -> set[str]:
    return {fact.value for _, fact in file.build if fact.field == "debug"}


def _later(need: str, was: int | str, gpus: list[str]) -> str:
    return f"it needs {need} where {was} was enough, on {listed_gpus(gpus)}"


def _signature_message(change: SignatureChange) -> str:
    if change.old_layout == change.new_layout:
        return "the parameter types changed"
    return "the argument layout changed"


def _at(change: ResourceChange, gate: Gate, message: str) -> Violation:
    where = change.gpu or change.target
    return Violation(gate.name, message, change.name, change.demangled_name, where, change.path)


def _growth(gate: Gate, what: str, size: Amounts) -> Iterator[Violation]:
    if size.old is not None and size.new is None:
        yield Violation(gate.name, f"the size of the {what} became unknown")
    elif size.old is not None and size.new and gate.is_exceeded(size.new - size.old, size.old):
        yield Violation(gate.name, f"the {what} grew from {size.old:,} to {size.new:,} bytes")
