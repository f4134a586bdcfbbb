"""Follows constants through the few x86-64 instructions that prepare a call's arguments.

Anything else stops the reading, so that an argument is either right or unknown.
"""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

RCX, RDX, RSI, RDI = 1, 2, 6, 7
_KEPT_ACROSS_CALLS = frozenset({3, 5, 12, 13, 14, 15})

# An operand on the stack, or at a distance from the instruction, with any register beside it.
_MEMORY = b"(?:%b)" % b"|".join(
    b"[%b]%b" % (re.escape(bytes(mode | number << 3 for number in range(8))), rest)
    for mode, rest in (
        (0x04, rb"\x24"),
        (0x44, rb"\x24."),
        (0x84, rb"\x24...."),
        (0x45, b"."),
        (0x05, b"...."),
    )
)
_NEAR = rb"[\x05\x0d\x15\x1d\x25\x2d\x35\x3d]...."
_INSTRUCTION = re.compile(
    b"|".join(
        (
            rb"(?P<address>[\x48\x4c]\x8d%b)" % _NEAR,
            rb"(?P<load>[\x48\x4c]\x8b%b)" % _NEAR,
            rb"(?P<copy>[\x48\x49\x4c\x4d]\x89[\xc0-\xff])",
            rb"(?P<constant>(?:\x41?[\xb8-\xbf]|[\x48\x49]\xc7[\xc0-\xc7])....)",
            rb"(?P<call>\x67?\xe8....|\xff\x15....)",
            # These leave an unknown value in the register of their last, or their middle, field.
            rb"(?P<spoils_last>[\x40-\x4f]?[\x31\x89][\xc0-\xff]|\x41?[\x58-\x5f])",
            rb"(?P<spoils_with_byte>[\x40-\x4f]?\x83[\xc0-\xff].)",
            rb"(?P<spoils_middle>[\x48\x4c][\x8b\x8d]%b)" % _MEMORY,
            # Pushes, stores, tests, the stack's size, vector zeros, short branches and padding.
            rb"\x6a.|\x41?[\x50-\x57]|[\x48\x4c]?\x89%b|\x48?\xc7%b...." % (_MEMORY, _MEMORY),
            rb"[\x48\x4d]\x85[\xc0-\xff]|\x48\x83\x3d.....|\x48\x81[\xc4\xec]....",
            rb"(?:\x66?\x0f|\xc5[\xf8-\xfd])(?:[\x57\xef][\xc0-\xff]|[\x11\x29\x7f]%b)" % _MEMORY,
            rb"\xc5\xf8\x77|[\x74\x75].|\xf3\x0f\x1e\xfa|\x90",
        )
    ),
    re.DOTALL,
)


class Call(NamedTuple):
    start: int
    """The offset after the call before it, or the one at which the reading began."""
    end: int
    registers: dict[int, int]
    """Those whose value is known."""


def calls_from(
    code: bytes, offset: int, base: int, pointer_at: Callable[[int], int | None]
) -> Iterator[Call]:
    """The calls in a straight run of code. `base` is the address of `code`'s first byte."""
    registers: dict[int, int] = {}
    start = offset
    while found := _INSTRUCTION.match(code, offset):
        offset = found.end()
        if found.lastgroup == "call":
            yield Call(start, offset, registers)
            start = offset
            registers = {n: value for n, value in registers.items() if n in _KEPT_ACROSS_CALLS}
        elif found.lastgroup:
            number, value = _effect(found.lastgroup, found[0], base + offset, registers)
            if found.lastgroup == "load" and value is not None:
                value = pointer_at(value)
            if value is None:
                registers.pop(number, None)
            else:
                registers[number] = value


def _effect(form: str, code: bytes, end: int, registers: dict[int, int]) -> tuple[int, int | None]:
    """The register that an instruction writes, and its value; for a load, the address read."""
    prefix = code[0] if code[0] & 0xF0 == 0x40 else 0

    def last(field: int) -> int:
        return field & 7 | (prefix & 1) << 3

    def middle(field: int) -> int:
        return field >> 3 & 7 | (prefix & 4) << 1

    match form:
        case "address" | "load":
            return middle(code[2]), end + int.from_bytes(code[3:], "little", signed=True)
        case "copy":
            return last(code[2]), registers.get(middle(code[2]))
        case "constant":
            return last(code[-5]), int.from_bytes(code[-4:], "little")
        case "spoils_middle":
            return middle(code[2]), None
    return last(code[-2 if form == "spoils_with_byte" else -1]), None
