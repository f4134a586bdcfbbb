"""`doctor` on installations made of small libraries, whose right answers follow from the rules."""

import json

import pytest

import gpuobj
from gpuobj import doctor
from tests.builders import archives, nvidia, others
from tests.command import run
from tests.gpu_code import EM_AARCH64, bundle, cubin, fatbin, library
from tests.trees import write

GENERAL = fatbin("a b c", "sm_75", "sm_80", "sm_90", toolkit=128)
CUDA_13 = fatbin("a b c", "sm_80", "sm_90", toolkit=130)
SITE = "lib/python3.12/site-packages/"


def wheel_files(name, version, files):
    record = "".join(f'"{path}",sha256=x,1\n' for path in files)
    return {**files, f"{name}-{version}.dist-info/RECORD": record.encode()}


def environment(folder, **packages):
    """Each keyword is `name_version`, with its files."""
    for key, files in packages.items():
        name, _, version = key.rpartition("_")
        write(folder / SITE, wheel_files(name, version.replace("v", "."), files))
    return folder


def wheel(folder, files):
    path = folder / "demo_pkg-1.0-py3-none-any.whl"
    path.write_bytes(archives.zip_archive(wheel_files("demo_pkg", "1.0", files)))
    return path


def rows(source, gpu, **keywords):
    (answer,) = doctor(source, gpus=gpu, jobs=1, **keywords).gpus
    return answer.packages


def codes(source, gpu, **keywords):
    return {each.name: each.code for each in rows(source, gpu, **keywords)}


@pytest.mark.parametrize(
    ("units", "gpu", "code"),
    [
        ([GENERAL], "h100", "native"),
        ([fatbin("a", "compute_80")], "h100", "jit"),
        ([GENERAL], "rtx5090", "no-code"),
        ([GENERAL], "mi300x", "other-vendor"),
        ([GENERAL], "orin", "wrong-cpu"),
        ([GENERAL, fatbin("fp8", "sm_90")], "a100", "specialised"),
        ([GENERAL, fatbin("old", "sm_80"), fatbin("new", "sm_90a")], "h100", "specialised"),
        ([fatbin("a", "sm_120"), fatbin("wgmma", "sm_90a")], "rtx5090", "specialised"),
        ([GENERAL, fatbin("old", "sm_80")], "h100", "gap"),
        ([GENERAL, fatbin(" ".join("defghijklm"), "sm_75"), fatbin("z", "sm_90")], "h100", "gap"),
        ([fatbin(" ".join("abcdefghijklmnop"), "sm_90"), fatbin("z", "sm_75")], "t4", "no-code"),
        ([GENERAL, nvidia.fatbin()], "h100", "uncertain"),
        ([GENERAL, nvidia.fatbin(version=9)], "h100", "unreadable"),
        ([bundle("a", "gfx90a", "gfx942"), bundle("b", "gfx90a")], "mi300x", "gap"),
    ],
)
def test_one_library(tmp_path, units, gpu, code):
    (row,) = rows(wheel(tmp_path, {"demo/lib.so": library(*units)}), gpu)
    assert (row.name, row.version, row.code) == ("demo-pkg", "1.0", code)
    assert (row.remedy is None) == (row.status == "ok")
    assert code != "gap" or "lib.so" in row.reason


@pytest.mark.parametrize("others", [GENERAL, fatbin("a b c", "sm_90")])
@pytest.mark.parametrize("target", ["sm_80", "sm_100"])
def test_a_library_that_lacks_the_gpu_is_named(tmp_path, others, target):
    files = {name: library(others) for name in ("liba.so", "libb.so")}
    path = wheel(tmp_path, files | {"libforgotten.so": library(fatbin("k", target))})
    (row,) = rows(path, "h100")
    assert (row.status, row.code, row.files[0]) == ("warn", "gap", f"{path}!libforgotten.so")
    assert "libforgotten.so" in row.reason
    assert run("doctor", path, "--gpu", "h100").status == 0


def framework(folder, **more):
    runtime = {"nvidia/libcudart.so.13": library(soname="libcudart.so.13")}
    return environment(
        folder,
        frame_2={"frame/lib.so": library(CUDA_13, needs=["libcublas.so.13", "libcuda.so.1"])},
        Cu_Blas_13={"nvidia/libcublas.so.13": library(CUDA_13, needs=["libcudart.so.13"])},
        runtime_13v0v96=runtime,
        pure_1={"pure/__init__.py": b"pass", "pure/data.gz": b"\x1f\x8b\x08 broken"},
        **more,
    )


