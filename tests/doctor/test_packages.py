"""Which of a package's libraries decide, and where `doctor` looks for packages."""

import json
import os
import shutil
import time

import pytest

from gpuobj import NotFoundError, RequestError, doctor
from gpuobj.system import cache
from tests.builders import archives, others
from tests.command import run
from tests.doctor.sites import ALL, SITE, Site, kernels
from tests.gpu_code import bundle, library, ptx
from tests.trees import write

AMPERE = kernels(20, "sm_80", "sm_86")
BAD = {"bad/__init__.py": b"", "bad/_C.so": library(AMPERE)}


def found(source, gpu="h100", **keywords):
    (answer,) = doctor(source, gpus=gpu, jobs=1, **keywords).gpus
    return {each.name: (each.status, each.code) for each in answer.packages}


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path / "env")


def test_a_helper_only_warns_and_its_pin_is_respected(site):
    site.add("sparse", "0.6.2", {"sparse/libsparse.so.0": library(AMPERE)})
    frame = {"frame/libframe.so": library(ALL, needs=["libsparse.so.0"])}
    site.add("frame", "2.6.0", frame, requires=["sparse==0.6.2"])
    sparse, frame = doctor(site.prefix, gpus="t4").gpus[0].packages
    assert (sparse.status, frame.status, sparse.command) == ("warn", "ok", None)
    assert "frame pins this release" in sparse.remedy


def test_a_small_extension_does_not_excuse_what_it_builds_on(site):
    site.add("frame", "1", {"frame/libframe.so": library(AMPERE)})
    own = {"ext/_C.so": library(kernels(2, "sm_75"), needs=["libframe.so"])}
    site.add("ext", "1", own, requires=["frame"])
    assert found(site.prefix, "t4")["frame"] == ("fail", "no-code")


SHADERS = b"libvulkan.so.1\0\0" + others.spirv()
BUNDLING = {
    "libcublas.so.11": library(kernels(20, "sm_80", "compute_80")),
    "libframe_cuda.so": library(AMPERE, needs=["libcublas.so.11"]),
}
STRAY = b"\0" + ptx("redzone", "compute_30", "4.2") + b"\0"


@pytest.mark.parametrize(
    ("files", "gpu", "expected"),
    [
        ({"_C.so": library(ALL), "_mla.so": library(kernels(10, "sm_90a"))}, "a100", "specialised"),
        ({"_C.so": library(ALL), "_fa.so": library(kernels(200, "sm_80", "sm_90a"))}, "t4", "gap"),
        (BUNDLING, "h100", "no-code"),
        ({"librocm.so": library(bundle("a b", "gfx90a"), constants=STRAY)}, "h100", "other-vendor"),
        ({"libonly.so": library(constants=STRAY)}, "h100", "jit"),
        (
            {"libllm-cuda.so": library(ALL), "libllm-other.so": library(constants=SHADERS)},
            "rx7900xtx",
            "runtime-compiled",
        ),
    ],
)
def test_a_packages_own_entries_decide(site, files, gpu, expected):
    site.add("own", "1", {f"own/{name}": data for name, data in files.items()})
    assert found(site.prefix, gpu)["own"][1] == expected


@pytest.mark.parametrize("hook", ["pth", "finder", "none"])
def test_an_editable_install_is_followed(site, tmp_path, hook):
    source = write(tmp_path / "source", BAD | {"build/old/x.o": b""})
    mapping = f"MAPPING: dict[str, str] = {{'bad': '{source}/bad'}}\n"
    hooks = {
        "pth": {"__editable__.bad-1.0.pth": f"{source}\r\n".encode("utf-8-sig")},
        "finder": {"__editable___bad_finder.py": mapping.encode()},
        "none": {},
    }
    origin = {"dir_info": {"editable": True}, "url": source.as_uri()}
    (site.add("bad", "1.0", hooks[hook]) / "direct_url.json").write_text(json.dumps(origin))
    assert found(site.prefix) == {"bad": ("fail", "no-code")}


