"""`--ignore`: which files below the inputs are left out."""

import os
import re
from collections.abc import Iterable
from fnmatch import translate

from gpuobj.model.limitations import Limitations, limitation
from gpuobj.model.paths import names_in


class Ignored:
    """A glob matches whole names: a file's, or a folder's or an archive's below the input."""

    def __init__(self, globs: str | Iterable[str], inputs: Iterable[str]) -> None:
        """`inputs` are the paths as they are shown."""
        inputs = list(inputs)
        self._inputs = sorted(set(map(_slashed, inputs)), key=len, reverse=True)
        # A pattern of the shell names files one by one, and a glob may take some out again.
        self._files = {_slashed(each) for each in inputs if os.path.isfile(each)}
        listed = [globs] if isinstance(globs, str) else list(globs)
        self._patterns = {glob: re.compile(translate(f"*{_slashed(glob)}*")) for glob in listed}
        self._used: set[str] = set()
        self.paths: set[str] = set()

    def keeps(self, path: str | None) -> bool:
        if path is None or not self._patterns:
            return True
        matching = {glob for glob in self._patterns if self._matches(glob, _slashed(path))}
        if matching:
            self._used |= matching
            self.paths.add(path)
        return not matching

    def _matches(self, glob: str, path: str) -> bool:
        start = next((each for each in self._inputs if path.startswith(each)), "/")
        if start in self._files:
            start = start[: start.rindex("/", 0, -1) + 1]
        if path == start:
            return False
        if self._patterns[glob].match(path[len(start) - 1 :]):
            return True
        # A glob may also spell the input out before it goes below, as completion gives it.
        spelled = _slashed(glob)
        is_spelled_out = spelled != start and spelled.startswith(start)
        return is_spelled_out and bool(self._patterns[glob].match(path))

    def unmatched(self) -> Limitations:
        unused = (glob for glob in self._patterns if glob not in self._used)
        return [
            limitation("selector-unmatched", f"no file below the inputs matches {glob!r}")
            for glob in unused
        ]


def _slashed(path: str) -> str:
    """With a slash around each name, whatever separated them."""
    return "/" + "".join(f"{name}/" for name in names_in(path))
