"""Where rewritten files go: over the originals, to one file, or into a copy of a folder."""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property

from gpuobj.binary.region import Region
from gpuobj.engine.files import FileStore
from gpuobj.engine.rewrite.installed import InstalledFiles
from gpuobj.engine.rewrite.replacing import NewFile, drafted, folder_copy
from gpuobj.engine.sources import shown_path
from gpuobj.engine.writing import translated_write_errors
from gpuobj.model.errors import AccessDeniedError, RequestError, naming

Put = Callable[[FileStore, Region], None]
"""Takes an input file and its new bytes."""


def is_inside(path: str, folder: str) -> bool:
    return os.path.join(path, "").startswith(os.path.join(folder, ""))


class Destination:
    """`root` is the input's real path. Without `output`, the input itself is changed."""

    def __init__(self, root: str, output: str | None) -> None:
        self._root = root
        self._is_folder = os.path.isdir(root)
        self.output = None if output is None else self._checked(output)

    def _checked(self, output: str) -> str:
        if not output:
            raise RequestError("the output's name is empty")
        real, shown = os.path.realpath(output), shown_path(output)
        if is_inside(real, self._root):
            raise RequestError(f"{shown} is the input or inside it; use --in-place to change that")
        if not os.path.exists(real):
            return output
        if not self._is_folder and not os.path.isfile(real):
            raise AccessDeniedError(f"{shown} exists and is not a regular file")
        with translated_write_errors(output):
            if self._is_folder and (not os.path.isdir(real) or os.listdir(real)):
                raise AccessDeniedError(f"{shown} exists; choose a new or empty folder")
        return output

    @contextmanager
    def opened(self, installed: InstalledFiles, tick: Callable[[], None]) -> Iterator[Put]:
        """A folder's copy also gets all that was not put, once the block has ended."""

        def put(old: FileStore, new: Region) -> None:
            if self.output is None:
                files = self._with_records(old.path, new, installed)
            elif copy is None:
                files = [NewFile([self.output], new, old.path)]
            else:
                listed = self._with_records(old.path, new, installed)
                inside = (each for each in listed if is_inside(each.original, self._root))
                files = [self._moved_to(copy, each) for each in inside]
            with drafted(files, tick):
                with naming(shown_path(old.path)):
                    old.require_unchanged()
                # Windows does not replace a file that is open.
                old.close()

        copy = None
        with ExitStack() as resources:
            if self.output is not None:
                output = os.path.realpath(self.output)
                with translated_write_errors(self.output):
                    os.makedirs(os.path.dirname(output), exist_ok=True)
                if self._is_folder:
                    copy = resources.enter_context(folder_copy(self._root, output, tick))
            yield put

    def _with_records(self, path: str, new: Region, installed: InstalledFiles) -> list[NewFile]:
        status = os.stat(path)
        is_linked = self._is_folder and status.st_nlink > 1
        paths = self._hard_links.get((status.st_dev, status.st_ino), []) if is_linked else []
        paths = paths or [path]
        records = (NewFile([at], text, at) for at, text in installed.restamped(paths, new))
        return [NewFile(paths, new, path), *records]

    @cached_property
    def _hard_links(self) -> dict[tuple[int, int], list[str]]:
        """Names outside the folder, as in a package cache, keep the old bytes."""
        names: dict[tuple[int, int], list[str]] = {}
        for folder, _, files in os.walk(self._root):
            for path in (os.path.join(folder, name) for name in sorted(files)):
                status = os.lstat(path)
                if status.st_nlink > 1 and status.st_ino:
                    names.setdefault((status.st_dev, status.st_ino), []).append(path)
        return names

    def _moved_to(self, copy: str, file: NewFile) -> NewFile:
        paths = [os.path.join(copy, os.path.relpath(each, self._root)) for each in file.paths]
        for path in paths:
            with translated_write_errors(path):
                os.makedirs(os.path.dirname(path), exist_ok=True)
        return file._replace(paths=paths)
