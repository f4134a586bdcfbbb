"""The options that name the driver and ROCm."""

import click

from gpuobj.cli.options import Handler

rocm_option = click.option("--rocm", metavar="VERSION", help="The ROCm runtime, such as 6.3.")


def software_options(handler: Handler) -> Handler:
    driver = click.option(
        "--driver", metavar="VERSION", help="The NVIDIA driver, such as 535 or 535.104.05."
    )
    return driver(rocm_option(handler))
