"""GPU containers standing back to back, as in a host's section or a bare file."""

from collections.abc import Iterator

from gpuobj.binary.region import Region
from gpuobj.formats.base import Child, ContainerFormat, Context, Listed, Observation
from gpuobj.model.errors import CONTENT_ERRORS, MalformedError
from gpuobj.model.limitations import failure, limitation


def container_formats(context: Context) -> list[ContainerFormat]:
    return [each for each in context.formats if isinstance(each, ContainerFormat)]


def container_at(
    region: Region, offset: int, formats: list[ContainerFormat]
) -> ContainerFormat | None:
    head = region.peek(offset, 32)
    return next((each for each in formats if head.startswith(each.magic)), None)


def read_sequence(region: Region, context: Context) -> Iterator[Observation]:
    """Yield each container. After a broken one, reading resumes at the next magic."""
    formats = container_formats(context)
    upcoming = _Upcoming(region, formats)
    offset = count = 0
    while (offset := region.skip_zeros(offset)) < region.size:
        count += 1
        context.limits.check("entries", count, "containers in a row")
        found = container_at(region, offset, formats)
        if found is None:
            end = upcoming.after(offset)
            yield limitation(
                "unrecognised-bytes",
                f"{end - offset:,} bytes at offset {offset:,} are no known container of GPU code",
            )
            offset = end
            continue
        try:
            child = found.frame(region, offset, context)
        except CONTENT_ERRORS as error:
            size = upcoming.after(offset) - offset
            child = Child(found.kind, offset, size, limitations=[failure(error)], reader=Listed())
        yield child
        offset = child.end
    if region.size and not count:
        raise MalformedError(f"its {region.size:,} bytes are all zeros, so its GPU code is lost")


class _Upcoming:
    """The next place where any container starts. Each magic is searched for in one pass."""

    def __init__(self, region: Region, formats: list[ContainerFormat]) -> None:
        self._region = region
        self._next = {each.magic: -1 for each in formats}

    def after(self, offset: int) -> int:
        for magic, position in self._next.items():
            if position <= offset:
                found = self._region.find(magic, offset + 1)
                self._next[magic] = self._region.size if found < 0 else found
        return min(self._next.values())
