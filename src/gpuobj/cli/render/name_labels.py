"""Short forms of kernel names, such that different kernels do not look alike."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import lru_cache

from gpuobj.cli.render.table import Column
from gpuobj.cli.render.text import cut_end
from gpuobj.model.name_patterns import tag_of
from gpuobj.model.names import family, shorten, split_signature, without_qualifiers

_ARGUMENT = re.compile(r"[^<>,()]*.?")
# A type's name may have several words, as `unsigned short` has.
_ARGUMENT_START = re.compile(r"[\w *&]*\Z")
# A name that is not demangled has no arguments, but often has parts between underscores.
_PART = re.compile(r"[^_]*.?")
_PART_START = re.compile(r"[^\W_]{0,12}\Z")
_LONGEST_MARK = 32
_SHORTEST_MARK = 14
_NARROWEST = 8
# Instances of a template share their family.
_unqualified = lru_cache(maxsize=1024)(without_qualifiers)


def name_column(title: str) -> Column:
    return Column(title, shorten_all=shorten_apart)


def shorten_apart(names: Iterable[str], width: int, *, brief: bool = False) -> dict[str, str]:
    """Distinct labels, each of which finds its name again.

    They are whole if all fit and not `brief`. One that lacks more than its parameters has a tag.
    """
    whole = {name: name.removeprefix("void ") for name in names}
    if not brief and all(len(text) <= width for text in whole.values()):
        return whole
    plain = {name: split_signature(name).name for name in whole}
    uses, labels = Counter(plain.values()), {}
    for name, text in plain.items():
        fitting = text if uses[text] == 1 else whole[name]
        if len(fitting) <= width:
            labels[name] = fitting
    long = [name for name in whole if name not in labels]
    short = _told_apart(long, max(_NARROWEST, width - len(f" {tag_of('')}")))
    labels |= {name: f"{short[name]} {tag_of(name)}" for name in long}
    return {name: labels[name] for name in whole}


def _told_apart(names: list[str], width: int) -> dict[str, str]:
    labels = {name: cut_end(shorten(name, width), width) for name in names}
    uses = Counter(labels.values())
    families: dict[str, list[str]] = {}
    for name, label in labels.items():
        if uses[label] > 1:
            families.setdefault(_unqualified(family(name))[:width], []).append(name)
    for head, group in families.items():
        labels |= {name: _with_marks(head, marks, width) for name, marks in _differences(group)}
    return labels


def _differences(names: list[str]) -> Iterator[tuple[str, list[str]]]:
    """Each name, with what it says at each place where it parts from those that agreed so far."""
    waiting: list[tuple[list[str], int, list[str]]] = [(names, 0, [])]
    while waiting:
        group, agreed, marks = waiting.pop()
        if len(group) == 1:
            yield group[0], marks
            continue
        first, last = min(group), max(group)
        at = _first_difference(first, last, agreed)
        piece, before = (_ARGUMENT, _ARGUMENT_START) if "(" in last else (_PART, _PART_START)
        word = before.search(first, max(agreed, at - _LONGEST_MARK), at)
        start = word.start() if word else at
        branches: dict[str, list[str]] = {}
        for name in group:
            found = piece.match(name, start)
            branches.setdefault(found[0] if found else "", []).append(name)
        for text, mark in _marks(tuple(branches)).items():
            # No label has room for more, and a long list would be copied at every branch.
            kept = [*marks[-_LONGEST_MARK:], mark] if mark else marks
            waiting.append((branches[text], start + len(text), kept))


def _first_difference(first: str, last: str, at: int) -> int:
    """Names agree for hundreds of characters, which are compared a stretch at a time."""
    for step in (64, 8, 1):
        while at + step <= len(first) and first[at : at + step] == last[at : at + step]:
            at += step
    return at


@lru_cache(maxsize=1024)
def _marks(pieces: tuple[str, ...]) -> dict[str, str]:
    """Without qualifiers and punctuation, unless the difference lies in those."""
    bare = {text: without_qualifiers(text).strip(" <>,()_") for text in pieces}
    uses = Counter(bare.values())
    return {
        text: cut_end(mark if mark and uses[mark] == 1 else text.strip(), _LONGEST_MARK)
        for text, mark in bare.items()
    }


def _with_marks(head: str, marks: list[str], width: int) -> str:
    """Such as `copy...float, LayoutLeft, 2`. Long marks are cut, then early ones go."""
    room = width - 3 - min(len(head), width // 4)
    # Where even the shortest marks do not fit, longer ones need not be tried.
    if len(tail := _joined(marks)) <= room:
        tails = (_joined(marks, each) for each in range(_LONGEST_MARK, _SHORTEST_MARK, -4))
        tail = next((each for each in tails if len(each) <= room), tail)
    if len(tail) > room:
        kept = next((at for at in range(len(marks)) if len(_joined(marks[at:])) <= room), None)
        tail = _joined(marks[-1:], room) if kept is None else _joined(marks[kept:])
    return f"{head[: width - 3 - len(tail)]}...{tail}"


def _joined(marks: list[str], longest: int = _SHORTEST_MARK) -> str:
    return ", ".join(
        [mark if len(mark) <= longest else f"{mark[: longest - 1]}~" for mark in marks]
    )
