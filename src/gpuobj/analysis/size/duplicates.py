"""Kernels that several translation units of one file each compiled for themselves."""

from collections import defaultdict
from collections.abc import Iterable
from operator import attrgetter

from gpuobj.analysis.size.answer import Duplicate, Measure
from gpuobj.analysis.size.grouping import Demangled
from gpuobj.analysis.size.tally import Amount, Part, Place, summed, total_of
from gpuobj.engine.nodes import Node


class DuplicateFinder:
    """Copies have the same name, file, target and kind. Relocatable code is compared apart."""

    def __init__(self) -> None:
        self._found: list[Duplicate] = []
        self._copies: dict[tuple[Place, str], list[Amount]] = defaultdict(list)

    def add_object(self, node: Node, parts: Iterable[Part]) -> None:
        owned = (((p.place, p.kernel), p.amount) for p in parts if p.kernel is not None)
        for key, amount in summed(owned).items():
            self._copies[key].append(amount)

    def end_file(self) -> None:
        for (place, name), copies in self._copies.items():
            if len(copies) > 1:
                self._found.append(_duplicate(place, name, copies))
        self._copies.clear()

    def result(self, demangled: Demangled, measure: Measure) -> list[Duplicate]:
        for duplicate in self._found:
            duplicate.demangled_name = demangled.get(duplicate.name)
        return sorted(self._found, key=attrgetter(f"{measure}_bytes"), reverse=True)


def _duplicate(place: Place, name: str, copies: list[Amount]) -> Duplicate:
    """The largest copy is taken to stay, so the waste is not overstated."""
    wasted = total_of(sorted(copies, key=lambda copy: copy.stored)[:-1])
    return Duplicate(
        path=place.path,
        target=place.target,
        kind=place.kind,
        name=name,
        demangled_name=None,
        copies=len(copies),
        wasted_copies=len(copies) - 1,
        stored_bytes=wasted.stored,
        decoded_bytes=wasted.decoded,
        packed_bytes=wasted.packed,
        stored_is_estimate=wasted.estimated or wasted.compressed,
    )
