"""What `diff` finds. Expected values come from the fixtures' sources and the builders' input."""

import re
import shutil

import pytest

import gpuobj
from gpuobj.analysis.diff.api import diff, save_baseline
from gpuobj.analysis.diff.pairing import pair_files
from gpuobj.model.stable_names import stable_name
from tests import fixtures
from tests.builders import archives, elf, nvidia, others
from tests.builders.nvidia import Kernel

VENDORS = ["cuda", "amd"]


def versions(vendor):
    return [fixtures.path(f"{vendor}/libversions.so.{number}") for number in (1, 2)]


def unit(*kernels, sms=(90,), **options):
    cubins = {sm: nvidia.cubin(list(kernels), sm=sm, **options) for sm in sms}
    return nvidia.fatbin(*(nvidia.cubin_entry(data, sm=sm) for sm, data in cubins.items()))


def build(*kernels, **options):
    return nvidia.library(unit(*kernels, **options))


def names(rows):
    return [row.demangled_name or row.name for row in rows]


def failed(answer):
    return {violation.gate for violation in answer.violations}


def deltas(answer):
    return [(d.field, d.old, d.new) for each in answer.kernels.changed for d in each.changes]


@pytest.mark.parametrize(
    ("vendor", "target", "gpu"), [("cuda", "sm_75", "T4"), ("amd", "gfx900", "MI25")]
)
def test_each_kernel_does_what_its_name_says(vendor, target, gpu):
    answer = diff(*versions(vendor))
    kernels = answer.kernels
    assert (answer.targets.removed, answer.targets.added, answer.gpus.gained) == ([target], [], [])
    assert gpu in answer.gpus.lost
    assert (names(kernels.removed), names(kernels.added)) == (["removed(int*)"], ["added(int*)"])
    assert [(each.old_layout, each.new_layout) for each in kernels.signature_changed] == [
        ("4@0,8@8", "16@0,8@16"),
        ("8@0,4@8", "8@0,8@8"),
    ]
    assert names(kernels.changed)[:2] == ["new_spill(float*)", "more_registers(float*)"]
    assert "unchanged(float*)" not in names(kernels.changed)
    assert gpu in diff(*reversed(versions(vendor))).gpus.gained


@pytest.mark.parametrize("name", [*fixtures.names("cuda/"), *fixtures.names("amd/")])
def test_any_input_equals_its_baseline_and_its_report(name, tmp_path):
    path, baseline, report = fixtures.path(name), tmp_path / "baseline", tmp_path / "report"
    save_baseline(path, baseline, jobs=1)
    gpuobj.save_report(gpuobj.inspect(path, analysis="kernels", jobs=1), report)
    for old in (path, baseline, report):
        answer = diff(old, path, jobs=1)
        assert answer.is_empty
        assert answer.old.kernel_count == answer.new.kernel_count
        assert answer.old.complete == answer.new.complete
        assert answer.size.code_bytes.old == answer.size.code_bytes.new


@pytest.mark.parametrize("vendor", VENDORS)
def test_the_same_source_built_in_two_folders_is_empty(vendor):
    answer = diff(*(fixtures.path(f"{vendor}/libinternal_{folder}.so") for folder in "ab"))
    assert answer.is_empty
    assert answer.new.kernel_count == 2


@pytest.mark.parametrize(
    ("raw", "stable"),
    [
        ("__nv_static_31__01ebdf1e_4_k_cu_acfcb605_26183__Z2stPi", "_Z2stPi"),
        ("_ZN42_GLOBAL__N__01ebdf1e_4_k_cu_acfcb605_261832anEPi", "_ZN16_GLOBAL__N__k_cu2anEPi"),
        ("_ZN3ns140_INTERNAL_01ebdf1e_4_k_cu_acfcb605_261831hEv", "_ZN3ns114_INTERNAL_k_cu1hEv"),
        ("_ZL1kPi.static.42197551ea923184", "_ZL1kPi"),
        ("_ZL1kPi__intern__42197551ea923184", "_ZL1kPi"),
        ("_ZN12_GLOBAL__N_11kEv", "_ZN12_GLOBAL__N_11kEv"),
        ("gemm_0123456789abcdef", "gemm_0123456789abcdef"),
    ],
)
def test_hashes_leave_names(raw, stable):
    assert stable_name(raw) == stable


