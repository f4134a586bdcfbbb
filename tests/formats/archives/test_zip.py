import zipfile

import pytest

from gpuobj.model.errors import CapacityError, MalformedError
from tests.builders import archives
from tests.builders.archives import FOLDER, Symlink
from tests.builders.common import patch
from tests.formats.archives.listing import findings, listing

FILES = {"a.so": b"first" * 50, "pkg/größe.so": b"second", "empty": b""}


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2])
def test_only_regular_files_are_members(method):
    data = archives.zip_archive({"pkg": FOLDER, "link": Symlink("a.so")} | FILES, method)
    assert listing(data) == (list(FILES.items()), [])


@pytest.mark.parametrize("codec", ["zstd", "xz"])
def test_newer_methods(codec):
    assert listing(archives.raw_zip("./a", b"data", codec)) == ([("a", b"data")], [])


def test_zip64(monkeypatch):
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 4)
    data = archives.zip_archive(FILES)
    assert b"PK\6\6" in data
    # As in a real one, the old end record has nothing to offer.
    data = patch(data, len(data) - 14, "<HHII", 0xFFFF, 0xFFFF, 0xFFFFFFFF, 0xFFFFFFFF)
    assert listing(data) == (list(FILES.items()), [])


def test_an_empty_zip_has_no_members():
    assert listing(archives.zip_archive({})) == ([], [])


def test_a_comment_may_hold_an_end_record():
    data = archives.zip_archive(FILES, comment=archives.zip_archive({}))
    assert listing(data) == (list(FILES.items()), [])


def test_the_header_is_the_directory_record():
    data = archives.zip_archive({"a.so": b"x"})
    (member,) = findings(data)
    assert (member.header.offset, member.header.size) == (data.index(b"PK\1\2"), 46 + 4)


def test_every_truncation_is_named():
    inner = archives.zip_archive(FILES)
    data = archives.zip_archive({"inner.zip": inner}, zipfile.ZIP_STORED)
    for size in range(4, len(data)):
        with pytest.raises(MalformedError, match="truncated download"):
            findings(data[:size])


def test_a_bad_member_does_not_cost_the_others():
    members, (problem,) = listing(archives.zip_archive(FILES | {"x" * 5000: b"x", "z": b"z"}))
    assert members == [*FILES.items(), ("z", b"z")]
    assert problem.startswith("malformed: zip member 4")


def test_unknown_methods_and_encryption_are_unsupported():
    (ppmd,) = findings(archives.raw_zip("a", b"x", "ppmd", stored=b"x"))
    assert (ppmd.encoding.codec, ppmd.encoding.marker) == ("unsupported", 98)
    (encrypted,) = findings(archives.raw_zip("a", b"x", "none", flags=1))
    assert encrypted.encoding.codec == "unsupported"
    assert "encrypted" in encrypted.limitations[0]


@pytest.mark.parametrize(("flags", "name"), [(0, "é.so"), (0x800, "\\x82.so")])
def test_names_that_are_not_utf8(flags, name):
    assert findings(archives.raw_zip(b"\x82.so", b"x", "none", flags=flags))[0].name == name


@pytest.mark.parametrize("claimed", [3, 1])
def test_the_entry_limit_holds_whatever_count_is_claimed(claimed):
    data = archives.zip_archive(FILES)
    with pytest.raises(CapacityError, match="entries=2"):
        findings(patch(data, len(data) - 12, "<H", claimed), entries=2)
