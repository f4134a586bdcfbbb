"""The vendors whose GPUs get a verdict. A new one is a module here, and a class of targets."""

from gpuobj.gpus.catalogue import Gpu
from gpuobj.gpus.vendors.amd import Amd
from gpuobj.gpus.vendors.base import Vendor
from gpuobj.gpus.vendors.intel import Intel
from gpuobj.gpus.vendors.nvidia import Nvidia
from gpuobj.model.kinds import Maker

VENDORS: dict[Maker, Vendor] = {each.maker: each for each in (Nvidia(), Amd(), Intel())}


def vendor_of(gpu: Gpu) -> Vendor:
    return VENDORS[gpu.vendor]


def maker_of_container(name: str) -> Maker | None:
    """By its kind, or by its section's name."""
    name = name.lstrip("._")
    return next((v.maker for v in VENDORS.values() if name.startswith(v.container_prefixes)), None)
