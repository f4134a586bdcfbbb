"""The figures that the page shows, cut down to what a browser handles with ease."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from msgspec import Struct

from gpuobj.analysis.size.answer import SizeAnswer
from gpuobj.analysis.size.grouping import FOLDED, Demangled, kernel_label
from gpuobj.analysis.size.tally import LEFTOVERS, Amount, Part, summed
from gpuobj.model.kinds import MACHINE_CODE_KINDS
from gpuobj.model.limitations import is_problem
from gpuobj.model.names import family, shorten

MOST_KERNELS = 50_000
MOST_CELLS = 300_000
_MOST_FILES = 200
_MOST_GROUPS = 200
_MOST_WARNINGS = 20
_LONGEST_TEXT = 2000
_SHORT_NAME = 120


class _Label(NamedTuple):
    name: str
    short: str
    family: str
    is_kernel: bool


class PageData(Struct):
    title: str
    files: list[str]
    groups: list[str]
    labels: list[_Label]
    cells: list[tuple[int, int, int, int, int | None, int, bool, bool]]
    """Positions in the three lists, then the fields of an `Amount`."""
    warnings: list[str]


def page_data(
    title: str, answer: SizeAnswer, parts: Sequence[Part], demangled: Demangled
) -> PageData:
    """Whatever is beyond a bound is folded, not left out, so the totals still hold."""
    files = _ranked(((part.place.path or "-", part.amount) for part in parts), _MOST_FILES)
    groups = _ranked(((_group(part), part.amount) for part in parts), _MOST_GROUPS)
    cells = summed(
        (
            (
                files.get(part.place.path or "-", len(files)),
                groups.get(_group(part), len(groups)),
                kernel_label(part),
            ),
            part.amount,
        )
        for part in parts
    )
    names = _kept_names(cells)
    folded = summed(
        ((file, group, names.get(name, len(names))), amount)
        for (file, group, name), amount in cells.items()
    )
    kernels = {part.kernel for part in parts}
    warnings = _warnings(answer)
    if left_out := len(kernels - names.keys() - {None}):
        warnings.append(f"The smallest {left_out:,} kernels are folded into {FOLDED}.")
    return PageData(
        _cut(title),
        [*map(_cut, files), FOLDED],
        [*map(_cut, groups), FOLDED],
        [_label(demangled.get(name) or name, name in kernels) for name in (*names, FOLDED)],
        [
            (*key, each.stored, each.decoded, each.packed, each.estimated, each.compressed)
            for key, each in folded.items()
        ],
        warnings,
    )


def _group(part: Part) -> str:
    place = part.place
    if place.kind in LEFTOVERS:
        return LEFTOVERS[place.kind]
    target = place.target or "unknown"
    return target if place.kind in MACHINE_CODE_KINDS else f"{target} {place.kind}"


def _ranked(entries: Iterable[tuple[str, Amount]], most: int) -> dict[str, int]:
    """The largest, each with its position."""
    sums = summed(entries)
    largest = sorted(sums, key=lambda key: -sums[key].stored)[:most]
    return {key: position for position, key in enumerate(largest)}


def _kept_names(cells: dict[tuple[int, int, str], Amount]) -> dict[str, int]:
    uses = Counter(name for _, _, name in cells)
    kept, room = {}, MOST_CELLS
    ranked = _ranked(((key[2], amount) for key, amount in cells.items()), MOST_KERNELS)
    for name, position in ranked.items():
        room -= uses[name]
        if room < 0:
            break
        kept[name] = position
    return kept


def _label(name: str, is_kernel: bool) -> _Label:
    return _Label(_cut(name), shorten(name, _SHORT_NAME), _cut(family(name)), is_kernel)


def _cut(text: str) -> str:
    return text if len(text) <= _LONGEST_TEXT else text[:_LONGEST_TEXT] + "..."


def _warnings(answer: SizeAnswer) -> list[str]:
    problems = [
        _cut(f"{file.path or '-'}: {text}")
        for file in answer.files
        for text in ([file.error.message] if file.error else filter(is_problem, file.limitations))
    ]
    more = len(problems) - _MOST_WARNINGS
    return problems[:_MOST_WARNINGS] + [f"{more:,} more problems are not shown."] * (more > 0)
