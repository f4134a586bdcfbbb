"""The copy of a folder, which is made under a hidden name."""

import os
import shutil
import stat
from collections.abc import Callable, Collection, Container, Iterator
from contextlib import contextmanager, suppress
from pathlib import PurePath

from gpuobj.engine.extent import belongs, is_left_out
from gpuobj.model.errors import RequestError
from gpuobj.system.files import is_inside, shown_path
from gpuobj.system.overwriting import Overwriting
from gpuobj.system.writing import draft_folder, translated_write_errors


@contextmanager
def folder_copy(
    source: str,
    path: str,
    overwriting: Overwriting,
    moved: list[str],
    omitted: Collection[str],
    tick: Callable[[], None],
) -> Iterator[str]:
    """Yields a hidden folder. What the caller does not put there is copied from `source`, and then
    all goes to `path`. If that exists, `moved` gets each name as it appears there. The
    caller may add paths of `source` to `omitted`, and an earlier copy of those goes too.
    """
    # A mount point cannot be renamed, and its parent is on another file system.
    exists = os.path.isdir(path)
    with draft_folder(path if exists else os.path.dirname(path), path) as hidden:
        yield hidden
        with translated_write_errors(path):
            folders = _copy_rest(source, hidden, path, omitted, tick)
            if exists:
                for draft, to in list(_moves(hidden, path, overwriting)):
                    _move(draft, to, overwriting)
                    moved.append(to)
                for to in (os.path.join(path, os.path.relpath(each, source)) for each in omitted):
                    if os.path.isfile(to):
                        overwriting.require_file(to)
                        os.unlink(to)
                        moved.append(to)
            else:
                os.rename(hidden, path)
                folders.insert(0, os.curdir)
            # Last, because a folder that is read-only can be neither filled nor moved.
            for folder in reversed(folders):
                shutil.copystat(os.path.join(source, folder), os.path.join(path, folder))


def _copy_rest(
    source: str, hidden: str, output: str, omitted: Container[str], tick: Callable[[], None]
) -> list[str]:
    """Returns the folders, as relative paths."""
    folders = []
    copies: dict[tuple[int, int], str] = {}
    for entry in _entries_in(source):
        tick()
        relative = os.path.relpath(entry.path, source)
        to, status = os.path.join(hidden, relative), os.lstat(entry.path)
        with translated_write_errors(os.path.join(output, relative)):
            if stat.S_ISDIR(status.st_mode):
                os.makedirs(to, stat.S_IMODE(status.st_mode) | stat.S_IRWXU, exist_ok=True)
                folders.append(relative)
            elif os.path.lexists(to) or entry.path in omitted:
                continue
            elif entry.is_symlink():
                os.symlink(_link_target(relative, source, output), to, entry.is_dir())
            elif status.st_nlink > 1 and status.st_ino:
                _link_or_copy(copies.setdefault((status.st_dev, status.st_ino), to), entry.path, to)
            else:
                shutil.copy2(entry.path, to)
    return folders


def _entries_in(root: str) -> Iterator[os.DirEntry[str]]:
    """Each folder before what it holds. No link is followed."""
    folders = [root]
    while folders:
        with os.scandir(folder := folders.pop()) as listing:
            entries = [each for each in listing if not is_left_out(folder, each.name, root)]
        yield from entries
        folders += (each.path for each in entries if each.is_dir(follow_symlinks=False))


def _link_or_copy(first: str, original: str, to: str) -> None:
    if first != to:
        # Not every file system has hard links.
        with suppress(OSError):
            os.link(first, to)
            return
    shutil.copy2(original, to)


def _link_target(link: str, source: str, output: str) -> str:
    """What led into the input leads into the output, unless the copy leaves that part out."""
    target = os.readlink(os.path.join(source, link))
    from_root = os.path.normpath(os.path.join(os.path.dirname(link), target))
    is_local = not os.path.isabs(from_root) and PurePath(from_root).parts[:1] != (os.pardir,)
    whole = PurePath(os.path.normpath(os.path.join(source, from_root)))
    # The input may be spelled through other links.
    for start in (*reversed(whole.parents), whole):
        if is_inside(real := os.path.realpath(start), source):
            path = os.path.normpath(os.path.join(real, whole.relative_to(start)))
            if not belongs(path, source):
                return path
            if not is_local:
                return os.path.normpath(os.path.join(output, os.path.relpath(path, source)))
            break
    return target


def _is_folder(path: str) -> bool:
    return os.path.isdir(path) and not os.path.islink(path)


def _moves(hidden: str, folder: str, overwriting: Overwriting) -> Iterator[tuple[str, str]]:
    """Folders of one name merge, so that no file is lost but those that are replaced."""
    for name in sorted(os.listdir(hidden)):
        draft, to = os.path.join(hidden, name), os.path.join(folder, name)
        if _is_folder(draft) and _is_folder(to):
            yield from _moves(draft, to, overwriting)
        elif _is_folder(draft) and os.path.isdir(to):
            raise RequestError(f"{shown_path(to)} is a link to a folder, which is never replaced")
        else:
            overwriting.require_file(to)
            yield draft, to


def _move(draft: str, to: str, overwriting: Overwriting) -> None:
    if not _is_folder(draft):
        overwriting.move(draft, to)
        return
    if os.path.lexists(to):
        overwriting.require_file(to)
        os.unlink(to)
    os.rename(draft, to)
