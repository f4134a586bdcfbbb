"""A cubin's kernels: each symbol joined with the sections and records that describe it."""

from collections.abc import Callable, Iterator
from functools import lru_cache, partial

from msgspec.structs import replace

from gpuobj.binary.elf import EM_CUDA, ET_REL, ElfFile
from gpuobj.binary.region import Region
from gpuobj.formats.base import Context, Observation
from gpuobj.formats.instructions import reached
from gpuobj.formats.needs import Needs
from gpuobj.formats.nvidia.cubin import nvinfo
from gpuobj.formats.nvidia.cubin.identity import Origin, identity_of, read_origin, uses_new_abi
from gpuobj.formats.nvidia.cubin.opcodes import INSTRUCTION_BYTES, SHARED_MEMORY, table_for
from gpuobj.formats.nvidia.cubin.symbol_values import Run, values_of
from gpuobj.formats.nvidia.cubin.tables import CubinTables, KernelSymbol
from gpuobj.model.errors import MalformedError
from gpuobj.model.kernel import Kernel, Launch, Location, Registers, Sources
from gpuobj.model.limitations import Limitation, Limitations, failure, limitation
from gpuobj.model.limits import Limits, RecordBudget

_RESERVED_SHARED = 1024
_FIRST_SM_WITH_RESERVE = 90
_FIRST_TOOLKIT_MARKING_SPILLS = 128
_UNBOUNDED_STACK = 0xFFFFFFFF
_NO_REGISTERS = Registers()


def read_cubin(region: Region, context: Context) -> Iterator[Observation]:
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
    make: Callable[[KernelSymbol], Kernel]
    reader = None
    if context.needs.resources:
        reader = _KernelReader(elf, tables, origin, budget, context.needs)
        make = reader.kernel
        yield from reader.faults
    else:
        make = partial(_bare_kernel, tables)
    if context.needs.reads_instructions:
        from gpuobj.formats.nvidia.cubin.code import CubinCode

        code = CubinCode(
            elf, tables, origin.target.sm if origin.target else None, context.needs, budget
        )
        for symbol in filter(code.is_wanted, tables.kernel_symbols()):
            yield (kernel := make(symbol))
            if context.needs.covers(symbol.name):
                code.describe(kernel, symbol.text_index)
    else:
        yield from map(make, tables.kernel_symbols())
    if reader and context.needs.details and not context.needs.any_feature:
        reader.check_remaining_info()


