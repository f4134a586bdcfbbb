"""Rewrites members of a wheel, and their lines in its RECORD."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from zipfile import ZIP_DEFLATED, ZIP_STORED

from zlib_ng import zlib_ng

from gpuobj.binary.codecs import Encoding, decode_chunks
from gpuobj.binary.region import Region
from gpuobj.binary.splice import CHUNK
from gpuobj.formats.archives.zip import ZIP
from gpuobj.formats.archives.zip_writer import Stored, Zip, open_zip, with_member_before, write_zip
from gpuobj.formats.base import Child
from gpuobj.formats.cut_record import LARGEST_RECORD, Step, list_beside, list_with, package_of_list
from gpuobj.formats.rewriting import children_of
from gpuobj.model.errors import MalformedError, UnsupportedError, naming
from gpuobj.model.paths import NestedPath
from gpuobj.packages.wheel_record import Stamp, WheelRecord, listed_path, stamp_of
from gpuobj.rewrite.changes import RequestedChanges, require_same, with_ids
from gpuobj.rewrite.replacing import crc32_of
from gpuobj.rewrite.resources import RewriteResources

RECORD = re.compile(r"[^/]+\.dist-info/RECORD")
SIGNATURE = re.compile(r"[^/]+\.dist-info/RECORD\.(jws|p7s)")
_LEVEL, _BEST_LEVEL = 6, 9
_BLOCK, _WINDOW = 8 * CHUNK, 1 << 15

MemberRewriter = Callable[[Region, str], Region]
"""Takes a member's bytes and id, and returns those very bytes if it changes nothing."""


def rewrite_wheel(
    wheel: Region,
    wheel_id: str | None,
    changes: RequestedChanges,
    shared: RewriteResources,
    rewrite: MemberRewriter,
    steps: Callable[[], list[Step]],
) -> Region:
    children = children_of(ZIP.read(wheel, shared.context))
    records = [each for each in children if RECORD.fullmatch(each.name or "")]
    if len(records) != 1:
        raise UnsupportedError("it is not a wheel, which has one RECORD")
    old = open_zip(wheel)
    if not {child.offset for child in children} <= old.members.keys():
        raise MalformedError("the zip directory can be read in two ways")
    replaced: dict[int, Stored | None] = {}
    stamps: dict[str, Stamp | None] = {}
    for member_id, child in with_ids(wheel_id, children):
        name = old.members[child.offset].info.filename
        if SIGNATURE.fullmatch(name) or member_id in changes.deleted:
            replaced[child.offset] = stamps[name] = None
        elif changes.concern(member_id):
            with shared.scoped_buffers() as buffers:
                contents = buffers.decoded(child.encoding, _stored(wheel, child))
                if (new := rewrite(contents, member_id)) is not contents:
                    replaced[child.offset] = _packed(new, child, shared)
                    stamps[name] = stamp_of(new.chunks(CHUNK))
    if not any(stamps.values()) and not changes.deleted:
        return wheel
    list_name = list_beside(old.members[records[0].offset].info.filename)
    listed = next((c for c in children if old.members[c.offset].info.filename == list_name), None)
    if cuts := _new_cut_list(wheel, listed, steps(), shared):
        stored, stamps[list_name] = _packed(Region.of(cuts), records[0], shared), stamp_of([cuts])
        if listed:
            replaced[listed.offset] = stored
        else:
            old = with_member_before(old, records[0].offset, list_name, stored)
    untouched = {
        old.members[child.offset].info.filename: child
        for child in children
        if child.offset not in replaced and child is not records[0]
    }
    text = _new_record(wheel, records[0], stamps, untouched, shared)
    replaced[records[0].offset] = _packed(Region.of(text), records[0], shared)
    new = write_zip(old, replaced)
    require_same(_differences(old, replaced, new, shared))
    return new


def _stored(wheel: Region, member: Child) -> Region:
    return wheel.sub(member.offset, member.size, "a member")


