"""The names of the kernels in a compiler's PTX, found without following its syntax."""

import re
from collections.abc import Iterator, Sequence

from gpuobj.binary.search import find, occurrences
from gpuobj.formats.nvidia.ptx.header import AS_COMPILED

_LONGEST_LINE = 1 << 20
_ENTRY_LINE = re.compile(rb"(?:\.visible |\.weak |(?P<extern>\.extern ))?\.entry ([\w$]+)\(")


def kernel_names(pieces: Iterator[bytes], target: str | None) -> Sequence[str] | None:
    """None for text that may hide a kernel, or show one that is none, and for another target."""
    text = next(pieces, b"")
    header = AS_COMPILED.match(text)
    if header is None or header[2].decode() != target:
        return None
    names: dict[str, None] = {}
    while text:
        following = next(pieces, b"")
        end = text.rfind(b"\n") + 1 if following else len(text)
        if find(text, b"/*") >= 0 or len(text) - end > _LONGEST_LINE:
            return None
        for offset in occurrences(text, [b".entry"]):
            if offset >= end:
                break
            line = _ENTRY_LINE.match(text, text.rfind(b"\n", 0, offset) + 1)
            if line is None or line.end() < offset:
                return None
            if not line["extern"]:
                names[line[2].decode()] = None
        text = text[end:] + following
    return list(names)
