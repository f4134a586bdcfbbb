"""Names of kernels and files, freed of what differs from one build or machine to the next."""

import os
import re
from collections import Counter
from collections.abc import Callable, Sequence

from gpuobj.system.files import last_name

# CUB, Thrust and rocPRIM spell their version and the build's targets into an inline namespace.
_BUILD_NAMESPACE = re.compile(r"\b(?:_INTERNAL_|(?:CUB|THRUST|ROCPRIM|HIPCUB|_V)_\d{6}_)\w*+::")

# auditwheel and delvewheel put a dash before the hash, and torchvision's build a dot.
_REPAIR_HASH = re.compile(r"(?:-(?=[a-f]*\d)[0-9a-f]{4,64}|[-.][0-9a-f]{8})(?=\.)")
_PYTHON_TAG = re.compile(r"\.(?:cpython-|cp\d|pypy\d|abi3)[\w-]*(?=\.)")
_VERSION = re.compile(r"(?<=\.so)(?:\.\d+)+|[-_.]\d+(?:\.\d+)*(?=\.(?:so|dll|dylib)\b)")


def without_build_namespaces(demangled: str) -> str:
    """So that renaming a source file or adding a target renames no kernel."""
    return _BUILD_NAMESPACE.sub("", demangled)


def _unversioned(path: str) -> str:
    return _VERSION.sub("", _PYTHON_TAG.sub("", _REPAIR_HASH.sub("", path)))


def _stem(path: str) -> str:
    """The same for `libfoo.so.1` and `foo.dll`."""
    return re.sub(r"\Alib|\.(?:so|dll|pyd)\Z", "", _unversioned(last_name(path)))


FILE_KEYS: tuple[Callable[[str], str], ...] = (
    str,
    _unversioned,
    last_name,
    lambda path: _unversioned(last_name(path)),
    _stem,
    lambda path: re.sub(r"\d+", "", _stem(path)),
)
"""Ever looser ways in which two paths can be the same file."""


class RelativePaths:
    """Paths within the inputs, which say nothing of where the inputs lie."""

    def __init__(self, roots: Sequence[str]) -> None:
        self._tails = _shortest_tails([_slashed(root) for root in roots])

    def of(self, path: str | None) -> str:
        path = _slashed(path or "-")
        cuts = [len(path), *(at for at in reversed(range(len(path))) if path[at] in "/!")]
        cut = next((at for at in cuts if path[:at] in self._tails), None)
        if cut is None:
            return path
        tail, inner = self._tails[path[:cut]], path[cut:]
        return inner[1:] if inner and len(self._tails) == 1 else tail + inner


def _slashed(path: str) -> str:
    return path.replace(os.sep, "/").rstrip("/")


def _shortest_tails(roots: list[str]) -> dict[str, str]:
    """Each root's last component, or as many more as tell it from the others."""
    tails: dict[str, str] = {}
    waiting, depth = set(roots), 1
    while waiting:
        trial = {root: "/".join(root.split("/")[-depth:]) for root in waiting}
        uses = Counter(trial.values())
        tails |= {root: tail for root, tail in trial.items() if uses[tail] == 1 or tail == root}
        waiting, depth = waiting - tails.keys(), depth + 1
    return tails
