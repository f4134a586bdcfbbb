"""The rules behind verdicts. The right answers follow from each input's source."""

import pytest

import gpuobj
from gpuobj import check, list_kernels, size
from tests import fixtures
from tests.builders import amd, archives, nvidia
from tests.gpu_code import bundle, cubin, entry, fatbin, hsaco, library, ptx
from tests.trees import write


def verdict(source, gpu, **keywords):
    source = fixtures.path(f"verdicts/{source}") if isinstance(source, str) else source
    (only,) = check(source, gpus=[gpu], **keywords).verdicts
    return only


def verdicts(source, gpus, **keywords):
    return " ".join(each.verdict for each in check(source, gpus=gpus, **keywords).verdicts)


def test_a_pool_is_partial_where_another_gpu_gets_the_same_and_more(tmp_path):
    files = {f"{name}.cubin": cubin(name, "sm_100a") for name in "abcd"}
    write(tmp_path, files | {"e.cubin": cubin("decode", "sm_100f")})
    answer = verdict(tmp_path, "b300")
    assert (answer.verdict, answer.kernels.native, answer.kernels.missing) == ("partial", 1, 4)
    assert (answer.best.gpu, verdict(tmp_path, "b200").verdict) == ("B200", "native")


@pytest.mark.parametrize("wrap", [hsaco, bundle, lambda *each: amd.ccob(bundle(*each))])
@pytest.mark.parametrize("folders", [False, True])
def test_each_gpu_may_have_loose_kernels_of_its_own(tmp_path, wrap, folders):
    kernels = {"gfx90a": "tile_32", "gfx942": "tile_64 tile_128"}
    name = "{0}/gemm.co" if folders else "gemm_{0}.co"
    write(tmp_path, {name.format(at): wrap(names, at) for at, names in kernels.items()})
    assert verdicts(tmp_path, "mi250x,mi300x,mi100") == "native native no"
    assert "kernels of its own" in verdict(tmp_path, "mi250x").remarks[0]
    assert list_kernels(tmp_path, gpus="mi250x").limitations == []


def test_a_kernel_that_is_named_after_its_target_is_no_extra_one(tmp_path):
    files = {
        "a.cubin": cubin("k_sm100f k_sm100fSize", "sm_100f"),
        "b.cubin": cubin("k_sm103a k_sm103aSize", "sm_103a"),
    }
    assert verdicts(write(tmp_path, files), "b200,b300") == "native native"
    assert verdicts(write(tmp_path, {"c.cubin": cubin("new", "sm_103a")}), "b200") == "partial"


def test_bundles_that_a_host_registers_are_each_needed():
    assert verdicts(library(bundle("a", "gfx90a"), bundle("b", "gfx942")), "mi250x") == "partial"


def test_attention_kernels_in_an_archive_count_beside_their_library(tmp_path):
    images = amd.aks2({"variant": hsaco("attn_fwd", "gfx942")})
    write(
        tmp_path, {"lib.so": library(bundle("add", "gfx942", "gfx1100")), "gfx942/a.aks2": images}
    )
    assert verdicts(tmp_path, "gfx1100,gfx942") == "partial native"
    assert verdict(tmp_path, "gfx1100").files[0].missing_examples == ["attn_fwd"]


@pytest.mark.parametrize(
    ("name", "expected"),
    [("jit", "no native jit"), ("no_ptx", "no native no"), ("mixed", "no native partial")],
)
def test_a_device_link_is_done_again_if_every_object_has_ptx(name, expected):
    assert verdicts(fixtures.path(f"verdicts/librdc_{name}.so"), "t4,a100,h100") == expected


def test_every_command_knows_of_a_device_link(tmp_path):
    jit, no_ptx = (fixtures.path(f"verdicts/librdc_{name}.so") for name in ("jit", "no_ptx"))
    assert {row.kind for row in list_kernels(jit, gpus="h100").rows} == {"ptx"}
    assert "H100" in size(jit, drop="ptx").drop.gpus_lost
    assert "H100" in gpuobj.diff(jit, no_ptx).gpus.lost
    gpuobj.build_index(jit, tmp_path / "index", jobs=1)
    assert verdicts(tmp_path / "index", "h100") == "jit"


def split_library(*units):
    """The files of a library whose translation units have these targets."""
    files = {"lib/libdemo.so": amd.kpack_host()}
    for target in {target for targets in units for target in targets}:
        keys = {f"lib/libdemo.so#{n}": n for n, targets in enumerate(units) if target in targets}
        objects = {key: {target: hsaco(f"kernel{n}", target)} for key, n in keys.items()}
        files[f".kpack/demo_{target}.kpack"] = amd.kpack(objects)
    return files


def test_moved_code_is_judged_per_translation_unit(tmp_path):
    write(tmp_path, split_library(["gfx942", "gfx90a"], ["gfx942"]))
    answer = check(tmp_path, gpus="mi300x,mi250x,gfx1100")
    assert [each.verdict for each in answer.verdicts] == ["native", "partial", "no"]
    assert answer.verdicts[0].files[0].path.endswith("libdemo.so")
    assert [file.limitations for file in answer.files if file.limitations] == []
    assert gpuobj.diff(tmp_path, tmp_path, fail_on="gpu-lost").violations == []


