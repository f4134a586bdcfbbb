"""The options that commands share, and the frame in which each command runs."""

import os
import re
from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any

import click

from gpuobj.cli.failures import guarded
from gpuobj.cli.output import Output
from gpuobj.engine.request import ReadOptions
from gpuobj.model.errors import (
    RequestError,
)
from gpuobj.model.limits import Limits

Handler = Callable[..., Any]
Decorator = Callable[[Handler], Handler]

ROW_FORMATS = ("table", "json", "jsonl", "csv")
_AMOUNT = r"(?i)(\d{1,18}(?:\.\d+)?) ?(?:([kmgt])(i?))?b?"
# Whether a path can be read is for the engine to say, with the exit status that goes with it.
PATH = click.Path(readable=False, allow_dash=True)


def _expanded(context: click.Context, argument: click.Parameter, paths: Sequence[str]) -> list[str]:
    """Windows shells leave wildcards to the program. Click would expand them in patterns too."""
    if os.name != "nt":
        return list(paths)
    from glob import glob

    return [found for path in paths for found in sorted(glob(path)) or [path]]


paths_argument = click.argument(
    "paths", nargs=-1, required=True, type=PATH, metavar="PATH...", callback=_expanded
)
path_argument = click.argument("path", type=PATH)
target_option = click.option(
    "--target",
    "targets",
    multiple=True,
    metavar="T",
    help="Only these targets, such as sm_90, compute_90 or gfx90a. Repeat it, or use commas.",
)
kind_option = click.option(
    "--kind", "kinds", multiple=True, metavar="KIND", help="Only cubin, ptx or amdgpu code."
)
name_option = click.option(
    "--name", metavar="REGEX", help="Only kernels whose raw or demangled name matches."
)
all_option = click.option(
    "--all",
    "include_relocatable",
    is_flag=True,
    help="Include relocatable copies where a file also holds linked code.",
)


def parse_amount(text: str) -> int | None:
    """`1000`, `64MB` or `2GiB`. A bare `K`, `M` or `G` is binary."""
    match = re.fullmatch(_AMOUNT, text.strip())
    if match is None:
        return None
    base = 1000 if text.strip()[-1] in "bB" and not match[3] else 1024
    power = " kmgt".index((match[2] or " ").lower())
    return int((float if "." in match[1] else int)(match[1]) * base**power)


def parse_limits(settings: Sequence[str]) -> Limits:
    values: dict[str, Any] = {}
    for setting in settings:
        name, _, amount = setting.partition("=")
        name = name.replace("-", "_")
        if name not in Limits.__struct_fields__:
            raise RequestError(f"unknown limit {name!r}; use {', '.join(Limits.__struct_fields__)}")
        values[name] = parse_amount(amount)
        if values[name] is None:
            raise RequestError(f"--max {name} needs an amount, as in {name}=64M")
    return Limits(**values)


def _applied(handler: Handler, *decorators: Decorator) -> Handler:
    for decorator in reversed(decorators):
        handler = decorator(handler)
    return handler


def reads_binaries(handler: Handler) -> Handler:
    """Adds the options of `ReadOptions`, passed as `options`. Goes directly below `answers`."""

    @wraps(handler)
    def run(
        out: Output, jobs: int | None, no_scan: bool, strict: bool, limits: list[str], **rest: Any
    ) -> Any:
        out.strict, out.limits = strict, parse_limits(limits)
        options = ReadOptions(
            jobs=jobs, scan=not no_scan, limits=out.limits, progress=out.start_progress()
        )
        return handler(out=out, options=options, **rest)

    return _applied(
        run,
        click.option(
            "--jobs",
            "-j",
            type=click.IntRange(min=1),
            metavar="N",
            help="Worker processes. [default: one per core]",
        ),
        click.option("--no-scan", is_flag=True, help="Look only in the named sections."),
        click.option(
            "--strict",
            is_flag=True,
            help="Exit with 3 on all code that was not read, even if it is only unsupported.",
        ),
        click.option(
            "--max",
            "limits",
            multiple=True,
            metavar="LIMIT=N",
            help=f"Change a limit: {', '.join(Limits.__struct_fields__)}.",
        ),
    )


def answers(*formats: str) -> Decorator:
    """Adds `--format` and `--json`, passes an `Output` as `out`, and turns errors into exits.

    The first format is the default; with none, neither option is added. The handler returns its
    exit status.
    """

    def decorate(handler: Handler) -> Handler:
        @wraps(handler)
        def run(data_format: str = "table", as_json: bool = False, **rest: Any) -> None:
            out = Output("json" if as_json else data_format)
            click.get_current_context().exit(int(guarded(handler, out, rest)))

        if not formats:
            return run
        choice = click.Choice(formats)
        return _applied(
            run,
            click.option("--format", "data_format", type=choice, default=formats[0]),
            click.option("--json", "as_json", is_flag=True, help="Short for --format json."),
        )

    return decorate
