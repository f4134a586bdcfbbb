"""Environments that do not load. The system's loader confirms each one."""

import json
import os
import random
import shutil
import subprocess
import sys
import venv
from pathlib import Path

import pytest

from gpuobj import build_index, doctor
from tests import fixtures
from tests.builders import archives
from tests.command import run
from tests.doctor.sites import ALL, Site, kernels, link, load_error
from tests.oracles import tool
from tests.trees import write

pytestmark = pytest.mark.oracle
NCCL, FRAME = "nvidia/nccl/lib/libnccl.so.2", "frame/lib/libframe_cuda.so"
FEW = kernels(1, "sm_75", "sm_80", "sm_90")


def calling(own, other):
    return f"int {other}(void); int {own}(void) {{ return {other}(); }}"


@pytest.fixture
def site(tmp_path):
    site = Site(tmp_path / "env")
    site.install("pip", "25.0")
    link(site / NCCL, "int ncclCommResume(void) { return 0; }", code=ALL)
    site.install("nvidia-nccl-cu13", "2.30.7", NCCL)
    runpath = "-Wl,--enable-new-dtags,-rpath,$ORIGIN/../../nvidia/nccl/lib"
    link(site / FRAME, calling("new_name", "ncclCommResume"), site / NCCL, runpath, code=ALL)
    site.install("frame", "2.14.1", FRAME, requires=["nvidia-nccl-cu13==2.30.7"])
    return site


def extension(site, name, function, requirement="frame"):
    path = f"{name}/_C.so"
    rpath = "-Wl,-rpath,$ORIGIN/../frame/lib"
    link(site / path, calling("f", function), site / FRAME, rpath, code=FEW)
    site.install(name, "1.0", path, requires=[requirement])
    return site / path


def diagnosed(prefix, gpu="h100"):
    return {each.name: each for each in doctor(prefix, gpus=gpu, jobs=1).gpus[0].packages}


def pip(site, words):
    return f"{site.prefix}/bin/python -m pip {words}"


def test_a_healthy_environment_passes(site):
    assert load_error(extension(site, "audio", "new_name")) is None
    assert [each.status for each in diagnosed(site.prefix).values()] == ["ok"] * 3


def test_an_extension_for_another_release_fails(site):
    assert "old_name" in load_error(extension(site, "audio", "old_name"))
    audio = diagnosed(site.prefix)["audio"]
    assert (audio.status, audio.code, audio.command) == ("fail", "missing-symbol", None)
    assert "old_name, which frame 2.14.1 lacks" in audio.reason


def test_a_pin_is_met_unless_that_breaks_another(site):
    extension(site, "audio", "old_name", "frame==2.9.1")
    audio = diagnosed(site.prefix)["audio"]
    assert [each.code for each in audio.findings] == ["missing-symbol", "version"]
    assert audio.command == pip(site, "install frame==2.9.1")
    extension(site, "vision", "new_name", "frame==2.14.1")
    audio = diagnosed(site.prefix)["audio"]
    assert (audio.command, "accepts frame 2.14.1" in audio.remedy) == (None, True)


def test_a_file_that_another_package_replaced_is_the_one_cause(site):
    link(site / NCCL, code=FEW)
    site.install("nvidia-nccl-cu12", "2.21.5", NCCL)
    assert "ncclCommResume" in load_error(site / FRAME)
    rows = diagnosed(site.prefix)
    victim, frame = rows["nvidia-nccl-cu13"], rows["frame"]
    assert (victim.status, victim.code) == ("fail", "overwritten")
    assert (frame.status, frame.caused_by) == ("fail", victim.name)
    again = pip(site, "install --force-reinstall --no-deps nvidia-nccl-cu13==2.30.7")
    assert victim.command == f"{pip(site, 'uninstall -y nvidia-nccl-cu12')} && {again}"
    assert run("doctor", site.prefix, "--gpu=h100").stdout.count("Remedy") == 1


@pytest.mark.parametrize("size", [None, 0, 6000])
def test_a_file_that_is_gone_or_cut_short_is_installed_again(site, size):
    data = (site / NCCL).read_bytes()
    (site / NCCL).unlink()
    if size is not None:
        (site / NCCL).write_bytes(data[:size])
    assert load_error(site / FRAME)
    rows = diagnosed(site.prefix)
    assert (rows["nvidia-nccl-cu13"].code, rows["frame"].status) == ("damaged", "fail")
    assert rows["frame"].command.endswith("--no-deps nvidia-nccl-cu13==2.30.7")


