"""What each tool takes: its inputs, which are declared here, and its function's options.

The input schemas and the validation both come from these types.
"""

import os
from collections.abc import Callable, Mapping
from typing import Annotated, Any, Literal, TypeVar, cast

import msgspec
from msgspec import Meta, Struct

from gpuobj.analysis.report.answer import View
from gpuobj.engine.sources import STANDARD_INPUT
from gpuobj.model.errors import RequestError
from gpuobj.model.options import Keyword, keywords_of

_PLACE = "a binary, an archive such as a wheel, or a folder"
_SIDE = f"Absolute path of {_PLACE}; or of a saved report or baseline."
_PATH_FIELDS = ("path", "paths", "old", "new", "policy")

Path = Annotated[str, Meta(description=f"Absolute path of {_PLACE}.")]
Paths = Annotated[list[str], Meta(min_length=1, description=f"Absolute paths, each of {_PLACE}.")]
Name = Annotated[
    str,
    Meta(description="A plain, demangled or mangled name; or a kernel's id or host address (0x…)."),
]


class Arguments(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    def paths_by_field(self) -> list[tuple[str, str]]:
        """Every path that the call opens."""
        values = ((field, getattr(self, field, [])) for field in _PATH_FIELDS)
        return [
            (field, path)
            for field, value in values
            for path in ([value] if isinstance(value, str) else value)
        ]


class InspectArguments(Arguments, frozen=True, kw_only=True):
    path: Annotated[str, Meta(description="Absolute path of one file, which may be an archive.")]
    detail: Annotated[
        Literal["summary", "complete"],
        Meta(description="complete is the whole report at once, and suits only small selections."),
    ] = "summary"
    view: Annotated[
        View | None, Meta(description="Adds one page of one collection to the summary.")
    ] = None


class PageRequest(Struct, frozen=True, forbid_unknown_fields=True):
    at: str
    offset: Annotated[int, Meta(ge=0)] = 0
    limit: Annotated[int, Meta(ge=1)] | None = None


class PagedArguments(Arguments, frozen=True, kw_only=True):
    page: Annotated[
        PageRequest | None,
        Meta(description="More of a list that `cut` named `at`. With a limit, rows are uncut."),
    ] = None


class OnPaths(PagedArguments, frozen=True, kw_only=True):
    paths: Paths


class OnPolicy(PagedArguments, frozen=True, kw_only=True):
    policy: Annotated[str, Meta(description="Absolute path of a pyproject.toml or a gpuobj.toml.")]


class OnOneName(PagedArguments, frozen=True, kw_only=True):
    path: Path
    name: Name


class OnTwoBuilds(PagedArguments, frozen=True, kw_only=True):
    old: Annotated[str, Meta(description=_SIDE)]
    new: Annotated[str, Meta(description=_SIDE)]


class OnOneNameInTwoBuilds(PagedArguments, frozen=True, kw_only=True):
    old: Path
    new: Path
    name: Name


def with_options(
    inputs: type[Arguments], function: Callable[..., Any], **renamed: str
) -> type[Arguments]:
    fields = [_field(each) for each in keywords_of(function) if not each.option.writes]
    kind = msgspec.defstruct(
        function.__name__, fields, bases=(inputs,), frozen=True, kw_only=True, rename=renamed
    )
    return cast(type[Arguments], kind)


def _field(keyword: Keyword) -> tuple[str, Any, Any]:
    kind: Any = keyword.type
    if keyword.is_list:
        kind = list[str]
    elif len(keyword.types) == 1:
        [kind] = keyword.types
    default = keyword.default
    if keyword.is_list and default:
        default = msgspec.field(default_factory=lambda: [keyword.default])
    return keyword.name, Annotated[kind, Meta(description=keyword.explanation)], default


Given = TypeVar("Given", bound=Arguments)


def parsed(given: Mapping[str, Any], kind: type[Given]) -> Given:
    """Refuses a wrong argument by its name."""
    fields = kind.__struct_encode_fields__
    if unknown := given.keys() - fields:
        raise RequestError(f"unknown argument `{min(unknown)}`; use {', '.join(fields)}")
    try:
        # Some clients send null for whatever the model left out.
        arguments = msgspec.convert({k: v for k, v in given.items() if v is not None}, kind)
    except msgspec.ValidationError as error:
        raise RequestError(str(error)) from error
    for field, path in arguments.paths_by_field():
        if path == STANDARD_INPUT:
            raise RequestError(f"`{field}` must be absolute: standard input carries the protocol")
        if not os.path.isabs(path):
            raise RequestError(f"`{field}` must be absolute, and {path!r} is relative")
    return arguments
