"""What code records of its build, whichever vendor's it is."""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import pairwise

from msgspec.structs import astuple

from gpuobj.model.report import Producer

_INPUT_SUFFIXES = (".ptx", ".cu", ".hip", ".cl", ".c", ".cc", ".cpp", ".cxx", ".cubin", ".o")


@lru_cache(maxsize=64)
def merged(container: Producer | None, payload: Producer | None) -> Producer | None:
    """Field by field, the payload's word if it has one."""
    if container is None or payload is None:
        return container or payload
    pairs = zip(astuple(container), astuple(payload), strict=True)
    return Producer(*(outer if inner is None else inner for outer, inner in pairs))


def options_of(commands: Iterable[list[str]]) -> str | None:
    """The flags of each distinct command line, of which a link leaves one for each unit.

    Input and output files are left out, since their names differ from build to build.
    """
    distinct = dict.fromkeys(" ".join(_flags(words)) for words in commands)
    return "; ".join(distinct) if distinct else None


def _flags(words: list[str]) -> Iterator[str]:
    for before, word in pairwise(["", *words]):
        is_input = not word.startswith("-") and word.endswith(_INPUT_SUFFIXES)
        if not is_input and "-o" not in (before, word):
            yield word
