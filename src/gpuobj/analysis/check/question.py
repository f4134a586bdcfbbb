"""What is asked: which GPUs, with which driver, of which files, and where the gate's line is."""

import re
from collections.abc import Iterable
from fnmatch import translate
from typing import NamedTuple, Self

from gpuobj.gpus.catalogue import Gpu, well_known_gpus
from gpuobj.gpus.detect import select_gpus
from gpuobj.gpus.drivers import parse_driver
from gpuobj.inventory.answers import Words
from gpuobj.model.errors import RequestError
from gpuobj.model.limitations import limitation


class Question(NamedTuple):
    gpus: tuple[Gpu, ...]
    driver: int | None = None
    is_gate: bool = True
    """False for the survey of well-known GPUs, which nothing is expected to pass."""
    require_native: bool = False
    allow_partial: bool = False

    @classmethod
    def of(
        cls,
        gpus: Words | None,
        driver: int | str | None,
        *,
        require_native: bool = False,
        allow_partial: bool = False,
    ) -> Self:
        """An empty list of GPUs is refused, so that an unset variable cannot open a gate."""
        branch = None if driver is None else parse_driver(str(driver))
        if gpus is not None:
            chosen = select_gpus(gpus)
            return cls(chosen.gpus, branch or chosen.driver, True, require_native, allow_partial)
        if require_native or allow_partial:
            raise RequestError("a gate needs a GPU; name one, such as h100")
        return cls(tuple(well_known_gpus()), branch, is_gate=False)


class Ignored:
    """A glob matches whole names anywhere in a path: a file's, or a folder's or archive's."""

    def __init__(self, globs: str | Iterable[str]) -> None:
        listed = [globs] if isinstance(globs, str) else list(globs)
        self._patterns = {glob: re.compile(translate(f"*{_slashed(glob)}*")) for glob in listed}
        self._used: set[str] = set()
        self.paths: set[str] = set()

    def keeps(self, path: str | None) -> bool:
        if path is None or not self._patterns:
            return True
        text = _slashed(path)
        matching = {glob for glob, pattern in self._patterns.items() if pattern.match(text)}
        if matching:
            self._used |= matching
            self.paths.add(path)
        return not matching

    def unmatched(self) -> list[str]:
        unused = (glob for glob in self._patterns if glob not in self._used)
        return [limitation("selector-unmatched", f"no file matches {glob!r}") for glob in unused]


def _slashed(path: str) -> str:
    """With a slash around each name, whatever separated them. In `[!a]`, `!` is no separator."""
    names = re.split(r"[/\\]|(?<!\[)!", path)
    return "/" + "".join(f"{name}/" for name in names if name not in ("", "."))
