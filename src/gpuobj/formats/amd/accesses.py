"""Finds an AMD kernel's accesses to its stack and to shared memory, by their encodings."""

import re
from collections.abc import Iterator
from struct import iter_unpack

from gpuobj.binary.region import Region
from gpuobj.model.kernel import Kernel
from gpuobj.model.limits import Limits

_SHARED_START = re.compile(rb"[\xd8-\xdb]")
_SHARED, _FLAT, _BUFFER, _SCRATCH_OF_GFX12 = 0x36, 0x37, 0x38, 0xED
_LONG_IN_GFX12 = (0xC4, 0xEC, _SCRATCH_OF_GFX12, 0xEE)
_LITERAL = 0xFF
_SECOND_WORD = (_LITERAL, 0xE9, 0xEA, 0xF9, 0xFA)
"""Source operands that stand for a further word: a literal, DPP or SDWA."""


def spill_places(region: Region, kernel: Kernel, limits: Limits) -> Iterator[int]:
    """Nothing marks them. Accesses to a local array at a fixed offset look the same, and count."""
    if (place := kernel.code_location) and kernel.vgpr_spills and kernel.private_bytes:
        family = _family(kernel.target)
        for at, first, second in _instructions(region.peek(place.offset, place.size), family):
            if _is_fixed_stack_access(first, second, family):
                yield at


def uses_shared_memory(code: bytes, target: str | None) -> bool:
    family = _family(target)
    if not _SHARED_START.search(code[3::4]):
        return False
    shift, between_lanes = (17, (61, 62, 63)) if family == 9 else (18, (53, 178, 179, 205))
    words = (first for _, first, _ in _instructions(code, family))
    return any(x >> 26 == _SHARED and x >> shift & 0xFF not in between_lanes for x in words)


def _family(target: str | None) -> int:
    return next((n for n in (10, 11, 12) if (target or "").startswith(f"gfx{n}")), 9)


def _instructions(code: bytes, family: int) -> Iterator[tuple[int, int, int]]:
    """The offset of each, and the two words from there."""
    words, at = [word for (word,) in iter_unpack("<I", code[: len(code) & ~3])], 0
    while at + 1 < len(words):
        yield 4 * at, words[at], words[at + 1]
        at += _length(words[at], family)


def _is_fixed_stack_access(first: int, second: int, family: int) -> bool:
    if family == 12:
        return first >> 24 == _SCRATCH_OF_GFX12 and not second >> 17 & 1
    if first >> 26 == _BUFFER:
        # Neither an offset nor an index comes from a vector register.
        return family < 11 and not first >> 12 & 3 and bool(first >> 18 & 0x7F)
    if first >> 26 != _FLAT:
        return False
    if family == 11:
        return first >> 16 & 3 == 1 and not second >> 23 & 1
    return first >> 14 & 3 == 1 and not first >> 13 & 1


def _length(word: int, family: int) -> int:
    """In words. A literal that this overlooks is taken for a short instruction, at worst."""
    if word >> 30 == 3:
        return 3 if family == 12 and word >> 24 in _LONG_IN_GFX12 else 2
    if not word >> 31:
        return 1 + (word & 0x1FF in _SECOND_WORD)
    has_sources = word >> 28 != 0xB or word >> 23 in (0x17D, 0x17E)
    return 1 + (has_sources and _LITERAL in (word & 0xFF, word >> 8 & 0xFF))
