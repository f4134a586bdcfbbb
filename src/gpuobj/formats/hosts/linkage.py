"""What a host needs in order to load: its CPU, other libraries, and code that was moved out."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from struct import Struct as Layout

from msgspec import Struct
from msgspec.structs import replace

from gpuobj.binary.coff import AMD64, ARM64, I386, PeImage, is_pe_image
from gpuobj.binary.dynamic import Dynamic, dynamic_of_elf, dynamic_of_pe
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
from gpuobj.formats.amd.kpack import read_reference
from gpuobj.formats.cut_record import SECTION_NAME, text_in_section
from gpuobj.formats.hosts.sections import HIP_WRAPPERS, KPACK_REFERENCE, MOVED_OUT_MAGIC
from gpuobj.model.errors import CONTENT_ERRORS
from gpuobj.model.limits import Limits

ARM = "aarch64"
_ELF_CPUS = {3: "x86", 21: "ppc64", 40: "arm", 62: "x86-64", 183: ARM, 243: "riscv"}
_PE_CPUS = {I386: "x86", AMD64: "x86-64", ARM64: ARM}
_WRAPPER = Layout("<4s12xI4x")
_RELOCATABLE_SECTION, _LINK_FUNCTION = "__nv_relfatbin", b"__cudaRegisterLinkedBinary"
_MOST_SECTIONS = 1024
_CONSTANTS = (".rodata", ".rdata")


class MovedCode(Struct, frozen=True):
    """Where a library says that its code went."""

    name: str
    search_paths: list[str]
    """Of kpack archives, relative to the library."""
    translation_units: list[int]


class Linkage(Struct, frozen=True):
    cpu: str | None
    """Such as `x86-64` or `aarch64`."""
    soname: str | None = None
    """The name by which other files link it."""
    needed: list[str] = []
    """The libraries without which it does not load."""
    loaded_compilers: list[str] = []
    """Of `nvrtc`, `nvvm` and `hiprtc`, those whose file name it holds, to open it at run time."""
    moved_code: MovedCode | None = None
    """Its reference to a kpack archive, if its GPU code was moved to one."""
    lacks_device_link: bool = False
    """It imports a function that only a device link of its own objects would define."""
    cut_record: str | None = None
    """The text of the section in which `prune` says what it removed."""
    dynamic: Dynamic | None = None
    """Its search paths, the symbols that it imports, and checksums of those that it exports."""
    opened: list[str] = []
    """The GPU libraries whose file names it holds, to open them at run time."""
    compiler_version: str | None = None
    """The CUDA release, if it is one of NVIDIA's compilers."""


def read_linkage(
    region: Region, limits: Limits, *, in_full: bool, name: str = ""
) -> Linkage | None:
    """None for a file that is no ELF or PE host. `in_full` adds its symbols and what it opens."""
    soname, needed, is_unlinked = None, [], False
    read_dynamic: Callable[[], Dynamic | None]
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
        read_dynamic = partial(dynamic_of_elf, elf)
    elif is_pe_image(region):
        image = PeImage(region, limits)
        sections = {
            each.name: region.sub(each.offset, each.size, "a section")
            for each in image.sections
            if region.holds(each.offset, each.size)
        }
        cpu, needed = _PE_CPUS.get(image.machine), list(image.imported_libraries())
        read_dynamic = partial(dynamic_of_pe, image)
    else:
        return None
    cut_record = sections.get(SECTION_NAME)
    cut_text = None if cut_record is None else text_of(text_in_section(cut_record))
    linkage = Linkage(cpu, soname, needed, [], _moved_code(sections), is_unlinked, cut_text)
    if not in_full:
        return linkage
    from gpuobj.formats.hosts.strings import read_strings

    strings = read_strings([sections[each] for each in _CONSTANTS if each in sections], name)
    with suppress(*CONTENT_ERRORS):
        linkage = replace(linkage, dynamic=read_dynamic())
    return replace(
        linkage,
        loaded_compilers=strings.compilers,
        opened=[each for each in strings.libraries if each not in (soname, *needed)],
        compiler_version=strings.compiler_version,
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
