"""What is asked: which GPUs, with which software, of which files, and where the gate's line is."""

import re
from collections.abc import Iterable
from fnmatch import translate
from typing import NamedTuple, Self

from gpuobj.gpus.catalogue import Gpu, well_known_gpus
from gpuobj.gpus.detect import select_gpus
from gpuobj.gpus.software import ANY_SOFTWARE, Software
from gpuobj.gpus.targets import split_list
from gpuobj.inventory.answers import Words
from gpuobj.model.errors import RequestError
from gpuobj.model.limitations import limitation

_PTX_SUFFIX = re.compile(r"\+ptx|-virtual", re.IGNORECASE)


class Gate(NamedTuple):
    """Where the line between passing and failing is drawn."""

    require_native: bool = False
    allow_partial: bool = False
    allow_empty: bool = False
    min_share: float | None = None
    """In percent."""


class Question(NamedTuple):
    gpus: tuple[Gpu, ...]
    software: Software = ANY_SOFTWARE
    is_gate: bool = True
    """False for the survey of well-known GPUs, which nothing is expected to pass."""
    gate: Gate = Gate()
    notes: tuple[str, ...] = ()

    @classmethod
    def of(
        cls, gpus: Words | None, software: Software, gate: Gate, *, has_expectation: bool = False
    ) -> Self:
        """An empty list of GPUs is refused, so that an unset variable cannot open a gate."""
        if gate.min_share is not None and not 0 <= gate.min_share <= 100:
            raise RequestError(
                f"the least share is a percentage from 0 to 100, not {gate.min_share}"
            )
        if gpus is None:
            if gate != Gate(allow_empty=gate.allow_empty and has_expectation):
                raise RequestError("a gate needs a GPU; name one, such as h100")
            surveyed = () if has_expectation else tuple(well_known_gpus())
            return cls(surveyed, software, has_expectation, gate)
        names = split_list(gpus)
        devices = select_gpus(names)
        notes = [limitation("not-recorded", note) for note in devices.notes]
        if not has_expectation and any(_PTX_SUFFIX.search(name) for name in names):
            text = "--gpu names GPUs, so it does not check that PTX is shipped; --expect does"
            notes.append(limitation("selector-unmatched", text))
        software = devices.software(software)
        return cls(devices.gpus, software, True, gate, tuple(notes))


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
