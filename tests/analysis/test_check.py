import msgspec
import pytest

import gpuobj
from gpuobj.analysis.check.answer import CheckAnswer, Tally
from gpuobj.analysis.check.api import check
from gpuobj.analysis.check.ignoring import Ignored
from tests import fixtures
from tests.builders import amd, archives, elf, nvidia
from tests.trees import write

GOOD = nvidia.library(nvidia.fatbin(nvidia.cubin_entry()))
UNREADABLE = GOOD[:80]


def verdict(source, gpu, **keywords):
    source = fixtures.path(source) if isinstance(source, str) else source
    (only,) = check(source, gpus=[gpu], **keywords).verdicts
    return only


def fatbin_for(*numbers, kernels=None):
    entries = (nvidia.cubin_entry(nvidia.cubin(kernels, sm=sm), sm=sm) for sm in numbers)
    return nvidia.fatbin(*entries)


@pytest.mark.parametrize(
    ("name", "gpu", "expected"),
    [
        ("cuda/libpartial.so", "a100", "native"),
        ("cuda/libpartial.so", "v100", "no"),
        ("cuda/sm_120a.fatbin", "sm_120", "native"),
        ("cuda/sm_120a.fatbin", "sm_121", "no"),
        ("cuda/sm_120.fatbin", "sm_121", "native"),
        ("cuda/sm_120f.fatbin", "sm_121", "native"),
        ("cuda/reference.sm_120a.cubin", "sm_121", "no"),
        ("cuda/libptx_only.so", "h100", "jit"),
        ("cuda/concat.fatbin", "h100", "native"),
        ("cuda/librdc.so", "h100", "native"),
        ("cuda/rdc.o", "h100", "unknown"),
        ("cuda/lto.o", "h100", "unknown"),
        ("cuda/reference.sm_80.cubin", "Jetson Orin", "unknown"),
        ("cuda/libreference.so", "mi300x", "no"),
        ("amd/gfx11-generic.hipfb", "gfx1101", "native"),
        ("amd/gfx1030.hipfb", "gfx1030", "native"),
        ("amd/gfx1030.hipfb", "gfx1031", "no"),
        ("amd/spirv.hipfb", "mi300x", "jit"),
        ("amd/v5.hsaco", "gfx906", "native"),
        ("amd/mesa.o", "gfx906", "unknown"),
        ("amd/libpartial.so", "gfx1100", "partial"),
        ("amd/libtwo_ccobs.so", "mi250", "native"),
    ],
)
def test_compiled_fixtures(name, gpu, expected):
    answer = verdict(name, gpu)
    assert (answer.verdict, answer.passed) == (expected, expected in ("native", "jit"))


def test_a_translation_unit_for_fewer_targets_is_explained():
    answer = verdict("cuda/libpartial.so", "h100")
    (file,) = answer.files
    assert (answer.verdict, file.verdict) == ("partial", "partial")
    assert (file.missing_examples, file.built_for) == (["scale"], ["sm_80"])
    assert (file.kernels, file.served_by) == (Tally(native=1, missing=1), ["cubin sm_90"])
    assert (answer.share, answer.best.gpu, answer.best.share) == (0.5, "A100", 1)
    assert "-gencode arch=compute_90,code=sm_90" in answer.remedies[0]


def test_examples_are_demangled():
    source = fatbin_for(80, kernels=[nvidia.Kernel("_Z4fillPf")])
    assert verdict(source, "h100").files[0].missing_examples == ["fill(float*)"]


def test_a_fatbin_without_kernels_counts_neither_way():
    empty = fatbin_for(80, kernels=[])
    assert verdict(nvidia.library(fatbin_for(90), empty), "h100").verdict == "native"
    assert verdict(nvidia.library(fatbin_for(90), empty), "a100").verdict == "no"


def test_one_empty_image_does_not_hide_the_kernels_of_its_siblings():
    entries = nvidia.cubin_entry(nvidia.cubin([], sm=75), sm=75), nvidia.cubin_entry(sm=80)
    source = nvidia.library(fatbin_for(90), nvidia.fatbin(*entries))
    assert verdict(source, "h100").verdict == "partial"


