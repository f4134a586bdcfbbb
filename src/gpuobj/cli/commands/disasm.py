"""`gpuobj disasm`."""

from typing import Any

import click

from gpuobj.analysis.code.answer import Disassembly
from gpuobj.analysis.code.api import disassemble
from gpuobj.cli import options as shared
from gpuobj.cli.commands.show import conclude
from gpuobj.cli.gpu_options import gpu_option
from gpuobj.cli.output import Exit, Output
from gpuobj.cli.render.text import escape_controls, listed, shown
from gpuobj.engine.request import ReadOptions


@click.command("disasm", short_help="Print one kernel's instructions.")
@shared.path_argument
@click.argument("name")
@shared.target_option
@shared.kind_option
@gpu_option
@shared.all_option
@shared.answers("table", "json")
@shared.reads_binaries
def command(out: Output, options: ReadOptions, path: str, name: str, **filters: Any) -> Exit:
    """Print one kernel: PTX as it is, SASS through nvdisasm, AMD code through llvm-objdump.

    NAME is as for `gpuobj show`. Of several copies, machine code for the newest target is taken.

    \b
    Examples:
      gpuobj disasm libfoo.so saxpy --target sm_90
      gpuobj disasm libfoo.so saxpy --kind ptx
      gpuobj disasm foo.whl 'reduce<float, 256>' --gpu mi300x
    """
    answer = disassemble(path, name, **filters, **options)
    if answer.copies > 1:
        _say_which(out, answer)
    if out.format == "json":
        out.json(answer)
    elif answer.text is not None:
        lines = answer.text.replace("\r\n", "\n").removesuffix("\n").split("\n")
        out.lines("\t".join(map(escape_controls, line.split("\t"))) for line in lines)
    return conclude(out, answer, name, filters)


def _say_which(out: Output, answer: Disassembly) -> None:
    [kernel] = answer.rows
    holder = f" of {shown(kernel.path)}" if len(answer.files) > 1 else ""
    what = f"{kernel.target} {'PTX' if kernel.kind == 'ptx' else 'code'}"
    out.note(f"showing the {what} in object {kernel.object_id}{holder}, one of {answer.copies:,}")
    if answer.other_targets:
        out.note(f"--target picks another: {listed(answer.other_targets, 8)}")
