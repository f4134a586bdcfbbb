"""Long lists of GPU products, as people read them."""

from collections.abc import Sequence

from gpuobj.gpus.catalogue import catalogue
from gpuobj.model.wording import listed


def listed_gpus(names: Sequence[str], most: int = 6) -> str:
    """The well-known ones come first, and are all named, since they stand for their generations."""
    known = [name for name in catalogue().well_known if name in names]
    ordered = [*known, *(name for name in names if name not in known)]
    return listed(ordered, max(len(known), most))
