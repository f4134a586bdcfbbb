"""What an ELF code object's DWARF says of its build: its debug level and its source."""

from collections.abc import Iterable
from contextlib import suppress
from posixpath import splitext

from gpuobj.binary.elf import ElfFile
from gpuobj.formats.dwarf.entries import Unit, abbreviations
from gpuobj.formats.dwarf.lines import LineTable
from gpuobj.formats.dwarf.sections import Dwarf
from gpuobj.model.errors import CONTENT_ERRORS
from gpuobj.model.limits import Limits, RecordBudget
from gpuobj.model.report import DebugLevel

_HEADER_SUFFIXES = frozenset({"", ".h", ".hh", ".hpp", ".hxx", ".cuh", ".inl", ".inc", ".ipp"})
# Parameters, base types and variables: a build with line tables alone describes none of them.
_TAGS_OF_FULL_INFO = frozenset({0x05, 0x24, 0x34})


def debug_facts(elf: ElfFile, sections: dict[str, int]) -> tuple[DebugLevel | None, str | None]:
    """The debug level and the source's name. What cannot be read stays unknown."""
    if elf.section_names is None:
        return None, None
    if ".debug_line" not in sections and ".debug_info" not in sections:
        return "none", None
    dwarf, level, source = Dwarf(elf, sections, RecordBudget(Limits())), None, None
    with suppress(*CONTENT_ERRORS):
        level = _level(dwarf)
        if _has_one_unit(dwarf, ".debug_info"):
            source = Unit(dwarf).name
        if not source and _has_one_unit(dwarf, ".debug_line"):
            source = main_source(name for _, name in LineTable(dwarf).files.values())
    return level, source


def main_source(files: Iterable[str]) -> str | None:
    """Line tables list headers too, in any order, so the source must be the only other file."""
    sources = {name for name in files if splitext(name)[1] not in _HEADER_SUFFIXES}
    return sources.pop() if len(sources) == 1 else None


def _has_one_unit(dwarf: Dwarf, section: str) -> bool:
    """A link of several units has no one source."""
    if section not in dwarf.sections:
        return False
    cursor = dwarf.at(section)
    return cursor.fixed(4) + 4 == len(cursor.data)


def _level(dwarf: Dwarf) -> DebugLevel:
    # ptxas maps variables to registers only under -G.
    if ".nv_debug_info_reg_sass" in dwarf.sections:
        return "full"
    if ".debug_info" in dwarf.sections:
        cursor = dwarf.at(".debug_abbrev")
        while not cursor.is_at_end:
            dwarf.budget.spend(1)
            if any(each.tag in _TAGS_OF_FULL_INFO for _, each in abbreviations(cursor)):
                return "full"
    return "lines"
