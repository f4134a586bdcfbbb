"""The header in which rpm describes a package, both in its archive and in its database."""

from collections.abc import Iterator
from contextlib import closing
from struct import Struct as Layout

from gpuobj.binary.region import Region, text_of
from gpuobj.model.errors import MalformedError
from gpuobj.packages.names import PackageName

_COUNTS, _ENTRY = Layout(">II"), Layout(">IIII")
_NUMBERS = {3: Layout(">H"), 4: Layout(">I"), 5: Layout(">Q")}
_NAME, _VERSION, _RELEASE, _FOLDER_NUMBERS, _NAMES, _FOLDERS = 1000, 1001, 1002, 1116, 1117, 1118
LARGE_SIZES, MODES, INODES = 5008, 1030, 1096
_MOST_ENTRIES, _LARGEST = 1 << 16, 256 << 20
_JOURNAL_MODE, _WITHOUT_LOG = slice(18, 20), b"\1\1"


class RpmHeader:
    """`region` starts with its two counts."""

    def __init__(self, region: Region) -> None:
        count, size = region.unpack(_COUNTS, 0, "the rpm header")
        if count > _MOST_ENTRIES or size > _LARGEST:
            raise MalformedError(f"the rpm header claims {count:,} entries and {size:,} bytes")
        entries = region.table(_ENTRY, _COUNTS.size, count, "the rpm header")
        self._entries = {tag: rest for tag, *rest in entries}
        start = _COUNTS.size + count * _ENTRY.size
        self._data, self.size = region.sub(start, size, "the rpm header"), start + size

    def numbers(self, tag: int) -> list[int]:
        kind, offset, count = self._entries.get(tag, (0, 0, 0))
        if kind not in _NUMBERS:
            return []
        return [each for (each,) in self._data.table(_NUMBERS[kind], offset, count, "an rpm tag")]

    def _texts(self, tag: int) -> list[bytes]:
        _, offset, count = self._entries.get(tag, (0, 0, 0))
        return self._data.peek(offset, self._data.size).split(b"\0", count)[:count] if count else []

    @property
    def package(self) -> PackageName:
        name, version, release = (b"".join(self._texts(t)) for t in (_NAME, _VERSION, _RELEASE))
        return PackageName(text_of(name), text_of(version + b"-" + release))

    def paths(self) -> Iterator[bytes]:
        """Without the leading slash."""
        folders = self._texts(_FOLDERS)
        for number, name in zip(self.numbers(_FOLDER_NUMBERS), self._texts(_NAMES), strict=False):
            if number >= len(folders):
                raise MalformedError("a file in the rpm header has no folder")
            yield folders[number].lstrip(b"/") + name


def headers_in(database: bytes) -> Iterator[RpmHeader]:
    import sqlite3

    # SQLite opens no database in memory that says it has a log beside it.
    data = bytearray(database)
    data[_JOURNAL_MODE] = _WITHOUT_LOG
    try:
        with closing(sqlite3.connect(":memory:")) as connection:
            connection.deserialize(data)
            # A view of that name could run without end.
            query = "SELECT 1 FROM sqlite_master WHERE name = 'Packages' AND type = 'table'"
            if connection.execute(query).fetchone():
                for (blob,) in connection.execute("SELECT CAST(blob AS BLOB) FROM Packages"):
                    yield RpmHeader(Region.of(blob or b""))
    except (sqlite3.Error, MemoryError) as error:
        raise MalformedError(f"the rpm database cannot be read ({error})") from error
