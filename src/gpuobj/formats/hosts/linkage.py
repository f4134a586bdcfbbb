"""What a host needs in order to load: its CPU, other libraries, and code that was moved out."""

import re
from struct import Struct as Layout

from msgspec import Struct

from gpuobj.binary.coff import AMD64, ARM64, I386, PeImage, is_pe_image
from gpuobj.binary.elf import (
    DT_NEEDED,
    DT_SONAME,
    ELF_MAGIC,
    EM_AMDGPU,
    EM_CUDA,
    SHT_DYNSYM,
    SHT_NOBITS,
    ElfFile,
)
from gpuobj.binary.region import Region, text_of
from gpuobj.binary.search import CHUNK, occurrences
from gpuobj.formats.amd.kpack import read_reference
from gpuobj.formats.cut_record import SECTION_NAME, text_in_section
from gpuobj.formats.hosts.sections import HIP_WRAPPERS, KPACK_REFERENCE, MOVED_OUT_MAGIC
from gpuobj.model.limits import MIB, Limits

ARM = "aarch64"
_ELF_CPUS = {3: "x86", 21: "ppc64", 40: "arm", 62: "x86-64", 183: ARM, 243: "riscv"}
_PE_CPUS = {I386: "x86", AMD64: "x86-64", ARM64: ARM}
_WRAPPER = Layout("<4s12xI4x")
_RELOCATABLE_SECTION, _LINK_FUNCTION = "__nv_relfatbin", b"__cudaRegisterLinkedBinary"
_MOST_SECTIONS = 1024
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
    soname, needed, is_unlinked = None, [], False
    if region.head.startswith(ELF_MAGIC):
        elf = ElfFile(region, limits)
        if elf.machine in (EM_CUDA, EM_AMDGPU):
            return None
        sections = {
            elf.name_of(each): elf.contents(each)
            for each in elf.sections[:_MOST_SECTIONS]
            if each.type != SHT_NOBITS and elf.holds(each)
        }
        cpu = _ELF_CPUS.get(elf.machine)
        if elf.is_64:
            needed = elf.dynamic_names(DT_NEEDED)
            soname = next(iter(elf.dynamic_names(DT_SONAME)), None)
        is_unlinked = _RELOCATABLE_SECTION in sections and _imports_device_link(elf)
    elif is_pe_image(region):
        image = PeImage(region, limits)
        sections = {
            each.name: region.sub(each.offset, each.size, "a section")
            for each in image.sections
            if region.holds(each.offset, each.size)
        }
        cpu, needed = _PE_CPUS.get(image.machine), list(image.imported_libraries())
    else:
        return None
    constants = [sections[name] for name in _CONSTANTS if name in sections and find_compilers]
    cut_record = sections.get(SECTION_NAME)
    return Linkage(
        cpu,
        soname,
        needed,
        sorted({name for section in constants for name in _compilers_named(section)}),
        _moved_code(sections),
        is_unlinked,
        None if cut_record is None else text_of(text_in_section(cut_record)),
    )


def _imports_device_link(elf: ElfFile) -> bool:
    table = elf.first_of_type(SHT_DYNSYM)
    if table is None:
        return False
    strings = elf.string_table(table.link)
    if strings is None or _LINK_FUNCTION not in strings.data:
        return False
    undefined = (name for name, _, _, section, *_ in elf.symbols(table) if not section)
    return any(strings.data.startswith(_LINK_FUNCTION, name) for name in undefined)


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
