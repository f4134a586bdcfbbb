"""The kernels, device functions and variables whose bytes changed, and how their builds did."""

from collections.abc import Collection, Iterable, Iterator, Mapping

from gpuobj.analysis.diff.answer import BuildChange, KernelName, NameChanges
from gpuobj.analysis.diff.fingerprints import flags_of
from gpuobj.analysis.diff.pairing import KernelInFile, Pair, Sides, comparable_names
from gpuobj.analysis.diff.resources import matches
from gpuobj.analysis.diff.scope import Scope
from gpuobj.analysis.diff.snapshot import (
    FileFacts,
    ImageKey,
    KernelFacts,
    by_slot,
    key_of,
    labels_of,
)
from gpuobj.system.demangle import Demangler

_IMAGE_FACTS = (
    "ptx_version",
    "compression",
    "code_object_version",
    "generic_version",
    "ccob_version",
)


class Named:
    """Collects rows by name, each with all its files and targets."""

    def __init__(self) -> None:
        self._found: dict[str, tuple[set[str], set[ImageKey]]] = {}

    def add(self, name: str, path: str, slots: Collection[ImageKey]) -> None:
        if slots:
            paths, known = self._found.setdefault(name, (set(), set()))
            paths.add(path)
            known.update(slots)

    def rows(self, demangler: Demangler) -> list[KernelName]:
        names = sorted(self._found)
        return [
            KernelName(name, text, sorted(self._found[name][0]), labels_of(self._found[name][1]))
            for name, text in zip(names, demangler.demangle(names), strict=True)
        ]


def lost_namesakes(old: KernelFacts, new: KernelFacts) -> list[ImageKey]:
    """Where a name stood for several different kernels, and only some of those are left."""
    if old.builds == new.builds and old.code == new.code:
        return []
    before, after = _variants(old, new), _variants(new, old)
    return [slot for slot in before.keys() & after.keys() if after[slot] < before[slot]]


def _variants(kernel: KernelFacts, other: KernelFacts) -> dict[ImageKey, set[object]]:
    """What tells its copies apart: their resources and, where both sides know it, their code."""
    known = {slot for slot, _ in other.code}
    pairs: list[tuple[ImageKey, object]] = [each for each in kernel.code if each[0] in known]
    return by_slot([*pairs, *kernel.builds])


class CodeComparison:
    def __init__(
        self,
        sides: Sides,
        kernels: Iterable[Pair],
        files: Iterable[tuple[str, str]],
        scope: Scope,
        demangler: Demangler,
    ) -> None:
        self.compared = 0
        self.not_compared = 0
        """The kernels of both sides of which one lacks a digest for some target."""
        self.become_unknown: list[KernelInFile] = []
        changed = Named()
        for old, new in kernels:
            changed.add(new.name, new.path, self._changed(new, *sides.facts(old, new), scope))
        self.kernels = changed.rows(demangler)
        paired = [(new, sides.old[old], sides.new[new]) for old, new in files]
        self._compare_symbols(paired, scope, demangler)
        self.builds = _build_changes(paired)

    def _changed(
        self, entry: KernelInFile, old: KernelFacts, new: KernelFacts, scope: Scope
    ) -> list[ImageKey]:
        if (
            old.code == new.code
            and len(old.code) == len(old.builds)
            and old.builds == new.builds
            and old.absent == new.absent
        ):
            self.compared += 1
            return []
        before, after = by_slot(old.code), by_slot(new.code)
        # Without a GPU, code for another target is a change of targets, which is told once.
        slots = [
            (match.old, match.new)
            for match in matches(old, new, scope.gpus)
            if match.new and (match.gpu or match.old == match.new)
        ]
        known = [(was, now) for was, now in slots if was in before and now in after]
        self.compared += bool(known)
        self.not_compared += len(known) < len(slots)
        if any(was in before and now not in after for was, now in slots):
            self.become_unknown.append(entry)
        differing = [now for was, now in known if before[was] != after[now]]
        if differing and any(len(each) > 1 for each in (*before.values(), *after.values())):
            come_or_gone = {*lost_namesakes(old, new), *lost_namesakes(new, old)}
            return [slot for slot in differing if slot not in come_or_gone]
        return differing

    def _compare_symbols(
        self, files: list[tuple[str, FileFacts, FileFacts]], scope: Scope, demangler: Demangler
    ) -> None:
        found = {"function": Named(), "data": Named()}
        added, removed = set[str](), set[str]()
        keys = (key for _, old, new in files for key in (*old.symbols, *new.symbols))
        names = scope.matching((key.name for key in keys), demangler)
        for path, old, new in files:
            slots = _read_whole(old) & _read_whole(new)
            for key in old.symbols.keys() | new.symbols.keys():
                if key.name not in names or old.symbols.get(key) == new.symbols.get(key):
                    continue
                before, after = (by_slot(each.symbols.get(key, ())) for each in (old, new))
                both = slots & before.keys() & after.keys()
                found[key.sort].add(key.name, path, [s for s in both if before[s] != after[s]])
                if slots & (after.keys() - before.keys()):
                    added.add(key.name)
                if slots & (before.keys() - after.keys()):
                    removed.add(key.name)
        self.functions, self.data = (found[sort].rows(demangler) for sort in ("function", "data"))
        self.symbols = NameChanges(
            _readable(added - removed, demangler), _readable(removed - added, demangler)
        )


def _readable(names: set[str], demangler: Demangler) -> list[str]:
    return sorted(comparable_names(names, demangler).values())


def _read_whole(file: FileFacts) -> set[ImageKey]:
    """The slots of which every symbol is known."""
    unread = {gap.slot for gap in file.gaps}
    return set() if None in unread else file.stored.keys() - unread - file.undigested


def _build_changes(files: list[tuple[str, FileFacts, FileFacts]]) -> list[BuildChange]:
    """What only one side records is no change."""
    found: dict[tuple[str, tuple[str, ...], tuple[str, ...]], tuple[set[str], set[ImageKey]]] = {}
    for path, old, new in files:
        before, after = _by_field(old), _by_field(new)
        for slot, field in before.keys() & after.keys():
            removed, added = _difference(field, before[slot, field], after[slot, field])
            if removed or added:
                key = field, tuple(sorted(removed)), tuple(sorted(added))
                paths, slots = found.setdefault(key, (set(), set()))
                paths.add(path)
                slots.add(slot)
    return [
        BuildChange(field, list(removed), list(added), labels_of(slots), sorted(paths))
        for (field, removed, added), (paths, slots) in sorted(found.items())
    ]


def _by_field(file: FileFacts) -> Mapping[tuple[ImageKey, str], set[str]]:
    values: dict[tuple[ImageKey, str], set[str]] = {}
    for slot, (field, value) in file.build:
        values.setdefault((slot, field), set()).add(value)
    for image in (image for unit in file.units for image in unit.images):
        slot = key_of(image)
        for field in _IMAGE_FACTS:
            if (fact := getattr(image, field)) is not None:
                values.setdefault((slot, field), set()).add(str(fact))
    return values


def _difference(field: str, old: set[str], new: set[str]) -> tuple[set[str], set[str]]:
    if field != "options" or old == new:
        return old - new, new - old
    # Translation units have their own flags, so a flag may be new to one and known from another.
    was, now = set(_flags(old - new or old)), set(_flags(new - old or new))
    return was - now, now - was


def _flags(commands: set[str]) -> Iterator[str]:
    return (flag for command in commands for flag in flags_of(command))
