"""Refuses a module past the record limit by its keywords, since parsing so many takes a minute.

The count leaves out what only a parser can tell, so the parsers keep theirs too.
"""

import re
from collections.abc import Iterator

from gpuobj.formats.nvidia.ptx.tokens import GAP, NAME, OPAQUE, any_but, run_of
from gpuobj.model.limits import RecordBudget

_SHORTEST_RECORD = len(b".reg;")
# In `ld.shared` and `.ptr .shared`, the keyword declares nothing.
_NO_DECLARATION = rb"(?<=\w)\.|\.ptr\s*+\."
_PARAMETERS = rb"%b%b%b\(%b\)" % (GAP, NAME, GAP, run_of(any_but(b'()/"') + b"++", OPAQUE))


def count_kernels(text: bytes, end: int, budget: RecordBudget, *, declarations: bool) -> None:
    """With their parameters, and with `declarations` their registers and shared memory."""
    keywords = [b"entry", b"func", b"reg", b"shared"] if declarations else [b"entry"]
    if not _may_exceed(text, end, budget, [*keywords, b"param"]):
        return
    in_kernel = False
    for found in _declarations(text, end, keywords):
        keyword, parameters, ends_here = found.groups()
        if keyword in (b"entry", b"func"):
            in_kernel = keyword == b"entry" and not ends_here
        if in_kernel:
            budget.spend(2 + parameters.count(b",") if parameters else 1)


def count_symbols(text: bytes, budget: RecordBudget) -> None:
    keywords = [b"entry", b"func", b"global", b"const"]
    if _may_exceed(text, len(text), budget, keywords):
        for _ in _declarations(text, len(text), keywords):
            budget.spend(1)


def _may_exceed(text: bytes, end: int, budget: RecordBudget, keywords: list[bytes]) -> bool:
    """Spares real modules the count."""
    limit = budget.limits.records
    if end <= _SHORTEST_RECORD * limit:
        return False
    found = sum(text.count(b"." + keyword, 0, end) for keyword in keywords)
    # A kernel with an empty list of parameters is two records with one keyword.
    return 2 * found > limit


def _declarations(text: bytes, end: int, keywords: list[bytes]) -> Iterator[re.Match[bytes]]:
    """Each keyword outside comments and strings, then any parameters and a prototype's `;`."""
    keyword = b"|".join(keywords)
    other = run_of(any_but(b'./"') + b"++", _NO_DECLARATION, rb"\.(?!(?:%b)\b)" % keyword, OPAQUE)
    pattern = re.compile(rb"%b\.(%b)(%b)?(\s*+;)?" % (other, keyword, _PARAMETERS))
    position = 0
    while found := pattern.match(text, position, end):
        yield found
        position = found.end()
