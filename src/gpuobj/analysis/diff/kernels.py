"""The kernels that were added, removed or changed."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import NamedTuple

from gpuobj.analysis.diff.answer import (
    Delta,
    KernelChanges,
    KernelName,
    Rename,
    Resource,
    ResourceChange,
    SignatureChange,
)
from gpuobj.analysis.diff.code_changes import Named, lost_namesakes
from gpuobj.analysis.diff.identity import is_numbered
from gpuobj.analysis.diff.pairing import (
    KernelInFile,
    Pair,
    Pairing,
    Sides,
    comparable_names,
    pair_by_code,
    pair_kernels,
    pair_successors,
)
from gpuobj.analysis.diff.resources import (
    Match,
    builds_in,
    deltas,
    differing_builds,
    matches,
    severity,
    value_of,
)
from gpuobj.analysis.diff.scope import Scope, loaded_slots
from gpuobj.analysis.diff.snapshot import FileFacts, ImageKey, KernelFacts, KernelResources, by_slot
from gpuobj.gpus.targets import natural_order
from gpuobj.model.kinds import KINDS
from gpuobj.system.demangle import Demangler


class NewSpill(NamedTuple):
    """Spills in code that has no counterpart to be compared with."""

    entry: KernelInFile
    slot: ImageKey
    spills: int


class KernelComparison:
    """Also keeps what the gates need beyond the changes. `gated` says which unknowns to count."""

    def __init__(
        self,
        sides: Sides,
        files: Pairing[str],
        scope: Scope,
        demangler: Demangler,
        gated: Collection[Resource],
    ) -> None:
        self._sides, self._scope, self._demangler, self._gated = sides, scope, demangler, gated
        self._signatures: dict[tuple[str, str], SignatureChange] = {}
        self._changed: list[ResourceChange] = []
        self.new_spills: list[NewSpill] = []
        self.new_dynamic_stacks: list[tuple[KernelInFile, ImageKey]] = []
        self.layouts_become_unknown: list[KernelInFile] = []
        self.without_stack: set[tuple[KernelInFile, str | None]] = set()
        """Changed code, with its target, whose spills can only go to other registers."""
        self._copies = Named()
        self.unknown = Counter[str]()
        """For each gated value, the kernels for which neither side knows it on some target."""
        self.compared = Counter[str]()
        """For each gated value and for `layout`, whether both sides knew it of some kernel."""
        pairing = pair_kernels(sides, files, demangler)
        same_code = pair_by_code(sides, pairing, demangler)
        self.renames = {old.name: new.name for old, new in pairing.pairs if old.name != new.name}
        pairs, removed, added = self._in_scope(pairing)
        self.pairs = pairs
        same_code |= {pair for pair in pairs if _is_renumbered(sides, *pair)}
        self.old_count, self.new_count = len(pairs) + len(removed), len(pairs) + len(added)
        self.new_kernels = [
            sides.new[at].kernels[name] for at, name in [*dict(pairs).values(), *added]
        ]
        renamed = (entry.name for pair in pairs if pair[0].name != pair[1].name for entry in pair)
        self._texts = comparable_names(renamed, demangler)
        for old, new in pairs:
            self._compare(old, new, has_same_code=(old, new) in same_code)
        gone = _surely_missing(removed, sides.old, sides.new, dict(files.pairs), files.new)
        origins = {new: old for old, new in files.pairs}
        come = _surely_missing(added, sides.new, sides.old, origins, files.old)
        self.copies_changed = self._copies.rows(demangler)
        self.unsure = len(removed) + len(added) - len(gone) - len(come)
        """The kernels seen on one side only, where the other side could not be read."""
        self.successors = pair_successors(sides, gone, come, demangler)
        self.successor_changes = self._compare_successors()
        heirs = {new for _, new in self.successors}
        newcomers = [each for each in come if each not in heirs]
        self.newcomers = [(origins[each.path], each) for each in newcomers if each.path in origins]
        """The kernels without a predecessor in files that have one, each with that file's path."""
        for entry in newcomers:
            self._note_new_code(entry, sides.new[entry.path].kernels[entry.name])
        self.changes = self._finish(
            self._named(come, sides.new, _namesakes(sides, pairs, lost=False)),
            self._named(gone, sides.old, _namesakes(sides, pairs, lost=True)),
            [pair for pair in pairs if pair in same_code],
        )

    def _in_scope(
        self, kernels: Pairing[KernelInFile]
    ) -> tuple[list[Pair], list[KernelInFile], list[KernelInFile]]:
        """A pair stays if either name matches. It splits if the GPUs load only one half."""
        entries = [*kernels.old, *kernels.new, *(entry for pair in kernels.pairs for entry in pair)]
        names = self._scope.matching((entry.name for entry in entries), self._demangler)
        removed = [entry for entry in kernels.old if entry.name in names]
        added = [entry for entry in kernels.new if entry.name in names]
        pairs, is_loaded = [], self._scope.is_loaded
        for old, new in kernels.pairs:
            if old.name not in names and new.name not in names:
                continue
            if all(map(is_loaded, self._sides.facts(old, new))):
                pairs.append((old, new))
            else:
                removed.append(old)
                added.append(new)
        return (
            pairs,
            [old for old in removed if is_loaded(self._sides.old[old.path].kernels[old.name])],
            [new for new in added if is_loaded(self._sides.new[new.path].kernels[new.name])],
        )

    def _compare(
        self, old_entry: KernelInFile, entry: KernelInFile, *, has_same_code: bool
    ) -> None:
        old, new = self._sides.facts(old_entry, entry)
        renamed = old_entry.name != entry.name and not has_same_code
        if not self.compared["layout"] and _layouts(old) and _layouts(new):
            self.compared["layout"] += 1
        if (old.builds, old.absent) == (new.builds, new.absent) and not renamed and not self._gated:
            return
        before, after = builds_in(old), builds_in(new)
        found = list(matches(old, new, self._scope.gpus, self._scope.launch_of(entry.name)))
        layouts: list[tuple[str | None, str | None]] = []
        for match in found:
            if match.new is None:
                self._note_missing_code(entry, match)
                continue
            layouts += self._compare_builds(entry, match, before[match.old], after[match.new])
        if not any(match.new for match in found) and _layouts(old).isdisjoint(_layouts(new)):
            layouts.append((_one_layout(old), _one_layout(new)))
        retyped = renamed and self._texts[old_entry.name] != self._texts[entry.name]
        retyped = retyped and not is_numbered(entry.name)
        self._compare_layouts(old_entry, entry, layouts, retyped=retyped)
        self._note_new_code(entry, new, old, found)

    def _compare_successors(self) -> list[ResourceChange]:
        """The gates weigh these. They are listed as removed and added, and not as changed."""
        listed, self._changed, copies, self._copies = self._changed, [], self._copies, Named()
        for pair in self.successors if self._gated else ():
            (old, new), entry = self._sides.facts(*pair), pair[1]
            before, after = builds_in(old), builds_in(new)
            found = list(matches(old, new, self._scope.gpus, self._scope.launch_of(entry.name)))
            for match in found:
                if match.new:
                    self._compare_builds(entry, match, before[match.old], after[match.new])
            self._note_new_code(entry, new, old, found)
        changes, self._changed, self._copies = self._changed, listed, copies
        return changes

    def _compare_builds(
        self,
        entry: KernelInFile,
        match: Match,
        old: dict[KernelResources, int],
        new: dict[KernelResources, int],
    ) -> list[tuple[str | None, str | None]]:
        """Returns the layouts of those that differ."""
        assert match.new is not None
        self._count_compared(match, old, new)
        builds = differing_builds(old, new)
        if match.old.kind != match.new.kind and not builds:
            builds = [(build, build) for build in old]
        for changes in dict.fromkeys(deltas(match, was, now) for was, now in builds):
            if changes:
                self._record(entry, match, list(changes))
                if all(each.private == 0 for each in new):
                    self.without_stack.add((entry, match.new.label))
        if match.old == match.new and old != new and old.keys() == new.keys():
            self._copies.add(entry.name, entry.path, [match.new])
        return [(was.layout, now.layout) for was, now in builds]

    def _count_compared(
        self, match: Match, old: Iterable[KernelResources], new: Iterable[KernelResources]
    ) -> None:
        assert match.new is not None
        for field in (field for field in self._gated if not self.compared[field]):
            self.compared[field] += all(
                any(value_of(field, build, key.kind, match.device) is not None for build in builds)
                for key, builds in ((match.old, old), (match.new, new))
            )

    def _record(self, entry: KernelInFile, match: Match, changes: list[Delta]) -> None:
        target, new_target = match.old.label, match.new.label if match.new else None
        gpu = match.gpu.name if match.gpu else None
        self._changed.append(
            ResourceChange(entry.name, None, entry.path, target, new_target, gpu, changes)
        )

    def _note_missing_code(self, entry: KernelInFile, match: Match) -> None:
        """A target that the whole file dropped is reported once, not for each kernel."""
        file = self._sides.new[entry.path]
        hidden = any(gap.slot in (None, match.old) for gap in file.gaps)
        if match.old in file.stored and not hidden:
            self._record(entry, match, [])

    def _compare_layouts(
        self,
        old: KernelInFile,
        new: KernelInFile,
        layouts: list[tuple[str | None, str | None]],
        *,
        retyped: bool,
    ) -> None:
        if any(was and not now for was, now in layouts):
            self.layouts_become_unknown.append(new)
        moved = next(((was, now) for was, now in layouts if was and now and was != now), None)
        if moved or retyped:
            was, now = moved or map(_one_layout, self._sides.facts(old, new))
            change = SignatureChange(new.name, None, old.name, None, was, now, [])
            self._signatures.setdefault((old.name, new.name), change).paths.append(new.path)

    def _note_new_code(
        self,
        entry: KernelInFile,
        new: KernelFacts,
        old: KernelFacts | None = None,
        found: Iterable[Match] = (),
    ) -> None:
        if not self._gated:
            return
        self._count_unknown(new, old)
        compared = {match.new for match in found}
        loaded = {slot for gpu in self._scope.gpus for slot in loaded_slots(gpu, new)}
        had = max((build.spills or 0 for _, build in old.builds), default=0) if old else 0
        was_dynamic = old and any(build.dynamic_stack for _, build in old.builds)
        for slot, build in new.builds:
            if (self._scope.gpus and slot not in loaded) or slot in compared:
                continue
            if (spills := build.spills or 0) > had:
                self.new_spills.append(NewSpill(entry, slot, spills))
                if build.private == 0:
                    self.without_stack.add((entry, slot.label))
            if build.dynamic_stack and not was_dynamic:
                self.new_dynamic_stacks.append((entry, slot))

    def _count_unknown(self, new: KernelFacts, old: KernelFacts | None) -> None:
        for field in self._gated:
            if self._lacks(field, new) and (old is None or self._lacks(field, old)):
                self.unknown[field] += 1

    def _lacks(self, field: Resource, kernel: KernelFacts) -> bool:
        """PTX beside compiled code does not count, unless it is what a named GPU loads."""
        devices = [(loaded_slots(gpu, kernel), str(gpu.target)) for gpu in self._scope.gpus]
        rows: list[tuple[ImageKey, KernelResources, str | None]]
        if devices:
            rows = [(s, b, at) for s, b in kernel.builds for slots, at in devices if s in slots]
        else:
            every = [(slot, build, slot.target) for slot, build in kernel.builds]
            rows = [row for row in every if KINDS[row[0].kind].is_machine_code] or every
        return any(value_of(field, build, slot.kind, at) is None for slot, build, at in rows)

    def _named(
        self,
        entries: list[KernelInFile],
        files: Mapping[str, FileFacts],
        namesakes: Iterable[tuple[KernelInFile, list[ImageKey], int]],
    ) -> list[KernelName]:
        named, counts = Named(), {}
        for path, name in entries:
            named.add(name, path, files[path].kernels[name].slots)
        for (path, name), slots, count in namesakes:
            named.add(name, path, slots)
            counts[name] = count
        rows = named.rows(self._demangler)
        for row in rows:
            row.namesakes = counts.get(row.name, 0)
        return rows

    def _finish(
        self, added: list[KernelName], removed: list[KernelName], renamed: list[Pair]
    ) -> KernelChanges:
        signatures = [self._signatures[key] for key in sorted(self._signatures)]
        self._changed.sort(key=lambda c: (severity(c), c.name, natural_order(c.target)))
        renames: dict[tuple[str, str], Rename] = {}
        for old, new in sorted(renamed):
            rename = Rename(new.name, None, old.name, None, [])
            renames.setdefault((old.name, new.name), rename).paths.append(new.path)
        with_old_name: list[SignatureChange | Rename] = [*signatures, *renames.values()]
        named: list[SignatureChange | Rename | ResourceChange] = [
            *with_old_name,
            *self._changed,
            *self.successor_changes,
        ]
        demangle = self._demangler.demangle
        for each, text in zip(named, demangle(each.name for each in named), strict=True):
            each.demangled_name = text
        old_texts = demangle(each.old_name for each in with_old_name)
        for change, text in zip(with_old_name, old_texts, strict=True):
            change.old_demangled_name = text
        return KernelChanges(added, removed, signatures, self._changed, [], list(renames.values()))


