"""What the system's loader reads of an ELF or PE file: what it needs, and what it offers."""

from array import array
from collections.abc import Iterable, Iterator
from itertools import islice
from struct import Struct as Layout
from zlib import crc32

from msgspec import Struct

from gpuobj.binary.coff import PeImage
from gpuobj.binary.elf import (
    DT_NEEDED,
    DT_RPATH,
    DT_RUNPATH,
    DT_SONAME,
    REL,
    RELA,
    SHT_DYNAMIC,
    SHT_DYNSYM,
    SHT_GNU_VERDEF,
    SHT_GNU_VERNEED,
    SHT_GNU_VERSYM,
    SHT_REL,
    SHT_RELA,
    STB_LOCAL,
    STB_WEAK,
    STV_DEFAULT,
    STV_PROTECTED,
    ElfFile,
    StringTable,
)
from gpuobj.binary.region import Region

DEFAULT_VERSION = "@"
"""Stands for the version that a reference without one gets."""
_NEED, _NEEDED_VERSION = Layout("<2xHIII"), Layout("<4xHHII")
_DEFINITION, _NAME = Layout("<4xH6xII"), Layout("<I")
_WEAK_VERSION, _HIDDEN, _FIRST_VERSION = 2, 0x8000, 2
_MOST_VERSIONS = 4096
_MODULE_ENTRY = "PyInit_"


class Imports(Struct, frozen=True):
    """Symbols without which a file does not load."""

    library: str | None
    """The one that they are expected from. ELF records that only along with a version."""
    version: str | None
    symbols: list[str]


class Dynamic(Struct, frozen=True):
    is_pe: bool
    machine: int
    soname: str | None
    needed: list[str]
    rpath: list[str]
    runpath: list[str] | None
    """With one, even an empty one, the loader passes over every RPATH."""
    versions: list[str]
    """Those that it defines."""
    imports: list[Imports]
    exports: bytes
    """The `symbol_key` of each, since the names would take a hundred times the room."""
    is_python_module: bool

    def exported_keys(self) -> frozenset[int]:
        return frozenset(array("I", self.exports))


def symbol_key(name: str, version: str | None = None) -> int:
    return crc32((name if version is None else f"{name}@{version}").encode())


def _packed(keys: Iterable[int]) -> bytes:
    return array("I", keys).tobytes()


def dynamic_of_pe(image: PeImage) -> Dynamic:
    imports = [Imports(library, None, names) for library, names in image.imported_names()]
    names = list(image.exported_names())
    is_module = any(name.startswith(_MODULE_ENTRY) for name in names)
    needed, exports = list(image.imported_libraries()), _packed(map(symbol_key, names))
    return Dynamic(True, image.machine, None, needed, [], None, [], imports, exports, is_module)


def dynamic_of_elf(elf: ElfFile) -> Dynamic | None:
    """None for a file that is not dynamic, or is in a form that no GPU's host has."""
    if not (elf.is_64 and elf.is_little_endian and elf.first_of_type(SHT_DYNAMIC)):
        return None
    table = elf.first_of_type(SHT_DYNSYM)
    strings = (table and elf.string_table(table.link)) or StringTable(b"")
    defined = dict(_defined_versions(elf, strings))
    needed = dict(_needed_versions(elf, strings))
    unversioned = Imports(None, None, [])
    used, numbers = _relocated_symbols(elf), _version_numbers(elf)
    keys, is_module = list[int](), False
    for at, (offset, info, other, section, *_) in enumerate(elf.symbols(table) if table else ()):
        if info >> 4 == STB_LOCAL or not (name := strings.name_at(offset)):
            continue
        number = numbers[at] if at < len(numbers) else 0
        if not section:
            if info >> 4 != STB_WEAK and at in used:
                needed.get(number & ~_HIDDEN, unversioned).symbols.append(name)
        elif other & 3 in (STV_DEFAULT, STV_PROTECTED):
            keys += _keys_of(name, number, defined)
            is_module = is_module or name.startswith(_MODULE_ENTRY)
    runpath = elf.dynamic_names(DT_RUNPATH)
    return Dynamic(
        False,
        elf.machine,
        next(iter(elf.dynamic_names(DT_SONAME)), None),
        elf.dynamic_names(DT_NEEDED),
        _folders(elf.dynamic_names(DT_RPATH)),
        _folders(runpath) if runpath else None,
        list(defined.values()),
        [*needed.values(), unversioned],
        _packed(keys),
        is_module,
    )


def _folders(paths: list[str]) -> list[str]:
    return [folder for path in paths for folder in path.split(":") if folder]


def _keys_of(name: str, number: int, versions: dict[int, str]) -> Iterator[int]:
    version = versions.get(number & ~_HIDDEN)
    yield symbol_key(name, version)
    if version and (not number & _HIDDEN or number & ~_HIDDEN == _FIRST_VERSION):
        yield symbol_key(name, DEFAULT_VERSION)


def _version_numbers(elf: ElfFile) -> "array[int]":
    table = elf.first_of_type(SHT_GNU_VERSYM)
    return array("H", elf.read(table)[: table.size & ~1] if table else b"")


def _relocated_symbols(elf: ElfFile) -> set[int]:
    """The loader looks up no others, and linkers do leave unused ones in the table."""
    used: set[int] = set()
    for kind, layout in ((SHT_RELA, RELA), (SHT_REL, REL)):
        tables = map(elf.section, elf.indices_of_type(kind))
        for table in (each for each in tables if each.is_loaded):
            whole = elf.contents(table).sub(0, table.size - table.size % layout.size, "relocations")
            for chunk in whole.chunks(layout.size << 16):
                used.update(memoryview(chunk).cast("I")[3 :: layout.size // 4])
    return used


def _chain(table: Region, start: int, layout: Layout) -> Iterator[tuple[int, tuple[int, ...]]]:
    """Records whose last field is the distance to the next."""
    for _ in range(_MOST_VERSIONS):
        fields = table.unpack(layout, start, "a symbol version")
        yield start, fields
        if not fields[-1]:
            return
        start += fields[-1]


def _defined_versions(elf: ElfFile, strings: StringTable) -> Iterator[tuple[int, str]]:
    if section := elf.first_of_type(SHT_GNU_VERDEF):
        table = elf.contents(section)
        for start, (number, first, _) in _chain(table, 0, _DEFINITION):
            (offset,) = table.unpack(_NAME, start + first, "a symbol version")
            if number >= _FIRST_VERSION and (name := strings.name_at(offset)):
                yield number, name


def _needed_versions(elf: ElfFile, strings: StringTable) -> Iterator[tuple[int, Imports]]:
    if (section := elf.first_of_type(SHT_GNU_VERNEED)) is None:
        return
    table = elf.contents(section)
    versions = (
        (file, fields)
        for start, (count, file, first, _) in _chain(table, 0, _NEED)
        if count
        for _, fields in _chain(table, start + first, _NEEDED_VERSION)
    )
    for file, (flags, number, name, _) in islice(versions, _MOST_VERSIONS):
        library = None if flags & _WEAK_VERSION else strings.name_at(file)
        yield number & ~_HIDDEN, Imports(library, strings.name_at(name), [])
