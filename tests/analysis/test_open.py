"""`gpuobj.open`. The expected bytes are those that the builders put in."""

import gc
import gzip
import io
import os

import pytest

import gpuobj
from tests import fixtures
from tests.builders import archives, nvidia
from tests.gpu_code import bundle, cubin, entry, fatbin, hsaco, library, ptx

LIBRARY = library(
    nvidia.fatbin(entry("a b", "sm_80", codec="zstd"), entry("a b", "compute_80")),
    bundle("c", "gfx942"),
)


def summary(file):
    return [
        (code.kind, code.target, sorted(kernel.name for kernel in code.kernels()))
        for code in file.code_objects()
        if code.target
    ]


@pytest.mark.parametrize("form", ["path", "bytes", "file", "stream", "gzip"])
def test_every_form_of_a_source_gives_the_same(form, tmp_path):
    path = tmp_path / "lib.so"
    path.write_bytes(LIBRARY)
    with path.open("rb") as opened:
        opened.read(4)
        source = {
            "path": path,
            "bytes": LIBRARY,
            "file": opened,
            "stream": io.BytesIO(LIBRARY),
            "gzip": gzip.open(io.BytesIO(gzip.compress(LIBRARY))),  # noqa: SIM115
        }[form]
        with gpuobj.open(source) as file:
            assert summary(file) == [
                ("cubin", "sm_80", ["a", "b"]),
                ("ptx", "sm_80", ["a", "b"]),
                ("amdgpu", "gfx942", ["c"]),
            ]
            assert file.limitations == []


def test_objects_stay_readable_after_the_walk_has_left_their_archive(tmp_path):
    inner = gzip.compress(archives.tar({"x/lib.so": LIBRARY}))
    wheel = tmp_path / "a.whl"
    wheel.write_bytes(archives.zip_archive({"in.tar.gz": inner, "z.so": LIBRARY}))
    with gpuobj.open(wheel) as file:
        codes = list(file.code_objects())
        gc.collect()
        expected = [
            cubin("a b", "sm_80"),
            ptx("a b", "compute_80").rstrip(b"\0"),
            hsaco("c", "gfx942"),
        ]
        assert [code.read() for code in codes] == expected * 2
        assert codes[0].path == f"{wheel}!in.tar.gz!x/lib.so"
        unread = next(file.code_objects(kinds="amdgpu"))
    with pytest.raises(gpuobj.RequestError, match="closed"):
        unread.read()


def test_a_kernel_of_the_example_has_the_signature_of_its_source():
    with gpuobj.open(fixtures.EXAMPLE) as file:
        for code in file.code_objects(targets=["sm_90", "gfx942"], kinds=["cubin", "amdgpu"]):
            [saxpy] = (k for k in code.kernels() if k.name.startswith("_Z5saxpy"))
            assert saxpy.demangled_name == "saxpy(int, float, float const*, float*)"
            visible = [each for each in saxpy.parameters if not each.hidden]
            assert [each.type for each in visible] == ["int", "float", "float const*", "float*"]
            assert isinstance(saxpy.registers, int)
            assert len(saxpy.code()) == saxpy.details.code_bytes
            assert any(saxpy.code() in s.data for s in code.sections() if ".text" in s.name)
            assert ("kernel", saxpy.name) in {(each.kind, each.name) for each in code.symbols()}


def test_damage_costs_one_object_and_is_told_once_it_is_met():
    broken = bytearray(entry("a", "sm_80", codec="zstd"))
    start = broken.index(b"\x28\xb5\x2f\xfd")
    broken[start : start + 4] = b"oops"
    with gpuobj.open(nvidia.fatbin(bytes(broken), entry("a", "sm_90"))) as file:
        bad, good = file.code_objects()
        assert file.limitations == []
        assert (bad.kernels(), bad.sections(), bad.symbols()) == ([], [], [])
        assert [kernel.name for kernel in good.kernels()] == ["a"]
        assert {each.partition(":")[0] for each in file.limitations} == {"malformed"}
        with pytest.raises(gpuobj.MalformedError):
            bad.read()


def test_a_cut_member_is_no_empty_answer():
    with gpuobj.open(archives.zip_archive({"a.so": LIBRARY[:200], "b.so": LIBRARY})) as file:
        assert len(summary(file)) == 3
        assert "a.so" in file.limitations[0]


@pytest.mark.parametrize(
    ("source", "error"),
    [
        ("missing.so", gpuobj.NotFoundError),
        (b"not a binary", gpuobj.UnsupportedError),
        (io.StringIO("text"), gpuobj.RequestError),
        ([LIBRARY], gpuobj.RequestError),
    ],
    ids=str.split("missing unknown text several"),
)
def test_what_cannot_be_opened_raises_at_once(source, error):
    with pytest.raises(error):
        gpuobj.open(source)


@pytest.mark.skipif(not os.path.isdir("/proc/self/fd"), reason="counts descriptors on Linux")
def test_closing_leaves_no_descriptor(tmp_path):
    path = tmp_path / "a.zip"
    path.write_bytes(
        archives.zip_archive({"a.so": library(fatbin("k", "sm_80"), constants=bytes(40 << 20))})
    )
    before = len(os.listdir("/proc/self/fd"))
    with gpuobj.open(path) as file:
        walk = file.code_objects()
        code = next(walk)
    assert (code.target, len(os.listdir("/proc/self/fd"))) == ("sm_80", before)