def test_the_usual_python_is_the_active_one_then_the_projects_then_that_on_the_path(
    tmp_path, monkeypatch
):
    places = [Site(tmp_path / name) for name in ("active", ".venv", "other")]
    (places[2].prefix / "bin/python").chmod(0o755)
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("CONDA_PREFIX", raising=False)
    monkeypatch.delenv("PYTHONPATH", raising=False)
    monkeypatch.setenv("VIRTUAL_ENV", str(places[0].prefix))
    monkeypatch.setenv("PATH", str(places[2].prefix / "bin"))
    for at, each in enumerate(places):
        each.add(f"bad{at}", "1", BAD)
    assert list(found(None)) == ["bad0"]
    assert (
        list(found(None, python=".venv/bin/python")) == list(found(".venv/bin/python")) == ["bad1"]
    )
    monkeypatch.delenv("VIRTUAL_ENV")
    assert list(found(None)) == ["bad1"]
    monkeypatch.chdir(places[0].prefix)
    assert list(found(None)) == ["bad2"]
    monkeypatch.setenv("PATH", "")
    with pytest.raises(RequestError, match="no environment is active"):
        found(None)
    monkeypatch.setenv("VIRTUAL_ENV", str(tmp_path / "deleted"))
    with pytest.raises(NotFoundError, match="no longer exists"):
        found(None)


def test_the_first_of_two_builds_on_the_import_path_is_judged(tmp_path, monkeypatch):
    base = Site(tmp_path / "base")
    (base.prefix / "pyvenv.cfg").unlink()
    base.add("bad", "1", BAD)
    config = f"home = {base.prefix}/bin\ninclude-system-site-packages = true\n"
    python = Site(tmp_path / "env", config).prefix / "bin/python"
    monkeypatch.setenv("PYTHONUSERBASE", str(tmp_path / "user"))
    monkeypatch.delenv("PYTHONPATH", raising=False)
    assert found(python) == {"bad": ("fail", "no-code")}
    Site(tmp_path / "user").add("bad", "2", {"bad/_C.so": library(ALL)})
    assert found(python) == {"bad": ("ok", "native")}
    monkeypatch.setenv("PYTHONPATH", str(write(tmp_path / "mine", BAD)))
    assert found(python)[f"{tmp_path}/mine/bad"] == ("fail", "no-code")


def test_a_build_that_asks_for_gpu_libraries_only_elsewhere_is_for_the_cpu(site):
    requires = ['nvidia-cublas-cu12==12.8; platform_system == "Windows"']
    site.add("frame", "2.9.1", {"frame/libframe.so": library()}, requires=requires)
    assert found(site.prefix) == {"frame": ("fail", "cpu-build")}


def test_a_cpu_build_only_warns_beside_a_package_that_compiles_as_it_runs(site):
    site.add("search-cpu", "1", {"search/_C.so": library()})
    site.add("leftover", "1", {"leftover/ptxas": library()})
    assert found(site.prefix)["search-cpu"] == ("fail", "cpu-build")
    site.add("arrays", "1", {"arrays/_C.so": library(constants=b"libnvvm.so.4\0")})
    assert found(site.prefix)["search-cpu"] == ("warn", "cpu-build")


def conda_package(prefix, name, files, **fields):
    record = {"name": name, "version": "1", "build": "h0_0", "files": list(files)} | fields
    write(prefix, files | {f"conda-meta/{name}-1-0.json": json.dumps(record).encode()})


@pytest.mark.parametrize(("build", "status"), [("", "warn"), ("*cpu", "warn"), ("*cuda", "fail")])
def test_a_conda_package_needs_the_gpu_build_only_if_it_says_so(tmp_path, build, status):
    conda_package(tmp_path, "libarrow", {"lib/libarrow.so": library()}, build="h0_0_cpu")
    conda_package(tmp_path, "df", {"lib/libdf.so": library(ALL)}, depends=[f"libarrow * {build}"])
    assert found(tmp_path)["libarrow"] == (status, "cpu-build")


@pytest.mark.parametrize(
    ("recorded", "option"),
    [
        ("conda-forge", " --channel conda-forge"),
        (
            "https://me:secret@example.org/t/token/lab/linux-64",
            " --channel https://example.org/lab",
        ),
        ("<unknown>", ""),
    ],
)
def test_a_conda_command_keeps_the_channel(tmp_path, monkeypatch, recorded, option):
    monkeypatch.setenv("CONDA_EXE", "conda")
    rows = {"paths": [{"_path": "lib/libcudnn.so.9", "sha256": "0" * 64}]}
    fields = {"channel": recorded, "subdir": "linux-64", "paths_data": rows}
    conda_package(tmp_path, "libcudnn", {"lib/libcudnn_ops.so.9": library(ALL)}, **fields)
    own = {"lib/libsolver.so": library(ALL)}
    conda_package(tmp_path, "solver", own, channel="mine", depends=["libcudnn >=2"])
    gone, solver = (each.command for each in doctor(tmp_path, gpus="h100").gpus[0].packages)
    assert gone.endswith(f"--prefix {tmp_path}{option} --force-reinstall libcudnn=1=h0_0")
    assert solver.endswith(f"--prefix {tmp_path}{option} --channel mine 'libcudnn >=2'")
    monkeypatch.delenv("CONDA_EXE")
    monkeypatch.setenv("PATH", str(write(tmp_path / "tools", {"micromamba": b""})))
    (tmp_path / "tools/micromamba").chmod(0o755)
    assert doctor(tmp_path, gpus="h100").gpus[0].packages[0].command == (
        f"micromamba remove --prefix {tmp_path} --force libcudnn"
        f" && micromamba install --prefix {tmp_path}{option} libcudnn=1=h0_0"
    )


