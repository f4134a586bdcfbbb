"""Cuts a code object's bytes as finely as the question needs."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from pkgutil import resolve_name
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from gpuobj.analysis.size.tally import Symbol
from gpuobj.binary.region import Region
from gpuobj.formats.usage import CATEGORIES, CODE, CONSTANTS, Amounts, Usage
from gpuobj.model.errors import CONTENT_ERRORS
from gpuobj.model.kinds import KINDS
from gpuobj.model.limitations import Limitation, failure
from gpuobj.model.limits import Limits

_TELLING_BYTES = 64
"""Shorter values are often equal by chance, as are zeros, so these must share a name too."""
_INITIALISER = re.compile(rb"=\s*+(.*)", re.DOTALL)
_Claims = dict[tuple[str | None, int], list[tuple[Symbol, int]]]
"""By kernel and category, the symbols whose bytes were taken from there, with their sizes."""


class Contents(NamedTuple):
    """The decoded bytes of a code object. What was not asked for is None, as is no kernel."""

    categories: Sequence[str | None]
    kernels: Sequence[str | None]
    sizes: Sequence[int]
    symbols: Sequence[Symbol | None] | None = None
    symbol_fault: Limitation | None = None
    """Why not all symbols could be read."""


class Detail(Struct, frozen=True):
    """What to tell apart in a code object."""

    categories: bool = False
    kernels: bool = False
    functions: bool = False
    data: bool = False
    lines: bool = False


def contents_of(kind: str, decoded: Region, limits: Limits, detail: Detail) -> Contents:
    usage = _attribution(kind)(decoded, limits)
    names, amounts = [None, *usage.kernels], [usage.shared, *usage.kernels.values()]
    if detail.functions or detail.data or detail.lines:
        claims: _Claims = defaultdict(list)
        fault = _claim_lines(claims, kind, decoded, limits, usage) if detail.lines else None
        # The lines have the functions' bytes already, each with its function's name.
        rest = replace(detail, functions=detail.functions and not claims)
        if rest.functions or rest.data:
            fault = _claim_symbols(claims, kind, decoded, limits, usage, rest) or fault
        categories, kernels, sizes, symbols = zip(*_pieces(names, amounts, claims), strict=True)
        return Contents(categories, kernels, sizes, symbols, fault)
    if not detail.categories:
        return Contents([None] * len(names), names, list(map(sum, amounts)))
    if not detail.kernels:
        names, amounts = [None], [list(map(sum, zip(*amounts, strict=True)))]
    return Contents(
        CATEGORIES * len(names),
        [name for name in names for _ in CATEGORIES],
        [size for each in amounts for size in each],
    )


@cache
def _attribution(kind: str) -> Callable[[Region, Limits], Usage]:
    found: Callable[[Region, Limits], Usage] = resolve_name(KINDS[kind].attribution or "")
    return found


def _pieces(
    names: list[str | None], amounts: list[Amounts], claims: _Claims
) -> Iterator[tuple[str, str | None, int, Symbol | None]]:
    """A symbol stays next to the bytes it was taken from, so their shares round as they did."""
    for name, sizes in zip(names, amounts, strict=True):
        for category, size in enumerate(sizes):
            if size or name is None:
                yield CATEGORIES[category], name, size, None
            for symbol, claimed in claims.get((name, category), ()):
                yield CATEGORIES[category], name, claimed, symbol


def _claim_symbols(
    claims: _Claims, kind: str, decoded: Region, limits: Limits, usage: Usage, detail: Detail
) -> Limitation | None:
    """Take each symbol's bytes out of `usage`. Of symbols that overlap, the first has the bytes."""
    from gpuobj.formats.symbols import read_symbols, source_name

    found, fault = [], None
    try:
        for each in read_symbols(kind, decoded, limits):
            wanted = detail.functions if each.is_code else detail.data
            if wanted and each.location:
                found.append((each.location.offset - decoded.offset, each.location.size, each))
    except CONTENT_ERRORS as error:
        fault = failure(error)
    is_text = KINDS[kind].disassembler == "text"
    kernel_of = {id(amounts): name for name, amounts in usage.kernels.items()}
    covered = 0
    for start, size, each in sorted(found, key=lambda at: (at[0], at[2].name not in usage.kernels)):
        owner = usage.owner_of_section(each.section_index)
        category = CODE if each.is_code or is_text else CONSTANTS
        if each.name in usage.kernels:
            # It has its bytes already, which another name for the same code must not take again.
            covered = max(covered, start + size) if owner is usage.shared else covered
            continue
        if start < covered or not 0 < size <= owner[category] or not decoded.holds(start, size):
            continue
        covered = start + size
        owner[category] -= size
        value = None if each.is_code else decoded.read(start, size, "a variable")
        if value and is_text:
            value = (initialiser := _INITIALISER.search(value)) and initialiser[1]
        symbol = Symbol(source_name(each.name), _fingerprint(each.name, each.size, value))
        claims[kernel_of.get(id(owner)), category].append((symbol, size))
    return fault


def _claim_lines(
    claims: _Claims, kind: str, decoded: Region, limits: Limits, usage: Usage
) -> Limitation | None:
    from gpuobj.formats.source_lines import source_ranges

    sizes = Counter[tuple[str | None, Symbol]]()
    try:
        for each in source_ranges(kind, decoded, limits):
            sizes[each.kernel, Symbol(each.symbol, None, each.line, each.function)] += (
                each.end - each.start
            )
    except CONTENT_ERRORS as error:
        return failure(error)
    for (kernel, symbol), size in sizes.items():
        owner = usage.kernels.get(kernel or "", usage.shared)
        if size <= owner[CODE]:
            owner[CODE] -= size
            claims[None if owner is usage.shared else kernel, CODE].append((symbol, size))
    return None


def _fingerprint(name: str, size: int | None, value: bytes | None) -> bytes | None:
    if not value:
        return None
    from hashlib import sha256

    is_telling = (size or 0) >= _TELLING_BYTES and value.count(0) < len(value)
    # PTX leaves out the zeros at the end of a value, so the size is not implied.
    return sha256(f"{size} {'' if is_telling else name}\0".encode() + value).digest()