def test_ptx_newer_than_the_driver_does_not_serve():
    old = verdict("cuda/libptx_only.so", "h100", driver="535.104.05")
    assert (old.verdict, old.min_driver) == ("no", 580)
    assert old.remedies == ["update the driver to 580 or later"]
    assert verdict("cuda/libptx_only.so", "h100", driver=580).verdict == "jit"


@pytest.mark.parametrize(
    ("gpu", "codec", "expected"),
    [("a100", "none", 525), ("h100", "none", 525), ("h100", "zstd", 550), ("b200", "none", 570)],
)
def test_minimum_driver(gpu, codec, expected):
    cubins = [
        nvidia.cubin_entry(nvidia.cubin(sm=sm, toolkit=128), sm=sm, codec=codec) for sm in (80, 90)
    ]
    source = nvidia.fatbin(*cubins, nvidia.ptx_entry(version=(8, 7)))
    assert verdict(source, gpu).min_driver == expected
    assert verdict(source, gpu, driver=expected).passed
    assert not verdict(source, gpu, driver=expected - 5).passed


def test_a_feature_mode_is_a_condition_until_it_is_given():
    source = amd.bundle_for("gfx90a:xnack-")
    assert verdict(source, "mi250").conditions == ["the device runs with xnack-"]
    assert verdict(source, "gfx90a:xnack-").conditions == []
    assert verdict(source, "gfx90a:xnack+").verdict == "no"


def test_other_vendors_do_not_count(tmp_path):
    sycl = elf.host({"__CLANG_OFFLOAD_BUNDLE__sycl-spir64": b"code"})
    files = {"cuda.so": GOOD, "hip.so": amd.library(amd.bundle_for("gfx942")), "xpu.so": sycl}
    for gpu in ("h100", "mi300x"):
        answer = verdict(write(tmp_path, files), gpu)
        assert (answer.verdict, len(answer.files), answer.other_vendor_files) == ("native", 1, 2)


def test_no_gpu_code_is_no():
    answer = verdict(elf.host({".text": b"code"}), "h100", allow_partial=True)
    assert (answer.verdict, answer.passed, answer.files) == ("no", False, [])


def test_linker_input_counts_only_for_want_of_anything_else(tmp_path):
    write(tmp_path, {"lib.so": GOOD, "rdc.o": fixtures.read("cuda/rdc.o"), "ocml.bc": amd.BITCODE})
    answer = verdict(tmp_path, "h100")
    assert (answer.verdict, answer.link_only_files) == ("native", 1)
    assert verdict(tmp_path, "mi300x").verdict == "no"


@pytest.mark.parametrize("packed", [False, True])
def test_loose_code_objects_are_pooled_by_folder(tmp_path, packed):
    files = {f"a/{sm}.cubin": nvidia.cubin(sm=sm) for sm in (80, 90)}
    files["b/80.cubin"] = nvidia.cubin(sm=80)
    source = archives.zip_archive(files) if packed else write(tmp_path, files)
    missing, served = verdict(source, "h100").files
    assert (missing.verdict, missing.path[-8:]) == ("no", "80.cubin")
    assert (served.verdict, served.path[-1], served.kernels) == ("native", "a", Tally(native=1))


@pytest.mark.parametrize(
    ("source", "gpu"),
    [
        (amd.kpack_host(), "mi300x"),
        (amd.library(amd.ccob(amd.bundle_for("gfx942"), hash=bytes(8))), "mi300x"),
        (nvidia.library(fatbin_for(90), nvidia.fatbin(version=9)), "h100"),
        (nvidia.library(fatbin_for(90), b"not a fatbin at all"), "h100"),
        (nvidia.fatbin(nvidia.cubin_entry(codec="zstd", stored=b"rubbish!")), "h100"),
        (nvidia.fatbin(nvidia.cubin_entry(nvidia.cubin(sm=80), sm=90)), "h100"),
    ],
    ids=["external", "wrong hash", "new fatbin", "stray bytes", "corrupt cubin", "conflict"],
)
def test_unreadable_code_is_unknown(source, gpu):
    answer = verdict(source, gpu, allow_partial=True)
    assert (answer.verdict, answer.passed) == ("unknown", False)
    assert answer.files[0].problems


