"""Says what changed in a kernel, where its instructions do not show that or only as numbers."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from gpuobj.analysis.code.annotation import quoted
from gpuobj.analysis.listing.answer import KernelDetail
from gpuobj.binary.region import Region
from gpuobj.formats.digests import float_modes, is_literal, literal_digest, read_digests
from gpuobj.formats.nvidia.cubin.opcodes import INSTRUCTION_BYTES, is_rescheduled
from gpuobj.formats.references import Reach, read_references
from gpuobj.model.errors import CONTENT_ERRORS
from gpuobj.model.limits import Limits
from gpuobj.model.stable_names import stable_name
from gpuobj.model.wording import counted, listed
from gpuobj.system.demangle import Demangler

_NUMBER = re.compile(r"(?<=[ ,])-?(?:0[xf][0-9a-fA-F]+|\d[\d.]*(?:e[-+]\d+)?)(?=[ ,;]|\Z)")
_MOST_NAMED = 4
_LONGEST_STRING = 80


class Listed(NamedTuple):
    kernel: KernelDetail
    data: bytes
    """Of its code object."""
    lines: list[tuple[int | None, str]]


class _Reached(NamedTuple):
    strings: dict[str, str]
    """By digest, which leaves out the folders of source files."""
    functions: dict[str, str]
    """The digest of each."""


def causes(old: Listed, new: Listed, limits: Limits) -> list[str]:
    found = [*changed_settings(old.kernel, new.kernel), *_numbers(old, new)]
    with suppress(*CONTENT_ERRORS):
        found += _references(_reached(old, limits), _reached(new, limits))
    if [text for _, text in old.lines] == [text for _, text in new.lines]:
        found += _scheduling(old, new, is_alone=not found)
        return found or ["a table of numbers or addresses that it uses changed"]
    return found


def changed_settings(old: KernelDetail, new: KernelDetail) -> Iterator[str]:
    was, now = (
        {
            "most threads that a block can have": each.launch.max_threads,
            "wave size": each.launch.wavefront_size,
            "required block": each.launch.required_block,
            "cluster shape": each.launch.cluster_shape,
            "largest cluster": each.launch.max_cluster_blocks,
            "floating-point mode": (modes := float_modes(each)) and hex(modes),
        }
        for each in (old, new)
    )
    for what in was:
        if was[what] != now[what]:
            yield f"the {what} changed from {was[what] or 'none'} to {now[what] or 'none'}"


def _numbers(old: Listed, new: Listed) -> Iterator[str]:
    """Only where nothing else in the instructions differs."""
    was, now = ("\n".join(f"{text} " for _, text in each.lines) for each in (old, new))
    if _NUMBER.sub("", was) == _NUMBER.sub("", now):
        pairs = zip(_NUMBER.findall(was), _NUMBER.findall(now), strict=False)
        changes = list(dict.fromkeys(pair for pair in pairs if pair[0] != pair[1]))
        if len(changes) <= _MOST_NAMED:
            yield from (f"the literal {_spelled(a)} became {_spelled(b)}" for a, b in changes)


def _spelled(number: str) -> str:
    return f"{number} ({int(number, 16)})" if "0x" in number else number


def _reached(side: Listed, limits: Limits) -> _Reached:
    region, kind = Region.of(side.data), side.kernel.kind
    reach = Reach(read_references(kind, region, limits), limits)
    names = reach.of(side.kernel.name)
    uses = (use for name in names for use in reach.uses(name))
    texts = (use.text for use in uses if use.text and (not use.name or is_literal(use.name)))
    digests = read_digests(kind, region, limits, frozenset(names)).functions
    return _Reached(
        {literal_digest(text.encode()): text for text in texts},
        {stable_name(name): digest for name, digest in digests.items()},
    )


def _references(old: _Reached, new: _Reached) -> Iterator[str]:
    gone, come = (
        listed(
            [quoted(text[:_LONGEST_STRING]) for key, text in ours.items() if key not in theirs],
            _MOST_NAMED,
        )
        for ours, theirs in ((old.strings, new.strings), (new.strings, old.strings))
    )
    if gone and come:
        yield f"the string {gone} became {come}"
    elif gone or come:
        yield f"it {'no longer' if gone else 'now'} uses the string {gone or come}"
    changed = [name for name, now in new.functions.items() if old.functions.get(name, now) != now]
    for name, demangled in zip(changed[:_MOST_NAMED], Demangler().demangle(changed), strict=False):
        yield f"the function {demangled or name}, which it calls, changed"


def _scheduling(old: Listed, new: Listed, *, is_alone: bool) -> Iterator[str]:
    places = old.kernel.code_location, new.kernel.code_location
    if not (places[0] and places[1]):
        return

    def instruction(side: Listed, start: int) -> bytes:
        return side.data[start : start + INSTRUCTION_BYTES]

    moved = [
        f"{at:#x}, {text.rstrip('; ')}"
        for at, text in new.lines
        if at is not None
        and is_rescheduled(
            instruction(old, places[0].offset + at), instruction(new, places[1].offset + at)
        )
    ]
    if moved:
        which = (
            "the instruction" if len(moved) == 1 else f"{counted(len(moved), 'instruction')}, first"
        )
        yield f"{'only ' * is_alone}scheduling bits changed, in {which} at {moved[0]}"