@pytest.mark.parametrize("make_link", [os.link, os.symlink])
def test_environments_that_share_their_files_are_each_judged(tmp_path, make_link):
    one = Site(tmp_path / "one")
    one.add("bad", "1", BAD)
    two = Site(tmp_path / "two")
    shutil.copytree(one.path, two.path, copy_function=make_link, dirs_exist_ok=True)
    for source in (tmp_path, [one.prefix, two.prefix]):
        rows = doctor(source, gpus="h100").gpus[0].packages
        assert [(each.name, each.files) for each in rows] == [
            ("bad", [str(each / "bad/_C.so")]) for each in (one, two)
        ]


def test_environments_on_one_base_both_get_its_packages(tmp_path):
    base = Site(tmp_path / "base")
    (base.prefix / "pyvenv.cfg").unlink()
    base.add("frame", "1", {"frame/libframe_cuda.so": library(ALL)})
    for name in ("one", "two"):
        config = f"home = {base.prefix}/bin\ninclude-system-site-packages = true\n"
        own = {"own/_C.so": library(ALL, needs=["libframe_cuda.so"])}
        Site(tmp_path / "tree" / name, config).add(name, "1", own, requires=["frame"])
    assert found(tmp_path / "tree") == dict.fromkeys(["frame", "one", "two"], ("ok", "native"))


@pytest.mark.parametrize("inputs", [("base", "venv"), ("venv", "base"), ("venv", ".")])
def test_a_base_that_is_named_too_keeps_its_packages(tmp_path, monkeypatch, inputs):
    base = Site(tmp_path / "base")
    base.add("frame", "1", {"frame/libframe_cuda.so": library(ALL)})
    config = f"home = {base.prefix}/bin\ninclude-system-site-packages = true\n"
    own = {"own/_C.so": library(ALL, needs=["libframe_cuda.so"])}
    Site(tmp_path / "venv", config).add("own", "1", own, requires=["frame"])
    monkeypatch.chdir(tmp_path)
    rows = doctor(inputs, gpus="h100").gpus[0].packages
    assert sorted((each.name, each.status) for each in rows) == [("frame", "ok"), ("own", "ok")]


@pytest.mark.parametrize("first", range(3))
def test_the_cache_of_uv_in_an_image_is_no_environment(first):
    site, cache = f"app/.venv/{SITE}", "root/.cache/uv"
    code = library(ALL)
    record = f"own/_C.so,,{len(code)}\n".encode()
    names = [f"{site}/own/_C.so", f"{cache}/archive-v0/x/own/_C.so", f"{cache}/files-v0/77/62e0"]
    stored = names.pop(first)
    files = {
        "app/.venv/pyvenv.cfg": b"version = 3.12.1",
        f"{site}/own-1.dist-info/RECORD": record,
        f"{cache}/archive-v0/x/own-1.dist-info/RECORD": record,
        stored: code,
        **dict.fromkeys(names, archives.Hardlink(stored)),
    }
    image = archives.tar(archives.oci_files([archives.tar(files)]))
    [row] = doctor(image, gpus="h100").gpus[0].packages
    [path] = row.files
    assert (row.name, row.status) == ("own", "ok")
    assert path.endswith(f"{site}/own/_C.so")


def test_a_failure_is_not_put_under_a_namesake_in_another_environment(tmp_path):
    for name in ("one", "two"):
        site = Site(tmp_path / name)
        site.add("frame", "1", {"frame/libframe_cuda.so": library(ALL)})
        own = {"own/_C.so": library(ALL, needs=["libframe_cuda.so"])}
        site.add(f"own-{name}", "1", own, requires=["frame"])
    (site / "frame/libframe_cuda.so").unlink()
    page = run("doctor", tmp_path, "--gpu=h100").stdout
    assert "own-two" in page
    assert "own-two" not in page.partition("\nok")[2]


@pytest.mark.parametrize("moved", ["bad", "bad/_C.so"])
def test_a_package_keeps_what_was_moved_away_and_linked(site, tmp_path, moved):
    site.add("bad", "1", BAD)
    (site / moved).symlink_to((site / moved).rename(tmp_path / "elsewhere"))
    assert found(site.prefix) == {"bad": ("fail", "no-code")}


