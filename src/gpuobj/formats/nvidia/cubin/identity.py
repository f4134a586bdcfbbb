"""What a cubin says of itself: its target, and the toolkit and options that made it."""

import re
from contextlib import suppress
from functools import lru_cache
from struct import Struct as Layout
from typing import NamedTuple

from gpuobj.binary.elf import ET_REL, SHT_NOTE, ElfFile, notes_in
from gpuobj.binary.region import Region, text_of
from gpuobj.formats.base import Identity
from gpuobj.formats.build_facts import options_of
from gpuobj.formats.dwarf.facts import debug_facts
from gpuobj.formats.dwarf.sections import may_have_dwarf, unloaded_sections
from gpuobj.formats.nvidia.cubin.nvinfo import small_value, split_records
from gpuobj.gpus.targets import CudaTarget
from gpuobj.model.errors import CONTENT_ERRORS, MalformedError
from gpuobj.model.limits import RecordBudget
from gpuobj.model.report import CudaTargetHeader, DebugLevel, Producer

_SHT_COMPAT = 0x70000086
_COMPAT_ARCH_SPECIFIC = 9
_OS_ABI_7, _OS_ABI_8 = 0x33, 0x41
_NOTE_OWNER = b"NVIDIA Corp"
_CUINFO, _TKINFO = 1000, 2000
_CUINFO_FIELDS = Layout("<4xI")
_TKINFO_FIELDS = Layout("<8xI8xI")
"""Where the tool's name and its command line start, in the strings that follow."""
_FIRST_SM_WITH_SUFFIX = 90
_RELEASE = re.compile(rb"release (\d{1,3})\.(\d)\b")
_FAMILY_OPTION = re.compile(rb"-arch[ =]sm_(\d{1,4})f\b")
# Real cubins have two or three; the bound keeps aliased sections from multiplying the work.
_MOST_NOTE_SECTIONS = 8
_LONGEST_NOTES = 1 << 20


class Origin(NamedTuple):
    target: CudaTarget | None
    toolkit: int | None
    """Major times ten plus minor."""
    relocatable: bool
    options: str | None = None


class _Tools(NamedTuple):
    """What NVIDIA's notes say."""

    toolkit: int | None
    options: str | None
    family: int | None
    """The SM of a family target, which only the recorded command line shows."""
    is_internal: bool
    """NVIDIA's internal assembler writes loadable cubins as ET_REL."""


def uses_new_abi(elf: ElfFile) -> bool:
    """The layout of `e_flags` follows the ABI, never the SM number."""
    return elf.os_abi == _OS_ABI_8 if elf.abi_version not in (7, 8) else elf.abi_version == 8


def read_origin(elf: ElfFile, budget: RecordBudget) -> Origin:
    if not uses_new_abi(elf):
        toolkit = elf.version if 10 < elf.version < 1000 else None
        return Origin(_old_abi_target(elf), toolkit, elf.type == ET_REL)
    tools = _tools(_note_sections(elf), elf.note_layout)
    relocatable = elf.type == ET_REL and not tools.is_internal
    target = _new_abi_target(elf, tools.family, budget)
    return Origin(target, tools.toolkit, relocatable, tools.options)


def identity_of(elf: ElfFile, origin: Origin) -> Identity:
    header = CudaTargetHeader(
        elf.os_abi, f"{elf.flags:#010x}", elf.region.location(0, elf.header_size)
    )
    toolkit = f"{origin.toolkit // 10}.{origin.toolkit % 10}" if origin.toolkit else None
    debug, source = _debug_facts(elf)
    producer = None
    if toolkit or debug or origin.options is not None:
        producer = Producer(toolkit=toolkit, options=origin.options, source=source, debug=debug)
    target = str(origin.target) if origin.target else None
    return Identity(target, producer, header, origin.relocatable)


def _debug_facts(elf: ElfFile) -> tuple[DebugLevel | None, str | None]:
    """A broken section table is reported after the identity, so that the target is kept."""
    try:
        return debug_facts(elf, unloaded_sections(elf) if may_have_dwarf(elf) else {})
    except CONTENT_ERRORS:
        return None, None


def _old_abi_target(elf: ElfFile) -> CudaTarget | None:
    sm = elf.flags & 0xFF
    if elf.os_abi != _OS_ABI_7 or not sm:
        return None
    # Older toolkits gave this flag another meaning.
    return CudaTarget(sm, "a" if elf.flags & 0x800 and sm >= _FIRST_SM_WITH_SUFFIX else "")


def _new_abi_target(elf: ElfFile, family: int | None, budget: RecordBudget) -> CudaTarget | None:
    sm = elf.flags >> 8 & 0xFF
    if elf.os_abi != _OS_ABI_8 or elf.flags & 0xFF0000 or not sm:
        return None
    if elf.flags & 0x8 or _is_arch_specific(elf, budget):
        return CudaTarget(sm, "a")
    return CudaTarget(sm, "f" if family == sm else "")


def _is_arch_specific(elf: ElfFile, budget: RecordBudget) -> bool:
    section = elf.first_of_type(_SHT_COMPAT)
    if section is None:
        return False
    records = split_records(elf.read(section), budget)
    return any(each[1] == _COMPAT_ARCH_SPECIFIC and small_value(each) == 1 for each in records)


def _note_sections(elf: ElfFile) -> tuple[bytes, ...]:
    sections = map(elf.section, elf.indices_of_type(SHT_NOTE)[:_MOST_NOTE_SECTIONS])
    peek = elf.region.peek
    return tuple([peek(s.offset, min(s.size, _LONGEST_NOTES)) for s in sections if elf.holds(s)])


# A library's cubins share a few command lines.
@lru_cache(maxsize=16)
def _tools(sections: tuple[bytes, ...], layout: Layout) -> _Tools:
    """A linked cubin has the linker's notes first, then those of its inputs."""
    notes: dict[int, list[bytes]] = {_CUINFO: [], _TKINFO: []}
    for section in sections:
        # These notes only describe the toolchain, which then stays unknown.
        with suppress(MalformedError):
            for note in notes_in(Region.of(section), layout):
                if note.owner == _NOTE_OWNER and note.type in notes:
                    notes[note.type].append(note.data.read_all())
    first = next(iter(notes[_TKINFO]), b"")
    family = _FAMILY_OPTION.search(first)
    return _Tools(
        _toolkit(next(iter(notes[_CUINFO]), b""), first),
        _options(notes[_TKINFO]),
        int(family[1]) if family else None,
        b"nvasm_internal" in first,
    )


def _toolkit(info: bytes, tools: bytes) -> int | None:
    if len(info) >= _CUINFO_FIELDS.size and (stated := _CUINFO_FIELDS.unpack_from(info)[0]) > 10:
        return int(stated) if stated < 1000 else None
    release = _RELEASE.search(tools)
    return int(release[1] + release[2]) if release else None


def _options(notes: list[bytes]) -> str | None:
    commands = []
    for note in dict.fromkeys(notes):
        if len(note) > _TKINFO_FIELDS.size:
            strings = note[_TKINFO_FIELDS.size :]
            offsets = _TKINFO_FIELDS.unpack_from(note)
            tool, command = (strings[offset:].partition(b"\0")[0] for offset in offsets)
            if tool != b"nvlink":
                commands.append(text_of(command).split())
    return options_of(commands)
