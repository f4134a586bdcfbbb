"""`gpuobj.open`: a file, its code objects and their kernels, each read when it is asked for."""

from collections.abc import Iterator
from contextlib import ExitStack
from functools import cached_property
from typing import Self, Unpack

from msgspec import Struct
from msgspec.structs import replace

from gpuobj.analysis.code.extraction import payload_of
from gpuobj.binary.elf import ElfFile, elf_machine
from gpuobj.binary.region import Region
from gpuobj.engine.coverage import CoverageTracker
from gpuobj.engine.nodes import Failure, Node, Probed
from gpuobj.engine.on_demand import OnDemand, Unopened
from gpuobj.engine.reading import Reading
from gpuobj.engine.request import NOTHING_EXTRA, ReadOptions, Request
from gpuobj.engine.sources import Input, is_one_input
from gpuobj.engine.walk.reader_output import ReaderOutput
from gpuobj.formats.symbols import SymbolKind, read_symbols, source_name
from gpuobj.inventory.answers import file_statuses, selection_of
from gpuobj.inventory.keywords import Kinds, Targets
from gpuobj.model.errors import RequestError, UnsupportedError, naming
from gpuobj.model.kernel import Kernel, Location, Parameter
from gpuobj.model.limitations import Limitation, Limitations, problems_in
from gpuobj.model.names import with_types

_BYTES = Request(payloads=True, probe=payload_of)
_KERNELS = Request[None]("kernels", needs=replace(NOTHING_EXTRA, details=True, sources=True))


class CodeSection(Struct, frozen=True):
    """One ELF section of a code object."""

    name: str | None
    """None if it cannot be read."""
    type: int
    """ELF's `sh_type`."""
    size: int
    """What the section declares. One that is filled with zeros at load has no `data`."""
    offset: int
    """Where it starts in the decoded code object."""
    data: bytes
    """Its bytes."""

    def __repr__(self) -> str:
        return f"<CodeSection {self.name!r}, {self.size:,} bytes>"


class CodeSymbol(Struct, frozen=True):
    """A kernel, device function or variable that a code object defines."""

    name: str
    """As the file spells it."""
    demangled_name: str | None
    """None if the name is not mangled."""
    kind: SymbolKind
    """`kernel`, `function`, `global`, `constant` or `managed`."""
    size: int | None
    """Bytes of machine code or of device memory."""
    location: Location | None
    """Its instructions or its initial value in the decoded code object. None for zeros."""


class GpuFile:
    """An open file. Close it, or use it in a `with` block."""

    def __init__(self, source: Input, options: ReadOptions) -> None:
        if not is_one_input(source):
            raise RequestError("open takes one file: give one path, bytes or a file object")
        with ExitStack() as resources:
            self._reading = resources.enter_context(Reading(Request[None](), options))
            [found] = self._reading.find(source, folders=False)
            with naming(found.shown):
                self._walk = OnDemand(self._reading, found, resources)
            self._resources = resources.pop_all()
        self._passes: list[CoverageTracker] = []
        self._met: Limitations = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """It raises `ChangedError` if the file was written to meanwhile."""
        self._resources.close()

    def code_objects(self, *, targets: Targets = (), kinds: Kinds = ()) -> Iterator["CodeObject"]:
        """Each code object in the file's order, through archives and hosts. None is decoded."""
        selection = selection_of(targets, kinds)
        self._passes.append(CoverageTracker("inventory", scan=self._reading.plan.scan))
        for each in self._walk.code_objects(self._passes[-1]):
            if selection.covers(each.row.kind, each.row.target):
                yield CodeObject(self, each)

    @property
    def limitations(self) -> Limitations:
        """What could not be read so far. Each is a code, a colon and a sentence."""
        walked = [
            each.reworded(f"{each.text} [{file.path}]") if file.path else each
            for tracker in self._passes
            for file in file_statuses(tracker)
            for each in file.problems
        ]
        skipped = [each for tracker in self._passes for each in tracker.notes]
        return list(dict.fromkeys([*walked, *skipped, *self._met]))