def test_one_cause_is_said_once_under_the_package_that_pulled_the_others_in(tmp_path):
    first, second = rows(framework(tmp_path), "v100")
    assert (first.name, second.name, second.pulled_in_by) == ("frame", "cu-blas", "frame")
    assert first.reason == "frame 2 is a CUDA 13 build, and CUDA 13 has no Volta"
    assert first.remedy == second.remedy
    assert first.remedy == (
        "install a build of frame that includes sm_70, which takes CUDA 12 or earlier"
    )
    result = run("doctor", tmp_path, "--gpu", "v100")
    assert (result.status, result.stdout.count("has no Volta")) == (1, 1)
    assert "cu-blas" in result.stdout


def test_a_driver_or_rocm_that_does_not_load_the_code_fails(tmp_path):
    row = rows(framework(tmp_path / "cuda"), "h100", driver=535)[0]
    assert (row.code, row.status) == ("driver", "fail")
    assert row.remedy == (
        "update the driver to 580 or later, or install a CUDA 12 build of frame that includes sm_90"
    )
    hip = wheel(tmp_path, {"lib.so": library(bundle("k", "gfx90a", version=6))})
    assert codes(hip, "mi250x", rocm="6.2") == {"demo-pkg": "runtime"}
    volta = wheel(tmp_path, {"lib.so": library(fatbin("k", "sm_70", toolkit=128))})
    assert "580" in rows(volta, "v100", driver=590)[0].remedy


SIDE_BY_SIDE = {
    "q/libq_cuda118.so": library(fatbin("k", "sm_70", "sm_90", toolkit=118)),
    "q/libq_cuda130.so": library(fatbin("k", "sm_90", toolkit=130)),
    "q/libq_cuda132.so": library(fatbin("k", "sm_90", "sm_120", toolkit=132)),
    "q/libq_rocm64.so": library(bundle("k", "gfx1100")),
}


@pytest.mark.parametrize(
    ("gpu", "alone", "installed"),
    [
        ("h100", "native cuda132", "native cuda130"),
        ("v100", "native cuda118", "no-code cuda130"),
        ("rx7900xtx", "native rocm64", "native rocm64"),
    ],
)
def test_builds_side_by_side_are_alternatives(tmp_path, gpu, alone, installed):
    places = wheel(tmp_path, SIDE_BY_SIDE), framework(tmp_path / "env", demo_pkg_1=SIDE_BY_SIDE)
    for source, expected in zip(places, (alone, installed), strict=True):
        (row,) = (each for each in rows(source, gpu) if each.name == "demo-pkg")
        code, label = expected.split()
        assert (row.code, label in row.reason, len(row.files)) == (code, True, 1)
    assert codes(places[1], "rx7900xtx")["frame"] == "other-vendor"


@pytest.mark.parametrize(
    ("files", "on_h100", "on_radeon"),
    [
        ({"bin/ptxas": library()}, "runtime-compiled", "runtime-compiled"),
        ({"a.so": library(needs=["libnvrtc.so.12"])}, "runtime-compiled", "other-vendor"),
        ({"a.so": library(constants=b"libnvvm.so.4\0")}, "runtime-compiled", None),
        ({"a.so": library(needs=["libhiprtc.so.6"])}, "other-vendor", "runtime-compiled"),
    ],
)
def test_a_compiler_is_not_judged_by_its_profiler(tmp_path, files, on_h100, on_radeon):
    path = wheel(tmp_path, files | {"lib/libcupti.so.12": library(fatbin("probe", "sm_80"))})
    found = [codes(path, gpu).get("demo-pkg") for gpu in ("h100", "rx7900xtx")]
    assert found == [on_h100, on_radeon]


def test_a_linked_compiler_must_know_the_gpu_and_suit_the_driver(tmp_path):
    path = wheel(tmp_path, {"a.so": library(needs=["libnvrtc.so.13"])})
    assert codes(path, "v100") == {"demo-pkg": "compiler"}
    assert codes(path, "h100", driver=535) == {"demo-pkg": "driver"}


def test_missing_libraries_count_only_in_an_environment(tmp_path):
    files = {"old/a.so": library(GENERAL, needs=["libcublas.so.12", "libc.so.6", "libcuda.so.1"])}
    row = rows(framework(tmp_path / "env", old_1=files), "h100")[0]
    assert (row.name, row.status, row.code) == ("old", "fail", "missing-library")
    assert row.reason.endswith("needs libcublas.so.12, which is not here; libcublas.so.13 is")
    assert codes(wheel(tmp_path, files), "h100") == {"demo-pkg": "native"}
    assert codes(tmp_path / "env" / SITE / "old", "h100") == {"old": "native"}


