"""Pins what the user docs show: names, keywords, flags, JSON fields and MCP tools.

Lines may be added to the stored file. Removing or changing one breaks a program that follows the
docs. `python -m tests.test_public_interface` adds those that the docs have gained.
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

ROOT = Path(__file__).parent.parent
STORED = ROOT / "tests" / "stored" / "public-interface.txt"
NOT_FOR_USERS = ("architecture.md", "benchmarks.md", "confirmed.md")


def documented_words():
    pages = [ROOT / "README.md", *(ROOT / "docs").rglob("*.md")]
    text = "".join(page.read_text("utf-8") for page in pages if page.name not in NOT_FOR_USERS)
    code = " ".join(re.findall(r"(?s)```.*?```|`[^`]+`", text))
    return {*re.findall(r"[\w-]+", code), *re.findall(r"\w+", code)}


def type_of(schema):
    if "anyOf" in schema:
        return " | ".join(sorted(map(type_of, schema["anyOf"])))
    if "enum" in schema:
        return " | ".join(sorted(map(repr, schema["enum"])))
    if "items" in schema and isinstance(schema["items"], dict):
        return f"list[{type_of(schema['items'])}]"
    return "object" if "$ref" in schema else str(schema.get("type", "any"))


def fields_of(place, schema, types):
    """A record whose class is private goes by the way that leads to it."""
    for field, kind in schema.get("properties", {}).items():
        yield field, f"{place}.{field}: {type_of(kind)}"
        for name in re.findall(r"\$defs/(\w+)", str(kind)):
            if name.rpartition("__")[2] not in gpuobj.__all__:
                yield from fields_of(f"{place}.{field}", types.get(name, {}), types)


def library_lines():
    structs = []
    for name in gpuobj.__all__:
        value = getattr(gpuobj, name)
        yield name, f"name {name}"
        if inspect.isfunction(value):
            for position, each in enumerate(inspect.signature(value).parameters.values()):
                place = position if each.kind is each.POSITIONAL_OR_KEYWORD else "keyword"
                # The docs say that the keywords follow the flags.
                yield name, f"argument {name} {place} {each.name}"
        elif issubclass(value, msgspec.Struct):
            structs.append(value)
        elif issubclass(value, gpuobj.GpuobjError):
            yield name, f"error {name} {getattr(value, 'code', '')}".rstrip()
        else:
            members = {*vars(value), *value.__annotations__}
            yield from ((m, f"field {name}.{m}") for m in members if not m.startswith("_"))
    types = msgspec.json.schema_components(structs)[1]
    for name, schema in types.items():
        if (name := name.rpartition("__")[2]) in gpuobj.__all__:
            yield from fields_of(f"field {name}", schema, types)
    for codes in (limitations.FailureCode, limitations.GapCode, limitations.NoteCode):
        yield from ((code, f"limitation {code}") for code in typing.get_args(codes))


def command_lines():
    for name in COMMANDS:
        for parameter in cli.get_command(None, name).params:
            choices = parameter.type.choices if isinstance(parameter.type, click.Choice) else [""]
            for flag in filter(lambda each: each.startswith("-"), parameter.opts):
                yield from ((flag, f"command {name} {flag} {each}".rstrip()) for each in choices)


def tool_lines():
    for name, tool in TOOLS.items():
        yield from (
            (name, f"tool takes {name}.{each}") for each in tool.input_schema()["properties"]
        )
        output = tool.output_schema()
        for shape in (output, *output["anyOf"]):
            yield from fields_of(f"tool gives {name}", shape, {})


def interface():
    """Each line, with the word by which the docs would show it."""
    return {line: word for word, line in (*library_lines(), *command_lines(), *tool_lines())}


def documented():
    words = documented_words()
    return {line for line, word in interface().items() if word in words}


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


def test_all_that_the_docs_show_is_pinned():
    assert sorted(documented().difference(stored())) == []


def test_the_docs_show_every_public_name():
    assert sorted(set(gpuobj.__all__) - documented_words()) == []


def test_nothing_else_is_offered():
    offered = {name for name in dir(gpuobj) if not re.fullmatch(r"__\w+__", name)}
    assert offered == set(gpuobj.__all__)


if __name__ == "__main__":
    STORED.write_text("\n".join(sorted({*stored(), *documented()})) + "\n", "utf-8", newline="\n")
