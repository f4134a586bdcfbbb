"""With no option, `check` passes only what it verified. Each answer follows from the source."""

import struct

import pytest

import gpuobj
from gpuobj import check, doctor
from tests import fixtures
from tests.builders import amd, archives, elf, nvidia
from tests.builders.common import compress
from tests.command import run
from tests.gpu_code import EM_AARCH64, bundle, cubin, entry, fatbin, hsaco, library
from tests.trees import write

AMPERE, HOPPER = library(fatbin("old", "sm_80")), library(fatbin("new", "sm_90"))


def verdict(source, gpu, **keywords):
    (only,) = check(source, gpus=gpu, **keywords).verdicts
    return only


def test_a_kernel_that_one_target_lacks_is_named():
    path = fixtures.path("verdicts/libabsent.so")
    answer = verdict(path, "t4")
    assert (answer.verdict, answer.share) == ("partial", 0.5)
    assert answer.files[0].missing_examples == ["void newer_only<2>(int*)"]
    assert "Every kernel" in run("check", path, "--gpu", "h100").stdout


@pytest.mark.parametrize("codec", ["none", "lz4", "zstd"])
@pytest.mark.parametrize("other", ["cuda/reference.sm_80.cubin", "cuda/reference.ptx"])
def test_the_kernels_of_a_compiled_image_that_does_not_serve_count(other, codec):
    make = nvidia.cubin_entry if other.endswith("cubin") else nvidia.ptx_entry
    theirs = make(fixtures.read(other), sm=80, codec=codec)
    answer = verdict(nvidia.fatbin(entry("ours", "sm_75"), theirs), "t4")
    assert (answer.kernels.native, answer.files[0].missing_examples) == (1, ["add_one"])


def test_a_kernel_in_the_smallest_image_alone_is_missed_too():
    images = entry("a b c", "sm_80"), entry("a b c", "sm_90"), entry("d", "sm_100")
    assert verdict(nvidia.fatbin(*images), "h100").files[0].missing_examples == ["d"]


def test_damage_in_the_image_that_serves_fails_whatever_its_size():
    cut = nvidia.cubin_entry(fixtures.read("cuda/reference.sm_90.cubin")[:-900], codec="zstd")
    larger = nvidia.cubin_entry(cubin("k", "sm_80") + bytes(1 << 16), sm=80)
    assert not verdict(nvidia.fatbin(cut, larger), "h100").passed


def test_two_images_for_one_target_whose_kernels_differ_leave_it_open():
    assert verdict(nvidia.fatbin(entry("a b", "sm_90"), entry("a", "sm_90")), "h100").verdict == (
        "unknown"
    )
    assert verdict(fatbin("a b", "sm_90", "sm_90"), "h100").verdict == "native"


def test_a_kernel_that_one_mode_lacks_makes_the_mode_a_condition():
    images = {"gfx90a:xnack-": "a b", "gfx90a:xnack+": "a"}
    code = library(amd.bundle({amd.bundle_id(t): hsaco(names, t) for t, names in images.items()}))
    assert verdict(code, "mi250x").conditions == ["the device runs with xnack-"]
    assert verdict(code, "mi250x:xnack+").files[0].missing_examples == ["b"]


def test_diff_compares_each_mode_of_a_gpu():
    def built(stack):
        kernels = {
            "gfx90a:xnack-": amd.Kernel("k"),
            "gfx90a:xnack+": amd.Kernel("k", private=stack),
        }
        images = {amd.bundle_id(t): amd.code_object([k], target=t) for t, k in kernels.items()}
        return amd.bundle(images)

    assert gpuobj.diff(built(0), built(64), gpus="mi250x", fail_on="private").violations
    assert not gpuobj.diff(built(0), built(64), gpus="mi250x:xnack-", fail_on="private").violations


def test_deep_names_stubs_and_unregistered_kernels():
    stubbed, unregistered = (
        fixtures.path(f"verdicts/lib{n}.so") for n in ("absent", "unregistered")
    )
    (name,) = verdict(stubbed, "t4", deep=True).files[0].stub_names
    assert name.startswith("hopper_sum(")
    file = verdict(unregistered, "h100", deep=True).files[0]
    assert file.unregistered_names == ["void newer_only<2>(int*)"]
    assert "launch: newer_only<2>" in run("check", unregistered, "--gpu", "h100", "--deep").stdout


def test_named_files_are_never_pooled(tmp_path):
    write(tmp_path, {"gemm.cubin": cubin("gemm", "sm_80"), "soft.cubin": cubin("soft", "sm_90")})
    named = sorted(tmp_path.iterdir())
    answer = verdict(named, "h100")
    assert [(file.path, file.verdict) for file in answer.files] == [
        (str(named[0]), "no"),
        (str(named[1]), "native"),
    ]
    assert not answer.passed


