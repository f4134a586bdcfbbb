"""Target names: parsing, ordering, comparing and selecting them."""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import Literal, NamedTuple

_CUDA = re.compile(r"(?:sm|compute|lto)_?(\d{2,4})([af]?)", re.ASCII)
_CAPABILITY = re.compile(r"(\d{1,3})\.?(\d)([af]?)", re.ASCII)
# Processors contain dashes and `xnack-` ends in one, so a triple cannot be split on them.
_AMD = re.compile(r"(?:^|-)(gfx\d[0-9a-z-]{0,32}|amdgcnspirv)((?::[a-z]{1,32}[+-]){0,8})\Z")

_WIDEST_FIRST = ("", "f", "a")

REAL = "-real"
ALL_PTX = "ptx"
"""The selector for PTX of any target."""


class CudaTarget(NamedTuple):
    sm: int
    suffix: str = ""
    """`a` for one architecture, `f` for one family, or empty."""

    def __str__(self) -> str:
        return f"sm_{self.sm}{self.suffix}"


class AmdTarget(NamedTuple):
    processor: str
    features: tuple[tuple[str, bool], ...] = ()
    """Explicit settings by name, sorted. A feature that is left out fits both."""

    def __str__(self) -> str:
        settings = (f":{name}{'+' if on else '-'}" for name, on in self.features)
        return self.processor + "".join(settings)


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
def parse_target(text: str) -> CudaTarget | AmdTarget | None:
    return parse_cuda(text) or parse_amd(text)


def architecture_of(text: str | None) -> int | str | None:
    """The SM number or the processor, without suffix or features."""
    target = parse_target(text) if text else None
    return target[0] if target else None


def short_form(text: str) -> str:
    """`gfx90a:xnack+` for any spelling of it; text that names no known target stays as it is."""
    return str(parse_target(text) or text)


@lru_cache(maxsize=512)
def natural_order(text: str | None) -> tuple[int, int, str]:
    """A sort key: sm_90 before sm_100, gfx90a before gfx1030, NVIDIA first, unknown last."""
    target = parse_target(text) if text else None
    if isinstance(target, CudaTarget):
        return 0, target.sm, target.suffix
    if target is not None and re.fullmatch("gfx[0-9a-f]+", target.processor):
        return 1, int(target.processor[3:], 16), str(target)
    if target is not None and (generation := re.match(r"gfx(\d+)", target.processor)):
        return 2, int(generation[1]), str(target)
    return (4, 0, "") if text is None else (3, 0, text)


def in_natural_order(selectors: Iterable[str]) -> list[str]:
    """Each once, with PTX after the machine code of its target."""
    return sorted(set(selectors), key=lambda text: (natural_order(text), text[:2] != "sm", text))


@lru_cache(maxsize=512)
def compare(
    declared: str | None, payload: str | None
) -> Literal["single-source", "consistent", "base-only", "conflict", "unknown"]:
    """How a container's target relates to the one that its payload records."""
    ours = parse_target(declared) if declared else None
    theirs = parse_target(payload) if payload else None
    if ours is None or theirs is None:
        return "single-source" if ours or theirs else "unknown"
    if ours == theirs:
        return "consistent"
    if isinstance(ours, CudaTarget) and isinstance(theirs, CudaTarget):
        return "base-only" if ours.sm == theirs.sm else "conflict"
    if isinstance(ours, AmdTarget) and isinstance(theirs, AmdTarget):
        opposed = any((name, not on) in theirs.features for name, on in ours.features)
        if ours.processor == theirs.processor and not opposed:
            return "unknown"
    return "conflict"


@lru_cache(maxsize=512)
def narrowed(declared: str | None, payload: str | None) -> str | None:
    """The payload's target, if it adds a suffix or a feature that rules out more GPUs."""
    ours = parse_target(declared) if declared else None
    theirs = parse_target(payload) if payload else None
    if isinstance(ours, CudaTarget) and isinstance(theirs, CudaTarget) and ours.sm == theirs.sm:
        is_narrower = _WIDEST_FIRST.index(theirs.suffix) > _WIDEST_FIRST.index(ours.suffix)
        return str(theirs) if is_narrower else None
    if isinstance(ours, AmdTarget) and isinstance(theirs, AmdTarget):
        features = tuple(sorted(dict((*theirs.features, *ours.features)).items()))
        if ours.processor == theirs.processor and features != ours.features:
            return str(AmdTarget(ours.processor, features))
    return None


def split_list(values: str | Iterable[str]) -> list[str]:
    """Flatten repeated and comma-separated values."""
    listed = [values] if isinstance(values, str) else values
    return [word.strip() for value in listed for word in value.split(",") if word.strip()]


def selector_for(kind: str, target: str | None) -> str:
    """The target as `--target` spells it: `compute_90` for PTX."""
    target = target or "unknown"
    return target.replace("sm_", "compute_", 1) if kind == "ptx" else target


@lru_cache(maxsize=4096)
def selects(selector: str, target: str | None, kind: str) -> bool:
    """Whether `selector`, as a user typed it, covers a code object of this target and kind."""
    if selector.lower() == ALL_PTX:
        return kind == "ptx"
    if target is None:
        return False
    if selector.endswith(REAL):
        return kind != "ptx" and selects(selector.removesuffix(REAL), target, kind)
    wanted, actual = parse_target(selector), parse_target(target)
    if isinstance(wanted, CudaTarget):
        return wanted == actual and (kind == "ptx" or not selector.lower().startswith("compute"))
    if isinstance(wanted, AmdTarget):
        return (
            isinstance(actual, AmdTarget)
            and wanted.processor == actual.processor
            and set(wanted.features) <= set(actual.features)
        )
    return selector.lower() == target.lower()
