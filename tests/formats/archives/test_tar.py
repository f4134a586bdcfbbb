import shutil
import subprocess
import sys
import tarfile

import pytest

from gpuobj.model.errors import UnsupportedError
from tests.builders import archives
from tests.builders.archives import FOLDER, Hardlink, Symlink
from tests.formats.archives.listing import findings, listing

LONG_NAME = "folder/" * 20 + "größe.so"
FILES = {"a.so": b"first" * 200, LONG_NAME: b"second", "empty": b""}


def header(name, size, type=tarfile.REGTYPE, format=tarfile.GNU_FORMAT):
    info = tarfile.TarInfo(name)
    info.size, info.type = size, type
    return info.tobuf(format)


@pytest.mark.parametrize("format", [tarfile.USTAR_FORMAT, tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
def test_only_regular_files_are_members(format):
    others = {"folder": FOLDER, "soft": Symlink("a.so"), "hard": Hardlink("a.so")}
    data = archives.tar({f"./{name}": c for name, c in (FILES | others).items()}, format=format)
    assert listing(data) == (list(FILES.items()), [])


@pytest.mark.parametrize("format", [tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
def test_a_size_past_the_octal_field(format):
    member, _ = findings(header("big", 9 << 30, format=format) + b"data")
    assert f"only 4 of its {9 << 30:,} bytes" in member.limitations[0]


@pytest.mark.parametrize(("size", "second"), [(1024, None), (1100, None), (1540, b"bbbb")])
def test_truncation_keeps_earlier_members(size, second):
    members, (problem,) = listing(archives.tar({"a": b"a", "b": b"b" * 9})[:size])
    assert members == [("a", b"a"), *([("b", second)] if second else [])]
    assert problem.startswith("truncated:")


@pytest.mark.parametrize(
    ("rest", "reason"),
    [
        (b"x" * 512, "header at offset 1,024 is corrupt"),
        (header("name", 1 << 32, tarfile.GNUTYPE_LONGNAME), "claims 4,294,967,296 bytes"),
        (header("pax", 512, tarfile.XHDTYPE) + b"0 a=" * 128, "pax header"),
        (header("x" * 5000, 0), "longer than 4,096"),
    ],
    ids=["checksum", "huge-name", "pax", "long-name"],
)
def test_a_bad_header_is_not_the_end(rest, reason):
    members, (problem,) = listing(archives.tar({"a": b"a"})[:1024] + rest + bytes(1024))
    assert members == [("a", b"a")]
    assert problem.startswith("malformed:")
    assert reason in problem


def test_data_after_the_end_is_named():
    _, (problem,) = listing(archives.tar(FILES) * 2)
    assert problem.startswith("unrecognised-bytes:")


def test_the_entry_limit():
    assert listing(archives.tar(FILES), entries=3)[1] == []
    members, (problem,) = listing(archives.tar(FILES), entries=2)
    assert members == []
    assert problem.startswith("capacity:")


@pytest.mark.skipif(sys.platform != "linux" or not shutil.which("tar"), reason="needs GNU tar")
@pytest.mark.parametrize("format", ["gnu", "pax"])
def test_a_sparse_member_is_unsupported_and_the_next_is_read(format, tmp_path):
    with (tmp_path / "holes").open("wb") as file:
        for index in range(1, 40):
            file.seek(index << 16)
            file.write(b"data")
    (tmp_path / "next").write_bytes(b"next")
    command = ["tar", "-cSf-", "--hole-detection=raw", f"--format={format}", "holes", "next"]
    data = subprocess.check_output(command, cwd=tmp_path)
    sparse, following = findings(data)
    assert (sparse.name, following.name) == ("holes", "next")
    assert data[following.offset : following.end] == b"next"
    with pytest.raises(UnsupportedError, match="sparse"):
        findings(b"", sparse.reader)