@pytest.mark.parametrize(
    ("files", "passes"),
    [
        ({"gemm": "gemm sm_80", "softmax": "softmax sm_90"}, False),
        ({"old": "gemm sm_80", "new": "gemm sm_90"}, True),
        ({"gemm_sm80": "tiled sm_80", "gemm_sm90": "clustered sm_90"}, True),
        ({"a": "tiled_sm80 sm_80", "b": "clustered_sm90 sm_90"}, True),
    ],
    ids=["unrelated", "variants", "by-file", "by-kernel"],
)
def test_a_folders_kernels_are_some_gpus_own_only_if_a_name_says_so(tmp_path, files, passes):
    write(tmp_path, {f"{name}.cubin": cubin(*code.split()) for name, code in files.items()})
    assert check(tmp_path, gpus="h100").passed is passes
    assert check(tmp_path, expect="8.0;9.0").passed is passes


@pytest.mark.parametrize(
    ("own", "gpu", "expected"),
    [
        ("compute_90a", "rtx5090", "no"),
        ("compute_90a", "h100", "jit"),
        ("compute_100f", "rtx5090", "no"),
        ("compute_100f", "b300", "jit"),
        ("sm_100a", "b300", "no"),
        ("sm_100a", "b200", "native"),
    ],
)
@pytest.mark.parametrize("codec", ["none", "zstd"])
def test_a_code_objects_own_target_beats_its_header(own, gpu, expected, codec):
    code = library(nvidia.fatbin(entry("k", own, declared=own[:-1], codec=codec)))
    assert verdict(code, gpu).verdict == expected
    assert doctor(code, gpus=gpu).passed is (expected != "no")
    assert len(gpuobj.list_kernels(code, gpus=gpu).rows) == (expected != "no")


def test_an_amd_objects_own_mode_beats_its_bundles_id():
    code = amd.bundle({amd.bundle_id("gfx90a"): hsaco("k", "gfx90a:xnack+")})
    assert verdict(code, "mi250x:xnack-").verdict == "no"


def test_a_baseline_keeps_a_code_objects_own_target(tmp_path):
    honest, narrower = fatbin("k", "compute_90"), entry("k", "compute_90a", declared="compute_90")
    gpuobj.save_baseline(nvidia.fatbin(narrower), tmp_path / "saved")
    assert "RTX 5090" in gpuobj.diff(honest, tmp_path / "saved").gpus.lost
    assert gpuobj.diff(tmp_path / "saved", nvidia.fatbin(narrower)).gpus.lost == []


def test_the_drivers_limit_on_zstd_holds_only_for_what_the_driver_unpacks():
    old = cubin("k", "sm_80", abi=7, toolkit=123)
    own_frame = library(constants=compress(old, "zstd"))
    in_fatbin = library(nvidia.fatbin(nvidia.cubin_entry(old, sm=80, codec="zstd")))
    assert verdict(own_frame, "a100", driver=535).verdict == "native"
    assert verdict(in_fatbin, "a100", driver=535).verdict == "no"


def test_a_wrong_cpu_is_no():
    answer = verdict(HOPPER, "gh200")
    assert (answer.verdict, answer.remedies) == ("no", ["get the aarch64 build"])
    assert not answer.files[0].only_driver_too_old
    assert verdict(library(fatbin("k", "sm_90"), machine=EM_AARCH64), "gh200").passed


def test_an_image_for_several_cpus_answers_with_the_part_that_would_be_pulled():
    layout = archives.OciLayout()
    parts = {"amd64": HOPPER, "arm64": library(fatbin("k", "sm_90"), machine=EM_AARCH64)}
    images = [
        layout.image([archives.tar({"lib/a.so": data})])
        | {"platform": {"os": "linux", "architecture": cpu}}
        for cpu, data in parts.items()
    ]
    answer = verdict(archives.tar(layout.files([layout.index(images)])), "gh200")
    assert [(file.path, file.verdict) for file in answer.files] == [
        ("-!linux/arm64!lib/a.so", "native")
    ]


