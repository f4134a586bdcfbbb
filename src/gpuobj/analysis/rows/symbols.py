"""A reading's functions and variables as rows, joined with what their host says of them."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple, get_args

from msgspec import Struct, field

from gpuobj.analysis.rows.relocatable import without_linked_copies
from gpuobj.engine.nodes import Node
from gpuobj.engine.request import Request, Selection, Visit
from gpuobj.formats.references import Reach, read_references
from gpuobj.formats.symbols import DeviceSymbol, SymbolKind, read_symbols, source_name
from gpuobj.inventory.answers import FileStatus
from gpuobj.model.errors import CONTENT_ERRORS
from gpuobj.model.kernel import Location
from gpuobj.model.kinds import FILE_KINDS
from gpuobj.model.limitations import Limitation, limitation
from gpuobj.model.limits import Limits
from gpuobj.model.paths import NestedPath
from gpuobj.model.report import GpuObject
from gpuobj.system.demangle import Demangler

if TYPE_CHECKING:
    from gpuobj.formats.hosts.elf.registration import Registrations
    from gpuobj.inventory.loaded import Loader

SYMBOL_KINDS: tuple[SymbolKind, ...] = get_args(SymbolKind)
NO_HOST_ADDRESSES = limitation(
    "not-recorded",
    "host addresses are known only where an x86-64 ELF library or program registers its kernels",
)


class SymbolRow(Struct, gc=False):
    """One function or variable in one code object."""

    path: str | None
    object_id: str
    target: str | None
    name: str
    demangled_name: str | None
    kind: SymbolKind
    """`kernel`, `function`, `global`, `constant` or `managed`."""
    size: int | None
    """Bytes of machine code or of device memory."""
    exported: bool | None
    """Whether the host offers this name to other libraries. Null without a linked ELF host."""
    host_address: int | None
    """What the host registers for a kernel, as if the host were loaded at address 0."""
    object_kind: str
    """That of its code object, such as `cubin`."""
    relocatable: bool
    location: Location | None
    """Its instructions, its initial value, or its PTX text. Null if it starts out as zeros."""
    used_by: list[str] | None
    """The kernels of its code object that refer to it, be it through other symbols."""
    text: str | None
    """The value of a string."""


class ContainerOffsets(Struct):
    """Where in a host the fatbins and bundles start, which is how a registration names one."""

    of_sections: dict[str | None, int] = {}
    of_objects: dict[str | None, int] = {}
    """By id, that of the container which holds the object."""

    def place(self, row: GpuObject) -> None:
        """Parents come first."""
        if row.kind == "native-section":
            self.of_sections[row.id] = row.location.offset
        else:
            # A compressed bundle's location leaves out its header.
            start = (row.metadata_location or row.location).offset
            own = self.of_sections.get(row.parent_id, 0) + start
            self.of_objects[row.id] = self.of_objects.get(row.parent_id, own)


class _Host(Struct):
    exports: frozenset[str] | None = None
    registrations: "Registrations | None" = None
    containers: ContainerOffsets = field(default_factory=ContainerOffsets)


class _Found(NamedTuple):
    """In a code object, or in a host."""

    symbols: Sequence[DeviceSymbol] = ()
    fault: Limitation | None = None
    """Why the rest of them could not be read."""
    host: _Host | None = None
    users: Mapping[str, list[str]] | None = None
    texts: Mapping[str, str | None] = {}


class _Probe(Struct, frozen=True):
    limits: Limits
    kinds: tuple[str, ...]
    name_part: bytes
    with_users: bool

    def __call__(self, visit: Visit) -> _Found | None:
        row, region = visit.object, visit.decoded
        if region is None:
            return None
        if row is None or row.kind in FILE_KINDS:
            return _Found(host=self._host(visit)) if visit.children else None
        if not visit.selected or row.inspection == "capacity":
            return None
        if self.name_part and self.name_part not in region.read_all():
            return None
        symbols: list[DeviceSymbol] = []
        try:
            found = read_symbols(row.kind, region.in_memory(), self.limits)
            symbols.extend(each for each in found if each.kind in self.kinds)
        except CONTENT_ERRORS as error:
            if not symbols:
                raise
            return _Found(symbols, limitation(error.code, f"{error.message} (object {row.id})"))
        if self.with_users and any(each.kind != "kernel" for each in symbols):
            # The symbols stand, even where what refers to them cannot be told.
            with suppress(*CONTENT_ERRORS):
                references = read_references(row.kind, region, self.limits)
                texts = {each.name: references.text_of(each) for each in symbols}
                return _Found(symbols, users=Reach(references, self.limits).users(), texts=texts)
        return _Found(symbols)

    def _host(self, visit: Visit) -> _Host:
        from gpuobj.formats.hosts.elf.linked import exported_names
        from gpuobj.formats.hosts.elf.registration import read_registrations

        assert visit.decoded is not None
        exports = exported_names(visit.decoded, self.limits)
        if exports is None or "kernel" not in self.kinds:
            return _Host(exports)
        return _Host(exports, read_registrations(visit.decoded, self.limits))


class SymbolSearch:
    """Says what to ask of a reading, and turns its nodes into rows."""

    def __init__(
        self,
        selection: Selection,
        limits: Limits,
        kinds: Iterable[str] = SYMBOL_KINDS,
        *,
        name_part: str = "",
        include_relocatable: bool = False,
        loader: "Loader | None" = None,
        with_users: bool = True,
    ) -> None:
        """A code object without `name_part` in its bytes is passed over."""
        self._probe = _Probe(limits, tuple(kinds), name_part.encode(), with_users)
        self._include_relocatable, self._loader = include_relocatable, loader
        self.request: Request[_Found] = Request(
            # What a GPU loads depends on which objects have kernels.
            "kernels" if loader else "inventory",
            selection,
            payloads=True,
            probe=self._probe,
        )
        if loader:
            self.request = loader.narrowed(self.request)
        self._demangler = Demangler()
        self._hosts: dict[NestedPath, _Host] = {}
        self._remarks: dict[str | None, dict[Limitation, None]] = {}

    def batches(self, nodes: Iterable[Node[_Found]]) -> Iterator[list[SymbolRow]]:
        """The rows of each code object."""
        nodes = map(self._observed, nodes)
        if self._loader:
            found = ((each.path, each.object, each.probed) for each in self._loader.loaded(nodes))
        else:
            kept = nodes if self._include_relocatable else without_linked_copies(nodes)
            found = ((each.holder.path, each.object, each.probed) for each in kept if each.object)
        for path, row, probed in found:
            if probed and probed.symbols:
                yield self._rows(path, row, probed)

    def _observed(self, node: Node[_Found]) -> Node[_Found]:
        path, row = node.holder.path, node.object
        if node.probed and node.probed.host:
            # The rows of the file before may still be held back, but no earlier ones.
            self._hosts = dict([*list(self._hosts.items())[-1:], (path, node.probed.host)])
        elif node.probed and node.probed.fault:
            self.remark(path, node.probed.fault)
        if row and not node.file and path in self._hosts:
            self._hosts[path].containers.place(row)
        return node

    def _rows(self, path: NestedPath, row: GpuObject, found: _Found) -> list[SymbolRow]:
        symbols, users = found.symbols, self._readable(found.users)
        host = self._hosts.get(path, _Host())
        exports, registrations = host.exports, host.registrations
        container = host.containers.of_objects.get(row.id)
        if not registrations and "kernel" in self._probe.kinds:
            self.remark(path, NO_HOST_ADDRESSES)
        names = [source_name(each.name) for each in symbols]
        demangled_names = self._demangler.demangle(names)
        if gap := self._demangler.gap:
            self.remark(path, gap)
        return [
            SymbolRow(
                path.shown,
                row.id,
                row.target,
                symbol.name,
                demangled or (name if name != symbol.name else None),
                symbol.kind,
                symbol.size,
                # A host function of the same name is another function.
                None if exports is None else symbol.kind != "function" and name in exports,
                registrations.address_of(name, container)
                if registrations and symbol.kind == "kernel"
                else None,
                row.kind,
                row.relocatable,
                symbol.location,
                None if users is None or symbol.kind == "kernel" else users.get(symbol.name, []),
                found.texts.get(symbol.name),
            )
            for symbol, name, demangled in zip(symbols, names, demangled_names, strict=True)
        ]

    def _readable(self, users: Mapping[str, list[str]] | None) -> Mapping[str, list[str]] | None:
        if not users:
            return users
        kernels = list({name for listed in users.values() for name in listed})
        texts = dict(zip(kernels, self._demangler.demangle(kernels), strict=True))
        return {name: [texts[each] or each for each in listed] for name, listed in users.items()}

    def remark(self, path: NestedPath, remark: Limitation) -> None:
        """Keep a limitation of one file, for `add_remarks`."""
        self._remarks.setdefault(path.shown, {})[remark] = None

    def add_remarks(self, files: Iterable[FileStatus]) -> None:
        for file in files:
            file.limitations.extend(self._remarks.get(file.path, ()))
