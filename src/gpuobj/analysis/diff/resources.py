"""Compares one kernel's two builds, target by target."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple, get_args

from msgspec.structs import astuple

from gpuobj.analysis.diff.answer import Delta, Resource, ResourceChange
from gpuobj.analysis.diff.scope import loaded_slots
from gpuobj.analysis.diff.snapshot import ImageKey, KernelFacts, KernelResources
from gpuobj.gpus.catalogue import Gpu
from gpuobj.gpus.launching import GivenLaunch
from gpuobj.gpus.modes import modes_of
from gpuobj.gpus.targets import parse_target
from gpuobj.model.kinds import KINDS

_RESOURCES: tuple[Resource, ...] = get_args(Resource)
_MINOR = ("barriers", "allocated_vgprs", "spill_bytes")
_ANY_LAUNCH = GivenLaunch()


class Match(NamedTuple):
    """The old code for a target or a GPU, and the new code that takes its place."""

    old: ImageKey
    new: ImageKey | None
    gpu: Gpu | None = None
    launch: GivenLaunch = GivenLaunch()

    @property
    def device(self) -> str | None:
        return str(self.gpu.target) if self.gpu else self.old.target


def matches(
    old: KernelFacts, new: KernelFacts, gpus: Sequence[Gpu], launch: GivenLaunch | None = None
) -> Iterator[Match]:
    found = _matches(old, new, gpus)
    return (each._replace(launch=launch) for each in found) if launch and any(launch) else found


def matches_of_added_targets(old: KernelFacts, new: KernelFacts) -> Iterator[Match]:
    """New code that takes the place of what such a GPU loaded before."""
    for slot in sorted(new.slots - old.slots, key=repr):
        if KINDS[slot.kind].is_machine_code and (device := _device_of(slot.target)):
            yield from (Match(was, slot, device) for was in loaded_slots(device, old)[:1])


def _matches(old: KernelFacts, new: KernelFacts, gpus: Sequence[Gpu]) -> Iterator[Match]:
    if gpus:
        for gpu in gpus:
            yield from _matches_on(gpu, old, new)
        return
    remaining = new.slots
    for slot in sorted(old.slots, key=repr):
        if slot in remaining:
            yield Match(slot, slot)
        elif KINDS[slot.kind].is_machine_code and (device := _device_of(slot.target)):
            yield Match(slot, next(iter(loaded_slots(device, new, surely=True)), None))


def _matches_on(gpu: Gpu, old: KernelFacts, new: KernelFacts) -> Iterable[Match]:
    """One for each mode of the GPU that has code of its own."""
    found: dict[Match, None] = {}
    for mode in (gpu, *modes_of(gpu, (slot.target for slot in old.slots | new.slots))):
        for slot in loaded_slots(mode, old)[:1]:
            found[Match(slot, next(iter(loaded_slots(mode, new)), None), gpu)] = None
    return found


def _device_of(text: str | None) -> Gpu | None:
    target = parse_target(text) if text else None
    return Gpu(str(target.device), target.device) if target else None


def builds_in(kernel: KernelFacts) -> dict[ImageKey, dict[KernelResources, int]]:
    by_slot: dict[ImageKey, dict[KernelResources, int]] = {}
    for (slot, build), copies in kernel.builds.items():
        by_slot.setdefault(slot, {})[build] = copies
    return by_slot


def differing_builds(
    old: dict[KernelResources, int], new: dict[KernelResources, int]
) -> list[tuple[KernelResources, KernelResources]]:
    """Copies that are the same on both sides cancel out; the rest pair up by their size."""
    if old == new:
        return []
    if len(old) == len(new) == 1:
        return [(before, after) for before in old for after in new if before != after]
    gone, come = Counter(old) - Counter(new), Counter(new) - Counter(old)
    before = sorted(gone or old, key=_order, reverse=True)
    after = sorted(come if gone else come.keys() - old.keys(), key=_order, reverse=True)
    return [(before[min(at, len(before) - 1)], build) for at, build in enumerate(after)]


def _order(build: KernelResources) -> tuple[object, ...]:
    *numbers, block, cluster, layout = astuple(build)
    texts = (text or "" for text in (block, cluster, layout))
    return *(-1 if value is None else value for value in numbers), *texts


def value_of(
    field: Resource,
    build: KernelResources,
    kind: str,
    device: str | None,
    launch: GivenLaunch = _ANY_LAUNCH,
) -> int | float | None:
    if field == "occupancy":
        return build.occupancy(kind, device, launch)
    if field == "max_threads":
        return build.most_threads
    if field in ("dynamic_stack", "stub"):
        return int(getattr(build, field))
    value: int | None = getattr(build, field)
    return value


@lru_cache(maxsize=16384)
def deltas(match: Match, old: KernelResources, new: KernelResources) -> tuple[Delta, ...]:
    """A value that merely became known is no change, unless it shows spills."""
    assert match.new is not None
    found = []
    for field in _RESOURCES:
        if field in _MINOR and match.old != match.new:
            continue
        before = value_of(field, old, match.old.kind, match.device, match.launch)
        after = value_of(field, new, match.new.kind, match.device, match.launch)
        if before != after and (before is not None or (field == "spills" and after)):
            found.append(Delta(field, before, after))
    # These follow from the others, and are told only where they alone differ.
    return tuple([each for each in found if each.field not in _MINOR] or found)


def worsening(delta: Delta) -> float | None:
    """By how much the value got worse; None if that is not known."""
    if delta.old is None or delta.new is None:
        return None
    more_is_better = delta.field in ("occupancy", "max_threads")
    return delta.old - delta.new if more_is_better else delta.new - delta.old


def severity(change: ResourceChange) -> tuple[float, ...]:
    """A sort key, worst first: lost code, regressions by `Resource`, unknowns, then the gains."""
    amounts = {delta.field: worsening(delta) for delta in change.changes}
    signed = [amounts.get(field) or 0 for field in _RESOURCES]
    return (
        change.new_target is not None,
        *(-max(amount, 0) for amount in signed),
        None not in amounts.values(),
        *signed,
    )
