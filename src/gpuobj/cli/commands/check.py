"""`gpuobj check`."""

from collections.abc import Sequence

import click

from gpuobj.analysis.check.api import check
from gpuobj.cli import options as shared
from gpuobj.cli.output import Exit, Output
from gpuobj.cli.render.check_page import print_answer
from gpuobj.engine.request import ReadOptions


@click.command("check", short_help="Tell whether the code runs on a GPU.")
@shared.paths_argument
@click.option(
    "--gpu",
    "gpus",
    multiple=True,
    metavar="NAME",
    help="Such as rtx5090, mi300x, sm_90, 9.0, gfx90a:xnack- or auto. Repeat it, or use commas.",
)
@click.option("--driver", metavar="VERSION", help="The NVIDIA driver, such as 535 or 535.104.05.")
@click.option("--ignore", multiple=True, metavar="GLOB", help="Leave out these files or folders.")
@click.option("--require-native", is_flag=True, help="Fail if anything is compiled at load.")
@click.option("--allow-partial", is_flag=True, help="Pass if some kernels are missing.")
@click.option("--all-files", is_flag=True, help="List every file, not only a screenful.")
@shared.answers(*shared.ROW_FORMATS)
@shared.reads_binaries
def command(
    out: Output,
    options: ReadOptions,
    paths: Sequence[str],
    gpus: Sequence[str],
    driver: str | None,
    ignore: Sequence[str],
    require_native: bool,
    allow_partial: bool,
    all_files: bool,
) -> Exit:
    """Tell whether the code runs on a GPU and, if not, why. Without --gpu, survey the common ones.

    \b
    Verdicts:
      native   every kernel has machine code for the GPU
      jit      every kernel is covered, some only by compiling at load
      partial  some kernels are missing; large libraries hold code for single architectures
      no       no kernel is covered, or there is no GPU code
      unknown  unreadable code, or a rule that the vendor leaves open, could change the answer

    With --gpu, the exit status is 0 for native and jit, and otherwise 1. A folder made by
    `gpuobj index` can stand in for PATH.

    \b
    Examples:
      gpuobj check .venv --gpu auto
      gpuobj check libfoo.so --gpu rtx5090,h100,mi300x --driver 535
      gpuobj check dist/*.whl --gpu "$TORCH_CUDA_ARCH_LIST" --require-native
    """
    answer = check(
        paths,
        gpus=gpus or None,
        driver=driver,
        ignore=ignore,
        require_native=require_native,
        allow_partial=allow_partial,
        **options,
    )
    print_answer(out, answer, all_files=all_files)
    status = out.report_coverage(answer.files, answer.counts, answer.limitations)
    return status or (Exit.NO if answer.passed is False else Exit.ANSWERED)