@pytest.mark.parametrize(
    ("units", "claim", "missing"),
    [
        ([["sm_80", "sm_90"], ["sm_80"]], "8.0;9.0", ["sm_90"]),
        ([["sm_80", "sm_86"], ["sm_80"]], "8.0;8.6", ["sm_86"]),
        ([["sm_90", "compute_90"], ["sm_90"]], "9.0+PTX", ["compute_90"]),
        ([["sm_80", "sm_90"], ["sm_90a"]], "8.0;9.0;9.0a", []),
        ([["sm_80", "sm_90"], ["sm_80", "sm_90a"]], "8.0;9.0;9.0a", []),
        ([["sm_80"], ["sm_90a"]], "8.0;9.0a", ["sm_90a"]),
        (
            [["sm_80", "sm_100"], ["sm_100f", "compute_100f"]],
            "8.0;10.0;10.0f+PTX",
            ["compute_100f"],
        ),
        (
            [["gfx90a:xnack+", "gfx90a:xnack-"], ["gfx90a"]],
            "gfx90a;gfx90a:xnack+;gfx90a:xnack-",
            [],
        ),
        ([["gfx90a", "gfx942"], ["gfx90a"]], "gfx90a;gfx942", ["gfx942"]),
        (
            [["gfx90a:xnack+", "gfx90a:xnack-"], ["gfx90a:xnack-"]],
            "gfx90a:xnack+;gfx90a:xnack-",
            ["gfx90a:xnack+"],
        ),
    ],
)
def test_every_kernel_owes_the_claimed_targets(units, claim, missing):
    make = bundle if claim.startswith("gfx") else fatbin
    code = library(*(make(f"k{number}", *targets) for number, targets in enumerate(units)))
    answer = check(code, expect=claim)
    assert (answer.expectation[0].missing, answer.passed) == (missing, not missing)


def test_expect_names_a_kernel_that_one_image_of_a_fatbin_lacks(tmp_path):
    write(tmp_path, {"a.so": library(nvidia.fatbin(entry("a b", "sm_80"), entry("a", "sm_90")))})
    result = run("check", tmp_path, "--expect", "8.0;9.0")
    assert result.status == 1
    assert "1 kernel lacks sm_90\n  Such as: b\n" in result.stdout


def test_expect_takes_a_device_links_ptx_for_its_kernels():
    path = fixtures.path("verdicts/librdc_jit.so")
    assert check(path, expect=run("targets", path, "--list").stdout).passed


def linked_by_hand(*fatbins, imports):
    """A library with relocatable code, whose registration calls a function of the device link."""
    section = 0 if imports else 1
    symbol = struct.pack("<IBBHQQ", 1, 0x12, 0, section, 0, 0)
    relocatable = fatbin("forgotten", "sm_90", relocatable=True)
    return elf.elf(
        [
            elf.Section("__nv_relfatbin", relocatable, flags=2),
            elf.Section(".dynstr", b"\0__cudaRegisterLinkedBinary_1_k_cu\0", elf.SHT_STRTAB),
            elf.Section(".dynsym", bytes(24) + symbol, 11, link=".dynstr"),
            *(elf.Section(".nv_fatbin", each, flags=2) for each in fatbins),
        ]
    )


@pytest.mark.parametrize("others", [[], ["whole"], ["forgotten"], [""]])
def test_a_library_that_was_never_device_linked_fails_also_beside_other_code(tmp_path, others):
    unlinked = linked_by_hand(*(fatbin(names, "sm_90") for names in others), imports=True)
    write(tmp_path, {"a.so": HOPPER, "b.so": unlinked})
    assert verdict(tmp_path, "h100").verdict == "unknown"
    assert doctor(tmp_path, gpus="h100").gpus[0].status != "ok"
    answer = check(tmp_path, expect="9.0")
    assert [each.reasons for each in answer.expectation] == [
        [],
        ["its code was never device-linked"],
    ]
    assert not answer.passed
    assert check(linked_by_hand(fatbin("forgotten", "sm_90"), imports=False), gpus="h100").passed


@pytest.mark.parametrize("question", [{"gpus": "h100"}, {"expect": "9.0"}])
@pytest.mark.parametrize("name", ["k.o", "libk.a"])
def test_input_to_a_linker_counts_where_it_is_named(tmp_path, question, name):
    code = elf.host({"__nv_relfatbin": fatbin("k", "sm_90", relocatable=True)}, type=elf.ET_REL)
    write(tmp_path, {"a.so": HOPPER, name: code if name == "k.o" else archives.ar({"k.o": code})})
    assert check(tmp_path, **question).passed
    assert not check(tmp_path / name, **question).passed
    assert not check([tmp_path / name, tmp_path / "a.so"], **question).passed


def test_a_static_library_with_its_device_link_is_judged_as_a_whole(tmp_path):
    compiled = nvidia.fatbin(entry("k", "sm_90", relocatable=True), entry("k", "compute_90"))
    objects = {"k.o": {"__nv_relfatbin": compiled}, "link.o": {".nv_fatbin": fatbin("k", "sm_90")}}
    members = {name: elf.host(sections, type=elf.ET_REL) for name, sections in objects.items()}
    path = write(tmp_path, {"libk.a": archives.ar(members)}) / "libk.a"
    answer = check(path, gpus="h100,rtx5090", expect="9.0+PTX")
    assert [each.verdict for each in answer.verdicts] == ["native", "jit"]
    assert (answer.passed, answer.expectation[0].path) == (True, str(path))


