"""A command's options are the keywords of its library function, each annotated with an `Option`.

The command line and the MCP server make theirs from those, so the three cannot drift apart.
"""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from types import NoneType, UnionType
from typing import Annotated, Any, NamedTuple, Union, get_args, get_origin, get_type_hints

Words = str | Iterable[str]
"""One value or several; each may be comma-separated."""

_FLAGS = {
    "count_kernels": "--kernels",
    "gpus": "--gpu",
    "include_relocatable": "--all",
    "kinds": "--kind",
    "limits": "--max",
    "object_ids": "--id",
    "requirements": "--requirement",
    "targets": "--target",
}
_names_flags = ContextVar("names_flags", default=False)


class Option(NamedTuple):
    help: str
    """It is read in all three places, so it names no flag."""
    metavar: str | None = None
    choices: tuple[str, ...] = ()
    """The words that a list may hold. The function checks them."""
    splits: bool = True
    """Whether commas part the values of a list."""
    writes: bool = False
    """It writes a file or downloads one, so the MCP server does not offer it."""


class Keyword(NamedTuple):
    name: str
    type: Any
    default: Any
    option: Option

    @property
    def types(self) -> tuple[Any, ...]:
        """Each that it takes, besides None."""
        is_union = get_origin(self.type) in (Union, UnionType)
        return tuple(t for t in (get_args(self.type) if is_union else [self.type]) if t != NoneType)

    @property
    def is_list(self) -> bool:
        return Iterable[str] in self.types

    @property
    def explanation(self) -> str:
        if not self.option.choices:
            return self.option.help
        return f"{self.option.help.removesuffix('.')}: {', '.join(self.option.choices)}."


def keywords_of(function: Callable[..., Any]) -> list[Keyword]:
    defaults = function.__kwdefaults__ or {}
    return [
        Keyword(name, hint.__origin__, defaults[name], hint.__metadata__[-1])
        for name, hint in get_type_hints(function, include_extras=True).items()
        if get_origin(hint) is Annotated
    ]


def as_words(given: Words | os.PathLike[str]) -> list[str]:
    """For a list whose values are not parted by commas."""
    return [str(each) for each in ([given] if isinstance(given, str | os.PathLike) else given)]


def flag_of(keyword: str) -> str:
    return _FLAGS.get(keyword) or f"--{keyword.replace('_', '-')}"


def option(keyword: str, value: object = None) -> str:
    """An option for a message, as its reader would write it."""
    if _names_flags.get():
        return flag_of(keyword) if value is None else f"{flag_of(keyword)} {value}"
    return f"`{keyword}`" if value is None else f"`{keyword}={value!r}`"


def worded(*, flag: str, keyword: str) -> str:
    """For the few options whose flag does not follow from their keyword."""
    return flag if _names_flags.get() else keyword


@contextmanager
def naming_flags() -> Iterator[None]:
    """Messages made inside are for somebody at the command line."""
    token = _names_flags.set(True)
    try:
        yield
    finally:
        _names_flags.reset(token)
