"""Names the instructions of sm_70 and later, which are 16 bytes long, by their low 12 bits."""

from collections import Counter
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from gpuobj.formats.instructions import UNKNOWN

INSTRUCTION_BYTES = 16
FIRST_SM = 70

_MNEMONICS_BY_FEATURE = {
    "tensor": "HMMA IMMA BMMA DMMA QMMA OMMA HGMMA IGMMA QGMMA BGMMA"
    " UTCHMMA UTCIMMA UTCQMMA UTCOMMA",
    "fp64": "DADD DMUL DFMA DSETP DMNMX DMMA",
    "atomics": "ATOM ATOMG ATOMS RED REDG REDAS UREDGR SUATOM SURED",
    "tma": "UTMALDG UTMASTG UTMAREDG UTMAPF",
    "async-copy": "LDGSTS",
    "local-memory": "LDL STL",
    "texture": "TEX TLD TLD4 TXD TXQ TMML SULD SUST SUATOM SURED SUQUERY",
    "shared-memory": "LDS STS LDSM STSM ATOMS",
}
SHARED_MEMORY = frozenset({"shared-memory"})
_ALL_FEATURES = frozenset(_MNEMONICS_BY_FEATURE) - SHARED_MEMORY
_ACCESS_BYTES = (1, 1, 2, 2, 4, 8, 16, 0)
"""By bits 73 to 75 of a load or a store."""
_PROLOGUE = frozenset({"MOV", "IMAD", "LDC", "NOP"})
"""What sets up the stack pointer, which even an empty kernel does."""
_ENDINGS = frozenset({"EXIT", "BPT"})
_LONGEST_PROLOGUE = 4
_ALWAYS = 7
_FIRST_SCHEDULING_BIT = 105
_LOW_NIBBLE = bytes(value & 15 for value in range(256))

_Condition = tuple[int, int]
"""A mask over an instruction's 128 bits, and what they must be under it."""


def features_of(mnemonic: str) -> frozenset[str]:
    listed = _MNEMONICS_BY_FEATURE.items()
    return frozenset(feature for feature, names in listed if mnemonic in names.split())


def is_rescheduled(old: bytes, new: bytes) -> bool:
    """Whether two instructions differ, and only in their stalls, barriers and reuse flags."""
    difference = int.from_bytes(old, "little") ^ int.from_bytes(new, "little")
    return difference > 0 and not difference % (1 << _FIRST_SCHEDULING_BIT)


def opcodes_of(code: bytes, start: int, end: int) -> str:
    """One character for each instruction, so that strings' fast methods can search and count."""
    end -= (end - start) % INSTRUCTION_BYTES
    return _paired(code[start:end:INSTRUCTION_BYTES], code[start + 1 : end : INSTRUCTION_BYTES])


def _paired(lows: bytes, highs: bytes) -> str:
    pairs = bytearray(2 * len(lows))
    pairs[::2], pairs[1::2] = lows, highs.translate(_LOW_NIBBLE)
    return pairs.decode("utf-16-le")


