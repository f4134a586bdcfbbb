"""SquashFS 4, the file system of SIF images, AppImages and snaps."""

from collections.abc import Iterator
from struct import Struct as Layout

from gpuobj.binary.blocks import Block, Blocks, Tail, decode_block
from gpuobj.binary.codecs import Codec
from gpuobj.binary.region import Region
from gpuobj.formats.archives.conda_cache import CondaCache
from gpuobj.formats.archives.members import cut_short, member_name
from gpuobj.formats.archives.tar import Entry
from gpuobj.formats.base import Child, Context, Observation
from gpuobj.model.errors import MalformedError, UnsupportedError
from gpuobj.model.limitations import Limitation, failure
from gpuobj.model.limits import MIB, Limits, check_expansion

_SUPERBLOCK = Layout("<12xI4xH6xH2xQQ16xQQQ8x")
_CODECS: dict[int, Codec] = {1: "zlib", 3: "lzo", 4: "xz", 5: "lz4", 6: "zstd"}
_METADATA_BLOCK, _PLAIN_METADATA, _PLAIN_DATA = 8192, 0x8000, 1 << 24
_SMALLEST_BLOCK, _NO_FRAGMENT, _FRAGMENTS_IN_A_BLOCK = 4096, 0xFFFFFFFF, 512
_FOLDER, _FILE, _LARGE_FOLDER, _LARGE_FILE = 1, 2, 8, 9
_INODE = Layout("<H14x")
_FOLDERS = {_FOLDER: Layout("<I4xHH4x"), _LARGE_FOLDER: Layout("<4xII6xH4x")}
_FILES = {_FILE: Layout("<IIII"), _LARGE_FILE: Layout("<QQ12xII4x")}
_RUN, _ENTRY, _FRAGMENT = Layout("<II4x"), Layout("<H2xHH"), Layout("<QI4x")
_WORD, _POINTER, _HEADER = Layout("<I"), Layout("<Q"), Layout("<H")
_LISTING_SLACK = 3


class _Metadata:
    """Reads on from a place in a table, across its blocks."""

    def __init__(self, image: "_Image", block: int, place: int) -> None:
        self._image = image
        self._data, self._next = image.metadata_block(block)
        self._place = place

    def read(self, size: int) -> bytes:
        self._image.spend(size)
        pieces = []
        while size > len(self._data) - self._place:
            pieces.append(self._data[self._place :])
            size -= len(pieces[-1])
            (self._data, self._next), self._place = self._image.metadata_block(self._next), 0
        self._place += size
        return b"".join([*pieces, self._data[self._place - size : self._place]])

    def unpack(self, layout: Layout) -> tuple[int, ...]:
        return layout.unpack(self.read(layout.size))


