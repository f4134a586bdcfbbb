"""The performance directives between a kernel's parameters and its body."""

import re
from functools import reduce

from gpuobj.formats.nvidia.ptx.tokens import COMMENT, STRING, integer
from gpuobj.formats.nvidia.ptx.variables import times
from gpuobj.model.kernel import Launch
from gpuobj.model.limitations import Limitations, limitation

_MOST_VALUES = {
    b"maxntid": 3,
    b"reqntid": 3,
    b"reqnctapercluster": 3,
    b"minnctapersm": 1,
    b"maxnreg": 1,
    b"maxclusterrank": 1,
}
_IGNORED = re.compile(rb"%b|%b" % (COMMENT, STRING))
_DIRECTIVE = re.compile(rb"\.(%b)\b([^.]*+)" % b"|".join(_MOST_VALUES))


def read_launch(text: bytes) -> tuple[Launch, Limitations]:
    """The launch facts, and a limitation for each directive that cannot be read."""
    operands = {match[1]: match[2] for match in _DIRECTIVE.finditer(_IGNORED.sub(b" ", text))}
    shapes = {name: _read_shape(each, _MOST_VALUES[name]) for name, each in operands.items()}
    totals = {name: _volume(shape) for name, shape in shapes.items() if shape}
    launch = Launch(
        max_threads=totals.get(b"maxntid"),
        required_block=shapes.get(b"reqntid"),
        min_blocks=totals.get(b"minnctapersm"),
        max_registers=totals.get(b"maxnreg"),
        cluster_shape=shapes.get(b"reqnctapercluster"),
        max_cluster_blocks=totals.get(b"maxclusterrank"),
    )
    return launch, [
        limitation("metadata-missing", f"the value of .{name.decode()} cannot be read")
        for name in shapes
        if totals.get(name) is None
    ]


def _read_shape(operands: bytes, most: int) -> tuple[int, int, int] | None:
    """One to three values; those left out are 1."""
    values = [integer(each) for each in operands.split(b",", most - 1)]
    x, y, z = [*values, 1, 1][:3]
    return None if x is None or y is None or z is None else (x, y, z)


def _volume(shape: tuple[int | None, ...]) -> int | None:
    return reduce(times, shape)