class OpcodeTable:
    """The instructions of one architecture."""

    def __init__(self, rows: list[list[str]]) -> None:
        self._mnemonics: dict[str, str] = {}
        self._alternatives: dict[str, list[tuple[_Condition, str]]] = {}
        self._features: dict[str, frozenset[str]] = {}
        """Mnemonics that share an opcode share their features."""
        self._sieve = cache(self._make_sieve)
        for number, mnemonic, _, *bits in rows:
            opcode = chr(int(number, 16))
            if bits:
                self._alternatives.setdefault(opcode, []).append((_condition(bits[0]), mnemonic))
            else:
                self._mnemonics[opcode] = mnemonic
            if features := features_of(mnemonic):
                self._features[opcode] = features

    def _make_sieve(self, wanted: frozenset[str]) -> tuple[bytes, dict[int, list[str]]]:
        """The first bytes that rule these features out, and the opcodes that the others start."""
        by_low: dict[int, list[str]] = {}
        for opcode, features in self._features.items():
            if features & wanted:
                by_low.setdefault(ord(opcode) & 0xFF, []).append(opcode)
        return bytes(low for low in range(256) if low not in by_low), by_low

    def mnemonic(self, instruction: bytes) -> str:
        word = int.from_bytes(instruction, "little")
        opcode = chr(word & 0xFFF)
        for (mask, wanted), mnemonic in self._alternatives.get(opcode, ()):
            if word & mask == wanted:
                return mnemonic
        return self._mnemonics.get(opcode, UNKNOWN)

    def mix(self, code: bytes, start: int, end: int) -> Counter[str]:
        opcodes, counts = opcodes_of(code, start, end), Counter[str]()
        for opcode, count in Counter(opcodes).items():
            if opcode not in self._alternatives:
                counts[self._mnemonics.get(opcode, UNKNOWN)] += count
                continue
            index = -1
            for _ in range(count):
                index = opcodes.index(opcode, index + 1)
                at = start + index * INSTRUCTION_BYTES
                counts[self.mnemonic(code[at : at + INSTRUCTION_BYTES])] += 1
        return counts

    def features(
        self, code: bytes, start: int, end: int, wanted: frozenset[str] = _ALL_FEATURES
    ) -> set[str]:
        """Most instructions are ruled out by their first byte, without a step of Python each."""
        found: set[str] = set()
        others, by_low = self._sieve(wanted)
        end -= (end - start) % INSTRUCTION_BYTES
        lows = code[start:end:INSTRUCTION_BYTES]
        if candidates := lows.translate(None, others):
            opcodes = _paired(lows, code[start + 1 : end : INSTRUCTION_BYTES])
            for low in set(candidates):
                for opcode in by_low[low]:
                    if opcode in opcodes:
                        found |= self._features[opcode]
        return found

    def stack_traffic(self, instructions: Iterable[bytes]) -> tuple[int, int] | None:
        """The bytes that they store and load. None if one of them does neither."""
        moved = {"STL": 0, "LDL": 0}
        for each in instructions:
            if len(each) < INSTRUCTION_BYTES or (mnemonic := self.mnemonic(each)) not in moved:
                return None
            moved[mnemonic] += _ACCESS_BYTES[each[9] >> 1 & 7]
        return moved["STL"], moved["LDL"]

    def is_stub(self, code: bytes, start: int, end: int) -> bool:
        """Whether every thread exits or traps before it does anything."""
        last = min(end - INSTRUCTION_BYTES, start + _LONGEST_PROLOGUE * INSTRUCTION_BYTES)
        for at in range(start, last + 1, INSTRUCTION_BYTES):
            mnemonic = self.mnemonic(code[at : at + INSTRUCTION_BYTES])
            if mnemonic in _ENDINGS:
                # A breakpoint looks like a trap, but the kernel goes on after it.
                after = code[at + INSTRUCTION_BYTES : min(end, at + 2 * INSTRUCTION_BYTES)]
                is_last = mnemonic == "EXIT" or self.mnemonic(after) in ("BRA", "EXIT", "NOP")
                return is_last and code[at + 1] >> 4 == _ALWAYS
            if mnemonic not in _PROLOGUE:
                break
        return False


def _condition(bits: str) -> _Condition:
    pairs = [(int(bit), int(value)) for bit, value in (each.split("=") for each in bits.split(","))]
    return sum(1 << bit for bit, _ in pairs), sum(value << bit for bit, value in pairs)


@cache
def _lines() -> list[list[str]]:
    text = Path(__file__).with_name("opcodes.txt").read_text(encoding="utf-8")
    return [line.split() for line in text.splitlines() if not line.startswith("#")]


@cache
def table_for(sm: int) -> OpcodeTable | None:
    """None for an architecture that the table does not cover, where an opcode may mean anything."""
    covered, _, *rows = _lines()
    if str(sm) not in covered:
        return None
    return OpcodeTable([row for row in rows if row[2] == "*" or str(sm) in row[2].split(",")])


@cache
def constant_readers() -> frozenset[int]:
    """The opcodes that have a constant bank and an offset among their operands."""
    return frozenset(int(number, 16) for number in _lines()[1])
