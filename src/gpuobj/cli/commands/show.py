"""`gpuobj show`."""

from typing import Any

import click

from gpuobj.analysis.listing.answer import KernelAnswer, KernelDetail, OccupancyDetail
from gpuobj.analysis.listing.api import find_kernel
from gpuobj.analysis.listing.host_names import is_address
from gpuobj.analysis.rows.symbols import NO_HOST_ADDRESSES, SymbolRow
from gpuobj.cli import options as shared
from gpuobj.cli.output import SCREENFUL, Exit, Output
from gpuobj.cli.render.kernel_page import print_kernel
from gpuobj.cli.render.name_labels import shorten_apart
from gpuobj.cli.render.symbol_table import print_symbol
from gpuobj.cli.render.text import and_more
from gpuobj.engine.request import ReadOptions


@click.command("show", short_help="Show one kernel: its arguments, resources and costly lines.")
@shared.path_argument
@click.argument("name")
@shared.options_of(find_kernel)
@click.option("--offsets", is_flag=True, help="Add the bytes that each fact was read from.")
@shared.answers(*shared.ROW_FORMATS)
@shared.reads_binaries
def command(
    out: Output, options: ReadOptions, path: str, name: str, offsets: bool, **filters: Any
) -> Exit:
    """Show one kernel: its signature, arguments, resources per target, and costliest lines.

    NAME is plain, demangled or mangled. It may also be one as a table shortened it, a kernel's id,
    its host stub's name or an address in that, or the name of a device function or variable. An
    ambiguous name lists the candidates. The exit status is 1 if a launch that you give would fail.

    \b
    Examples:
      gpuobj show libfoo.so saxpy
      gpuobj show foo.whl 'reduce<float, 256>' --target sm_90
      gpuobj show libfoo.so saxpy --gpu h100,mi300x --block-size 256
      gpuobj show libfoo.so 0x4ccf
    """
    answer = find_kernel(path, name, **filters, **options)
    if answer.symbols and out.format in ("csv", "jsonl"):
        out.rows(SymbolRow.__struct_fields__, answer.symbols)
    elif out.format != "table":
        out.listing(answer, OccupancyDetail if filters["gpus"] else KernelDetail)
    elif answer.rows:
        print_kernel(out, answer.rows, offsets=offsets)
    elif answer.symbols:
        print_symbol(out, answer.symbols)
    is_given = filters["block_size"] or filters["dynamic_shared"]
    outcomes = (each.launch_outcome for each in answer.rows if isinstance(each, OccupancyDetail))
    fails = is_given and "fails" in outcomes
    return conclude(out, answer, name, filters) or (Exit.NO if fails else Exit.ANSWERED)


def conclude(out: Output, answer: KernelAnswer, name: str, filters: dict[str, Any]) -> Exit:
    """Report on the reading, and on a name that did not stand for one kernel."""
    if answer.outcome == "found":
        return out.finish(answer)
    if answer.outcome == "ambiguous":
        are_kernels = ":" in answer.candidates[0].id
        choice = "kernels; give one, or its id" if are_kernels else "symbols; give one"
        out.note(f"{name} could be any of {len(answer.candidates):,} {choice}:")
    else:
        similar = "; these are similar:" if answer.candidates else ""
        narrowed = any(filters[key] for key in ("targets", "kinds", "gpus"))
        known_as = "registered at" if is_address(name) else "named"
        where = " in the selected code" if narrowed else ""
        out.note(f"found no kernel {known_as} {name}{where}{similar}")
    listed = answer.candidates[:SCREENFUL]
    id_width = max((len(each.id) for each in listed), default=0)
    room = max(20, out.width - id_width - 4)
    labels = shorten_apart((each.demangled_name or each.name for each in listed), room)
    lines = [
        f"  {each.id:{id_width}}  {labels[each.demangled_name or each.name]}" for each in listed
    ]
    if more := len(answer.candidates) - len(listed):
        lines.append(f"  {and_more(more, '--json lists all')}")
    for line in lines:
        (out.line if out.format == "table" else out.note)(line)
    if answer.outcome == "ambiguous":
        return out.finish(answer) or Exit.USAGE
    status = out.finish(answer, name_unmatched=True)
    # Where the host's addresses are not known, the kernel may yet be there.
    return Exit.UNREADABLE if NO_HOST_ADDRESSES in answer.limitations else status
