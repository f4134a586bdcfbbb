"""One kernel, laid out for people."""

from collections.abc import Callable, Sequence

from gpuobj.analysis.listing.answer import KernelDetail, OccupancyDetail
from gpuobj.cli.output import SCREENFUL, Output
from gpuobj.cli.render.build_facts import build_facts
from gpuobj.cli.render.causes import CAPS, spilled
from gpuobj.cli.render.name_labels import name_column
from gpuobj.cli.render.symbol_table import byte_range
from gpuobj.cli.render.table import Column, drop_column, numeric
from gpuobj.cli.render.text import cut_end, cut_start, number, shown
from gpuobj.model.kernel import Parameter
from gpuobj.model.kinds import KINDS
from gpuobj.model.wording import listed

_RESOURCES: dict[str, Callable[[KernelDetail], int | None]] = {
    "REGS": lambda k: k.registers.per_thread,
    "SGPR": lambda k: k.registers.sgpr,
    "AGPR": lambda k: k.registers.agpr or None,
    "SHARED": lambda k: k.static_shared_bytes,
    "STACK": lambda k: k.private_bytes,
    "SPILLS": lambda k: k.spills,
    "CODE": lambda k: k.code_bytes,
}
_MOST_MNEMONICS = _MOST_LINES = 8
_AMD_ONLY = ("SGPR", "AGPR")
_BLOCK_SOURCES = {
    "given": "given",
    "launch-bounds": "launch bounds",
    "best": "the best",
    "triton": "from Triton's JSON",
}


def print_kernel(out: Output, rows: Sequence[KernelDetail], *, offsets: bool) -> None:
    # Code that several GPUs load has a row for each.
    images = list({(each.path, each.id): each for each in rows}.values())
    first = images[0]
    out.line(first.demangled_name or first.name, "bold")
    if first.demangled_name:
        out.line(first.name, "dim")
    out.line(f"in {listed(dict.fromkeys(shown(each.path) for each in images), 3)}")
    if stubs := dict.fromkeys(hex(at) for each in images for at in each.host_stubs or ()):
        out.line(f"Host stub at {listed(stubs, 6)}")
    _print_layouts(out, images)
    kept = images[:SCREENFUL] if out.is_terminal else images
    out.line()
    _print_resources(out, kept)
    _print_code(out, kept)
    _print_occupancy(out, [each for each in rows if isinstance(each, OccupancyDetail)])
    _print_lines(out, kept)
    if offsets:
        out.line()
        _print_sources(out, kept)
    out.more(len(images) - len(kept), "narrow it with --target", "more code objects")
    for text in dict.fromkeys(text for each in images for text in each.limitations):
        out.line(f"note ({_labels([k for k in images if text in k.limitations])}): {text}")


def _labels(images: Sequence[KernelDetail]) -> str:
    names = (f"{k.target} PTX" if k.kind == "ptx" else k.target or "unknown" for k in images)
    return listed(dict.fromkeys(names), 6)


def _print_layouts(out: Output, images: Sequence[KernelDetail]) -> None:
    """One table for each distinct layout, since most targets agree."""
    layouts: dict[object, list[KernelDetail]] = {}
    for image in images:
        ranges = tuple((each.offset, each.size, each.hidden) for each in image.parameters)
        layouts.setdefault((ranges, image.parameter_count, image.parameter_bytes), []).append(image)
    for same in layouts.values():
        # PTX knows the types of a kernel whose name is not mangled.
        best = max(same, key=lambda image: sum(each.type is not None for each in image.parameters))
        out.line()
        if best.parameter_count == 0:
            out.line(f"No arguments ({_labels(same)})")
            continue
        size = "" if best.parameter_bytes is None else f", {best.parameter_bytes:,} bytes"
        out.line(f"Arguments{size}{'' if best.parameters else ' not known'} ({_labels(same)})")
        if best.parameters:
            columns = [*numeric("#", "OFFSET", "SIZE", "PADDING"), Column("TYPE", shorten=cut_end)]
            rows = [_parameter_line(each, best) for each in best.parameters]
            if all(each.padding_after is None for each in best.parameters):
                drop_column("PADDING", columns, rows)
            out.table(columns, rows)


def _parameter_line(parameter: Parameter, image: KernelDetail) -> list[str]:
    name = parameter.name if image.kind != "ptx" else None
    description = parameter.kind if parameter.hidden else parameter.type or parameter.kind
    return [
        str(parameter.ordinal),
        number(parameter.offset),
        number(parameter.size),
        "" if parameter.padding_after == 0 else number(parameter.padding_after),
        " ".join(filter(None, [description, name])),
    ]


def _print_resources(out: Output, images: Sequence[KernelDetail]) -> None:
    titles = [
        title
        for title, value in _RESOURCES.items()
        if title not in _AMD_ONLY or any(value(image) is not None for image in images)
    ]
    columns = [Column("TARGET", shorten=cut_end), Column("KIND"), *numeric(*titles)]
    lines = [
        [k.target or "unknown", k.kind, *(_resource(k, title) for title in titles)] for k in images
    ]
    out.table(columns, lines)
    _print_by_targets(out, "Launch", images, _launch)
    _print_by_targets(out, "Spills", images, lambda k: CAPS.get(k.register_cap or "", ""))
    _print_by_targets(out, "Build", images, _build)


