"""Target names: parsing, ordering, comparing and selecting them."""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import Literal, NamedTuple, TypeAlias

from gpuobj.gpus.intel_targets import IntelTarget, parse_intel
from gpuobj.model.kinds import Maker

_CUDA = re.compile(r"(?:sm|compute|lto)_?(\d{2,4})([af]?)", re.ASCII)
_CAPABILITY = re.compile(r"(\d{1,3})\.?(\d)([af]?)", re.ASCII)
# Processors contain dashes and `xnack-` ends in one, so a triple cannot be split on them.
_AMD = re.compile(r"(?:^|-)(gfx\d[0-9a-z-]{0,32}|amdgcnspirv)((?::[a-z]{1,32}[+-]){0,8})\Z")

_WIDEST_FIRST = ("", "f", "a")
_VOLTA, _FROM_VOLTA_ON = 70, frozenset({"tensor", "tma", "async-copy"})
_Order = tuple[int, int, str]
Relation = Literal["single-source", "consistent", "base-only", "conflict", "unknown"]

REAL = "-real"
ALL_PTX = "ptx"
"""The selector for PTX of any target."""


class CudaTarget(NamedTuple):
    sm: int
    suffix: str = ""
    """`a` for one architecture, `f` for one family, or empty."""

    def __str__(self) -> str:
        return f"sm_{self.sm}{self.suffix}"

    @property
    def maker(self) -> Maker:
        return "nvidia"

    @property
    def device(self) -> "CudaTarget":
        """That of the GPU for which it is named."""
        return CudaTarget(self.sm)

    @property
    def architecture(self) -> str:
        return str(self.device)

    @property
    def order(self) -> _Order | None:
        return 0, self.sm, self.suffix

    def includes(self, other: "Target | None") -> bool:
        return self == other

    def is_newer_than(self, other: "Target") -> bool:
        """Only where GPUs form one line, in which the later ones can do more."""
        return isinstance(other, CudaTarget) and self.sm > other.sm

    def relation_to(self, other: "Target") -> Relation:
        """For one that differs."""
        return "base-only" if self.architecture == other.architecture else "conflict"

    def narrowed_by(self, other: "Target") -> "CudaTarget":
        if not isinstance(other, CudaTarget) or other.sm != self.sm:
            return self
        return max(self, other, key=lambda each: _WIDEST_FIRST.index(each.suffix))


class AmdTarget(NamedTuple):
    processor: str
    features: tuple[tuple[str, bool], ...] = ()
    """Explicit settings by name, sorted. A feature that is left out fits both."""

    def __str__(self) -> str:
        settings = (f":{name}{'+' if on else '-'}" for name, on in self.features)
        return self.processor + "".join(settings)

    @property
    def maker(self) -> Maker:
        return "amd"

    @property
    def device(self) -> "AmdTarget":
        return self

    @property
    def architecture(self) -> str:
        return self.processor

    @property
    def order(self) -> _Order | None:
        if re.fullmatch("gfx[0-9a-f]+", self.processor):
            return 1, int(self.processor[3:], 16), str(self)
        generation = re.match(r"gfx(\d+)", self.processor)
        return (2, int(generation[1]), str(self)) if generation else None

    def includes(self, other: "Target | None") -> bool:
        if not isinstance(other, AmdTarget) or self.processor != other.processor:
            return False
        return set(self.features) <= set(other.features)

    def is_newer_than(self, other: "Target") -> bool:
        return False

    def relation_to(self, other: "Target") -> Relation:
        if not isinstance(other, AmdTarget) or self.processor != other.processor:
            return "conflict"
        is_opposed = any((name, not on) in other.features for name, on in self.features)
        return "conflict" if is_opposed else "unknown"

    def narrowed_by(self, other: "Target") -> "AmdTarget":
        if not isinstance(other, AmdTarget) or self.processor != other.processor:
            return self
        features = dict((*other.features, *self.features))
        return AmdTarget(self.processor, tuple(sorted(features.items())))


