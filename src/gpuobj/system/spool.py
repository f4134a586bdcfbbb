"""Bytes that arrive as a stream and are needed by range: in memory, or in a temporary file."""

import os
from contextlib import ExitStack, suppress

from gpuobj.binary.region import Region, is_blank
from gpuobj.model.errors import ShortageError
from gpuobj.system.files import FileIdentity, FileStore

_IN_MEMORY = 32 << 20


class Spool:
    """`resources` removes the file. Only a `shared` one keeps its name, for workers to open."""

    def __init__(self, resources: ExitStack, *, shared: bool) -> None:
        self._resources = resources
        self._shared = shared
        self._chunks: list[bytes] = []
        self._file: tuple[int, str] | None = None
        self.size = 0

    def write(self, chunk: bytes) -> None:
        self._chunks.append(chunk)
        if self._file or self.size + len(chunk) > _IN_MEMORY:
            try:
                self._flush()
            except OSError as error:
                raise ShortageError(
                    f"cannot write a temporary file ({error.strerror or error});"
                    " free some space, or set TMPDIR"
                ) from error
        self.size += len(chunk)

    def _flush(self) -> None:
        if self._file is None:
            self._file = self._create()
        for chunk in self._chunks:
            # A hole takes no room on the disk. The last byte is written, to set the file's size.
            hole = len(chunk) - 1 if is_blank(chunk) else 0
            os.lseek(self._file[0], hole, os.SEEK_CUR)
            rest = memoryview(chunk)[hole:]
            while rest:
                rest = rest[os.write(self._file[0], rest) :]
        self._chunks.clear()

    def _create(self) -> tuple[int, str]:
        import tempfile

        if self._shared:
            descriptor, path = tempfile.mkstemp(prefix="gpuobj-")
            self._resources.callback(_remove, path)
            self._resources.callback(os.close, descriptor)
            return descriptor, path
        # The system removes this kind even if the process is killed, as workers are.
        file = self._resources.enter_context(tempfile.TemporaryFile(prefix="gpuobj-"))  # noqa: SIM115
        return file.fileno(), ""

    def region(self, space: str | None) -> Region:
        if self._file is None:
            data = b"".join(self._chunks)
            self._chunks.clear()
            return Region.of(data, space)
        descriptor, path = self._file
        store = FileStore(path, FileIdentity.of(os.fstat(descriptor)), os.dup(descriptor))
        self._resources.callback(store.close)
        return store.region().as_space(space)


def _remove(path: str) -> None:
    with suppress(OSError):
        os.unlink(path)