def test_a_file_that_was_only_changed_warns(site):
    (site / NCCL).write_bytes((site / NCCL).read_bytes() + bytes(8))
    assert load_error(site / FRAME) is None
    assert [each.status for each in diagnosed(site.prefix).values()] == ["warn", "ok"]


def test_a_folder_in_the_variable_is_named(site, tmp_path, monkeypatch):
    folder = link(tmp_path / "module/libnccl.so.2", code=FEW).parent
    assert load_error(site / FRAME, LD_LIBRARY_PATH=str(folder))
    monkeypatch.setenv("LD_LIBRARY_PATH", f"{folder}:/opt/other")
    frame = diagnosed(site.prefix)["frame"]
    assert (frame.status, str(folder) in frame.reason) == ("fail", True)
    assert frame.command == "export LD_LIBRARY_PATH=/opt/other"


@pytest.mark.parametrize("version", ["2.14.1+cpu", "2.14.1"])
def test_a_cpu_build_is_known_by_its_version_or_by_its_dependant(site, version):
    vision = extension(site, "vision", "new_name")
    for each in ("frame", "frame-2.14.1.dist-info", "nvidia", "nvidia_nccl_cu13-2.30.7.dist-info"):
        shutil.rmtree(site / each)
    link(site / "frame/lib/libframe_cpu.so")
    site.install("frame", version, "frame/lib/libframe_cpu.so")
    assert "libframe_cuda.so" in load_error(vision)
    frame, vision = diagnosed(site.prefix).values()
    assert (frame.status, frame.code, vision.caused_by) == ("fail", "cpu-build", "frame")


def test_a_cpu_build_that_nothing_needs_on_the_gpu_only_warns(site):
    link(site / "search/_C.so")
    site.install("search-cpu", "1.0", "search/_C.so")
    row = diagnosed(site.prefix)["search-cpu"]
    assert (row.status, row.code) == ("warn", "cpu-build")


def test_the_cpu_package_replaces_a_file_of_the_gpu_one(tmp_path):
    site = Site(tmp_path)
    link(site / "ort/provider_cuda.so", code=ALL)
    link(site / "ort/state.so", "int has_cuda = 1;")
    site.install("ort-gpu", "1.20.2", "ort/provider_cuda.so", "ort/state.so", installer="uv")
    link(site / "ort/state.so", "int has_cuda = 2;")
    site.install("ort", "1.20.1", "ort/state.so", installer="uv")
    (row,) = diagnosed(tmp_path).values()
    assert (row.name, row.status, row.code) == ("ort-gpu", "fail", "overwritten")
    assert row.command.startswith(f"uv pip uninstall --python {tmp_path}/bin/python ort && uv pip")


def test_a_library_that_is_opened_by_name_must_be_there(site):
    link(site / "nvidia/libcublas.so.13", code=ALL)
    site.install("nvidia-cublas", "13.1.0", "nvidia/libcublas.so.13")
    for major, status in ((12, "warn"), (13, "ok")):
        link(site / "speech/_C.so", f'const char *name = "libcublas.so.{major}";', code=ALL)
        site.install("speech", "4.0", "speech/_C.so")
        assert diagnosed(site.prefix)["speech"].status == status


def test_an_optional_part_that_does_not_load_warns(site):
    absent = link(site.prefix.parent / "libnvinfer.so.10")
    assert load_error(link(site / "frame/lib/libframe_engine.so", "", absent))
    site.install("frame", "2.14.1", FRAME, "frame/lib/libframe_engine.so")
    frame = diagnosed(site.prefix)["frame"]
    assert (frame.status, frame.code) == ("warn", "missing-library")


