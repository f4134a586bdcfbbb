"""What a host needs in order to load: its CPU, other libraries, and code that was moved out."""

import re
from collections.abc import Iterator
from itertools import count, islice
from struct import Struct as Layout

from msgspec import Struct

from gpuobj.binary.coff import coff_sections, is_pe_image
from gpuobj.binary.elf import ELF_MAGIC, EM_AMDGPU, EM_CUDA, SHT_DYNSYM, SHT_NOBITS, ElfFile
from gpuobj.binary.region import Region, text_of
from gpuobj.binary.search import CHUNK, occurrences
from gpuobj.formats.amd.kpack import read_reference
from gpuobj.formats.cut_record import SECTION_NAME, text_in_section
from gpuobj.formats.hosts.pe.image import IMPORTS, PeImage
from gpuobj.formats.hosts.sections import HIP_WRAPPERS, KPACK_REFERENCE, MOVED_OUT_MAGIC
from gpuobj.model.limits import MIB, Limits

ARM = "aarch64"
_ELF_CPUS = {3: "x86", 21: "ppc64", 40: "arm", 62: "x86-64", 183: ARM, 243: "riscv"}
_PE_CPUS = {0x14C: "x86", 0x8664: "x86-64", 0xAA64: ARM}
_SHT_DYNAMIC, _DT_NEEDED, _DT_SONAME = 6, 1, 14
_DYNAMIC_64 = {1: Layout("<qQ"), 2: Layout(">qQ")}
_WRAPPER = Layout("<4s12xI4x")
_IMPORT = Layout("<12xI4x")
_RELOCATABLE_SECTION, _LINK_FUNCTION = "__nv_relfatbin", b"__cudaRegisterLinkedBinary"
_MOST_LIBRARIES = 1024
_MOST_PE_SECTIONS = 96
_LONGEST_NAME = 512
_CONSTANTS = (".rodata", ".rdata")
_MOST_SEARCHED = 16 * MIB
# A name ends a string, as the argument of `dlopen` does, or goes on in a format such as `%d`.
_COMPILER_NAME = re.compile(rb"(nvrtc|nvvm|hiprtc)(?:\.so[\d.%dsu]*|[\d_%dsu]*\.dll)\0")
_COMPILERS = (b"nvrtc", b"nvvm", b"hiprtc")


class MovedCode(Struct, frozen=True):
    """Where a library says that its code went."""

    name: str
    search_paths: list[str]
    """Of kpack archives, relative to the library."""
    translation_units: list[int]


class Linkage(Struct, frozen=True):
    cpu: str | None
    soname: str | None = None
    needed: list[str] = []
    """The libraries without which it does not load."""
    loaded_compilers: list[str] = []
    """Of `nvrtc`, `nvvm` and `hiprtc`, those whose file name it holds, to open it at run time."""
    moved_code: MovedCode | None = None
    lacks_device_link: bool = False
    """It imports a function that only a device link of its own objects would define."""
    cut_record: str | None = None
    """The text of the section in which `prune` says what it removed."""


def read_linkage(region: Region, limits: Limits, *, find_compilers: bool) -> Linkage | None:
    """None for a file that is no ELF or PE host."""
    if region.head.startswith(ELF_MAGIC):
        elf = ElfFile(region, limits)
        if elf.machine in (EM_CUDA, EM_AMDGPU):
            return None
        sections = {
            elf.name_of(each): elf.contents(each)
            for each in elf.sections[:_MOST_LIBRARIES]
            if each.type != SHT_NOBITS and elf.holds(each)
        }
        cpu, names = _ELF_CPUS.get(elf.machine), list(_dynamic_names(elf))
        is_unlinked = _RELOCATABLE_SECTION in sections and _imports_device_link(elf)
    elif is_pe_image(region):
        image = PeImage(region, limits)
        sections = {
            each.name: region.sub(each.offset, each.size, "a section")
            for each in coff_sections(region, limits)
            if region.holds(each.offset, each.size)
        }
        cpu, names = _PE_CPUS.get(image.machine), list(_imported_names(image))
        is_unlinked = False
    else:
        return None
    constants = [sections[name] for name in _CONSTANTS if name in sections and find_compilers]
    cut_record = sections.get(SECTION_NAME)
    return Linkage(
        cpu,
        next((name for tag, name in names if tag == _DT_SONAME), None),
        [name for tag, name in names if tag == _DT_NEEDED],
        sorted({name for section in constants for name in _compilers_named(section)}),
        _moved_code(sections),
        is_unlinked,
        None if cut_record is None else text_of(text_in_section(cut_record)),
    )


def _imports_device_link(elf: ElfFile) -> bool:
    index = elf.index_of_type(SHT_DYNSYM)
    strings = None if index is None else elf.string_table(elf.section(index).link)
    if index is None or strings is None or _LINK_FUNCTION not in strings.data:
        return False
    undefined = (name for name, _, _, section, *_ in elf.symbols(elf.section(index)) if not section)
    return any(strings.data.startswith(_LINK_FUNCTION, name) for name in undefined)


def _dynamic_names(elf: ElfFile) -> Iterator[tuple[int, str]]:
    index = elf.index_of_type(_SHT_DYNAMIC)
    if index is None or not elf.is_64 or elf.sections[index].link >= len(elf.sections):
        return
    table, layout = elf.sections[index], _DYNAMIC_64[elf.region.head[5]]
    strings = elf.contents(elf.sections[table.link])
    entries = min(table.size // layout.size, _MOST_LIBRARIES)
    for tag, value in elf.region.table(layout, table.offset, entries, "the dynamic section"):
        if not tag:
            return
        if tag in (_DT_NEEDED, _DT_SONAME):
            yield tag, text_of(strings.cstring(value, _LONGEST_NAME, "a library's name"))


def _imported_names(image: PeImage) -> Iterator[tuple[int, str]]:
    # Each name costs a search of the sections.
    del image.sections[_MOST_PE_SECTIONS:]
    address, _ = image.directory(IMPORTS)
    offsets = count(image.offset_of(address), _IMPORT.size) if address else ()
    for offset in islice(offsets, _MOST_LIBRARIES):
        (name,) = image.file.unpack(_IMPORT, offset, "the import table")
        if not name:
            return
        raw = image.file.cstring(image.offset_of(name), _LONGEST_NAME, "a library's name")
        yield _DT_NEEDED, text_of(raw)


def _compilers_named(constants: Region) -> set[str]:
    found = set()
    for start in range(0, min(constants.size, _MOST_SEARCHED), CHUNK):
        data = constants.peek(start, CHUNK + _LONGEST_NAME)
        matches = (_COMPILER_NAME.match(data, at) for at in occurrences(data, _COMPILERS))
        found |= {match[1].decode() for match in matches if match}
    return found


def _moved_code(sections: dict[str | None, Region]) -> MovedCode | None:
    found = next((sections[name] for name in KPACK_REFERENCE if name in sections), None)
    if found is None:
        return None
    reference = read_reference(found)
    numbers = {
        number
        for wrappers in (sections[name] for name in HIP_WRAPPERS if name in sections)
        for magic, number in wrappers.table(_WRAPPER, 0, wrappers.size // _WRAPPER.size, "wrappers")
        if magic == MOVED_OUT_MAGIC
    }
    return MovedCode(reference.kernel_name, reference.kpack_search_paths, sorted(numbers))
