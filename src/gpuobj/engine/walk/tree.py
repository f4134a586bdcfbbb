"""The walk: opens each file and object, and holds the only recursion."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from typing import Any

from gpuobj.binary.lazy import decoded_lazily, decoded_so_far
from gpuobj.binary.region import Region
from gpuobj.engine.nodes import Failure, FileInfo, KernelNames, Node
from gpuobj.engine.request import Plan, Visit
from gpuobj.engine.sources import Source
from gpuobj.engine.walk.code_object import (
    CodeReading,
    clean_status,
    is_only_listed,
    names_alone,
    needs_payload,
)
from gpuobj.engine.walk.decoding import Budget, Decoder, sha256_of
from gpuobj.engine.walk.file_facts import has_facts, note_facts
from gpuobj.engine.walk.reader_output import ReaderOutput
from gpuobj.engine.walk.readers import (
    drop_impossible,
    file_reader,
    reader_of,
    settle_file,
    undecoded,
)
from gpuobj.engine.walk.tasks import Task, tasks_for
from gpuobj.formats import FORMATS
from gpuobj.formats.base import Child, Context, Reader
from gpuobj.formats.spirv import OTHER_VENDOR, is_for_other_vendor
from gpuobj.model.errors import CONTENT_ERRORS, CancelledError, GpuobjError
from gpuobj.model.kinds import CODE_KINDS, FILE_KINDS
from gpuobj.model.limitations import condensed, status_of
from gpuobj.model.limits import MIB
from gpuobj.model.paths import NestedPath
from gpuobj.model.report import GpuObject
from gpuobj.system.files import FileStore

# Below this, checking a compressed bundle's hash costs no more than listing it.
_ALWAYS_VERIFIED = 1 * MIB


Opened = tuple[Node[Any], list[Task]]


class Walk:
    """Reads one input at a time. `tick` is called often, and raises to cancel."""

    def __init__(
        self, plan: Plan, tick: Callable[[], None] = lambda: None, *, shared: bool = False
    ) -> None:
        self._request = plan.request
        self._limits = plan.limits
        self._context = Context(plan.limits, FORMATS, plan.request.needs, plan.scan)
        self._tick = tick
        self._shared = shared
        self._probes_everything = bool(plan.request.probe and plan.request.probes_everything)
        self.budget = Budget(0, "")

    def visit(self, item: Source | Task) -> Iterator[Node[Any]]:
        """Everything in one input or under one object, parents first."""
        return guarded(item, self._subtree(item))

    def _subtree(self, item: Source | Task) -> Iterator[Node[Any]]:
        with ExitStack() as resources:
            node, tasks = self.open(item, resources)
            yield node
            for task in tasks:
                yield from self._subtree(task)

    def open(self, item: Source | Task, resources: ExitStack) -> Opened:
        """Read one level. The tasks' bytes last until `resources` is closed."""
        self._tick()
        if isinstance(item, Source):
            return self._open_source(item, resources)
        if item.child.kind in CODE_KINDS:
            return self._read_code(item), []
        return self._open_container(item, resources)

    def _decoder(self) -> Decoder:
        return Decoder(self._limits, self.budget, self._tick, shared=self._shared)

    def _open_source(self, source: Source, resources: ExitStack) -> Opened:
        if source.error:
            raise source.error.as_error(None)
        store = None if source.data else _open_file(source, resources)
        region = store.region() if store else source.data
        assert region is not None
        self.budget = Budget.for_input(region.size, self._limits)
        info = FileInfo(NestedPath(source.shown), named=source.named, size=region.size)
        with ReaderOutput() as findings:
            if source.layer:
                from gpuobj.formats.archives.image import layer_encoding

                info.format, info.is_archive = "oci-layout", True
                layer = Child("layer", 0, region.size, encoding=layer_encoding(region))
                layer.reader, layer.in_order = source.layer, True
                findings.children.append(layer)
            elif reader := file_reader(region, info, self._context):
                findings.collect(reader(region, self._context))
        node: Node[Any] = Node(file=info)
        tasks = []
        # Most files of a folder are in no known format, and one read was all that they took.
        if info.format or findings.limitations or self._probes_everything or has_facts(info):
            if store:
                resources.push(lambda kind, *_: None if kind else store.require_unchanged())
            drop_impossible(region.size, findings)
            tasks = tasks_for(None, info, region, findings.children, self._request)
            settle_file(info, findings)
            self._examine(node, region, region, findings)
        return node, tasks

    def _read_code(self, task: Task) -> Node[Any]:
        child, request = task.child, self._request
        # All that an inventory wants is declared, and there are tens of thousands of these.
        if child.target and not (child.limitations or request.decodes or request.probe):
            return Node(task.row())
        notes = [OTHER_VENDOR] if is_for_other_vendor(child.kind, child.target) else []
        names = names_alone(task, request, self._decoder()) if task.names_suffice else None
        if names is not None or (is_only_listed(task, request) and not notes):
            row = task.row()
            row.inspection = clean_status(request, selected=False)
            node: Node[Any] = Node(row)
            decoded, selected = None, False
            if names is not None:
                node.names = KernelNames(len(names), names, without_decoding=True)
            if not self._probes_everything:
                return node
        else:
            reading = CodeReading(task, request, self._context, self._decoder())
            with ReaderOutput([*child.limitations, *notes]) as findings:
                reading.read(findings)
            node, decoded, selected = reading.node(findings), reading.decoded, reading.selected
        if request.probe:
            decoded = decoded if child.encoding else task.stored.as_space(task.id)
            visit = Visit(
                node.object, task.stored, decoded, (), node.kernels, selected, self._limits
            )
            _probe_code(request.probe, node, visit)
        if request.kernels == "names" and node.names is None:
            node.names = KernelNames.of(node.kernels)
        if request.kernels != "whole":
            node.kernels = []
        return node

    def _open_container(self, task: Task, resources: ExitStack) -> Opened:
        row, child = task.row(), task.child
        info = member_info(task)
        region = decoded_lazily(child.encoding, task.stored, task.id)
        whole = child.encoding is None
        with ReaderOutput(list(child.limitations)) as findings:
            self._limits.check("depth", task.depth, "levels of nesting")
            reader = reader_of(child, region, info, self._context)
            if reader and child.blocks:
                self._limits.check("container_bytes", region.size, "decoded bytes")
                self.budget.charge(region.size)
            elif info and not (reader and child.encoding):
                plain_layer = child.size if child.kind == "layer" else 0
                self.budget.charge(decoded_so_far(region) or plain_layer)
            listing = self._lazy_listing(reader, task, region) if reader and not info else None
            if listing and not self._needs_bytes(task, region, listing):
                findings.collect([*listing.children, *listing.limitations])
            elif reader and whole:
                row.decoded_size = region.size
                findings.collect(reader(region, self._context))
            elif reader:
                region = self._decode(task, row, findings, resources, salvage=listing is not None)
                whole = region.size == row.decoded_size
                findings.collect(
                    reader(region, self._context)
                    if whole or listing is None
                    else undecoded(listing.children, region.size, findings.limitations[-1])
                )
        drop_impossible(row.decoded_size or 0, findings)
        tasks = tasks_for(task, info, region, findings.children, self._request)
        row.limitations = condensed(findings.limitations)
        clean = self._request.analysis == "kernels"
        row.inspection = status_of(row.limitations, "complete" if clean else "inventory")
        if info:
            info.size = row.decoded_size
            settle_file(info, findings)
        node: Node[Any] = Node(row, file=info)
        if info or self._probes_everything:
            self._examine(node, task.stored, region if whole else None, findings)
        return node, tasks

    def _lazy_listing(self, reader: Reader, task: Task, start: Region) -> ReaderOutput | None:
        """A compressed container's directory, from as little of it as that takes."""
        encoding, size = task.child.encoding, task.decoded_size
        if encoding is None or size is None or (encoding.md5_prefix and size <= _ALWAYS_VERIFIED):
            return None
        self._decoder().check(size, task.stored, "container_bytes")
        with ReaderOutput() as listing:
            listing.collect(reader(start, self._context))
        return None if Failure.first_in(listing.limitations) else listing

    def _needs_bytes(self, task: Task, start: Region, listing: ReaderOutput) -> bool:
        for each in tasks_for(task, None, start, listing.children, self._request):
            kind = each.child.kind
            # A bundle presumes that its far entries are like its first, which bitcode may not be.
            unsure = kind == "bitcode" or (kind not in CODE_KINDS and each.child.size)
            if unsure or (kind in CODE_KINDS and needs_payload(each, self._request)):
                return True
        return False

    def _decode(
        self,
        task: Task,
        row: GpuObject,
        findings: ReaderOutput,
        resources: ExitStack,
        *,
        salvage: bool,
    ) -> Region:
        """With `salvage`, the children are known already, and keep their rows whatever happens."""
        encoding = task.child.encoding
        fault: GpuobjError | None
        try:
            region, fault = self._decoder().container(encoding, task.stored, task.id, resources)
        except CONTENT_ERRORS as error:
            if not salvage:
                raise
            region, fault = Region.of(b"", task.id), error
        row.decoded_size = task.decoded_size if salvage else region.size
        if fault:
            findings.fail(fault)
        elif encoding and self._request.decodes and self._request.needs.digests:
            row.sha256 = sha256_of(region, self._tick)
        return region

    def _examine(
        self,
        node: Node[Any],
        stored: Region,
        decoded: Region | None,
        findings: ReaderOutput,
    ) -> None:
        visit = Visit(node.object, stored, decoded, findings.children, (), False, self._limits)
        if node.file:
            note_facts(node.file, visit, self._request)
        if probe := self._request.probe:
            node.probed = probe(visit)


