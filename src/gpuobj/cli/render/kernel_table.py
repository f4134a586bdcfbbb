"""Kernel rows as a table for people."""

from collections import Counter
from collections.abc import Mapping, Sequence
from operator import attrgetter
from typing import TYPE_CHECKING

from gpuobj.analysis.listing.kernel_fields import title_of
from gpuobj.analysis.rows.kernels import GPU_FIELDS, KernelRow, OccupancyRow
from gpuobj.cli.output import Output
from gpuobj.cli.render.causes import CAPS, LAUNCHES, spilled
from gpuobj.cli.render.name_labels import name_column, shorten_apart
from gpuobj.cli.render.table import Column
from gpuobj.cli.render.text import cut_end, cut_start, number, shown
from gpuobj.model.kinds import KINDS
from gpuobj.model.paths import last_name

if TYPE_CHECKING:
    from gpuobj.gpus.occupancy import NextStep

TABLE_FIELDS = (
    "target",
    "kind",
    "registers",
    "static_shared_bytes",
    "private_bytes",
    "spills",
    "parameter_count",
    "demangled_name",
)
GPU_TABLE_FIELDS = (
    "gpu",
    "target",
    "registers",
    "static_shared_bytes",
    "block_size",
    "occupancy",
    "occupancy_limiter",
    "next_step",
    "demangled_name",
)
_TEXTS = frozenset(
    {
        "object_id",
        "kind",
        "spills_to",
        "register_cap",
        "occupancy_limiter",
        "block_size_source",
        "launch",
    }
)
_LONG_TEXTS = frozenset(
    {"target", "uses", "code_sha256", "gpu", "occupancy_limitation", "next_step", "launch_reason"}
)
_MOST_SENTENCES = 5
_LONGEST_FILE_LABEL = 12
_ONLY_COMPILED = frozenset(
    {"registers", "private_bytes", "code_bytes", "spills", "dynamic_stack"}
    | {"spill_store_bytes", "spill_load_bytes"}
)
_ONLY_WITH_VGPRS = frozenset({"sgpr", "agpr", "vgpr_spills", "sgpr_spills"})
_SHORT_NOUNS = {
    "registers": "regs",
    "sgprs": "SGPRs",
    "shared_bytes": "B shared",
    "barriers": "barriers",
}


def print_kernels(
    out: Output,
    fields: Sequence[str],
    rows: Sequence[KernelRow],
    *,
    asked: bool,
    several_files: bool,
    steps: "Mapping[str | None, NextStep | None]",
) -> None:
    """Unless the fields were `asked` for, what all rows share goes into a line of its own."""
    rated = [row for row in rows if isinstance(row, OccupancyRow)]
    fields = list(fields)
    if rated and not asked:
        _lift_out(out, fields, rated)
    columns = [_column(field, is_whole=asked) for field in fields]
    short_steps = {text: _short_step(step) for text, step in steps.items() if step}
    texts = [_cells(rows, field, short_steps) for field in fields]
    spilling = [] if asked or "spills" not in fields else [row for row in rows if row.spills]
    if spilling:
        texts[fields.index("spills")] = [
            spilled(row) if row.spills else _cell(row, "spills", {}) for row in rows
        ]
    if rows and several_files and not asked:
        _add_files(out, columns, texts, rows)
    else:
        out.table_of_columns(columns, texts)
    if any(row.spill_store_bytes for row in spilling):
        out.line("SPILLS: bytes stored + bytes loaded, as ptxas counts them.", "dim")
    if "register_cap" in fields and not asked:
        for cap in filter(None, dict.fromkeys(row.register_cap for row in rows)):
            out.paragraph(f"CAP {cap}: {CAPS[cap]}.", style="dim")
    if "block_size" in fields:
        _explain_block_sizes(out, rated)
    if "occupancy" in fields:
        for reason, count in Counter(row.occupancy_limitation for row in rated).items():
            if reason:
                out.line(f"Occupancy is unknown for {count:,}: {reason}.", "dim")
    _explain_launches(out, rated)


def _column(field: str, *, is_whole: bool) -> Column:
    title = title_of(field)
    if field in ("name", "demangled_name"):
        return Column(title) if is_whole else name_column(title)
    if field in (*_LONG_TEXTS, "path"):
        shorten = cut_start if field == "path" else cut_end
        return Column(title, shorten=None if is_whole else shorten)
    return Column(title, right=field not in _TEXTS)


