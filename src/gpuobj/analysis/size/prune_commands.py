"""The `prune` commands that would carry out a drop, ready to paste into a shell."""

import os
import re
import shlex
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from gpuobj.analysis.size.tally import Share
from gpuobj.engine.sources import STANDARD_INPUT, Input, paths_among
from gpuobj.gpus.image import Image
from gpuobj.gpus.targets import selects
from gpuobj.gpus.vendors import VENDORS
from gpuobj.inventory.answers import FileStatus
from gpuobj.model.paths import NestedPath
from gpuobj.system.files import shown_path

_OUTPUT_FOLDER = "pruned"


def prune_commands(
    inputs: Iterable[Input],
    selectors: Sequence[str],
    files: Iterable[FileStatus],
    parts: Iterable[Share],
) -> list[str]:
    """Each names only the selectors that match in its input, since `prune` refuses the others."""
    formats = {file.path: file.format for file in files}
    matched: dict[str, set[str]] = defaultdict(set)
    for place in {part.place for part in parts}:
        maker = Image(place.kind, place.target).vendor
        if maker in VENDORS and not VENDORS[maker].is_pruned:
            continue
        if found := [each for each in selectors if selects(each, place.target, place.kind)]:
            for holder in _holders(place.path, formats):
                matched[holder].update(found)
    commands = []
    for path in dict.fromkeys(paths_among(inputs)):
        if path != STANDARD_INPUT and (inside := matched.get(_trimmed(shown_path(path)))):
            commands.append(_command(path, [each for each in selectors if each in inside]))
    return commands


def _holders(path: str | None, formats: Mapping[str | None, str | None]) -> list[str]:
    """The file on disk that holds this path, and the folders above it, if `prune` rewrites it."""
    nested = NestedPath.parse(path)
    outermost_first = map(str, reversed([nested, *nested.archives]))
    file = next((each for each in outermost_first if each in formats), "")
    if not _is_rewritten(file, formats.get(file)):
        return []
    return [file[: mark.start()] for mark in re.finditer(r"[/\\]|\Z", file)]


def _is_rewritten(path: str, format_name: str | None) -> bool:
    from gpuobj.rewrite.files import FILE_FORMATS

    if format_name == "zip":
        return path.endswith(".whl")
    # A Debian package is an `ar` file too, with its binaries inside a tar.
    return format_name in FILE_FORMATS or (format_name == "ar" and not path.endswith(".deb"))


def _trimmed(path: str) -> str:
    return path.rstrip("/" + os.sep)


def _command(path: str, selectors: Sequence[str]) -> str:
    # A wheel must keep its name, so the result goes into a folder, which must be outside the input.
    whole = os.path.abspath(path)
    holds_output = os.path.join(os.getcwd(), "").startswith(os.path.join(whole, ""))
    folder = os.path.join(os.path.dirname(whole) if holds_output else "", _OUTPUT_FOLDER)
    output = os.path.join(folder, os.path.basename(whole))
    source = os.path.join(os.curdir, path) if path.startswith("-") else path
    words = ["gpuobj", "prune", source, "--drop", ",".join(selectors), "-o", output]
    return " ".join(map(_quoted, words))


def _quoted(word: str) -> str:
    if os.name == "nt":
        return word if re.fullmatch(r"[\w.:\\/+-]+", word) else f'"{word}"'
    if word.isprintable():
        return shlex.quote(word)
    # A terminal must not get these raw. bash, zsh and POSIX 2024 shells read octal escapes here.
    return "$'" + "".join(f"\\{byte:03o}" for byte in os.fsencode(word)) + "'"