def _probe_code(probe: Callable[[Visit], Any], node: Node[Any], visit: Visit) -> None:
    with ReaderOutput() as probing:
        node.probed = probe(visit)
    if probing.limitations and (row := node.object):
        row.limitations = [*row.limitations, *probing.limitations]
        row.inspection = status_of(row.limitations, row.inspection)


def guarded(item: Source | Task, nodes: Iterator[Node[Any]]) -> Iterator[Node[Any]]:
    """An input that cannot be opened, or that changes, must not stop the others."""
    if isinstance(item, Task):
        yield from nodes
        return
    started = False
    try:
        for node in nodes:
            started = True
            yield node
    except CancelledError:
        raise
    except GpuobjError as error:
        yield failed_source(item, error, started=started)


def failed_source(source: Source, error: GpuobjError, *, started: bool = False) -> Node[Any]:
    if started:
        return Node(abort=Failure.of(error))
    path = NestedPath(source.shown)
    return Node(file=FileInfo(path, named=source.named, error=Failure.of(error)))


def _open_file(source: Source, resources: ExitStack) -> FileStore:
    assert source.path is not None
    store = FileStore.open(source.path, source.identity)
    resources.callback(store.close)
    return store


def member_info(task: Task) -> FileInfo | None:
    if task.child.kind not in FILE_KINDS:
        return None
    name = task.child.name if task.child.kind == "member" else None
    path = task.path if name is None else task.path.member(name)
    named = task.named and task.child.kind == "member" and name is None
    links = tuple(map(task.path.member, task.child.links))
    return FileInfo(path, task.depth, named, task.decoded_size, links=links)
