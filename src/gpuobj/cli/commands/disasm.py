"""`gpuobj disasm`."""

from contextlib import closing
from typing import Any

import click

from gpuobj.analysis.code.answer import DisassembledSymbol, Disassembly
from gpuobj.analysis.code.api import disassemble
from gpuobj.analysis.code.many import ManyDisassemblies
from gpuobj.cli import options as shared
from gpuobj.cli.commands.show import conclude
from gpuobj.cli.output import Exit, Output
from gpuobj.cli.render.text import escape_controls, shown
from gpuobj.engine.request import ReadOptions
from gpuobj.gpus.targets import selector_for
from gpuobj.model.errors import RequestError
from gpuobj.model.wording import listed


@click.command("disasm", short_help="Print the instructions of kernels and device functions.")
@shared.path_argument
@click.argument("name", required=False)
@click.option(
    "--name",
    "pattern",
    metavar="REGEX",
    help="In place of NAME: every copy of the kernels and functions whose names match.",
)
@shared.options_of(disassemble)
@shared.answers("table", "json")
@shared.reads_binaries
def command(
    out: Output,
    options: ReadOptions,
    path: str,
    name: str | None,
    pattern: str | None,
    **filters: Any,
) -> Exit:
    """Print code: PTX as it is, SASS through nvdisasm, AMD code through llvm-objdump.

    NAME is as for `gpuobj show`. Of several copies, machine code for the newest target is taken.
    For a variable, its initial bytes are printed.

    \b
    Examples:
      gpuobj disasm libfoo.so saxpy --target sm_90 --lines
      gpuobj disasm libfoo.so saxpy --kind ptx
      gpuobj disasm foo.whl 'reduce<float, 256>' --gpu mi300x
      gpuobj disasm libfoo.so --name 'softmax|reduce' --target sm_90
    """
    if pattern is not None and name is None:
        return _print_many(out, ManyDisassemblies(pattern, **filters), path, options)
    if name is None or pattern is not None:
        raise RequestError("give either one NAME, or --name REGEX for many")
    answer = disassemble(path, name, **filters, **options)
    if answer.copies > 1:
        _say_which(out, answer)
    if out.format == "json":
        out.json(answer)
    elif answer.text is not None:
        _print_text(out, answer.text)
    return conclude(out, answer, name, filters)


def _print_text(out: Output, text: str) -> None:
    lines = text.replace("\r\n", "\n").removesuffix("\n").split("\n")
    out.lines("\t".join(map(escape_controls, line.split("\t"))) for line in lines)


def _say_which(out: Output, answer: Disassembly) -> None:
    row = answer.rows[0] if answer.rows else answer.symbols[0]
    kind = answer.rows[0].kind if answer.rows else answer.symbols[0].object_kind
    holder = f" of {shown(row.path)}" if len(answer.files) > 1 else ""
    what = f"{row.target} {'PTX' if kind == 'ptx' else 'code'}"
    out.note(f"showing the {what} in object {row.object_id}{holder}, one of {answer.copies:,}")
    if answer.other_targets:
        out.note(f"--target picks another: {listed(answer.other_targets, 8)}")


def _print_many(out: Output, query: ManyDisassemblies, path: str, options: ReadOptions) -> Exit:
    rows, count, lacks_text = list[DisassembledSymbol](), 0, False
    with closing(query.run(path, options)) as batches:
        for batch in batches:
            count += len(batch)
            lacks_text |= any(row.text is None for row in batch)
            if out.format == "json":
                rows += batch
                continue
            for row in batch:
                _print_titled(out, row, path)
            if out.reader_left:
                break  # The input was read whole before the first batch.
    answer = query.listing(rows)
    if out.format == "json":
        out.json(answer)
    if not count:
        out.note("found no kernel or function whose name matches")
    status = out.finish(answer, name_unmatched=not count)
    return Exit.UNREADABLE if lacks_text else status


def _print_titled(out: Output, row: DisassembledSymbol, path: str) -> None:
    if row.text is None:
        return
    holder = "" if shown(row.path) == path else f" of {shown(row.path)}"
    where = f"{selector_for(row.object_kind, row.target)}, object {row.object_id}{holder}"
    out.line(f"// {row.demangled_name or row.name} ({where})", "bold")
    _print_text(out, row.text + "\n")
