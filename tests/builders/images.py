"""SquashFS, SIF, cpio and RPM, with flat folders. The real tools' output is tested beside these."""

import struct
import zlib

from tests.builders.archives import stream
from tests.builders.common import pad

BLOCK = 4096


def _metadata(data):
    assert len(data) <= 8192
    return struct.pack("<H", len(data) | 0x8000) + data


def squashfs(files, *, sizes=None):
    """Whole blocks are compressed, and the tails share one. `sizes` overstates some, with holes."""
    body, shared, inodes, listing = b"", b"", b"", b""
    for name, data in files.items():
        whole = len(data) - len(data) % BLOCK
        blocks = [zlib.compress(data[at : at + BLOCK]) for at in range(0, whole, BLOCK)]
        size = (sizes or {}).get(name, len(data))
        words = [*map(len, blocks), *[0] * min(1000, size // BLOCK - len(blocks))]
        listing += (
            struct.pack("<IIIHhHH", 0, 0, 1, len(inodes), 0, 2, len(name) - 1) + name.encode()
        )
        inodes += struct.pack("<H14xQQ12xII4x", 9, 96 + len(body), size, 0, len(shared))
        inodes += struct.pack(f"<{len(words)}I", *words)
        body, shared = body + b"".join(blocks), shared + data[whole:]
    root = len(inodes)
    inodes += struct.pack("<H14xI4xHH4x", 1, 0, len(listing) + 3, 0)
    fragment = struct.pack("<QI4x", 96 + len(body), len(shared) | 1 << 24)
    body, starts = body + shared, []
    for table in (inodes, listing, fragment):
        starts.append(96 + len(body))
        body += _metadata(table)
    body += struct.pack("<Q", starts[2])
    tables = starts[0], starts[1], 88 + len(body)
    fields = b"hsqs", BLOCK, 1, 4, root, 96 + len(body), *tables
    return struct.pack("<4s8xI4xH6xH2xQQ16xQQQ8x", *fields) + body


def sif(*partitions):
    """Each is its bytes, its file system and its role."""
    offset, table = 128 + 585 * len(partitions), b""
    for number, (data, file_system, role) in enumerate(partitions, 1):
        fields = 0x4004, 1, number, offset, len(data), file_system, role
        table += struct.pack("<iBI8xqq168xii376x", *fields)
        offset += len(data)
    head = struct.pack("<32x10s46xqq24x", b"SIF_MAGIC", len(partitions), 128)
    return head + table + b"".join(each[0] for each in partitions)


def cpio(files):
    out = b""
    for name, data in (*files.items(), ("TRAILER!!!", b"")):
        fields = [0, 0o100644, 0, 0, 1, 0, len(data), 0, 0, 0, 0, len(name) + 1, 0]
        head = b"070701" + b"".join(b"%08x" % each for each in fields)
        out += pad(head + name.encode() + b"\0", 4) + pad(data, 4)
    return out


_RPM_LEAD, _RPM_HEADER = b"\xed\xab\xee\xdb".ljust(96, b"\0"), b"\x8e\xad\xe8\x01" + bytes(4)


def rpm(files, codec="gzip"):
    return _RPM_LEAD + (_RPM_HEADER + bytes(8)) * 2 + stream(cpio(files), codec)


def large_rpm(files):
    """The form for a package with a file over 4 GB. Each file is its name, mode, inode and bytes.

    Of the names of one inode, only the last is followed by the bytes.
    """
    names, modes, inodes, contents = zip(*files, strict=True)
    count, entries, data = len(files), b"", b""
    for tag, kind, value in (
        (5008, 5, struct.pack(f">{count}Q", *map(len, contents))),
        (1096, 4, struct.pack(f">{count}I", *inodes)),
        (1116, 4, bytes(4 * count)),
        (1030, 3, struct.pack(f">{count}H", *modes)),
        (1117, 8, b"".join(each.encode() + b"\0" for each in names)),
        (1118, 8, b"/\0"),
    ):
        entries += struct.pack(">IIII", tag, kind, len(data), 1 if tag == 1118 else count)
        data += value
    payload = b"".join(
        pad(b"07070X%08x" % at, 4) + pad(each * (inodes[at] not in inodes[at + 1 :]), 4)
        for at, each in enumerate(contents)
    )
    header = _RPM_HEADER + struct.pack(">II", len(entries) // 16, len(data)) + entries + data
    return _RPM_LEAD + _RPM_HEADER + bytes(8) + header + stream(payload + cpio({}), "zstd")