Target: TypeAlias = CudaTarget | AmdTarget | IntelTarget


def parse_cuda(text: str) -> CudaTarget | None:
    """Read `sm_90a`, `compute_90`, `9.0` or `90`."""
    text = text.lower()
    if match := _CUDA.fullmatch(text):
        return CudaTarget(int(match[1]), match[2])
    if match := _CAPABILITY.fullmatch(text):
        return CudaTarget(int(match[1] + match[2]), match[3])
    return None


def parse_amd(text: str) -> AmdTarget | None:
    """Read a target id, alone or at the end of a triple or a bundle id."""
    match = _AMD.search(text.lower())
    if match is None:
        return None
    settings = {word[:-1]: word[-1] == "+" for word in match[2].split(":")[1:]}
    return AmdTarget(match[1], tuple(sorted(settings.items())))


@lru_cache(maxsize=512)
def parse_target(text: str) -> Target | None:
    return parse_cuda(text) or parse_amd(text) or parse_intel(text)


def architecture_of(text: str | None) -> str | None:
    """The target without its suffix or features."""
    target = parse_target(text) if text else None
    return target.architecture if target else None


def short_form(text: str) -> str:
    """`gfx90a:xnack+` for any spelling of it; text that names no known target stays as it is."""
    return str(parse_target(text) or text)


@lru_cache(maxsize=512)
def natural_order(text: str | None) -> _Order:
    """A sort key: sm_90 before sm_100, gfx90a before gfx1030, NVIDIA first, unknown last."""
    target = parse_target(text) if text else None
    if target and target.order:
        return target.order
    return (4, 0, "") if text is None else (3, 0, text)


def in_natural_order(selectors: Iterable[str]) -> list[str]:
    """Each once, with PTX after the machine code of its target."""
    return sorted(set(selectors), key=lambda text: (natural_order(text), text[:2] != "sm", text))


@lru_cache(maxsize=512)
def compare(declared: str | None, payload: str | None) -> Relation:
    """How a container's target relates to the one that its payload records."""
    ours = parse_target(declared) if declared else None
    theirs = parse_target(payload) if payload else None
    if ours is None or theirs is None:
        return "single-source" if ours or theirs else "unknown"
    return "consistent" if ours == theirs else ours.relation_to(theirs)


@lru_cache(maxsize=512)
def narrowed(declared: str | None, payload: str | None) -> str | None:
    """The payload's target, if it adds a suffix or a feature that rules out more GPUs."""
    ours = parse_target(declared) if declared else None
    theirs = parse_target(payload) if payload else None
    both = ours.narrowed_by(theirs) if ours and theirs else ours
    return None if both == ours else str(both)


def features_lacking_on(text: str | None) -> frozenset[str]:
    """Those that no code for this target can use."""
    target = parse_cuda(text or "")
    return _FROM_VOLTA_ON if target and target.sm < _VOLTA else frozenset()


def split_list(values: str | Iterable[str]) -> list[str]:
    """Flatten repeated and comma-separated values."""
    listed = [values] if isinstance(values, str) else values
    return [word.strip() for value in listed for word in value.split(",") if word.strip()]


def selector_for(kind: str, target: str | None) -> str:
    """The target as `--target` spells it: `compute_90` for PTX."""
    target = target or "unknown"
    return target.replace("sm_", "compute_", 1) if kind == "ptx" else target


def is_for_ptx(selector: str) -> bool:
    return selector.lower().startswith("compute")


@lru_cache(maxsize=4096)
def selects(selector: str, target: str | None, kind: str) -> bool:
    """Whether `selector`, as a user typed it, covers a code object of this target and kind."""
    if selector.lower() == ALL_PTX:
        return kind == "ptx"
    if target is None:
        return False
    if selector.endswith(REAL):
        return kind != "ptx" and selects(selector.removesuffix(REAL), target, kind)
    if (wanted := parse_target(selector)) is None:
        return selector.lower() == target.lower()
    return wanted.includes(parse_target(target)) and (kind == "ptx" or not is_for_ptx(selector))
