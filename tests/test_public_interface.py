"""Pins what programs depend on: names, signatures, flags, JSON fields and MCP tools.

Lines may be added to the stored file. Removing or changing one breaks a released program.
`python -m tests.test_public_interface` adds the new ones.
"""

import inspect
import re
import typing
from pathlib import Path

import click
import msgspec

import gpuobj
from gpuobj.cli.commands import COMMANDS
from gpuobj.cli.main import cli
from gpuobj.mcp.tools import TOOLS
from gpuobj.model import limitations

STORED = Path(__file__).parent / "stored" / "public-interface.txt"


def type_of(schema):
    if "$ref" in schema:
        return schema["$ref"].rpartition("/")[2].rpartition("__")[2]
    if "anyOf" in schema:
        return " | ".join(sorted(map(type_of, schema["anyOf"])))
    if "enum" in schema:
        return " | ".join(sorted(map(repr, schema["enum"])))
    if "items" in schema and isinstance(schema["items"], dict):
        return f"list[{type_of(schema['items'])}]"
    return str(schema.get("type", "any"))


def fields_of(name, schema):
    for field, kind in schema.get("properties", {}).items():
        default = f" = {kind['default']!r}" if "default" in kind else ""
        yield f"{name}.{field}: {type_of(kind)}{default}"


def library_lines():
    structs = []
    for name in gpuobj.__all__:
        value = getattr(gpuobj, name)
        yield f"name {name}"
        if inspect.isfunction(value):
            for position, each in enumerate(inspect.signature(value).parameters.values()):
                place = position if each.kind is each.POSITIONAL_OR_KEYWORD else "keyword"
                default = "" if each.default is each.empty else f" = {each.default!r}"
                yield f"argument {name} {place} {each.name}{default}"
        elif issubclass(value, msgspec.Struct):
            structs.append(value)
        elif issubclass(value, gpuobj.GpuobjError):
            yield f"error {name} {getattr(value, 'code', '')}".rstrip()
        else:
            yield from (f"field {name}.{field}" for field in value.__annotations__)
    for name, schema in msgspec.json.schema_components(structs)[1].items():
        yield from (f"field {line}" for line in fields_of(name.rpartition("__")[2], schema))
    for codes in (limitations.FailureCode, limitations.GapCode, limitations.NoteCode):
        yield from (f"limitation {code}" for code in typing.get_args(codes))


def command_lines():
    for name in COMMANDS:
        for parameter in cli.get_command(None, name).params:
            choices = parameter.type.choices if isinstance(parameter.type, click.Choice) else [""]
            for flag in parameter.opts:
                yield from (f"command {name} {flag} {choice}".rstrip() for choice in choices)


def tool_lines():
    for name, tool in TOOLS.items():
        yield from (f"tool takes {line}" for line in fields_of(name, tool.input_schema()))
        output = tool.output_schema()
        for shape in (output, *output.get("anyOf", ())):
            if "$ref" in shape:
                shape = output["$defs"][shape["$ref"].rpartition("/")[2]]
            yield from (f"tool gives {line}" for line in fields_of(name, shape))


def interface():
    return sorted({*library_lines(), *command_lines(), *tool_lines()})


def stored():
    return STORED.read_text("utf-8").splitlines()


def is_widened(old, new):
    """Whether `new` is `old` with further values in its set of words."""
    words = re.compile(r"'[\w-]+'(?: \| '[\w-]+')+")
    was, now = (set(re.findall(r"'[\w-]+'", line)) for line in (old, new))
    return was <= now and words.sub("", old) == words.sub("", new)


def test_nothing_that_was_released_is_gone():
    lines = interface()
    changed = set(stored()).difference(lines)
    assert [old for old in changed if not any(is_widened(old, new) for new in lines)] == []


def test_all_that_is_offered_is_pinned():
    assert sorted(set(interface()).difference(stored())) == []


def test_nothing_else_is_offered():
    offered = {name for name in dir(gpuobj) if not re.fullmatch(r"__\w+__", name)}
    assert offered == set(gpuobj.__all__)


if __name__ == "__main__":
    STORED.write_text("\n".join(sorted({*stored(), *interface()})) + "\n", "utf-8", newline="\n")
