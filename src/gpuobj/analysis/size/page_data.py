"""The figures that the page shows, cut down to what a browser handles with ease."""

import os
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

from msgspec import Struct

from gpuobj.analysis.size.answer import Drop, Duplicate, Measure, SizeAnswer, SizeBudget
from gpuobj.analysis.size.grouping import FOLDED, Demangled, kernel_label, target_label
from gpuobj.analysis.size.tally import Amount, Share, summed, total_of
from gpuobj.model.limitations import problems_in
from gpuobj.model.names import family
from gpuobj.model.paths import MEMBER_MARK, NestedPath

MOST_KERNELS = 50_000
MOST_CELLS = 300_000
MOST_NAME_CHARACTERS = 64_000_000
MOST_DUPLICATES = 1000
_MOST_FILES = 1000
_MOST_TARGETS = 1000
_MOST_WARNINGS = 20
_LONGEST_WARNING = 2000

_CellKey = tuple[int, int, int, str]


class _Label(NamedTuple):
    raw: str
    demangled: str | None
    family: int
    is_kernel: bool


class _Waste(Struct, kw_only=True):
    """The sums cover all duplicates, also those beyond `largest`."""

    largest: list[Duplicate]
    count: int
    copies: int
    amount: Amount
    clashes: int
    """How many kernels several libraries export."""


class PageData(Struct, kw_only=True):
    title: str
    measure: Measure
    root: str
    """The start that the paths share, which the page says only once."""
    files: list[str]
    targets: list[str]
    kinds: list[str]
    families: list[str]
    labels: list[_Label]
    cells: list[tuple[int, int, int, int, int, int | None, int, bool, bool]]
    """The positions of a file, a target, a kind and a label, then the fields of an `Amount`."""
    drop: Drop | None
    budget: SizeBudget | None
    waste: _Waste | None
    warnings: list[str]


def page_data(
    title: str, answer: SizeAnswer, parts: Sequence[Share], demangled: Demangled
) -> PageData:
    """Whatever is beyond a bound is folded, not left out, so the totals still hold."""
    files = _ranked(((_file(part), part.amount) for part in parts), _MOST_FILES)
    targets = _ranked(((_target(part), part.amount) for part in parts), _MOST_TARGETS)
    kinds = _numbered(part.place.kind for part in parts)
    cells = summed(
        (
            (
                files.get(_file(part), len(files)),
                targets.get(_target(part), len(targets)),
                kinds[part.place.kind],
                kernel_label(part),
            ),
            part.amount,
        )
        for part in parts
    )
    names = _kept_names(cells, demangled)
    folded = summed(
        ((file, target, kind, names.get(name, len(names))), amount)
        for (file, target, kind, name), amount in cells.items()
    )
    kernels = {part.kernel for part in parts}
    warnings = _warnings(answer)
    if left_out := len(kernels - names.keys() - {None}):
        warnings.append(f"The smallest {left_out:,} kernels are folded into {FOLDED}.")
    family_of = {name: family(demangled.get(name) or name) for name in (*names, FOLDED)}
    families = _numbered(family_of.values())
    return PageData(
        title=title,
        measure=answer.ordered_by,
        root=_root(files),
        files=[*files, FOLDED],
        targets=[*targets, FOLDED],
        kinds=list(kinds),
        families=list(families),
        labels=[
            _Label(name, demangled.get(name), families[family_of[name]], name in kernels)
            for name in (*names, FOLDED)
        ],
        cells=[
            (*key, each.stored, each.decoded, each.packed, each.estimated, each.compressed)
            for key, each in folded.items()
        ],
        drop=answer.drop,
        budget=answer.budget,
        waste=None if answer.duplicates is None else _waste(answer.duplicates),
        warnings=warnings,
    )


def _file(part: Share) -> str:
    return str(NestedPath.parse(part.place.path))


def _root(paths: Collection[str]) -> str:
    """The one archive that holds the files, or else the folder that holds them all."""
    on_disk = sorted({path.partition(MEMBER_MARK)[0] for path in paths})
    if len(on_disk) == 1 and any(MEMBER_MARK in path for path in paths):
        return on_disk[0] + MEMBER_MARK
    # commonpath would respell the paths, and refuses a mix of absolute and relative ones.
    common = os.path.commonprefix(on_disk)  # noqa: RUF071
    return common[: max(common.rfind("/"), common.rfind(os.sep)) + 1]


def _waste(duplicates: list[Duplicate]) -> _Waste:
    return _Waste(
        largest=duplicates[:MOST_DUPLICATES],
        count=len(duplicates),
        copies=sum(each.wasted_copies for each in duplicates),
        amount=total_of(
            Amount(
                each.stored_bytes, each.decoded_bytes, each.packed_bytes, each.stored_is_estimate
            )
            for each in duplicates
        ),
        clashes=len({each.name for each in duplicates if len(each.exported_by) > 1}),
    )


def _target(part: Share) -> str:
    return target_label(part) or "unknown"


def _numbered(values: Iterable[str]) -> dict[str, int]:
    return {value: position for position, value in enumerate(dict.fromkeys(values))}


def _ranked(entries: Iterable[tuple[str, Amount]], most: int) -> dict[str, int]:
    """The largest, each with its position."""
    sums = summed(entries)
    return _numbered(sorted(sums, key=lambda key: -sums[key].stored)[:most])


def _kept_names(cells: Mapping[_CellKey, Amount], demangled: Demangled) -> dict[str, int]:
    uses = Counter(key[-1] for key in cells)
    kept, room, characters = {}, MOST_CELLS, MOST_NAME_CHARACTERS
    ranked = _ranked(((key[-1], amount) for key, amount in cells.items()), MOST_KERNELS)
    for name, position in ranked.items():
        room -= uses[name]
        characters -= len(name) + len(demangled.get(name) or "")
        if room < 0 or characters < 0:
            break
        kept[name] = position
    return kept


def _warnings(answer: SizeAnswer) -> list[str]:
    problems = answer.limitations + [
        f"{NestedPath.parse(file.path)}: {text}"
        for file in answer.files
        for text in ([file.error.message] if file.error else problems_in(file.limitations))
    ]
    listed = [text[:_LONGEST_WARNING] for text in problems[:_MOST_WARNINGS]]
    if more := len(problems) - len(listed):
        listed.append(f"{more:,} more problems are not shown.")
    return listed
