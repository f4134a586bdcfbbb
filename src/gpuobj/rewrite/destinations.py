"""Where rewritten files go: over the originals, to one file, or into a copy of a folder."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property, partial

from gpuobj.binary.region import Region
from gpuobj.engine.extent import belongs, hard_links_below
from gpuobj.formats.cut_record import Step
from gpuobj.model.errors import AccessDeniedError, GpuobjError, RequestError
from gpuobj.model.options import option
from gpuobj.rewrite.copying import folder_copy
from gpuobj.rewrite.cut_lists import new_lists
from gpuobj.rewrite.in_place import (
    Doomed,
    Tick,
    delete_in_place,
    deletions_of,
    mend,
    new_file_of,
    replace_in_place,
)
from gpuobj.rewrite.installed import Change, InstalledFiles, restamped, stamper_of
from gpuobj.rewrite.replacing import NewFile, drafted, release
from gpuobj.system.files import FileStore, is_inside, shown_path
from gpuobj.system.overwriting import Overwriting
from gpuobj.system.writing import translated_write_errors

Put = Callable[[FileStore, Region, Sequence[Step]], None]
"""Takes an input file, its new bytes, and what its package is to record of them."""


class Destination:
    """`root` is the input's real path. Without `output`, the input itself is changed."""

    def __init__(self, root: str, output: str | None, *, force: bool) -> None:
        self._root = root
        self._is_folder = os.path.isdir(root)
        self._overwriting = Overwriting([root], force=force)
        self._changed: list[str] = []
        self._copy: str | None = None
        self._omitted: set[str] = set()
        self.output = None if output is None else self._checked(output)

    def _checked(self, output: str) -> str:
        if not output:
            raise RequestError("the output's name is empty")
        real, shown = os.path.realpath(output), shown_path(output)
        if is_inside(real, self._root):
            raise RequestError(
                f"{shown} is the input or inside it; use {option('in_place')} to change that"
            )
        with translated_write_errors(output):
            if self._is_folder:
                self._overwriting.require_folder(output)
            elif os.path.exists(real) and not os.path.isfile(real):
                raise AccessDeniedError(f"{shown} exists and is not a regular file")
            else:
                self._overwriting.require_file(output)
        return output

    @contextmanager
    def opened(self, installed: InstalledFiles, tick: Tick) -> Iterator[Put]:
        """A folder's copy also gets all that was not put, once the block has ended."""
        with self._telling_changes():
            if self.output is None:
                mend(installed.around(self._root), tick)
                yield partial(self._put_in_place, installed, tick)
                return
            output = os.path.realpath(self.output)
            with translated_write_errors(self.output):
                os.makedirs(os.path.dirname(output), exist_ok=True)
            if not self._is_folder:
                yield partial(self._put_as_file, self.output, tick)
                return
            with folder_copy(
                self._root, output, self._overwriting, self._changed, self._omitted, tick
            ) as copy:
                self._copy = copy
                yield partial(self._put_in_copy, copy, installed, tick)

    def delete(self, files: list[Doomed], installed: InstalledFiles, tick: Tick) -> None:
        """While it is open. Files of the input folder go, or are left out of its copy."""
        if not (paths := [path for file in files for path in file.paths]):
            return
        if self._copy:
            self._omitted.update(paths)
            records = self._new_records(self._copy, installed, deletions_of(files))
            with drafted([self._moved_to(self._copy, each) for each in records], tick) as rename:
                rename()
            return
        try:
            delete_in_place(files, installed.listing(*paths), tick)
        finally:
            self._changed += (path for path in paths if not os.path.lexists(path))

    @contextmanager
    def _telling_changes(self) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            if self._changed:
                names = ", ".join(map(shown_path, self._changed))
                text = f"the run stopped half way, and had already changed {names}"
                if isinstance(error, GpuobjError):
                    error.args = (f"{error.message}; {text}",)
                else:
                    error.add_note(text)
            raise

    def _put_in_place(
        self,
        installed: InstalledFiles,
        tick: Tick,
        old: FileStore,
        new: Region,
        steps: Sequence[Step],
    ) -> None:
        paths = self._names_of(old)
        try:
            records = installed.listing(*paths)
            replace_in_place(old, NewFile(paths, new, old.path), records, steps, tick)
        finally:
            # A signal can come between a rename and any note of it, so the disk is asked.
            with suppress(OSError):
                self._changed += (p for p in paths if os.stat(p).st_ino != old.identity.inode)

    def _put_as_file(self, output: str, tick: Tick, old: FileStore, new: Region, _: object) -> None:
        with drafted([NewFile([output], new, old.path)], tick, self._overwriting.move) as rename:
            release(old)
            rename()

    def _put_in_copy(
        self,
        copy: str,
        installed: InstalledFiles,
        tick: Tick,
        old: FileStore,
        new: Region,
        steps: Sequence[Step],
    ) -> None:
        paths = self._names_of(old)
        before, after = stamper_of(old.region()), stamper_of(new)
        changes = [Change(path, before, after, steps) for path in paths]
        files = [NewFile(paths, new, old.path), *self._new_records(copy, installed, changes)]
        with drafted([self._moved_to(copy, each) for each in files], tick) as rename:
            release(old)
            rename()

    def _new_records(
        self, copy: str, installed: InstalledFiles, changes: list[Change]
    ) -> list[NewFile]:
        """Those for the copy, and its lists of cuts."""
        records = [
            record
            for record in installed.listing(*(change.real_path for change in changes))
            if belongs(record.path, self._root) and not os.path.islink(record.folder)
        ]
        lists = list(new_lists(records, changes, partial(self._latest, copy)))
        changed = restamped(records, [*changes, *(change for _, change in lists)])
        return [*map(new_file_of, changed), *(f._replace(joins_original=False) for f, _ in lists)]

    def _names_of(self, file: FileStore) -> list[str]:
        is_linked = self._is_folder and os.stat(file.path).st_nlink > 1
        key = file.identity.device, file.identity.inode
        return self._hard_links.get(key, [file.path]) if is_linked else [file.path]

    @cached_property
    def _hard_links(self) -> dict[tuple[int, int], list[str]]:
        """Names that are not the input's, as in a package cache, keep the old bytes."""
        return hard_links_below(self._root)

    def _in_copy(self, copy: str, path: str) -> str:
        return os.path.join(copy, os.path.relpath(path, self._root))

    def _latest(self, copy: str, path: str) -> str:
        written = self._in_copy(copy, path)
        return written if os.path.exists(written) else path

    def _moved_to(self, copy: str, file: NewFile) -> NewFile:
        paths = [self._in_copy(copy, each) for each in file.paths]
        for path in paths:
            with translated_write_errors(path):
                os.makedirs(os.path.dirname(path), exist_ok=True)
        return file._replace(paths=paths)
