"""What the symbol table adds to a kernel: its code size and its descriptor."""

import re
from contextlib import suppress
from struct import Struct as Layout

from gpuobj.binary.elf import (
    ET_REL,
    SHN_LORESERVE,
    SHT_DYNSYM,
    SHT_NOBITS,
    SHT_SYMTAB,
    STT_FUNC,
    STT_OBJECT,
    ElfFile,
)
from gpuobj.formats.amd.processors import KNOWN_PROCESSORS
from gpuobj.model.errors import MalformedError
from gpuobj.model.kernel import Kernel, KernelDescriptor, Location
from gpuobj.model.limitations import failure, limitation

STT_V2_KERNEL = 10
_DESCRIPTOR = Layout("<III32xIIIHH4x")
_WAVE32 = 1 << 10
_UNIFIED_REGISTERS = re.compile(r"gfx(90a|9[45]\d|9-4-generic)")
_NO_CODE_SIZE = limitation("not-recorded", "no symbol gives the size of the code")
_NO_DESCRIPTOR = limitation("not-recorded", "no symbol locates the kernel descriptor")
_UNKNOWN_PROCESSOR = limitation(
    "not-recorded", "the descriptor is left out, as its units on this processor are unknown"
)

Defined = tuple[int, int, int]
"""A symbol's section index, value and size."""


class Symbols:
    """The defined functions, objects and v2 kernels by name. Empty until `load` is called."""

    def __init__(self, elf: ElfFile) -> None:
        self.elf = elf
        self.functions: dict[str, Defined] = {}
        self.objects: dict[str, Defined] = {}
        self.v2_kernels: dict[str, Defined] = {}
        self.is_loaded = False
        """Whether there is a symbol table, and it has been read."""
        self._section_names: dict[int, str | None] = {}

    def load(self) -> None:
        """Kernels are exported, so the dynamic table has them all; unlinked code has none."""
        elf = self.elf
        index = elf.index_of_type(SHT_DYNSYM) or elf.index_of_type(SHT_SYMTAB)
        if not index or self.is_loaded:
            return
        names = elf.string_table(elf.sections[index].link)
        if names is None:
            raise MalformedError("the symbol table has no readable names")
        by_type = {
            STT_FUNC: self.functions,
            STT_OBJECT: self.objects,
            STT_V2_KERNEL: self.v2_kernels,
        }
        for number, symbol in enumerate(elf.symbols(elf.sections[index])):
            name_offset, info, _, section, value, size = symbol
            found = by_type.get(info & 0xF)
            if section >= SHN_LORESERVE:
                section = elf.section_of(number, section)
            if found is not None and section and (name := names.name_at(name_offset)):
                found[name] = section, value, size
        self.is_loaded = True

    def read(self, symbol: Defined, size: int, what: str) -> tuple[bytes, Location]:
        """The first bytes at a symbol, and where they are."""
        location = self.locate(symbol, 0, size, what)
        region = self.elf.region
        return region.read(location.offset - region.offset, size, what), location

    def locate(self, symbol: Defined, skip: int, size: int, what: str) -> Location:
        """Where the `size` bytes are that start `skip` bytes after a symbol."""
        index, value, _ = symbol
        elf = self.elf
        if index >= len(elf.sections) or elf.sections[index].type == SHT_NOBITS:
            raise MalformedError(f"{what} is in a section that has no bytes")
        section = elf.sections[index]
        offset = value + skip - (0 if elf.type == ET_REL else section.address)
        if offset < 0 or offset + size > section.size:
            raise MalformedError(f"{what} lies outside its section")
        if index not in self._section_names:
            self._section_names[index] = elf.name_of(section)
        offset += section.offset
        return elf.region.location(offset, size, index, self._section_names[index])


def add_code_size(kernel: Kernel, symbol: Defined | None, header_size: int = 0) -> None:
    """Assemblers leave the size 0 unless it is declared."""
    if symbol and header_size < symbol[2] < 2**53:
        kernel.code_bytes = symbol[2] - header_size
    else:
        kernel.limitations.append(_NO_CODE_SIZE)


def add_code_location(
    kernel: Kernel, symbols: Symbols, symbol: Defined | None, header_size: int = 0
) -> None:
    if symbol and kernel.code_bytes:
        with suppress(MalformedError):
            kernel.code_location = symbols.locate(symbol, header_size, kernel.code_bytes, "code")


def add_descriptor(kernel: Kernel, symbols: Symbols, processor: str) -> None:
    symbol = symbols.objects.get(kernel.symbol or f"{kernel.name}.kd")
    if symbol is None or processor not in KNOWN_PROCESSORS:
        kernel.limitations.append(_UNKNOWN_PROCESSOR if symbol else _NO_DESCRIPTOR)
        return
    try:
        data, location = symbols.read(symbol, _DESCRIPTOR.size, "the kernel descriptor")
    except MalformedError as error:
        kernel.limitations.append(failure(error))
        return
    shared, private, kernarg, rsrc3, rsrc1, rsrc2, properties, preload = _DESCRIPTOR.unpack(data)
    kernel.descriptor = KernelDescriptor(
        location=location,
        group_segment_bytes=shared,
        private_segment_bytes=private,
        kernarg_bytes=kernarg,
        allocated_vgprs=((rsrc1 & 0x3F) + 1) * _vgpr_granule(processor, properties),
        workgroup_processor_mode=bool(rsrc1 >> 29 & 1) if processor.startswith("gfx1") else None,
        kernarg_preload_length=preload & 0x7F,
        rsrc1=rsrc1,
        rsrc2=rsrc2,
        rsrc3=rsrc3,
        properties=properties,
    )
    for what, declared, launched in (
        ("shared", kernel.shared_bytes, shared),
        ("private", kernel.private_bytes, private),
        ("argument", kernel.parameter_bytes, kernarg or kernel.parameter_bytes),
    ):
        if declared is not None and declared != launched:
            message = f"the metadata says {declared} {what} bytes, the descriptor {launched}"
            kernel.limitations.append(limitation("metadata-conflict", message))


def _vgpr_granule(processor: str, properties: int) -> int:
    if processor.startswith(("gfx125", "gfx12-5")):
        return 16
    return 8 if properties & _WAVE32 or _UNIFIED_REGISTERS.fullmatch(processor) else 4
