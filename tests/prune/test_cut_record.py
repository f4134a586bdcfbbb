"""`prune` records the cut, and `check` and `doctor` tell of it."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

import gpuobj
from gpuobj import prune
from tests import trees
from tests.builders import amd, archives, linked
from tests.builders import nvidia as nv
from tests.command import run
from tests.prune import samples
from tests.prune.samples import WHEEL_NAME, bundle, fatbin
from tests.prune.test_outputs import files_in

LIST = "sample-1.0.dist-info/gpuobj-pruned.json"
STORED = Path(__file__).parents[1] / "stored" / "cut-list-1.json"
# Once sm_80 is gone from the second, it looks like code that only newer GPUs need.
FATBINS = [fatbin("sm_80", name="common"), fatbin("sm_80", "sm_86", name="tuned", size=20_000)]
HOSTS = {
    "lib.so": samples.library(*FATBINS),
    "zeroed.so": samples.library(*FATBINS, appended=b"data"),
    "lib.dll": linked.dll(FATBINS),
    "k.fatbin": b"".join(FATBINS),
    "lib.a": archives.ar({"a.fatbin": b"".join(FATBINS)}),
}
FAILED = ("fail", "sample 1.0 was pruned for the RTX 3090, and lacks kernels for sm_80")


def diagnosis(path, gpu="a100"):
    (row,) = gpuobj.doctor(path, gpus=gpu, jobs=1).gpus[0].packages
    return row.status, row.reason


def pruned_package(folder, name="lib.dll", data=None, **request):
    trees.write(folder, samples.package({f"sample/{name}": data or HOSTS[name]}))
    prune(folder, in_place=True, jobs=1, **(request or {"gpus": "rtx3090"}))
    return folder


@pytest.mark.parametrize("name", HOSTS)
def test_doctor_fails_a_gpu_that_lost_kernels(tmp_path, name):
    trees.write(tmp_path, samples.package({f"sample/{name}": HOSTS[name]}))
    assert run("prune", tmp_path, "--gpu", "rtx3090", "--in-place").status == 0
    result = run("doctor", tmp_path, "--gpu", "a100")
    assert (result.status, "install the original sample again" in result.stdout) == (1, True)
    assert diagnosis(tmp_path) == FAILED
    assert {diagnosis(tmp_path, gpu)[0] for gpu in ("rtx3090", "rtx4090")} == {"ok"}
    before = files_in(tmp_path)
    prune(tmp_path, in_place=True, gpus="rtx3090", jobs=1)
    assert files_in(tmp_path) == before


@pytest.mark.parametrize("name", ["lib.so", "lib.dll"])
def test_a_copy_a_wheel_an_image_and_an_index(tmp_path, name):
    files = samples.package({f"sample/{name}": HOSTS[name]})
    trees.write(tmp_path, {WHEEL_NAME: archives.zip_archive(files)})
    prune(tmp_path / WHEEL_NAME, f"{tmp_path}/wheels/", gpus="rtx3090", jobs=1)
    prune(trees.write(tmp_path / "site", files), tmp_path / "copy", gpus="rtx3090", jobs=1)
    layer = archives.tar({f"opt/{k}": data for k, data in files_in(tmp_path / "copy").items()})
    trees.write(tmp_path, {"image.tar": archives.tar(archives.oci_files([layer]))})
    for number, path in enumerate(("wheels", "copy", "image.tar")):
        gpuobj.build_index(tmp_path / path, tmp_path / f"index{number}", jobs=1)
        assert diagnosis(tmp_path / path) == diagnosis(tmp_path / f"index{number}") == FAILED


def test_pip_installs_and_removes_the_list(tmp_path):
    wheel = samples.wheel({"sample-1.0.data/platlib/sample/lib.dll": HOSTS["lib.dll"]})
    trees.write(tmp_path, {WHEEL_NAME: wheel})
    prune(tmp_path / WHEEL_NAME, in_place=True, gpus="rtx3090", jobs=1)
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "env"], check=True)
    before = files_in(tmp_path / "env").keys()
    pip = [sys.executable, "-m", "pip", "-q", "--python", tmp_path / "env"]
    subprocess.run([*pip, "install", "--no-index", tmp_path / WHEEL_NAME], check=True)
    assert diagnosis(tmp_path / "env") == FAILED
    subprocess.run([*pip, "uninstall", "-y", "sample"], check=True)
    assert files_in(tmp_path / "env").keys() == before


def test_a_conda_package(tmp_path):
    record = {"name": "sample", "version": "1.0", "files": ["lib/lib.dll"]}
    path = "conda-meta/sample-1.0-0.json"
    trees.write(tmp_path, {"lib/lib.dll": HOSTS["lib.dll"], path: json.dumps(record).encode()})
    prune(tmp_path, in_place=True, gpus="rtx3090", jobs=1)
    assert diagnosis(tmp_path) == FAILED
    assert {path, *json.loads((tmp_path / path).read_bytes())["files"]} == files_in(tmp_path).keys()


def test_a_library_carries_its_own_record(cut, tmp_path):
    cut(HOSTS["lib.so"], gpus="rtx3090")
    assert diagnosis(tmp_path / "out")[0] == "fail"
    (verdict,) = gpuobj.check(tmp_path / "out", gpus="a100").verdicts
    assert verdict.verdict == "partial"
    assert verdict.reason.endswith("; the file was pruned for the RTX 3090")
    assert verdict.remedies == [
        "install the original again, in place of what was pruned for the RTX 3090"
    ]
    (verdict,) = gpuobj.check(tmp_path / "out", gpus="t4").verdicts
    assert "pruned" not in f"{verdict.reason} {verdict.remedies}"


@pytest.mark.parametrize("name", ["lib.so", "zeroed.so"])
def test_a_file_that_was_put_back_is_not_called_pruned(tmp_path, name):
    (pruned_package(tmp_path, name) / "sample" / name).write_bytes(HOSTS[name])
    assert diagnosis(tmp_path)[0] != "fail"
    assert "pruned" not in str(diagnosis(tmp_path))


@pytest.mark.parametrize("host", [samples.library, lambda each: linked.dll([each])])
@pytest.mark.parametrize("is_wheel", [False, True])
def test_cuts_add_up(tmp_path, host, is_wheel):
    data = host(fatbin("sm_75", "sm_80", "sm_90", size=20_000))
    files = {WHEEL_NAME: samples.wheel({"a": data})} if is_wheel else samples.package({"a": data})
    prune(trees.write(tmp_path, files), in_place=True, drop="sm_75", jobs=1)
    prune(tmp_path, in_place=True, gpus="h100", jobs=1)
    for gpu in ("t4", "a100"):
        assert "was pruned of sm_75, then for the H100, and lacks" in diagnosis(tmp_path, gpu)[1]


def test_a_library_adds_to_its_own_record(cut, tmp_path):
    first = cut(samples.library(fatbin("sm_75", "sm_80", "sm_90", size=20_000)), drop="sm_75")[1]
    assert cut(first, gpus="h100")[1].count(b'"format_version"') == 1
    assert "pruned of sm_75, then for the H100" in diagnosis(tmp_path / "out", "t4")[1]


def test_kept_ptx_and_gpus_that_are_not_in_the_catalogue(tmp_path):
    data = linked.dll([fatbin("sm_80", "sm_90", "compute_80")])
    kept = pruned_package(tmp_path / "kept", data=data, gpus="a100", keep_ptx=True)
    gone = pruned_package(tmp_path / "gone", data=data, gpus="a100")
    for gpu in ("h100", "sm_150"):
        assert diagnosis(kept, gpu)[0] == "ok"
        assert "was pruned for the A100" in diagnosis(gone, gpu)[1]


def test_a_lost_mode(tmp_path):
    data = linked.dll(hip=[bundle("gfx90a:xnack+", "gfx90a:xnack-")])
    pruned_package(tmp_path, data=data, drop="gfx90a:xnack+")
    assert "was pruned of gfx90a:xnack+" in diagnosis(tmp_path, "gfx90a:xnack+")[1]
    assert {diagnosis(tmp_path, gpu)[0] for gpu in ("gfx90a", "gfx90a:xnack-")} == {"ok"}


@pytest.mark.parametrize("text", [b"", b"\xff\0", b"[" * 9999, b'{"format_version": 2}'], ids=len)
def test_a_list_that_cannot_be_read(tmp_path, text):
    (pruned_package(tmp_path) / LIST).write_bytes(text)
    found = [diagnosis(tmp_path, gpu) for gpu in ("a100", "rtx3090")]
    assert [status for status, _ in found] == ["fail", "warn"]
    assert all("record cannot be read" in reason for _, reason in found)


def test_a_section_that_cannot_be_read(cut, tmp_path):
    data = cut(HOSTS["lib.so"], gpus="rtx3090")[1]
    (tmp_path / "out").write_bytes(data.replace(b'"cuts":[', b'"cuts":\xff'))
    assert diagnosis(tmp_path / "out")[0] == "fail"


@pytest.mark.parametrize("command", ["check", "doctor"])
def test_its_words_stay_text(tmp_path, command):
    path = pruned_package(tmp_path) / LIST
    path.write_bytes(path.read_bytes().replace(b"the RTX", rb"\u001b[2J"))
    printed = run(command, tmp_path, "--gpu", "a100").stdout
    assert ("[2J" in printed, "\x1b" in printed) == (True, False)


def test_a_stored_list_still_opens(tmp_path):
    data = linked.dll([FATBINS[0], fatbin("sm_86", name="tuned")]).ljust(32_768, b"\0")
    trees.write(tmp_path, samples.package({"sample/lib.dll": data}))
    assert diagnosis(tmp_path)[0] == "ok"
    trees.write(tmp_path, {LIST: STORED.read_bytes()})
    assert diagnosis(tmp_path) == FAILED


def loose_code(*targets):
    return {f"sample/k/{n}_{t}.co": amd.code_object(target=t) for t in targets for n in "abc"}


LOOSE = loose_code("gfx942", "gfx90a", "gfx1201")
DELETED = ("fail", "sample 1.0 was pruned for the MI300X, and lacks kernels for gfx90a")
ORIGINAL = ["install the original again, in place of what was pruned for the MI300X"]
REQUEST = {"gpus": "mi300x", "loose": True, "jobs": 1}


def test_deleted_files_in_a_wheel_a_copy_in_place_an_image_and_an_index(tmp_path):
    trees.write(tmp_path, {WHEEL_NAME: samples.wheel(LOOSE)})
    site = trees.write(tmp_path / "site", samples.package(LOOSE))
    assert diagnosis(site, "mi250x")[0] == "ok"
    prune(tmp_path / WHEEL_NAME, f"{tmp_path}/wheels/", **REQUEST)
    prune(site, tmp_path / "copy", **REQUEST)
    prune(site, in_place=True, **REQUEST)
    layer = archives.tar({f"opt/{name}": data for name, data in files_in(site).items()})
    trees.write(tmp_path, {"image.tar": archives.tar(archives.oci_files([layer]))})
    gpuobj.build_index(site, tmp_path / "index", jobs=1)
    for name in ("wheels", "copy", "site", "image.tar", "index"):
        assert diagnosis(tmp_path / name, "mi250x") == DELETED
        assert diagnosis(tmp_path / name, "mi300x")[0] == "ok"
        lost, never = gpuobj.check(tmp_path / name, gpus="mi250x,mi100", jobs=1).verdicts
        assert (lost.verdict, lost.remedies) == ("no", ORIGINAL)
        assert lost.reason.endswith("was pruned for the MI300X")
        assert "pruned" not in f"{never.reason} {never.remedies}"
    listed = [each["file"]["path"] for each in json.loads((site / LIST).read_bytes())["files"]]
    assert listed == ["sample/k/a_gfx1201.co", "sample/k/a_gfx90a.co"]


def test_deleted_files_that_were_put_back_are_not_missed(tmp_path):
    prune(trees.write(tmp_path, samples.package(LOOSE)), in_place=True, **REQUEST)
    listed = {LIST: (tmp_path / LIST).read_bytes()}
    trees.write(tmp_path, samples.package(loose_code("gfx942", "gfx90a") | listed))
    assert diagnosis(tmp_path, "mi250x")[0] == "ok"
    assert "was pruned for the MI300X" in diagnosis(tmp_path, "gfx1201")[1]


def test_a_deletion_that_leaves_no_code_for_the_vendor(tmp_path):
    files = LOOSE | {"sample/cuda/k_sm80.cubin": nv.cubin(sm=80)}
    prune(trees.write(tmp_path, samples.package(files)), in_place=True, **REQUEST)
    assert "was pruned for the MI300X" in diagnosis(tmp_path, "a100")[1]
    assert gpuobj.check(tmp_path, gpus="a100", jobs=1).verdicts[0].remedies == ORIGINAL


def test_a_deletion_that_leaves_no_code_in_the_package(tmp_path):
    trees.write(tmp_path, samples.package(loose_code("gfx90a")))
    prune(tmp_path, in_place=True, drop="gfx90a", loose=True, jobs=1)
    assert "sample 1.0 was pruned of gfx90a" in diagnosis(tmp_path, "mi250x")[1]
    assert gpuobj.doctor(tmp_path, gpus="mi300x", jobs=1).gpus[0].packages == []
