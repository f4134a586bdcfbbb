"""A cubin's kernels: each symbol joined with the sections and records that describe it."""

from collections.abc import Iterator
from functools import cached_property, lru_cache

from msgspec.structs import replace

from gpuobj.binary.elf import EM_CUDA, ET_REL, ElfFile, Section
from gpuobj.binary.region import Region
from gpuobj.formats.base import Context, Finding
from gpuobj.formats.instructions import reached
from gpuobj.formats.needs import Needs
from gpuobj.formats.nvidia import nvinfo
from gpuobj.formats.nvidia.cubin_identity import Origin, identity_of, read_origin, uses_new_abi
from gpuobj.formats.nvidia.cubin_tables import CubinTables, KernelSymbol
from gpuobj.model.errors import MalformedError
from gpuobj.model.kernel import Kernel, Launch, Location, Registers, Sources
from gpuobj.model.limitations import failure, limitation
from gpuobj.model.limits import RecordBudget

_RESERVED_SHARED = 1024
_FIRST_SM_WITH_RESERVE = 90
_FIRST_TOOLKIT_MARKING_SPILLS = 128
_UNBOUNDED_STACK = 0xFFFFFFFF

_Record = tuple[int, int, int]
"""A per-symbol value, the index of its section, and its offset there."""


def read_cubin(region: Region, context: Context) -> Iterator[Finding]:
    elf = ElfFile(region if context.identity_only else region.in_memory(), context.limits)
    if elf.machine != EM_CUDA:
        raise MalformedError(f"the cubin is an ELF file for machine {elf.machine}, not for CUDA")
    budget = RecordBudget(context.limits)
    origin = read_origin(elf, budget)
    yield identity_of(elf, origin)
    # Also for the identity alone, since a cut through the section table is a truncated file.
    tables = CubinTables(elf)
    if context.identity_only:
        return
    if elf.section_names is None:
        yield limitation("section-names-missing", "shared and constant sizes may be unknown")
    if tables.symbol_table is None:
        message = "the cubin has no symbol table, so its kernel coverage is unknown"
        yield limitation("kernel-coverage-unknown", message)
    if origin.relocatable:
        message = "registers, stack and shared memory are not final before the device link"
        yield limitation("relocatable-values", message)
    if context.needs.name_part and not tables.may_name(context.needs.name_part):
        return
    reader = _KernelReader(elf, tables, origin, budget, context.needs)
    make = reader.kernel if context.needs.resources else reader.bare_kernel
    if context.needs.resources:
        yield from reader.read_module_info()
    if context.needs.reads_instructions:
        from gpuobj.formats.nvidia.cubin_code import CubinCode

        code = CubinCode(
            elf, tables, origin.target.sm if origin.target else None, context.needs, budget
        )
        for symbol in filter(code.is_wanted, tables.kernel_symbols()):
            yield (kernel := make(symbol))
            if context.needs.covers(symbol.name):
                code.describe(kernel, symbol.text_index)
    else:
        yield from map(make, tables.kernel_symbols())
    if context.needs.details and not context.needs.any_feature:
        reader.check_remaining_info()


