"""Target lists as build systems spell them."""

import re
from collections.abc import Iterable

from gpuobj.gpus.catalogue import catalogue
from gpuobj.gpus.targets import (
    REAL,
    CudaTarget,
    is_for_ptx,
    parse_cuda,
    parse_target,
    selector_for,
    split_list,
)
from gpuobj.model.errors import RequestError

_BUILD_WORD = re.compile(r"(?P<target>.*?)(?P<suffix>\+ptx|-real|-virtual)?", re.DOTALL)


def words_of(values: str | Iterable[str]) -> list[str]:
    """The words between commas, semicolons and spaces, without a shell's leftover quotes."""
    return [word for value in split_list(values) for word in re.findall(r"[^;\s\"']+", value)]


def selectors_of(values: str | Iterable[str], *, to_drop: bool = False) -> list[str]:
    """`90-real` shows all code for sm_90, but drops only the machine code, as CMake would."""
    selectors = []
    for word in words_of(values):
        text, suffix = _split(word)
        target = parse_cuda(text)
        if suffix and target:
            word = selector_for("ptx" if suffix == "-virtual" else "cubin", str(target))
        selectors.append(word + REAL if to_drop and suffix == REAL and target else word)
    return selectors


def built_targets(values: str | Iterable[str]) -> list[str]:
    """The selectors of all that a build with this list ships, PTX as `compute_90`."""
    targets = [target for word in words_of(values) for target in _built_for(word)]
    if not targets:
        raise RequestError('the list of targets is empty; give one such as "8.0;9.0+PTX"')
    return list(dict.fromkeys(targets))


def ptx_asked_by(values: str | Iterable[str]) -> list[str]:
    """The selectors of the PTX that words such as `9.0+PTX` and `90-virtual` name outright."""
    words = (word for word in words_of(values) if _split(word)[1] in ("+ptx", "-virtual"))
    return [target for word in words for target in _built_for(word) if is_for_ptx(target)]


def _split(word: str) -> tuple[str, str | None]:
    match = _BUILD_WORD.fullmatch(word.lower())
    assert match is not None
    return match["target"], match["suffix"]


def _built_for(word: str) -> list[str]:
    text, suffix = _split(word)
    if target := parse_cuda(text):
        return _cuda_forms(text, suffix, target)
    if suffix is None and (other := parse_target(text)):
        return [str(other)]
    for name, members in catalogue().architectures.items():
        if name.lower() == text:
            # PyTorch adds PTX for the last member of each name, but for the Tegra and Tesla ones.
            if "+" in name and suffix != "+ptx":
                return list(members)
            return [*members, selector_for("ptx", members[-1])]
    raise RequestError(
        f"{word!r} is no target; spell the targets out, as in 8.0, 9.0+PTX, 90-real or gfx942"
    )


def _cuda_forms(text: str, suffix: str | None, target: CudaTarget) -> list[str]:
    real, virtual = str(target), selector_for("ptx", str(target))
    if suffix == "-virtual" or is_for_ptx(text):
        return [virtual]
    is_cmake_number = text[0].isdigit() and "." not in text
    return [real, virtual] if suffix == "+ptx" or (is_cmake_number and not suffix) else [real]
