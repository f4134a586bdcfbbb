"""Compressed offload bundles: a short header, then one stream that decodes to a plain bundle."""

from struct import Struct as Layout

from gpuobj.binary.codecs import Codec, Encoding, zlib_stream_size, zstd_frame_sizes
from gpuobj.binary.region import Region
from gpuobj.formats.amd.bundle import BUNDLE, read_bundle
from gpuobj.formats.base import Child, ContainerFormat, Context
from gpuobj.model.errors import MalformedError, UnsupportedError
from gpuobj.model.limitations import limitation
from gpuobj.model.limits import Limits, check_expansion
from gpuobj.model.report import Producer

_MAGIC = b"CCOB"
_START = Layout("<4xHH")
# The total size (not in version 1), the decoded size and the hash.
_HEADERS = {1: Layout("<8xI8s"), 2: Layout("<8xII8s"), 3: Layout("<8xQQ8s")}
_CODECS: dict[int, Codec] = {0: "zlib", 1: "zstd"}
_HEADER_NAME = "the compressed bundle's header"


def _frame(region: Region, offset: int, context: Context) -> Child:
    version, method = region.unpack(_START, offset, _HEADER_NAME)
    if version not in _HEADERS:
        raise UnsupportedError(f"the compressed bundle has version {version}; gpuobj reads 1 to 3")
    layout = _HEADERS[version]
    *total, decoded_size, md5_prefix = region.unpack(layout, offset, _HEADER_NAME)
    codec = _CODECS.get(method, "unsupported")
    encoding = Encoding(codec, method, decoded_size, md5_prefix=md5_prefix)
    start, limitations = offset + layout.size, []
    if total:
        size = total[0] - layout.size
        if size < 0:
            raise MalformedError(
                f"the compressed bundle's total size of {total[0]} is less than its header's"
            )
        region.require(offset, total[0], "the compressed bundle")
    elif (size := _stream_size(region.rest(start), codec, decoded_size, context.limits)) is None:
        following = region.find(_MAGIC, start)
        rest = region.sub(start, (region.size if following < 0 else following) - start, "the rest")
        size = _before_plain_bundle(rest)
        message = "the stream cannot be followed, so it is taken to end at the next bundle, if any"
        limitations.append(limitation("boundary-uncertain", message))
    header = region.location(offset, layout.size)
    child = Child("hip-bundle", start, size, header, encoding, limitations=limitations)
    child.producer = Producer(ccob_version=version)
    return child


def _before_plain_bundle(rest: Region) -> int:
    """A magic near the start is the stream's own content, which a codec may leave as it is."""
    plain = rest.find(BUNDLE.magic, len(BUNDLE.magic))
    return rest.size if plain < 0 else plain


def _stream_size(stored: Region, codec: Codec, decoded_size: int, limits: Limits) -> int | None:
    """Version 1 has no total, and `CCOB` can occur inside a stream, so the stream is followed."""
    try:
        if codec == "zstd":
            return zstd_frame_sizes(stored)[0]
        if codec == "zlib":
            limits.check("container_bytes", decoded_size, "decoded bytes")
            limits.check("total_bytes", decoded_size, "decoded bytes")
            check_expansion(limits, stored.size, decoded_size)
            return zlib_stream_size(stored, decoded_size)
    except MalformedError:
        pass  # Decoding it reports the fault.
    return None


CCOB = ContainerFormat("hip-bundle", "hip-bundle", _MAGIC, _frame, read_bundle, holds=BUNDLE.holds)
