"""A cubin's sections and symbols, sorted by the function that they belong to."""

import re
from collections.abc import Iterable, Iterator
from functools import cached_property, lru_cache
from itertools import takewhile
from operator import attrgetter
from struct import Struct as Layout

from msgspec import Struct

from gpuobj.binary.elf import (
    SHF_EXECINSTR,
    SHN_LORESERVE,
    SHT_NOBITS,
    SHT_PROGBITS,
    SHT_SYMTAB,
    STT_FUNC,
    ElfFile,
    StringTable,
    Symbol,
)
from gpuobj.model.errors import MalformedError
from gpuobj.model.kernel import ConstantBank, Location

SHT_INFO = 0x70000000
_SHT_CALL_GRAPH = 0x70000001
_CALL = Layout("<ii")
_SHT_RELOCATABLE_GLOBAL, _SHT_RELOCATABLE_LOCAL = 0x70000007, 0x70000009
_SHT_RELOCATABLE_SHARED = 0x7000000A
_SHT_RELOCATABLE_CONSTANTS = range(0x70000064, 0x70000064 + 18)
TYPES_WITHOUT_BYTES = (
    SHT_NOBITS,
    _SHT_RELOCATABLE_GLOBAL,
    _SHT_RELOCATABLE_LOCAL,
    _SHT_RELOCATABLE_SHARED,
)
_ENTRY_POINT = 0x10
_MOST_RECENT_NAMES = 1024
_recent_names: dict[str, str] = {}
"""One string for all targets' copies is sent from a worker, and hashed, only once.

The copies come in a row, so a small table finds them, which is quicker than `intern`.
"""
_CONSTANT_NAME = re.compile(rb"\.nv\.constant(\d{1,2})\.")


class KernelSymbol(Struct, gc=False):
    symbol_index: int
    name: str
    text_index: int
    size: int


class SharedSections(Struct, gc=False):
    by_function: dict[int, int]
    unclear: set[int]
    """Functions with two shared sections, or with a nameless one that may be local memory."""


@lru_cache(maxsize=1024)
def _bank(number: bytes, size: int) -> ConstantBank:
    return ConstantBank(int(number), size)


