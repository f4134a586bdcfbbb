"""Readers of compressed streams, where a library has none that stops or goes on as needed."""

import io
from typing import Any

from gpuobj.binary.region import Region
from gpuobj.model.errors import MalformedError

LARGEST_WINDOW = 1 << 30
"""The offload bundler's is its whole input, up to 2^27 bytes; xz -9 needs 65 MiB."""
_INPUT_STEP = 1 << 17
_ZIP_LZMA_HEADER = 9


class RegionFile(io.RawIOBase):
    """A region as a read-only file, for libraries that want one."""

    def __init__(self, region: Region) -> None:
        self._region = region
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        position = (0, self._position, self._region.size)[whence] + offset
        if position < 0:
            raise OSError("seek before the start")
        self._position = position
        return position

    def read(self, size: int | None = -1) -> bytes:
        wanted = self._region.size if size is None or size < 0 else size
        data = self._region.peek(self._position, wanted)
        self._position += len(data)
        return data

    def readinto(self, buffer: Any) -> int:
        data = self.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)


class Inflater:
    def __init__(self, source: RegionFile, window_bits: int) -> None:
        from zlib_ng import zlib_ng

        self._source = source
        self.state = zlib_ng.decompressobj(window_bits)

    def read(self, size: int) -> bytes:
        parts = []
        while size and not self.state.eof:
            data = self.state.unconsumed_tail or self._source.read(min(size, _INPUT_STEP))
            part = self.state.decompress(data, size)
            if not part and not data:
                raise EOFError
            parts.append(part)
            size -= len(part)
        return b"".join(parts)


class XzReader:
    """`lzma.LZMAFile` takes the NULs that may stand between two streams for the end of all."""

    def __init__(self, stream: Region) -> None:
        self._stream = stream
        self._position = 0
        self._state = self._start()

    def _start(self) -> Any:
        import lzma

        return lzma.LZMADecompressor(lzma.FORMAT_XZ, LARGEST_WINDOW)

    def _has_more(self) -> bool:
        if self._state.eof:
            start = self._stream.skip_zeros(self._position - len(self._state.unused_data))
            if start == self._stream.size:
                return False
            self._position, self._state = start, self._start()
        return True

    def read(self, size: int) -> bytes:
        parts = []
        while size and self._has_more():
            data = b""
            if self._state.needs_input:
                if not (data := self._stream.peek(self._position, max(256, min(size, 1 << 13)))):
                    raise EOFError
                self._position += len(data)
            parts.append(self._state.decompress(data, size))
            size -= len(parts[-1])
        return b"".join(parts)


class ZipLzmaReader(XzReader):
    """A zip member's LZMA stream. It need not mark its end, so the declared size ends it."""

    def __init__(self, stream: Region, size: int) -> None:
        super().__init__(stream)
        self._position, self._left = _ZIP_LZMA_HEADER, size

    def _start(self) -> Any:
        import lzma

        header = self._stream.read(0, _ZIP_LZMA_HEADER, "the lzma stream")
        if header[2:4] != b"\5\0":
            raise MalformedError("the lzma stream has an invalid header")
        state = lzma.LZMADecompressor(lzma.FORMAT_ALONE, LARGEST_WINDOW)
        state.decompress(header[4:] + b"\xff" * 8)
        return state

    def _has_more(self) -> bool:
        return not self._state.eof

    def read(self, size: int) -> bytes:
        data = super().read(min(size, self._left))
        self._left -= len(data)
        return data
