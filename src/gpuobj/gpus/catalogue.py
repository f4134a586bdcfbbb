"""The GPUs that gpuobj knows."""

from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import NamedTuple

from gpuobj.gpus.targets import Target, parse_target
from gpuobj.model.kinds import Maker


class Gpu(NamedTuple):
    """A device. Its target has no `a` or `f`, and only the AMD feature modes that are known."""

    name: str
    target: Target

    @property
    def vendor(self) -> Maker:
        return self.target.maker

    @property
    def tegra(self) -> bool:
        return str(self.target) in catalogue().tegra

    @property
    def generation(self) -> str:
        """Such as `Volta`; the target where it has no such name."""
        named = catalogue().architectures.items()
        found = (name.partition("+")[0] for name, members in named if str(self.target) in members)
        return next(found, str(self.target))

    @property
    def needs_arm_cpu(self) -> bool:
        products = self._products()
        return self.tegra or (bool(products) and products <= set(catalogue().arm_only))

    @property
    def may_be_in_data_centre(self) -> bool:
        products = self._products()
        return self.tegra or not products or not products.isdisjoint(catalogue().data_centre)

    def _products(self) -> set[str]:
        """Those that it can be."""
        alike = catalogue().products.get(str(self.target), [])
        return {self.name} if self.name in alike else set(alike)

    def __str__(self) -> str:
        return self.name if self.name == str(self.target) else f"{self.name} ({self.target})"


class Catalogue(NamedTuple):
    """The content of catalogue.toml."""

    well_known: list[str]
    ambiguous: list[str]
    tegra: list[str]
    arm_only: list[str]
    data_centre: list[str]
    products: dict[str, list[str]]
    architectures: dict[str, list[str]]
    families: dict[str, list[str]]
    processors: dict[str, list[str]]
    generics: dict[str, list[str]]


@cache
def catalogue() -> Catalogue:
    import tomllib

    text = Path(__file__).with_name("catalogue.toml").read_text(encoding="utf-8")
    return Catalogue(**tomllib.loads(text))


def features_of(processor: str) -> list[str] | None:
    """The features that an AMD processor has; None for a processor outside the catalogue."""
    groups = catalogue().processors.items()
    return next((names.split() for names, members in groups if processor in members), None)


def well_known_gpus() -> list[Gpu]:
    """One GPU for each common architecture, by vendor, the oldest first."""
    return [product_gpus()[name] for name in catalogue().well_known]


@cache
def product_gpus() -> dict[str, Gpu]:
    return {
        name: Gpu(name, target)
        for text, names in catalogue().products.items()
        if (target := parse_target(text))
        for name in names
    }


@cache
def architecture_gpus(vendor: Maker | None = None) -> tuple[Gpu, ...]:
    """One GPU for each target that the catalogue has, named by that target."""
    gpus = (Gpu(text, target) for text in catalogue().products if (target := parse_target(text)))
    return tuple(gpu for gpu in gpus if vendor in (None, gpu.vendor))


def product_names(gpus: Iterable[Gpu]) -> list[str]:
    """What to call these GPUs in a list: a bare target stands for all its products."""
    products = catalogue().products
    return list(dict.fromkeys(name for gpu in gpus for name in products.get(gpu.name, [gpu.name])))
