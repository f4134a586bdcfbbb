"""Sizes, how to share them out without losing a byte, and their sums."""

from collections.abc import Hashable, Iterable, Sequence
from itertools import accumulate, pairwise, repeat
from typing import NamedTuple, TypeVar

from msgspec import Struct

Key = TypeVar("Key", bound=Hashable)
Span = tuple[int, int]


class Amount(Struct, gc=False):
    stored: int = 0
    decoded: int | None = 0
    packed: int = 0
    estimated: bool = False
    """`stored` includes a share of a compressed container."""
    compressed: bool = False
    """It includes compressed code, so any one category's or kernel's part is an estimate too."""

    def __bool__(self) -> bool:
        return bool(self.stored or self.packed or self.decoded != 0)

    def add(self, other: "Amount") -> None:
        self.stored += other.stored
        self.packed += other.packed
        self.estimated |= other.estimated
        self.compressed |= other.compressed
        if self.decoded is None or other.decoded is None:
            self.decoded = None
        else:
            self.decoded += other.decoded

    def split(self, sizes: Sequence[int], costs: Sequence[int] | None = None) -> list["Amount"]:
        """Shares in proportion to `sizes`, or for the packed bytes to `costs` if they are known."""
        decoded: Sequence[int | None]
        if self.decoded is None:
            decoded = [None if size else 0 for size in sizes]
        else:
            decoded = apportion(self.decoded, sizes)
        stored, packed = apportion(self.stored, sizes), apportion(self.packed, costs or sizes)
        flags = repeat(self.estimated), repeat(self.compressed)
        return list(map(Amount, stored, decoded, packed, *flags))


def apportion(total: int, weights: Sequence[int]) -> Sequence[int]:
    """Whole shares that add up to `total`. If nothing has weight, the last has it all."""
    whole = sum(weights)
    if whole == total:
        return weights
    if not whole:
        return [*weights[:-1], total]
    marks = [total * mark // whole for mark in accumulate(weights, initial=0)]
    return [after - before for before, after in pairwise(marks)]


def total_of(amounts: Iterable[Amount]) -> Amount:
    """As `Amount.add` would give, without a call for each of what can be millions."""
    stored = decoded = packed = 0
    estimated = compressed = unknown = False
    for amount in amounts:
        stored += amount.stored
        packed += amount.packed
        estimated = estimated or amount.estimated
        compressed = compressed or amount.compressed
        if amount.decoded is None:
            unknown = True
        else:
            decoded += amount.decoded
    return Amount(stored, None if unknown else decoded, packed, estimated, compressed)


def summed(entries: Iterable[tuple[Key, Amount]]) -> dict[Key, Amount]:
    sums: dict[Key, Amount] = {}
    for key, amount in entries:
        if key not in sums:
            sums[key] = Amount()
        sums[key].add(amount)
    return sums


class Place(NamedTuple):
    """Where bytes are. `kind` is a kind of code, or one of `LEFTOVERS`."""

    path: str | None
    target: str | None
    kind: str
    relocatable: bool = False
    section: str | None = None
    package: str | None = None


class Symbol(NamedTuple):
    """A device function or variable, or the code of one line of a function."""

    name: str
    fingerprint: bytes | None
    """Equal for copies of the same data. None for code, and for data with no initial value."""
    line: str | None = None
    function: str | None = None
    """The one that the line belongs to, which may have been inlined."""


class Share(Struct, gc=False):
    """The bytes of one place that have one category, kernel and symbol."""

    place: Place
    category: str | None
    kernel: str | None
    amount: Amount
    symbol: Symbol | None = None


HOST, CONTAINER, OTHER, UNREADABLE = "host", "container", "other", "unreadable"
LEFTOVERS = {
    HOST: "[host]",
    CONTAINER: "[container overhead]",
    OTHER: "[other files]",
    UNREADABLE: "[unreadable]",
}
"""The kinds of bytes that are not GPU code, and what stands for their target and kernel."""
NO_SECTION = "[no host section]"
