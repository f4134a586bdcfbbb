import shutil
import subprocess

import pytest

from gpuobj.binary.region import Region
from gpuobj.formats.archives.ar import AR
from gpuobj.formats.base import Context
from gpuobj.model.errors import CapacityError, MalformedError
from gpuobj.model.limits import Limits
from tests.builders import archives, elf
from tests.formats.archives.listing import findings, listing

FILES = {"odd.txt": b"odd", "a name longer than sixteen bytes.o": elf.host({}), "last.o": b"last"}


def written_by(command, folder):
    if not shutil.which(command[0]):
        pytest.skip(f"needs {command[0]}")
    for name, data in FILES.items():
        (folder / name).write_bytes(data)
    subprocess.run([*command, "out.a", *FILES], cwd=folder, check=True, capture_output=True)
    return (folder / "out.a").read_bytes()


@pytest.mark.oracle
@pytest.mark.parametrize(
    "command",
    ["ar rcs", *(f"llvm-ar-22 --format={format} rcs" for format in ("gnu", "bsd", "coff"))],
)
def test_members_without_the_symbol_table(command, tmp_path):
    assert listing(written_by(command.split(), tmp_path)) == (list(FILES.items()), [])


@pytest.mark.oracle
def test_a_thin_archive_points_elsewhere(tmp_path):
    members, (problem,) = listing(written_by(["llvm-ar-22", "rcT"], tmp_path))
    assert members == []
    assert problem.startswith("external-code:")


@pytest.mark.parametrize(
    "entries",
    [
        [("/", b"symbols"), ("//", b"other/\nlong.o/\n"), ("/7", b"data")],
        [("/", b"first"), ("/", b"second"), ("//", b"other\0long.o\0"), ("/6", b"data")],
        [("#1/12", b"__.SYMDEF\0\0\0symbols"), ("#1/8", b"long.o\0\0data")],
    ],
    ids=["gnu", "windows", "bsd"],
)
def test_long_names(entries):
    assert listing(archives.ar(entries)) == ([("long.o", b"data")], [])


@pytest.mark.parametrize(("cut", "rest"), [(2, [("b", b"bb")]), (30, [])])
def test_truncation_keeps_earlier_members(cut, rest):
    members, (problem,) = listing(archives.ar({"a": b"a", "b": b"bbbb"})[:-cut])
    assert members == [("a", b"a"), *rest]
    assert problem.startswith("truncated:")


def test_a_corrupt_header():
    with pytest.raises(MalformedError, match="offset 70"):
        findings(archives.ar({"a": b"a"}) + b"x" * 60)


def test_too_many_members_are_refused_before_the_first_is_listed():
    with pytest.raises(CapacityError, match="entries=1"):
        next(AR.read(Region.of(archives.ar({"a": b"a", "b": b"b"})), Context(Limits(entries=1))))
