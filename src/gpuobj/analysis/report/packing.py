"""A code object's kernels as compressed JSON, made in the worker that read them.

For a report that is only printed, sending millions of records between processes would take longer
than parsing them, and holding them would take most of the memory.
"""

from collections.abc import Iterator, Sequence

import msgspec
from lz4.block import compress, decompress
from msgspec import Struct

from gpuobj.binary.search import occurrences
from gpuobj.engine.nodes import FileInfo
from gpuobj.engine.reading import Reading
from gpuobj.engine.request import Visit
from gpuobj.model.kernel import Kernel, Representation
from gpuobj.system.demangle import is_mangled

_KERNELS_PER_PIECE = 256
# Within a JSON string the quotes would be escaped, so this can only be a kernel's field.
_NAME_KEY = b',"demangled_name":'
_NO_NAME = _NAME_KEY + b"null"


class PackedKernels(Struct):
    representation: Representation
    json: bytes
    names: Sequence[str | None]
    """Raw on the way from the worker; then the demangled names that the JSON still lacks."""

    def demangle(self, reading: Reading, file: FileInfo) -> None:
        raw = [name or "" for name in self.names]
        self.names = reading.demangled(raw, file)
        if any(new is None and is_mangled(old) for old, new in zip(raw, self.names, strict=True)):
            # Such a kernel gains a limitation too, which is the reading's to word.
            kernels = self.kernels()
            reading.demangle(kernels)
            self.json, self.names = compress(msgspec.json.encode(kernels)), ()

    def items(self) -> bytes:
        """The JSON of the kernels, without the brackets around them."""
        data: bytes = decompress(self.json)
        view, start, pieces = memoryview(data), 1, list[bytes | memoryview]()
        holes = occurrences(data, [_NO_NAME]) if any(self.names) else []
        for hole, name in zip(holes, self.names, strict=False):
            pieces += view[start : hole + len(_NAME_KEY)], msgspec.json.encode(name)
            start = hole + len(_NO_NAME)
        return b"".join([*pieces, view[start:-1]])

    def kernels(self) -> list[Kernel]:
        return msgspec.json.decode(b"[%b]" % self.items(), type=list[Kernel])


def pack_kernels(visit: Visit) -> list[PackedKernels] | None:
    """A probe for `Request(keeps_kernels=False)`."""
    starts = range(0, len(visit.kernels), _KERNELS_PER_PIECE)
    pieces = (visit.kernels[start : start + _KERNELS_PER_PIECE] for start in starts)
    return [
        PackedKernels(
            kernels[0].representation,
            compress(msgspec.json.encode(kernels)),
            [kernel.name for kernel in kernels],
        )
        for kernels in pieces
    ] or None


def json_list(packed: Sequence[PackedKernels]) -> Iterator[bytes]:
    yield b"["
    for number, each in enumerate(packed):
        yield from (b",", each.items()) if number else (each.items(),)
    yield b"]"
