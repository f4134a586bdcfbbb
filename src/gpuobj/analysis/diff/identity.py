"""Names of kernels and files, freed of what differs from one build or machine to the next."""

import os
import re
from collections import Counter
from collections.abc import Callable, Sequence

from gpuobj.model.paths import NestedPath, last_name

# CUB, Thrust and rocPRIM spell their version and the build's targets into an inline namespace.
_BUILD_NAMESPACE = re.compile(r"\b(?:_INTERNAL_|(?:CUB|THRUST|ROCPRIM|HIPCUB|_V)_\d{6}_)\w*+::")

# auditwheel and delvewheel put a dash before the hash, and torchvision's build a dot.
_REPAIR_HASH = re.compile(r"(?:-(?=[a-f]*\d)[0-9a-f]{4,64}|[-.][0-9a-f]{8})(?=\.)")
_PYTHON_TAG = re.compile(r"\.(?:cpython-|cp\d|pypy\d|abi3)[\w-]*(?=\.)")
_VERSION = re.compile(r"(?<=\.so)(?:\.\d+)+|[-_.]\d+(?:\.\d+)*(?=\.(?:so|dll|dylib)\b)")


_NUMBERED = re.compile(r"Ul.*?E\d*_|Ut\d*_|__nv_h?dl_|\$_\d")
_NUMBER = re.compile(r"(?<='lambda)\d+|(?<='unnamed)\d+|(?<=#)\d+(?=\})|(?<=\$_)\d+")
_WRAPPER_NUMBER = re.compile(r"\d+u(?=>)")


def is_numbered(name: str) -> bool:
    """Whether a raw name holds a lambda or an unnamed type, which the compiler counts."""
    return name.startswith("_Z") and bool(_NUMBERED.search(name))


def without_numbers(demangled: str) -> str:
    text = _NUMBER.sub("", demangled)
    return _WRAPPER_NUMBER.sub("", text) if "__nv_" in text else text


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

    def of(self, path: NestedPath) -> str:
        path = path.renamed(_slashed)
        root = next((each for each in map(str, path.lineage) if each in self._tails), None)
        if root is None:
            return str(path)
        inner = str(path).removeprefix(root)
        return inner[1:] if inner and len(self._tails) == 1 else self._tails[root] + inner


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
