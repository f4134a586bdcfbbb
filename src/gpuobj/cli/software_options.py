"""The options that describe the system which `check` and `doctor` judge for."""

import click

from gpuobj.cli.options import Handler

gpus_option = click.option(
    "--gpu",
    "gpus",
    multiple=True,
    metavar="NAME",
    help="Such as rtx5090, mi300x, sm_90, 9.0, gfx90a:xnack- or auto. Repeat it, or use commas.",
)
ignore_option = click.option(
    "--ignore", multiple=True, metavar="GLOB", help="Leave out these files or folders below PATH."
)
rocm_option = click.option("--rocm", metavar="VERSION", help="The ROCm runtime, such as 6.3.")


def software_options(handler: Handler) -> Handler:
    driver = click.option(
        "--driver", metavar="VERSION", help="The NVIDIA driver, such as 535 or 535.104.05."
    )
    forward_compat = click.option(
        "--forward-compat", is_flag=True, help="NVIDIA's cuda-compat package is installed."
    )
    return driver(rocm_option(forward_compat(handler)))
