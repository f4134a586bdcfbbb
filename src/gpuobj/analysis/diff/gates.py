"""The conditions of `--fail-on`."""

import re
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple, cast

from gpuobj.analysis.diff.answer import Resource
from gpuobj.gpus.targets import split_list
from gpuobj.model.amounts import parse_amount
from gpuobj.model.errors import RequestError
from gpuobj.model.options import Words

_PLAIN = (
    "gpu-lost",
    "kernel-removed",
    "layout",
    "code",
    "launch",
    "stub",
    "features",
    "debug",
    "driver",
    "jit",
)
_RESOURCES = ("spills", "occupancy", "registers", "shared", "private")
REGRESSIONS = "regressions"
GATES = (REGRESSIONS, *_PLAIN, *_RESOURCES, "size")
_IN_BYTES = ("shared", "private", "size")
_SPELLING = re.compile(r"([a-z-]+) ?(?:[:=>] ?(.+))?")
_NUMBER = re.compile(r"(\d{1,15}(?:\.\d{1,15})?) ?(%?)", re.ASCII)
_ROUNDING = 1e-9


class Gate(NamedTuple):
    """It fails when a value gets worse by more than `allowed`."""

    name: str
    text: str
    allowed: float = 0
    relative: bool = False
    is_lenient: bool = False
    """As part of `regressions`, it lets ordinary edits pass, and may have compared nothing."""

    @property
    def resource(self) -> Resource | None:
        return cast(Resource, self.name) if self.name in _RESOURCES else None

    def is_exceeded(self, worse_by: float, base: float) -> bool:
        return worse_by > (self.allowed * base if self.relative else self.allowed) + _ROUNDING


def parse_gates(fail_on: Words) -> list[Gate]:
    values = [fail_on] if isinstance(fail_on, str) else list(fail_on)
    # An empty variable in a CI script must not switch the gates off.
    if not all(map(split_list, values)):
        raise RequestError(f"an empty gate; use {', '.join(GATES)}")
    gates = [_parse_gate(text) for text in dict.fromkeys(split_list(values))]
    named = {gate.name for gate in gates}
    members = [each for each in _regressions() if each.name not in named]
    return [each for gate in gates for each in (members if gate.name == REGRESSIONS else [gate])]


def _regressions() -> Iterator[Gate]:
    member = partial(Gate, text=REGRESSIONS, is_lenient=True)
    yield from (member(name) for name in _PLAIN if name != "code")
    yield member("spills", allowed=0.1, relative=True)
    yield member("occupancy", allowed=0.25, relative=True)
    yield member("private", allowed=256)


def _parse_gate(text: str) -> Gate:
    match = _SPELLING.fullmatch(text.lower())
    if match is None or match[1] not in GATES:
        raise RequestError(f"unknown gate {text!r}; use {', '.join(GATES)}, as in registers:8")
    name, threshold = match.groups()
    if threshold is None:
        return Gate(name, text)
    if name in (REGRESSIONS, *_PLAIN):
        raise RequestError(f"the gate {name} takes no threshold")
    number = _NUMBER.fullmatch(threshold)
    if number and number[2] == "%":
        return Gate(name, text, float(number[1]) / 100, relative=name != "occupancy")
    amount = parse_amount(threshold)
    if amount is None or name == "occupancy" or not (number or name in _IN_BYTES):
        example = {"shared": "1KiB or ", "size": "1MB or ", "occupancy": ""}.get(name, "8 or ")
        raise RequestError(f"{text!r} has no valid threshold; give one such as {example}10%")
    return Gate(name, text, amount)