def _new_cut_list(
    wheel: Region, old: Child | None, steps: list[Step], shared: RewriteResources
) -> bytes | None:
    if not steps or (old and old.decoded_size > LARGEST_RECORD):
        return None
    data = b"".join(_checked_chunks(wheel, old, shared)) if old else None
    return list_with(data, steps)


def _new_record(
    wheel: Region,
    record: Child,
    stamps: dict[str, Stamp | None],
    untouched: dict[str, Child],
    shared: RewriteResources,
) -> bytes:
    """Also fills in the hashes that the builder left out, for which `wheel` refuses a wheel."""
    shared.limits.check(
        "object_bytes", (record.encoding and record.encoding.decoded_size) or 0, "bytes of RECORD"
    )
    table = WheelRecord(b"".join(_checked_chunks(wheel, record, shared)))
    for name, member in untouched.items():
        if listed_path(name) in table.paths() and not table.claim(name):
            stamps[name] = stamp_of(_checked_chunks(wheel, member, shared))
    for name, stamp in stamps.items():
        if package_of_list(NestedPath(name)):
            table.enter(name)
        table.restamp(name, stamp)
    return table.encoded()


def _packed(contents: Region, old: Child, shared: RewriteResources) -> Stored:
    crc = crc32_of(contents.chunks(CHUNK))
    if old.encoding is None or old.encoding.codec == "none":
        return Stored(shared.stash(contents.chunks(_BLOCK)), ZIP_STORED, crc, contents.size)
    # A small cut saves less than the builder's compressor may be ahead of the quick level.
    for level in (_LEVEL, _BEST_LEVEL):
        starts = range(0, contents.size or 1, _BLOCK)
        data = shared.stash(shared.map(partial(_deflated, contents, level), starts))
        if data.size < old.size:
            break
    return Stored(data, ZIP_DEFLATED, crc, contents.size)


def _deflated(contents: Region, level: int, start: int) -> bytes:
    """One block of a stream. Primed with what precedes it, it needs no other block's result."""
    before = contents.peek(max(0, start - _WINDOW), min(start, _WINDOW))
    stream = zlib_ng.compressobj(level, wbits=-15, zdict=before)
    end = zlib_ng.Z_FINISH if start + _BLOCK >= contents.size else zlib_ng.Z_SYNC_FLUSH
    return stream.compress(contents.peek(start, _BLOCK)) + stream.flush(end)


def _differences(
    old: Zip, replaced: dict[int, Stored | None], new: Region, shared: RewriteResources
) -> Iterator[str]:
    """Decodes every member, so that damage which the walk had no reason to meet is found too."""
    expected = [
        (info.filename, info.external_attr, stored.crc32, stored.decoded_size)
        for start, (info, was) in old.members.items()
        if (stored := replaced.get(start, was))
    ]
    infos = [member.info for member in open_zip(new).members.values()]
    if expected != [(i.filename, i.external_attr, i.CRC, i.file_size) for i in infos]:
        yield "the wheel lists other members"
    members = children_of(ZIP.read(new, shared.context))
    list(shared.map(lambda member: sum(map(len, _checked_chunks(new, member, shared))), members))


def _checked_chunks(wheel: Region, member: Child, shared: RewriteResources) -> Iterator[bytes]:
    encoding, crc, size = member.encoding or Encoding("none"), 0, 0
    with naming(member.name):
        shared.limits.check("container_bytes", encoding.decoded_size or 0, "decoded bytes")
        for chunk in decode_chunks(encoding, _stored(wheel, member)):
            shared.tick()
            crc, size = zlib_ng.crc32(chunk, crc), size + len(chunk)
            if size > (encoding.decoded_size or 0):
                break
            yield chunk
        if (crc, size) != (encoding.crc32, encoding.decoded_size):
            raise MalformedError("its bytes do not match their size and CRC-32")
