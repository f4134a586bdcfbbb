"""What nvdisasm calls each instruction, and the derivation of our opcode table from that.

`python -m tests.sass OLD_NVDISASM LIBRARY...` rewrites the table. It shows nvdisasm each of the
4,096 opcodes on each architecture, with operands that are made up or taken from the libraries.
Then it flips each operand bit, to find the few opcodes whose mnemonic depends on one. OLD_NVDISASM
is that of CUDA 12, for sm_70 and sm_72. The libraries were the corpus and those that torch needs.
tests/corpus/test_instructions.py checks the result on real code.
"""

import random
import re
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from itertools import product
from pathlib import Path

from msgspec.structs import replace

from gpuobj.binary.elf import SHF_EXECINSTR, ElfFile
from gpuobj.engine.reading import Reading
from gpuobj.engine.request import NOTHING_EXTRA, Request, Selection
from gpuobj.formats.nvidia.cubin.opcodes import opcodes_of
from gpuobj.model.limits import Limits
from tests import oracles

TABLE = (
    Path(__file__).parents[1] / "src" / "gpuobj" / "formats" / "nvidia" / "cubin" / "opcodes.txt"
)
HEADING = """\
# The mnemonic of each opcode, which is an instruction's low 12 bits. Written by tests/sass.py.
# First come the SMs that are covered, and the opcodes that can read a constant bank. Then each line
# has an opcode, a mnemonic, the SMs where that holds (* for all), and any other bits that decide.
"""
OLD = ("70", "72")
NEW = ("75", "80", "86", "87", "88", "89", "90a", "100a", "101a", "103a", "107a", "110a", "120a")
NEW += ("121a",)
FLIPPED_ON = ("75", "90a", "100a", "107a", "120a")
OPERAND_BITS = range(16, 105)
ALWAYS = 7 << 12 | 0xFC0 << 104
"""The predicate that is always true, and no barriers to wait for."""
SECOND_FORM = 91
"""Many opcodes are valid only with this bit, or only without it."""
FORM = 0xFFF | 1 << SECOND_FORM
MODIFIERS = [random.Random(seed).getrandbits(19) << 72 for seed in range(12)]
"""For the opcodes that are not valid with all modifiers 0."""

_LINE = re.compile(r"^\s+/\*([0-9a-f]{4,})\*/\s+(?:@!?U?P\w+\s+)?([A-Z][A-Z0-9_]*)(.*)", re.M)
_SECTION = re.compile(r"^\s+\.section\s+\.text\.([^,\s]+)", re.M)


