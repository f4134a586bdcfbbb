"""A code object's kernels as compressed JSON, made in the worker that read them.

For a report that is only printed, sending millions of records between processes would take longer
than parsing them, and holding them would take most of the memory.
"""

from collections.abc import Iterator, Sequence
from itertools import chain

import msgspec
from lz4.block import compress, decompress
from msgspec import Struct

from gpuobj.engine.demangle import Demangler, is_mangled
from gpuobj.engine.reading import Reading
from gpuobj.engine.request import Visit
from gpuobj.model.kernel import Kernel, Representation

_KERNELS_PER_PIECE = 256
# Within a JSON string the quotes would be escaped, so this can only be a kernel's field.
_NAME_KEY = b',"demangled_name":'
_NO_NAME = _NAME_KEY + b"null"


class PackedKernels(Struct):
    representation: Representation
    json: bytes
    names: Sequence[str | None]
    """Raw on the way from the worker; then the demangled names that the JSON still lacks."""

    def demangle(self, demangler: Demangler, reading: Reading) -> None:
        raw = [name or "" for name in self.names]
        self.names = demangler.demangle(raw)
        if any(new is None and is_mangled(old) for old, new in zip(raw, self.names, strict=True)):
            # Such a kernel gains a limitation too, which is the reading's to word.
            kernels = self.kernels()
            reading.demangle(kernels)
            self.json, self.names = compress(msgspec.json.encode(kernels)), ()

    def items(self) -> bytes:
        """The JSON of the kernels, without the brackets around them."""
        data: bytes = decompress(self.json)[1:-1]
        if not any(self.names):
            return data
        first, *rest = data.split(_NO_NAME)
        fields = (_NAME_KEY + msgspec.json.encode(name) for name in self.names)
        return b"".join([first, *chain.from_iterable(zip(fields, rest, strict=True))])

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
