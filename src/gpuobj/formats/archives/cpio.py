"""cpio archives, with headers of text. rpm has a form that leaves the names to its own header."""

import re
import stat
from binascii import unhexlify
from collections.abc import Iterator
from contextlib import suppress
from struct import Struct as Layout
from typing import NamedTuple

from msgspec import Struct

from gpuobj.binary.region import Region, align_up
from gpuobj.formats.archives.members import (
    LONGEST_NAME,
    cut_short,
    member_name,
    refuse_too_many,
    stored_member,
)
from gpuobj.formats.base import Context, Observation
from gpuobj.model.errors import MalformedError

_NEW = re.compile(rb"07070[12]([\dA-Fa-f]{104})")
_FIELDS = Layout(">4xI8xI4xI16xI4x")
_OLD = re.compile(rb"070707[0-7]{12}([0-7]{6})[0-7]{12}([0-7]{6})[0-7]{17}([0-7]{6})([0-7]{11})")
_NUMBERED = re.compile(rb"07070X([\dA-Fa-f]{8})")
_SHORTEST_NUMBERED, _SHORTEST_HEADER, _LONGEST_HEADER = 16, 76, 110
_END = b"TRAILER!!!"


class CpioFile(NamedTuple):
    name: bytes
    mode: int
    size: int
    """Of the bytes that are stored. Of several hard links, only one has any."""
    is_linked: bool


def is_cpio(region: Region) -> bool:
    head = region.head
    return head.startswith(b"07070") and bool(_NEW.match(head) or _OLD.match(head))


class CpioReader(Struct, frozen=True):
    numbered: tuple[CpioFile, ...] = ()

    def __call__(self, region: Region, context: Context) -> Iterator[Observation]:
        shortest = _SHORTEST_NUMBERED if self.numbered else _SHORTEST_HEADER
        refuse_too_many(region, self._ends(region), shortest, context.limits, "cpio members")
        offset = 0
        while region.holds(offset, len(_END)):
            file, start, alignment = self._header(region, offset)
            if file.name == _END:
                return
            if start > region.size:
                break
            if stat.S_ISREG(file.mode) and (file.size or not file.is_linked):
                header = region.location(offset, start - offset)
                yield stored_member(region, member_name(file.name), start, file.size, header)
            offset = align_up(start + file.size, alignment)
        yield cut_short("cpio", "without its end marker")

    def _ends(self, region: Region) -> Iterator[int]:
        offset = 0
        with suppress(MalformedError):
            while (found := self._header(region, offset))[0].name != _END:
                file, start, alignment = found
                yield (offset := align_up(start + file.size, alignment))

    def _header(self, region: Region, offset: int) -> tuple[CpioFile, int, int]:
        """Also where its bytes start, and their alignment."""
        head = region.peek(offset, _LONGEST_HEADER)
        if (match := _NUMBERED.match(head)) and int(match[1], 16) < len(self.numbered):
            return self.numbered[int(match[1], 16)], align_up(offset + match.end(), 4), 4
        if match := _NEW.match(head):
            mode, links, size, length = _FIELDS.unpack(unhexlify(match[1]))
        elif match := _OLD.match(head):
            mode, links, length, size = (int(each, 8) for each in match.groups())
        else:
            raise MalformedError(f"the cpio header at offset {offset:,} is corrupt or cut short")
        alignment = 4 if match.re is _NEW else 1
        name = region.read(offset + match.end(), min(length, LONGEST_NAME + 2), "a cpio name")
        start = align_up(offset + match.end() + length, alignment)
        return CpioFile(name.rstrip(b"\0"), mode, size, links > 1), start, alignment
