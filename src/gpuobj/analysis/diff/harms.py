"""What got worse in a kernel's launch, body and features."""

from collections import Counter
from collections.abc import Iterator, Sequence
from operator import contains
from typing import NamedTuple

from gpuobj.analysis.diff.pairing import KernelInFile, Pair, Sides
from gpuobj.analysis.diff.resources import (
    Match,
    builds_in,
    differing_builds,
    matches,
    matches_of_added_targets,
)
from gpuobj.analysis.diff.scope import Scope
from gpuobj.analysis.diff.snapshot import ImageKey, KernelFacts, KernelResources
from gpuobj.formats.instructions import perhaps_inlined
from gpuobj.gpus.launching import launchability

_BENEFITS = (("tensor",), ("async-copy", "tma"))
"""A kernel may exchange one for another of its group."""
_COSTS = ("fp64", "printf", "local-memory")


class Harm(NamedTuple):
    entry: KernelInFile
    message: str
    target: str | None


class Harms:
    def __init__(
        self, sides: Sides, pairs: Sequence[Pair], successors: Sequence[Pair], scope: Scope
    ) -> None:
        self._sides, self._pairs, self._scope = sides, [*pairs, *successors], scope
        self._predecessors = {new: old.name for old, new in successors}
        self.features = Counter[str]()
        """How many kernels were `compared`, and how many changed ones are `unknown`."""

    def _changed(self) -> Iterator[tuple[KernelInFile, KernelFacts, KernelFacts]]:
        for pair in self._pairs:
            old, new = self._sides.facts(*pair)
            if old != new:
                yield pair[1], old, new
            elif old.uses:
                self.features["compared"] += 1

    def _matches(
        self, entry: KernelInFile, old: KernelFacts, new: KernelFacts
    ) -> Iterator[tuple[Match, ImageKey]]:
        launch, gpus = self._scope.launch_of(entry.name), self._scope.gpus
        added = () if gpus else matches_of_added_targets(old, new)
        found = (*matches(old, new, gpus), *added)
        return ((each._replace(launch=launch), each.new) for each in found if each.new)

    def _builds(self) -> Iterator[tuple[KernelInFile, Match, KernelResources, KernelResources]]:
        for entry, old, new in self._changed():
            before, after = builds_in(old), builds_in(new)
            for match, slot in self._matches(entry, old, new):
                for was, now in differing_builds(before[match.old], after[slot]):
                    yield entry, match, was, now

    def of_launch(self) -> Iterator[Harm]:
        for entry, match, old, new in self._builds():
            # Where the block's size is a parameter of the template, the launch changes with it.
            names = (self._predecessors.get(entry, ""), entry.name)
            bounds = (f"{each.max_threads}E" for each in (old, new))
            if old.max_threads != new.max_threads and all(map(contains, names, bounds)):
                match = match._replace(launch=match.launch._replace(block_size=new.most_threads))
            yield from (Harm(entry, x, _label(match)) for x in _launch_harms(match, old, new))

    def of_body(self) -> Iterator[Harm]:
        for entry, match, old, new in self._builds():
            if new.stub and not old.stub:
                yield Harm(entry, "it is now empty", _label(match))

    def of_features(self) -> Iterator[Harm]:
        for entry, old, new in self._changed():
            outcomes = set()
            for match, slot in self._matches(entry, old, new):
                was, now = _uses(old, match.old), _uses(new, slot)
                if was is not None and now is not None:
                    outcomes.add("compared")
                    if message := _feature_change(was, now, match.old.kind == slot.kind):
                        yield Harm(entry, message, _label(match))
                elif not _has_same_code(old, new, match):
                    outcomes.add("unknown")
                    if was is not None and match.old == slot:
                        yield Harm(entry, "its features became unknown", _label(match))
            self.features.update(outcomes)


def _label(match: Match) -> str | None:
    return match.gpu.name if match.gpu else match.old.label


def _launch_harms(match: Match, old: KernelResources, new: KernelResources) -> Iterator[str]:
    if harm := _lost_launch(match, old, new):
        yield harm
    elif old.required_threads == new.required_threads and old.block != new.block:
        shape = new.block or f"{new.required_threads}x1x1"
        yield f"it must now be launched with blocks of {shape}"
    if match.old == match.new and old.wavefront != new.wavefront:
        yield f"the wave size changed from {old.wavefront or 'any'} to {new.wavefront or 'any'}"
    if match.old == match.new and old.cluster != new.cluster:
        yield f"the cluster shape changed from {old.cluster or 'none'} to {new.cluster or 'none'}"


def _lost_launch(match: Match, old: KernelResources, new: KernelResources) -> str | None:
    """A launch that the user gave settles whether fewer threads matter."""
    assert match.new is not None
    before, after = (
        launchability(match.device or "", build.usage(slot.kind), *match.launch)
        for build, slot in ((old, match.old), (new, match.new))
    )
    if after.launch_reason and before.launch not in (after.launch, "fails"):
        verb = "fails" if after.launch == "fails" else "needs the opt-in"
        return f"the launch now {verb}: {after.launch_reason}"
    if match.launch.block_size is not None:
        return None
    is_alike = match.old.kind == match.new.kind
    was, now = (
        (is_alike and found.max_block_size) or build.most_threads
        for found, build in ((before, old), (after, new))
    )
    if now < was:
        return f"a launch of {was:,} threads no longer works; {now:,} is the most"
    if new.required_threads not in (None, old.required_threads):
        return f"it must now be launched with exactly {new.required_threads:,} threads"
    return None


def _uses(kernel: KernelFacts, slot: ImageKey) -> set[str] | None:
    known = kernel.features_in(slot)
    return set[str]().union(*known) if known else None


def _has_same_code(old: KernelFacts, new: KernelFacts, match: Match) -> bool:
    was = {digest for slot, digest in old.code if slot == match.old}
    return bool(was) and was == {digest for slot, digest in new.code if slot == match.new}


def _feature_change(old: set[str], new: set[str], is_same_kind: bool) -> str:
    """PTX has local memory that ptxas may do away with, and the reverse."""
    lost = [each for group in _BENEFITS if new.isdisjoint(group) for each in group if each in old]
    gained = [x for x in _COSTS if x in new - old and (is_same_kind or x != "local-memory")]
    if perhaps_inlined(new) and old.isdisjoint(("hostcall", "printf")):
        gained.append("hostcall, as for printf")
    parts = (("lost", lost), ("gained", gained))
    return "; ".join(f"{verb} {', '.join(features)}" for verb, features in parts if features)
