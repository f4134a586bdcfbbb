"""A model of the system's loader: which libraries a file would get, and what it would lack."""

import posixpath
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Literal, NamedTuple

from gpuobj.binary.dynamic import DEFAULT_VERSION, Dynamic, Imports, symbol_key
from gpuobj.packages.library_search import InInputs, Library

Role = Literal["given", "gpu", "other"]
"""A given library is taken to be there. A GPU library is looked for in the environment first."""

_ORIGIN = re.compile(r"\$ORIGIN\b|\$\{ORIGIN\}")
_OF_PYTHON_OR_A_DRIVER = re.compile(r"_?Py|cu[A-Z]|cuvid|nvml")
_LOADED_BY_PYTHON = ("libc.so.6", "libm.so.6")
# A file that links one of these names a version with each symbol that it takes from there.
_VERSIONED = re.compile(r"lib(?:c|m|dl|rt|util|pthread|gcc_s|stdc\+\+|gomp)\.so|ld-linux")
_MAY_BE_THE_SYSTEMS = re.compile(
    r"[a-z\d]+\Z|_(?!Z)|_Z(?:N?K?S[tsaiod]|T[IVS]N?(?:S|10__cxx)|[nd][wal])"
    r"|(?:pthread|shm|clock|sem|timer|aio|omp|GOMP)_"
)


class Problem(NamedTuple):
    kind: Literal["library", "broken", "version", "symbol"]
    user: Library
    names: list[str]
    """Of the libraries, versions or symbols."""
    suspects: Sequence[Library] = ()
    """The libraries that are there, and should have given it."""


@dataclass
class Load:
    """All that comes into the process with one file."""

    by_name: dict[str, Library] = field(default_factory=dict)
    needs: dict[Library, dict[str, Library | None]] = field(default_factory=dict)
    """None for a library that is missing, or is taken on trust."""
    from_variable: dict[Library, str] = field(default_factory=dict)
    """With the folder in `LD_LIBRARY_PATH` that led to each."""
    borrowed: dict[Library, Library] = field(default_factory=dict)
    """Those that no search leads to, each with a library that needs it."""
    problems: list[Problem] = field(default_factory=list)

    def adopt(self, earlier: "Load") -> None:
        self.by_name = earlier.by_name | self.by_name
        self.needs = self.needs | earlier.needs
        self.from_variable |= earlier.from_variable
        self.borrowed |= earlier.borrowed
        self.problems += (each for each in earlier.problems if each not in self.problems)


class _Opened(NamedTuple):
    library: Library
    folder: str
    """The one that it was found in, which a link makes another than its own."""
    inherited: list[str]
    """The RPATHs of the files that led to it."""