def _is_renumbered(sides: Sides, old: KernelInFile, new: KernelInFile) -> bool:
    if old.name == new.name or not is_numbered(new.name):
        return False
    before, after = sides.facts(old, new)
    return before.code == after.code and before.builds == after.builds


def _layouts(kernel: KernelFacts) -> set[str]:
    return {build.layout for _, build in kernel.builds if build.layout}


def _one_layout(kernel: KernelFacts) -> str | None:
    return min(_layouts(kernel), default=None)


def _surely_missing(
    entries: list[KernelInFile],
    ours: Mapping[str, FileFacts],
    theirs: Mapping[str, FileFacts],
    partner: Mapping[str, str],
    their_singles: list[str],
) -> list[KernelInFile]:
    """The kernels that the other side lacks, rather than may hold where it could not be read."""
    blind = any(theirs[path].gaps for path in their_singles)
    unread = {path: {gap.slot for gap in file.gaps} for path, file in theirs.items()}

    def is_missing(entry: KernelInFile) -> bool:
        if (path := partner.get(entry.path)) is None:
            return not blind
        slots = ours[entry.path].kernels[entry.name].slots & theirs[path].stored.keys()
        return not unread[path] or (None not in unread[path] and bool(slots - unread[path]))

    return list(filter(is_missing, entries))


def _namesakes(
    sides: Sides, pairs: list[Pair], *, lost: bool
) -> Iterator[tuple[KernelInFile, list[ImageKey], int]]:
    """The names that stand for fewer different kernels than before, or for more."""
    for old, new in pairs:
        was, now = sides.facts(old, new)
        more, fewer = (was, now) if lost else (now, was)
        unread = (sides.new[new.path] if lost else sides.old[old.path]).gaps
        if not unread and (slots := lost_namesakes(more, fewer)):
            left = max(len(by_slot(each).get(slots[0], ())) for each in (fewer.code, fewer.builds))
            yield old if lost else new, slots, left
