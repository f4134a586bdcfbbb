"""The kernels of a report that is only printed, which would take most of the memory."""

from collections.abc import Iterator
from contextlib import ExitStack
from itertools import pairwise

import msgspec

from gpuobj.model.kernel import Kernel
from gpuobj.system.spool import Spool


class SpooledKernels:
    """They wait as JSON in a temporary file, since the objects come first in a report."""

    def __init__(self, resources: ExitStack) -> None:
        self._spool = Spool(resources, shared=False)
        self._ends = [0]

    def extend(self, kernels: list[Kernel]) -> None:
        items = msgspec.json.encode(kernels)[1:-1]
        self._spool.write(b"," + items if self._spool.size else items)
        self._ends.append(self._spool.size)

    def json(self) -> Iterator[bytes]:
        """It can be read once."""
        stored = self._spool.region(None)
        yield b"["
        yield from (stored.peek(start, end - start) for start, end in pairwise(self._ends))
        yield b"]"

    def __iter__(self) -> Iterator[Kernel]:
        return iter(msgspec.json.decode(b"".join(self.json()), type=list[Kernel]))
