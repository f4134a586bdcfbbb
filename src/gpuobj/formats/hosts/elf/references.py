"""Who points into a section of an ELF file: the wrappers, and anything else."""

from collections.abc import Iterator

from gpuobj.binary.elf import (
    EM_AARCH64,
    EM_X86_64,
    RELA,
    SHN_LORESERVE,
    SHT_DYNSYM,
    SHT_REL,
    SHT_RELA,
    SHT_RELR,
    SHT_SYMTAB,
    STT_SECTION,
    SYMBOL,
    Section,
)
from gpuobj.formats.hosts.elf.image import ElfImage
from gpuobj.formats.hosts.packing import (
    POINTER,
    WRAPPER_SECTIONS,
    Pointer,
    pointer_at,
    wrapper_pointers,
)
from gpuobj.formats.rewriting import UnknownLayoutError

_RELATIVE = {EM_X86_64: 8, EM_AARCH64: 1027}
_ABSOLUTE = {EM_X86_64: 1, EM_AARCH64: 257}
# The others are CREL, and Android's packed REL, RELA and RELR.
_OTHER_RELOCATIONS = (SHT_REL, 0x40000014, 0x60000001, 0x60000002, 0x6FFFFF00)
_ADDEND = 16
_LONGEST_OPERANDS = 8


def references(elf: ElfImage, index: int) -> tuple[list[Pointer], set[int]]:
    """The wrappers' pointers in file order, and the offsets that tables point at besides."""
    if elf.of_type(*_OTHER_RELOCATIONS):
        raise UnknownLayoutError("its relocations are in a form that gpuobj does not read")
    return _in_object(elf, index) if elf.is_object else _in_linked(elf, index)


def constructors(elf: ElfImage) -> set[int]:
    """The addresses of the functions that run when a linked file is loaded."""
    tables = (e for at, e in enumerate(elf.sections) if elf.names[at] in (".init_array", ".ctors"))
    slots = {t.address + at - t.offset: row[0] for t in tables for at, row in elf.rows(t, POINTER)}
    for table in elf.of_type(SHT_RELA):
        for _, (slot, kind, _, addend) in elf.rows(table, RELA):
            if slot in slots and kind == _RELATIVE[elf.machine]:
                slots[slot] = addend
    return set(slots.values())


def offset_table(elf: ElfImage) -> int | None:
    """The value of `_GLOBAL_OFFSET_TABLE_` on x86-64."""
    name = next((each for each in (".got.plt", ".got") if each in elf.names), None)
    return elf.sections[elf.names.index(name)].address if name else None


def _wrappers(elf: ElfImage) -> Iterator[tuple[int, Section, int]]:
    for at, section in enumerate(elf.sections):
        if elf.names[at] in WRAPPER_SECTIONS:
            yield from ((at, section, each) for each in wrapper_pointers(elf.contents(section)))


def _in_linked(elf: ElfImage, index: int) -> tuple[list[Pointer], set[int]]:
    section = elf.sections[index]
    base, size = section.address, section.size
    slots = {each.address + at: each.offset + at for _, each, at in _wrappers(elf)}
    named = {slot: pointer_at(elf.region, at, slot, base) for slot, at in slots.items()}
    others = {value - base for value in _exported(elf, index) if value < base + size}
    for table in elf.of_type(SHT_RELA):
        if not table.is_loaded:
            raise UnknownLayoutError("it keeps the linker's relocations, which would go stale")
        for at, (slot, kind, _, addend) in elf.rows(table, RELA):
            if kind != _RELATIVE[elf.machine]:
                named.pop(slot, None)
            elif slot in named:
                # Some linkers also write the address into the slot, and others leave it 0.
                stored = named[slot].fields if named[slot].target == addend - base else ()
                named[slot] = named[slot]._replace(
                    target=addend - base, fields=(*stored, at + _ADDEND)
                )
            elif 0 <= addend - base <= size:
                others.add(addend - base)
    for slot in _packed_relocations(elf):
        if slot not in slots and (offset := elf.offset_of(slot, POINTER.size)) is not None:
            others.add(_number(elf, offset) - base)
    pointers = [pointer for pointer in named.values() if 0 <= pointer.target < size]
    return pointers, {offset for offset in others if 0 <= offset <= size}


def _number(elf: ElfImage, offset: int) -> int:
    return int(elf.region.unpack(POINTER, offset, "a pointer")[0])


def _exported(elf: ElfImage, index: int) -> Iterator[int]:
    for table in elf.of_type(SHT_DYNSYM):
        for _, (_, info, _, section, value, _) in elf.rows(table, SYMBOL):
            if section == index and info & 0xF != STT_SECTION:
                yield value


def _packed_relocations(elf: ElfImage) -> Iterator[int]:
    """RELR: an even word is a slot's address, and an odd one a bitmap of the 63 that follow."""
    for table in elf.of_type(SHT_RELR):
        following = 0
        for _, (word,) in elf.rows(table, POINTER):
            if word & 1:
                yield from (following + 8 * bit for bit in range(63) if word >> bit + 1 & 1)
                following += 8 * 63
            else:
                yield word
                following = word + 8


def _in_object(elf: ElfImage, index: int) -> tuple[list[Pointer], set[int]]:
    tables = elf.of_type(SHT_SYMTAB)
    if len(tables) != 1 or index >= SHN_LORESERVE:
        raise UnknownLayoutError("its symbol table is missing or unusual")
    symbols, others = {}, set()
    for number, (_, (_, info, _, section, value, _)) in enumerate(elf.rows(tables[0], SYMBOL)):
        if section == index:
            symbols[number] = value, info & 0xF == STT_SECTION
            if info >> 4:
                others.add(value)
    slots = {(at, offset) for at, _, offset in _wrappers(elf)}
    pointers = []
    for table in elf.of_type(SHT_RELA):
        for at, (slot, kind, number, addend) in elf.rows(table, RELA):
            if number not in symbols:
                continue
            value, is_section = symbols[number]
            if kind != _ABSOLUTE[elf.machine] or (addend and not is_section):
                # What such an addend points at depends on the instruction.
                others.update(range(value + addend, value + addend + _LONGEST_OPERANDS + 1))
            elif (table.info, slot) in slots:
                pointers.append(Pointer(value + addend, (at + _ADDEND,) if is_section else ()))
            else:
                others.add(value + addend)
    return pointers, others
