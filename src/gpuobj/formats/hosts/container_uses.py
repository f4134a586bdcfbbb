"""How a host uses the containers in its GPU sections, which decides what may be done to each."""

from collections.abc import Iterable, Iterator
from typing import Literal

from msgspec import Struct

from gpuobj.binary.coff import ARM64, PeImage, is_pe_image
from gpuobj.binary.elf import ELF_MAGIC, EM_AARCH64, ET_EXEC, SHF_EXECINSTR, SHT_PROGBITS
from gpuobj.binary.region import Region
from gpuobj.binary.splice import CHUNK
from gpuobj.formats.hosts.elf.image import ElfImage
from gpuobj.formats.hosts.elf.references import constructors, offset_table, references
from gpuobj.formats.hosts.packing import POINTER, WRAPPER_SECTIONS, Pointer
from gpuobj.formats.hosts.pe.references import pointers_into, require_known_cpu, wrapper_slots
from gpuobj.formats.hosts.references.code_model import CodeModel
from gpuobj.formats.hosts.references.in_code import CONSTRUCTOR_START, formed_in, handed_over
from gpuobj.formats.rewriting import UnknownLayoutError
from gpuobj.model.limits import Limits

Use = Literal["registered", "addressed", "unknown"]
"""Only a compiler's registration reaches it; something else may; or neither is known."""
_WITHOUT_POINTERS = WRAPPER_SECTIONS | {".nv_fatbin", ".hip_fatbin", "__nv_relfatbin"}


class SectionUses(Struct, frozen=True):
    """By offsets in the section."""

    registered: frozenset[int] = frozenset()
    """The containers whose wrappers a compiler's constructor hands to the runtime."""
    addressed: frozenset[range] = frozenset()
    """Where anything else points."""

    def of(self, start: int, end: int, next_start: float) -> Use:
        if any(each.start < end and start < each.stop for each in self.addressed):
            return "addressed"
        # A pointer to the next container may also be meant as the end of this one.
        has_end_pointer = any(end <= each.start <= next_start for each in self.addressed)
        return "registered" if start in self.registered and not has_end_pointer else "unknown"


def section_uses(file: Region, index: int, limits: Limits) -> SectionUses:
    try:
        if file.head.startswith(ELF_MAGIC):
            return _in_elf(ElfImage(file, limits), index)
        return _in_pe(PeImage(file, limits), index) if is_pe_image(file) else SectionUses()
    except UnknownLayoutError:
        return SectionUses()


def _uses(
    section: range, pointers: Iterable[Pointer], handed: set[int], addressed: Iterable[range]
) -> SectionUses:
    """All arguments but the pointers' targets are addresses."""
    registered = (each.target for each in pointers if each.is_linked or each.wrapper in handed)
    offsets = (range(each.start - section.start, each.stop - section.start) for each in addressed)
    return SectionUses(frozenset(registered), frozenset(offsets))


def _in_elf(elf: ElfImage, index: int) -> SectionUses:
    pointers, others = references(elf, index)
    if elf.is_object:
        # Its relocations and symbols list every reference.
        return SectionUses(
            frozenset(each.target for each in pointers),
            frozenset(range(offset, offset + 1) for offset in others),
        )
    start = elf.sections[index].address
    section = range(start, start + elf.sections[index].size)
    is_fixed = elf.type == ET_EXEC
    model = CodeModel(elf.machine == EM_AARCH64, is_fixed, offset_table(elf))
    addressed = {range(start + offset, start + offset + 1) for offset in others}
    for at, each in enumerate(elf.sections):
        if at == index or each.type != SHT_PROGBITS or not each.is_loaded:
            continue
        if each.flags & SHF_EXECINSTR:
            addressed |= formed_in(elf.contents(each), each.address, section, model)
        if is_fixed and elf.names[at] not in _WITHOUT_POINTERS:
            addressed.update(_stored_in(elf.contents(each), each.address, section))
    handed: set[int] = set()
    for address in constructors(elf):
        if (offset := elf.offset_of(address, 1)) is not None:
            code = elf.region.peek(offset, CONSTRUCTOR_START)
            handed |= handed_over(code, address, model)
    return _uses(section, pointers, handed, addressed)


def _stored_in(data: Region, address: int, wanted: range) -> Iterator[range]:
    """Aligned pointers, in a program that has no relocations to list them."""
    skipped = min(-address % POINTER.size, data.size)
    for chunk in data.rest(skipped).chunks(CHUNK):
        words = POINTER.iter_unpack(chunk[: len(chunk) - len(chunk) % POINTER.size])
        yield from (range(word, word + 1) for (word,) in set(words) if word in wanted)


def _in_pe(image: PeImage, index: int) -> SectionUses:
    """Nothing marks the table of constructors, so any function that data points at may be one."""
    require_known_cpu(image)
    own = image.sections[index]
    section = range(own.address, own.address + own.virtual_size)
    pointers, model = pointers_into(image, own), CodeModel(image.machine == ARM64, is_windows=True)
    in_wrappers = wrapper_slots(image)
    slots = (slot for slot in image.relocated_slots() if slot not in in_wrappers)
    stored = {image.u64(slot) - image.base for slot in slots}
    listed = (*stored, *image.exported_addresses())
    addressed = {range(each, each + 1) for each in listed if section.start <= each <= section.stop}
    handed: set[int] = set()
    for each in (each for each in image.sections if each.is_code):
        code = image.contents(each)
        addressed |= formed_in(code, each.address, section, model)
        for address in (at for at in stored if 0 <= at - each.address < code.size):
            start = code.peek(address - each.address, CONSTRUCTOR_START)
            handed |= handed_over(start, address, model)
    return _uses(section, pointers, handed, addressed)
