"""An AMDGPU code object's bytes by category and kernel."""

from collections.abc import Iterator, Sequence

from gpuobj.binary.elf import (
    SHF_EXECINSTR,
    SHT_DYNSYM,
    SHT_GNU_HASH,
    SHT_HASH,
    SHT_NOBITS,
    SHT_PROGBITS,
    SHT_STRTAB,
    SHT_SYMTAB,
    SHT_SYMTAB_SHNDX,
    ElfFile,
    Section,
)
from gpuobj.binary.region import Region
from gpuobj.formats.amd import metadata, pal
from gpuobj.formats.amd.descriptor import Symbols
from gpuobj.formats.amd.notes import areas_of_sections, metadata_notes
from gpuobj.formats.usage import CODE, CONSTANTS, DEBUG, METADATA, NAMES, Amounts, Usage, strings_of
from gpuobj.model.errors import MalformedError, UnsupportedError
from gpuobj.model.limits import Limits, RecordBudget

_OSABI_PAL = 65
_NAME_TYPES = (SHT_SYMTAB, SHT_DYNSYM, SHT_STRTAB, SHT_SYMTAB_SHNDX, SHT_HASH, SHT_GNU_HASH)
_DEBUG_PREFIXES = (".debug", ".zdebug", ".rela.debug", ".rel.debug", ".eh_frame")


def amdgpu_usage(region: Region, limits: Limits) -> Usage:
    """A kernel has its function, its descriptor, its part of the notes, and its symbols."""
    elf, usage = ElfFile(region, limits), Usage(region.size)
    if not elf.sections:
        raise UnsupportedError("there is no section table to say what its bytes are")
    categories = [_category(elf, section) for section in elf.sections]
    usage.move_sections(elf, categories, [usage.shared] * len(categories), [SHT_NOBITS])
    budget = RecordBudget(limits)
    if elf.os_abi == _OSABI_PAL:
        notes = _packed_notes(elf, budget)
        stages = [name for note in notes for name, _ in pal.read_pipelines(note, budget).stages]
        _move_code(elf, usage, stages)
    else:
        _move_code(elf, usage)
        _move_records(elf, usage, budget)
    for index in (elf.index_of_type(SHT_DYNSYM), elf.index_of_type(SHT_SYMTAB)):
        if index:
            table = elf.sections[index]
            symbols = _kernel_symbols(elf, table, usage)
            usage.move_names(strings_of(elf, table), symbols, elf.symbol_size)
    return usage


def _category(elf: ElfFile, section: Section) -> int:
    if section.flags & SHF_EXECINSTR:
        return CODE
    if section.type in _NAME_TYPES:
        return NAMES
    if (elf.name_of(section) or "").startswith(_DEBUG_PREFIXES):
        return DEBUG
    return CONSTANTS if section.type == SHT_PROGBITS and section.is_loaded else METADATA


def _move_code(elf: ElfFile, usage: Usage, stages: Sequence[str] = ()) -> None:
    """`stages` are the entry points of PAL code, which have no descriptors."""
    symbols = Symbols(elf)
    symbols.load()
    functions = dict(symbols.v2_kernels)
    functions |= {name: symbols.functions[name] for name in stages if name in symbols.functions}
    for name, function in symbols.functions.items():
        if descriptor := symbols.objects.get(f"{name}.kd"):
            functions[name] = function
            usage.move(descriptor[2], CONSTANTS, usage.of(name), METADATA)
    # A linker may fold kernels with the same code into one function.
    for (_, _, size), name in {place: name for name, place in functions.items()}.items():
        usage.move(size, CODE, usage.of(name), CODE)


def _packed_notes(elf: ElfFile, budget: RecordBudget) -> Iterator[bytes]:
    for note in metadata_notes(elf, areas_of_sections(elf), budget):
        if isinstance(note, MalformedError):
            raise note
        if not note.is_yaml:
            yield note.data.read_all()


def _move_records(elf: ElfFile, usage: Usage, budget: RecordBudget) -> None:
    for note in _packed_notes(elf, budget):
        for encoded in metadata.read_document(note, budget).kernels:
            owner = usage.of(metadata.read_record(encoded, budget).name)
            usage.move(len(encoded), METADATA, owner, METADATA)


def _kernel_symbols(elf: ElfFile, table: Section, usage: Usage) -> Iterator[tuple[Amounts, int]]:
    """A kernel's symbols are its name, alone or with a suffix such as `.kd` or `.num_vgpr`."""
    if strings := elf.string_table(table.link):
        for offset, *_ in elf.symbols(table):
            name = strings.name_at(offset) or ""
            if owner := usage.kernels.get(name) or usage.kernels.get(name.rpartition(".")[0]):
                yield owner, offset