@pytest.mark.parametrize("names", [("a", "b"), ("cuda12", "cuda13")])
def test_environments_in_one_tree_are_judged_apart(tmp_path, names):
    for name, target in zip(names, ("sm_90", "sm_100"), strict=True):
        environment(tmp_path / name, frame_1={"frame/lib.so": library(fatbin("k", target))})
    old, new = rows(tmp_path, "b200")
    assert (old.code, new.code) == ("no-code", "native")
    assert old.reason.endswith(str(tmp_path / names[0]))


def test_a_library_in_another_environment_is_missing(tmp_path):
    framework(tmp_path / "whole")
    files = {"x/a.so": library(GENERAL, needs=["libcublas.so.13"])}
    environment(tmp_path / "bare", x_1=files)
    assert codes(tmp_path, "h100")["x"] == "missing-library"


@pytest.mark.parametrize(
    ("rocm", "code"), [("6.4", "runtime"), ("7.1", "native"), ("8.0", "missing-library")]
)
def test_the_linked_hip_runtime_must_be_of_the_given_rocm(tmp_path, rocm, code):
    path = wheel(tmp_path, {"a.so": library(bundle("k", "gfx942"), needs=["libamdhip64.so.7"])})
    assert codes(path, "mi300x", rocm=rocm) == {"demo-pkg": code}


def test_names_alone_excuse_nothing(tmp_path):
    files = {"libmatrixprofile.so": library(fatbin("k", "sm_80")), "b.so": library(GENERAL)}
    assert codes(wheel(tmp_path, files), "h100") == {"demo-pkg": "gap"}
    files = {"a.so": library(GENERAL, constants=b"libhiprtc.so.6\0")}
    assert codes(wheel(tmp_path, files), "mi300x") == {"demo-pkg": "other-vendor"}


def test_the_cpu_must_be_one_that_the_gpu_comes_with(tmp_path):
    for machine, code in ((62, "wrong-cpu"), (EM_AARCH64, "native")):
        path = wheel(tmp_path, {"a.so": library(GENERAL, machine=machine)})
        assert codes(path, "gh200") == {"demo-pkg": code}


SYSTEM = {
    "usr/lib/libdeb.so.1": library(GENERAL),
    "var/lib/dpkg/info/libdeb1:amd64.list": b"/.\n/lib\n/lib/libdeb.so.1\n",
    "var/lib/dpkg/status": b"Package: libdeb1\nStatus: install ok installed\nVersion: 1:2.0-3\n\n",
    "opt/env/lib/libconda.so": library(GENERAL),
    "opt/env/conda-meta/cuda-thing-4.1-h1_0.json": json.dumps(
        {"name": "cuda-thing", "version": "4.1", "files": ["lib/libconda.so"]}
    ).encode(),
    **{
        f"opt/env/{SITE}{at}": data
        for at, data in wheel_files("w", "5", {"w.so": library(GENERAL)}).items()
    },
}


@pytest.mark.parametrize("form", ["folder", "tar", "zip", "image", "index"])
def test_packages_come_from_pip_conda_and_dpkg(tmp_path, form):
    source = tmp_path / "input"
    if form == "folder":
        write(source, SYSTEM)
    elif form in ("tar", "zip"):
        source.write_bytes((archives.tar if form == "tar" else archives.zip_archive)(SYSTEM))
    else:
        source.write_bytes(archives.tar(archives.docker_files([archives.tar(SYSTEM, "gzip")])))
    if form == "index":
        gpuobj.build_index(source, source := tmp_path / "index", jobs=1)
    found = {(each.name, each.version) for each in rows(source, "h100")}
    assert found == {("libdeb1", "1:2.0-3"), ("cuda-thing", "4.1"), ("w", "5")}


def test_files_of_no_package_go_by_folder(tmp_path):
    files = {
        "solver/1.0/lib/a.so": library(GENERAL),
        "solver/1.0/kernels/k.cubin": cubin("k", "sm_90"),
        "solver/2.0/lib/a.so": library(fatbin("k", "sm_100")),
    }
    tree, index = write(tmp_path / "modules", files), tmp_path / "index"
    gpuobj.build_index(tree, index, jobs=1)
    assert len(codes(tree, "b200")) == 3
    expected = {f"{tree}/solver/1.0": "no-code", f"{tree}/solver/2.0": "native"}
    assert codes(tree, "b200", depth=2) == codes(index, "b200", depth=2) == expected


