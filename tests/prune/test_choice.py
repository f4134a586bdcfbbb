"""Which images stay, which GPUs are named, and what is refused."""

import pytest

import gpuobj
from tests import fixtures
from tests.builders import amd, elf, linked
from tests.builders import nvidia as nv
from tests.command import run
from tests.prune import samples
from tests.prune.loading import entries, load_elf
from tests.prune.samples import bundle, cuda_entry, fatbin

ALL = "sm_75 sm_80 sm_86 sm_90 compute_90"


@pytest.mark.parametrize(
    ("present", "request_", "kept"),
    [
        (ALL, {"gpus": "rtx3090"}, "sm_86"),
        (ALL, {"gpus": "l4"}, "sm_86"),
        (ALL, {"gpus": "t4,h100"}, "sm_75 sm_90"),
        (ALL, {"gpus": "b200"}, "compute_90"),
        (ALL, {"gpus": "a100", "keep_ptx": True}, "sm_80 compute_90"),
        (ALL, {"drop": "sm_75,ptx"}, "sm_80 sm_86 sm_90"),
        (ALL, {"drop": "sm_90"}, "sm_75 sm_80 sm_86"),
        (ALL, {"drop": "sm_90", "keep_ptx": True}, "sm_75 sm_80 sm_86 compute_90"),
        (ALL, {"drop": "compute_90"}, "sm_75 sm_80 sm_86 sm_90"),
        (ALL, {"gpus": "sm_86", "drop": "sm_86"}, "sm_80"),
        ("sm_80 sm_90 sm_90a", {"gpus": "h100"}, "sm_90 sm_90a"),
        ("sm_90 sm_100a sm_100f sm_120", {"gpus": "b300"}, "sm_100f"),
        # Whether an Orin takes desktop cubins is not promised either way.
        ("sm_75 sm_80 compute_80 sm_90", {"gpus": "orin"}, "sm_80 compute_80"),
        ("sm_80 sm_87 compute_80", {"gpus": "orin"}, "sm_87"),
    ],
)
def test_what_stays_in_a_fatbin(cut, present, request_, kept):
    assert cut(fatbin(*present.split()), **request_)[1] == fatbin(*kept.split())


@pytest.mark.parametrize(
    ("present", "gpu", "kept"),
    [
        ("gfx90a gfx942 gfx1100", "mi300x", "gfx942"),
        ("gfx90a:xnack+ gfx90a:xnack- gfx942", "mi250x", "gfx90a:xnack+ gfx90a:xnack-"),
        ("gfx90a:xnack+ gfx90a:xnack- gfx942", "gfx90a:xnack-", "gfx90a:xnack-"),
        ("gfx11-generic gfx1100 gfx942", "gfx1100", "gfx1100"),
        ("gfx11-generic gfx1100 gfx942", "gfx1101", "gfx11-generic"),
        # With xnack on, the GPU falls back on the generic code.
        ("gfx9-4-generic gfx942:xnack- gfx90a", "gfx942", "gfx9-4-generic gfx942:xnack-"),
    ],
)
def test_what_stays_in_a_bundle(cut, present, gpu, kept):
    assert cut(bundle(*present.split()), gpus=gpu)[1] == bundle(*kept.split())


def test_what_is_not_understood_stays(cut):
    strange = (
        nv.lto_entry(sm=75),
        nv.entry(0x10, b"future", sm=75),
        cuda_entry("sm_75", flags=0x4000),
    )
    data = nv.fatbin(*strange, cuda_entry("sm_80"), cuda_entry("sm_90"))
    assert cut(data, gpus="h100")[1] == nv.fatbin(*strange, cuda_entry("sm_90"))


def test_a_group_loses_members_or_goes(cut):
    group = nv.group(*map(cuda_entry, ("sm_80", "sm_86", "sm_90")), codec="lz4")
    data = nv.fatbin(group, cuda_entry("sm_75"))
    assert cut(data, gpus="t4")[1] == fatbin("sm_75")
    answer, result = cut(data, gpus="a100,h100")
    assert entries(result) == entries(fatbin("sm_80", "sm_90"))
    assert (answer.files[0].removed_objects, answer.min_driver) == (2, None)