class CubinTables:
    """A function's sections name its `.text` section in `sh_info`, and are joined on that.

    The Mercury copies of sm_100 and later have section types of their own, so none is seen here.
    """

    def __init__(self, elf: ElfFile) -> None:
        self._elf = elf
        self._columns = elf.columns
        self._names = elf.section_names.data if elf.section_names else b""
        self.symbol_table = elf.index_of_type(SHT_SYMTAB)

    @cached_property
    def symbol_table_location(self) -> Location:
        assert self.symbol_table is not None
        return self._elf.locate(self.symbol_table)

    @cached_property
    def _info_sections(self) -> list[int]:
        """Early toolkits, as for sm_21, gave them no type of their own."""
        names = self._columns.name_offset
        return self._elf.indices_of_type(SHT_INFO) or [
            index
            for index in self._elf.indices_of_type(SHT_PROGBITS)
            if self._names.startswith((b".nv.info\0", b".nv.info."), names[index])
        ]

    @property
    def module_info(self) -> list[int]:
        owners = self._columns.info
        return [
            index
            for index in self._info_sections
            if not (owners[index] or self._owner_by_name(index, b".nv.info."))
        ]

    @cached_property
    def function_info(self) -> dict[int, list[int]]:
        owners, found = self._columns.info, dict[int, list[int]]()
        for index in self._info_sections:
            if owner := owners[index] or self._owner_by_name(index, b".nv.info."):
                found.setdefault(owner, []).append(index)
        return found

    @cached_property
    def shared(self) -> SharedSections:
        elf, found = self._elf, SharedSections({}, set())
        owners, sizes, names = self._columns.info, self._columns.size, self._columns.name_offset
        empty = elf.indices_of_type(SHT_NOBITS) + elf.indices_of_type(_SHT_RELOCATABLE_SHARED)
        if not self._names:
            found.unclear.update(owners[index] for index in empty)
        # Compilers give shared memory no bytes in the file; other writers may.
        for index in empty or elf.indices_of_type(SHT_PROGBITS):
            if self._names.startswith(b".nv.shared.", names[index]):
                owner = owners[index] or self._owner_by_name(index, b".nv.shared.")
                first = found.by_function.setdefault(owner, index)
                if first != index and sizes[first] != sizes[index]:
                    found.unclear.add(owner)
        return found

    def _owner_by_name(self, index: int, prefix: bytes) -> int:
        """The index of the function's `.text`, where `sh_info` does not give it; else 0."""
        if not self._names.startswith(prefix, self._columns.name_offset[index]):
            return 0
        function = (self._elf.name_of_index(index) or "")[len(prefix) :]
        return 0 if function.startswith("reserved.") else self._text_by_name.get(function, 0)

    @cached_property
    def _text_by_name(self) -> dict[str, int]:
        return {
            (self._elf.name_of_index(index) or "").removeprefix(".text."): index
            for index, name_offset in enumerate(self._columns.name_offset)
            if self._names.startswith(b".text.", name_offset)
        }

    @cached_property
    def constant_banks(self) -> dict[int, list[ConstantBank]]:
        banks: dict[int, list[ConstantBank]] = {}
        columns, flags = self._columns, self._columns.flags
        for section_type in (SHT_PROGBITS, *_SHT_RELOCATABLE_CONSTANTS):
            for index in self._elf.indices_of_type(section_type):
                if flags[index] & SHF_EXECINSTR or not (owner := columns.info[index]):
                    continue
                if name := _CONSTANT_NAME.match(self._names, columns.name_offset[index]):
                    banks.setdefault(owner, []).append(_bank(name[1], columns.size[index]))
        for listed in banks.values():
            if len(listed) > 1:
                listed.sort(key=attrgetter("bank"))
        return banks

    @property
    def has_call_graph(self) -> bool:
        return bool(self._elf.indices_of_type(_SHT_CALL_GRAPH))

    @cached_property
    def calls(self) -> list[tuple[int, int]]:
        """The direct calls, as the symbol indices of caller and callee."""
        graphs = self._elf.indices_of_type(_SHT_CALL_GRAPH)
        if not graphs:
            return []
        graph = self._elf.contents(self._elf.section(graphs[-1]))
        # Pairs of symbols; a negative callee starts a list, and the first is of direct calls.
        pairs = graph.table(_CALL, 0, graph.size // _CALL.size, "the call graph")
        return [pair for pair in takewhile(lambda pair: pair[1] >= -1, pairs) if pair[1] >= 0]

    @cached_property
    def callees(self) -> dict[int, set[int]]:
        """The functions that each one calls directly, where they have a `.text` of their own."""
        callees: dict[int, set[int]] = {}
        for caller, callee in self.calls:
            if (called := self.section_of(callee)) and (calling := self.section_of(caller)):
                callees.setdefault(calling, set()).add(called)
        return callees

    def callees_of(self, text_index: int) -> Iterable[int]:
        return self.callees.get(text_index, ())

    @cached_property
    def _symbols(self) -> list[Symbol]:
        if self.symbol_table is None:
            return []
        return list(self._elf.symbols(self._elf.section(self.symbol_table)))

    @cached_property
    def first_inner_function(self) -> dict[int, int]:
        """By section, where the functions start that ptxas copied in behind a kernel."""
        inner = (each for each in self._symbols if each[4] and each[1] & 0xF == STT_FUNC)
        return dict(sorted(((each[3], each[4]) for each in inner), reverse=True))

    @cached_property
    def _strings(self) -> StringTable | None:
        return self._elf.string_table(self._columns.link[self.symbol_table or 0])

    def may_name(self, part: str) -> bool:
        """False if no symbol's name holds this text."""
        return not (self._strings and part.isascii()) or part.encode() in self._strings.data

    def section_of(self, symbol: int) -> int:
        """0 for a symbol that is not defined here."""
        exists = 0 <= symbol < len(self._symbols)
        return self._elf.section_of(symbol, self._symbols[symbol][3]) if exists else 0

    def symbol_name(self, symbol: int) -> str:
        if not (0 <= symbol < len(self._symbols) and self._strings):
            return ""
        return self._strings.name_at(self._symbols[symbol][0]) or ""

    def kernel_symbols(self) -> Iterator[KernelSymbol]:
        """The defined entry points. Other function symbols are device functions."""
        if self.symbol_table is None:
            return
        table = self._elf.section(self.symbol_table)
        strings = self._strings
        if strings is None:
            raise MalformedError("the symbol table has no readable string table")
        if len(_recent_names) > _MOST_RECENT_NAMES:
            _recent_names.clear()
        section_count, shared = self._elf.section_count, _recent_names.setdefault
        for index, (name_offset, info, _, text, _, size) in self._elf.flagged_symbols(
            table, _ENTRY_POINT
        ):
            if info & 0xF != STT_FUNC or not text:
                continue
            if text >= SHN_LORESERVE:
                text = self._elf.section_of(index, text)
            name = strings.name_at(name_offset)
            if name is None or not 0 < text < section_count:
                raise MalformedError(f"kernel symbol {index} points outside its tables")
            yield KernelSymbol(index, shared(name, name), text, size)
