"""The conditions of `--fail-on`: reading them, and finding what violates them."""

import re
from collections.abc import Iterator
from typing import NamedTuple, cast

from gpuobj.analysis.diff.answer import (
    Amounts,
    Delta,
    GpuChanges,
    Resource,
    ResourceChange,
    SignatureChange,
    SizeChange,
    Violation,
)
from gpuobj.analysis.diff.code_changes import CodeComparison
from gpuobj.analysis.diff.kernels import KernelComparison
from gpuobj.analysis.diff.pairing import KernelInFile
from gpuobj.analysis.diff.resources import worsening
from gpuobj.gpus.targets import split_list
from gpuobj.model.amounts import parse_amount
from gpuobj.model.errors import RequestError
from gpuobj.model.options import Words
from gpuobj.system.demangle import Demangler

_PLAIN = ("gpu-lost", "kernel-removed", "layout", "code")
_RESOURCES = ("spills", "occupancy", "registers", "shared", "private")
GATES = (*_PLAIN, *_RESOURCES, "size")
_IN_BYTES = ("shared", "private", "size")
_SPELLING = re.compile(r"([a-z-]+) ?(?:[:=>] ?(.+))?")
_NUMBER = re.compile(r"(\d{1,15}(?:\.\d{1,15})?) ?(%?)", re.ASCII)
_ROUNDING = 1e-9


class Gate(NamedTuple):
    """It fails when a value gets worse by more than `allowed`."""

    name: str
    text: str
    allowed: float = 0
    relative: bool = False

    @property
    def resource(self) -> Resource | None:
        return cast(Resource, self.name) if self.name in _RESOURCES else None

    def is_exceeded(self, worse_by: float, base: float) -> bool:
        return worse_by > (self.allowed * base if self.relative else self.allowed) + _ROUNDING


def parse_gates(fail_on: Words) -> list[Gate]:
    values = [fail_on] if isinstance(fail_on, str) else list(fail_on)
    # An empty variable in a CI script must not switch the gates off.
    if not all(map(split_list, values)):
        raise RequestError(f"an empty gate; use {', '.join(GATES)}")
    return [_parse_gate(text) for text in dict.fromkeys(split_list(values))]


def _parse_gate(text: str) -> Gate:
    match = _SPELLING.fullmatch(text.lower())
    if match is None or match[1] not in GATES:
        raise RequestError(f"unknown gate {text!r}; use {', '.join(GATES)}, as in registers:8")
    name, threshold = match.groups()
    if threshold is None:
        return Gate(name, text)
    if name in _PLAIN:
        raise RequestError(f"the gate {name} takes no threshold")
    number = _NUMBER.fullmatch(threshold)
    if number and number[2] == "%":
        return Gate(name, text, float(number[1]) / 100, relative=name != "occupancy")
    amount = parse_amount(threshold)
    if amount is None or name == "occupancy" or not (number or name in _IN_BYTES):
        example = {"shared": "1KiB or ", "size": "1MB or ", "occupancy": ""}.get(name, "8 or ")
        raise RequestError(f"{text!r} has no valid threshold; give one such as {example}10%")
    return Gate(name, text, amount)


def describe(delta: Delta) -> str:
    """`registers 10 -> 56`."""

    if delta.field == "dynamic_stack":
        return "the stack became dynamic" if delta.new else "the stack is no longer dynamic"

    def shown(value: float | None) -> str:
        if value is None:
            return "unknown"
        return f"{value:.0%}" if delta.field == "occupancy" else f"{value:,}"

    return f"{delta.field} {shown(delta.old)} -> {shown(delta.new)}"


class Judge(NamedTuple):
    gpus: GpuChanges
    size: SizeChange
    kernels: KernelComparison
    code: CodeComparison
    demangler: Demangler
    whole_files: bool
    """Whether the files' sizes count: they say nothing of a selected part."""

    def violations(self, gate: Gate) -> Iterator[Violation]:
        if gate.name == "gpu-lost":
            if self.gpus.lost:
                yield Violation(gate.name, f"no longer serves {', '.join(self.gpus.lost)}")
        elif gate.name == "kernel-removed":
            yield from self._removals(gate)
        elif gate.name == "layout":
            yield from self._layouts(gate)
        elif gate.name == "code":
            yield from self._code(gate)
        elif gate.name == "size":
            yield from _growth(gate, "GPU code", self.size.code_bytes)
            if self.whole_files:
                yield from _growth(gate, "files", self.size.file_bytes)
        else:
            yield from self._resources(gate)

    def emptiness(self, gate: Gate) -> Iterator[Violation]:
        """A gate that compared nothing has not been passed."""
        if gate.name == "size":
            return
        if not self.kernels.old_count:
            yield Violation(gate.name, "nothing was compared: OLD has no kernel")
        elif gate.name == "code" and not self.code.compared:
            message = "nothing was compared: no kernel has its code on both sides for one target"
            yield Violation(gate.name, message)
        elif (gate.resource or gate.name == "layout") and not self.kernels.compared[gate.name]:
            where = "" if gate.name == "layout" else " for one target or GPU"
            message = (
                f"nothing was compared: no kernel records its {gate.name}{where} on both sides"
            )
            yield Violation(gate.name, message)

    def _removals(self, gate: Gate) -> Iterator[Violation]:
        for each in self.kernels.changes.removed:
            message = "one kernel of this name was removed" if each.namesakes else "removed"
            yield Violation(gate.name, message, each.name, each.demangled_name, None, each.paths[0])
        for old in self.kernels.changes.renamed:
            message = f"renamed to {old.demangled_name or old.name}"
            yield Violation(
                gate.name, message, old.old_name, old.old_demangled_name, None, old.paths[0]
            )
        for change in self.kernels.changes.changed:
            if change.new_target is None:
                yield _at(change, gate, "no code for this target any more")

    def _layouts(self, gate: Gate) -> Iterator[Violation]:
        for each in self.kernels.changes.signature_changed:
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
        for change in self.kernels.changes.changed:
            for delta in change.changes:
                if (gate.name, delta.field, delta.new) == ("private", "dynamic_stack", 1):
                    yield _at(change, gate, describe(delta))
                if delta.field != gate.name:
                    continue
                worse_by = worsening(delta)
                if worse_by is None or gate.is_exceeded(worse_by, delta.old or 0):
                    yield _at(change, gate, describe(delta))
        if gate.name == "spills":
            rows = [
                (entry, f"new code with spills {spills:,}", slot.label)
                for entry, slot, spills in sorted(self.kernels.new_spills, key=repr)
                if gate.is_exceeded(spills, 0)
            ]
            yield from self._about(gate, list(rows))
        if gate.name == "private":
            stacks = sorted(set(self.kernels.new_dynamic_stacks), key=repr)
            message = "new code with a dynamic stack"
            yield from self._about(gate, [(entry, message, slot.label) for entry, slot in stacks])

    def _about(
        self, gate: Gate, rows: list[tuple[KernelInFile, str, str | None]]
    ) -> Iterator[Violation]:
        names = self.demangler.demangle(entry.name for entry, _, _ in rows)
        for (entry, message, target), demangled in zip(rows, names, strict=True):
            yield Violation(gate.name, message, entry.name, demangled, target, entry.path)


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
