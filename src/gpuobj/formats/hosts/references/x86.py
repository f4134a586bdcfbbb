"""The addresses that x86-64 code forms, in an operand of any instruction.

Decoding all of a large library would take longer than pruning it. So a search finds the bytes that
could be such an operand, and only the code before each is decoded, to see whether they are one.
"""

import re
from collections.abc import Iterator
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

from gpuobj.formats.hosts.references.code_model import CodeModel, only

if TYPE_CHECKING:
    from capstone import Cs

_RUN_UP = 96
"""Decoding that starts within an instruction falls into step after a few of them."""
_LONGEST_INSTRUCTION = 15
_RELATIVE_MODES = rb"[\x05\x0d\x15\x1d\x25\x2d\x35\x3d]"
_NUMBER = re.compile(r"(rip )?(-?) ?(0x[0-9a-f]+)")
_REGISTER = re.compile(r"\b[re](di|cx|ax|dx|si|bx)\b|\b(r\d+)d?\b")
_BRANCHES = ("j", "call", "bnd j", "bnd call")
_ENDS = ("ret", "jmp", "ud2", "int3", "hlt")


class _Instruction(NamedTuple):
    address: int
    size: int
    name: str
    operands: str

    def addresses(self, model: CodeModel) -> Iterator[int]:
        if self.name.startswith(_BRANCHES) and "[" not in self.operands:
            return
        for is_relative, sign, digits in _NUMBER.findall(self.operands.replace("+ ", "")):
            number = int(sign + digits, 16)
            if is_relative:
                yield self.address + self.size + number
                continue
            if model.is_fixed:
                yield number
            if self.name == "movabs" and model.offset_table is not None:
                yield (model.offset_table + number) % (1 << 64)


def formed(
    code: bytes, own: range, address: int, wanted: range, model: CodeModel
) -> Iterator[range]:
    """Where the operands that start within `own` point, if that is within `wanted`."""
    for at, guess in _possible_operands(code, address, wanted, model):
        if at not in own:
            continue
        if instruction := _instruction_at(code, at, address):
            yield from (only(each) for each in instruction.addresses(model) if each in wanted)
        else:
            yield only(guess)


def _instruction_at(code: bytes, at: int, address: int) -> _Instruction | None:
    """The one that holds this byte. A start that leads to invalid code was out of step."""
    first = max(0, at - _RUN_UP)
    for start in range(first, min(at, first + _LONGEST_INSTRUCTION)):
        for row in _decoder().disasm_lite(code[start : at + _LONGEST_INSTRUCTION], address + start):
            if row[0] + row[1] > address + at:
                return _Instruction(*row)
    return None


def first_arguments(code: bytes, address: int, model: CodeModel) -> Iterator[int]:
    argument = "cx" if model.is_windows else "di"
    held: dict[str, list[int]] = {}
    branch_targets = set()
    for each in map(_Instruction._make, _decoder().disasm_lite(code, address)):
        if each.name.startswith(("call", "jmp")):
            yield from held.pop(argument, ())
        if each.name.startswith(_ENDS):
            # The function goes on only where one of its own branches leads.
            if hex(each.address + each.size) not in branch_targets:
                return
            held.clear()
        elif each.name.startswith("j"):
            branch_targets.add(each.operands)
        destination, _, sources = each.operands.partition(", ")
        if not sources or not (register := _REGISTER.fullmatch(destination)):
            continue
        values: list[int] = []
        if each.name in ("lea", "mov", "movabs", "add"):
            # The large models add the offset table's address, which `addresses` has done already.
            inputs = _REGISTER.findall(each.operands if each.name == "add" else sources)
            values += each.addresses(model)
            values += (value for name in inputs for value in held.get("".join(name), ()))
        held[register[1] or register[2]] = values


def _possible_operands(
    code: bytes, address: int, wanted: range, model: CodeModel
) -> Iterator[tuple[int, int]]:
    """The place of each four bytes that lead into `wanted`, and where they lead."""
    # A distance counts from the instruction's end, which up to four more bytes may precede.
    near = range(wanted.start - 4, wanted.stop)
    distances = range(near.start - address - len(code), near.stop - address)
    pattern = b"(?s)%b(?=...%b)" % (_RELATIVE_MODES, _top_bytes(distances))
    for at in (match.end() for match in re.finditer(pattern, code)):
        target = address + at + 4 + int.from_bytes(code[at : at + 4], "little", signed=True)
        if target in near:
            yield at, max(target, wanted.start)
    if model.is_fixed:
        yield from _numbers(code, 0, wanted, b"(?s)%b(?<=....)")
    if model.offset_table is not None:
        yield from _numbers(code, model.offset_table, wanted, rb"(?s)[\x48\x49][\xb8-\xbf]...%b")


def _numbers(code: bytes, base: int, wanted: range, pattern: bytes) -> Iterator[tuple[int, int]]:
    """Those whose low 32 bits, which end the pattern, count from `base` into `wanted`."""
    tops = _top_bytes(range(wanted.start - base, wanted.stop - base))
    for end in (match.end() for match in re.finditer(pattern % tops, code)):
        offset = (int.from_bytes(code[end - 4 : end], "little") + base - wanted.start) % (1 << 32)
        if offset < len(wanted):
            yield end - 4, wanted.start + offset


def _top_bytes(numbers: range) -> bytes:
    """A pattern for the fourth byte of any of these."""
    tops = range(numbers.start >> 24, (numbers.stop >> 24) + 1)[:256]
    return b"[%b]" % b"".join(rb"\x%02x" % (top & 0xFF) for top in tops)


@cache
def _decoder() -> "Cs":
    # Only `prune` needs it, and it is slow to import.
    from capstone import CS_ARCH_X86, CS_MODE_64, Cs

    return Cs(CS_ARCH_X86, CS_MODE_64)
