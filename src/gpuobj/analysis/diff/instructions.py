"""`diff_code`: one kernel's instructions before and after, as a unified diff."""

from __future__ import annotations

import re
from collections.abc import Iterator
from difflib import unified_diff
from typing import NamedTuple, Unpack

from msgspec.structs import replace

from gpuobj.analysis.code.disassembly import instructions_of
from gpuobj.analysis.code.extraction import payload_of
from gpuobj.analysis.diff.answer import CodeDiff, Side, TargetCodeDiff
from gpuobj.analysis.diff.causes import Listed, causes, changed_settings
from gpuobj.analysis.diff.sides import require_binaries, require_one_standard_input
from gpuobj.analysis.diff.snapshot import ImageKey, labels_of
from gpuobj.analysis.listing.answer import KernelAnswer, KernelDetail
from gpuobj.analysis.listing.finding import Search
from gpuobj.analysis.listing.kernel_query import on_gpus
from gpuobj.engine.reading import Reading
from gpuobj.engine.request import NOTHING_EXTRA, ReadOptions, Request
from gpuobj.engine.sources import Inputs
from gpuobj.formats.nvidia.ptx.tokens import without_comments
from gpuobj.inventory.answers import met_damage, selection_of
from gpuobj.inventory.keywords import Kinds, LoadedBy, Relocatable, Targets
from gpuobj.model.errors import CapacityError, NoSuchKernelError, NotFoundError, RequestError
from gpuobj.model.kinds import KINDS
from gpuobj.model.limits import Limits
from gpuobj.model.options import option
from gpuobj.system.demangle import is_mangled

_NEEDS = replace(NOTHING_EXTRA, details=True, sources=True, code_digests=True)
_MOST_CANDIDATES = 5

_NO_INSTRUCTION = {
    "nvdisasm": re.compile(r"//|\.(?!L)"),
    "llvm-objdump": re.compile(r"[0-9a-f]{16} <|\.\.\."),
    "text": re.compile(r"\.loc\b|\$?L_*(?:tmp|func_begin|func_end)\d+:"),
}
_ADDRESS = re.compile(r"/\*[0-9a-f]{4,}\*/|// [0-9A-F]+:.*")
_OFFSET = re.compile(r"/\*([0-9a-f]{4,})\*/")
# Each of these counts what lies before it, and so changes with any insertion.
_PLACE = re.compile(
    r"(\.L_x_|\.L_|\$L__BB|__local_depot|^s_c?branch\w* |c\[0x4\]\["
    r"|^s_addc?_\w+ s\d+, s\d+, (?=0x\w{3}|lit))"
    r"(?:lit\(\w+\)|\w+)"
)


class _Copy(NamedTuple):
    row: KernelDetail
    data: bytes | None


def diff_code(
    old: Inputs,
    new: Inputs,
    name: str,
    *,
    targets: Targets = (),
    kinds: Kinds = (),
    gpus: LoadedBy = (),
    include_relocatable: Relocatable = False,
    **options: Unpack[ReadOptions],
) -> CodeDiff:
    """How the instructions of the kernel that `find_kernel` finds differ, target by target.

    Both sides must be binaries. Machine code that differs needs the vendor's disassembler.
    """
    require_one_standard_input(old, new)
    request = Request("kernels", selection_of(targets, kinds), _NEEDS, True, probe=payload_of)
    sides = []
    for label, inputs in (("OLD", old), ("NEW", new)):
        with Reading(request, options) as reading:
            sources = reading.find(inputs)
            require_binaries(sources)
            search = Search(sources, request, options, include_relocatable, on_gpus(gpus, None, 0))
            answer, payloads = search.find(name, list, symbols=False)
        _require_found(answer, name, label)
        sides.append((answer, _by_slot(answer, payloads)))
    (before, was), (after, now) = sides
    limits = options.get("limits") or Limits()
    pairs = [(slot, slot) for slot in now if slot in was]
    if not pairs and len(was) == len(now) == 1:
        pairs = list(zip(was, now, strict=True))
    return CodeDiff(
        after.rows[0].name,
        after.rows[0].demangled_name,
        [_compare(was[first], now[second], first, second, limits) for first, second in pairs],
        labels_of(was.keys() - {slot for slot, _ in pairs}),
        labels_of(now.keys() - {slot for _, slot in pairs}),
        list(dict.fromkeys(before.limitations + after.limitations)),
        _side(before),
        _side(after),
    )