def test_a_namespace_that_spells_the_targets_breaks_no_pair():
    old = build(Kernel("_ZN3cub17CUB_200700_SM_8001kEPii"))
    assert diff(old, build(Kernel("_ZN3cub21CUB_200700_SM_800_9001kEPii"))).is_empty


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("lib/libfoo.so.12", "foo.libs/libfoo-1a2b.so.13"),
        ("nvidia/lib/libnvjpeg.so.13", "torchvision.libs/libnvjpeg.36e11081.so.13"),
        ("libfoo.0badcafe.so.1", "libfoo-abcdefab.so.1"),
        ("bin/nvjpeg64_12.dll", "bin/nvjpeg64_13.dll"),
        ("libfoo_cuda118.so", "foo_cuda118.dll"),
        ("_C.cpython-311-x86_64-linux-gnu.so", "_C.abi3.so"),
    ],
)
def test_files_pair_across_versions(old, new):
    assert (old, new) in pair_files([old, "liba.so"], [new, "libb.so"]).pairs


def test_a_wheel_equals_its_report_and_its_folder(tmp_path):
    files = {"pkg/liba.so": build(Kernel("a")), "pkg/libb.so": build(Kernel("b")), "x.py": b"pass"}
    wheel = tmp_path / "pkg-1.0.whl"
    wheel.write_bytes(archives.zip_archive(files))
    shutil.unpack_archive(wheel, tmp_path / "tree", "zip")
    gpuobj.save_report(gpuobj.inspect(wheel, analysis="kernels"), tmp_path / "report")
    texts = set()
    for source in (wheel, tmp_path / "tree", tmp_path / "report"):
        save_baseline(source, tmp_path / "baseline")
        # A report records no code.
        texts.add(
            re.sub(
                r" +((un)?digest|uses).*\n|without stubs\n| stub=1",
                "",
                (tmp_path / "baseline").read_text(),
            )
        )
    [text] = texts
    assert "file pkg/libb.so\n" in text


def test_a_kernel_that_moves_to_another_file_is_not_removed():
    old = archives.zip_archive({"liba.so": build(Kernel("a"), Kernel("b"))})
    new = archives.zip_archive({"liba.so": build(Kernel("a")), "libb.so": build(Kernel("b"))})
    answer = diff(old, new, fail_on="kernel-removed")
    assert (answer.paths.added, answer.kernels.added, answer.violations) == (["libb.so"], [], [])


def test_overloads_pair_with_the_closest():
    old = build(Kernel("_Z1kPfii"), Kernel("_Z1kPdcc"))
    [change] = diff(old, build(Kernel("_Z1kPfil"))).kernels.signature_changed
    assert change.old_demangled_name == "k(float*, int, int)"


def test_a_larger_namesake_hides_no_regression():
    def library(registers):
        return nvidia.library(unit(Kernel(registers=30)), unit(Kernel(registers=registers)))

    assert deltas(diff(library(10), library(20))) == [("registers", 10, 20)]
    assert deltas(diff(library(10), library(30))) == [("registers", 10, 30)]


def test_one_unit_losing_a_target_loses_the_gpu_and_the_kernel():
    both = unit(Kernel("a"), sms=(80, 90))
    old = nvidia.library(both, unit(Kernel("b"), sms=(80, 90)))
    new = nvidia.library(both, unit(Kernel("b"), sms=(80,)))
    answer = diff(old, new, fail_on="gpu-lost,kernel-removed")
    assert "H100" in answer.gpus.lost
    assert "A100" not in answer.gpus.lost
    assert [(v.name, v.target) for v in answer.violations] == [(None, None), ("b", "sm_90")]
    assert diff(old, new, gpus="a100", fail_on="gpu-lost,kernel-removed").violations == []
    assert diff(old, new, gpus="h100").gpus.lost == ["H100"]


def test_a_gpu_compares_what_it_loads():
    old, new = build(Kernel(registers=8), sms=(80,)), build(Kernel(registers=9), sms=(80, 86))
    [change] = diff(old, new, gpus="rtx3090").kernels.changed
    assert (change.gpu, change.target, change.new_target) == ("RTX 3090", "sm_80", "sm_86")


def test_the_minimum_driver_follows_the_toolkit():
    [change] = diff(build(Kernel(), toolkit=128), build(Kernel(), toolkit=130)).min_driver
    assert (change.old, change.new) == (525, 580)


@pytest.mark.parametrize("vendor", VENDORS)
@pytest.mark.parametrize(
    "gate", ["gpu-lost", "kernel-removed", "layout", "spills", "occupancy", "registers"]
)
def test_gates_fail_on_the_regression_and_pass_without(vendor, gate):
    old, new = versions(vendor)
    assert failed(diff(old, new, fail_on=gate)) == {gate}
    assert failed(diff(new, new, fail_on=gate)) == set()