class _KernelReader:
    """Joins each kernel symbol with the sections and records that describe it."""

    def __init__(
        self,
        elf: ElfFile,
        tables: CubinTables,
        origin: Origin,
        budget: RecordBudget,
        needs: Needs,
    ) -> None:
        self._elf = elf
        self._tables = tables
        self._origin = origin
        self._budget = budget
        self._needs = needs
        self._registers: dict[int, _Record] = {}
        self._stacks: dict[int, _Record] = {}
        self._module_tables: dict[int, Location] = {}
        self._disputed: set[tuple[int, int]] = set()
        # Keyed by range, so that section headers which alias one table read it once.
        self._infos: dict[tuple[int, int], nvinfo.FunctionInfo | MalformedError] = {}
        self._described: set[int] = set()
        self._unaliased = elf.region.size
        self._has_new_abi = uses_new_abi(elf)
        self._reserve = _shared_reserve(elf, origin)

    def _metadata(self, section: Section) -> bytes:
        data = self._elf.read(section)
        self._unaliased -= len(data)
        if self._unaliased < 0:
            # Long records are few, so overlapping tables are charged by their length too.
            self._budget.spend(len(data) // 64)
        return data

    def read_module_info(self) -> Iterator[str]:
        """Collect the per-symbol records. A broken table costs only what follows the break."""
        sections = self._elf.sections
        ranges = {(sections[i].offset, sections[i].size): i for i in self._tables.module_info[::-1]}
        for index in sorted(ranges.values()):
            try:
                self._collect(index)
            except MalformedError as error:
                yield failure(error)

    def _collect(self, index: int) -> None:
        tables = {nvinfo.REGISTER_COUNT: self._registers, nvinfo.MIN_STACK_SIZE: self._stacks}
        data = self._metadata(self._elf.sections[index])
        self._module_tables[index] = self._elf.locate(index)
        step = nvinfo.SYMBOL_RECORD.size
        for offset, run in nvinfo.symbol_records(data, self._budget):
            for attribute, symbol, value in run:
                if attribute in tables:
                    first = tables[attribute].setdefault(symbol, (value, index, offset))
                    if first[0] != value:
                        self._disputed.add((attribute, symbol))
                offset += step

    @cached_property
    def _symbol_table(self) -> Location:
        assert self._tables.symbol_table is not None
        return self._elf.locate(self._tables.symbol_table)

    def bare_kernel(self, symbol: KernelSymbol) -> Kernel:
        name, table = symbol.name, self._symbol_table
        return Kernel("", "", None, "cuda-elf-metadata", name, name, table, _registers(None))

    def kernel(self, symbol: KernelSymbol) -> Kernel:
        index, name, text_index = symbol.symbol_index, symbol.name, symbol.text_index
        text, table, step = (
            self._elf.sections[text_index],
            self._symbol_table,
            self._elf.symbol_size,
        )
        limitations: list[str] = []
        shared, static_shared = self._shared(text_index, limitations)
        kernel = Kernel(
            "",
            "",
            None,
            "cuda-elf-metadata",
            name,
            name,
            _within(table, index * step, step) if self._needs.sources else table,
            _registers(self._register_count(index, text, limitations)),
            shared,
            static_shared,
            self._stack(index, limitations),
            symbol.size or text.size,
        )
        kernel.limitations = limitations
        if self._needs.details:
            self._add_details(kernel, symbol)
        if self._needs.sources:
            kernel.sources = self._sources(kernel, symbol)
            if self._elf.holds(text):
                kernel.code_location = self._elf.locate(text_index)
        return kernel

    def _register_count(self, symbol: int, text: Section, limitations: list[str]) -> int | None:
        in_header = text.info >> 24
        record = self._registers.get(symbol)
        if record is None:
            if not in_header:
                limitations.append(limitation("registers-unknown", "no register count is recorded"))
            return in_header or None
        if self._disputed and (nvinfo.REGISTER_COUNT, symbol) in self._disputed:
            limitations.append(limitation("registers-unknown", "two register records differ"))
            return None
        if in_header and in_header != record[0]:
            message = f"the record says {record[0]} registers, the section header {in_header}"
            limitations.append(limitation("registers-relinked", message))
        return record[0]

    def _stack(self, symbol: int, limitations: list[str]) -> int | None:
        record = self._stacks.get(symbol)
        if record is None:
            limitations.append(limitation("not-recorded", "the stack size"))
        elif self._disputed and (nvinfo.MIN_STACK_SIZE, symbol) in self._disputed:
            limitations.append(limitation("metadata-conflict", "two stack size records differ"))
        elif record[0] == _UNBOUNDED_STACK:
            message = "recursion or an indirect call leaves the stack size open"
            limitations.append(limitation("stack-unbounded", message))
        else:
            return record[0]
        return None

    def _shared(self, text_index: int, limitations: list[str]) -> tuple[int | None, int | None]:
        if text_index in self._tables.unclear_shared:
            message = "which of the kernel's sections is its shared memory cannot be told"
            limitations.append(limitation("shared-unknown", message))
            return None, None
        index = self._tables.shared.get(text_index)
        if index is None:
            return 0, 0
        size = self._elf.sections[index].size
        if size < _RESERVED_SHARED:
            return size, size
        if self._reserve is None:
            message = "whether shared memory includes a reserve depends on the unknown target"
            limitations.append(limitation("shared-unknown", message))
            return size, None
        return size, size - self._reserve

    def _info(self, index: int) -> nvinfo.FunctionInfo | MalformedError:
        section = self._elf.sections[index]
        key = section.offset, section.size
        info = self._infos.get(key)
        if info is None:
            try:
                info = nvinfo.read_function_info(self._metadata(section), self._budget)
            except MalformedError as error:
                info = error
            self._infos[key] = info
        return info

    def _own_info(self, text_index: int) -> nvinfo.FunctionInfo | str:
        """The kernel's records, or a limitation that says why there are none."""
        indices = self._tables.function_info.get(text_index)
        if not indices:
            return limitation("metadata-missing", "the kernel has no .nv.info section")
        self._described.add(text_index)
        info = self._info(indices[0])
        if isinstance(info, MalformedError):
            return failure(info)
        # Aliases of one kernel each repeat its lists in the report.
        self._budget.spend(len(indices) - 1 + len(info.parameters.parameters))
        if len(indices) > 1 and any(self._info(other) != info for other in indices[1:]):
            return limitation("metadata-conflict", "the kernel has .nv.info sections that differ")
        return info

    def _add_details(self, kernel: Kernel, symbol: KernelSymbol) -> None:
        if self._needs.lists and self._elf.section_names:
            kernel.constant_banks = list(self._tables.constant_banks.get(symbol.text_index, ()))
            self._budget.spend(len(kernel.constant_banks))
        info = self._own_info(symbol.text_index)
        if isinstance(info, str):
            kernel.limitations.append(info)
            return
        kernel.parameter_count, kernel.parameter_bytes, parameters, faults = info.parameters
        if self._needs.lists:
            kernel.parameters = parameters.copy()
        kernel.limitations += faults
        kernel.launch = self._launch(info.launch, symbol)
        marks = info.spill_marks
        if kernel.private_bytes != 0:
            marks += self._marks_in_callees(symbol.text_index)
        if marks or kernel.private_bytes == 0 or self._marks_spills:
            kernel.spills = marks
        else:
            message = "the kernel may use its stack for spills, which this toolkit does not mark"
            kernel.limitations.append(limitation("spills-unknown", message))

    def _marks_in_callees(self, text_index: int) -> int:
        """After a device link, a called function's spills are marked in its own records."""
        if text_index not in self._tables.callees:
            return 0
        marks = 0
        for callee in reached(text_index, self._tables.callees_of, self._budget)[1:]:
            self._budget.spend(1)
            for index in self._tables.function_info.get(callee, ())[:1]:
                info = self._info(index)
                marks += 0 if isinstance(info, MalformedError) else info.spill_marks
        return marks

    @cached_property
    def _marks_spills(self) -> bool:
        # The new ABI arrived in the toolkit that began to mark spills.
        toolkit = self._origin.toolkit
        return toolkit >= _FIRST_TOOLKIT_MARKING_SPILLS if toolkit else self._has_new_abi

    def _launch(self, launch: Launch, symbol: KernelSymbol) -> Launch:
        if not launch.barriers and not self._has_new_abi:
            barriers = self._elf.sections[symbol.text_index].flags >> 20 & 0x1F
            launch = replace(launch, barriers=barriers)
        stack = self._stacks.get(symbol.symbol_index)
        if stack and stack[0] == _UNBOUNDED_STACK:
            launch = replace(launch, dynamic_stack=True)
        return launch

    def _sources(self, kernel: Kernel, symbol: KernelSymbol) -> Sources:
        elf = self._elf
        registers = self._locate(self._registers.get(symbol.symbol_index))
        if registers is None and kernel.registers.physical is not None:
            registers = elf.locate_header(symbol.text_index)
        own = self._tables.function_info.get(symbol.text_index)
        info = elf.sections[own[0]] if own else None
        shared = self._tables.shared.get(symbol.text_index)
        return Sources(
            elf.locate(own[0]) if own and info and elf.holds(info) else None,
            registers,
            None if shared is None else elf.locate_header(shared),
            self._locate(self._stacks.get(symbol.symbol_index)),
        )

    def _locate(self, record: _Record | None) -> Location | None:
        if record is None:
            return None
        table = self._module_tables[record[1]]
        return _within(table, record[2], nvinfo.SYMBOL_RECORD.size)

    def check_remaining_info(self) -> None:
        """Device functions have records too, and a broken one means a damaged cubin."""
        for text_index, indices in self._tables.function_info.items():
            for index in () if text_index in self._described else indices:
                if isinstance(info := self._info(index), MalformedError):
                    raise info


def _within(section: Location, offset: int, size: int) -> Location:
    start = section.offset + offset
    return Location(section.container_id, start, size, section.section_index, section.section_name)


def _shared_reserve(elf: ElfFile, origin: Origin) -> int | None:
    """What the link adds to a kernel's shared section for the system's use."""
    if elf.type == ET_REL:
        return 0
    if origin.target is None:
        return None
    return _RESERVED_SHARED if origin.target.sm >= _FIRST_SM_WITH_RESERVE else 0


# One shared record per count makes the way back from a worker cheaper.
_registers = lru_cache(maxsize=512)(Registers)
