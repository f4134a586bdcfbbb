"""The tables that `targets` prints."""

from collections import Counter
from itertools import groupby

from gpuobj.analysis.rows.targets import TargetRow
from gpuobj.cli.output import SCREENFUL, Output
from gpuobj.cli.render.table import Column, drop_column, numeric
from gpuobj.cli.render.text import cut_end, cut_start, human_size, number, shown
from gpuobj.gpus.targets import natural_order, parse_target
from gpuobj.inventory.answers import Listing


def print_targets(
    out: Output, answer: Listing[TargetRow], *, narrowed: bool = False, count_kernels: bool = False
) -> None:
    if answer.rows:
        _print_files(out, answer)
        _print_targets(out, answer.rows, count_kernels=count_kernels)
    else:
        out.nothing_found(answer, "GPU code of that sort" if narrowed else "GPU code")


def _print_files(out: Output, answer: Listing[TargetRow]) -> None:
    files = [(path, list(rows)) for path, rows in groupby(answer.rows, lambda row: row.path)]
    if len(files) == 1:
        if [(file.path, file.named) for file in answer.files] != [(files[0][0], True)]:
            out.line(cut_start(shown(files[0][0]), out.width))
        return
    files.sort(key=lambda file: -sum(row.stored_bytes for row in file[1]))
    kept = files[:SCREENFUL]
    columns = [Column("FILE", shorten=cut_start), *numeric("STORED")]
    out.table(
        [*columns, Column("TARGETS", wrap=True)],
        [
            [shown(path), human_size(sum(row.stored_bytes for row in rows)), _compact(rows)]
            for path, rows in kept
        ],
    )
    out.more(len(files) - len(kept), "--format csv lists all", "smaller files")
    out.line()


def _compact(rows: list[TargetRow]) -> str:
    """`sm_80 86 90+ptx gfx90a 942`: each prefix once."""
    words, previous = [], None
    for row in rows:
        target = row.target or "unknown"
        prefix = target[:3] if parse_target(target) and target[3:4].isdigit() else None
        word = target[3:] if prefix and prefix == previous else target
        if row.by_kind.ptx:
            word += "+ptx" if row.by_kind.cubin else "(ptx)"
        words.append(word)
        previous = prefix
    return " ".join(words)


def _print_targets(out: Output, rows: list[TargetRow], *, count_kernels: bool) -> None:
    ordered = sorted(rows, key=lambda row: natural_order(row.target))
    lines = []
    for target, group in groupby(ordered, lambda row: row.target):
        same = list(group)
        sizes = [row.decoded_bytes for row in same if row.decoded_bytes is not None]
        lines.append(
            [
                target or "unknown",
                _contents(same),
                number(len(same)),
                _kernels(same),
                human_size(sum(row.stored_bytes for row in same)),
                human_size(sum(sizes) if len(sizes) == len(same) else None),
            ]
        )
    columns = [Column("TARGET", shorten=cut_end), Column("CODE OBJECTS", shorten=cut_end)]
    columns += numeric("FILES", "KERNELS", "STORED", "DECODED")
    if len({row.path for row in rows}) == 1:
        drop_column("FILES", columns, lines)
    if not count_kernels:
        drop_column("KERNELS", columns, lines)
    out.table(columns, lines)


def _contents(rows: list[TargetRow]) -> str:
    kinds = Counter[str]()
    for row in rows:
        kinds.update(cubin=row.by_kind.cubin, amdgpu=row.by_kind.amdgpu, ptx=row.by_kind.ptx)
        kinds.update(row.other_kinds)
    text = ", ".join(f"{count:,} {kind}" for kind, count in kinds.items() if count)
    relocatable = sum(row.relocatable_count for row in rows)
    return f"{text} ({relocatable:,} relocatable)" if relocatable else text


def _kernels(rows: list[TargetRow]) -> str:
    if all(row.kernel_count is None for row in rows):
        return "?"
    in_ptx = sum(row.ptx_kernel_count or 0 for row in rows)
    compiled = sum(row.kernel_count or 0 for row in rows) - in_ptx
    at_least = ">= " if any(row.kernel_coverage != "complete" for row in rows) else ""
    return f"{at_least}{compiled:,}" + (f" + {in_ptx:,} ptx" if in_ptx else "")
