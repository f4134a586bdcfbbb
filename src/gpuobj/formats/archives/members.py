"""What the archive readers share: members' names and number, and members that are cut short."""

import posixpath
from collections.abc import Iterator

from gpuobj.binary.region import Region, text_of
from gpuobj.formats.base import Child
from gpuobj.model.errors import MalformedError
from gpuobj.model.kernel import Location
from gpuobj.model.limitations import Limitation, limitation
from gpuobj.model.limits import Limits

LONGEST_NAME = 4096
"""Linux's PATH_MAX."""


def member_name(raw: bytes) -> str:
    """A path as text. It is only a label: `..` and a leading `/` stay as they were written."""
    if len(raw) > LONGEST_NAME:
        raise MalformedError(f"a member's name is longer than {LONGEST_NAME:,} bytes")
    while raw.startswith(b"./"):
        raw = raw[2:].lstrip(b"/")
    # An empty name would make the member pass for its archive.
    return text_of(raw) or "."


def clean_path(name: str) -> str:
    """Where an entry lands when it is unpacked under a root."""
    return posixpath.normpath("/" + name).lstrip("/")


def stored_member(region: Region, name: str, offset: int, size: int, header: Location) -> Child:
    """An uncompressed member, or as much of it as the archive still holds."""
    present = min(size, region.size - offset)
    member = Child("member", offset, present, header=header, name=name)
    if present < size:
        member.limitations = [
            limitation("truncated", f"only {present:,} of its {size:,} bytes are in the archive")
        ]
    return member


def refuse_too_many(
    region: Region, ends: Iterator[int], smallest: int, limits: Limits, what: str
) -> None:
    """No field holds the count, and reading a million members costs far more than counting them.

    `ends` gives the offset after each member, and stops at anything that it does not understand.
    """
    count, end = 0, 0
    # Most archives are too short to hold so many, and are not walked at all.
    while count + (region.size - end) // smallest > limits.entries and (end := next(ends, 0)):
        count += 1
        if count > limits.entries:
            limits.check("entries", count, what)


def cut_short(archive: str, where: str) -> Limitation:
    return limitation(
        "truncated",
        f"the {archive} archive ends {where}, so later members may be missing;"
        " it looks like a truncated download",
    )
