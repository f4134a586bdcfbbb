"""AMDGPU code objects: the target from the header and the notes, then the kernels."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property

from gpuobj.binary.elf import ET_REL, SHT_STRTAB, ElfFile
from gpuobj.formats.amd import metadata
from gpuobj.formats.amd.build_facts import with_build_facts
from gpuobj.formats.amd.descriptor import (
    Defined,
    Symbols,
    add_code_location,
    add_code_size,
    add_descriptor,
)
from gpuobj.formats.amd.notes import (
    MetadataNote,
    NoteArea,
    areas_of_sections,
    areas_of_segments,
    early_identity,
    metadata_notes,
)
from gpuobj.formats.amd.processors import target_of
from gpuobj.formats.base import Context, Identity, Observation
from gpuobj.gpus.targets import AmdTarget, parse_target
from gpuobj.model.errors import CapacityError, GpuobjError, MalformedError, UnsupportedError
from gpuobj.model.kernel import Kernel, Location, Sources
from gpuobj.model.limitations import Limitation, failure, limitation
from gpuobj.model.limits import RecordBudget
from gpuobj.model.report import Producer

_OSABI_HSA, _OSABI_PAL = 64, 65
_OTHER_RUNTIMES = {66: "Mesa"}
_VERSION_BY_ABI = {0: 2, 1: 3, 2: 4, 3: 5, 4: 6}
_MOST_FAULTS = 32


class CodeObjectReading:
    """One pass over one code object. A bad note or kernel is reported, and the next is read."""

    def __init__(self, elf: ElfFile, context: Context) -> None:
        self._elf, self._context = elf, context
        self._budget = RecordBudget(context.limits)
        self._symbols = Symbols(elf)
        self._version = _VERSION_BY_ABI.get(elf.abi_version) if elf.os_abi == _OSABI_HSA else None
        target = target_of(elf.flags, self._version)
        if self._version == 2:
            noted_version, noted_target = early_identity(elf)
            self._version, target = 1 if noted_version == 1 else 2, target or noted_target
        self._target = str(target) if target else None
        self._processor = target.processor if target else ""
        self._target_is_spelt = False
        self._faults = 0

    def findings(self) -> Iterator[Observation]:
        elf = self._elf
        yield self._identity()
        if runtime := _OTHER_RUNTIMES.get(elf.os_abi) if elf.is_64 else "R600-family GPUs":
            message = f"this is code for {runtime}; gpuobj reads HSA and PAL code"
            yield failure(UnsupportedError(message))
            return
        broken_table = None
        try:
            areas = areas_of_sections(elf)
        except MalformedError as error:
            broken_table, areas = error, []
        areas = areas or areas_of_segments(elf)
        if not broken_table and self._lacks_string_table():
            message = "it has no .strtab section, as after llvm-strip; some runtimes refuse that"
            yield limitation("string-table-missing", message)
        if self._context.identity_only:
            yield from self._spelt_identity(areas)
        else:
            yield from self._kernels(areas, has_sections=not broken_table and bool(elf.sections))
        if self._target is None:
            number = elf.flags & 0xFF
            yield limitation("target-unknown", f"the processor number {number:#x} is unknown")
        if broken_table:
            raise broken_table

    def _lacks_string_table(self) -> bool:
        elf = self._elf
        if elf.os_abi != _OSABI_HSA or elf.type == ET_REL or not elf.section_names:
            return False
        tables = (elf.sections[index] for index in elf.indices_of_type(SHT_STRTAB))
        return all(elf.name_of(table) != ".strtab" for table in tables)

    def _identity(self) -> Identity:
        # Version 1 is loaded as it is, though its files have the type of a linker's input.
        relocatable = self._elf.type == ET_REL and self._version != 1
        return Identity(self._target, self._producer, relocatable=relocatable)

    @cached_property
    def _producer(self) -> Producer | None:
        producer = None
        if self._version is not None:
            generic = self._elf.flags >> 24 if self._version >= 6 else 0
            producer = Producer(code_object_version=self._version, generic_version=generic or None)
        return with_build_facts(producer, self._elf)

    def _spelt_identity(self, areas: list[NoteArea]) -> Iterator[Observation]:
        """Faults in the notes are left for a reading of the kernels to report."""
        with suppress(MalformedError, UnsupportedError, CapacityError):
            for note in metadata_notes(self._elf, areas, self._budget):
                if isinstance(note, MetadataNote) and not note.is_yaml:
                    target = metadata.read_document(note.data.read_all(), self._budget).target
                    if target:
                        self._target = target
                        yield self._identity()
                        return

    def _fault(self, error: GpuobjError) -> Limitation:
        self._faults += 1
        if self._faults > _MOST_FAULTS:
            raise MalformedError(f"reading stopped after {_MOST_FAULTS} faults in the metadata")
        return failure(error)

    def _kernels(self, areas: list[NoteArea], *, has_sections: bool) -> Iterator[Observation]:
        if not has_sections:
            message = "there is no section table, so descriptors and code sizes are unknown"
            yield limitation("section-table-missing", message)
        elif self._context.needs.details or self._version in (None, 1, 2):
            yield from self._load_symbols()
        described = False
        for note in metadata_notes(self._elf, areas, self._budget):
            try:
                if isinstance(note, MalformedError):
                    raise note
                described = True
                if note.is_yaml:
                    yield from self._yaml_kernels(note)
                elif self._elf.os_abi == _OSABI_PAL:
                    yield from self._pal_kernels(note)
                else:
                    yield from self._note_kernels(note)
            except (MalformedError, UnsupportedError) as error:
                yield self._fault(error)
        if not described:
            if has_sections:
                yield from self._load_symbols()
            yield from self._undescribed_kernels()

    def _load_symbols(self) -> Iterator[Limitation]:
        try:
            self._symbols.load()
        except (MalformedError, CapacityError) as error:
            yield failure(error)

    def _add_code(self, kernel: Kernel, symbol: Defined | None, header_size: int = 0) -> None:
        add_code_size(kernel, symbol, header_size)
        if self._context.needs.sources:
            add_code_location(kernel, self._symbols, symbol, header_size)

    def _take_target(self, spelt: str) -> Iterator[Observation]:
        target = parse_target(spelt)
        if isinstance(target, AmdTarget):
            if self._processor not in ("", target.processor):
                message = f"a note is for {target.processor}, the object for {self._processor}"
                yield limitation("metadata-conflict", message)
            self._processor = self._processor or target.processor
        if not self._target_is_spelt:
            self._target, self._target_is_spelt = spelt, True
            yield self._identity()

    def _note_kernels(self, note: MetadataNote) -> Iterator[Observation]:
        data, budget, symbols = note.data.read_all(), self._budget, self._symbols
        document = metadata.read_document(data, budget)
        if document.target and document.target != self._target:
            yield from self._take_target(document.target)
        end, details = document.kernels_offset, self._context.needs.details
        for encoded in document.kernels:
            start, end = end, end + len(encoded)
            try:
                record = metadata.read_record(encoded, budget)
            except (MalformedError, UnsupportedError) as error:
                yield self._fault(error)
                continue
            kernel = self._kernel(record, note.locate(start, end - start))
            if details:
                metadata.add_arguments(kernel, record, budget)
                self._add_code(kernel, symbols.functions.get(kernel.name))
                add_descriptor(kernel, symbols, self._processor)
            yield kernel
        metadata.check_other_keys(data, document, budget)

    def _kernel(self, record: metadata.KernelRecord, location: Location) -> Kernel:
        kernel, needs = metadata.kernel_from(record, location), self._context.needs
        if needs.details:
            kernel.launch = metadata.launch_from(record)
        if needs.sources:
            kernel.sources = Sources(location, location, location, location)
        return kernel

    def _pal_kernels(self, note: MetadataNote) -> Iterator[Observation]:
        from gpuobj.formats.amd import pal

        stages, called = pal.read_pipelines(note.data.read_all(), self._budget)
        location, functions = note.locate(0, note.data.size), self._symbols.functions
        for name, stage in stages:
            kernel = pal.kernel_from(name, stage, location)
            if self._context.needs.details:
                self._add_code(kernel, functions.get(name))
            if self._context.needs.sources:
                kernel.sources = Sources(None, location, location, location)
            yield kernel
        # LLVM describes only the last of several compute kernels.
        if others := functions.keys() - called - {name for name, _ in stages}:
            message = f"the metadata omits {len(others):,} of the functions, which may be kernels"
            yield limitation("kernel-coverage-unknown", message)

    def _yaml_kernels(self, note: MetadataNote) -> Iterator[Observation]:
        from gpuobj.formats.amd import v2

        for entry in v2.read_entries(note.data.read_all(), self._budget):
            try:
                record, arguments = v2.convert_entry(entry)
            except MalformedError as error:
                yield self._fault(error)
                continue
            location = note.locate(entry.start, entry.end - entry.start)
            yield self._v2_kernel(record, location, arguments)

    def _undescribed_kernels(self) -> Iterator[Observation]:
        from gpuobj.formats.amd import v2

        symbols = self._symbols
        # An HSA kernel has a descriptor, so without one there are only functions and data.
        only_functions = symbols.is_loaded and not any(n.endswith(".kd") for n in symbols.objects)
        if not symbols.v2_kernels and not (only_functions and self._elf.os_abi == _OSABI_HSA):
            message = "the code object has no readable metadata note, so its kernels are unknown"
            yield limitation("kernel-coverage-unknown", message)
        for name, symbol in self._symbols.v2_kernels.items():
            try:
                yield self._v2_kernel(*v2.read_code_header(name, symbol, self._symbols), [])
            except MalformedError as error:
                yield self._fault(error)

    def _v2_kernel(
        self, record: metadata.KernelRecord, location: Location, arguments: list[metadata.Argument]
    ) -> Kernel:
        from gpuobj.formats.amd import v2

        kernel = self._kernel(record, location)
        if self._context.needs.details:
            if arguments:
                layout = metadata.lay_out(arguments, record.kernarg_segment_size)
                metadata.set_arguments(kernel, layout)
            else:
                metadata.add_arguments(kernel, record, self._budget)
            self._add_code(kernel, self._symbols.v2_kernels.get(kernel.name), v2.CODE_HEADER.size)
        return kernel
