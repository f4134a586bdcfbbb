"""ocloc's archive: an ar file with a zebin for each GPU, and SPIR-V for the others."""

import re
from collections.abc import Iterator
from contextlib import suppress

from msgspec import Struct
from msgspec.structs import replace

from gpuobj.binary.elf import ELF_MAGIC, EM_INTELGT, ElfFile, elf_machine
from gpuobj.binary.region import Region
from gpuobj.formats.archives.ar import AR
from gpuobj.formats.base import Child, ContainerFormat, Context, Observation, code_kind
from gpuobj.gpus.intel_targets import SPIR64
from gpuobj.model.errors import CONTENT_ERRORS
from gpuobj.model.limitations import failure, limitation
from gpuobj.model.report import Producer

SHT_SPIRV = 0xFF000009
_MAGIC = b"!<arch>\n"
_START = re.compile(rb"!<arch>\n(?:pad_0|generic_ir|(?:32|64)\.[\w.-]+(?<!\.o))[/ ]")
_FILLER, _SPIRV_MEMBER = re.compile(r"pad_\d+"), "generic_ir"


def intel_code(region: Region, child: Child, context: Context) -> Child:
    """Gives `child` its kind. Of an ELF file that only wraps SPIR-V, it becomes the SPIR-V."""
    payload = region.sub(child.offset, child.size, "an image")
    if payload.head.startswith(ELF_MAGIC) and elf_machine(payload.head) != EM_INTELGT:
        elf = ElfFile(payload, context.limits)
        if section := elf.first_of_type(SHT_SPIRV):
            payload = elf.contents(section)
            child = replace(child, offset=child.offset + section.offset, size=section.size)
    child.kind = code_kind(payload, context) or "unknown"
    if child.kind == "unknown":
        child.limitations = [limitation("unsupported", "Intel's code is in an unknown form")]
    child.target = None if child.kind == "zebin" else SPIR64
    return child


class OclocReader(Struct, frozen=True):
    requirements: Producer | None = None
    """Those of the SYCL image that it is."""

    def __call__(self, region: Region, context: Context) -> Iterator[Observation]:
        found = list(self._members(region, context))
        children = [each for each in found if isinstance(each, Child)]
        producer = self.requirements or _declared_by_spirv(region, children, context)
        for child in children:
            child.producer = producer
        yield from found

    def _members(self, region: Region, context: Context) -> Iterator[Observation]:
        try:
            for member in AR.read(region, context):
                if not isinstance(member, Child):
                    yield member
                elif not _FILLER.fullmatch(member.name or ""):
                    yield _code(region, member, context)
        except CONTENT_ERRORS as error:
            yield failure(error)


def _code(region: Region, member: Child, context: Context) -> Child:
    child = Child("unknown", member.offset, member.size, member.header, name=member.name)
    try:
        return intel_code(region, child, context)
    except CONTENT_ERRORS as error:
        return replace(child, target=SPIR64, limitations=[failure(error)])


def _declared_by_spirv(region: Region, children: list[Child], context: Context) -> Producer | None:
    """All the members are made from it."""
    from gpuobj.formats.spirv.declarations import read_declarations

    for child in (each for each in children if (each.kind, each.name) == ("spirv", _SPIRV_MEMBER)):
        with suppress(*CONTENT_ERRORS):
            module = region.sub(child.offset, child.size, "the SPIR-V")
            return Producer(capabilities=read_declarations(module, context.limits).capabilities)
    return None


class _Ocloc(ContainerFormat, frozen=True):
    def sniff(self, region: Region) -> bool:
        return bool(_START.match(region.head))


def _frame(region: Region, offset: int, context: Context) -> Child:
    """It does not state its size."""
    return Child("ocloc-archive", offset, region.size - offset)


OCLOC = _Ocloc("ocloc-archive", "ocloc-archive", _MAGIC, _frame, OclocReader(), scanned=False)
