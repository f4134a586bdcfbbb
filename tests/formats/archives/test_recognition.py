import contextlib

import lz4.frame
import pytest

from gpuobj.binary.region import Region
from gpuobj.formats.archives import ARCHIVES
from gpuobj.formats.base import Child, recognise
from gpuobj.model.errors import CapacityError, GpuobjError, UnsupportedError
from tests.builders import archives, elf
from tests.formats.archives.listing import findings, listing


def format_of(data):
    found = recognise(Region.of(data), ARCHIVES)
    return found and found.name


@pytest.mark.parametrize("codec", archives.STREAM_CODECS)
def test_streams_back_to_back_are_one_nameless_member(codec):
    data = archives.stream(b"one", codec) + archives.stream(b"two", codec)
    assert format_of(data) == codec
    assert listing(data) == ([(None, b"onetwo")], [])


def test_zstd_after_a_skippable_frame():
    data = b"\x50\x2a\x4d\x18\4\0\0\0skip" + archives.stream(b"one", "zstd")
    assert listing(data) == ([(None, b"one")], [])


@pytest.mark.parametrize(
    "data",
    [b"", bytes(2048), b"BZh9 is text", b"PK is text", b"\x1f\x8b\x07\0", b"0" * 600, elf.host({})],
    ids=range(7),
)
def test_ordinary_files_are_not_claimed(data):
    assert format_of(data) is None


def test_a_tar_whose_first_name_is_a_magic():
    assert format_of(archives.tar({"BZh91AY&SY": b""})) == "tar"


@pytest.mark.parametrize(
    ("name", "data", "remedy"),
    [
        ("7z", b"7z\xbc\xaf\x27\x1c\0\4", "7z x"),
        ("rar", b"Rar!\x1a\x07\1\0", "unrar"),
        ("cab", b"MSCF" + bytes(32), "cabextract"),
        ("lz4", lz4.frame.compress(b"data"), "lz4 -d"),
        ("git-lfs-pointer", b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
    ],
)
def test_unopened_formats_name_a_remedy(name, data, remedy):
    assert format_of(data) == name
    with pytest.raises(UnsupportedError, match=remedy):
        findings(data)


@pytest.mark.parametrize(
    "data",
    [
        archives.zip_archive({"a": b"data", "b": b"more"}),
        archives.ar([("//", b"long.o/\n"), ("/0", b"data"), ("#1/4", b"namedata")]),
        archives.tar({"é": b"data"}).rstrip(b"\0"),
        archives.tar(archives.docker_files([b"layer"])).rstrip(b"\0"),
    ],
    ids=["zip", "ar", "tar", "image"],
)
def test_damage_gives_typed_errors_and_members_stay_inside(data):
    reader = recognise(Region.of(data), ARCHIVES).read
    for index in range(0, len(data), 1 + len(data) // 1000):
        for damaged in (data[:index], data[:index] + b"\xff" + data[index + 1 :]):
            with contextlib.suppress(GpuobjError):
                children = [f for f in findings(damaged, reader) if isinstance(f, Child)]
                assert all(0 <= c.offset <= c.end <= len(damaged) for c in children)


def test_zstd_after_several_skippable_frames():
    data = b"\x5f\x2a\x4d\x18\4\0\0\0skip" * 100 + archives.stream(b"one", "zstd")
    assert listing(data) == ([(None, b"one")], [])


def test_xz_streams_with_padding():
    data = archives.stream(b"one", "xz") + bytes(8) + archives.stream(b"two", "xz") + bytes(4)
    assert listing(data) == ([(None, b"onetwo")], [])


def test_a_zstd_window_over_the_limit_is_not_corruption():
    # A window of 2 GiB, as `zstd --long=31` asks for, and one raw block.
    frame = b"\x28\xb5\x2f\xfd\0" + bytes([21 << 3]) + b"\x09\0\0x"
    with pytest.raises(CapacityError, match="window"):
        listing(frame)
