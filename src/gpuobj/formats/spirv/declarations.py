"""What a SPIR-V module declares before its types: capabilities, entry points and their modes."""

from collections.abc import Iterator
from struct import unpack
from typing import NamedTuple

from gpuobj.binary.region import Region, text_of
from gpuobj.formats.spirv.capabilities import NAMES
from gpuobj.formats.spirv.reader import HEADER_BYTES, MAGIC
from gpuobj.model.errors import MalformedError, UnsupportedError
from gpuobj.model.limits import Limits, RecordBudget

_ENTRY_POINT, _MODE, _CAPABILITY = 15, 16, 17
# Also extensions, imports, the memory model and modes that go by id.
_DECLARATIONS = (_ENTRY_POINT, _MODE, _CAPABILITY, 10, 11, 14, 331)
_LOCAL_SIZE, _SUB_GROUP_SIZE = 17, 35
_KERNEL_MODEL = 6
_FIRST_READ = 1 << 12


class EntryPoint(NamedTuple):
    name: str
    function: int
    is_kernel: bool
    """Of OpenCL or SYCL, as opposed to a shader."""
    offset: int
    size: int


class Declarations(NamedTuple):
    capabilities: tuple[str, ...]
    """An uncommon one goes by its number."""
    entry_points: list[EntryPoint]
    modes: dict[tuple[int, int], tuple[int, ...]]

    def block_of(self, entry: EntryPoint) -> tuple[int, int, int] | None:
        shape = self.modes.get((entry.function, _LOCAL_SIZE), ())
        return (shape[0], shape[1], shape[2]) if len(shape) == 3 else None

    def sub_group_size_of(self, entry: EntryPoint) -> int | None:
        return next(iter(self.modes.get((entry.function, _SUB_GROUP_SIZE), ())), None)

    @property
    def narrowest_sub_group(self) -> int | None:
        """One kernel that a GPU cannot compile fails the module. ESIMD's size of 1 asks nothing."""
        sizes = map(self.sub_group_size_of, self.entry_points)
        return min((size for size in sizes if size and size > 1), default=None)


def read_declarations(region: Region, limits: Limits) -> Declarations:
    if region.peek(0, 4) != MAGIC:
        is_swapped = region.peek(0, 4) == MAGIC[::-1]
        error = UnsupportedError if is_swapped else MalformedError
        raise error("the data is not a little-endian SPIR-V module")
    region.require(0, HEADER_BYTES, "the SPIR-V header")
    capabilities, entry_points, modes = [], [], {}
    for opcode, offset, data in _instructions(region, RecordBudget(limits)):
        first, second = unpack("<II", data[4:12].ljust(8, b"\0"))
        if opcode == _CAPABILITY:
            capabilities.append(NAMES.get(first) or str(first))
        elif opcode == _ENTRY_POINT:
            name = text_of(data[12:].partition(b"\0")[0])
            entry_points.append(EntryPoint(name, second, first == _KERNEL_MODEL, offset, len(data)))
        elif opcode == _MODE:
            modes[first, second] = unpack(f"<{len(data[12:24]) // 4}I", data[12:24])
    return Declarations(tuple(capabilities), entry_points, modes)


def _instructions(region: Region, budget: RecordBudget) -> Iterator[tuple[int, int, bytes]]:
    data, offset = region.peek(0, _FIRST_READ), HEADER_BYTES
    while offset + 4 <= len(data):
        opcode, words = unpack("<HH", data[offset : offset + 4])
        if words and opcode not in _DECLARATIONS:
            return
        end = offset + 4 * words
        if end + 4 > len(data):
            data = region.peek(0, 2 * end)
        if not words or end > len(data):
            raise MalformedError("an instruction of the SPIR-V module is cut short")
        budget.spend(1)
        yield opcode, offset, data[offset:end]
        offset = end
    raise MalformedError("the SPIR-V module ends within its declarations")