def test_an_index_gives_the_same_diagnosis_and_each_objects_package(tmp_path):
    folder, index = framework(tmp_path / "env"), tmp_path / "index"
    gpuobj.build_index(folder, index, analysis="inventory", jobs=1)
    assert doctor(index, gpus="h100,v100,mi300x") == doctor(folder, gpus="h100,v100,mi300x")
    found = gpuobj.query_index(index, "SELECT DISTINCT package FROM objects").rows
    assert {row["package"] for row in found} == {"frame==2", "Cu-Blas==13"}


def test_without_arguments_it_says_what_it_chose(tmp_path):
    tool = write(tmp_path / "bin", {"nvidia-smi": b"#!/bin/sh\necho 'Tesla T4, 7.5, 580.65'\n"})
    (tool / "nvidia-smi").chmod(0o755)
    folder = framework(tmp_path / "env")
    result = run("doctor", env={"PATH": str(tool), "VIRTUAL_ENV": "", "CONDA_PREFIX": str(folder)})
    first, second, *_ = result.stdout.splitlines()
    assert (result.status, str(folder) in first) == (1, True)
    assert second.startswith("T4 (sm_75) with driver 580: fail")


def test_formats_and_text_from_the_input(tmp_path):
    write(tmp_path, {"=\x1b[31m/a.so": library(GENERAL)})
    assert "\x1b" not in run("doctor", tmp_path, "--gpu", "h100,v100").stdout
    table = run("doctor", tmp_path, "--gpu", "h100,v100", "--format", "csv").csv
    assert [(row["gpu"], row["status"]) for row in table] == [("H100", "ok"), ("V100", "fail")]


def test_no_gpu_code_is_no_pass_and_an_unreadable_library_gets_a_row(tmp_path):
    path = wheel(tmp_path, {"a.py": b"pass", "cpu.so": library()})
    answer = run("doctor", path, "--gpu", "h100", "--json")
    assert (answer.status, answer.json["gpus"][0]["packages"]) == (1, [])
    assert "nothing that can use" in answer.json["gpus"][0]["reason"]
    assert codes(wheel(tmp_path, {"cut.so": library(GENERAL)[:300]}), "h100") == {
        "demo-pkg": "unreadable"
    }


def compiler(release):
    return library(constants=f"Cuda compilation tools, release {release}, V{release}.1\0".encode())


@pytest.mark.parametrize(
    ("releases", "gpu", "code"),
    [
        (["12.4"], "h100", "runtime-compiled"),
        (["12.4"], "rtx5090", "compiler"),
        (["12.4", "12.8"], "rtx5090", "runtime-compiled"),
        (["13.0"], "v100", "compiler"),
        (["12.4"], "mi300x", "runtime-compiled"),
    ],
)
def test_a_bundled_assembler_is_judged_by_its_version(tmp_path, releases, gpu, code):
    files = {f"bin/ptxas-v{at}": compiler(each) for at, each in enumerate(releases)}
    assert codes(wheel(tmp_path, files), gpu) == {"demo-pkg": code}


def test_a_compiler_in_another_package_is_the_one_to_replace(tmp_path):
    environment(
        tmp_path,
        arrays_1={"arrays/a.so": library(needs=["libnvrtc.so.12"])},
        nvrtc_12v1={"nvidia/libnvrtc.so.12": compiler("12.1")},
    )
    (row,) = rows(tmp_path, "b200")
    assert (row.name, row.code) == ("arrays", "compiler")
    assert row.remedy == "install a release of nvrtc with the NVRTC of CUDA 12.8 or later"


@pytest.mark.parametrize(("gpu", "label"), [("v100", "cuda_v12"), ("rtx5090", "cuda_v13")])
def test_folders_that_differ_in_a_version_are_alternatives(tmp_path, gpu, label):
    files = {
        "cuda_v12/libggml-cuda.so": library(fatbin("k", "sm_70", toolkit=124)),
        "cuda_v12/libcublas.so.12": library(fatbin("k", "sm_70", toolkit=124)),
        "cuda_v13/libggml-cuda.so": library(fatbin("k", "sm_120", toolkit=130)),
        "cuda_v13/libcublas.so.13": library(fatbin("k", "sm_120", toolkit=130)),
        "rocm/libggml-hip.so": library(bundle("k", "gfx1100")),
    }
    (row,) = rows(write(tmp_path, files), gpu)
    assert (row.code, label in row.reason) == ("native", True)
    assert [each.code for each in rows(tmp_path, "rx7900xtx")] == ["native"]


