"""Digests of PTX functions and variables, without their layout and the compiler's numbering."""

import re

from gpuobj.binary.region import Region, text_of
from gpuobj.formats.digests import (
    Digests,
    Only,
    code_digests,
    digest_of,
    is_literal,
    is_variable,
    literal_digest,
)
from gpuobj.formats.nvidia.ptx.code import text_at
from gpuobj.formats.nvidia.ptx.symbols import ptx_symbols
from gpuobj.model.kernel import Location
from gpuobj.model.limits import Limits, RecordBudget
from gpuobj.model.stable_names import stable_name

_DEBUG_LABEL = re.compile(rb"\$?L_?_?(?:tmp|func_begin|func_end)\d++:")
_PUNCTUATION = b",;()[]{}+:="
_SEPARATORS = bytes.maketrans(_PUNCTUATION, b" " * len(_PUNCTUATION))
_NOT_PUNCTUATION = bytes(each for each in range(256) if each not in _PUNCTUATION)
_NUMBERED = re.compile(rb"\$?L_?_?BB\d|BB\d|\$L_|__local_depot\d|prototype_\d|_ZZ")
"""Labels and local variables, whose names count the module's functions or repeat their own."""
_TABLE = b"@table"
_PLAIN_BYTES = b"0123456789{},; \t\r\n"
_NUMBER = re.compile(rb"\d++")


def ptx_digests(region: Region, limits: Limits, only: Only) -> Digests:
    return _Module(region, limits).digests(only)


class _Module:
    def __init__(self, region: Region, limits: Limits) -> None:
        self._region = region
        self._budget = RecordBudget(limits, "calls")
        self._symbols = {each.name.encode(): each for each in ptx_symbols(region, limits)}
        self._stand_ins: dict[bytes, bytes] = {}

    def digests(self, only: Only) -> Digests:
        kernels, functions, data = dict[str, bytes](), dict[str, bytes](), {}
        for key, symbol in self._symbols.items():
            if symbol.is_code:
                (kernels if symbol.kind == "kernel" else functions)[symbol.name] = key
            elif is_variable(symbol):
                data[symbol.name] = self._read(key)[0].hex()
        return Digests(*code_digests(kernels, functions, self._read, self._budget, only), data)

    def _text(self, location: Location | None) -> bytes:
        return text_at(self._region, location) if location else b""

    def _read(self, name: bytes) -> tuple[bytes, list[bytes]]:
        """Works on the distinct words, since most are registers and mnemonics that stay."""
        text = self._text(self._symbols[name].location)
        if b"func_begin" in text or b"L__tmp" in text:
            text = _DEBUG_LABEL.sub(b"", text)
        words = text.translate(_SEPARATORS).split()
        renamed, callees = dict[bytes, bytes](), []
        for word in dict.fromkeys(words):
            if word == name or word.startswith(name + b"_param_"):
                renamed[word] = b"@" + word[len(name) :]
            elif symbol := self._symbols.get(word):
                renamed[word] = self._stand_in(word)
                # A literal that is more than plain bytes is followed like a callee.
                if symbol.is_code or renamed[word] == _TABLE:
                    callees.append(word)
            elif _NUMBERED.match(word):
                renamed[word] = b"#%d" % len(renamed)
            elif word.startswith(b"_"):
                renamed[word] = stable_name(text_of(word)).encode()
        punctuation = text.translate(None, _NOT_PUNCTUATION)
        return digest_of(b" ".join(map(renamed.get, words, words)) + punctuation), callees

    def _stand_in(self, name: bytes) -> bytes:
        """A literal goes by its value."""
        if name not in self._stand_ins:
            symbol = self._symbols[name]
            stable = stable_name(symbol.name)
            if not symbol.is_code and is_literal(symbol.name):
                head, _, values = self._text(symbol.location).partition(b"=")
                if b".b8" not in head or values.translate(None, _PLAIN_BYTES):
                    stable = _TABLE.decode()
                else:
                    numbers = _NUMBER.findall(values)
                    stable = literal_digest(bytes(int(each[-18:]) & 0xFF for each in numbers))
            self._stand_ins[name] = stable.encode()
        return self._stand_ins[name]
