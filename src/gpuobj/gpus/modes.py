"""An AMD GPU in each setting of the features, such as xnack, that some code depends on."""

from collections.abc import Collection, Iterable
from itertools import product

from gpuobj.gpus.catalogue import Gpu, catalogue
from gpuobj.gpus.targets import AmdTarget, parse_target

_MOST_FEATURES = 4


def modes_of(gpu: Gpu, targets: Iterable[str | None]) -> list[Gpu]:
    """Those that its name leaves open and that these targets tell apart, the wider ones first."""
    device = gpu.target
    if not isinstance(device, AmdTarget):
        return []
    parsed = (parse_target(text) for text in set(targets) if text)
    ours = (
        each for each in parsed if isinstance(each, AmdTarget) and _may_fit(each, device.processor)
    )
    names = sorted(
        {name for each in ours for name, _ in each.features} - dict(device.features).keys()
    )
    names = names[:_MOST_FEATURES]
    settings = (
        [(name, on) for name, on in zip(names, values, strict=True) if on is not None]
        for values in product((None, False, True), repeat=len(names))
    )
    return [_in_mode(gpu, device, each) for each in sorted(settings, key=len) if each]


def _may_fit(target: AmdTarget, processor: str) -> bool:
    return target.processor == processor or processor in catalogue().generics.get(
        target.processor, ()
    )


def _in_mode(gpu: Gpu, device: AmdTarget, settings: list[tuple[str, bool]]) -> Gpu:
    name = str(AmdTarget(gpu.name, tuple(settings)))
    return Gpu(name, device._replace(features=tuple(sorted((*device.features, *settings)))))


def with_each_mode(gpus: Iterable[Gpu], targets: Iterable[str | None]) -> dict[Gpu, Gpu]:
    """Each GPU and then its modes, each with the GPU that it is a mode of."""
    distinct = set(targets)
    return {mode: gpu for gpu in gpus for mode in (gpu, *modes_of(gpu, distinct))}


def without_implied(affected: Collection[Gpu], modes: dict[Gpu, Gpu]) -> list[Gpu]:
    """A mode is worth naming only where no wider one, nor its whole GPU, is affected."""
    named: list[Gpu] = []
    for mode in (each for each in modes if each in affected):
        if not any(
            modes[each] == modes[mode] and _settings(each) < _settings(mode) for each in named
        ):
            named.append(mode)
    return named


def _settings(gpu: Gpu) -> set[tuple[str, bool]]:
    return set(gpu.target.features) if isinstance(gpu.target, AmdTarget) else set()
