"""The descriptors by which a linked ELF host hands its SYCL images to the runtime."""

from collections.abc import Iterator
from struct import Struct as Layout
from typing import NamedTuple

from gpuobj.binary.elf import ElfFile
from gpuobj.binary.region import text_of
from gpuobj.formats.hosts.elf.linked import AddressSpace
from gpuobj.model.limits import Limits, RecordBudget
from gpuobj.model.report import Producer

_POINTER, _SYCL, _COMPRESSED = 8, 4, 4
_HEAD = Layout("<HBB")
_START_AT = {1: 48, 2: 48, 3: 32}
"""By version, where the pointer to the image lies. Its end, entries and properties follow."""
_SET_BYTES, _PROPERTY_BYTES = 24, 32
_ASPECTS = {5: "fp16", 6: "fp64"}
"""The higher numbers differ between releases."""
_LONGEST_VALUE = 1024


class SyclImage(NamedTuple):
    offset: int
    size: int
    target: str
    is_compressed: bool
    requirements: Producer


def sycl_images(elf: ElfFile, limits: Limits, offset: int, size: int) -> list[SyclImage]:
    """Those in this range of the file."""
    finder = _Finder(AddressSpace(elf, limits), RecordBudget(limits, "SYCL descriptors"))
    starts = [each.address for each in finder.memory.sections if each.offset == offset]
    addresses = range(starts[0], starts[0] + size) if starts else range(0)
    slots = finder.memory.slots_pointing_into(addresses)
    images = {each.offset: each for slot in slots for each in finder.images_at(slot)}
    return [images[at] for at in sorted(images) if at + images[at].size <= offset + size]


class _Finder:
    def __init__(self, memory: AddressSpace, budget: RecordBudget) -> None:
        self.memory, self._budget = memory, budget

    def _pointer(self, address: int) -> int:
        return self.memory.pointer_at(address) or 0

    def _text(self, slot: int) -> str:
        return text_of(self.memory.peek(self._pointer(slot), 64).partition(b"\0")[0])

    def _number(self, address: int, size: int = 8) -> int:
        return int.from_bytes(self.memory.peek(address, size), "little")

    def images_at(self, slot: int) -> Iterator[SyclImage]:
        self._budget.spend(1)
        for distance in set(_START_AT.values()):
            head = self.memory.peek(slot - distance, _HEAD.size)
            version, kind, form = _HEAD.unpack(head.ljust(_HEAD.size, b"\0"))
            if _START_AT.get(version) != distance or kind != _SYCL:
                continue
            start, end = self._pointer(slot), self._pointer(slot + _POINTER)
            if start < end and (offset := self.memory.file_offset(start)) is not None:
                target = self._text(slot - distance + _POINTER)
                needs = self._requirements(slot + 4 * _POINTER)
                yield SyclImage(offset, end - start, target, form == _COMPRESSED, needs)

    def _rows(self, slots: int, step: int) -> range:
        """`slots` are the pointers to the first row and past the last."""
        rows = range(self._pointer(slots), self._pointer(slots + _POINTER), step)
        self._budget.spend(max(0, rows.stop - rows.start) // step // 16)
        return rows

    def _requirements(self, slots: int) -> Producer:
        sets = (
            x for x in self._rows(slots, _SET_BYTES) if self._text(x) == "SYCL/device requirements"
        )
        found = {
            self._text(row): row for x in sets for row in self._rows(x + _POINTER, _PROPERTY_BYTES)
        }
        aspects = self._values(found["aspects"]) if "aspects" in found else []
        sizes = self._values(found["reqd_sub_group_size"]) if "reqd_sub_group_size" in found else []
        return Producer(
            aspects=tuple(name for number, name in _ASPECTS.items() if number in aspects),
            # Explicit SIMD code states a size of 1, which asks nothing of the GPU.
            sub_group_size=next((each for each in sizes if each > 1), None),
        )

    def _values(self, row: int) -> list[int]:
        """A property holds one number in place of its size, or points at a count of bits."""
        if self._number(row + 16, 4) == 1:
            return [self._number(row + 24, 4)]
        start = self._pointer(row + _POINTER)
        length = min(self._number(start) // 8, _LONGEST_VALUE)
        return [self._number(start + 8 + at, 4) for at in range(0, length, 4)]
