"""What the instructions of PTX kernels say: their features and mix, and which are stubs."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache

from gpuobj.binary.region import Region
from gpuobj.formats.instructions import RUNTIME_CALLS, as_mix, in_order, reached
from gpuobj.formats.needs import Needs
from gpuobj.formats.nvidia.ptx.symbols import ptx_symbols
from gpuobj.formats.nvidia.ptx.tokens import NAME, STRING, run_of, without_comments
from gpuobj.model.kernel import Kernel, Location
from gpuobj.model.limits import Limits, RecordBudget

_FEATURES = {
    "tensor": r"(?:mma|wmma\.mma|wgmma\.mma_async|tcgen05\.mma)\b",
    "fp64": r"(?:add|sub|mul|mad|fma|div|rcp|r?sqrt|min|max|neg|abs|setp?|mma|wmma\.mma)\b.*\.f64",
    "atomics": r"(?:atom|red|sured|multimem\.red)\b",
    "tma": r"cp\.(?:reduce\.)?async\.bulk\.(?:prefetch\.)?tensor\b",
    "async-copy": r"cp\.async\.c[ag]\b",
    "local-memory": r"(?:ld|st)\b.*\.local\b",
    "texture": r"(?:tex|tld4|txq|suld|sust|sured|suq)\b",
}
_ENDINGS = frozenset({"ret", "exit", "trap"})
_PROLOGUE = re.compile(r"ld\.param\b|mov\b|cvta\b")

LINE_DIRECTIVE = re.compile(rb"\.loc\b[^\r\n;]*+")
_STRING = re.compile(STRING)
_STATEMENT = re.compile(
    rb"%b(@!?[\w%%$]++\s++)?([a-z][\w.:]*+)?[^;]*+;?" % run_of(rb"[\s{}]++", rb"[\w$%]++\s*+:(?!:)")
)
_CALL = re.compile(rb"\bcall(?:\.uni)?\b\s*+(?:\([^()]*+\)\s*+,\s*+)?(%b)" % NAME)


def text_at(region: Region, location: Location) -> bytes:
    """Without comments and line numbers."""
    text = region.read(location.offset - region.offset, location.size, "a function")
    return LINE_DIRECTIVE.sub(b"", without_comments(text))


def describe_ptx(region: Region, kernels: Sequence[Kernel], needs: Needs, limits: Limits) -> None:
    module = _Module(region, limits)
    for kernel in kernels:
        body = _body(text_at(region, kernel.location))
        if needs.stubs:
            kernel.stub = _is_stub(body)
        if not (needs.features or needs.mix):
            continue
        counts = _instructions(body)
        kernel.instructions = counts.total()
        if needs.mix:
            mix = Counter[str]()
            for instruction, count in counts.items():
                mix[instruction.partition(".")[0]] += count
            kernel.instruction_mix = as_mix(mix)
        if needs.features:
            kernel.uses = in_order(module.features(counts, body))


def _body(function: bytes) -> bytes:
    return _STRING.sub(b"", function).partition(b"{")[2]


def _instructions(body: bytes) -> Counter[str]:
    """Each with its modifiers, such as `ld.global.f32`."""
    counts = Counter(instruction for _, instruction in _STATEMENT.findall(body))
    return Counter({name.decode(): count for name, count in counts.items() if name})


def _is_stub(body: bytes) -> bool:
    for statement in _STATEMENT.finditer(body):
        instruction = (statement[2] or b"").decode()
        if instruction.partition(".")[0] in _ENDINGS:
            return not statement[1]
        if instruction and not _PROLOGUE.match(instruction):
            return False
    return True


@lru_cache(maxsize=4096)
def _features_of(instruction: str) -> frozenset[str]:
    return frozenset(name for name, pattern in _FEATURES.items() if re.match(pattern, instruction))


def _callees(body: bytes) -> list[str]:
    if b"call" not in body:
        return []
    return [name.decode() for name in dict.fromkeys(_CALL.findall(body))]


class _Module:
    """Its functions are looked for only once a kernel calls one."""

    def __init__(self, region: Region, limits: Limits) -> None:
        self._region, self._limits = region, limits
        self._budget = RecordBudget(limits, "calls")
        self._functions: dict[str, tuple[set[str], list[str]]] = {}
        self._places: dict[str, Location | None] | None = None

    def features(self, instructions: Counter[str], body: bytes) -> set[str]:
        found = set[str]().union(*map(_features_of, instructions))
        direct = _callees(body)
        # No function has an empty name, so that stands for the kernel.
        for name in reached("", lambda at: self._function(at)[1] if at else direct, self._budget)[
            1:
        ]:
            found |= self._function(name)[0]
        return found

    def _function(self, name: str) -> tuple[set[str], list[str]]:
        if name not in self._functions:
            self._functions[name] = self._read_function(name)
        return self._functions[name]

    def _read_function(self, name: str) -> tuple[set[str], list[str]]:
        """Its own features, and what it calls."""
        if name in RUNTIME_CALLS:
            return {RUNTIME_CALLS[name]}, []
        if self._places is None:
            symbols = ptx_symbols(self._region, self._limits)
            self._places = {each.name: each.location for each in symbols if each.is_code}
        location = self._places.get(name)
        body = _body(text_at(self._region, location)) if location else b""
        return set[str]().union(*map(_features_of, _instructions(body))), _callees(body)