class CodeObject:
    """A cubin, a PTX module, an AMD code object, or code of a kind that is only listed."""

    def __init__(self, file: GpuFile, unopened: Unopened) -> None:
        self._file, self._unopened = file, unopened
        self.id = unopened.row.id
        """As the other functions and the commands take it, such as `o0.3.1`."""
        self.path = unopened.task.path.shown
        """The file that holds it, such as `outer.whl!lib/inside.so`. None for mere bytes."""
        self.kind = unopened.row.kind
        """Such as `cubin`, `ptx` or `amdgpu`."""
        self.target = unopened.row.target
        """Such as `sm_90` or `gfx942`."""
        self.relocatable = unopened.row.relocatable
        """Whether it is input to a device link, and so cannot be loaded as it is."""
        self.limitations = problems_in(unopened.row.limitations)
        """What could not be read of it so far."""

    def __repr__(self) -> str:
        return f"<CodeObject {self.id} {self.kind} {self.target!r} in {self.path!r}>"

    def read(self) -> bytes:
        """Its bytes, decompressed. It raises a `GpuobjError` if they cannot be had."""
        if self._data is None:
            failure = Failure.first_in(self.limitations) or Failure("malformed", "it has no bytes")
            raise failure.as_error(f"object {self.id}")
        return self._data

    def kernels(self) -> list["CodeKernel"]:
        """Those that can be read; `limitations` then tells of any others."""
        return [CodeKernel(self, kernel) for kernel in self._kernels]

    def sections(self) -> list[CodeSection]:
        """Those that can be read, in the order of their table. PTX has none."""
        sections = []
        with ReaderOutput() as output:
            if self._data and elf_machine(self._data) is not None:
                elf = ElfFile(Region.of(self._data, self.id), self._file._reading.plan.limits)
                for each in elf.sections:
                    data = elf.read(each) if each.has_bytes else b""
                    name = elf.name_of(each)
                    sections.append(CodeSection(name, each.type, each.size, each.offset, data))
        self._note(output.limitations)
        return sections

    def symbols(self) -> list[CodeSymbol]:
        """The kernels, device functions and variables that can be read."""
        found, limits = [], self._file._reading.plan.limits
        with ReaderOutput() as output:
            if self._data is not None:
                for symbol in read_symbols(self.kind, Region.of(self._data, self.id), limits):
                    found.append(symbol)
        self._note(output.limitations)
        names = self._demangled([source_name(each.name) for each in found])
        return [
            CodeSymbol(each.name, name, each.kind, each.size, each.location)
            for each, name in zip(found, names, strict=True)
        ]

    @cached_property
    def _data(self) -> bytes | None:
        return self._read(_BYTES).probed

    @cached_property
    def _kernels(self) -> list[Kernel]:
        return self._read(_KERNELS).kernels

    @cached_property
    def _kernel_names(self) -> dict[str, str | None]:
        """Demangled all at once, since each call has to wait for the demangler."""
        names = [each.name for each in self._kernels]
        return dict(zip(names, self._demangled(names), strict=True))

    def _demangled(self, names: list[str]) -> list[str | None]:
        demangled = self._file._reading.demangled(names, None)
        if gap := self._file._reading.names_gap:
            self._file._met.append(gap)
        return demangled

    def _read(self, request: Request[Probed]) -> Node[Probed]:
        node = self._file._walk.read(self._unopened, request)
        self._note(node.object.limitations if node.object else [])
        return node

    def _note(self, limitations: list[Limitation]) -> None:
        for each in problems_in(limitations):
            if each not in self.limitations:
                self.limitations.append(each)
                self._file._met.append(each.reworded(f"{each.text} (object {self.id})"))


class CodeKernel:
    """One kernel of one code object."""

    def __init__(self, holder: CodeObject, kernel: Kernel) -> None:
        self._holder, self._kernel = holder, kernel
        self.name = kernel.name
        """As the file spells it."""
        self.registers = kernel.registers.per_thread
        """CUDA registers or AMD VGPRs per thread. None in PTX, which has none yet."""

    def __repr__(self) -> str:
        return f"<CodeKernel {self.name!r} {self._holder.target!r}>"

    @property
    def demangled_name(self) -> str | None:
        """None if the name is not mangled."""
        return self._holder._kernel_names[self.name]

    @property
    def parameters(self) -> list[Parameter]:
        """Its arguments, with the types in its demangled name."""
        return with_types(self._kernel.parameters, self.demangled_name)

    @property
    def details(self) -> Kernel:
        """All its recorded resources, such as `shared_bytes`, `spills` and `launch`."""
        return replace(self._kernel, demangled_name=self.demangled_name, parameters=self.parameters)

    def code(self) -> bytes:
        """Its machine code, or the text of its body in PTX."""
        place = self._kernel.code_location
        if place is None:
            raise UnsupportedError(f"no symbol locates the code of {self.name}")
        return self._holder.read()[place.offset : place.offset + place.size]


def open(source: Input, **options: Unpack[ReadOptions]) -> GpuFile:
    """Open one file, given as a path, as bytes or as a binary file object.

    Nothing is decoded until you ask for it, and no worker is started.
    """
    return GpuFile(source, options)
