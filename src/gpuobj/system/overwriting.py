"""The one rule for an output whose name is taken. docs/reference/commands.md states it."""

import json
import os
import stat
from collections.abc import Callable, Iterable
from contextlib import suppress

from gpuobj.model.errors import GpuobjError, RequestError
from gpuobj.model.options import option
from gpuobj.system.files import is_inside, shown_path

_HEAD_BYTES = 4096
# A new file system has this, so a mount point with nothing else is empty.
_LOST_AND_FOUND = "lost+found"


class Overwriting:
    """`is_own` knows the command's earlier output by the text that it starts with."""

    def __init__(
        self,
        inputs: Iterable[object],
        *,
        force: bool,
        is_own: Callable[[str], bool] = lambda start: False,
        refusal: type[GpuobjError] = RequestError,
    ) -> None:
        self._inputs = [os.fspath(each) for each in inputs if isinstance(each, str | os.PathLike)]
        self._force, self._is_own, self._refusal = force, is_own, refusal

    def require_file(self, path: str) -> None:
        """Raises unless a file may take this name."""
        if not os.path.lexists(path):
            return
        for each in self._inputs:
            with suppress(OSError):
                if os.path.samefile(each, path):
                    raise self._refusal(f"{shown_path(path)} is an input; write elsewhere")
        status = os.lstat(path)
        if stat.S_ISDIR(status.st_mode):
            raise self._refusal(f"{shown_path(path)} is a folder, which is never replaced")
        if stat.S_ISREG(status.st_mode) and (not status.st_size or self._is_own(_start_of(path))):
            return
        self._require_force(
            path, f"exists; choose another name, or use {option('force')} to replace it"
        )

    def require_folder(self, path: str) -> None:
        """Raises unless files may be put into this folder."""
        if not os.path.exists(path):
            return
        if not os.path.isdir(path):
            raise self._refusal(f"{shown_path(path)} exists and is not a folder")
        if any(is_inside(os.path.realpath(each), os.path.realpath(path)) for each in self._inputs):
            raise self._refusal(f"{shown_path(path)} holds an input; write elsewhere")
        if set(os.listdir(path)) - {_LOST_AND_FOUND}:
            self._require_force(
                path,
                f"exists and is not empty; name a new folder, or use {option('force')} to write"
                " into it",
            )

    def _require_force(self, path: str, problem: str) -> None:
        if any(is_inside(os.path.realpath(path), os.path.realpath(each)) for each in self._inputs):
            raise self._refusal(f"{shown_path(path)} is part of an input; write elsewhere")
        if not self._force:
            raise self._refusal(f"{shown_path(path)} {problem}")

    def move(self, draft: str, path: str) -> None:
        """Gives a finished file its name. One that took the name meanwhile is judged like any."""
        try:
            _move_to_free_name(draft, path)
        except FileExistsError:
            self.require_file(path)
            os.replace(draft, path)


def _move_to_free_name(draft: str, path: str) -> None:
    """Unlike a rename, making a link or a file fails if the name is taken."""
    try:
        if os.path.islink(draft):
            os.symlink(os.readlink(draft), path)
        else:
            os.link(draft, path)
    except FileExistsError:
        raise
    except OSError:
        # The file system has no hard links.
        open(path, "xb").close()
        os.replace(draft, path)
    else:
        os.unlink(draft)


def _start_of(path: str) -> str:
    with suppress(OSError), open(path, "rb") as file:
        head = file.read(_HEAD_BYTES)
        return head.decode(json.detect_encoding(head), "replace").lstrip()
    return ""