def mixes(cubin):
    """`{function: {mnemonic: count}}` for each code section of a cubin."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "input").write_bytes(cubin)
        text = oracles.run("nvdisasm", "--no-dataflow", "--print-code", "input", cwd=folder)
    _, *parts = _SECTION.split(text)
    return {
        name: dict(Counter(mnemonic for _, mnemonic, _ in _LINE.findall(lines)))
        for name, lines in zip(parts[::2], parts[1::2], strict=True)
    }


def our_mixes(data):
    """`{kernel: {mnemonic: count}}` of one code object, as gpuobj counts."""
    with Reading(Request("kernels", needs=replace(NOTHING_EXTRA, mix=True)), {}) as reading:
        nodes = reading.nodes(reading.find(data))
        return {kernel.name: kernel.instruction_mix for node in nodes for kernel in node.kernels}


def listing(nvdisasm, sm, words):
    """(word, mnemonic, operands) of the valid words. nvdisasm prints nothing until all are."""
    words = list(words)
    with tempfile.TemporaryDirectory() as folder:
        while words:
            Path(folder, "input").write_bytes(b"".join(w.to_bytes(16, "little") for w in words))
            command = [nvdisasm, "--no-dataflow", "--binary", f"SM{sm}", "input"]
            done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
            if not done.returncode:
                return [
                    (words[int(at, 16) // 16], *rest) for at, *rest in _LINE.findall(done.stdout)
                ]
            invalid = {int(at, 16) // 16 for at in re.findall(r"address 0x(\w+)", done.stderr)}
            assert invalid, done.stderr
            # It stops at a fatal word, so its like go too, which would each cost another run.
            fatal = words[max(invalid)] & 0xFFF if " fatal " in done.stderr else None
            words = [w for at, w in enumerate(words) if at not in invalid and w & 0xFFF != fatal]
    return []


def mnemonics(nvdisasm, sm, words):
    return {word: name for word, name, _ in listing(nvdisasm, sm, words)}


def examples(nvdisasm, sm):
    """`{word: mnemonic}`, with one word for each valid opcode and form."""
    blank = [ALWAYS | opcode | form << SECOND_FORM for opcode in range(4096) for form in (0, 1)]
    valid = mnemonics(nvdisasm, sm, blank)
    others = {word | bits: word for word in blank if word not in valid for bits in MODIFIERS}
    found = {others[word]: (word, name) for word, name in mnemonics(nvdisasm, sm, others).items()}
    return valid | dict(found.values())


def deciding_bits(nvdisasm, sm, valid):
    """(opcode, bit) wherever flipping the bit gives another mnemonic."""
    for _ in range(2):  # Some mnemonics are two flips away.
        flips = {word ^ 1 << bit: (word, bit) for word in valid for bit in OPERAND_BITS}
        names = mnemonics(nvdisasm, sm, flips)
        valid = {word: name for word, name in names.items() if name != valid[flips[word][0]]}
        yield from ((word & 0xFFF, flips[word][1]) for word in valid)


def with_bits(word, bits, values):
    for bit, value in zip(bits, values, strict=True):
        word = word & ~(1 << bit) | value << bit
    return word


def rows_of(nvdisasm, sm, valid, deciding):
    """(opcode, mnemonic, condition) for one architecture."""
    varied = [
        with_bits(word, bits, values)
        for word in valid
        if (bits := sorted(deciding[word & 0xFFF]))
        for values in product((0, 1), repeat=len(bits))
    ]
    by_opcode = defaultdict(dict)
    for word, name in (valid | mnemonics(nvdisasm, sm, varied)).items():
        by_opcode[word & 0xFFF][word] = name
    for opcode, names in by_opcode.items():
        bits = sorted(deciding[opcode]) if len(set(names.values())) > 1 else []
        for word, name in names.items():
            yield opcode, name, ",".join(f"{bit}={word >> bit & 1}" for bit in bits)


def real_words(paths):
    """One instruction for each target and opcode that the cubins in these files hold."""
    words = {}
    with Reading(
        Request(selection=Selection(kinds=("cubin",)), payloads=True, probe=_words), {"jobs": 1}
    ) as reading:
        for node in reading.nodes(reading.find(paths)):
            words |= node.probed or {}
    return words.values()


def _words(visit):
    if (
        not (visit.selected and visit.decoded)
        or int(re.search(r"\d+", visit.object.target)[0]) < 70
    ):
        return None
    elf = ElfFile(visit.decoded, Limits())
    code = b"".join(elf.read(s) for s in elf.sections if s.type == 1 and s.flags & SHF_EXECINSTR)
    opcodes = opcodes_of(code, 0, len(code))
    places = [16 * opcodes.index(opcode) for opcode in set(opcodes)]
    words = [int.from_bytes(code[at : at + 16], "little") for at in places]
    return {(visit.object.target, word & FORM): word for word in words}


def derive(old_nvdisasm, real):
    tools = dict.fromkeys(OLD, old_nvdisasm) | dict.fromkeys(NEW, oracles.find_tool("nvdisasm"))
    valid = {sm: examples(tool, sm) for sm, tool in tools.items()}
    # What is valid anywhere suggests operands for its other forms, and for other architectures.
    hints = {word & FORM: word for words in (*valid.values(), real) for word in words}
    forms = [word & ~0xE00 | form << 9 for word in hints.values() for form in range(8)]
    for sm, tool in tools.items():
        found = mnemonics(tool, sm, [*forms, *real]) | valid[sm]
        valid[sm] = dict({word & FORM: (word, name) for word, name in found.items()}.values())
    listed = (row for sm, tool in tools.items() for row in listing(tool, sm, valid[sm]))
    constants = {f"{word & 0xFFF:03x}" for word, _, operands in listed if "c[0x" in operands}
    deciding = defaultdict(set)
    for sm in FLIPPED_ON:
        for opcode, bit in deciding_bits(tools[sm], sm, valid[sm]):
            deciding[opcode].add(bit)
    rows = defaultdict(dict)
    for sm, tool in tools.items():
        for row in rows_of(tool, sm, valid[sm], deciding):
            rows[row][sm.rstrip("a")] = None
    lines = [" ".join(sm.rstrip("a") for sm in tools), " ".join(sorted(constants))]
    for (opcode, name, condition), sms in sorted(rows.items()):
        where = "*" if len(sms) == len(tools) else ",".join(sms)
        lines.append(f"{opcode:03x} {name} {where} {condition}".rstrip())
    return HEADING + "\n".join(lines) + "\n"


if __name__ == "__main__":
    TABLE.write_text(derive(sys.argv[1], real_words(sys.argv[2:])), encoding="utf-8", newline="\n")