def test_a_package_that_only_calls_the_vendors_libraries_can_use_the_gpu(tmp_path):
    path = wheel(tmp_path, {"a.so": library(needs=["libcublas.so.12"])})
    assert codes(path, "h100") == {"demo-pkg": "no-kernels"}
    assert not doctor(path, gpus="mi300x")


def test_the_variables_of_the_shell_are_honoured(tmp_path, monkeypatch):
    path = wheel(tmp_path, {"a.so": library(fatbin("k", "compute_80"), bundle("k", "gfx1030"))})
    assert [each.status for each in doctor(path, gpus="h100,gfx1031").gpus] == ["ok", "fail"]
    monkeypatch.setenv("CUDA_DISABLE_PTX_JIT", "1")
    monkeypatch.setenv("HSA_OVERRIDE_GFX_VERSION", "10.3.0")
    cuda, rocm = doctor(path, gpus="h100,gfx1031").gpus
    assert (cuda.status, rocm.status) == ("fail", "ok")
    assert cuda.packages[0].remedy.startswith("unset CUDA_DISABLE_PTX_JIT")


def mock_tool(folder, monkeypatch, name, script):
    write(folder, {name: f"#!/bin/sh\n{script}\n".encode()}).joinpath(name).chmod(0o755)
    monkeypatch.setenv("PATH", str(folder))
    monkeypatch.setenv("ROCM_PATH", str(folder))


def test_an_integrated_gpu_beside_a_discrete_one_decides_nothing(tmp_path, monkeypatch):
    agents = "".join(
        f"echo 'Agent {at}'; echo '  Name: {each}'; echo '  Name: amdgcn-amd-amdhsa--{each}'\n"
        for at, each in enumerate(("gfx1100", "gfx1036"), 1)
    )
    mock_tool(tmp_path / "bin", monkeypatch, "rocminfo", agents)
    answer = doctor(wheel(tmp_path, {"a.so": library(bundle("k", "gfx1100"))}))
    assert (answer.passed, [each.target for each in answer.gpus]) == (True, ["gfx1100"])


def test_a_driver_that_does_not_match_its_library_gets_its_own_advice(tmp_path, monkeypatch):
    script = "echo 'Failed to initialize NVML: Driver/library version mismatch'; exit 18"
    mock_tool(tmp_path / "bin", monkeypatch, "nvidia-smi", script)
    with pytest.raises(gpuobj.GpuobjError, match=r"(?i)reboot|restart"):
        doctor(wheel(tmp_path, {"a.so": library(GENERAL)}))


def test_one_package_is_explained_with_its_gpus_and_drivers(tmp_path):
    answer = doctor(framework(tmp_path), gpus="h100", package="CU_blas")
    assert [(each.name, answer.gpus[0].min_driver) for each in answer.gpus[0].packages] == [
        ("cu-blas", 580)
    ]
    supported = {each.gpu: each.min_driver for each in answer.supports if each}
    assert supported == dict.fromkeys(["A100", "RTX 3090", "RTX 4090", "H100"], 580)
    with pytest.raises(gpuobj.NotFoundError, match="did you mean frame"):
        doctor(tmp_path, gpus="h100", package="frames")


def test_a_device_library_with_tile_ir_is_input_to_a_linker(tmp_path):
    tile = nvidia.entry(nvidia.KIND_TILE_IR, others.tile_ir())
    linked = nvidia.fatbin(nvidia.lto_entry(sm=90), tile)
    files = {"host.so": library(GENERAL), "device.tilelib": library(linked)}
    assert codes(wheel(tmp_path, files), "h100") == {"demo-pkg": "native"}


def test_a_little_ptx_does_not_stand_in_for_a_library_without_code(tmp_path):
    """As torch 1.13 on an H100, where no operator runs."""
    files = {
        "frame/libmain.so": library(fatbin("a b c d e f", "sm_80"), needs=["libside.so"]),
        "frame/libside.so": library(fatbin("z", "sm_80", "compute_80")),
    }
    assert codes(environment(tmp_path, frame_1=files), "h100") == {"frame": "no-code"}
