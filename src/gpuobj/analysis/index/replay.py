"""The nodes of a reading, made from an index instead of the binaries.

They pass through the same tracker and the same analyses, so the answers cannot drift apart. Of a
code object that the request would not have decoded, only what its container declares is given.
"""

import os
from collections.abc import Iterator
from typing import TypeVar

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from gpuobj.analysis.index.database import absolute, opened, path_list
from gpuobj.analysis.index.layout import MANIFEST, STATE, current_path, read_manifest, unfinished
from gpuobj.analysis.index.tables import Declared, IndexedFile, IndexedObject
from gpuobj.engine.nodes import Failure, FileInfo, Node
from gpuobj.engine.reading import Reading
from gpuobj.engine.request import ReadOptions, Request
from gpuobj.engine.sources import Inputs, shown_path
from gpuobj.engine.tasks import Source
from gpuobj.formats.base import Child
from gpuobj.model.errors import MalformedError, RequestError
from gpuobj.model.kinds import FILE_KINDS, KERNEL_KINDS
from gpuobj.model.limitations import status_of
from gpuobj.model.limits import Limits

Row = TypeVar("Row", bound=Struct)
_BATCH_ROWS = 2048


class Replay(Reading):
    def __init__(self, folder: str, request: Request, options: ReadOptions) -> None:
        super().__init__(request, options)
        self._folder = folder
        # This is where the caller's `roots` apply.
        for source in super().find(os.path.join(folder, MANIFEST)):
            if source.error:
                raise source.error.as_error(shown_path(folder))
        self._manifest = read_manifest(folder)
        self._refuse_other_settings()
        self._database = self._resources.enter_context(opened(folder, self._manifest))

    def _refuse_other_settings(self) -> None:
        plan, settings, shown = self.plan, self._manifest.settings, shown_path(self._folder)
        if plan.scan != settings.scan:
            how = "without" if settings.scan else "with"
            raise RequestError(f"{shown} was made {how} --no-scan; ask the same way")
        if plan.limits not in (Limits(), settings.limits):
            raise RequestError(f"{shown} was made with other limits; give them to `gpuobj index`")
        if plan.request.decodes and not plan.request.choose and settings.analysis == "inventory":
            raise RequestError(f"{shown} is an inventory; index with --analysis kernels")

    def find(self, inputs: Inputs, *, folders: bool = True) -> list[Source]:
        paths = self._database.execute("SELECT path FROM files WHERE depth = 0").fetchall()
        return [Source(path) for (path,) in paths]

    def nodes(self, sources: list[Source]) -> Iterator[Node]:
        for node in self._recorded({source.shown for source in sources}):
            self.tracker.observe(node)
            yield node
        self.tracker.finish()

    def _recorded(self, wanted: set[str | None]) -> Iterator[Node]:
        objects = self._in_order("objects", IndexedObject, "file_id, position")
        row, is_wanted = next(objects, None), False
        for file in self._in_order("files", IndexedFile, "file_id"):
            is_wanted = file.path in wanted if file.depth == 0 else is_wanted
            if is_wanted:
                yield Node(file=_info_of(file))
            while row and row.file_id == file.file_id:
                if is_wanted and row.kind not in FILE_KINDS:
                    yield self._object_node(row)
                row = next(objects, None)
            if is_wanted and file.opening.abort:
                yield Node(abort=file.opening.abort)
        if row:
            raise self._damaged("an object belongs to no file")
        if not self._manifest.complete:
            # What has not been read yet must not pass for nothing there.
            error = Failure("changed", unfinished(self._folder))
            yield Node(file=FileInfo(shown_path(self._folder), named=True, error=error))

    def _in_order(self, table: str, row_type: type[Row], within_input: str) -> Iterator[Row]:
        """In the order in which a walk of the tree meets them."""
        if self._manifest.order is None:
            return
        order = path_list([current_path(absolute(self._folder), STATE, self._manifest.order)])
        cursor = self._database.cursor().execute(
            f"SELECT to_json(t) FROM {table} t LEFT JOIN (SELECT input_id, row_number() OVER ()"
            f" AS rank FROM read_csv({order}, columns = {{'input_id': 'BIGINT'}}, header = false,"
            " auto_detect = false, hive_partitioning = false)) USING (input_id)"
            f" ORDER BY rank, {within_input}"
        )
        decoder = msgspec.json.Decoder(row_type)
        while batch := cursor.fetchmany(_BATCH_ROWS):
            self.tick()
            try:
                yield from [decoder.decode(text) for (text,) in batch]
            except msgspec.DecodeError as error:
                raise self._damaged(str(error)) from error

    def _damaged(self, cause: str) -> MalformedError:
        return MalformedError(
            f"{shown_path(self._folder)}: the index is damaged ({cause}); remove it and index again"
        )

    def _object_node(self, row: IndexedObject) -> Node:
        if row.declared and not self._would_decode(row, row.declared):
            return Node(self._undecoded(row, row.declared))
        return Node(row, probed=(row.kernel_count or 0, row.kernel_examples))

    def _would_decode(self, row: IndexedObject, declared: Declared) -> bool:
        request = self.plan.request
        if not request.decodes or not request.selection.covers(row.kind, row.target):
            return False
        alone = Child(row.kind, 0, row.encoded_size, target=declared.target)
        return not request.choose or (declared.is_sample and bool(request.choose([alone])))

    def _undecoded(self, row: IndexedObject, declared: Declared) -> IndexedObject:
        if declared.target is None and row.kind in KERNEL_KINDS:
            # A bare object is always opened, to learn its target.
            row.limitations = list(dict.fromkeys(declared.limitations))
        else:
            row = replace(
                row,
                target=declared.target,
                target_consistency="unexamined",
                decoded_size=declared.decoded_size,
                relocatable=declared.relocatable,
                producer=declared.producer,
                limitations=declared.limitations,
            )
        decodes = self.plan.request.decodes
        row.inspection = status_of(row.limitations, "not-selected" if decodes else "inventory")
        return row


def _info_of(file: IndexedFile) -> FileInfo:
    opening = file.opening
    return FileInfo(
        file.path,
        file.depth,
        opening.named,
        file.size,
        file.format,
        opening.is_archive,
        file.package,
        opening.examined_sections,
        opening.unknown_section_names,
        opening.limitations,
        opening.error,
    )
