"""What nvdisasm calls each instruction, for deriving the opcode table and for checking it."""

import re
import tempfile
from collections import Counter
from pathlib import Path

from tests import oracles

_MNEMONIC = re.compile(r"^\s+/\*[0-9a-f]{4,}\*/\s+(?:@!?U?P\w+\s+)?([A-Z][A-Z0-9_]*)", re.M)
_SECTION = re.compile(r"^\s+\.section\s+\.text\.([^,\s]+)", re.M)


def _nvdisasm(data, *options):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "input").write_bytes(data)
        return oracles.run("nvdisasm", "--no-dataflow", *options, "input", cwd=folder)


def raw_mnemonics(code, target):
    """The mnemonic of each instruction of some bare code, without modifiers."""
    return _MNEMONIC.findall(_nvdisasm(code, "--binary", target.replace("sm_", "SM")))


def mixes(cubin):
    """`{function: {mnemonic: count}}` for each code section of a cubin."""
    _, *parts = _SECTION.split(_nvdisasm(cubin, "--print-code"))
    pairs = zip(parts[::2], parts[1::2], strict=True)
    return {name: dict(Counter(_MNEMONIC.findall(text))) for name, text in pairs}
