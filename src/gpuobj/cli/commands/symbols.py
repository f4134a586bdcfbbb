"""`gpuobj symbols`."""

from collections.abc import Sequence
from contextlib import closing
from typing import Any

import click

from gpuobj.analysis.listing.api import list_symbols
from gpuobj.analysis.listing.symbol_query import SymbolQuery
from gpuobj.analysis.rows.symbols import SymbolRow
from gpuobj.cli import options as shared
from gpuobj.cli.output import SCREENFUL, Exit, Output
from gpuobj.cli.render.symbol_table import print_symbols
from gpuobj.engine.request import ReadOptions

_TERMINAL_ROWS = 5 * SCREENFUL


@click.command("symbols", short_help="List kernels, device functions and variables.")
@shared.paths_argument
@shared.options_of(list_symbols)
@shared.answers(*shared.ROW_FORMATS)
@shared.reads_binaries
def command(out: Output, options: ReadOptions, paths: Sequence[str], **filters: Any) -> Exit:
    """List kernels, device functions and variables, with their sizes and host addresses.

    \b
    Examples:
      gpuobj symbols libfoo.so --target sm_90
      gpuobj symbols libfoo.so --kind global,constant,managed
      gpuobj symbols libfoo.so --kind kernel --name softmax --json
    """
    query, rows = SymbolQuery(**filters), list[SymbolRow]()
    streams = out.format in ("csv", "jsonl")
    with closing(query.run(paths, options)) as batches:
        for batch in batches:
            if streams:
                out.rows(SymbolRow.__struct_fields__, batch)
            else:
                rows += batch
    answer = query.listing(rows)
    if out.format != "table":
        out.listing(answer, SymbolRow)
    elif rows:
        kept = rows[:_TERMINAL_ROWS] if out.is_terminal else rows
        print_symbols(out, kept)
        out.more(len(rows) - len(kept), "see --name, --kind and --target, or pipe it")
    else:
        filtered = any(filters[key] for key in ("targets", "kinds", "name", "gpus"))
        out.nothing_found(answer, "symbols of that sort" if filtered else "GPU symbols")
    return out.finish(answer, name_unmatched=query.name_unmatched)
