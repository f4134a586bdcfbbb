"""`gpuobj check`."""

from collections.abc import Sequence
from typing import Any

import click

from gpuobj.analysis.check.api import check
from gpuobj.cli import options as shared
from gpuobj.cli.output import Exit, Output
from gpuobj.cli.render.check_page import print_answer
from gpuobj.engine.request import ReadOptions


@click.command("check", short_help="Tell whether the code runs on a GPU.")
@shared.paths_argument
@shared.options_of(check)
@click.option("--all-files", is_flag=True, help="List every file, not only a screenful.")
@shared.answers(*shared.ROW_FORMATS)
@shared.reads_binaries
def command(
    out: Output,
    options: ReadOptions,
    paths: Sequence[str],
    all_files: bool,
    **question: Any,
) -> Exit:
    """Tell whether the code runs on a GPU and, if not, why. Without --gpu, survey the common ones.

    \b
    Verdicts:
      native   every kernel has machine code for the GPU
      jit      every kernel is covered, some only by compiling at load
      partial  some kernels are missing; large libraries hold code for single architectures
      no       no kernel is covered, or there is no GPU code
      unknown  unreadable code, or a rule that the vendor leaves open, could change the answer

    This is the strict gate for your own build; `gpuobj doctor` judges installed packages.
    With --gpu, the exit status is 0 for native and jit, and otherwise 1. A folder made by
    `gpuobj index` can stand in for PATH.

    \b
    Examples:
      gpuobj check build --gpu auto
      gpuobj check libfoo.so --gpu rtx5090,h100,mi300x --driver 535
      gpuobj check dist/*.whl --expect "$TORCH_CUDA_ARCH_LIST"
    """
    answer = check(paths, **question, **options)
    print_answer(out, answer, all_files=all_files)
    status = out.report_coverage(answer.files, answer.counts, answer.limitations)
    return status or (Exit.NO if answer.passed is False else Exit.ANSWERED)