@pytest.mark.parametrize("name", ["9.0+PTX", "8.0;9.0+PTX", "90-virtual", "Hopper+PTX"])
def test_a_gpus_name_with_ptx_checks_for_it(name):
    whole, bare = fatbin("a", "sm_80", "sm_90", "compute_90"), fatbin("b", "sm_80", "sm_90")
    narrower = entry("b", "compute_90a", declared="compute_90", codec="zstd")
    assert check(library(whole), gpus=name).passed
    answer = check(library(whole, bare), gpus=name)
    assert not answer.passed
    assert "1 kernel lacks compute_90" in answer.verdicts[-1].gate_reason
    mislabelled = nvidia.fatbin(entry("b", "sm_80"), entry("b", "sm_90"), narrower)
    assert not check(library(whole, mislabelled), gpus=name).passed


@pytest.mark.parametrize(
    "start",
    [b"\1\2\0\3" + b"\xff" * (5 << 20), b"a header\n" * 200 + b"\0"],
    ids=["binary", "text"],
)
@pytest.mark.parametrize("is_packed", [False, True])
def test_a_gate_searches_a_file_of_unknown_format_whole(tmp_path, start, is_packed):
    files = {"libok.so": HOPPER, "weights.bin": start + fatbin("hidden", "sm_80")}
    tree = write(tmp_path / "new", {"a.zip": archives.zip_archive(files)} if is_packed else files)
    assert verdict(tree, "h100").files[0].missing_examples == ["hidden"]
    assert not check(tree, expect="9.0").passed
    assert doctor(tree, gpus="h100").gpus[0].status != "ok"
    assert gpuobj.diff(write(tmp_path / "old", {"libok.so": HOPPER}), tree).targets.added == [
        "sm_80"
    ]
    gpuobj.build_index(tree, tmp_path / "index", analysis="inventory", jobs=1)
    assert verdict(tmp_path / "index", "h100").files[0].missing_examples == ["hidden"]


def test_a_name_is_not_called_absent_from_a_file_that_was_searched_in_part(tmp_path):
    write(tmp_path, {"libok.so": HOPPER, "data": b"\1\0" * (3 << 20) + fatbin("hidden", "sm_80")})
    assert run("show", tmp_path, "hidden").status == 3


def test_known_formats_of_weights_stay_skipped(tmp_path):
    write(tmp_path, {"libok.so": HOPPER, "model.gguf": b"GGUF\3\0\0\0" + fatbin("k", "sm_80")})
    assert check(tmp_path, gpus="h100").passed


@pytest.mark.parametrize("ask", [check, doctor])
def test_ignore_matches_only_below_the_input(tmp_path, ask):
    app = write(tmp_path / "triton" / "app", {"libapp.so": AMPERE, "ok/libok.so": HOPPER})
    for glob in ("triton", "app", "*/app", "triton/app", "tri*", str(app)):
        assert not ask(app, gpus="h100", ignore=glob).passed, glob
    assert not ask(app / "libapp.so", gpus="h100", ignore="app").passed
    for glob in ("libapp.so", "libapp.*", f"{app}/libapp.so"):
        assert ask(app, gpus="h100", ignore=glob).passed, glob
    assert ask([app / "libapp.so", app / "ok"], gpus="h100", ignore="libapp.so").passed


@pytest.mark.parametrize("command", ["check", "doctor"])
@pytest.mark.parametrize("glob", ["gone.so", "*gone*"])
def test_ignore_never_hides_a_missing_input(tmp_path, command, glob):
    write(tmp_path, {"libok.so": HOPPER})
    result = run(command, "libok.so", "gone.so", "--gpu", "h100", "--ignore", glob, cwd=tmp_path)
    assert (result.status, "gone.so" in result.stderr) == (3, True)


def test_listings_for_a_gpu_find_moved_code_as_check_does(tmp_path):
    archives_ = {
        f".kpack/demo_{target}.kpack": amd.kpack({"lib/libdemo.so#0": {target: hsaco("k", target)}})
        for target in ("gfx1100", "gfx11-generic")
    }
    write(tmp_path, {"lib/libdemo.so": amd.kpack_host(), **archives_})
    assert verdict(tmp_path, "rx7900xtx").served_by == ["amdgpu gfx1100"]
    listing = gpuobj.list_kernels(tmp_path, gpus="rx7900xtx")
    assert [(row.name, row.target) for row in listing.rows] == [("k", "gfx1100")]
    assert listing.limitations == []
    assert not any(file.limitations for file in listing.files)
    assert len(gpuobj.read_code_objects(tmp_path, gpus="rx7900xtx").rows) == 1
    assert len(gpuobj.find_kernel(tmp_path, "k", gpus="rx7900xtx").rows) == 1
