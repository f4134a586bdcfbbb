"""Archives as a user meets them: through `gpuobj.inspect`, around real GPU code."""

import functools
import subprocess
import sys
import tempfile
import zipfile
import zlib

import pytest

import gpuobj
from gpuobj.model.errors import MalformedError, UnsupportedError
from tests.builders import archives, nvidia
from tests.builders.archives import Hardlink, Symlink, tar, zip_archive
from tests.corpus import packages

LIBRARY = nvidia.library(nvidia.fatbin(nvidia.cubin_entry()))
FILES = {"lib/gpu.so": LIBRARY, "README": b"no code here"}
MIB = 1 << 20


def member_names(report):
    return [row.name for row in report.objects if row.kind == "member" and row.name]


def all_limitations(report):
    return report.limitations + [text for row in report.objects for text in row.limitations]


def read_whole(source):
    report = gpuobj.inspect(source, analysis="kernels")
    assert report.coverage.discovery == "complete", all_limitations(report)
    return report


PACKAGED = {
    "wheel": (zip_archive(FILES), "zip", []),
    "tar": (
        tar(FILES | {"soft": Symlink("lib/gpu.so"), "hard": Hardlink("lib/gpu.so")}),
        "tar",
        [],
    ),
    "zip-lzma": (zip_archive(FILES, zipfile.ZIP_LZMA), "zip", []),
    "ar": (archives.ar(FILES), "ar", []),
    "deb": (archives.deb(FILES), "ar", ["data.tar.xz"]),
    "conda": (archives.conda(FILES), "zip", ["pkg-sample.tar.zst"]),
    **{f"tar-{codec}": (tar(FILES, codec), codec, []) for codec in archives.STREAM_CODECS},
    **{
        f"zip-{codec}": (archives.raw_zip("lib/gpu.so", LIBRARY, codec), "zip", [])
        for codec in archives.ZIP_METHODS
    },
}


@pytest.mark.parametrize(("data", "format", "outer"), PACKAGED.values(), ids=PACKAGED)
def test_the_kernel_is_found_once(data, format, outer):
    report = read_whole(data)
    assert report.format == format
    assert member_names(report) == [*outer, "lib/gpu.so"]
    assert len(report.kernels) == 1


@pytest.mark.parametrize("codec", ["none", "gzip", "zstd"])
def test_a_wheel_in_a_tar_gz_in_a_saved_image(codec):
    base = {"opt/wheels.tar.gz": tar({"a.whl": zip_archive(FILES)}, "gzip"), "gone.so": LIBRARY}
    report = read_whole(
        tar(archives.docker_files([tar(base, codec), tar({".wh.gone.so": b""}, codec)]))
    )
    assert member_names(report) == ["opt/wheels.tar.gz", "a.whl", "lib/gpu.so"]
    assert len(report.kernels) == 1


def test_a_corrupt_upper_layer_costs_only_certainty():
    upper = tar({".wh.gpu.so": b""}, "gzip")[:30]
    report = gpuobj.inspect(tar(archives.oci_files([tar(FILES), upper])), analysis="kernels")
    assert len(report.kernels) == 1
    assert report.coverage.discovery == "partial"
    assert any("may be counted" in text for text in all_limitations(report))


@pytest.mark.parametrize("write", [tar, zip_archive])
def test_hostile_names_are_only_labels(write, tmp_path, monkeypatch):
    names = ["../up.so", f"{tmp_path.as_posix()}/root.so", "\x1b[2J\n.so", "a!b.so"]
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    assert member_names(read_whole(write(dict.fromkeys(names, LIBRARY)))) == names
    assert [path.name for path in tmp_path.rglob("*")] == ["work"]


def test_a_cut_wheel_is_an_error_alone_and_a_status_inside_an_archive():
    cut = zip_archive(FILES)[:-30]
    with pytest.raises(MalformedError, match="truncated download"):
        gpuobj.inspect(cut)
    report = gpuobj.inspect(tar({"cut.whl": cut} | FILES), analysis="kernels")
    assert (report.objects[0].name, report.objects[0].inspection) == ("cut.whl", "malformed")
    assert len(report.kernels) == 1


@pytest.mark.parametrize("codec", ["none", "gzip"])
def test_a_cut_tar_keeps_its_earlier_members(codec):
    noise = b"".join(zlib.crc32(bytes(n)).to_bytes(4) for n in range(20_000))
    data = tar(FILES | {"noise": noise}, codec)[:-20_000]
    report = gpuobj.inspect(data, analysis="kernels")
    assert len(report.kernels) == 1
    assert report.coverage.discovery == "partial"
    assert any("truncated" in text for text in all_limitations(report))