def test_external_code_of_the_other_vendor_does_not_count(tmp_path):
    write(tmp_path, {"cuda.so": GOOD, "hip.so": amd.kpack_host()})
    assert verdict(tmp_path, "h100").verdict == "native"


def test_a_gap_does_not_let_an_unreadable_file_through(tmp_path):
    write(tmp_path, {"gap.so": fixtures.read("cuda/libpartial.so"), "cut.so": UNREADABLE})
    assert not verdict(tmp_path, "h100", allow_partial=True).passed
    assert verdict(tmp_path, "h100", allow_partial=True, ignore="cut.so").passed


def test_both_gate_options_together():
    source = nvidia.library(fatbin_for(80), nvidia.fatbin(nvidia.ptx_entry()))
    assert verdict(source, "h100", allow_partial=True).passed
    assert not verdict(source, "h100", allow_partial=True, require_native=True).passed


@pytest.mark.parametrize(
    ("glob", "matches"),
    [
        ("libfoo.so", True),
        ("lib*.so", True),
        ("*foo*", True),
        ("pkg/lib/", True),
        ("./dist/*.whl", True),
        ("a.whl!pkg", True),
        ("lib[!x]oo.so", True),
        ("foo.so", False),
        ("libfoo", False),
        ("pkg/libfoo.so", False),
    ],
)
def test_ignore_globs(glob, matches):
    ignored = Ignored(glob, ["."])
    assert ignored.keeps("dist/a.whl!pkg/lib/libfoo.so") is not matches
    assert bool(ignored.unmatched()) is not matches


def test_uncounted_kernels_are_not_taken_for_none():
    answer = verdict("amd/spirv.hipfb", "mi300x")
    assert (answer.share, answer.uncounted_units, answer.units) == (None, 1, Tally(jit=1))


@pytest.mark.parametrize("keywords", [{"gpus": []}, {"gpus": ""}, {"require_native": True}])
def test_a_gate_needs_a_gpu(keywords):
    with pytest.raises(gpuobj.RequestError):
        check(GOOD, **keywords)


def test_the_answer_can_be_read_back():
    answer = check(fixtures.EXAMPLE)
    assert answer.passed is None
    assert msgspec.json.decode(msgspec.json.encode(answer), type=CheckAnswer) == answer
    assert "GpuVerdict" in msgspec.json.schema(CheckAnswer)["$defs"]


@pytest.mark.parametrize(
    ("gpu", "driver", "conditions"),
    [
        ("rtx5090", None, ["the driver is 570 or later, for the GPU itself"]),
        ("h100", 535, []),
    ],
)
def test_a_gpu_that_is_newer_than_the_code_is_a_condition(gpu, driver, conditions):
    answer = verdict(nvidia.fatbin(nvidia.ptx_entry(version=(8, 0))), gpu, driver=driver)
    assert (answer.verdict, answer.min_driver, answer.conditions) == ("jit", 525, conditions)


@pytest.mark.parametrize(
    ("members", "gpu", "gate", "reason"),
    [
        ([nvidia.fatbin(nvidia.ptx_entry())], "h100", "require_native", "compiled at load"),
        ([GOOD, fatbin_for(80), UNREADABLE], "h100", "allow_partial", "could not be read"),
        ([fatbin_for(80), fatbin_for(90)], "sm_87", "allow_partial", "known to serve"),
        ([GOOD], "v100", "allow_partial", "not `no`"),
    ],
)
def test_a_gate_says_why_it_did_not_pass(members, gpu, gate, reason):
    wheel = archives.zip_archive({f"{at}.so": data for at, data in enumerate(members)})
    answer = verdict(wheel, gpu, **{gate: True})
    assert not answer.passed
    assert reason in answer.gate_reason
    assert verdict(wheel, gpu).gate_reason is None
