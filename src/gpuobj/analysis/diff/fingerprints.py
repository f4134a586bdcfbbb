"""What `diff` keeps of a code object besides resources: digests, and how it was built."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from gpuobj.analysis.diff.snapshot import DIGEST_LENGTH, BuildFact, SymbolKey
from gpuobj.analysis.listing.costly_lines import has_lines
from gpuobj.engine.request import Visit
from gpuobj.formats.digests import read_digests
from gpuobj.model.errors import CONTENT_ERRORS
from gpuobj.model.kinds import KERNEL_KINDS
from gpuobj.model.report import Producer
from gpuobj.model.stable_names import stable_name

_FLAG_START = re.compile(r" (?=-)")
# A path or a hash says where the build ran, and a target is compared on its own.
_NOT_A_CHOICE = re.compile(r"[/\\]|tmpxft|^-+(?:f?cuid|arch|gpu-name|target-cpu|main-file-name)\b")


class Fingerprints(NamedTuple):
    kernels: list[str | None]
    """In the order of the object's kernels."""
    symbols: list[tuple[SymbolKey, str]]
    first_lines: Mapping[str, str] = {}
    with_dynamic_shared: Sequence[str] = ()


def fingerprints_of(visit: Visit) -> Fingerprints | None:
    row = visit.object
    if row is None or row.kind not in KERNEL_KINDS or not visit.selected or visit.decoded is None:
        return None
    try:
        digests = read_digests(row.kind, visit.decoded, visit.limits)
    except CONTENT_ERRORS:
        return None  # Its resources still count, and the answer says that its code does not.
    symbols = [
        (SymbolKey(sort, stable_name(name)), digest[:DIGEST_LENGTH])
        for sort, listed in (("function", digests.functions), ("data", digests.data))
        for name, digest in listed.items()
    ]
    dynamic = [stable_name(each.name) for each in visit.kernels if each.launch.dynamic_shared]
    return Fingerprints(
        [shortened(digests.of_kernel(k)) for k in visit.kernels], symbols, {}, dynamic
    )


def fingerprints_with_lines(visit: Visit) -> Fingerprints | None:
    found = fingerprints_of(visit)
    if found and visit.object and visit.decoded and has_lines(visit):
        from gpuobj.formats.source_lines import first_lines, source_ranges

        with suppress(*CONTENT_ERRORS):
            lines = first_lines(source_ranges(visit.object.kind, visit.decoded, visit.limits))
            return found._replace(first_lines={stable_name(k): at for k, at in lines.items()})
    return found


def shortened(digest: str | None) -> str | None:
    return digest and digest[:DIGEST_LENGTH]


def build_facts(producer: Producer | None) -> Iterator[BuildFact]:
    if producer is None:
        return
    if producer.options is not None:
        for command in producer.options.split("; "):
            flags = (flag for flag in flags_of(command) if not _NOT_A_CHOICE.search(flag))
            yield BuildFact("options", " ".join(flags))
    if producer.source:
        yield BuildFact("source", re.split(r"[/\\]", producer.source)[-1])
    if producer.debug:
        yield BuildFact("debug", producer.debug)
    if producer.toolkit:
        yield BuildFact("toolkit", producer.toolkit)


def flags_of(command: str) -> list[str]:
    """Each with its value, such as `-maxrregcount 32`."""
    return _FLAG_START.split(command) if command else []
