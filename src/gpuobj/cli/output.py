"""Where a command's answer goes: data to stdout; warnings, errors and progress to stderr."""

import errno
import os
import re
import sys
from collections.abc import Callable, Iterable, Sequence
from enum import IntEnum
from functools import cache
from operator import attrgetter
from typing import TYPE_CHECKING, Any, TextIO

import msgspec

from gpuobj.cli.render.csv_text import csv_lines
from gpuobj.cli.render.table import Column, by_column, lines_of_columns
from gpuobj.cli.render.text import and_more, escape_controls, shown, wrapped
from gpuobj.engine.request import Progress
from gpuobj.inventory.answers import FileCounts, FileStatus, Listing, met_damage
from gpuobj.model.errors import GpuobjError, from_os_error
from gpuobj.model.limitations import Limitation, codes_of
from gpuobj.model.limits import Limits
from gpuobj.model.wording import counted

if TYPE_CHECKING:
    from gpuobj.cli.progress import ProgressBar

SCREENFUL = 40
"""The rows of a table that a terminal gets unless the user asks for more."""
_USUAL_PIPE_BYTES = 1 << 16
_PIPE_WIDTH = 100
_MOST_WARNINGS = 12
# JSON may carry DEL, C1 controls and direction marks unescaped, and terminals act on them.
_TERMINAL_CONTROLS = rb"\x7f|\xc2[\x80-\x9f]|\xe2\x80[\xaa-\xae]|\xe2\x81[\xa6-\xa9]"
_STYLES = {"bold": "1", "dim": "2", "red": "31", "green": "32", "yellow": "33"}


class Exit(IntEnum):
    ANSWERED = 0
    NO = 1
    USAGE = 2
    UNREADABLE = 3
    INTERRUPTED = 130