def _explain_launches(out: Output, rows: Sequence[OccupancyRow]) -> None:
    alike: dict[tuple[str, str, str], list[str]] = {}
    for row in rows:
        # Triton opts in by itself.
        if row.launch_reason and (row.launch == "fails" or row.block_size_source != "triton"):
            key = row.launch or "", row.gpu, row.launch_reason
            alike.setdefault(key, []).append(row.demangled_name or row.name)
    for (launch, gpu, reason), names in sorted(alike.items())[:_MOST_SENTENCES]:
        [who] = shorten_apart(names[:1], out.width // 2, brief=True).values()
        if len(names) > 1:
            who += f" and {len(names) - 1:,} more"
        style = "red" if launch == "fails" else None
        out.paragraph(f"{LAUNCHES[launch]} on {gpu}: {who}; {reason}.", style=style)
    out.more(len(alike) - _MOST_SENTENCES, "see --fields launch,launch_reason", "more causes")


def _lift_out(out: Output, fields: list[str], rows: Sequence[OccupancyRow]) -> None:
    """The table has room for the GPU or for the target, and `--fields` for both."""
    if not any(row.next_step for row in rows):
        fields.remove("next_step")
    if any(row.block_size_source == "triton" for row in rows):
        fields.insert(fields.index("block_size"), "dynamic_shared_bytes")
        if "static_shared_bytes" in fields and not any(row.static_shared_bytes for row in rows):
            fields.remove("static_shared_bytes")
    if len({row.gpu for row in rows}) > 1:
        fields.remove("target")
        return
    fields.remove("gpu")
    heading = f"On {rows[0].gpu}"
    if len({(row.target, row.kind) for row in rows}) == 1:
        fields.remove("target")
        heading += f", from {rows[0].target} {'PTX' if rows[0].kind == 'ptx' else 'code'}"
    out.line(heading)


def _add_files(
    out: Output, columns: list[Column], texts: list[list[str]], rows: Sequence[KernelRow]
) -> None:
    """Next steps leave no room for a column of files, so there each file gets a table."""
    if not isinstance(rows[0], OccupancyRow):
        labels = _file_labels(list(dict.fromkeys(shown(row.path) for row in rows)))
        files = [labels[shown(row.path)] for row in rows]
        out.table_of_columns([*columns, Column("FILE")], [*texts, files])
        for path, label in labels.items():
            start = f"FILE {label}: "
            out.line(start + cut_start(path, out.width - len(start)), "dim")
        return
    by_file: dict[str, list[Sequence[str]]] = {}
    for *line, row in zip(*texts, rows, strict=True):
        by_file.setdefault(shown(row.path), []).append(line)
    for path, its_lines in by_file.items():
        out.line()
        out.line(cut_start(path, out.width))
        out.table(columns, its_lines)


def _file_labels(paths: list[str]) -> dict[str, str]:
    """Names up to the first dot if all are short and distinct, else numbers: kernels need room."""
    labels = [last_name(path).partition(".")[0] for path in paths]
    if len(set(labels)) < len(paths) or not all(0 < len(x) <= _LONGEST_FILE_LABEL for x in labels):
        labels = [str(at + 1) for at in range(len(paths))]
    return dict(zip(paths, labels, strict=True))


def _explain_block_sizes(out: Output, rows: Sequence[OccupancyRow]) -> None:
    sources = {row.block_size_source for row in rows}
    meanings = {
        "given": "as given",
        "launch-bounds": "from the launch bounds",
        "triton": "from the JSON that Triton wrote, as is DYNAMIC",
        "best": "* marks the best size, where there are no launch bounds",
    }
    if said := [text for source, text in meanings.items() if source in sources]:
        out.line(f"BLOCK: {'; '.join(said)}.", "dim")


def _occupancy_cell(row: OccupancyRow, field: str) -> str | None:
    if field in ("occupancy_limitation", "launch_reason") and getattr(row, field) is None:
        return "-"
    if row.occupancy is None:
        return None
    if field == "occupancy":
        return "fails" if row.launch == "fails" else f"{row.occupancy:.0%}"
    if field == "block_size":
        return f"{row.block_size}{'*' if row.block_size_source == 'best' else ' '}"
    return None


def _short_step(step: "NextStep") -> str:
    """Such as `-8 regs: 75%`."""
    gives = f"{step.fraction:.0%}"
    if not step.savings:
        return f"block {step.block_size}: {gives}"
    savings = ", ".join(f"-{amount:,} {_SHORT_NOUNS[what]}" for what, amount in step.savings)
    return f"{savings}: {gives}" + (f" at {step.block_size}" if step.block_size else "")


def _cells(
    rows: Sequence[KernelRow], field: str, short_steps: Mapping[str | None, str]
) -> list[str]:
    """A column. Few of its values differ, and what depends on no other field is spelled once."""
    if field == "demangled_name":
        return [row.demangled_name or row.name for row in rows]
    if field in (*GPU_FIELDS, "uses"):
        return [_cell(row, field, short_steps) for row in rows]
    values = list(map(attrgetter(field), rows))
    distinct = set(values)
    known = {value: _spelled(value) for value in distinct if value is not None}
    if None not in distinct:
        return list(map(known.__getitem__, values))
    return [
        _cell(row, field, short_steps) if value is None else known[value]
        for value, row in zip(values, rows, strict=True)
    ]


def _cell(row: KernelRow, field: str, short_steps: Mapping[str | None, str]) -> str:
    """`-` where a value does not apply, `?` where it is unknown."""
    if field == "next_step":
        return short_steps.get(getattr(row, field), "-")
    if isinstance(row, OccupancyRow) and (text := _occupancy_cell(row, field)):
        return text
    if (value := getattr(row, field)) is not None:
        return _spelled(value)
    kind = KINDS[row.kind]
    does_not_apply = (
        (field in _ONLY_COMPILED and not kind.is_machine_code)
        or (field in _ONLY_WITH_VGPRS and not kind.has_vgprs)
        or (field == "spills_to" and not row.spills)
        or field == "register_cap"
        or field == "path"
    )
    return "-" if does_not_apply else number(value)


def _spelled(value: int | str | list[str]) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, list):
        return ",".join(value) or "-"
    return value if isinstance(value, str) else number(value)
