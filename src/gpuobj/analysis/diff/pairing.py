"""Decides which file and which kernel of one side is which of the other."""

import re
from collections.abc import Callable, Hashable, Iterable, Mapping
from difflib import SequenceMatcher
from functools import cache, partial
from itertools import product
from typing import Any, Generic, NamedTuple, TypeVar, cast

from gpuobj.analysis.diff.identity import (
    FILE_KEYS,
    is_numbered,
    without_build_namespaces,
    without_numbers,
)
from gpuobj.analysis.diff.snapshot import FileFacts, ImageKey, KernelFacts
from gpuobj.model.names import family, parameter_types, split_signature
from gpuobj.system.demangle import Demangler

Item = TypeVar("Item", bound=Hashable)
Matcher = Callable[[list[Item], list[Item]], Iterable[tuple[Item, Item]]]

_MOST_WEIGHED = 1024
_MOST_PARAMETERS, _MOST_WORDS = 64, 200
_WORD = re.compile(r"\w+")


class KernelInFile(NamedTuple):
    path: str
    name: str


Pair = tuple[KernelInFile, KernelInFile]


class Pairing(Generic[Item]):
    """`old` and `new` are what is still single."""

    def __init__(self, old: Iterable[Item], new: Iterable[Item]) -> None:
        self.old, self.new = list(old), list(new)
        self.pairs: list[tuple[Item, Item]] = []

    def join(
        self,
        old_key: Callable[[Item], Hashable],
        new_key: Callable[[Item], Hashable],
        match: Matcher[Item] = zip,
    ) -> None:
        """Let `match` pair up the items within each group of equal keys."""
        groups: dict[Hashable, tuple[list[Item], list[Item]]] = {}
        for item in self.old:
            groups.setdefault(old_key(item), ([], []))[0].append(item)
        for item in self.new:
            if group := groups.get(new_key(item)):
                group[1].append(item)
        self.accept([pair for old, new in groups.values() if new for pair in match(old, new)])

    def accept(self, found: list[tuple[Item, Item]]) -> None:
        self.pairs += found
        paired_old, paired_new = {old for old, _ in found}, {new for _, new in found}
        self.old = [item for item in self.old if item not in paired_old]
        self.new = [item for item in self.new if item not in paired_new]


def pair_files(old: Iterable[str], new: Iterable[str]) -> Pairing[str]:
    files = Pairing(sorted(old), sorted(new))
    keys = [lambda _: ""] if len(files.old) == len(files.new) == 1 else FILE_KEYS
    for key in keys:
        files.join(key, key, _if_as_many)
    return files


def _if_as_many(old: list[Item], new: list[Item]) -> Iterable[tuple[Item, Item]]:
    return zip(old, new, strict=True) if len(old) == len(new) else ()


class Sides(NamedTuple):
    old: Mapping[str, FileFacts]
    new: Mapping[str, FileFacts]

    def facts(self, old: KernelInFile, new: KernelInFile) -> tuple[KernelFacts, KernelFacts]:
        return self.old[old.path].kernels[old.name], self.new[new.path].kernels[new.name]


def pair_kernels(sides: Sides, files: Pairing[str], demangler: Demangler) -> Pairing[KernelInFile]:
    """By raw name, by demangled name, then by name without parameters.

    A lambda's number moves when another is added, so such kernels first pair by what they are.
    Each way is tried within paired files, and then across files, for kernels that moved.
    """
    kernels = Pairing(_entries(sides.old), _entries(sides.new))
    partner = dict(files.pairs)

    def join(key: Callable[[str], str], match: Matcher[KernelInFile] = zip) -> None:
        kernels.join(
            lambda old: (partner.get(old.path), key(old.name)),
            lambda new: (new.path, key(new.name)),
            match,
        )
        kernels.join(lambda old: key(old.name), lambda new: key(new.name), match)

    kernels.join(
        lambda old: (partner.get(old.path), old.name),
        lambda new: (new.path, new.name),
        lambda old, new: (pair for pair in zip(old, new, strict=False) if _is_sure(sides, *pair)),
    )
    _pair_numbered(sides, kernels, partner, demangler)
    join(str)
    if kernels.old and kernels.new:
        texts = comparable_names((entry.name for entry in kernels.old + kernels.new), demangler)
        join(texts.__getitem__)
        join(
            lambda name: split_signature(texts[name]).name,
            lambda old, new: _closest_overloads(old, new, texts),
        )
    return kernels


def _is_sure(sides: Sides, old: KernelInFile, new: KernelInFile) -> bool:
    before, after = sides.facts(old, new)
    return bool(before.code and before.code == after.code) or not is_numbered(old.name)


