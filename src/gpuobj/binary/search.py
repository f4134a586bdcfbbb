"""Searching many bytes for a few signatures, with the CPU's vector instructions."""

from collections.abc import Iterable

from stringzilla import find as find  # type: ignore[import-not-found, unused-ignore]

CHUNK = 1 << 18
"""Small enough to stay in the CPU's cache from one signature to the next."""


def occurrences(chunk: bytes, signatures: Iterable[bytes]) -> list[int]:
    """The offsets at which any of the signatures starts, in order."""
    offsets = []
    for signature in signatures:
        offset = -1
        while (offset := find(chunk, signature, offset + 1)) >= 0:
            offsets.append(offset)
    offsets.sort()
    return offsets
