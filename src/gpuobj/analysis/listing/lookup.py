"""Finds the one kernel that a name, as a person types it, stands for."""

import re
from collections.abc import Iterable
from typing import Protocol

from gpuobj.analysis.listing.answer import Candidate
from gpuobj.model.name_patterns import has_tag, tag_in
from gpuobj.model.names import family, split_signature

_MOST_SUGGESTIONS = 8
_IDENTIFIER = re.compile(r"[\w$]+", re.ASCII)


class Named(Protocol):
    """A kernel, or anything that is looked up like one."""

    @property
    def id(self) -> str: ...
    @property
    def name(self) -> str: ...
    @property
    def symbol(self) -> str | None: ...
    @property
    def demangled_name(self) -> str | None: ...


def raw_name_part(typed: str) -> str:
    """Text that the raw name of every match holds; empty if there is none to rely on."""
    if tag_in(typed):
        return ""
    plain = family(_squeezed(typed)).rpartition("::")[2]
    return plain if _IDENTIFIER.fullmatch(plain) else ""


class Lookup:
    """Sees every kernel once. The closest way of matching wins over all looser ones."""

    def __init__(self, typed: str | None) -> None:
        """With None, all that it sees matches."""
        self._matches_all = typed is None
        self._typed = typed or ""
        self._tag = tag_in(self._typed)
        self._wanted = _squeezed(self._typed)
        self._rank_by_name: dict[str, int | None] = {}
        self._families: dict[str, Candidate] = {}
        self._matches: dict[int, dict[str, Candidate]] = {}

    def observe(self, kernels: Iterable[Named]) -> None:
        for kernel in kernels:
            if kernel.name not in self._rank_by_name:
                self._rank_by_name[kernel.name] = self._rank(kernel)
                base = family(kernel.demangled_name or kernel.name)
                self._families.setdefault(base, _candidate(kernel))
            rank = 0 if kernel.id == self._typed else self._rank_by_name[kernel.name]
            if rank is not None:
                self._matches.setdefault(rank, {}).setdefault(kernel.name, _candidate(kernel))

    def _rank(self, kernel: Named) -> int | None:
        if self._matches_all or self._typed in (kernel.name, kernel.symbol):
            return 0
        if self._tag:
            return 0 if has_tag(self._tag, kernel.name, kernel.demangled_name) else None
        if kernel.demangled_name is None:
            return None
        base = family(kernel.demangled_name)
        if base.rpartition("::")[2] not in self._typed:
            return None
        forms = [kernel.demangled_name, split_signature(kernel.demangled_name).name, base]
        squeezed = [_squeezed(form) for form in forms]
        if self._wanted in squeezed:
            return 1 + squeezed.index(self._wanted)
        for position, form in enumerate(squeezed):
            # Namespaces may be left off the front, and only off the front.
            if form.endswith(f"::{self._wanted}") and len(form) - len(self._wanted) < len(base):
                return 4 + position
        return None

    @property
    def names(self) -> set[str]:
        """The raw names that match best. Copies in anonymous namespaces have several."""
        return set(self._matches[min(self._matches)]) if self._matches else set()

    @property
    def candidates(self) -> list[Candidate]:
        """The distinct kernels that match best."""
        best = self._matches[min(self._matches)].values() if self._matches else ()
        distinct = {each.demangled_name or each.name: each for each in reversed(list(best))}
        return [distinct[name] for name in sorted(distinct)]

    @property
    def suggestions(self) -> list[Candidate]:
        """Kernels with a similar name, for when none matches."""
        from difflib import get_close_matches

        plain = family(self._typed).rpartition("::")[2].lower()[:200]
        by_plain = {name.rpartition("::")[2].lower(): each for name, each in self._families.items()}
        similar = [name for name in sorted(by_plain) if plain in name]
        short = [name for name in by_plain if len(name) <= 200]
        similar += get_close_matches(plain, short, _MOST_SUGGESTIONS)
        return [by_plain[name] for name in dict.fromkeys(similar)][:_MOST_SUGGESTIONS]


def _candidate(kernel: Named) -> Candidate:
    return Candidate(kernel.id, kernel.name, kernel.demangled_name)


def _squeezed(name: str) -> str:
    return "".join(name.removeprefix("void ").split())