def _pair_numbered(
    sides: Sides, kernels: Pairing[KernelInFile], partner: Mapping[str, str], demangler: Demangler
) -> None:
    old, new = ([x for x in side if is_numbered(x.name)] for side in (kernels.old, kernels.new))
    if not (old and new):
        return
    numbered, shared = Pairing(old, new), _shared_slots(sides)
    texts = comparable_names((entry.name for entry in old + new), demangler)
    spellings: dict[str, Callable[[str], str]] = {
        "raw": str,
        "unnumbered": lambda name: without_numbers(texts[name]),
        "template": lambda name: family(texts[name]),
    }

    def key(
        files: Mapping[str, FileFacts], spelling: str, by: str, entry: KernelInFile
    ) -> Hashable:
        code, layouts = _substance(files, entry, shared)
        path = partner.get(entry.path) if files is sides.old else entry.path
        return (
            path,
            spellings[spelling](entry.name),
            by and layouts,
            by == "code" and (code or entry),
        )

    for spelling, by, match in (
        ("raw", "code", zip),
        ("unnumbered", "code", zip),
        ("template", "code", zip),
        ("unnumbered", "arguments", _if_as_many),
        ("raw", "arguments", zip),
        ("unnumbered", "", _if_as_many),
        ("raw", "", zip),
        ("template", "arguments", _if_one_name),
    ):
        keys = (partial(key, files, spelling, by) for files in sides)
        numbered.join(next(keys), next(keys), cast(Matcher[KernelInFile], match))
    kernels.accept(numbered.pairs)


def _shared_slots(sides: Sides) -> set[ImageKey]:
    old, new = ({slot for file in side.values() for slot in file.stored} for side in sides)
    return old & new


def _substance(
    files: Mapping[str, FileFacts], entry: KernelInFile, slots: set[ImageKey]
) -> tuple[Hashable, Hashable]:
    """Its code and its layouts."""
    kernel = files[entry.path].kernels[entry.name]
    code = frozenset(each for each in kernel.code if each[0] in slots)
    return code, frozenset(build.layout for slot, build in kernel.builds if slot in slots)


def pair_by_code(sides: Sides, kernels: Pairing[KernelInFile], demangler: Demangler) -> set[Pair]:
    """Of the kernels that are still single, pair those that differ in nothing but their name."""
    if not (kernels.old and kernels.new):
        return set()
    shared = _shared_slots(sides)

    def key(files: Mapping[str, FileFacts], entry: KernelInFile) -> Hashable:
        code, layouts = _substance(files, entry, shared)
        return (code, layouts) if code else object()

    known = len(kernels.pairs)
    kernels.join(partial(key, sides.old), partial(key, sides.new), _if_one_name)
    # Instances of a template may share their code, and then their arguments tell them apart.
    texts = comparable_names((entry.name for entry in kernels.old + kernels.new), demangler)
    arguments = {name: text.partition("<")[2] for name, text in texts.items()}
    kernels.join(
        lambda old: (key(sides.old, old), arguments[old.name]),
        lambda new: (key(sides.new, new), arguments[new.name]),
        _if_one_name,
    )
    return set(kernels.pairs[known:])


def _if_one_name(old: list[KernelInFile], new: list[KernelInFile]) -> Iterable[Pair]:
    """Among several names with the same code, which became which would be a guess."""
    is_clear = all(len({entry.name for entry in side}) == 1 for side in (old, new))
    return _if_as_many(old, new) if is_clear else ()


def pair_successors(
    sides: Sides, removed: list[KernelInFile], added: list[KernelInFile], demangler: Demangler
) -> list[Pair]:
    """In a template that lost instances and gained as many, as when a parameter is tuned."""
    if not (removed and added):
        return []
    texts = comparable_names((entry.name for entry in removed + added), demangler)

    def distance(pair: Pair) -> tuple[bool, float]:
        """A new instance that is empty must not escape the comparison."""
        first, second = (_WORD.findall(texts[x.name])[:_MOST_WORDS] for x in pair)
        is_emptied = [any(b.stub for _, b in each.builds) for each in sides.facts(*pair)] == [
            False,
            True,
        ]
        return not is_emptied, -SequenceMatcher(None, first, second).ratio()

    def match(old: list[KernelInFile], new: list[KernelInFile]) -> Iterable[Pair]:
        return _closest(old, new, distance) if len(old) <= len(new) else ()

    def template(entry: KernelInFile) -> Hashable:
        return family(texts[entry.name]) if "<" in texts[entry.name] else object()

    instances = Pairing(removed, added)
    instances.join(template, template, match)
    return instances.pairs


def comparable_names(names: Iterable[str], demangler: Demangler) -> dict[str, str]:
    listed = list(dict.fromkeys(names))
    demangled = demangler.demangle(listed)
    return {
        n: without_build_namespaces(text or n) for n, text in zip(listed, demangled, strict=True)
    }


def _entries(files: Mapping[str, FileFacts]) -> list[KernelInFile]:
    return [
        KernelInFile(path, name) for path in sorted(files) for name in sorted(files[path].kernels)
    ]


def _closest_overloads(
    old: list[KernelInFile], new: list[KernelInFile], texts: Mapping[str, str]
) -> Iterable[Pair]:
    types = cache(lambda name: parameter_types(split_signature(texts[name]).parameters or ""))

    def distance(pair: Pair) -> float:
        first, second = (types(entry.name)[:_MOST_PARAMETERS] for entry in pair)
        return -SequenceMatcher(None, first, second).ratio()

    return _closest(old, new, distance)


def _closest(
    old: list[KernelInFile],
    new: list[KernelInFile],
    distance: Callable[[Pair], Any],
) -> Iterable[Pair]:
    if not 1 < len(old) * len(new) <= _MOST_WEIGHED:
        return zip(old, new, strict=False)
    pairs: dict[KernelInFile, KernelInFile] = {}
    for before, after in sorted(product(old, new), key=distance):
        if before not in pairs and after not in pairs.values():
            pairs[before] = after
    return pairs.items()