def _print_by_targets(
    out: Output, title: str, images: Sequence[KernelDetail], describe: Callable[[KernelDetail], str]
) -> None:
    """One line for each distinct description, since most targets agree."""
    described = [(describe(image), image) for image in images]
    for text in dict.fromkeys(text for text, _ in described if text):
        out.line(f"{title} ({_labels([k for each, k in described if each == text])}): {text}")


def _build(image: KernelDetail) -> str:
    return ", ".join(build_facts(image.producer))


def _print_code(out: Output, images: Sequence[KernelDetail]) -> None:
    _print_by_targets(out, "Uses", images, lambda image: ", ".join(image.uses or ()))
    _print_by_targets(out, "Stub", images, lambda k: "it only exits or traps" if k.stub else "")
    mixes = dict.fromkeys(
        (_labels([image]), number(image.instructions), _commonest(image.instruction_mix))
        for image in images
        if image.instruction_mix
    )
    if mixes:
        out.line()
        columns = [Column("TARGET"), *numeric("INSTRUCTIONS"), Column("COMMONEST", wrap=True)]
        out.table(columns, list(mixes))


def _commonest(mix: dict[str, int]) -> str:
    return listed((f"{name} {count:,}" for name, count in mix.items()), _MOST_MNEMONICS)


def _print_occupancy(out: Output, rows: Sequence[OccupancyDetail]) -> None:
    """In sentences, since a next step is too long for a column."""
    if rows:
        out.line()
        out.line("Theoretical occupancy")
    for lines in dict.fromkeys(map(_occupancy_lines, rows)):
        for line in lines:
            out.paragraph(line, subsequent_indent="      ")


def _occupancy_lines(row: OccupancyDetail) -> tuple[str, ...]:
    where = f"  {row.gpu}, from {_labels([row])}"
    if row.launch_outcome == "fails":
        return (f"{where}: cannot launch; {row.launch_reason}",)
    if row.occupancy is None:
        return (f"{where}: unknown; {row.occupancy_limitation}",)
    source = _BLOCK_SOURCES[row.block_size_source or ""]
    limited = "" if row.occupancy_limiter == "none" else f", limited by {row.occupancy_limiter}"
    first = f"{where}: {row.occupancy:.0%} at block size {row.block_size} ({source}){limited}"
    shared = row.dynamic_shared_bytes and f"with {row.dynamic_shared_bytes:,} dynamic shared bytes"
    largest = (
        f"it takes up to {number(row.max_block_size)} threads"
        f" and {number(row.max_dynamic_shared_bytes)} dynamic shared bytes"
    )
    notes = shared, row.launch_reason, row.next_step, largest
    return first, *(f"    {text}" for text in notes if text)


def _print_lines(out: Output, images: Sequence[KernelDetail]) -> None:
    """Of the image that spills most, or else of the newest."""
    known = [each for each in reversed(images) if each.lines]
    if not known:
        return
    image = max(known, key=lambda each: each.spills or 0)
    lines = image.lines or []
    out.line()
    out.line(f"Costliest lines ({_labels([image])})")
    columns = [*numeric("CODE", "SPILL INSTRUCTIONS"), Column("LINE", shorten=cut_start)]
    rows = [
        [number(each.code_bytes), number(each.spill_instructions), each.line, each.function]
        for each in lines[:_MOST_LINES]
    ]
    columns.append(name_column("FUNCTION"))
    if not image.spills:
        drop_column("SPILL INSTRUCTIONS", columns, rows)
    out.table(columns, rows)
    out.more(len(lines) - _MOST_LINES, "--json lists all")


def _resource(image: KernelDetail, title: str) -> str:
    value = _RESOURCES[title](image)
    if title == "SPILLS" and value:
        return spilled(image)
    applies = title not in _AMD_ONLY and (KINDS[image.kind].is_machine_code or title == "SHARED")
    return "-" if value is None and not applies else number(value)


def _launch(image: KernelDetail) -> str:
    launch = image.launch
    facts = {
        "<= {} threads": launch.max_threads,
        "block {}": launch.required_block and "x".join(map(str, launch.required_block)),
        ">= {} blocks": launch.min_blocks,
        "cluster {}": launch.cluster_shape and "x".join(map(str, launch.cluster_shape)),
        "<= {} registers": launch.max_registers,
        "barriers {}": launch.barriers,
        "SIMD{}" if KINDS[image.kind].declared_features else "wave{}": launch.wavefront_size,
        "dynamic stack": launch.dynamic_stack,
        "dynamic shared memory": launch.dynamic_shared,
        "relocatable": image.relocatable,
    }
    return ", ".join(text.format(value) for text, value in facts.items() if value)


def _print_sources(out: Output, images: Sequence[KernelDetail]) -> None:
    out.line("Source bytes, as offset+size in the decoded code object")
    titles = ("KERNEL", "ARGUMENTS", "REGISTERS", "SHARED", "STACK")
    columns = [Column("TARGET", shorten=cut_end), Column("OBJECT", shorten=cut_start)]
    lines = []
    for image in images:
        facts = image.sources
        places = image.location, facts.parameters, facts.registers, facts.shared, facts.private
        lines.append([image.target or "unknown", image.object_id, *map(byte_range, places)])
    out.table([*columns, *map(Column, titles)], lines)
