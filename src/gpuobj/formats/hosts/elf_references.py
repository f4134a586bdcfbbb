"""Who points into a section of an ELF file: the wrappers, and anything else."""

from collections.abc import Iterator, Set

from gpuobj.binary.elf import SHF_EXECINSTR, SHT_DYNSYM, SHT_PROGBITS, SHT_SYMTAB
from gpuobj.formats.hosts.code_references import (
    aarch64_references,
    data_references,
    x86_references,
)
from gpuobj.formats.hosts.elf_image import (
    EM_AARCH64,
    EM_X86_64,
    ET_EXEC,
    RELA,
    SHT_RELA,
    SHT_RELR,
    STT_SECTION,
    SYMBOL,
    ElfImage,
    Section,
)
from gpuobj.formats.hosts.packing import POINTER, WRAPPER_SECTIONS, Pointer, wrapper_pointers
from gpuobj.formats.rewriting import UnknownLayoutError

_RELATIVE = {EM_X86_64: 8, EM_AARCH64: 1027}
_ABSOLUTE = {EM_X86_64: 1, EM_AARCH64: 257}
# REL, CREL, and Android's packed REL, RELA and RELR.
_OTHER_RELOCATIONS = (9, 0x40000014, 0x60000001, 0x60000002, 0x6FFFFF00)
_ADDEND = 16


def references(elf: ElfImage, index: int) -> tuple[list[Pointer], set[int]]:
    """The wrappers' pointers in file order, and the offsets that tables point at besides."""
    if elf.of_type(*_OTHER_RELOCATIONS):
        raise UnknownLayoutError("its relocations are in a form that gpuobj does not read")
    return _in_object(elf, index) if elf.is_object else _in_linked(elf, index)


def formed_by_code(elf: ElfImage, index: int, starts: Set[int]) -> set[int]:
    """The starts of containers that a linked program reaches without a relocation."""
    if elf.is_object:
        return set()
    base, is_fixed = elf.sections[index].address, elf.header.type == ET_EXEC
    wanted, found = {base + start for start in starts}, set()
    for at, section in enumerate(elf.sections):
        if at == index or section.type != SHT_PROGBITS or not section.is_loaded:
            continue
        contents, address = elf.contents(section), section.address
        if not section.flags & SHF_EXECINSTR:
            if is_fixed and elf.names[at] not in WRAPPER_SECTIONS:
                found |= data_references(contents, address, wanted)
        elif elf.header.machine == EM_X86_64:
            found |= x86_references(contents, address, wanted, absolute=is_fixed)
        else:
            found |= aarch64_references(contents, address, wanted)
    return {address - base for address in found}


def _wrappers(elf: ElfImage) -> Iterator[tuple[int, Section, int]]:
    for at, section in enumerate(elf.sections):
        if elf.names[at] in WRAPPER_SECTIONS:
            yield from ((at, section, each) for each in wrapper_pointers(elf.contents(section)))


def _in_linked(elf: ElfImage, index: int) -> tuple[list[Pointer], set[int]]:
    section = elf.sections[index]
    base, size = section.address, section.size
    slots = {each.address + at: each.offset + at for _, each, at in _wrappers(elf)}
    named = {slot: Pointer(_number(elf, at) - base, (at,)) for slot, at in slots.items()}
    others = {value - base for value in _exported(elf, index) if value < base + size}
    for table in elf.of_type(SHT_RELA):
        if not table.is_loaded:
            raise UnknownLayoutError("it keeps the linker's relocations, which would go stale")
        for at, (slot, kind, _, addend) in elf.rows(table, RELA):
            if kind != _RELATIVE[elf.header.machine]:
                named.pop(slot, None)
            elif slot in named:
                # Some linkers also write the address into the slot, and others leave it 0.
                stored = named[slot].fields if named[slot].target == addend - base else ()
                named[slot] = Pointer(addend - base, (*stored, at + _ADDEND))
            elif 0 <= addend - base <= size:
                others.add(addend - base)
    for slot in _packed_relocations(elf):
        if slot not in slots and (offset := elf.offset_of(slot, POINTER.size)) is not None:
            others.add(_number(elf, offset) - base)
    pointers = [pointer for pointer in named.values() if 0 <= pointer.target < size]
    return pointers, {offset for offset in others if 0 <= offset <= size}


def _number(elf: ElfImage, offset: int) -> int:
    return int(elf.file.unpack(POINTER, offset, "a pointer")[0])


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
    if len(tables) != 1 or index >= 0xFF00:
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
            if kind != _ABSOLUTE[elf.header.machine] or (addend and not is_section):
                raise UnknownLayoutError("its code refers to the section itself")
            if (table.info, slot) in slots:
                pointers.append(Pointer(value + addend, (at + _ADDEND,) if is_section else ()))
            else:
                others.add(value + addend)
    return pointers, others
