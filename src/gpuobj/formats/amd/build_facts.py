"""How an AMDGPU code object was compiled."""

from msgspec.structs import replace

from gpuobj.binary.elf import ElfFile
from gpuobj.binary.region import text_of
from gpuobj.formats.build_facts import options_of
from gpuobj.formats.dwarf.facts import debug_facts
from gpuobj.formats.dwarf.sections import unloaded_sections
from gpuobj.model.errors import CONTENT_ERRORS
from gpuobj.model.report import Producer

_LONGEST_COMMAND_LINES = 1 << 16


def with_build_facts(producer: Producer | None, elf: ElfFile) -> Producer | None:
    """A broken section table is left for the reader of the kernels to report."""
    try:
        sections = unloaded_sections(elf)
        debug, source = debug_facts(elf, sections)
        options = _options(elf, sections.get(".GCC.command.line"))
    except CONTENT_ERRORS:
        return producer
    if debug is None and options is None:
        return producer
    return replace(producer or Producer(), options=options, source=source, debug=debug)


def _options(elf: ElfFile, index: int | None) -> str | None:
    """What `-frecord-command-line` keeps, without the compiler's path and the files."""
    if index is None:
        return None
    recorded = text_of(elf.contents(elf.sections[index]).peek(0, _LONGEST_COMMAND_LINES))
    commands = (line.split()[1:] for line in recorded.split("\0") if line)
    return options_of(commands)