def test_condas_requirements_count_under_its_own_names(tmp_path):
    cudnn = link(tmp_path / "lib/libcudnn.so.9", code=ALL)
    link(tmp_path / "lib/libsolver.so", "", cudnn, "-Wl,-rpath,$ORIGIN", code=ALL)
    records = [
        {"name": "libcudnn", "version": "9.10.1.4", "files": ["lib/libcudnn.so.9"]},
        {"name": "solver.cpp", "version": "0.7", "files": ["lib/libsolver.so"]},
    ]
    records[1]["depends"] = ["libcudnn >=9.13.1,<10"]
    write(tmp_path, {f"conda-meta/{e['name']}-1-0.json": json.dumps(e).encode() for e in records})
    solver = diagnosed(tmp_path)["solver.cpp"]
    assert (solver.status, solver.code) == ("warn", "version")
    assert solver.command.endswith(f" install --prefix {tmp_path} 'libcudnn >=9.13.1,<10'")


@pytest.mark.parametrize(("other", "status"), [("compute_90", "warn"), ("sm_120", "ok")])
def test_a_kernel_that_two_libraries_export(tmp_path, other, status):
    for name, target in (("libone.so", "sm_120a"), ("libtwo.so", other)):
        link(tmp_path / name, "void _Z1k0(void) {}", code=kernels(1, target, prefix="_Z1k"))
    assert [each.status for each in diagnosed(tmp_path, "rtx5090").values()] == [status]


def test_an_entry_that_does_not_load_warns_beside_one_that_does(site, tmp_path):
    mpi = link(tmp_path / "libmpi.so.40")
    link(site / "own/_aux.so", code=FEW)
    assert load_error(link(site / "own/_C.so", "", mpi, code=ALL))
    site.install("own", "1", "own/_aux.so", "own/_C.so")
    site.add("unrelated", "1", {"unrelated/tests/libmpi.so.40": mpi.read_bytes()})
    own = diagnosed(site.prefix)["own"]
    assert (own.status, own.code) == ("warn", "missing-library")


def test_an_extension_whose_only_library_is_gone_fails(site):
    extension(site, "audio", "new_name").unlink()
    assert diagnosed(site.prefix)["audio"].code == "damaged"


def test_a_library_whose_link_is_lost_is_missing(site):
    (site / NCCL).rename(site / f"{NCCL}.30")
    site.install("nvidia-nccl-cu13", "2.30.7", f"{NCCL}.30")
    assert load_error(site / FRAME)
    assert diagnosed(site.prefix)["frame"].status == "fail"


def test_a_module_for_another_python_does_not_count(site):
    name = "own/_C.cpython-311-x86_64-linux-gnu.so"
    link(site / name, "void PyInit__C(void) {}", code=ALL)
    site.install("own", "1", name)
    assert "not for Python 3.12" in diagnosed(site.prefix)["own"].reason


def test_ranges_that_do_not_meet_give_no_command(site):
    site.add("old", "1", {}, requires=["nvidia-nccl-cu13<2.31"])
    site.install("frame", "2.14.1", FRAME, requires=["nvidia-nccl-cu13>=2.31"])
    frame = diagnosed(site.prefix)["frame"]
    assert (frame.code, frame.command) == ("version", None)


def real_environment(prefix):
    site = Site(prefix)
    venv.create(prefix, clear=True, symlinks=True)
    (site.path,) = prefix.glob("lib/python*/site-packages")
    return site


def imports(site, statement):
    command = [site.prefix / "bin/python", "-I", "-c", statement]
    return subprocess.run(command, capture_output=True).returncode == 0


def test_an_environment_below_another_is_judged_as_its_python_sees_it(site, tmp_path):
    inner, source = real_environment(site.prefix / "tools/inner"), tmp_path / "source"
    write(source, {"own/__init__.py": b"import ctypes; ctypes.CDLL(__path__[0] + '/_C.so')"})
    origin = {"dir_info": {"editable": True}, "url": source.as_uri()}
    hook = {"own.pth": str(source).encode()}
    metadata = inner.add("own", "1", hook, requires=["nvidia-nccl-cu13"])
    (metadata / "direct_url.json").write_text(json.dumps(origin))
    for needs, status in (([], "warn"), ([site / NCCL], "fail")):
        link(source / "own/_C.so", "", *needs, code=FEW)
        assert imports(inner, "import own") == (status != "fail")
        own = diagnosed(site.prefix)["own"]
        assert (own.status, own) == (status, diagnosed(inner.prefix)["own"])
        assert own.command == f"pip --python {inner.prefix}/bin/python install nvidia-nccl-cu13"


