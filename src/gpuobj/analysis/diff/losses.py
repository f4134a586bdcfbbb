"""Which GPUs lost kernels, and which gained some. A gain is a loss with the sides exchanged."""

from collections import Counter
from collections.abc import Iterable, Mapping
from functools import cache
from typing import NamedTuple

from msgspec.structs import replace

from gpuobj.analysis.diff.answer import GpuChanges
from gpuobj.analysis.diff.pairing import Sides, pair_files
from gpuobj.analysis.diff.reach import is_blind
from gpuobj.analysis.diff.routes import Shapes, unit_of
from gpuobj.analysis.diff.snapshot import FileFacts, ImageKey, KernelFacts, Recordable, key_of
from gpuobj.gpus.catalogue import Gpu, product_names
from gpuobj.gpus.compatibility import judge
from gpuobj.gpus.fit import SERVING
from gpuobj.gpus.image import Image
from gpuobj.gpus.modes import with_each_mode, without_implied
from gpuobj.gpus.software import Software
from gpuobj.inventory.code_files import is_never_loaded, pool_key
from gpuobj.inventory.serving import portion_of, portions, verdict_of
from gpuobj.inventory.units import Unit
from gpuobj.model.paths import NestedPath

_Files = Mapping[str, FileFacts]
_Gpus = frozenset[Gpu]


class Reach(NamedTuple):
    """The GPUs that get a kernel. Translation units may each bring a copy."""

    all_copies: _Gpus = frozenset()
    """Those that are known to get every copy."""
    perhaps_all: _Gpus = frozenset()
    """Those that are not known to miss one, be it because some code could not be read."""

    def __or__(self, other: "Reach") -> "Reach":
        return Reach(self.all_copies | other.all_copies, self.perhaps_all | other.perhaps_all)


class Asked(NamedTuple):
    gpus: tuple[Gpu, ...]
    software: Software
    left_out: frozenset[Recordable]
    """What one side lacks is left out of both."""


def gpu_changes(sides: Sides, renames: Mapping[str, str], asked: Asked) -> GpuChanges:
    pairs = pair_files(*sides).pairs
    sides = _as_linked(sides, pairs)
    units = (unit for files in sides for file in files.values() for unit in file.units)
    modes = with_each_mode(asked.gpus, (image.target for unit in units for image in unit.images))
    old, new = (_Side(files, asked._replace(gpus=tuple(modes))) for files in sides)
    lost = _lost(old, new, pairs, renames)
    gained = _lost(new, old, [(b, a) for a, b in pairs], {b: a for a, b in renames.items()}) - lost
    return GpuChanges(*(product_names(without_implied(each, modes)) for each in (gained, lost)))


def _as_linked(sides: Sides, pairs: list[tuple[str, str]]) -> Sides:
    """Code that both sides ship for others to link serves the GPUs that it would once linked."""

    def side(files: _Files, others: _Files, partners: Mapping[str, str]) -> _Files:
        if not any(each.awaits_link for each in others.values()):
            return files
        found = dict(files)
        for path, file in files.items():
            if path in partners:
                if file.awaits_link and others[partners[path]].awaits_link:
                    found[path] = _linked(file)
            elif _is_for_others(path, file):
                found[path] = _linked(file)
        return found

    backwards = {after: before for before, after in pairs}
    return Sides(side(sides.old, sides.new, dict(pairs)), side(sides.new, sides.old, backwards))


def _is_for_others(path: str, file: FileFacts) -> bool:
    """Unlike a library or a program whose own device link was left out."""
    return file.awaits_link and (file.is_bare or is_never_loaded(NestedPath.parse(path)))


def _linked(file: FileFacts) -> FileFacts:
    linked = cache(lambda key: key._replace(relocatable=False))
    kernels = {
        name: KernelFacts(
            {(linked(slot), build): copies for (slot, build), copies in kernel.builds.items()},
            frozenset(map(linked, kernel.absent)),
        )
        for name, kernel in file.kernels.items()
    }
    units = [
        replace(unit, images=tuple(each._replace(relocatable=False) for each in unit.images))
        for unit in file.units
    ]
    return replace(file, kernels=kernels, units=units)


