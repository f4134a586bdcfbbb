"""Files in no known format, blank files and broken links, in folders and archives."""

import os
import random

import pytest

import gpuobj
from gpuobj.formats.scan.opaque import SKIMMED
from tests import fixtures
from tests.builders import archives, elf, pe
from tests.builders import nvidia as nv
from tests.command import run
from tests.trees import write

FATBIN = nv.fatbin(nv.cubin_entry())
LIBRARY = nv.library(FATBIN)
posix_only = pytest.mark.skipif(os.name == "nt", reason="needs links")


@pytest.fixture(params=["folder", "zip", "tar"])
def holding(request, tmp_path):
    def make(files):
        if request.param == "folder":
            return write(tmp_path, files)
        pack = archives.zip_archive if request.param == "zip" else archives.tar
        return write(tmp_path, {"all": pack(files)}) / "all"

    return make


def test_they_are_scanned_like_named_ones(holding):
    far = b"\1\2" + FATBIN + b"\3" * SKIMMED + FATBIN
    answer = gpuobj.list_kernels(holding({"firmware": far, "noise": b"\0\1 .version"}))
    assert (len(answer.rows), answer.counts.without_gpu_code) == (2, 1)


def test_cupys_cache_is_read_completely(holding):
    cached = nv.cupy_cache_file(fixtures.read("cuda/reference.sm_80.cubin"))
    answer = gpuobj.list_targets(holding({"0123abcd.cubin": cached}))
    assert [row.target for row in answer.rows] == ["sm_80"]
    assert {file.coverage.discovery for file in answer.files} == {"complete"}


def test_text_images_and_weights_are_not_scanned(holding):
    starts = [b"# notes\n" * 200, b"\x89PNG\r\n\x1a\n", b"GGUF\3\0", b'\x40\0\0\0\0\0\0\0{"a"']
    files = {str(number): start + FATBIN for number, start in enumerate(starts)}
    assert gpuobj.list_targets(holding(files)).counts.without_gpu_code == len(files)


def test_the_bound_on_large_files_is_stated(holding):
    answer = gpuobj.list_targets(holding({"large": b"\1" * (SKIMMED + 64) + FATBIN}))
    [file] = answer.files
    assert (answer.rows, file.coverage.discovery) == ([], "complete")
    assert "first-4-mib" in file.coverage.discovery_scope
    assert "only the first 4 MiB" in file.limitations[0]


BLANK = {
    "libb.so": b"",
    "libb.so.1.2": b"",
    "B.DLL": b"",
    "libz.so": bytes(5000),
    "cut.dll": pe.image({".nv_fatbin": FATBIN})[:40] + bytes(5000),
    "k.o": bytes(700),
    "zeroed.so": elf.host({".nv_fatbin": bytes(len(FATBIN))}),
    "mac.dylib": b"\xcf\xfa\xed\xfe\x0c\0\0\1" + bytes(24),
    "initrd": b"070701" + b"0" * 104 + b"name",
}


@pytest.mark.parametrize("name", BLANK)
def test_what_could_not_be_read_fails_a_strict_run(name, holding):
    answer = gpuobj.list_targets(holding({"liba.so": LIBRARY, name: BLANK[name]}))
    [file] = [each for each in answer.files if each.path.endswith(name)]
    assert (file.coverage.discovery, len(answer.rows)) == ("partial", 1)
    assert answer.counts.without_gpu_code == 0


def test_a_library_that_is_zeros_from_some_point_on():
    whole = fixtures.read("cuda/libreference.so")
    result = run("targets", "-", stdin=whole[:900].ljust(len(whole), b"\0"))
    assert (result.status, "only zeros from byte" in result.stderr) == (3, True)


def test_files_that_may_be_blank(holding):
    empty = ["libcuda.so.535.1", "libnvidia-ml.so.1", "libGLX_nvidia.so.0", "__init__.py"]
    files = dict.fromkeys([*empty, ".wh.liba.so", "ld.so.conf"], b"")
    files |= {"tensor": bytes(9000), "libc.so": b"GROUP ( libc.so.6 )"}
    files |= {"A.class": b"\xca\xfe\xba\xbe\0\0\0\x34" + bytes(8)}
    assert gpuobj.list_targets(holding(files)).counts.without_gpu_code == len(files)


@posix_only
def test_a_dangling_link_counts_if_it_has_a_librarys_name(tmp_path):
    for name in ("libb.so.2", "libcuda.so", "notes.txt"):
        (tmp_path / name).symlink_to("missing/file")
    result = run("targets", write(tmp_path, {"liba.so": LIBRARY}), "--json")
    unread = [file["path"] for file in result.json["files"] if file["error"]]
    assert (result.status, unread) == (3, [str(tmp_path / "libb.so.2")])


@pytest.mark.parametrize(
    ("target", "discovery"),
    [("x/libb.so.1", "partial"), ("liba.so", "complete"), ("missing/libb.so", "partial")],
)
def test_a_link_in_a_tar(target, discovery):
    data = archives.tar({"liba.so": LIBRARY, "libb.so": archives.Symlink(target)})
    assert gpuobj.inspect(data).coverage.discovery == discovery


@posix_only
def test_a_link_into_a_folder_that_may_not_be_entered(tmp_path, monkeypatch):
    write(tmp_path, {"locked/liba.so": LIBRARY, "open/README": b"x"})
    (tmp_path / "open/anything").symlink_to(tmp_path / "locked/liba.so")
    stat = os.stat

    # Root may enter any folder, so the refusal is simulated.
    def refusing(path, **options):
        if os.path.basename(path) in ("anything", "liba.so"):
            raise PermissionError(13, "Permission denied")
        return stat(path, **options)

    monkeypatch.setattr(os, "stat", refusing)
    [file] = gpuobj.list_targets(tmp_path / "open").files
    assert file.error.code == "access-denied"


@pytest.mark.parametrize("layout", [archives.oci_files, archives.old_docker_files])
def test_an_unpacked_image_and_the_files_beside_it(layout, tmp_path):
    lower = archives.tar({"kept.so": LIBRARY, "deleted.so": LIBRARY})
    files = layout([lower, archives.tar({".wh.deleted.so": b""})])
    answer = gpuobj.list_targets(write(tmp_path, files | {"tools/beside.so": LIBRARY}))
    paths = [f"{tmp_path}!kept.so", str(tmp_path / "tools" / "beside.so")]
    assert [row.path for row in answer.rows] == paths


def test_platforms_that_share_a_large_layer(tmp_path):
    layout, shared = archives.OciLayout(), {"a.so": LIBRARY, "w": random.Random(1).randbytes(99999)}
    platforms = ("linux/amd64", "linux/arm64")
    files = layout.files([layout.image([archives.tar(shared)], platform=p) for p in platforms])
    write(tmp_path, {"image.tar": archives.tar(files)})
    for image in (tmp_path / "image.tar", write(tmp_path / "image", files)):
        answer = gpuobj.list_targets(image)
        assert [row.path for row in answer.rows] == [f"{image}!{p}!a.so" for p in platforms]
