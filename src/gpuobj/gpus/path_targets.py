"""The targets that a file's path or a kernel's name holds for a program to pick it by."""

import re
from fnmatch import fnmatchcase

from gpuobj.gpus.catalogue import architecture_gpus

TARGET_IN_NAME = re.compile(r"(?:[sS][mM]_?\d{2,3}[af]?|gfx\d[\da-f]{2,3})(?![a-z\d])")
"""Also in the middle of a word, as in the mangled name of `GemmSm90`."""
TARGET_AS_WORD = re.compile(r"(?<![a-zA-Z\d])(?:gfx\d[\da-fx]{1,3}|sm_?\d{2,3}[af]?)(?![a-zA-Z\d])")
_MODE = re.compile(r"[-_:]((?:xnack|sramecc)[+-])")
_WORD = re.compile(
    rf"(?P<amd>gfx\d+(?:[-_]\d)?[-_]generic|gfx\d[\da-zX]*)(?P<modes>(?:{_MODE.pattern})*)"
    r"|(?:(?<![a-zA-Z])(?:sm|compute)|S[mM])_?(?P<cuda>\d{2,3}[af]?)(?![a-z\d])"
)
_PROCESSOR = re.compile(r"gfx(?:\d[\da-f]{2,3}|.*-generic)")


def targets_in(path: str) -> list[str]:
    """Those of the file's name, or else of the nearest folder that has any.

    None if a word there only looks like one, such as `gfx11`, since it may mean any GPU.
    """
    for name in reversed(re.split(r"[/\\]", path)):
        if words := [_meant_by(match) for match in _WORD.finditer(name)]:
            return [target for targets in words for target in targets] if all(words) else []
    return []


def _meant_by(word: re.Match[str]) -> list[str]:
    if word["cuda"]:
        return [f"sm_{word['cuda']}"]
    processor = word["amd"].lower().replace("_", "-")
    if _PROCESSOR.fullmatch(processor):
        return [":".join([processor, *_MODE.findall(word["modes"])])]
    family = "gfx" + processor.removeprefix("gfx").replace("x", "?")
    return [gpu.name for gpu in architecture_gpus() if fnmatchcase(gpu.name, family)]
