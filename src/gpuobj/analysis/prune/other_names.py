"""The links through which a file of a folder or a wheel has more than one name."""

import os
import posixpath
import stat
import zipfile
from contextlib import suppress

from gpuobj.engine.extent import files_below

_LONGEST_LINK = 4096


def link_targets_in_folder(root: str) -> set[str]:
    """The real paths that its symbolic links lead to."""
    return {os.path.realpath(path) for path in files_below(root) if os.path.islink(path)}


def link_targets_in_wheel(path: str) -> set[str]:
    """The names of the members that its symbolic links lead to."""
    targets = set()
    # The rewriter reports a damaged wheel. zipfile's errors share no base class.
    with suppress(Exception), zipfile.ZipFile(path) as wheel:
        for info in wheel.infolist():
            if stat.S_ISLNK(info.external_attr >> 16):
                with wheel.open(info) as link:
                    target = link.read(_LONGEST_LINK).decode(errors="replace")
                folder = posixpath.dirname(info.filename)
                targets.add(posixpath.normpath(posixpath.join(folder, target)))
    return targets
