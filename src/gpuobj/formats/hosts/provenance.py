"""What a host says of its origin: whether it is signed, and the name that a DLL was built under."""

from typing import NamedTuple

from gpuobj.binary.coff import CERTIFICATES, PeImage, is_pe_image
from gpuobj.binary.elf import ELF_MAGIC, ElfFile
from gpuobj.binary.region import Region
from gpuobj.model.limits import Limits

_APPENDED_SIGNATURE = b"~Module signature appended~\n"
_SIGNATURE_SECTIONS = frozenset({".sig", ".signature", ".note.signature", ".SUNW_signature"})


class Provenance(NamedTuple):
    is_signed: bool = False
    dll_name: str | None = None


def provenance_of(file: Region, limits: Limits) -> Provenance:
    if file.head.startswith(ELF_MAGIC):
        elf, size = ElfFile(file, limits), len(_APPENDED_SIGNATURE)
        has_section = any(elf.name_of(section) in _SIGNATURE_SECTIONS for section in elf.sections)
        return Provenance(has_section or file.peek(file.size - size, size) == _APPENDED_SIGNATURE)
    if not is_pe_image(file):
        return Provenance()
    image = PeImage(file, limits)
    return Provenance(bool(image.directory(CERTIFICATES)[1]), image.dll_name())