class _Side:
    """Its kernels by *holder*: a file, or a folder of loose code."""

    def __init__(self, files: _Files, asked: Asked) -> None:
        self.files, self.asked = files, asked
        self.holder_of = {
            path: f"{pool_key(NestedPath.parse(path))}/" if file.is_loose else path
            for path, file in files.items()
        }
        self.kernels: dict[str, dict[str, Reach]] = {at: {} for at in self.holder_of.values()}
        self.holders: dict[str, list[str]] = {}
        self._reach = cache(self._reach_of_shape)
        for path, file in files.items():
            self._enter(self.holder_of[path], file)
        self.unread = {self.holder_of[path] for path, file in files.items() if file.gaps}

    def _enter(self, holder: str, file: FileFacts) -> None:
        kernels, units = self.kernels[holder], tuple(self.units([file], pools=True))
        unread = frozenset(gap.slot for gap in file.gaps if gap.slot)
        shapes = tuple(dict.fromkeys(unit.images for unit in units))
        by_shape = cache(lambda copies, absent: self._reach(copies, absent, unread, shapes))
        for name, kernel in file.kernels.items():
            reach = by_shape(_copies(kernel), kernel.absent)
            if name not in kernels:
                self.holders.setdefault(name, []).append(holder)
            kernels[name] = kernels[name] | reach if name in kernels else reach

    def units(self, files: Iterable[FileFacts], *, pools: bool) -> Iterable[Unit]:
        for unit in (unit for file in files for unit in file.units if pools or not unit.is_pool):
            if images := tuple(_without(self.asked.left_out, unit.images)):
                yield Unit(images)

    def _reach_of_shape(
        self,
        copies: frozenset[tuple[ImageKey, int]],
        absent: frozenset[ImageKey],
        unread: frozenset[ImageKey],
        shapes: Shapes,
    ) -> Reach:
        counts, software = dict(copies), self.asked.software
        (unit, group), most = unit_of(counts, absent, shapes), max(counts.values())
        sure, perhaps = set(), set()
        for gpu in self.asked.gpus:
            portion = portion_of(unit, group, gpu, software)
            fitting = (each for each in group.holders if judge(gpu, each, software).serves)
            if portion.fit.serves and portion.image:
                if counts.get(key_of(portion.image), most) == most:
                    sure.add(gpu)
                if sum(counts.get(key_of(each), most) for each in fitting) >= most:
                    perhaps.add(gpu)
            if any(judge(gpu, Image(key.kind, key.target)).verdict != "no" for key in unread):
                perhaps.add(gpu)
        return Reach(frozenset(sure), frozenset(perhaps))

    def served(self, holders: Iterable[str]) -> set[Gpu]:
        reaches = {reach for holder in holders for reach in self.kernels[holder].values()}
        return {gpu for reach in reaches for gpu in reach.perhaps_all}


def _copies(kernel: KernelFacts) -> frozenset[tuple[ImageKey, int]]:
    counts = Counter[ImageKey]()
    for (key, _), copies in kernel.builds.items():
        counts[key] += copies
    return frozenset(counts.items())


def _without(facts: frozenset[Recordable], images: Iterable[Image]) -> Iterable[Image]:
    if "stand-ins" in facts:
        images = (each for each in images if not each.linked_at_load and each.absence != "emptied")
    if "image needs" in facts:
        images = (
            each._replace(code_object_version=None, ccob_version=None, is_32_bit=False)
            for each in images
        )
    return images


def _lost(
    old: _Side, new: _Side, pairs: list[tuple[str, str]], renames: Mapping[str, str]
) -> set[Gpu]:
    partners = {old.holder_of[before]: new.holder_of[after] for before, after in pairs}
    partners |= {holder: holder for holder in old.kernels.keys() & new.kernels.keys()}
    sources = {after: before for before, after in partners.items()}
    blind = {new.holder_of[path] for path, file in new.files.items() if is_blind([file])}
    lost: set[Gpu] = set()
    for holder, kernels in old.kernels.items():
        partner = partners.get(holder)
        if partner in blind or (partner is None and blind):
            continue
        bereft: set[Gpu] = set()
        for name, had in kernels.items():
            now = renames.get(name, name)
            # A copy that another file held all along does not make up for this one.
            heirs = [
                new.kernels[at][now].perhaps_all
                for at in new.holders.get(now, ())
                if at == partner or name not in old.kernels.get(sources.get(at, ""), ())
            ]
            if heirs:
                lost |= had.all_copies.difference(*heirs)
            else:
                bereft |= had.all_copies
        # Kernels that are gone for everybody are a loss only to a GPU that is left with none.
        if bereft and (partner not in new.unread if partner else not new.unread):
            lost |= bereft - new.served([partner] if partner else new.kernels)
    groups = [([old.files[before]], [new.files[after]]) for before, after in pairs]
    for before, after in [(_loaded(old.files), _loaded(new.files)), *groups]:
        lost.update(_no_longer_whole(old, new, before, after))
    return lost


def _loaded(files: _Files) -> list[FileFacts]:
    """As in `check`, an object for others to link does not count beside other code."""
    loaded = [file for path, file in files.items() if not _is_for_others(path, file)]
    return loaded or list(files.values())


def _no_longer_whole(
    old: _Side, new: _Side, before: list[FileFacts], after: list[FileFacts]
) -> Iterable[Gpu]:
    """Those that every fatbin and bundle served, and one does not any more. This needs no names."""
    asked, files = old.asked, before + after
    has_pools = any(file.is_loose or any(unit.is_pool for unit in file.units) for file in files)
    if is_blind(after) or (has_pools and "pools" in asked.left_out):
        return
    was, now = _distinct(old.units(before, pools=False)), _distinct(new.units(after, pools=False))
    if was == now:
        return
    for gpu in asked.gpus:
        if verdict_of(portions(was, gpu, asked.software)) not in SERVING:
            continue
        found = portions(now, gpu, asked.software)
        verdict = verdict_of(found)
        # Code that could not be read, or is not known to hold kernels, proves no loss.
        is_proven = verdict == "no" or not any(file.gaps for file in after)
        if verdict not in SERVING and is_proven and (found or not has_pools):
            yield gpu


def _distinct(units: Iterable[Unit]) -> list[Unit]:
    return list({unit.images: unit for unit in units}.values())
