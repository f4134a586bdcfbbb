"""Openly licensed wheels, pruned for one GPU."""

import os
import shutil
import subprocess
import sys
import zipfile

import pytest

import gpuobj
from gpuobj import prune
from tests import oracles
from tests.corpus import packages
from tests.prune.loading import stored_sizes
from tests.prune.runtime import STAND_IN, registrations

pytestmark = pytest.mark.large

GPUS = {
    "torch": "sm_86",
    "torchvision": "sm_86",
    "ctranslate2": "sm_86",
    "onnxruntime-rocm": "mi300x",
}
SECTIONS = {"sm_86": ".nv_fatbin", "mi300x": ".hip_fatbin"}


def python(*arguments):
    subprocess.run([sys.executable, *map(str, arguments)], check=True)


def install(wheel, folder, name):
    package = packages.PACKAGES[name]
    options = [
        f"--python-version={package.python}",
        *(f"--platform={p}" for p in package.platforms),
    ]
    python(
        "-m",
        "pip",
        "install",
        "-q",
        "--no-deps",
        "--no-compile",
        *options,
        "--target",
        folder,
        wheel,
    )


class Pruned:
    def __init__(self, name, folder):
        self.name, self.gpu, self.folder = name, GPUS[name], folder
        self.original = packages.download(name)
        self.answer = prune(self.original, f"{folder}/", gpus=self.gpu)
        self.wheel = folder / self.original.name
        self.changed = [f.path.partition("!")[2] for f in self.answer.files if f.removed_objects]
        with zipfile.ZipFile(self.original) as wheel:
            wheel.extractall(folder / "before", self.changed)
        install(self.wheel, folder / "after", name)


@pytest.fixture(scope="module", params=GPUS)
def pruned(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    yield Pruned(request.param, folder)
    shutil.rmtree(folder)


def test_each_library_shrinks_by_what_was_removed(pruned):
    assert pruned.changed
    for name in pruned.changed:
        before, after = (pruned.folder / side / name for side in ("before", "after"))
        was, now = (
            stored_sizes(oracles.section_bytes(p, SECTIONS[pruned.gpu])) for p in (before, after)
        )
        assert {len(container) for container in now} == {1}
        removed = sum(
            size
            for old, new in zip(was, now, strict=True)
            for label, size in old.items()
            if label not in new
        )
        ideal, size = before.stat().st_size - removed, after.stat().st_size
        print(f"{name}: {before.stat().st_size:,} to {size:,} bytes, {size - ideal:+,} from ideal")
        assert abs(size - ideal) <= min(ideal / 100, 65_536)


def test_doctor_fails_torchvision_on_a_gpu_that_was_cut_out(tmp_path):
    original = packages.download("torchvision")
    prune(original, f"{tmp_path}/", gpus="sm_86")
    install(tmp_path / original.name, tmp_path / "site", "torchvision")
    assert gpuobj.doctor(original, gpus="t4").passed
    for path in (tmp_path / original.name, tmp_path / "site"):
        t4, kept = gpuobj.doctor(path, gpus="t4,rtx3090").gpus
        assert t4.status == "fail"
        # Installed without torch, it does not load on any GPU, so only its code is looked at.
        assert {each.code for each in kept.packages[0].findings} <= {"native", "missing-library"}
        assert "torchvision 0.29.1 was pruned for sm_86" in t4.packages[0].reason


def test_the_kept_gpu_gets_the_same(pruned):
    def answers(folder):
        paths = [folder / name for name in pruned.changed]
        rows = gpuobj.list_kernels(paths, gpus=pruned.gpu).rows
        for row in rows:
            # An id is a position among the entries.
            row.path, row.object_id = (
                os.path.relpath(row.path, folder),
                row.object_id.rpartition(".")[0],
            )
        return rows

    assert answers(pruned.folder / "after") == answers(pruned.folder / "before") != []
    was, now = (gpuobj.check(wheel, gpus=pruned.gpu) for wheel in (pruned.original, pruned.wheel))
    assert [(each.passed, each.verdicts[0].verdict) for each in (was, now)] == [
        (True, "native")
    ] * 2


def test_wheel_unpack_accepts_it(pruned, tmp_path):
    pytest.importorskip("wheel")
    python("-m", "wheel", "unpack", "--dest", tmp_path, pruned.wheel)
    shutil.rmtree(tmp_path)


def torch_with_dependencies():
    """The one package of the corpus that is run. It takes 6 GB of the cache."""
    folder = packages.cache_folder() / "torch" / "installed"
    if not folder.exists():
        partial = folder.with_name("installing")
        shutil.rmtree(partial, ignore_errors=True)
        python("-m", "pip", "install", "-q", "--target", partial, packages.download("torch"))
        partial.rename(folder)
    return folder


MULTIPLY = """
import torch
a = torch.arange(6.0).reshape(2, 3)
print((a @ a.T).tolist(), torch.__file__)
"""


def test_torch_runs_and_registers_the_same(pruned, tmp_path):
    if (
        pruned.name != "torch"
        or f"{sys.version_info[0]}.{sys.version_info[1]}" != packages.PACKAGES["torch"].python
    ):
        pytest.skip("only torch is run, and only by the Python that it is built for")
    whole, cut = torch_with_dependencies(), pruned.folder / "after"
    (cut / "nvidia").symlink_to(whole / "nvidia")
    oracles.run("gcc", "-shared", "-fPIC", STAND_IN, "-o", tmp_path / "runtime.so")
    command = [sys.executable, "-S", "-c", MULTIPLY]
    path = f"{cut}{os.pathsep}{whole}"
    product = "[[5.0, 14.0], [14.0, 50.0]]"

    with_cudart = subprocess.check_output(command, env=os.environ | {"PYTHONPATH": path}, text=True)
    assert with_cudart == f"{product} {cut}/torch/__init__.py\n"
    log, preload = tmp_path / "log", str(tmp_path / "runtime.so")
    _, before = registrations(command, log, PYTHONPATH=str(whole), LD_PRELOAD=preload)
    output, after = registrations(command, log, PYTHONPATH=path, LD_PRELOAD=preload)
    assert output == with_cudart
    for was, now in zip(before, after, strict=True):
        assert was == now if isinstance(was, str) else now and now.items() <= was.items()
        assert "sm_86" in now or "sm_86" not in was
    changed = sum(was != now for was, now in zip(before, after, strict=True))
    print(f"{len(after):,} registrations, {changed} of them of smaller fatbins")
    assert changed > 400
