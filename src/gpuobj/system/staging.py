"""A set of output files that appears in a folder whole or not at all."""

import os
from contextlib import ExitStack, suppress
from typing import Self

from gpuobj.model.errors import AccessDeniedError
from gpuobj.system.files import shown_path
from gpuobj.system.overwriting import Overwriting
from gpuobj.system.writing import draft_folder, translated_write_errors


class StagedFolder:
    """Files gather in a hidden subfolder, and `commit` moves them up, `index` last.

    A move replaces a link instead of following it, so nothing outside the folder is written.
    Names must be bare file names.
    """

    def __init__(
        self, folder: str | os.PathLike[str], index: str, overwriting: Overwriting
    ) -> None:
        self._folder = os.fspath(folder) or os.curdir
        self._index = index
        self._overwriting = overwriting
        self._resources = ExitStack()
        self._staging: str | None = None
        self._made_folder = False
        self._names: list[str] = []
        self._moved: list[str] = []

    def __enter__(self) -> Self:
        if os.path.lexists(self._folder) and not os.path.isdir(self._folder):
            raise AccessDeniedError(f"{shown_path(self._folder)} is not a folder")
        self._require_free(self._index)
        return self

    def __exit__(self, failed: object, *_: object) -> None:
        self._resources.close()
        if failed:
            for path in self._moved:
                with suppress(OSError):
                    os.unlink(path)
            with suppress(OSError):
                if self._made_folder:
                    os.rmdir(self._folder)

    def _require_free(self, name: str) -> None:
        self._overwriting.require_file(os.path.join(self._folder, name))

    def _staged(self, name: str) -> str:
        if self._staging is None:
            self._made_folder = not os.path.isdir(self._folder)
            os.makedirs(self._folder, exist_ok=True)
            self._staging = self._resources.enter_context(draft_folder(self._folder, self._folder))
        return os.path.join(self._staging, name)

    def add(self, name: str, data: bytes) -> None:
        self._require_free(name)
        with translated_write_errors(self._folder), open(self._staged(name), "xb") as file:
            file.write(data)
        self._names.append(name)

    def commit(self, index: bytes) -> None:
        self.add(self._index, index)
        for name in self._names:
            self._require_free(name)
        with translated_write_errors(self._folder):
            # An earlier index must not outlive the files that it describes.
            with suppress(FileNotFoundError):
                os.unlink(os.path.join(self._folder, self._index))
            for name in self._names:
                path = os.path.join(self._folder, name)
                self._overwriting.move(self._staged(name), path)
                self._moved.append(path)
