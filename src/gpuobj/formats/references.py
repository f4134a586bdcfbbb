"""What the functions and variables of a code object refer to."""

from collections.abc import Iterable
from functools import cache
from pkgutil import resolve_name
from typing import NamedTuple, Protocol

from gpuobj.binary.region import Region
from gpuobj.formats.digests import is_literal
from gpuobj.formats.instructions import reached
from gpuobj.formats.symbols import DeviceSymbol
from gpuobj.model.errors import UnsupportedError
from gpuobj.model.kinds import KINDS
from gpuobj.model.limits import Limits, RecordBudget


class Use(NamedTuple):
    offset: int
    """Of the instruction, its operand or the pointer, from the start of what holds it."""
    name: str
    """Empty for data without a symbol."""
    within: int = 0
    """How far into that it points."""
    text: str | None = None
    """If it is a string."""


class References(Protocol):
    symbols: list[DeviceSymbol]

    def of(self, symbol: DeviceSymbol) -> Iterable[Use]: ...

    def text_of(self, symbol: DeviceSymbol) -> str | None: ...


def read_references(kind: str, region: Region, limits: Limits) -> References:
    if not (reader := KINDS[kind].references):
        raise UnsupportedError(f"what {kind} refers to cannot be read")
    references: References = resolve_name(reader)(region.in_memory(), limits)
    return references


def as_text(value: bytes, name: str) -> str | None:
    """A string of C. In a variable, a few characters are more likely a number."""
    shortest = 1 if not name or is_literal(name) else 4
    start, end, rest = value.partition(b"\0")
    text = start.decode(errors="replace")
    is_printable = "".join(text.split()).isprintable() and "\ufffd" not in text
    return text if end and len(text) >= shortest and is_printable and not any(rest) else None


class Reach:
    """Follows calls, and the pointers in data."""

    def __init__(self, references: References, limits: Limits) -> None:
        by_name = {each.name: each for each in references.symbols}
        self._budget = RecordBudget(limits, "references")
        self.uses = cache(
            lambda name: list(references.of(by_name[name])) if name in by_name else []
        )
        self._names = cache(lambda name: list(dict.fromkeys(x.name for x in self.uses(name))))
        self._kernels = [each.name for each in references.symbols if each.kind == "kernel"]

    def of(self, name: str) -> list[str]:
        """That name comes first."""
        return reached(name, self._names, self._budget)

    def users(self) -> dict[str, list[str]]:
        """By symbol, the kernels that reach it."""
        found: dict[str, list[str]] = {}
        for kernel in self._kernels:
            for name in self.of(kernel)[1:]:
                found.setdefault(name, []).append(kernel)
        return found
