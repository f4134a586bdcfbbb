"""Replaces or deletes files together with their records, whatever else runs and however it ends.

No system renames two files in one step. So a note of the new lines is put beside each record first,
and removed last. Whoever finds a note takes from it only the lines whose files are as they say.
"""

import json
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from typing import NamedTuple

import msgspec

from gpuobj.binary.region import Region
from gpuobj.formats.cut_record import Step
from gpuobj.model.errors import CancelledError, GpuobjError, naming
from gpuobj.rewrite.cut_lists import new_lists
from gpuobj.rewrite.installed import Change, Line, Record, restamped, stamper_of
from gpuobj.rewrite.replacing import NewFile, drafted, release
from gpuobj.system.files import FileIdentity, FileStore, read_file, shown_path
from gpuobj.system.locks import locked_folder
from gpuobj.system.writing import translated_write_errors

Tick = Callable[[], None]


def replace_in_place(
    old: FileStore, new: NewFile, records: Sequence[Record], steps: Sequence[Step], tick: Tick
) -> None:
    before, after = stamper_of(old.region()), stamper_of(new.contents)
    if records:
        # Others need not wait for this.
        before("sha256"), after("sha256")
    changes = [Change(path, before, after, steps) for path in new.paths]
    with drafted([new], tick) as rename_file, _recorded(records, changes, tick):
        release(old)
        rename_file()


class Doomed(NamedTuple):
    """A file to delete."""

    paths: Sequence[str]
    """Several for hard links."""
    identity: FileIdentity | None
    steps: Sequence[Step] = ()


def deletions_of(files: Sequence[Doomed]) -> list[Change]:
    return [Change(path, steps=file.steps) for file in files for path in file.paths]


def delete_in_place(files: Sequence[Doomed], records: Sequence[Record], tick: Tick) -> None:
    """All in one turn, since a record may list thousands."""
    with _recorded(records, deletions_of(files), tick):
        for file in files:
            tick()
            with naming(shown_path(file.paths[0])):
                FileStore.open(file.paths[0], file.identity).close()
            for path in file.paths:
                with translated_write_errors(path):
                    os.unlink(path)


@contextmanager
def _recorded(records: Sequence[Record], changes: list[Change], tick: Tick) -> Iterator[None]:
    """The block makes the changes, and the records follow as far as it gets."""
    with _turn(records, tick):
        # The list comes first, so that no pruned file is ever missing from it.
        for cut_list, change in new_lists(records, changes):
            with drafted([cut_list], tick) as rename_list, _noted(records, [change], tick):
                rename_list()
        with _noted(records, changes, tick):
            yield


@contextmanager
def _noted(records: Sequence[Record], changes: list[Change], tick: Tick) -> Iterator[None]:
    changed = restamped(records, changes)
    notes = [_note(record, lines) for record, lines in changed.items()]
    with (
        drafted(notes, tick) as rename_notes,
        drafted([new_file_of(record) for record in changed], tick) as rename_records,
    ):
        try:
            rename_notes()
            yield
            rename_records()
        except BaseException:
            with suppress(GpuobjError):
                _settle(records)
            raise
    for record in changed:
        _remove_note(record)


def mend(records: Sequence[Record], tick: Tick) -> None:
    """Finishes what a run that was killed has left."""
    if noted := [record for record in records if os.path.exists(_note_path(record))]:
        with _turn(noted, tick):
            pass


def new_file_of(record: Record) -> NewFile:
    return NewFile([record.path], Region.of(record.data), record.path)


@contextmanager
def _turn(records: Sequence[Record], tick: Tick) -> Iterator[None]:
    """While it lasts, the records are as on disk, and no other run changes them."""
    with ExitStack() as locks:
        for folder in sorted({os.path.realpath(record.folder) for record in records}):
            with translated_write_errors(folder):
                locks.enter_context(locked_folder(folder, tick))
        _settle(records)
        yield


def _note_path(record: Record) -> str:
    return os.path.join(record.folder, f".gpuobj-{os.path.basename(record.path)}.pending")


def _note(record: Record, lines: list[Line]) -> NewFile:
    return NewFile([_note_path(record)], Region.of(json.dumps(lines).encode()), record.path)


def _remove_note(record: Record) -> None:
    with translated_write_errors(_note_path(record)):
        os.unlink(_note_path(record))


def _settle(records: Sequence[Record]) -> None:
    mended: list[Change] = []
    for record in records:
        record.refresh()
        if not os.path.exists(_note_path(record)):
            continue
        old = stamper_of(Region.of(record.data))
        if lines := [line for line in _noted_lines(record) if _is_due(record, line)]:
            record.restamp(lines)
        # After only some of the deletions, a RECORD has other bytes than conda's note foresaw.
        if restamped([record], mended) or lines:
            mended.append(Change(record.path, old, stamper_of(Region.of(record.data))))
            with drafted([new_file_of(record)], lambda: None) as rename:
                rename()
        _remove_note(record)


def _noted_lines(record: Record) -> list[Line]:
    try:
        return msgspec.convert(json.loads(read_file(_note_path(record))), list[Line])
    except (ValueError, RecursionError, msgspec.ValidationError):
        return []


def _is_due(record: Record, line: Line) -> bool:
    if record.table.claim(line.spelling) != line.claim:
        return False
    if line.stamp is None:
        return not os.path.lexists(record.located(line.spelling))
    try:
        with closing(FileStore.open(record.located(line.spelling))) as file:
            return stamper_of(file.region())("sha256") == line.stamp
    except CancelledError:
        raise
    except GpuobjError:
        return False
