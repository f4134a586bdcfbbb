"""What a worker does: reads a batch of inputs, and writes their rows into the index's folder."""

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack

import msgspec
from msgspec import Struct
from msgspec.structs import astuple, replace

from gpuobj import __version__
from gpuobj.analysis.index.change_scan import Input
from gpuobj.analysis.index.layout import TABLES, InputState, Settings
from gpuobj.analysis.index.probe import IndexFacts, probe
from gpuobj.analysis.index.retrying import may_pass
from gpuobj.analysis.index.store import Spooled, new_name
from gpuobj.analysis.index.tables import (
    Declared,
    IndexedFile,
    IndexedKernel,
    IndexedObject,
    Opening,
    Status,
)
from gpuobj.analysis.rows.kernels import KernelBatch, kernel_batches
from gpuobj.analysis.rows.objects import TreeFilter
from gpuobj.engine.coverage import FileCoverage
from gpuobj.engine.nodes import Failure, Node
from gpuobj.engine.reading import Reading
from gpuobj.engine.request import NOTHING_EXTRA, ReadOptions, Request
from gpuobj.engine.sources import Source
from gpuobj.formats.needs import Needs
from gpuobj.inventory.records import was_read_whole
from gpuobj.inventory.units import EXAMPLES
from gpuobj.model.errors import AccessDeniedError, UnsupportedError, from_os_error
from gpuobj.model.report import GpuObject
from gpuobj.packages.names import PackageName

# Running llvm-objdump on every AMD code object would take far longer than all the rest.
_NEEDS = Needs(
    sources=False, ptx_text=False, demangling=False, stubs=True, features=True, disassembler=False
)
_ONLY_NAMES = replace(NOTHING_EXTRA, resources=False)


class Job(Struct):
    settings: Settings
    spool: str
    inputs: list[Input]
    failure: Failure | None = None
    """Record this for each input instead of reading it."""


def run_job(job: Job) -> Spooled:
    if job.settings.gpuobj != __version__:
        raise UnsupportedError(
            f"a worker has gpuobj {__version__}; install {job.settings.gpuobj} on all of them"
        )
    if not os.path.isdir(job.spool):
        raise AccessDeniedError(
            f"a worker cannot see {job.spool}; all must share the file system, at the same paths"
        )
    try:
        with ExitStack() as resources:
            return resources.enter_context(_Recorder(job, resources)).record()
    except OSError as error:
        raise from_os_error(error, f"write in {job.spool}") from error