def test_metadata_inside_a_package_makes_no_environment(site, tmp_path):
    files = {"own/_C.so": library(ALL, needs=["libcublas.so.99"]), "own/x-1.dist-info/RECORD": b""}
    site.add("own", "1", files)
    for source in (site.prefix, shutil.copytree(site.path, tmp_path / "target")):
        assert found(source) == {"own": ("fail", "missing-library")}


def test_the_python_is_that_of_the_interpreter_whatever_the_folders_are_called(tmp_path):
    site = Site(tmp_path / "python3.9/env")
    site.add("own", "1", {"own/_C.cpython-312-x86_64-linux-gnu.so": library(ALL)})
    assert found(site.prefix) == found(site.path) == {"own": ("ok", "native")}
    python = site.prefix / "bin/python"
    python.symlink_to(python.rename(tmp_path / "python3.13"))
    assert found(site.prefix) == {"own": ("fail", "damaged")}


def test_a_pin_with_a_suffix_conflicts_with_no_open_requirement(site):
    site.add("frame", "1", {"frame/_C.so": library(ALL)})
    site.add("own", "1", {"own/_C.so": library(ALL)}, requires=["frame==2.0.post1"])
    site.add("other", "1", {}, requires=["frame"])
    first = doctor(site.prefix, gpus="h100").gpus[0].packages[0]
    assert first.command.endswith(" install frame==2.0.post1")


def test_a_name_from_the_input_stays_text_in_a_command(site):
    site.add("frame", "1;id", {"frame/libframe_cuda.so": library(ALL)})
    (site / "frame/libframe_cuda.so").unlink()
    (row,) = doctor(site.prefix, gpus="h100").gpus[0].packages
    assert (row.code, row.command) == ("damaged", None)


@pytest.fixture
def cached(site, tmp_path, monkeypatch):
    monkeypatch.setenv("GPUOBJ_CACHE_DIR", str(tmp_path / "cache"))
    site.add("bad", "1", BAD)
    time.sleep(0.05)  # A file that was written just now is not kept.
    return tmp_path / "cache"


def test_the_second_answer_reads_no_file_and_is_the_same(site, cached):
    read = [], []
    first, second = (doctor(site.prefix, gpus="h100", progress=each.append) for each in read)
    assert (first == second, bool(read[0]), read[1]) == (True, True, [])


def test_a_changed_file_is_never_answered_from_the_cache(site, cached):
    assert found(site.prefix, "t4")["bad"][0] == "fail"
    path = site / "bad/_C.so"
    before = path.stat()
    path.write_bytes(library(kernels(20, "sm_75", "sm_86")))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert (path.stat().st_size, found(site.prefix, "t4")["bad"][0]) == (before.st_size, "ok")


def test_a_cache_that_is_damaged_or_cannot_be_written_changes_no_answer(site, cached, monkeypatch):
    expected = doctor(site.prefix, gpus="h100", cache=False)
    assert not cached.exists()
    assert doctor(site.prefix, gpus="h100") == expected
    (entry,) = cached.iterdir()
    entry.write_bytes(entry.read_bytes().replace(b"sm_86", b"sm_90"))
    assert doctor(site.prefix, gpus="h100") == expected
    monkeypatch.setenv("GPUOBJ_CACHE_DIR", str(entry))
    assert doctor(site.prefix, gpus="h100") == expected


def test_the_cache_is_bounded_and_cleared_and_no_gate_uses_it(site, cached, monkeypatch):
    run("check", site.prefix, "--gpu=h100")
    run("doctor", site.prefix, "--gpu=h100", "--no-cache")
    assert not cached.exists()
    found(site.prefix)
    (entry,) = cached.iterdir()
    monkeypatch.setattr(cache, "MOST_BYTES", entry.stat().st_size * 3 // 2)
    found(site.prefix, "b200")
    assert len(list(cached.iterdir())) == 1
    write(cached, {"mine.txt": b"not its own"})
    assert run("cache", "clear").status == 0
    assert [each.name for each in cached.iterdir()] == ["mine.txt"]


@pytest.mark.parametrize(("version", "status"), [("8.9", "warn"), ("9.8", "ok")])
def test_an_extra_whose_packages_are_all_here_states_requirements(site, version, status):
    names = ["nvidia-cublas-cu12", "nvidia-cufft-cu12", "nvidia-cudnn-cu12"]
    for name in names:
        site.add(name, version, {})
    requires = [f'{name}>=9; extra == "with-cuda"' for name in names]
    site.add("plugin", "1", {"plugin/_C.so": library(ALL)}, requires=requires)
    assert found(site.prefix)["plugin"][0] == status
