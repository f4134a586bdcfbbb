"""The `gpuobj` command: finds the subcommand, and loads only that one."""

import os
import sys
from importlib import import_module

import click

from gpuobj import __version__
from gpuobj.cli.commands import COMMANDS
from gpuobj.engine.signals import on_stop_signal
from gpuobj.model.errors import CancelledError

_DEFAULT_COMMAND = "targets"
_OWN_OPTIONS = ("-h", "--help", "--version")
_INTERRUPTED = 130


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = import_module(f"gpuobj.cli.commands.{cmd_name}").command
        return command

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if args and args[0] not in (*COMMANDS, *_OWN_OPTIONS) and not ctx.resilient_parsing:
            _refuse_misspelt_command(args[0], ctx)
            args = [_DEFAULT_COMMAND, *args]
        return super().parse_args(ctx, args)


def _refuse_misspelt_command(word: str, ctx: click.Context) -> None:
    if word.isalpha() and not os.path.lexists(word):
        from difflib import get_close_matches

        for close in get_close_matches(word, COMMANDS, 1, 0.7):
            raise click.UsageError(f"No command or file {word!r}. Did you mean {close!r}?", ctx)


@click.group(
    cls=_Commands,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(__version__, prog_name="gpuobj")
def cli() -> None:
    """Read the CUDA and HIP code inside binaries, without running them.

    A PATH is a library, executable, object, fatbin, cubin, PTX or AMD code object; a wheel, archive
    or saved container image; a folder; or - for standard input. `gpuobj PATH` lists its targets.

    \b
    Examples:
      gpuobj libfoo.so
      gpuobj check .venv --gpu rtx5090
      gpuobj kernels foo.whl --target sm_90 --sort registers --limit 10

    \b
    Exit status: 0 answered, 1 the answer is no, 2 wrong usage, 3 unreadable input, 130 interrupted.
    """


def _cancel() -> None:
    raise CancelledError("interrupted")


def run() -> None:
    on_stop_signal(_cancel)
    for name in ("stdout", "stderr"):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, "w"))  # noqa: SIM115
    try:
        cli(prog_name="gpuobj", windows_expand_args=False)
    except CancelledError:
        sys.exit(_INTERRUPTED)
