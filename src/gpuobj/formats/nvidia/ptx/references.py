"""What the functions and variables of PTX refer to, which their text names."""

import re
from collections.abc import Iterator

from gpuobj.binary.region import Region
from gpuobj.formats.nvidia.ptx.code import text_at
from gpuobj.formats.nvidia.ptx.symbols import ptx_symbols
from gpuobj.formats.references import Use, as_text
from gpuobj.formats.symbols import DeviceSymbol
from gpuobj.model.limits import Limits

# An operand that is neither a register nor a number.
_OPERAND = re.compile(rb"(?<![\w$%.])[A-Za-z_$][\w$]*+(?![\w$.])")
_BYTES = re.compile(rb"\.[bus]8\b[^=]*+=\s*+\{((?:\s*+\d{1,3}\s*+,?)*+)\}")


class PtxReferences:
    def __init__(self, region: Region, limits: Limits) -> None:
        self._region = region
        self.symbols = list(ptx_symbols(region, limits))
        self._by_name = {each.name.encode(): each for each in self.symbols}

    def _text(self, symbol: DeviceSymbol) -> bytes:
        return text_at(self._region, symbol.location) if symbol.location else b""

    def of(self, symbol: DeviceSymbol) -> Iterator[Use]:
        body = self._text(symbol).partition(b"{" if symbol.is_code else b"=")[2]
        for name in dict.fromkeys(_OPERAND.findall(body)):
            if used := self._by_name.get(name):
                yield Use(0, used.name, 0, self.text_of(used))

    def text_of(self, symbol: DeviceSymbol) -> str | None:
        """The zeros at the end of a value are left out."""
        if symbol.is_code or not (found := _BYTES.search(self._text(symbol))):
            return None
        value = bytes(int(each) & 0xFF for each in re.findall(rb"\d+", found[1]))
        is_padded = len(value) < (symbol.size or 0)
        return as_text(value + b"\0" if is_padded else value, symbol.name)
