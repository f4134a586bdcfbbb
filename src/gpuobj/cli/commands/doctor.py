"""`gpuobj doctor`."""

from collections.abc import Sequence
from typing import Any

import click

from gpuobj.analysis.doctor.api import doctor
from gpuobj.analysis.doctor.place import is_to_install
from gpuobj.cli import options as shared
from gpuobj.cli.output import Exit, Output
from gpuobj.cli.render.doctor_page import print_answer
from gpuobj.engine.request import ReadOptions


@click.command("doctor", short_help="Tell which installed packages work on a GPU.")
@click.argument("paths", nargs=-1, type=shared.PATH, metavar="[PATH...]")
@shared.options_of(doctor)
@click.option("--all-packages", is_flag=True, help="Give every package a row, however many.")
@shared.answers(*shared.ROW_FORMATS)
@shared.reads_binaries
def command(
    out: Output,
    options: ReadOptions,
    paths: Sequence[str],
    all_packages: bool,
    **question: Any,
) -> Exit:
    """Tell whether each package loads and works on a GPU and, if not, what to type.

    Without PATH it examines the active environment, else ./.venv, else the python on the PATH.
    Without --gpu it takes this computer's GPUs and driver. It imports and runs nothing from the
    packages. The exit status is 1 if a package fails, or if nothing can use the GPU. To gate your
    own build, use `gpuobj check`.

    \b
    Examples:
      gpuobj doctor
      gpuobj doctor .venv --gpu rtx5090 --driver 575
      gpuobj doctor --package torch
      gpuobj doctor --install torch==2.14.1 --gpu t4
      gpuobj doctor image.tar --gpu mi300x --rocm 6.4
      gpuobj doctor /opt/modules --gpu b200 --depth 2 --format csv
    """
    if question["install"] or question["requirements"] or any(map(is_to_install, paths)):
        out.show_downloads()
    answer = doctor(paths or None, **question, **options)
    print_answer(out, answer, paths, all_packages=all_packages)
    status = out.report_coverage(answer.files, answer.counts, answer.limitations)
    return status or (Exit.ANSWERED if answer.passed else Exit.NO)