def _side(answer: KernelAnswer) -> Side:
    unread = (file.problems for file in answer.files)
    return Side("binaries", 1, not any(unread), answer.files, answer.counts)


def _require_found(answer: KernelAnswer, name: str, side: str) -> None:
    names = [each.demangled_name or each.name for each in answer.candidates]
    listed = "; ".join(each[:200] for each in names[:_MOST_CANDIDATES])
    if answer.outcome == "ambiguous":
        raise RequestError(f"in {side}, {name!r} means {len(names):,} kernels, such as {listed}")
    if answer.outcome != "found":
        similar = f"; similar: {listed}" if listed else ""
        error = NotFoundError if met_damage(answer.files, answer.limitations) else NoSuchKernelError
        raise error(f"no kernel that could be read in {side} is named {name!r}{similar}")


def _by_slot(answer: KernelAnswer, payloads: list[bytes | None]) -> dict[ImageKey, list[_Copy]]:
    copies: dict[ImageKey, list[_Copy]] = {}
    for row, data in zip(answer.rows, payloads, strict=True):
        copies.setdefault(ImageKey(row.kind, row.target, row.relocatable), []).append(
            _Copy(row, data)
        )
    return copies


def _compare(
    old: list[_Copy], new: list[_Copy], was: ImageKey, now: ImageKey, limits: Limits
) -> TargetCodeDiff:
    """Of several copies, it shows the first that the other side lacks."""
    digests = [{each.row.code_sha256 for each in side} for side in (old, new)]
    if digests[0] == digests[1] and None not in digests[0]:
        settings = (
            list(changed_settings(old[0].row, new[0].row)) if len(old) == len(new) == 1 else []
        )
        return TargetCodeDiff(now.label, bool(settings), "", settings)
    shown = [
        next((each for each in side if each.row.code_sha256 not in others), side[0])
        for side, others in ((old, digests[1]), (new, digests[0]))
    ]
    placed = [list(_lines(each, limits)) for each in shown]
    exact = [[line for _, line in lines] for lines in placed]
    placeless = [[_PLACE.sub(r"\1N", line) for line in lines] for lines in exact]
    before, after = placeless if placeless[0] != placeless[1] else exact
    lines = unified_diff(before, after, f"OLD {was.label}", f"NEW {now.label}", lineterm="")
    text = "".join(f"{line}\n" for line in lines)
    changed = bool(text) or None not in digests[0] | digests[1]
    first, second = (
        Listed(each.row, each.data or b"", its) for each, its in zip(shown, placed, strict=True)
    )
    return TargetCodeDiff(
        now.label, changed, text, causes(first, second, limits) if changed else []
    )


def _lines(copy: _Copy, limits: Limits) -> Iterator[tuple[int | None, str]]:
    """Each with its offset, where it is a cubin's instruction."""
    row, tool = copy.row, KINDS[copy.row.kind].disassembler or ""
    if copy.data is None:
        raise CapacityError(f"the object {row.object_id} is over a limit; see {option('limits')}")
    [text], _ = instructions_of(row.kind, [row], copy.data, limits, lines=False)
    if tool == "text":
        text = without_comments(text.encode()).decode()
    # A mangled name holds the parameters' types and the hashes of its build.
    for line in (text.replace(row.name, "KERNEL") if is_mangled(row.name) else text).splitlines():
        words = " ".join(_ADDRESS.sub("", line).split())
        if words and words != "NOP;" and not _NO_INSTRUCTION[tool].match(words):
            offset = _OFFSET.search(line)
            yield int(offset[1], 16) if offset else None, words