class _Recorder(Reading[IndexFacts]):
    """Writes the files and objects of the nodes that pass through it."""

    def __init__(self, job: Job, resources: ExitStack) -> None:
        self._has_kernels = job.settings.analysis == "kernels"
        needs = replace(_NEEDS if self._has_kernels else _ONLY_NAMES, whole_search=True)
        request = Request("kernels", needs=needs, probe=probe, linkage="of-all")
        options = ReadOptions(jobs=1, scan=job.settings.scan, limits=job.settings.limits)
        super().__init__(request, options)
        self._job = job
        # A cluster may run a job twice, so the name is the worker's choice.
        self._stem = os.path.join(job.spool, new_name())
        self._outputs = {
            table: resources.enter_context(open(f"{self._stem}.{table}", "xb"))  # noqa: SIM115
            for table in TABLES
        }
        self._encode = msgspec.json.Encoder().encode
        self._longest_line = 0
        self._input_id = 0
        self._files: list[tuple[FileCoverage, Opening, IndexFacts | None]] = []
        self._file_ids: dict[str, int] = {}

    def record(self) -> Spooled:
        entries = [self._record_input(each) for each in self._job.inputs]
        sizes = {table: output.tell() for table, output in self._outputs.items()}
        return Spooled(self._stem, entries, sizes, self._longest_line)

    def _record_input(self, item: Input) -> InputState:
        self._input_id, self._files, self._file_ids = item.id, [], {}
        sources = item.sources
        was_listed = all(source.error is None for source in sources)
        if self._job.failure:
            sources = [replace(sources[0], error=self._job.failure)]
        for batch in kernel_batches(self, sources):
            if self._has_kernels:
                self._write_kernels(batch)
        rows = [self._file_row(number, *each) for number, each in enumerate(self._files)]
        self._write("files", rows)
        passing = was_listed and (may_pass(rows) or self.names_gap is not None)
        return item.id, not (passing or self._job.failure)

    def nodes(self, sources: list[Source]) -> Iterator[Node[IndexFacts]]:
        tree = TreeFilter[IndexedObject]()
        declared: dict[str | None, dict[int, Declared]] = {}
        for position, node in enumerate(super().nodes(sources)):
            self._note_file(node)
            row = node.object
            if node.probed and node.probed.declared:
                declared[row.id if row else None] = node.probed.declared
            if row:
                indexed = self._object_row(row, node, position)
                place = int(row.id[1:].rpartition(".")[2])
                indexed.declared = declared.get(row.parent_id, {}).pop(place, None)
                if indexed.declared and indexed.declared.target is None and node.probed:
                    indexed.declared.limitations += node.probed.at_first_sight
                self._write("objects", list(tree.release(indexed)))
            yield node

    def _note_file(self, node: Node[IndexFacts]) -> None:
        if node.abort:
            self._files[-1][1].abort = node.abort
        if info := node.file:
            opening = Opening(
                info.named,
                info.is_archive,
                info.examined_sections,
                info.unknown_section_names,
                info.limitations,
                info.error,
                links=list(map(str, info.links)),
            )
            self._files.append((self.tracker.current, opening, node.probed))

    def _object_row(self, row: GpuObject, node: Node[IndexFacts], position: int) -> IndexedObject:
        indexed = IndexedObject(*astuple(row))
        indexed.path, indexed.position = node.holder.path.shown, position
        indexed.package = _printed(node.holder.package)
        indexed.input_id, indexed.file_id = self._input_id, self._input_id + len(self._files) - 1
        if node.kernels or was_read_whole(row):
            indexed.kernel_count = len(node.kernels)
            indexed.kernel_names = [kernel.name for kernel in node.kernels]
            indexed.kernel_examples = indexed.kernel_names[:EXAMPLES]
            self._file_ids[f"{node.holder.path} {row.id}"] = indexed.file_id
        return indexed

    def _write_kernels(self, batch: KernelBatch) -> None:
        self.demangle(batch.kernels)
        ids = self._file_ids[f"{batch.path} {batch.object.id}"], self._input_id
        self._write("kernels", [IndexedKernel(*astuple(row) + ids) for row in batch.rows()])

    def _file_row(
        self, number: int, file: FileCoverage, opening: Opening, probed: IndexFacts | None
    ) -> IndexedFile:
        info, error = file.info, file.error
        return IndexedFile(
            path=info.path.shown,
            package=_printed(info.package),
            format=info.format,
            size=info.size,
            sha256=None if error and error.code == "changed" else probed and probed.sha256,
            status=_status(file),
            error_code=error.code if error else None,
            error=error.message if error else None,
            limitations=file.limitations,
            code_objects=file.code_objects,
            depth=info.depth,
            file_id=self._input_id + number,
            input_id=self._input_id,
            opening=opening,
            linkage=info.linkage,
            cut_list=info.cut_list,
            package_note=info.package_note,
        )

    def _write(self, table: str, rows: Sequence[Struct]) -> None:
        lines = [self._encode(row) + b"\n" for row in rows]
        self._longest_line = max([self._longest_line, *map(len, lines)])
        self._outputs[table].writelines(lines)


def _printed(package: PackageName | None) -> str | None:
    return str(package) if package else None


def _status(file: FileCoverage) -> Status:
    if file.error:
        return "failed"
    if file.has_problem:
        return "partial"
    return "complete" if file.info.format else "unrecognised"
