"""The tools' schemas, kept short: a client puts the whole list into its model's context."""

from collections.abc import Iterable
from typing import Any

import msgspec

from gpuobj.analysis.report.storage import schema_of
from gpuobj.mcp.trimming import Cut

Schema = dict[str, Any]


def input_schema(arguments: type) -> Schema:
    schema = _without(schema_of(arguments), ("title",))
    for argument in schema["properties"].values():
        if "default" in argument and argument["default"] is None:
            del argument["default"]
    if not schema.get("$defs"):
        schema.pop("$defs", None)
    return schema


def output_schema(replies: Iterable[type]) -> Schema:
    """The fields of each form of a reply. The records in them are only named."""
    (cut, *forms), types = msgspec.json.schema_components([list[Cut], *replies])
    shapes = [_without(types[_name(form)], ("title", "description")) for form in forms]
    schema = {"type": "object", "properties": {"cut": cut}, "anyOf": shapes}
    return schema | {"$defs": {name: {"type": "object"} for name in sorted(_names_in(schema))}}


def _name(reference: Schema) -> str:
    return str(reference["$ref"].rpartition("/")[2])


def _names_in(value: Any) -> set[str]:
    if isinstance(value, dict):
        return {_name(value)} if "$ref" in value else _names_in(list(value.values()))
    return set().union(*map(_names_in, value)) if isinstance(value, list) else set()


def _without(schema: Schema, keywords: tuple[str, ...]) -> Schema:
    """Also in the types that it defines, which is where msgspec puts them."""
    kept = {key: value for key, value in schema.items() if key not in keywords}
    if "$defs" in kept:
        kept["$defs"] = {name: _without(each, keywords) for name, each in kept["$defs"].items()}
    return kept
