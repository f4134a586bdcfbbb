"""Tells kernels that are meant for other GPUs from those that look forgotten."""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

from gpuobj.gpus.catalogue import Gpu, architecture_gpus
from gpuobj.gpus.image import Image
from gpuobj.gpus.libraries import vendor_of_library
from gpuobj.gpus.loading import loading
from gpuobj.gpus.software import Software
from gpuobj.gpus.targets import parse_target
from gpuobj.inventory.code_files import CodeFile
from gpuobj.inventory.serving import Portion, portions
from gpuobj.model.kinds import Maker

# Shares of what the best-served GPU gets, leaving aside the code for single architectures.
_NEXT_TO_NOTHING, _TOO_LITTLE = 0.1, 0.25
# A share of all kernels.
_A_TRACE = 0.03
# The GPU's own kernels for each of another GPU's. Real libraries have 0.27 and more.
_ENOUGH_TO_STAND_IN = 0.15


class Gap(NamedTuple):
    file: CodeFile
    missing: list[Portion]
    is_whole_file: bool


class PackageFit(NamedTuple):
    """How a package's code fits a GPU, whatever the driver."""

    is_unserved: bool
    is_scant: bool
    gaps: list[Gap]
    lacks_some: bool
    """Of the kernels that are not for single architectures."""
    has_other_kernels: bool
    doubtful: list[tuple[CodeFile, Portion]]
    """What the GPU seems to need, and loads only if a rule that is left open says so."""


def coverage_of(files: Sequence[CodeFile], gpu: Gpu) -> PackageFit:
    by_file = [(file, portions(file.units, gpu)) for file in files]
    usable = [each for _, found in by_file for each in found if each.fit.verdict != "no"]
    replaced = _with_a_stand_in([each for _, found in by_file for each in found], gpu.vendor)

    def is_replaced(portion: Portion) -> bool:
        return _served(portion.group.holders, gpu.vendor) in replaced

    gaps, lacking, general, total = [], [], list(usable), 0
    for file, found in by_file:
        missing = [each for each in found if each.fit.verdict == "no"]
        is_whole = len(missing) == len(found) and file.linkage is not None
        wanted = [each for each in missing if not _is_for_one_architecture(each)]
        general += wanted
        unexcused = [p for p in wanted if not is_replaced(p) and not _needs_a_newer_gpu(p, gpu)]
        if vendor_of_library(file.path.name):
            unexcused = []  # A vendor's library that serves a GPU has what that GPU needs.
        forgotten = missing if is_whole and wanted else unexcused
        if forgotten:
            gaps.append(Gap(file, forgotten, is_whole))
        if missing:
            lacking.append(Gap(file, missing, is_whole))
        total += _weight(found)
    covered = _weight(usable)
    best = _most_for_one_gpu(general, gpu.vendor) if len(general) > len(usable) else covered
    if covered < _TOO_LITTLE * best or covered < _A_TRACE * total:
        gaps = gaps or lacking
    gaps.sort(key=lambda gap: (not gap.is_whole_file, -_weight(gap.missing)))
    unsure = [(file, each) for file, found in by_file for each in found if each.fit.cause == "open"]
    doubtful = [(file, each) for file, each in unsure if not is_replaced(each)]
    is_unserved = not covered or covered < _NEXT_TO_NOTHING * best
    has_others = covered < total or len(doubtful) < len(unsure)
    return PackageFit(
        is_unserved,
        covered < _TOO_LITTLE * best,
        gaps,
        len(general) > len(usable),
        has_others,
        doubtful,
    )


def _most_for_one_gpu(found: Sequence[Portion], vendor: Maker) -> int:
    weights = Counter[Gpu]()
    for each in found:
        weights.update(dict.fromkeys(_served(each.group.holders, vendor), _weight([each])))
    return max(weights.values(), default=0)


def _weight(found: Sequence[Portion]) -> int:
    """Code whose kernels could not be counted weighs as one."""
    return sum(each.group.count or 1 for each in found)


@lru_cache(maxsize=4096)
def _served(images: tuple[Image, ...], vendor: Maker) -> frozenset[Gpu]:
    return frozenset().union(*(_served_by(image, vendor) for image in images))


@lru_cache(maxsize=1024)
def _served_by(image: Image, vendor: Maker) -> frozenset[Gpu]:
    return frozenset(gpu for gpu in architecture_gpus(vendor) if loading(gpu, (image,)).fit.serves)


def _is_for_one_architecture(portion: Portion) -> bool:
    return all(image.is_specialised for image in portion.group.holders)


def _needs_a_newer_gpu(portion: Portion, gpu: Gpu) -> bool:
    targets = (parse_target(image.built_for or "") for image in portion.group.holders)
    return all(target and target.is_newer_than(gpu.target) for target in targets)


def _with_a_stand_in(found: Sequence[Portion], vendor: Maker) -> set[frozenset[Gpu]]:
    """The sets of GPUs whose kernels this GPU lacks, while it has enough that none of them gets.

    Then no GPU is served whole, and the package picks its kernels by architecture.
    """
    ours, theirs = Counter[frozenset[Gpu]](), Counter[frozenset[Gpu]]()
    if all(each.fit.serves for each in found):
        return set()
    for each in found:
        (ours if each.fit.serves else theirs)[_served(each.group.holders, vendor)] += _weight(
            [each]
        )
    return {
        gpus
        for gpus, weight in theirs.items()
        if gpus
        and sum(own for others, own in ours.items() if gpus.isdisjoint(others))
        >= _ENOUGH_TO_STAND_IN * weight
    }


def is_held_back(files: Sequence[CodeFile], gpu: Gpu, software: Software) -> bool:
    """Whether the driver or ROCm keeps most of the code that fits the GPU from loading."""
    found = [each for file in files for each in portions(file.units, gpu, software)]
    blocked = [each for each in found if each.fit.cause in ("driver", "runtime")]
    return _weight(blocked) > _weight([each for each in found if each.fit.serves])


def is_misled(missing: Iterable[Portion], gpu: Gpu) -> bool:
    """Whether a header promises the GPU code that is for another, so that loading it crashes."""
    holders = (
        image
        for each in missing
        if not _is_for_one_architecture(each)
        for image in each.group.holders
    )
    promised = {image._replace(own_target=None) for image in holders if image.own_target}
    return any(loading(gpu, (image,)).fit.serves for image in promised)
