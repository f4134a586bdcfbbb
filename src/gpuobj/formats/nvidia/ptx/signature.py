"""Lays out a kernel's parameter list as ptxas does."""

from typing import NamedTuple

from gpuobj.binary.region import align_up
from gpuobj.formats.nvidia.ptx.variables import (
    TYPE_SIZES,
    Declaration,
    plus,
    read_variable,
    split_declaration,
    split_list,
    times,
)
from gpuobj.formats.parameters import with_padding
from gpuobj.model.kernel import Parameter
from gpuobj.model.limitations import Limitations, limitation
from gpuobj.model.limits import Limits

_PORTABLE_ALIGNMENT = 16
"""ptxas aligns addresses in the constant bank, where the area's start is only this aligned."""
_HANDLES = frozenset({".texref", ".samplerref", ".surfref"})
_ALIGNMENT_AFTER_HANDLE = 4
_POINTER_QUALIFIERS = frozenset({".ptr", ".global", ".const", ".local", ".shared", ".align"})


class Signature(NamedTuple):
    parameters: list[Parameter]
    size: int | None
    alignment: int | None
    limitations: Limitations


class _Declared(NamedTuple):
    name: str | None
    type: str | None
    size: int | None = None
    alignment: int = 1


def read_signature(text: bytes, limits: Limits) -> Signature:
    """`text` is what stands between the parentheses."""
    declared = [_read_parameter(each) for each in split_list(text, limits)] if text.strip() else []
    parameters = []
    end: int | None = 0
    for ordinal, each in enumerate(declared):
        offset = None
        if each.size is None or each.alignment > _PORTABLE_ALIGNMENT:
            end = None
        elif end is not None and each.type not in _HANDLES:
            offset = align_up(end, each.alignment)
            if ordinal and declared[ordinal - 1].type in _HANDLES:
                offset = align_up(offset, _ALIGNMENT_AFTER_HANDLE)
            end = plus(offset, each.size)
        parameters.append(Parameter(ordinal, each.name, offset, each.size, each.type))
    alignment = max((each.alignment for each in declared), default=1)
    all_read = all(each.size is not None for each in declared)
    return Signature(
        with_padding(parameters, end),
        end,
        alignment if all_read else None,
        _explain_gaps(declared, end),
    )


def _read_parameter(text: bytes) -> _Declared:
    declaration = split_declaration(text)
    variable = read_variable(declaration.names)
    name = variable.name if variable else None
    type_name = next((w for w in declaration.qualifiers if w in TYPE_SIZES or w in _HANDLES), None)
    if variable is None or type_name is None or variable.is_range or variable.dimensions > 1:
        return _Declared(name, type_name)
    alignment = _declared_alignment(declaration, type_name)
    if alignment is None:
        return _Declared(name, type_name)
    element = TYPE_SIZES.get(type_name, 0)
    return _Declared(name, type_name, times(element, variable.elements), max(alignment, element))


def _declared_alignment(declaration: Declaration, type_name: str) -> int | None:
    """None if a qualifier is unknown, since it might change the layout."""
    at = declaration.qualifiers.index(type_name)
    # What follows the type describes the memory that a pointer points to.
    if not _POINTER_QUALIFIERS.issuperset(declaration.qualifiers[at + 1 :]):
        return None
    leading = declaration.qualifiers[:at]
    if [word for word in leading if word != ".align"] != [".param"]:
        return None
    alignments = [each or 0 for each in declaration.alignments[: len(leading) - 1]]
    return max(alignments, default=1) if all(a.bit_count() == 1 for a in alignments) else None


def _explain_gaps(declared: list[_Declared], end: int | None) -> Limitations:
    found = []
    unread = next((n for n, each in enumerate(declared) if each.size is None), None)
    wide = next((n for n, e in enumerate(declared) if e.alignment > _PORTABLE_ALIGNMENT), None)
    if unread is not None:
        message = (
            f"parameter {unread} has an unknown qualifier, type or length, so its size and the"
            " offsets from it on are unknown"
        )
        found.append(limitation("parameters-unknown", message))
    if wide is not None:
        message = (
            f"parameter {wide} is aligned to {declared[wide].alignment} bytes, so the offsets from"
            " it on depend on the GPU that the PTX is compiled for"
        )
        found.append(limitation("offsets-target-dependent", message))
    if end is None and not found:
        found.append(limitation("parameters-unknown", "the parameters are too large to add up"))
    if any(each.type in _HANDLES for each in declared):
        message = "texture, sampler and surface references take no bytes, and so have no offset"
        found.append(limitation("not-recorded", message))
    return found