class _Image:
    def __init__(self, region: Region, limits: Limits) -> None:
        fields = region.unpack(_SUPERBLOCK, 0, "the SquashFS superblock")
        self._block_size, codec, major, self.root, self.used, *tables = fields
        self._inodes, self._listings, self._fragments = tables
        if major != 4 or codec not in _CODECS:
            raise UnsupportedError(
                f"this is SquashFS {major} with codec {codec}, which gpuobj does not open;"
                " unpack it with `unsquashfs` first"
            )
        if not _SMALLEST_BLOCK <= self._block_size <= MIB:
            raise MalformedError(f"the SquashFS blocks claim {self._block_size:,} bytes")
        self._region, self._limits, self._codec, self._spent = region, limits, _CODECS[codec], 0

    def spend(self, size: int) -> None:
        """Records may point at each other, so that a small image would be read without end."""
        self._spent += size
        # A byte of a table takes some tens in memory.
        check_expansion(self._limits, self._region.size, 64 * self._spent)

    def metadata_block(self, offset: int) -> tuple[bytes, int]:
        (header,) = self._region.unpack(_HEADER, offset, "a SquashFS table")
        stored = self._region.read(offset + 2, header & ~_PLAIN_METADATA, "a SquashFS table")
        is_plain = header & _PLAIN_METADATA
        data = stored if is_plain else decode_block(self._codec, stored, _METADATA_BLOCK)
        if not data:
            raise MalformedError(f"the SquashFS table has an empty block at offset {offset:,}")
        return data, offset + 2 + len(stored)

    def _inode(self, reference: int, layouts: dict[int, Layout]) -> tuple[int, _Metadata]:
        table = _Metadata(self, self._inodes + (reference >> 16), reference & 0xFFFF)
        (kind,) = table.unpack(_INODE)
        if kind not in layouts:
            raise MalformedError(f"a SquashFS inode has type {kind}, unlike its entry")
        return kind, table

    def listing(self, reference: int) -> Iterator[tuple[bytes, int, int]]:
        """The name, type and inode of each entry of a folder."""
        kind, inode = self._inode(reference, _FOLDERS)
        first, second, place = inode.unpack(_FOLDERS[kind])
        block, left = (first, second) if kind == _FOLDER else (second, first)
        if (left := left - _LISTING_SLACK) <= 0:
            return
        table = _Metadata(self, self._listings + block, place)
        while left > 0:
            more, inode_block = table.unpack(_RUN)
            left -= _RUN.size
            for _ in range(more + 1):
                place, kind, length = table.unpack(_ENTRY)
                left -= _ENTRY.size + length + 1
                yield table.read(length + 1), kind, inode_block << 16 | place

    def file(self, reference: int) -> Blocks:
        kind, inode = self._inode(reference, _FILES)
        if kind == _FILE:
            start, fragment, place, size = inode.unpack(_FILES[kind])
        else:
            start, size, fragment, place = inode.unpack(_FILES[kind])
        has_tail = fragment != _NO_FRAGMENT
        count = size // self._block_size if has_tail else -(-size // self._block_size)
        blocks = [_block(word) for (word,) in _WORD.iter_unpack(inode.read(count * _WORD.size))]
        tail = self._tail(fragment, place) if has_tail else None
        return Blocks(self._codec, self._block_size, size, start, blocks, tail)

    def _tail(self, fragment: int, place: int) -> Tail:
        block, number = divmod(fragment, _FRAGMENTS_IN_A_BLOCK)
        at = self._fragments + block * _POINTER.size
        (offset,) = self._region.unpack(_POINTER, at, "the SquashFS table of fragments")
        start, word = _Metadata(self, offset, number * _FRAGMENT.size).unpack(_FRAGMENT)
        return Tail(start, _block(word), place)


def _block(word: int) -> Block:
    return Block(word & (_PLAIN_DATA - 1), not word & _PLAIN_DATA)


def read_squashfs(region: Region, context: Context) -> Iterator[Observation]:
    image = _Image(region, context.limits)
    if image.used > region.size:
        yield cut_short("SquashFS", f"after {region.size:,} of its {image.used:,} bytes")
    elif not any(region.peek(max(0, image.used - 2 * _POINTER.size), 2 * _POINTER.size)):
        # An image ends with the place of a table.
        yield cut_short("SquashFS", "and ends in zeros")
    files: list[tuple[str, int]] = []
    yield from _walk(image, files, context.limits)
    cache = CondaCache([Entry(name, "file", "", 0, 0, 0) for name, _ in files])
    # Hard links share an inode, and go by their first name.
    names: dict[int, list[str]] = {}
    for name, inode in files:
        if not cache.holds(name):
            names.setdefault(inode, []).append(name)
    for inode, (name, *links) in names.items():
        try:
            blocks = image.file(inode)
        except MalformedError as error:
            yield Child("member", 0, 0, name=name, limitations=[failure(error)])
            continue
        offset = blocks.offset if blocks.blocks else 0
        yield Child("member", offset, blocks.stored_size, name=name, blocks=blocks, links=links)


def _walk(image: _Image, files: list[tuple[str, int]], limits: Limits) -> Iterator[Limitation]:
    """Fills `files`. A damaged folder costs only what is in it."""
    folders, seen, count = [(b"", image.root)], {image.root}, 0
    while folders:
        path, reference = folders.pop()
        inner = []
        try:
            for name, kind, inode in image.listing(reference):
                count += 1
                limits.check("entries", count, "SquashFS entries")
                shown = member_name(path + name)
                if kind in _FILES:
                    files.append((shown, inode))
                elif kind in _FOLDERS and inode not in seen:
                    seen.add(inode)
                    inner.append((path + name + b"/", inode))
        except MalformedError as error:
            yield failure(error)
        folders += reversed(inner)