@pytest.mark.parametrize("version", ["3.5", f"3.{sys.version_info.minor}"])
def test_a_python_library_must_be_found_unless_the_interpreter_has_it(tmp_path, version):
    site = real_environment(tmp_path / "env")
    needed = link(tmp_path / f"libpython{version}.so.1.0")
    module = link(site / "own/_C.so", "void PyInit__C(void) {}", needed, code=FEW)
    site.install("own", "1", "own/_C.so")
    loads = imports(site, f"import ctypes; ctypes.CDLL({str(module)!r})")
    assert diagnosed(site.prefix)["own"].status == ("ok" if loads else "fail")


def test_a_module_that_finds_the_library_of_another_python_warns(site):
    needed = link(site.prefix.parent / "libpython3.5.so.1.0")
    flags = needed, f"-Wl,-rpath,{needed.parent}"
    assert not load_error(link(site / "own/_C.so", "void PyInit__C(void) {}", *flags, code=FEW))
    site.install("own", "1", "own/_C.so")
    own = diagnosed(site.prefix)["own"]
    assert (own.status, own.remedy) == ("warn", "install a build of own for Python 3.12")


@pytest.mark.parametrize(("tags", "status"), [("disable", "ok"), ("enable", "fail")])
def test_the_search_path_of_the_interpreter_counts(tmp_path, tags, status):
    site, needed = Site(tmp_path / "env"), link(tmp_path / "base/lib/libextra.so.1")
    module = link(site / "own/_C.so", "", needed, code=FEW)
    site.install("own", "1", "own/_C.so")
    source = b"void *dlopen(); int main(int n, char **words) { return !dlopen(words[1], 2); }"
    program, python = tmp_path / "base/python", site.prefix / "bin/python"
    flags = f"-Wl,--{tags}-new-dtags,-rpath,$ORIGIN/lib", "-ldl", "-o", program
    subprocess.run([tool("gcc"), "-std=gnu99", "-xc", "-", *flags], input=source, check=True)
    python.unlink()
    python.symlink_to(program)
    assert subprocess.run([python, module]).returncode == (status == "fail")
    assert diagnosed(site.prefix)["own"].status == status


def test_a_library_that_only_another_package_would_load_is_named(site):
    module = link(site / "own/_C.so", "", site / NCCL, code=FEW)
    site.install("own", "1", "own/_C.so")
    own, folder = diagnosed(site.prefix)["own"], str((site / NCCL).parent)
    assert load_error(module)
    assert (own.status, own.command) == ("warn", f"export LD_LIBRARY_PATH={folder}")
    assert load_error(module, LD_LIBRARY_PATH=folder) is None
    site.install("own", "1", "own/_C.so", requires=["frame"])
    assert diagnosed(site.prefix)["own"].status == "ok"


def test_the_command_for_the_example_mends_it(tmp_path):
    pytest.importorskip("pip")
    folder = shutil.copytree(fixtures.EXAMPLE.parent / "environment", tmp_path / "example")
    stub = link(tmp_path / "libnvshmem_host.so.3", "void nvshmem_info_get_name(void) {}")
    texts = {
        "METADATA": b"Metadata-Version: 2.1\nName: nvidia-nvshmem-cu13\nVersion: 3\n",
        "WHEEL": b"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        "RECORD": b"",
    }
    files = {f"nvidia_nvshmem_cu13-3.dist-info/{name}": text for name, text in texts.items()}
    wheel = archives.zip_archive(files | {f"nvidia/nvshmem/lib/{stub.name}": stub.read_bytes()})
    write(tmp_path, {"nvidia_nvshmem_cu13-3-py3-none-any.whl": wheel})
    assert load_error(folder / "example_kernels/libkernels.so")
    offline = {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(tmp_path)}
    variables = os.environ | offline | {"PATH": str(Path(sys.executable).parent)}
    command = diagnosed(folder)["example-kernels"].command
    subprocess.run(command, shell=True, env=variables, check=True, capture_output=True)
    assert load_error(folder / "example_kernels/libkernels.so") is None
    assert diagnosed(folder)["example-kernels"].status == "ok"