class Loader:
    """For one environment. Only where that `is_whole` does a library count as missing.

    Packages load some libraries by path before others need them, so one that lies elsewhere in the
    environment may do where no search path leads to any.
    """

    def __init__(
        self,
        libraries: Sequence[Library],
        places: InInputs,
        role_of: Callable[[str], Role],
        *,
        is_whole: bool,
        may_borrow: Callable[[Library, Library], bool],
        program_rpath: Sequence[str] = (),
    ) -> None:
        """`may_borrow` says whether a user's package may load a library by path before it."""
        self._may_borrow = may_borrow
        self._libraries, self._places, self._role_of = libraries, places, role_of
        self._is_whole, self._program_rpath = is_whole, list(program_rpath)
        self._anywhere: dict[str, list[Library]] = {}
        for each in libraries:
            for name in each.names:
                self._anywhere.setdefault(name, []).append(each)
        self._linked: dict[Library, Load] = {}
        self._checked: dict[Library, Load] = {}
        self._unmet: dict[object, list[tuple[Imports, dict[str, set[int]]]]] = {}

    def load(self, entry: Library) -> Load:
        if entry not in self._checked:
            load = self._checked[entry] = Load()
            load.adopt(self._link(entry))
            if not load.problems:
                load.problems = [each for user in load.needs for each in self._lacks(user, load)]
        return self._checked[entry]

    def in_environment(self, name: str) -> list[Library]:
        return self._anywhere.get(name.lower(), [])

    def finds(self, name: str, user: Library) -> bool:
        """Whether `dlopen` would, if this file called it."""
        return bool(self.in_environment(name) or self._search(name, self._opened(user), Load()))

    def _opened(self, entry: Library) -> _Opened:
        return _Opened(entry, self._places.folder_of(entry), self._program_rpath)

    def _link(self, entry: Library) -> Load:
        if entry in self._linked:
            return self._linked[entry]
        load = self._linked[entry] = Load(dict.fromkeys(entry.names, entry), {entry: {}})
        queue = [self._opened(entry)]
        for opened in queue:
            user = opened.library
            if user.dynamic is None:
                continue
            missing = []
            for name, found in self._resolve(opened, user.dynamic, load):
                load.needs[user][name.lower()] = found and found.library
                if found is None and self._is_missing(name, user):
                    missing.append(name)
                elif found and found.library not in load.needs:
                    load.needs[found.library] = {}
                    queue.append(found)
                    if found.library.is_broken:
                        load.problems.append(Problem("broken", user, [name], [found.library]))
            if missing:
                load.problems.append(Problem("library", user, missing))
        return load

    def _resolve(
        self, opened: _Opened, own: Dynamic, load: Load
    ) -> Iterator[tuple[str, _Opened | None]]:
        names = [name for name in own.needed if self._role_of(name) != "given"]
        for name in names:
            if name.lower() not in load.by_name and (earlier := self._preloaded(name, opened)):
                load.adopt(self._link(earlier))
                load.by_name.setdefault(name.lower(), earlier)
                if not self._search(name, opened, Load()):
                    load.borrowed[earlier] = opened.library
        for name in names:
            if known := load.by_name.get(name.lower()):
                yield name, _Opened(known, "", [])
                continue
            if found := self._search(name, opened, load):
                load.by_name = dict.fromkeys(found.library.names[:1], found.library) | load.by_name
                load.by_name[name.lower()] = found.library
            yield name, found

    def _preloaded(self, name: str, opened: _Opened) -> Library | None:
        own = opened.library.dynamic
        offered = [
            each
            for each in self.in_environment(name)
            if own and each.suits(own) and self._may_borrow(opened.library, each)
            # Where the link with its needed name is lost, nothing finds it.
            if each.path.name.lower() == name.lower()
            or self._places.at(self._places.folder_of(each), name, each)
        ]
        in_system = self._role_of(name) != "gpu"
        if not offered or self._search(name, opened, Load(), in_system=in_system):
            return None
        here = str(opened.library.path)

        def nearness(each: Library) -> tuple[bool, int, int]:
            shared = len(posixpath.commonprefix([here, str(each.path)]))
            return not each.is_broken, shared, len(each.exports)

        return max(offered, key=nearness) if len(offered) > 1 else offered[0]

    def _search(
        self, name: str, opened: _Opened, load: Load, *, in_system: bool = True
    ) -> _Opened | None:
        user, own = opened.library, opened.library.dynamic
        if own is None:
            return None

        expanded = partial(_expanded, opened.folder)
        inherited = opened.inherited
        if own.runpath is None:
            inherited = expanded(own.rpath) + inherited
        before = [opened.folder] if own.is_pe else inherited if own.runpath is None else []
        variable = [] if user.path.members else self._places.variable_folders()
        folders = [*before, *variable, *expanded(own.runpath or [])]
        if in_system:
            folders += self._places.system_folders(name)
        if "/" in name:
            folder, name = posixpath.split(expanded([name])[0])
            folders = [folder]
        for position, folder in enumerate(folders):
            if (found := self._places.at(folder, name, user)) and found.suits(own):
                if 0 <= position - len(before) < len(variable):
                    load.from_variable[found] = folder
                return _Opened(found, folder, inherited)
        return None

    def _is_missing(self, name: str, user: Library) -> bool:
        if not self._is_whole or user.dynamic is None:
            return False
        is_here = not user.path.members and self._places.knows_system_of(user.dynamic)
        return is_here or self._role_of(name) == "gpu"

    def _lacks(self, user: Library, load: Load) -> Iterator[Problem]:
        if user.dynamic is None:
            return
        direct = load.needs[user]
        for imports in user.dynamic.imports:
            source = direct.get((imports.library or "").lower())
            defined = source.dynamic.versions if source and source.dynamic else []
            if source and defined and imports.version and imports.version not in defined:
                yield Problem("version", user, [imports.version], [source])
                return
        for imports, keys in self._not_in_direct_needs(user, user.dynamic, direct):
            source = direct.get((imports.library or "").lower())
            names = list(keys)
            if keys and not user.dynamic.is_pe:
                is_named = source is not None and not _VERSIONED.match(imports.library or "")
                names = self._not_in_process(keys, user, load, may_be_the_systems=not is_named)
            if names:
                suspects = [source] if source else list(filter(None, direct.values()))
                yield Problem("symbol", user, names, suspects)

    def _not_in_direct_needs(
        self, user: Library, own: Dynamic, direct: dict[str, Library | None]
    ) -> list[tuple[Imports, dict[str, set[int]]]]:
        """The symbols that can be checked and are not found there, each with its keys."""
        question = user, *direct.values()
        if question in self._unmet:
            return self._unmet[question]
        known = {name: each for name, each in direct.items() if each and each.dynamic}
        is_open = any(name not in known and not _VERSIONED.match(name) for name in direct)
        # Outside an environment, the library that opens a plugin may be anywhere.
        is_open |= not self._is_whole and all(
            each.path.archive == user.path.archive for each in known.values()
        )
        unmet = self._unmet[question] = []
        for imports in own.imports:
            source = known.get((imports.library or "").lower())
            if (source is None) if imports.library else (is_open or imports.version):
                continue
            version = imports.version or DEFAULT_VERSION
            left = {symbol_key(name): name for name in imports.symbols}
            sources = [source] if source else list(known.values())
            for each in sources:
                left = {key: left[key] for key in set(left) - each.exports}
            keys = {name: {key, symbol_key(name, version)} for key, name in left.items()}
            for each in sources:
                keys = _without(keys, each)
            unmet.append((imports, keys))
        return unmet

    def _not_in_process(
        self, keys: dict[str, set[int]], user: Library, load: Load, *, may_be_the_systems: bool
    ) -> list[str]:
        """A plugin leaves symbols to whoever opens it, which may be any other library here."""
        keys = {name: each for name, each in keys.items() if not _OF_PYTHON_OR_A_DRIVER.match(name)}
        if not keys:
            return []
        found = (self._search(name, self._opened(user), Load()) for name in _LOADED_BY_PYTHON)
        base = [each.library for each in found if each and each.library.dynamic]
        others = (
            each
            for each in self._libraries
            if load.by_name.keys().isdisjoint(each.names) and self._may_borrow(user, each)
        )
        for library in (*load.needs, *base, *others):
            if not (keys := _without(keys, library)):
                break
        is_certain = len(base) == len(_LOADED_BY_PYTHON) or not may_be_the_systems
        return sorted(name for name in keys if is_certain or not _MAY_BE_THE_SYSTEMS.match(name))


def passed_on_by(program: Library) -> list[str]:
    """The folders that a program has searched for all that it opens."""
    own = program.dynamic
    folder = posixpath.dirname(str(program.path))
    return _expanded(folder, own.rpath) if own and own.runpath is None else []


def _expanded(origin: str, folders: list[str]) -> list[str]:
    return [_ORIGIN.sub(lambda _: origin, each) for each in folders]


def _without(keys: dict[str, set[int]], library: Library) -> dict[str, set[int]]:
    return {name: each for name, each in keys.items() if each.isdisjoint(library.exports)}