@pytest.mark.parametrize(
    ("gate", "fails"),
    [
        *[("registers", True), ("registers:7", True), ("registers:8", False)],
        *[("registers=39%", True), ("registers>40%", False), ("size", True), ("size>1MB", False)],
        *[("shared:1KiB", False), ("shared:1kB", True), ("shared=10%", True), ("spills", False)],
    ],
)
def test_thresholds(gate, fails):
    old = build(Kernel(registers=20, shared=1000, spills=4, stack=16))
    new = build(Kernel(registers=28, shared=2024, spills=4, stack=16, code_bytes=1024))
    assert bool(diff(old, new, fail_on=gate).violations) == fails


@pytest.mark.parametrize(
    "gate",
    [
        *["spill", "", "layout:1", "registers:1MB", "registers:-1", "size:big", "occupancy:5"],
        *["regs", "gpu_lost", "registers+8", "registers:+8", "size:1MB%"],
    ],
)
def test_a_wrong_gate_is_refused(gate):
    with pytest.raises(gpuobj.RequestError):
        diff(b"", b"", fail_on=[gate])


def test_a_new_kernel_may_not_spill():
    new = build(Kernel(), Kernel("fresh", spills=2, stack=8))
    assert [v.name for v in diff(build(Kernel()), new, fail_on="spills").violations] == ["fresh"]


def test_a_value_that_becomes_unknown_fails():
    known, unknown = build(Kernel(stack=16)), build(Kernel(stack=16), abi=7)
    assert failed(diff(known, unknown, fail_on="spills:100")) == {"spills"}
    only_ptx = nvidia.library(nvidia.fatbin(nvidia.ptx_entry()))
    assert failed(diff(known, only_ptx, fail_on="registers,layout")) == {"registers"}
    both = diff(unknown, unknown, fail_on="spills")
    assert [each.message[:20] for each in both.violations] == ["nothing was compared"]
    assert both.limitations == [
        "not-recorded: kernels not checked for spills, which neither side records: 1"
    ]


@pytest.mark.parametrize(
    "filters",
    [{"name": "typo"}, {"targets": "sm_90,sm_86"}, {"kinds": "ptx"}, {"gpus": "h100,mi300x"}],
)
def test_a_filter_that_matches_nothing_fails(filters):
    same = build(Kernel())
    assert failed(diff(same, same, fail_on="spills", **filters)) == {"no-kernels"}
    assert diff(same, same, **filters).violations == []


def test_what_could_not_be_read_is_not_removed():
    good = unit(Kernel("a"))
    old = nvidia.library(good, unit(Kernel("b")))
    new = nvidia.library(good, nvidia.fatbin(nvidia.cubin_entry(b"\x7fELF" + bytes(20))))
    answer = diff(old, new, fail_on="size")
    assert (answer.kernels.removed, answer.gpus.lost, answer.new.complete) == ([], [], False)
    assert failed(answer) == {"unreadable"}
    assert diff(new, old).kernels.added == []


def test_a_report_without_kernels_removes_none(tmp_path):
    old, new = versions("cuda")
    gpuobj.save_report(gpuobj.inspect(new), tmp_path / "report")
    answer = diff(old, tmp_path / "report", fail_on="kernel-removed")
    assert (answer.kernels.removed, answer.targets.removed) == ([], ["sm_75"])
    assert failed(answer) == {"unreadable"}
    assert "`analysis='kernels'`" in answer.violations[0].message


def test_a_report_of_one_target_serves_for_that_target(tmp_path):
    old, _ = versions("cuda")
    gpuobj.save_report(gpuobj.inspect(old, analysis="kernels", targets="sm_90"), tmp_path / "r")
    assert diff(tmp_path / "r", old, targets="sm_90", fail_on="spills").violations == []
    assert failed(diff(tmp_path / "r", old, fail_on="spills")) == {"unreadable"}


def test_sycl_code_beside_cuda_fails_no_gate():
    sycl = elf.host({"__CLANG_OFFLOAD_BUNDLE__sycl-spir64": others.spirv()})
    wheel = archives.zip_archive({"libcuda.so": build(Kernel()), "libxpu.so": sycl})
    answer = diff(wheel, wheel, fail_on="spills")
    assert (answer.passed, answer.violations) == (True, [])