def generate(folder, chance):
    """An entry library over a few others, each of which may lie anywhere and be another build."""
    site, count = Site(folder / "env"), chance.randint(1, 4)
    places = [folder / name for name in ("a", "b", "c")]
    linked, version = {}, folder / "version"

    def build(path, at, *, functions, version_name, needs, code=b""):
        flags = [linked[each] for each in needs]
        if version_name:
            version.write_text(f"{version_name} {{ global: *; }};")
            flags.append(f"-Wl,--version-script={version}")
        up = "/".join([".."] * len(path.parent.relative_to(folder).parts))
        for place in chance.sample(places, chance.choice([0, 2, 3, 3, 3, 3])):
            spelled = chance.choice([str(place), f"$ORIGIN/{up}/{place.name}"])
            flags.append(f"-Wl,-rpath,{spelled}")
        flags.append(f"-Wl,--{chance.choice(['enable', 'disable'])}-new-dtags")
        calls = [f"part_{each}_{chance.randint(0, 1)}" for each in needs]
        weak = "__attribute__((weak)) " * (chance.random() < 0.1)
        source = "".join(f"{weak}int {each}(void);" for each in calls)
        body = "+".join(["0", *(f"{each}()" for each in calls)])
        source += "".join(f"int part_{at}_{n}(void) {{ return {body}; }}" for n in functions)
        return link(path, source, *flags, code=code)

    for at in range(count):
        name, version_name = f"libpart{at}.so.1", chance.choice([None, "V1"])
        needs = [each for each in range(at) if chance.random() < 0.5]
        usual = {"functions": (0, 1), "version_name": version_name, "needs": needs}
        linked[at] = build(folder / "build" / name, at, **usual)
        for place in chance.sample(places, chance.choice([0, *[1] * 12, *[2] * 5])):
            other = chance.choice([{"functions": (0,)}, {"version_name": "V0"}, *[{}] * 9])
            build(place / name, at, **usual | other)
    needs = sorted({count - 1, chance.randrange(count)})
    entry = build(
        site / "own/_C.so", count, functions=(0,), version_name=None, needs=needs, code=FEW
    )
    site.install("own", "1.0", "own/_C.so")
    return site.prefix, entry, ":".join(map(str, chance.sample(places, chance.randint(0, 2))))


@pytest.mark.parametrize("batch", range(4))
def test_generated_environments_agree_with_the_loader(tmp_path, monkeypatch, batch):
    errors = []
    for seed in range(60 * batch, 60 * (batch + 1)):
        prefix, entry, variable = generate(tmp_path / str(seed), random.Random(seed))
        errors.append(load_error(entry, LD_LIBRARY_PATH=variable))
        with monkeypatch.context() as patch:
            patch.setenv("LD_LIBRARY_PATH", variable)
            (row,) = diagnosed(prefix).values()
        assert row.status == ("fail" if errors[-1] else "ok"), (seed, errors[-1], row.reason)
    assert 10 <= errors.count(None) <= 50


def saved_as(form, tree):
    saved = tree.with_name(form)
    if form == "index":
        build_index(tree.name, saved)
    elif form == "squashfs":
        subprocess.run([tool("mksquashfs"), tree, saved, "-quiet"], check=True)
    else:
        subprocess.run([tool("tar"), "--sort=name", "-cf", saved, tree.name], check=True)
    if form == "image":
        saved.write_bytes(archives.tar(archives.oci_files([saved.read_bytes()])))
    if form == "indexed tar":
        build_index(saved, saved := tree.with_name("index"))
    return saved


@pytest.mark.parametrize("form", ["tar", "image", "squashfs", "index", "indexed tar"])
def test_a_file_counts_in_each_environment_that_links_it(site, tmp_path, monkeypatch, form):
    monkeypatch.chdir(tmp_path)
    other = Site(tmp_path / "tree/other")
    shutil.copytree(site.path, other.path, copy_function=os.link, dirs_exist_ok=True)
    site.prefix.rename(tmp_path / "tree/first")
    assert load_error(extension(other, "audio", "new_name")) is None
    assert "old_name" in load_error(extension(other, "video", "old_name"))
    saved = saved_as(form, tmp_path / "tree")
    monkeypatch.chdir(other.prefix)
    rows = doctor(saved, gpus="h100", jobs=1).gpus[0].packages
    assert sorted((each.name, each.code) for each in rows) == [
        ("audio", "native"),
        *[("frame", "native")] * 2,
        *[("nvidia-nccl-cu13", "native")] * 2,
        ("video", "missing-symbol"),
    ]
