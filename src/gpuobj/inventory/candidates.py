"""Which entries of a container some GPUs may load, as far as the container's headers tell."""

from collections.abc import Iterator, Sequence

from msgspec import Struct

from gpuobj.formats.base import Child, Listed
from gpuobj.gpus.catalogue import Gpu
from gpuobj.gpus.compatibility import judge
from gpuobj.gpus.image import Image
from gpuobj.gpus.loading import loading
from gpuobj.gpus.software import ANY_SOFTWARE, Software
from gpuobj.model.kinds import CODE_KINDS, KERNEL_KINDS, KINDS


class Candidates(Struct, frozen=True):
    """A `Request.choose` or a `Request.whole`. It may give more than a GPU loads, never less."""

    gpus: tuple[Gpu, ...]
    software: Software = ANY_SOFTWARE
    witnesses: bool = True
    """Where nothing fits, give an image that tells the toolkit."""

    def __call__(self, children: Sequence[Child]) -> set[int]:
        kept = {at for at, each in enumerate(children) if not _is_declared_code(each)}
        entries = list(_declared(children)) if len(kept) < len(children) else []
        images = tuple(dict.fromkeys(image for _, image, is_loose in entries if not is_loose))
        if not entries:
            return kept
        for gpu in self.gpus:
            found = loading(gpu, images)
            likely = (*found.images, *found.rivals)
            # Only decoding tells which versions an image needs, and so if the GPU falls back.
            may_fall_back = self.software != ANY_SOFTWARE
            loaded = [
                at
                for at, image, is_loose in entries
                if image in likely
                or ((is_loose or may_fall_back) and judge(gpu, image).verdict != "no")
            ]
            kept.update(loaded)
            if self.witnesses and not loaded:
                kept.update(_witness(children, gpu))
        return kept


def _witness(children: Sequence[Child], gpu: Gpu) -> list[int]:
    """At most one position: the smallest, with machine code first."""
    ours = (
        (not KINDS[each.kind].is_machine_code, each.decoded_size, at)
        for at, each in enumerate(children)
        if each.kind in KERNEL_KINDS and Image(each.kind, each.target).vendor == gpu.vendor
    )
    return [at for *_, at in sorted(ours)[:1]]


def _is_declared_code(child: Child) -> bool:
    return child.kind in CODE_KINDS and child.target is not None


def _declared(children: Sequence[Child]) -> Iterator[tuple[int, Image, bool]]:
    """Each position, an image there, and whether that is loose. A group has several."""
    for position, child in enumerate(children):
        members = child.reader.children if isinstance(child.reader, Listed) else (child,)
        for each in filter(_is_declared_code, members):
            image = Image(each.kind, each.target, relocatable=bool(each.relocatable))
            yield position, image, each.raw_flags is None and each.bundle_id is None
