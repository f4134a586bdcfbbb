"""Kernels and data that a file holds several times, and kernels that several libraries hold."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from operator import attrgetter
from typing import NamedTuple

from msgspec.structs import replace

from gpuobj.analysis.size.answer import Duplicate, Measure
from gpuobj.analysis.size.grouping import Demangled
from gpuobj.analysis.size.probe import Layout
from gpuobj.analysis.size.tally import Amount, Share, summed, total_of


class _Build(NamedTuple):
    """Copies agree in these. Relocatable code is compared apart."""

    target: str | None
    kind: str
    relocatable: bool


class _Copy(NamedTuple):
    path: str | None
    name: str
    amount: Amount


class DuplicateFinder:
    """Kernels are matched by name, and data by its fingerprint."""

    def __init__(self) -> None:
        self._found: list[Duplicate] = []
        self._in_file: dict[tuple[_Build, str | bytes], list[_Copy]] = defaultdict(list)
        self._in_hosts: dict[tuple[_Build, str], list[_Copy]] = defaultdict(list)
        """Each host's largest copy. Loose code objects are alternatives, and often share names."""
        self._exporters: dict[str, list[str | None]] = defaultdict(list)
        self._exports: frozenset[str] | None = None

    def begin_file(self, layout: Layout | None) -> None:
        self._exports = layout.exports if layout else None

    def add_object(self, parts: Sequence[Share]) -> None:
        if not parts:
            return
        place = parts[0].place
        build = _Build(place.target, place.kind, place.relocatable)
        for name, amount in summed((p.kernel, p.amount) for p in parts if p.kernel).items():
            self._in_file[build, name].append(_Copy(place.path, name, amount))
        for part in parts:
            if part.symbol and part.symbol.fingerprint and part.kernel is None:
                copy = _Copy(place.path, part.symbol.name, part.amount)
                self._in_file[build, part.symbol.fingerprint].append(copy)

    def end_file(self) -> None:
        exported: dict[str, str | None] = {}
        for (build, key), copies in self._in_file.items():
            if len(copies) > 1:
                duplicate = _duplicate(build, copies)
                duplicate.what = "kernel" if isinstance(key, str) else "data"
                self._found.append(duplicate)
            if isinstance(key, str) and self._exports is not None:
                self._in_hosts[build, key].append(max(copies, key=_stored))
                if key in self._exports:
                    exported[key] = copies[0].path
        for name, path in exported.items():
            self._exporters[name].append(path)
        self._in_file.clear()

    def result(self, demangled: Demangled, measure: Measure) -> list[Duplicate]:
        found = [*self._found, *self._across_files()]
        for duplicate in found:
            duplicate.demangled_name = demangled.get(duplicate.name)
        return sorted(found, key=attrgetter(f"{measure}_bytes"), reverse=True)

    def _across_files(self) -> Iterator[Duplicate]:
        """Two exports clash whatever the targets, so they get a row even where none is wasted."""
        clashes = {name: paths for name, paths in self._exporters.items() if len(paths) > 1}
        unlisted, kinds = dict(clashes), {}
        for (build, name), copies in self._in_hosts.items():
            kinds[name] = build.kind
            if len(copies) > 1:
                paths = [copy.path for copy in copies]
                exporters = set(self._exporters.get(name, ()))
                exported_by = [path for path in paths if path in exporters]
                if exported_by == clashes.get(name):
                    unlisted.pop(name, None)
                yield replace(_duplicate(build, copies), paths=paths, exported_by=exported_by)
        for name, paths in unlisted.items():
            copies = [_Copy(path, name, Amount()) for path in paths]
            duplicate = _duplicate(_Build(None, kinds[name], False), copies)
            yield replace(duplicate, wasted_copies=0, paths=paths, exported_by=paths)


def _stored(copy: _Copy) -> int:
    return copy.amount.stored


def _duplicate(build: _Build, copies: Iterable[_Copy]) -> Duplicate:
    """The largest copy is taken to stay, so the waste is not overstated."""
    kept, *others = sorted(copies, key=_stored, reverse=True)
    wasted = total_of(copy.amount for copy in others)
    return Duplicate(
        path=kept.path,
        target=build.target,
        kind=build.kind,
        name=kept.name,
        demangled_name=None,
        copies=len(others) + 1,
        wasted_copies=len(others),
        stored_bytes=wasted.stored,
        decoded_bytes=wasted.decoded,
        packed_bytes=wasted.packed,
        stored_is_estimate=wasted.estimated or wasted.compressed,
        paths=[kept.path],
    )
