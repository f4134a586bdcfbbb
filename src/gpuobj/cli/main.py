"""The `gpuobj` command: finds the subcommand, and loads only that one."""

import os
import re
from importlib import import_module

import click

from gpuobj import __version__
from gpuobj.cli.commands import COMMANDS, COMMANDS_BY_TASK

_DEFAULT_COMMAND = "targets"
_OWN_OPTIONS = ("-h", "--help", "--version")


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return _command(cmd_name) if cmd_name in COMMANDS else None

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, COMMANDS))
        for task, names in COMMANDS_BY_TASK.items():
            formatter.write(f"\n{task}\n")
            with formatter.indentation():
                formatter.write_dl(
                    [(name.ljust(width), _command(name).get_short_help_str(80)) for name in names]
                )

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if args and args[0] not in (*COMMANDS, *_OWN_OPTIONS) and not ctx.resilient_parsing:
            _refuse_misplaced_command(args, ctx)
            args = [_DEFAULT_COMMAND, *args]
        return super().parse_args(ctx, args)


def _command(name: str) -> click.Command:
    command: click.Command = import_module(f"gpuobj.cli.commands.{name}").command
    return command


def _refuse_misplaced_command(args: list[str], ctx: click.Context) -> None:
    """Otherwise these are paths and options of the default command."""
    word = args[0]
    if re.fullmatch(r"\w[\w-]*", word) and not os.path.lexists(word):
        from difflib import get_close_matches

        close = get_close_matches(word.lower(), COMMANDS, 1, 0.7)
        hint = f"Did you mean {close[0]!r}?" if close else f"Commands: {', '.join(COMMANDS)}."
        raise click.UsageError(f"No command or file {word!r}. {hint}", ctx)
    for word in args:
        if word in COMMANDS and not os.path.lexists(word):
            raise click.UsageError(f"The command comes first, as in: gpuobj {word} PATH", ctx)


@click.group(
    cls=_Commands,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(__version__, prog_name="gpuobj")
def cli() -> None:
    """Read the GPU code inside binaries, without running them.

    A PATH is a library, executable, object, fatbin, cubin, PTX or AMD code object; a wheel, archive
    or saved container image; a folder; or - for standard input. `gpuobj PATH` lists its targets.

    \b
    Examples:
      gpuobj libfoo.so
      gpuobj doctor .venv --gpu rtx5090
      gpuobj kernels foo.whl --target sm_90 --sort registers --limit 10

    \b
    Exit status: 0 answered, 1 the answer is no or a name matches nothing, 2 wrong usage,
    3 unreadable or damaged input, or an incomplete answer, 130 interrupted.
    """
