"""The parts of a demangled kernel name."""

import re
from functools import lru_cache
from typing import NamedTuple

from msgspec.structs import replace

from gpuobj.model.kernel import Kernel, Parameter

_ANONYMOUS = "(anonymous namespace)"
# A kernel is never a member of a class, so its name ends at the first bracket.
_FAMILY = re.compile(rf"(?:{re.escape(_ANONYMOUS)}|[^<(]++)*+")
_CLONE_SUFFIX = re.compile(r" \(\.[\w.$]+\)\Z")
_PUNCTUATION = re.compile(r"->|[()<>\[\]{},]")
_ENUM_CAST = re.compile(r"\((?<=[< ]\()[\w:]{1,200}\)(?=-?\d)")
# Backwards, the pattern starts with a literal, which `re` finds several times as fast.
_REVERSED_QUALIFIER = re.compile(rf"::(?:\w++|{re.escape(_ANONYMOUS[::-1])})")


class Signature(NamedTuple):
    name: str
    """With its namespaces and template arguments."""
    parameters: str | None
    """The text between the parentheses; None for a name that was not mangled."""


def best_name(kernel: Kernel) -> str:
    return kernel.demangled_name or kernel.name


def split_signature(demangled: str) -> Signature:
    text = demangled.removeprefix("void ")
    if clone := _CLONE_SUFFIX.search(text, max(0, len(text) - 200)):
        text = text[: clone.start()]
    if not text.endswith(")"):
        return Signature(text, None)
    depth, end = 0, len(text)
    while (start := text.rfind("(", 0, end)) >= 0:
        depth += text.count(")", start, end) - 1
        if not depth:
            return Signature(text[:start], text[start + 1 : -1])
        end = start
    return Signature(text, None)


def family(demangled: str) -> str:
    """The name with its namespaces, without template arguments or parameters."""
    match = _FAMILY.match(demangled.removeprefix("void "))
    return (match[0] if match else "") or demangled


def parameter_types(parameters: str) -> list[str]:
    """Split at the commas that no bracket encloses."""
    types, start = [], 0
    brackets: list[str] = []
    for match in _PUNCTUATION.finditer(parameters):
        mark = match[0]
        if mark == "," and not brackets:
            types.append(parameters[start : match.start()].strip())
            start = match.end()
        elif mark in "([{<":
            brackets.append(mark)
        elif mark == ">" and brackets[-1:] == ["<"]:
            brackets.pop()
        elif mark in ")]}":
            # A `<` that is still open here was a comparison.
            while brackets and brackets.pop() == "<":
                pass
    return [*types, parameters[start:].strip()] if parameters.strip() else []


def with_types(parameters: list[Parameter], demangled: str | None) -> list[Parameter]:
    """Only where the counts agree: compilers may drop an empty struct, or split an argument."""
    return list(_typed(tuple(parameters), demangled)) if demangled else parameters


@lru_cache(4096)  # A kernel comes once for each target.
def _typed(parameters: tuple[Parameter, ...], demangled: str) -> tuple[Parameter, ...]:
    types = parameter_types(split_signature(demangled).parameters or "")
    # A SYCL kernel is named for a type, whose parameters are not the kernel's.
    is_sycl = any((each.kind or "").startswith("arg_") for each in parameters)
    if is_sycl or len(types) != sum(not each.hidden for each in parameters):
        return parameters
    left = iter(types)
    return tuple(each if each.hidden else replace(each, type=next(left)) for each in parameters)


def without_qualifiers(text: str) -> str:
    return _REVERSED_QUALIFIER.sub("", text[::-1])[::-1]


def shorten(demangled: str, width: int) -> str:
    """Fit a name by dropping, in turn, its parameters, casts, qualifiers and arguments' end."""
    name = split_signature(demangled).name
    if len(name) > width:
        # Instances of a template often differ only in enum values, which their casts crowd out.
        name = _ENUM_CAST.sub("", name)
    if len(name) <= width:
        return name
    base = family(name)
    arguments = without_qualifiers(name[len(base) : len(base) + 40 * width])
    if len(base) + min(len(arguments), 16) > width:
        base = without_qualifiers(base)
    if len(base) + len(arguments) <= width:
        return base + arguments
    ending = "...>" if arguments and len(base) + 5 <= width else "..."
    return (base + arguments)[: max(1, width - len(ending))] + ending