def test_an_lfs_pointer_is_not_nothing():
    pointer = b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n"
    with pytest.raises(UnsupportedError, match="git lfs pull"):
        gpuobj.inspect(pointer)
    report = gpuobj.inspect(zip_archive({"gpu.so": pointer}))
    assert [row.inspection for row in report.objects] == ["unsupported"]
    assert report.coverage.discovery == "partial"


@pytest.mark.parametrize(
    ("data", "status"),
    [
        (archives.raw_zip("gpu.so", LIBRARY, "ppmd", stored=b"x"), "unsupported"),
        (archives.raw_zip("gpu.so", LIBRARY, "none", flags=1), "unsupported"),
        (archives.raw_zip("gpu.so", LIBRARY[:-1] + b"x", "none", stored=LIBRARY), "malformed"),
        (archives.raw_zip("gpu.so", LIBRARY, "deflate", size=2000), "malformed"),
    ],
    ids=["method", "encrypted", "crc", "size"],
)
def test_an_unreadable_zip_member_gets_a_status(data, status):
    report = gpuobj.inspect(data)
    assert (report.objects[0].name, report.objects[0].inspection) == ("gpu.so", status)
    assert report.coverage.discovery == "partial"


CAPPED = """
import resource, sys
resource.setrlimit(resource.RLIMIT_AS, (1 << 30, 1 << 30))
import gpuobj
from gpuobj.model.errors import GpuobjError
try:
    report = gpuobj.inspect(sys.argv[1], analysis="kernels")
    print(*report.limitations, *(text for row in report.objects for text in row.limitations))
except GpuobjError as error:
    print(f"{error.code}: {error.message}")
"""


def under_memory_cap(data, folder):
    """What a process with 1 GiB says of the data. It must leave no temporary file."""
    if sys.platform != "linux":
        pytest.skip("only Linux enforces the cap")
    (folder / "input").write_bytes(data)
    command = [sys.executable, "-c", CAPPED, folder / "input"]
    output = subprocess.check_output(command, env={"TMPDIR": str(folder)}, text=True, timeout=120)
    assert [path.name for path in folder.iterdir()] == ["input"]
    return output


@pytest.mark.parametrize("codec", archives.STREAM_CODECS)
def test_a_bomb_is_refused(codec, tmp_path):
    # A library's start gets it past recognition; 4 GiB of zeros follow.
    bomb = archives.stream(LIBRARY, codec) + archives.stream(bytes(8 * MIB), codec) * 512
    assert "exceed" in under_memory_cap(bomb, tmp_path)


def test_a_zip_bomb_is_refused(tmp_path):
    deflater = zlib.compressobj(wbits=-15)
    start, zeros = (
        deflater.compress(data) + deflater.flush(zlib.Z_FULL_FLUSH)
        for data in (LIBRARY, bytes(8 * MIB))
    )
    stored, size = start + zeros * 256 + deflater.flush(), len(LIBRARY) + 2048 * MIB
    bomb = archives.raw_zip("gpu.so", b"", "deflate", stored=stored, size=size)
    assert "exceed" in under_memory_cap(bomb, tmp_path)


def test_overlapping_zip_members_are_refused():
    report = gpuobj.inspect(archives.raw_zip("gpu.so", LIBRARY, "none", copies=1000))
    assert any("overlap" in text for text in report.limitations)
    assert len(member_names(report)) < 100
    assert report.coverage.discovery == "partial"


@pytest.mark.parametrize(
    "wrap",
    [lambda data: zip_archive({"a": data}), lambda data: archives.stream(data, "gzip")],
    ids=["zip", "gzip"],
)
def test_nesting_past_the_limit_is_refused(wrap, tmp_path):
    nested = functools.reduce(lambda data, _: wrap(data), range(100), LIBRARY)
    assert "limit depth=" in under_memory_cap(nested, tmp_path)


def test_a_large_member_that_fails_leaves_no_temporary_file(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    large = archives.stream(LIBRARY, "zstd") + archives.stream(bytes(8 * MIB), "zstd") * 25
    report = gpuobj.inspect(tar({"large.zst": large + b"corrupt"}))
    assert report.coverage.discovery == "partial"
    assert list(tmp_path.iterdir()) == []


@pytest.mark.corpus
@pytest.mark.parametrize("name", packages.SMALL)
def test_real_packages_as_downloaded(name):
    report = read_whole(packages.download(name))
    compiled = [k for k in report.kernels if k.representation != "ptx-declarations"]
    assert len(compiled) == packages.SMALL[name].kernels
