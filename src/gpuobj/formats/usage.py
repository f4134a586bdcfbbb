"""Which bytes of a code object serve what, and for which kernel. Every byte is counted once."""

from collections.abc import Iterable

from gpuobj.binary.elf import SHT_NULL, ElfFile, Section

CATEGORIES = ("code", "constants", "metadata", "names", "debug", "mercury", "overhead")
CODE, CONSTANTS, METADATA, NAMES, DEBUG, MERCURY, OVERHEAD = range(len(CATEGORIES))
Amounts = list[int]
"""Bytes for each of the categories."""


class Usage:
    """All bytes start as shared overhead and are only ever moved, so the sum stays the size."""

    def __init__(self, size: int) -> None:
        self.shared: Amounts = [0] * OVERHEAD + [size]
        self.kernels: dict[str, Amounts] = {}
        self._section_owners: list[Amounts] = []

    def owner_of_section(self, index: int | None) -> Amounts:
        return self._section_owners[index] if index and self._section_owners else self.shared

    def of(self, kernel: str) -> Amounts:
        return self.kernels.setdefault(kernel, [0] * len(CATEGORIES))

    def move(self, size: int, source: int, owner: Amounts, category: int) -> None:
        """Take shared bytes of the category `source`, as far as there are any."""
        size = min(size, self.shared[source])
        self.shared[source] -= size
        owner[category] += size

    def move_sections(
        self,
        elf: ElfFile,
        categories: list[int],
        owners: list[Amounts],
        types_without_bytes: Iterable[int],
    ) -> None:
        """Both lists go by section index. Of sections that overlap, the first has the bytes."""
        empty, columns, limit = {SHT_NULL, *types_without_bytes}, elf.columns, elf.region.size
        self._section_owners = owners
        offsets, sizes, types = list(columns.offset), columns.size, columns.type
        covered, moved = elf.header_size, 0
        for index in sorted(range(len(offsets)), key=offsets.__getitem__):
            start = offsets[index]
            end = start + sizes[index]
            if covered < end <= limit and types[index] not in empty:
                size = end - (start if start > covered else covered)
                owners[index][categories[index]] += size
                moved += size
                covered = end
        self.shared[OVERHEAD] -= moved

    def move_names(self, table: bytes, names: Iterable[tuple[Amounts, int]], extra: int) -> None:
        """Give each owner the string at its offset, and `extra` bytes for the record naming it."""
        shared, left = self.shared, self.shared[NAMES]
        for owner, offset in names:
            if owner is shared:
                continue
            size = table.find(0, offset) + 1 - offset + extra
            # Stopping here also keeps many references to one long name linear.
            if not extra < size <= left:
                break
            owner[NAMES] += size
            left -= size
        shared[NAMES] = left


def strings_of(elf: ElfFile, symbol_table: Section) -> bytes:
    strings = elf.string_table(symbol_table.link)
    return strings.data if strings else b""
