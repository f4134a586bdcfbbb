"""The options that commands share, and the frame in which each command runs."""

import os
from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any, Literal, get_args, get_origin

import click

from gpuobj.cli.failures import guarded
from gpuobj.cli.output import Output
from gpuobj.engine.request import ReadOptions
from gpuobj.model.errors import RequestError
from gpuobj.model.limits import Limits
from gpuobj.model.options import Keyword, flag_of, keywords_of, naming_flags
from gpuobj.remote.addresses import downloading_once, is_address

Handler = Callable[..., Any]
Decorator = Callable[[Handler], Handler]

_SHORT_FLAGS = {"requirements": "-r"}
ROW_FORMATS = ("table", "json", "jsonl", "csv")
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
jobs_option = click.option(
    "--jobs",
    "-j",
    type=click.IntRange(min=1),
    metavar="N",
    help="Worker processes. [default: one per core]",
)
limits_option = click.option(
    "--max",
    "limits",
    multiple=True,
    metavar="LIMIT=N",
    help=f"Change a limit: {', '.join(Limits.__struct_fields__)}.",
)


def options_of(function: Handler, *only: str, **remarks: str) -> Decorator:
    """Adds the keywords of a library function, or `only` some. A remark adds to one's help."""
    keywords = [each for each in keywords_of(function) if not only or each.name in only]
    options = [_option(each, remarks.get(each.name, "")) for each in keywords]
    return lambda handler: _applied(handler, *options)


def _option(keyword: Keyword, remark: str) -> Decorator:
    """What is not a flag or a whole number goes to the function as text, for it to parse."""
    settings: dict[str, Any] = {"metavar": keyword.option.metavar}
    texts = [keyword.explanation, remark]
    if keyword.is_list:
        texts.append("Repeat it, or use commas." if keyword.option.splits else "Repeat it.")
        settings |= {"multiple": True, "callback": lambda *given: given[-1] or keyword.default}
    elif keyword.default is True:
        pair = f"{flag_of(keyword.name)}/--no-{flag_of(keyword.name)[2:]}"
        return click.option(pair, keyword.name, default=True, help=f"{texts[0]} [default: on]")
    elif keyword.type is bool:
        settings["is_flag"] = True
    elif get_origin(keyword.type) is Literal:
        settings |= {"type": click.Choice(get_args(keyword.type)), "default": keyword.default}
    elif keyword.option.writes:
        settings["type"] = click.Path(readable=False)
    else:
        settings |= {"type": int if keyword.types == (int,) else str, "default": keyword.default}
    if keyword.default:
        texts.append(f"[default: {keyword.default}]")
    help_text = " ".join(filter(None, texts))
    short = [_SHORT_FLAGS[keyword.name]] if keyword.name in _SHORT_FLAGS else []
    return click.option(flag_of(keyword.name), *short, keyword.name, help=help_text, **settings)


def parse_limits(settings: Sequence[str]) -> Limits:
    values: dict[str, Any] = {}
    for setting in settings:
        name, _, amount = setting.partition("=")
        name = name.replace("-", "_")
        if name not in Limits.__struct_fields__:
            raise RequestError(f"unknown limit {name!r}; use {', '.join(Limits.__struct_fields__)}")
        values[name] = amount
    return Limits(**values)


def _applied(handler: Handler, *decorators: Decorator) -> Handler:
    for decorator in reversed(decorators):
        handler = decorator(handler)
    return handler


def _each_of(value: object) -> Sequence[object]:
    return value if isinstance(value, tuple | list) else [value]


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
        if any(is_address(each) for value in rest.values() for each in _each_of(value)):
            out.show_downloads()
        with naming_flags(), downloading_once():
            return handler(out=out, options=options, **rest)

    return _applied(
        run,
        jobs_option,
        click.option("--no-scan", is_flag=True, help="Look only in the named sections."),
        click.option(
            "--strict",
            is_flag=True,
            help="Exit with 3 on all code that was not read, even if it is only unsupported.",
        ),
        limits_option,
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
            click.option(
                "--format",
                "data_format",
                type=choice,
                default=formats[0],
                help=f"How to print the answer; {formats[0]} by default.",
            ),
            click.option("--json", "as_json", is_flag=True, help="Short for --format json."),
        )

    return decorate