def _bare_kernel(tables: CubinTables, symbol: KernelSymbol) -> Kernel:
    name, table = symbol.name, tables.symbol_table_location
    return Kernel("", "", None, "cuda-elf-metadata", name, name, table, _NO_REGISTERS)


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
        self._budget = budget
        self._needs = needs
        self._columns = elf.columns
        self._sm = origin.target.sm if origin.target else 0
        self._shared_sections = tables.shared
        # Keyed by range, so that section headers which alias one table read it once.
        self._infos: dict[tuple[int, int], nvinfo.FunctionInfo | MalformedError] = {}
        self._described: set[int] = set()
        self._unaliased = elf.region.size
        self._has_new_abi = uses_new_abi(elf)
        # The new ABI arrived in the toolkit that began to mark spills.
        self._marks_spills = (
            origin.toolkit >= _FIRST_TOOLKIT_MARKING_SPILLS if origin.toolkit else self._has_new_abi
        )
        self._reserve = _shared_reserve(elf, origin)
        self.faults: Limitations = []
        """What is wrong with the module's own tables."""
        self._registers, self._stacks = values_of(
            self._module_records(), nvinfo.REGISTER_COUNT, nvinfo.MIN_STACK_SIZE
        )

    def _metadata(self, offset: int, size: int) -> bytes:
        data = self._elf.region.read(offset, size, "a section")
        self._unaliased -= size
        if self._unaliased < 0:
            # Long records are few, so overlapping tables are charged by their length too.
            self._budget.spend(size // 64)
        return data

    def _module_records(self) -> list[Run]:
        """A broken table costs only what follows the break."""
        offsets, sizes, runs = self._columns.offset, self._columns.size, []
        ranges = {(offsets[i], sizes[i]): i for i in self._tables.module_info[::-1]}
        for index in sorted(ranges.values()):
            try:
                data = self._metadata(offsets[index], sizes[index])
                table = self._elf.locate(index)
                for offset, run in nvinfo.symbol_records(data, self._budget):
                    runs.append(Run(table, offset, run))
            except MalformedError as error:
                self.faults.append(failure(error))
        return runs

    def kernel(self, symbol: KernelSymbol) -> Kernel:
        index, name, text_index = symbol.symbol_index, symbol.name, symbol.text_index
        limitations: Limitations = []
        shared, static_shared = self._shared(text_index, limitations)
        count, in_header = self._registers.agreed.get(index), self._columns.info[text_index] >> 24
        if count is None or (in_header and in_header != count):
            count = self._doubtful_registers(index, in_header, limitations)
        stack = self._stacks.agreed.get(index)
        if stack is None or stack == _UNBOUNDED_STACK:
            stack = None
            limitations.append(self._why_no_stack(index))
        kernel = Kernel(
            "",
            "",
            None,
            "cuda-elf-metadata",
            name,
            name,
            self._tables.symbol_table_location,
            _registers(count),
            shared,
            static_shared,
            stack,
            symbol.size or self._columns.size[text_index],
        )
        kernel.limitations = limitations
        if self._needs.details:
            self._add_details(kernel, symbol)
        if self._needs.sources:
            self._add_sources(kernel, symbol)
        return kernel

    def _doubtful_registers(
        self, symbol: int, in_header: int, limitations: Limitations
    ) -> int | None:
        if symbol not in self._registers.first:
            if not in_header:
                limitations.append(limitation("registers-unknown", "no register count is recorded"))
            return in_header or None
        count = self._registers.agreed.get(symbol)
        if count is None:
            limitations.append(limitation("registers-unknown", "two register records differ"))
        else:
            message = f"the record says {count} registers, the section header {in_header}"
            limitations.append(limitation("registers-relinked", message))
        return count

    def _why_no_stack(self, symbol: int) -> Limitation:
        if symbol not in self._stacks.first:
            return limitation("not-recorded", "the stack size")
        if symbol not in self._stacks.agreed:
            return limitation("metadata-conflict", "two stack size records differ")
        message = "recursion or an indirect call leaves the stack size open"
        return limitation("stack-unbounded", message)

    def _shared(self, text_index: int, limitations: Limitations) -> tuple[int | None, int | None]:
        if text_index in self._shared_sections.unclear:
            message = "which of the kernel's sections is its shared memory cannot be told"
            limitations.append(limitation("shared-unknown", message))
            return None, None
        index = self._shared_sections.by_function.get(text_index)
        if index is None:
            return 0, 0
        size = self._columns.size[index]
        if size < _RESERVED_SHARED:
            return size, size
        if self._reserve is None:
            message = "whether shared memory includes a reserve depends on the unknown target"
            limitations.append(limitation("shared-unknown", message))
            return size, None
        return size, size - self._reserve

    def _info(self, index: int) -> nvinfo.FunctionInfo | MalformedError:
        key = self._columns.offset[index], self._columns.size[index]
        info = self._infos.get(key)
        if info is None:
            try:
                info = nvinfo.read_function_info(self._metadata(*key), self._budget)
            except MalformedError as error:
                info = error
            self._infos[key] = info
        return info

    def _own_info(self, text_index: int) -> nvinfo.FunctionInfo | Limitation:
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
        if isinstance(info, Limitation):
            kernel.limitations.append(info)
            return
        kernel.parameter_count, kernel.parameter_bytes, parameters, faults = info.parameters
        if self._needs.lists:
            kernel.parameters = parameters.copy()
        kernel.limitations += faults
        kernel.launch = self._launch(info.launch, symbol)
        if self._needs.dynamic_shared and self._uses_undeclared_shared(kernel, symbol.text_index):
            kernel.launch = replace(kernel.launch, dynamic_shared=True)
        marks = len(info.spill_marks)
        if kernel.private_bytes != 0:
            marks += self._marks_in_callees(symbol.text_index)
        if marks or kernel.private_bytes == 0 or self._marks_spills:
            kernel.spills = marks
            moved = self._spill_bytes(symbol.text_index, info, marks) if marks else (0, 0)
            kernel.spill_store_bytes, kernel.spill_load_bytes = moved or (None, None)
        else:
            message = "the kernel may use its stack for spills, which this toolkit does not mark"
            kernel.limitations.append(limitation("spills-unknown", message))

    def _code(self, text_index: int) -> bytes:
        code = self._elf.region.peek(
            self._columns.offset[text_index], self._columns.size[text_index]
        )
        self._budget.spend(len(code) >> 12)
        return code

    def _uses_undeclared_shared(self, kernel: Kernel, text_index: int) -> bool:
        opcodes = table_for(self._sm)
        if kernel.static_shared_bytes != 0 or opcodes is None:
            return False
        code = self._code(text_index)
        return bool(opcodes.features(code, 0, len(code), SHARED_MEMORY))

    def _spill_bytes(
        self, text_index: int, info: nvinfo.FunctionInfo, marks: int
    ) -> tuple[int, int] | None:
        """None where a function that it calls spills too, since ptxas counts each on its own."""
        offsets, opcodes = info.spill_marks, table_for(self._sm)
        if opcodes is None or len(offsets) < marks:
            return None
        code = self._code(text_index)[: self._tables.first_inner_function.get(text_index)]
        return opcodes.stack_traffic(code[at : at + INSTRUCTION_BYTES] for at in offsets)

    def _marks_in_callees(self, text_index: int) -> int:
        """After a device link, a called function's spills are marked in its own records."""
        if text_index not in self._tables.callees:
            return 0
        marks = 0
        for callee in reached(text_index, self._tables.callees_of, self._budget)[1:]:
            self._budget.spend(1)
            for index in self._tables.function_info.get(callee, ())[:1]:
                info = self._info(index)
                if not isinstance(info, MalformedError):
                    marks += len(info.spill_marks)
        return marks

    def _launch(self, launch: Launch, symbol: KernelSymbol) -> Launch:
        if not launch.barriers and not self._has_new_abi:
            barriers = self._columns.flags[symbol.text_index] >> 20 & 0x1F
            launch = replace(launch, barriers=barriers)
        if self._stacks.first.get(symbol.symbol_index) == _UNBOUNDED_STACK:
            launch = replace(launch, dynamic_stack=True)
        return launch

    def _add_sources(self, kernel: Kernel, symbol: KernelSymbol) -> None:
        elf, index, text_index = self._elf, symbol.symbol_index, symbol.text_index
        kernel.location = _within(kernel.location, index * elf.symbol_size, elf.symbol_size)
        registers = self._registers.locations.get(index)
        if registers is None and kernel.registers.physical is not None:
            registers = elf.locate_header(text_index)
        own = self._tables.function_info.get(text_index)
        shared = self._shared_sections.by_function.get(text_index)
        kernel.sources = Sources(
            elf.locate_if_held(own[0]) if own else None,
            registers,
            None if shared is None else elf.locate_header(shared),
            self._stacks.locations.get(index),
        )
        kernel.code_location = elf.locate_if_held(text_index)

    def check_remaining_info(self) -> None:
        """Device functions have records too, and a broken one means a damaged cubin."""
        for text_index, indices in self._tables.function_info.items():
            if text_index in self._described:
                continue
            for index in indices:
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


def spill_places(region: Region, kernel: Kernel, limits: Limits) -> tuple[int, ...]:
    records = kernel.sources.parameters
    data = region.peek(records.offset, records.size) if records else b""
    return nvinfo.read_function_info(data, RecordBudget(limits)).spill_marks