def test_moved_code_is_found_in_another_wheel_and_only_along_its_paths(tmp_path):
    files = split_library(["gfx942"])
    host, archive = files["lib/libdemo.so"], files[".kpack/demo_gfx942.kpack"]
    wheels = [archives.zip_archive({name: data}) for name, data in files.items()]
    write(tmp_path / "wheels", {"host.whl": wheels[0], "device.whl": wheels[1]})
    assert verdicts(tmp_path / "wheels", "mi300x") == "native"
    write(tmp_path / "astray", {"lib/libdemo.so": host, "other/demo_gfx942.kpack": archive})
    assert verdicts(tmp_path / "astray", "mi300x") == "unknown"


def test_a_split_debug_file_counts_for_nothing():
    paths = [fixtures.path(f"verdicts/libkept.so{ending}") for ending in ("", ".debug")]
    assert verdicts(paths, "h100,a100") == "native no"


def test_an_emptied_fatbin_is_unknown():
    assert verdicts(library(fatbin("bulk", "sm_90"), nvidia.fatbin()), "h100") == "unknown"


def test_a_driver_does_not_pass_over_a_damaged_image():
    broken = nvidia.cubin_entry(codec="zstd", stored=b"rubbish!")
    source = nvidia.fatbin(broken, entry("add_one", "compute_80"))
    assert verdicts(source, "h100,a100") == "unknown jit"


@pytest.mark.parametrize(
    ("gpu", "driver", "expected", "remedies"),
    [
        ("rtx5090", 535, "no", ["update the driver to 570 or later"]),
        ("v100", 580, "jit", None),
        ("v100", "581.57", "jit", None),
        ("v100", 590, "no", ["go back to driver 580, the last for this GPU"]),
        (
            "v100",
            410,
            "no",
            ["update the driver to 445 or later, up to 580, the last for this GPU"],
        ),
        ("k80", 475, "jit", None),
        ("k80", 525, "no", ["go back to driver 470, the last for this GPU"]),
    ],
)
def test_a_driver_must_know_the_gpu(gpu, driver, expected, remedies):
    answer = verdict(ptx("k", "sm_35", "7.0"), gpu, driver=driver)
    assert answer.verdict == expected
    assert remedies in (None, answer.remedies)


@pytest.mark.parametrize("driver", [None, 535])
def test_no_remedy_is_a_driver_that_has_dropped_the_gpu(driver):
    answer = verdict(ptx("k", "sm_70", "9.2"), "v100", driver=driver)
    assert answer.verdict == "no"
    assert not any("driver" in remedy for remedy in answer.remedies)


def test_ptx_9_5_and_jetson_numbers():
    assert verdicts(ptx("k", "sm_80", "9.5"), "h100", driver=620) == "jit"
    assert verdicts(ptx("k", "sm_80", "9.5"), "h100", driver=615) == "no"
    assert verdicts(ptx("k", "sm_87", "8.5"), "orin", driver="540.4.0") == "jit"
    assert verdicts(ptx("k", "sm_87", "9.0"), "orin", driver="540.4.0") == "no"


def test_forward_compatibility_is_for_data_centres():
    source, gpus = fatbin("k", "sm_80", toolkit=130), "a100,rtx3090"
    assert verdicts(source, gpus, driver=535) == "no no"
    assert verdicts(source, gpus, driver=535, forward_compat=True) == "native no"
    assert verdicts(fatbin("k", "sm_100"), "b200", driver=535, forward_compat=True) == "no"


def test_32_bit_code_ends_with_ampere():
    source = ptx("k", "sm_50").replace(b"address_size 64", b"address_size 32")
    assert verdicts(source, "a100,h100") == "jit no"
    assert verdicts(ptx("k", "sm_50").replace(b".address_size 64", b""), "h100") == "jit"


@pytest.mark.parametrize(
    ("name", "minimum", "by_release"),
    [
        ("verdicts/libv5.so", None, {"6.2": "native"}),
        ("verdicts/libv6.so", "6.3", {"6.2.4": "no", "rocm-6.3": "native"}),
        ("amd/ccob_v3.hipfb", "7.1", {"6.3.3": "no", "6.4": "unknown", "7.1": "native"}),
    ],
)
def test_minimum_rocm(name, minimum, by_release):
    path = fixtures.path(name)
    assert verdict(path, "mi250x").min_rocm == minimum
    assert {at: verdicts(path, "mi250x", rocm=at) for at in by_release} == by_release


def test_diff_tells_of_a_new_minimum_rocm():
    old, new = (fixtures.path(f"verdicts/libv{version}.so") for version in (5, 6))
    answer = gpuobj.diff(old, new)
    assert [(each.old, each.new) for each in answer.min_rocm] == [(None, "6.3")]
    assert answer.gpus.lost == []
    assert "MI250X" in gpuobj.diff(old, new, rocm="6.2").gpus.lost


def test_conditions_and_unofficial_remedies():
    assert ".strtab" in verdict("stripped.hsaco", "mi250x").conditions[0]
    assert verdict("libv6.so", "mi250x").conditions == []
    near = fixtures.path("amd/gfx1030.hipfb")
    assert "HSA_OVERRIDE_GFX_VERSION=10.3.0" in verdict(near, "gfx1031").remedies[-1]
    assert "HSA_OVERRIDE" not in verdict(near, "gfx1100").remedies[-1]
