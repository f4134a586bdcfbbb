"""The wrappers' pointers into a section of a PE image."""

from gpuobj.binary.coff import AMD64, ARM64, CoffSection, PeImage
from gpuobj.formats.hosts.packing import WRAPPER_SECTIONS, Pointer, pointer_at, wrapper_pointers
from gpuobj.formats.rewriting import UnknownLayoutError


def require_known_cpu(image: PeImage) -> None:
    if not image.is_64 or image.machine not in (AMD64, ARM64):
        raise UnknownLayoutError("it is for neither x64 nor ARM64")


def wrapper_slots(image: PeImage) -> dict[int, int]:
    """The address of each wrapper's pointer, by its file offset."""
    wrappers = (each for each in image.sections if each.name in WRAPPER_SECTIONS)
    return {
        each.offset + at: each.address + at
        for each in wrappers
        for at in wrapper_pointers(image.contents(each))
    }


def pointers_into(image: PeImage, section: CoffSection) -> list[Pointer]:
    start = image.base + section.address
    pointers = (pointer_at(image.file, *slot, start) for slot in wrapper_slots(image).items())
    return [pointer for pointer in pointers if 0 <= pointer.target < section.virtual_size]
