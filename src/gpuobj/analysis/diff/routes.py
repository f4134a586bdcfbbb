"""By which route a GPU gets a snapshot's kernel: as machine code, or by compiling at load."""

from collections.abc import Collection, Iterable, Sequence
from functools import cache
from typing import NamedTuple

from gpuobj.analysis.diff.pairing import KernelInFile, Pair, Sides
from gpuobj.analysis.diff.snapshot import FileFacts, ImageKey, KernelFacts, key_of
from gpuobj.gpus.catalogue import Gpu
from gpuobj.gpus.image import Image
from gpuobj.inventory.serving import portion_of
from gpuobj.inventory.units import KernelGroup, Unit

Shapes = tuple[tuple[Image, ...], ...]
"""The images of each different unit of a file."""


class Routes(NamedTuple):
    native: frozenset[Gpu]
    jit: frozenset[Gpu]


class FileRoutes:
    """Unlike a kernel's slots, a file's images tell of a device link and of SPIR-V in a zebin."""

    def __init__(self, file: FileFacts, gpus: Sequence[Gpu]) -> None:
        self._file, self._gpus = file, gpus
        self._shapes = tuple(dict.fromkeys(unit.images for unit in file.units))
        self._of_slots = cache(self._work_out)

    def of(self, kernel: KernelFacts) -> Routes:
        return self._of_slots(kernel.slots, kernel.absent)

    def wholly_native(self, gpus: frozenset[Gpu]) -> frozenset[Gpu]:
        """Of these, the ones that get every kernel as machine code."""
        for kernel in self._file.kernels.values():
            if not (gpus := gpus & self.of(kernel).native):
                break
        return gpus if self._file.kernels else frozenset()

    def _work_out(self, present: frozenset[ImageKey], absent: frozenset[ImageKey]) -> Routes:
        unit, group = unit_of(present, absent, self._shapes)
        found = {gpu: portion_of(unit, group, gpu).fit.verdict for gpu in self._gpus}
        native = frozenset(gpu for gpu, verdict in found.items() if verdict == "native")
        return Routes(native, frozenset(gpu for gpu, verdict in found.items() if verdict == "jit"))


def newly_compiled(
    sides: Sides,
    pairs: Iterable[Pair],
    newcomers: Iterable[tuple[str, KernelInFile]],
    gpus: Sequence[Gpu],
) -> dict[KernelInFile, frozenset[Gpu]]:
    """For each kernel, the GPUs that had machine code and must now compile.

    A new kernel comes with the path that its file had, and is held to all that was in there.
    """
    before = cache(lambda path: FileRoutes(sides.old[path], gpus))
    after = cache(lambda path: FileRoutes(sides.new[path], gpus))
    wholly_native = cache(lambda path, among: before(path).wholly_native(among))
    found = {}
    for old, new in pairs:
        was, now = sides.facts(old, new)
        if was != now:
            found[new] = before(old.path).of(was).native & after(new.path).of(now).jit
    for path, new in newcomers:
        compiling = after(new.path).of(sides.new[new.path].kernels[new.name]).jit
        found[new] = wholly_native(path, compiling)
    return {entry: affected for entry, affected in found.items() if affected}


def unit_of(
    present: Collection[ImageKey], absent: Collection[ImageKey], shapes: Shapes
) -> tuple[Unit, KernelGroup]:
    """What a GPU chooses from for one kernel, and which of that holds the kernel."""
    images = tuple(each._replace(damaged=False) for each in _images({*present, *absent}, shapes))
    held = tuple(each for each in images if key_of(each) in present or each.linked_at_load)
    return Unit(images), KernelGroup(held)


def _images(keys: set[ImageKey], shapes: Shapes) -> Iterable[Image]:
    """Those of the unit that has exactly these, since they tell versions and a device link."""
    fitting = [
        images
        for images in shapes
        if {key_of(each) for each in images if not each.linked_at_load} == keys
    ]
    if fitting:
        return min(fitting, key=_rank)
    # Of images for one target, the least demanding stands for all, whatever their order.
    listed = sorted((each for images in shapes for each in images), key=_demands, reverse=True)
    known = {key_of(each): each for each in listed if not each.linked_at_load}
    return (known.get(key) or key.image for key in sorted(keys, key=repr))


def _rank(images: tuple[Image, ...]) -> tuple[object, ...]:
    """Nothing says which of such units holds a kernel, and a baseline does not keep their order."""
    is_linked_again = any(each.linked_at_load for each in images)
    return not is_linked_again, sorted(map(_demands, images)), sorted(map(repr, images))


def _demands(image: Image) -> tuple[bool, bool, int]:
    return image.needs_fp64, image.is_picked_by_version, -(image.sub_group_size or 99)
