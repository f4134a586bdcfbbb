"""The options that name GPUs and a launch on them."""

import click

from gpuobj.cli.options import Handler, parse_amount

gpu_option = click.option(
    "--gpu",
    "gpus",
    multiple=True,
    metavar="NAME",
    help="Only the code that this GPU would load: h100, mi300x, sm_90, auto. Repeat it, or use"
    " commas.",
)


def _byte_count(_context: click.Context, _option: click.Parameter, text: str | None) -> int:
    amount = 0 if text is None else parse_amount(text)
    if amount is None:
        raise click.BadParameter(f"{text!r} is no size; give bytes, as in 4096 or 48K")
    return amount


def launch_options(handler: Handler) -> Handler:
    block_size = click.option(
        "--block-size",
        type=int,
        metavar="N",
        help="Threads per block, for the occupancy that --gpu adds. [default: the launch bounds,"
        " else the best size]",
    )
    dynamic_shared = click.option(
        "--dynamic-shared",
        callback=_byte_count,
        metavar="BYTES",
        help="Dynamic shared memory per block, such as 48K, which only Triton records.",
    )
    return block_size(dynamic_shared(handler))