class Output:
    def __init__(self, data_format: str = "table", *, strict: bool = False) -> None:
        self.format = data_format
        self.strict = strict
        self.limits = Limits()
        self.is_terminal = sys.stdout.isatty()
        self.progress: ProgressBar | None = None
        self.reader_left = False
        """Stdout is a pipe that was closed, so nothing more needs to be formatted."""
        self._has_header = False

    @property
    def width(self) -> int:
        if not self.is_terminal:
            return _PIPE_WIDTH
        import shutil

        return shutil.get_terminal_size((_PIPE_WIDTH, 24)).columns

    def start_progress(self) -> Callable[[Progress], None] | None:
        if not sys.stderr.isatty():
            return None
        from gpuobj.cli.progress import ProgressBar

        self.progress = ProgressBar()
        return self.progress.update

    def show_downloads(self) -> None:
        import logging

        handler, log = logging.Handler(), logging.getLogger("gpuobj.downloads")
        handler.emit = lambda record: self._announce(record.getMessage())  # type: ignore[method-assign]
        log.handlers, log.level = [handler], logging.INFO

    def _announce(self, text: str) -> None:
        self.note(text)
        if self.progress:
            self.progress.restart()

    def stop_progress(self) -> None:
        if self.progress:
            self.progress.stop()

    def write(self, data: bytes) -> None:
        if self.is_terminal:
            self.stop_progress()
        try:
            if len(data) > _USUAL_PIPE_BYTES:
                _widen_stdout()
            # Under PYTHONUNBUFFERED this is the raw file, which may take only a part.
            while data:
                data = data[sys.stdout.buffer.write(data) :]
            sys.stdout.buffer.flush()
        except OSError as error:
            _discard(sys.stdout)
            # Windows reports a closed pipe as an invalid argument.
            if error.errno not in (errno.EPIPE, errno.EINVAL if os.name == "nt" else errno.EPIPE):
                raise from_os_error(error, "write the output") from error
            # The command goes on to its exit status, so `| head` cannot make a failed gate pass.
            self.reader_left = True

    def line(self, text: str = "", style: str | None = None) -> None:
        """One line for people. Any text is safe here."""
        self.lines([self.styled(escape_controls(text), style)])

    def paragraph(
        self,
        text: str,
        start: str = "",
        *,
        style: str | None = None,
        narrowest: int = 0,
        **options: Any,
    ) -> None:
        """Any text, `wrapped` to the width of the terminal."""
        lines = wrapped(text, max(self.width, narrowest), start, **options)
        self.lines(self.styled(line, style) for line in lines)

    def more(self, count: int, hint: str = "", what: str = "more") -> None:
        """Say how many rows a table left out, if any, and how to see them."""
        if count > 0:
            self.line(and_more(count, hint, what))

    def lines(self, safe_lines: Iterable[str]) -> None:
        text = "\n".join([*safe_lines, ""])
        self.write(text.encode(sys.stdout.encoding or "utf-8", "backslashreplace"))

    def styled(self, text: str, style: str | None) -> str:
        # The classic Windows console shows escape sequences as text.
        capable = os.environ.get("TERM") != "dumb" and (
            os.name != "nt" or "WT_SESSION" in os.environ
        )
        if style and self.is_terminal and capable and not os.environ.get("NO_COLOR"):
            return f"\x1b[{_STYLES[style]}m{text}\x1b[0m"
        return text

    def table(self, columns: Sequence[Column], rows: Sequence[Sequence[str]]) -> None:
        self.table_of_columns(columns, by_column(rows, len(columns)))

    def table_of_columns(self, columns: Sequence[Column], texts: Sequence[Sequence[str]]) -> None:
        header, *body = lines_of_columns(columns, texts, self.width)
        self.lines([self.styled(header, "bold"), *body])

    def json(self, answer: Any, *, indented: bool = False) -> None:
        if self.limits.report_bytes is not None and isinstance(answer, msgspec.Struct):
            from gpuobj.analysis.report.storage import require_fit

            require_fit(answer, self.limits)
        if indented or self.is_terminal or not isinstance(answer, msgspec.Struct):
            data = msgspec.json.encode(answer)
            self.json_text(msgspec.json.format(data) if indented or self.is_terminal else data)
        else:
            from gpuobj.analysis.report.storage import json_pieces

            for piece in json_pieces(answer):
                self.json_text(piece)
        self.write(b"\n")

    def json_text(self, data: bytes) -> None:
        """JSON that is already encoded."""
        if not data.isascii() or b"\x7f" in data:
            data = re.sub(_TERMINAL_CONTROLS, lambda m: b"\\u%04x" % ord(m[0].decode()), data)
        self.write(data)

    def rows(self, fields: Sequence[str], records: Sequence[Any]) -> None:
        """Print these attributes of each record as jsonl or csv. Call again for more rows."""
        if self.reader_left:
            return
        rows = zip(*(map(attrgetter(field), records) for field in fields), strict=True)
        if self.format == "jsonl":
            objects = [dict(zip(fields, row, strict=True)) for row in rows]
            self.json_text(msgspec.json.Encoder().encode_lines(objects))
            return
        header = "" if self._has_header else csv_lines([fields])
        self._has_header = True
        self.write((header + csv_lines(rows)).encode())

    def listing(self, answer: Listing[Any], row_type: type[msgspec.Struct]) -> None:
        """Print an answer in any format but the table."""
        if self.format == "json":
            self.json(answer)
        else:
            self.rows(row_type.__struct_fields__, answer.rows)

    def note(self, text: str) -> None:
        self.stop_progress()
        try:
            print(escape_controls(text), file=sys.stderr, flush=True)
        except OSError:
            _discard(sys.stderr)

    def warn(self, text: str) -> None:
        self.note(f"warning: {text}")

    def error(self, error: GpuobjError) -> None:
        self.note(f"error: {error.message}")
        if self.format == "json":
            from gpuobj.analysis.report.storage import bounded

            partial = error.partial
            if partial and (self.is_terminal or error.code == "cancelled"):
                partial = bounded(partial)
            self.json({"error": {"code": error.code, "message": error.message, "partial": partial}})

    def report_coverage(
        self,
        files: Sequence[FileStatus],
        counts: FileCounts,
        limitations: Sequence[Limitation] = (),
    ) -> Exit:
        """Say what could not be read. The status is for a command that judges damage itself."""
        warnings = []
        for file in files:
            if file.error and file.named:
                self.note(f"error: {shown(file.path)}: {file.error.message}")
            else:
                warnings += [(file.path, text) for text in file.problems]
        # Damage decides the exit status, so it must not be among the warnings that are cut.
        warnings.sort(key=lambda each: not each[1].is_damage)
        for text in limitations:
            self.warn(text)
        for path, text in warnings[:_MOST_WARNINGS]:
            self.warn(f"{shown(path)}: {text}")
        if len(warnings) > _MOST_WARNINGS:
            self.warn(f"{len(warnings) - _MOST_WARNINGS:,} more; --json lists them under `files`")
        if counts.read + counts.unreadable > 1 or not any(file.named for file in files):
            self.note(
                f"{counted(counts.read, 'file')} read, {counts.without_gpu_code:,} without GPU"
                f" code, {counts.unreadable:,} could not be read"
            )
        failed = any(file.error and file.named for file in files)
        return Exit.UNREADABLE if failed or (self.strict and warnings) else Exit.ANSWERED

    def finish(self, answer: Listing[Any], *, name_unmatched: bool = False) -> Exit:
        """Say what could not be read, and return the exit status of a listing."""
        status = self.report_coverage(answer.files, answer.counts, answer.limitations)
        codes = codes_of(answer.limitations)
        # The name may be in the part of a file that was not searched.
        is_undecided = "filter-undecided" in codes or (
            name_unmatched and "discovery-scope" in codes
        )
        if status or is_undecided or met_damage(answer.files, answer.limitations):
            return Exit.UNREADABLE
        return Exit.NO if name_unmatched else Exit.ANSWERED

    def nothing_found(self, answer: Listing[Any], what: str) -> None:
        """The table for no rows, which must not say "none" where the truth is "unreadable"."""
        if any(file.problems for file in answer.files):
            self.line("Nothing to list from the part that could be read.")
        else:
            self.line(f"No {what}.")


@cache
def _widen_stdout() -> None:
    from gpuobj.system.worker import widen_pipe

    widen_pipe(1)


def _discard(stream: TextIO) -> None:
    """Python flushes the stream on exit, which would fail again and change the exit status."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
