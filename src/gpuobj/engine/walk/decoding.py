"""Decoding under the limits: refused before anything is allocated, and checked afterwards."""

from collections.abc import Callable
from contextlib import ExitStack

from gpuobj.binary.codecs import Encoding, decode_chunks, decode_whole
from gpuobj.binary.region import Region
from gpuobj.engine.walk.bombs import is_unusual, trial_sizes
from gpuobj.model.errors import CapacityError, MalformedError
from gpuobj.model.limits import FREE_EXPANSION, MIB, Limits, check_expansion
from gpuobj.system.spool import Spool


class Budget:
    """The decoded bytes that one input may still cost. Every visit is charged, aliased or not."""

    def __init__(self, left: int, name: str) -> None:
        self.left = left
        self.name = name
        """The limit that sets it, as a user would raise it."""

    @classmethod
    def for_input(cls, size: int, limits: Limits) -> "Budget":
        by_expansion = FREE_EXPANSION + limits.expansion * size
        if by_expansion < limits.total_bytes:
            return cls(by_expansion, f"expansion={limits.expansion}")
        return cls(limits.total_bytes, f"total_bytes={limits.total_bytes}")

    def charge(self, size: int) -> None:
        if size > self.left:
            raise CapacityError(f"the input's decoded bytes in all exceed the limit {self.name}")
        self.left -= size


class Decoder:
    def __init__(
        self, limits: Limits, budget: Budget, tick: Callable[[], None], *, shared: bool
    ) -> None:
        self._limits = limits
        self._budget = budget
        self._tick = tick
        self._shared = shared

    def check(self, size: int, stored: Region, limit: str) -> None:
        self._limits.check(limit, size, "decoded bytes")
        check_expansion(self._limits, stored.size, size)

    def admit(self, size: int, stored: Region, limit: str) -> None:
        """Check the size against the limits, and charge it to the input."""
        self.check(size, stored, limit)
        self._budget.charge(size)

    def code(self, encoding: Encoding | None, stored: Region, space: str) -> Region:
        """A code object's bytes: in memory if they were compressed."""
        if encoding is None or encoding.codec == "none":
            self.admit(stored.size, stored, "object_bytes")
            return stored.as_space(space)
        size = encoding.decoded_size
        if size is None:
            chunks: list[bytes] = []
            self._stream(encoding, stored, "object_bytes", chunks.append)
            return Region.of(b"".join(chunks), space)
        if encoding.codec != "unsupported":
            self.admit(size, stored, "object_bytes")
        data = decode_whole(encoding, stored, size)
        _check_size(encoding, len(data))
        return Region.of(data, space)

    def container(
        self, encoding: Encoding | None, stored: Region, space: str, resources: ExitStack
    ) -> tuple[Region, MalformedError | None]:
        """A container's bytes, and what is wrong with them. A broken stream gives its start."""
        if encoding is None:
            return stored.as_space(space), None
        spool = None if encoding.codec == "none" else Spool(resources, shared=self._shared)
        fault = None
        try:
            self._stream(encoding, stored, "container_bytes", spool.write if spool else len)
        except MalformedError as error:
            if spool and not spool.size:
                raise
            fault = error
        return (spool.region(space) if spool else stored.as_space(space)), fault

    def _stream(
        self, encoding: Encoding, stored: Region, limit: str, write: Callable[[bytes], object]
    ) -> None:
        declared = encoding.decoded_size
        if declared is not None and encoding.codec != "unsupported":
            self.admit(declared, stored, limit)
        checksums = _Checksums(encoding)
        size, measured = 0, declared is not None
        for chunk in decode_chunks(encoding, stored):
            self._tick()
            size += len(chunk)
            if not measured and is_unusual(stored.size, size):
                measured = True
                for later in trial_sizes(encoding, stored, self._limits):
                    self._tick()
                    self.check(later, stored, limit)
            if declared is None:
                self.check(size, stored, limit)
                self._budget.charge(len(chunk))
            elif size > declared:
                write(chunk[: len(chunk) - (size - declared)])
                break
            checksums.update(chunk)
            write(chunk)
        _check_size(encoding, size)
        checksums.verify()


def _check_size(encoding: Encoding, size: int) -> None:
    declared = encoding.decoded_size
    if declared is not None and size > declared:
        raise MalformedError(f"the {encoding.codec} stream holds more than its {declared:,} bytes")
    if declared is not None and size < declared:
        raise MalformedError(
            f"the {encoding.codec} stream is truncated: it gives {size:,} of {declared:,} bytes"
        )


class _Checksums:
    def __init__(self, encoding: Encoding) -> None:
        self._encoding = encoding
        self._crc = 0
        if encoding.md5_prefix is not None:
            import hashlib

            self._md5 = hashlib.md5(usedforsecurity=False)

    def update(self, chunk: bytes) -> None:
        if self._encoding.md5_prefix is not None:
            self._md5.update(chunk)
        if self._encoding.crc32 is not None:
            from zlib_ng.zlib_ng import crc32

            self._crc = crc32(chunk, self._crc)

    def verify(self) -> None:
        prefix = self._encoding.md5_prefix
        if prefix is not None and not self._md5.digest().startswith(prefix):
            raise MalformedError("the decoded bytes do not match the hash in the header")
        if self._encoding.crc32 not in (None, self._crc):
            raise MalformedError("the decoded bytes do not match their CRC-32")


def sha256_of(region: Region, tick: Callable[[], None] = lambda: None) -> str:
    import hashlib

    digest = hashlib.sha256()
    if region.size <= 256 * MIB and region.is_in_memory:
        digest.update(region.read_all())
    else:
        for chunk in region.chunks(MIB):
            tick()
            digest.update(chunk)
    return digest.hexdigest()
