"""An AMD GPU in each setting of the features, such as xnack, that some code depends on."""

from collections.abc import Collection, Iterable, Iterator
from itertools import product

from gpuobj.gpus.catalogue import Gpu
from gpuobj.gpus.targets import AmdTarget, parse_target


def with_each_mode(gpus: Iterable[Gpu], targets: Iterable[str | None]) -> dict[Gpu, Gpu]:
    """Each GPU and then its modes, each with the GPU that it is a mode of."""
    parsed = (parse_target(text) for text in set(targets) if text)
    amd = (each for each in parsed if isinstance(each, AmdTarget))
    features = sorted({(each.processor, name) for each in amd for name, _ in each.features})
    return {mode: gpu for gpu in gpus for mode in (gpu, *_modes_of(gpu, features))}


def _modes_of(gpu: Gpu, features: Iterable[tuple[str, str]]) -> Iterator[Gpu]:
    device = gpu.target
    if not isinstance(device, AmdTarget):
        return
    for (processor, name), sign in product(features, "-+"):
        if processor == device.processor and name not in dict(device.features):
            settings = tuple(sorted((*device.features, (name, sign == "+"))))
            yield Gpu(f"{gpu.name}:{name}{sign}", AmdTarget(processor, settings))


def without_implied(affected: Collection[Gpu], modes: dict[Gpu, Gpu]) -> list[Gpu]:
    """A mode is worth naming only where its GPU is not affected as a whole."""
    return [
        g for g, whole in modes.items() if g in affected and (g == whole or whole not in affected)
    ]