def test_a_container_keeps_its_smallest_image_that_has_the_kernels(cut, tmp_path):
    kept = cuda_entry("sm_100", "newer", size=900)
    newer = nv.fatbin(cuda_entry("sm_90", None, size=0), kept, cuda_entry("sm_120", "newer"))
    answer, result = cut(
        samples.library(fatbin(), newer, fatbin("sm_90", "sm_100", name=None)), gpus="a100"
    )
    assert [list(each) for each in load_elf(result).registered] == [
        ["sm_80"],
        ["sm_100"],
        ["sm_90"],
    ]
    assert answer.left_bytes.last_images == len(kept) + len(cuda_entry("sm_90", None)) - 2 * 64
    for name in ("in", "out"):
        assert gpuobj.check(tmp_path / name, gpus="a100").verdicts[0].verdict == "partial"


def test_the_gpus_that_pay_are_named(cut):
    answer, _ = cut(
        samples.library(fatbin("sm_75", "sm_80", "sm_90", "compute_80")), drop="sm_75,sm_90"
    )
    assert ("T4" in answer.gpus_lost, "H100" in answer.gpus_jit) == (True, True)
    assert {"A100", "B200", "MI300X"}.isdisjoint(answer.gpus_lost + answer.gpus_jit)


@pytest.mark.parametrize(
    ("data", "request_", "message"),
    [
        (fatbin(), {"gpus": "t4", "drop": "sm_75"}, "lose kernels"),
        (fatbin("compute_80"), {"gpus": "h100", "drop": "ptx"}, "lose kernels"),
        (
            fatbin("sm_90", "compute_80"),
            {"gpus": "h100", "drop": "sm_90"},
            "compile kernels at load",
        ),
        (
            nv.fatbin(cuda_entry("sm_80", "other", size=99_000), cuda_entry("sm_86", size=99_000)),
            {"gpus": "sm_86", "drop": "sm_86"},
            "lose kernels",
        ),
        (fatbin(), {"gpus": "mi300x"}, "no code serves"),
        (fatbin(), {"gpus": "h100,v100"}, "no code serves V100"),
        (fatbin(), {"gpus": "9.0;7.0"}, "no code serves sm_70"),
        (fatbin(), {"gpus": "9.0 7.0"}, "no code serves sm_70"),
        (fatbin(), {"gpus": "a100,gfx942"}, "no code serves gfx942"),
        (
            bundle("gfx90a:xnack+", "gfx90a:xnack-", "gfx942"),
            {"gpus": "mi250x", "drop": "gfx90a:xnack+"},
            "xnack.* lose kernels",
        ),
        (fatbin(), {"drop": "sm_70"}, "nothing is for sm_70; present: sm_75"),
        (fatbin("sm_80", "sm_90"), {"drop": "ptx"}, "nothing is for ptx"),
        (fatbin(), {"drop": "ptx", "keep_ptx": True}, "contradict"),
        (fatbin(), {}, "say what to do"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusals(cut, tmp_path, data, request_, message):
    with pytest.raises(gpuobj.RequestError, match=message):
        cut(data, **request_)
    assert [path.name for path in tmp_path.iterdir()] == ["in"]


def test_a_family_needs_code_for_only_one_of_its_gpus(cut):
    answer, result = cut(bundle("gfx1030", "gfx942"), gpus="rdna2")
    assert result == bundle("gfx1030")
    assert "gpu-unserved: no code serves gfx1031" in answer.limitations


@pytest.mark.parametrize(
    ("present", "gpu", "kept"),
    [
        ("sm_75 sm_80 compute_80 compute_86 sm_90", "sm_86", "sm_80 compute_86"),
        ("sm_80 sm_86 compute_86", "sm_86", "sm_86"),
        ("sm_80 compute_80 sm_90a", "h100", "compute_80 sm_90a"),
    ],
)
def test_an_object_keeps_what_the_linker_takes(cut, present, gpu, kept):
    def relocatable(labels):
        return elf.host({"__nv_relfatbin": fatbin(*labels.split())})

    result = cut(relocatable(present), gpus=gpu)[1]
    assert entries(result[result.index(fatbin()[:8]) :]) == entries(fatbin(*kept.split()))


def test_a_file_that_is_not_read_is_named(tmp_path):
    pointer = b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n"
    (tmp_path / "lib.so").write_bytes(pointer)
    result = run("prune", tmp_path, "--gpu", "h100", "--dry-run")
    assert (result.status, result.stdout) == (0, "Nothing was changed.\n")
    assert "(lib.so): this is a Git LFS pointer" in result.stderr
    assert run("prune", tmp_path, "--gpu", "h100", "--dry-run", "--strict").status == 3
    with pytest.raises(gpuobj.RequestError, match=r"lib\.so was not read: this is a Git LFS"):
        gpuobj.prune(tmp_path, drop="sm_80", dry_run=True)

    wheel = tmp_path / samples.WHEEL_NAME
    wheel.write_bytes(samples.wheel({"a.so": samples.library(), "b.so": pointer}))
    pruned, unread = gpuobj.prune(wheel, gpus="h100", dry_run=True).files
    assert (pruned.removed_objects, unread.path) == (8, f"{wheel}!b.so")
    assert unread.skipped.startswith("unsupported: this is a Git LFS pointer")


def test_code_outside_the_named_sections_stays_and_is_counted(cut):
    hidden = fatbin("sm_75", "sm_80", name="hidden")
    sections = {".nv_fatbin": fatbin(), ".rodata": hidden, "__nv_relfatbin": hidden}
    answer, result = cut(elf.host(sections), gpus="a100")
    assert result.count(hidden) == 2
    assert answer.left_bytes.outside_sections == 2 * (len(cuda_entry("sm_75", "hidden")) - 64)


@pytest.mark.parametrize("codec", ["none", "lz4"])
def test_compressing_a_fatbin(cut, codec):
    data = nv.fatbin(*(cuda_entry(each, codec=codec) for each in ALL.split()), nv.lto_entry())
    answer, result = cut(data, compress=True)
    assert (entries(result), len(result) < len(data)) == (entries(data), True)
    assert (answer.min_driver, answer.min_rocm, answer.gpus_lost) == (550, None, [])


def test_compressing_a_bundle(cut):
    answer, result = cut(bundle(), compress=True)
    assert (result[:8], entries(result)) == (b"CCOB\2\0\1\0", entries(bundle()))
    assert (answer.min_driver, answer.min_rocm) == (None, "6.2")


def test_only_the_bundles_that_keep_a_generic_target_stay_plain(cut):
    generic = bundle("gfx11-generic", "gfx942")
    answer, result = cut(linked.Library(hip=[generic, bundle()]).build(), compress=True)
    assert (generic in result, result.count(b"CCOB")) == (True, 1)
    assert "generic targets stay plain" in answer.files[0].notes[0]
    assert cut(generic, compress=True, gpus="gfx942")[1][:4] == b"CCOB"


@pytest.mark.parametrize(
    "data",
    [
        fatbin(codec="zstd"),
        amd.ccob(bundle()),
        bundle("gfx11-generic", "gfx942"),
        bundle().replace(b"hipv4-amdgcn-amd-amdhsa--", b"openmp-amdgcn-amd-amdhsa-"),
        linked.Library(hip=[bundle()], needed="libamdhip64.so.5").build(),
    ],
    ids=["zstd", "ccob", "generic", "ids that are not looked up", "old runtime"],
)
def test_what_is_not_compressed(cut, data):
    answer, result = cut(data, compress=True)
    assert (result, answer.min_driver, answer.min_rocm) == (data, None, None)


@pytest.mark.parametrize(("version", "codec"), [(1, "zlib"), (2, "zstd"), (3, "zstd")])
def test_a_compressed_bundle_keeps_its_version_and_codec(cut, version, codec):
    data = amd.ccob(bundle(), version=version, codec=codec)
    answer, result = cut(data, gpus="gfx942")
    assert (result[:8], entries(result)) == (data[:8], entries(bundle("gfx942")))
    assert answer.min_rocm is None


@pytest.mark.parametrize("name", fixtures.names())
def test_compiled_fixtures_give_a_kept_gpu_the_same(cut, tmp_path, name):
    def answers(path):
        rows = gpuobj.list_kernels(path, gpus=gpus, jobs=1).rows
        verdicts = gpuobj.check(path, gpus=gpus, jobs=1).verdicts
        return [(r.gpu, r.target, r.name, r.registers) for r in rows], [v.verdict for v in verdicts]

    gpus = ["sm_90", "sm_120", "gfx90a", "gfx906", "gfx1101", "gfx1030"]
    verdicts = gpuobj.check(fixtures.path(name), gpus=gpus, jobs=1).verdicts
    gpus = [each.target for each in verdicts if each.verdict != "no"] or gpus
    (file,) = cut(fixtures.read(name), gpus=gpus, compress=True)[0].files or [None]
    assert file is None or file.skipped is None
    assert answers(tmp_path / "out") == answers(tmp_path / "in")
