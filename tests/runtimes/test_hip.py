"""`check` and `kernels` against AMD's own HIP runtime, on libraries that clang builds."""

import os
import random
import subprocess
import sys
from collections import Counter
from math import ceil
from pathlib import Path

import pytest

import gpuobj
from gpuobj.gpus.catalogue import catalogue
from gpuobj.gpus.naming import resolve_gpus
from gpuobj.gpus.software import Software
from gpuobj.gpus.vendors.amd import Amd
from tests import oracles
from tests.runtimes import hip, mock_rocm

pytestmark = [
    pytest.mark.oracle,
    pytest.mark.skipif(sys.platform != "linux", reason="the runtime is for Linux"),
]

SOURCES = Path(__file__).parents[1] / "fixtures" / "sources"
# The targets, the code object version, and the version of the compressed bundle if it is one.
BUILDS = [
    ("gfx90a gfx1030 gfx1100", 4, None),
    ("gfx90a gfx1030 gfx1100", 5, None),
    ("gfx90a gfx1030 gfx1100", 6, None),
    ("gfx90a gfx1030 gfx1100", 5, 2),
    ("gfx90a gfx1030 gfx1100", 6, 2),
    ("gfx90a gfx1030 gfx1100", 5, 3),
    ("gfx950 gfx1151 gfx1152 gfx1201", 5, None),
    ("gfx950 gfx1151 gfx1201", 5, 2),
    ("gfx9-generic gfx11-generic", 6, None),
    ("gfx10-3-generic gfx11-generic gfx1100", 6, None),
    ("gfx11-generic gfx1100", 6, 2),
    ("gfx90a:xnack+ gfx90a:xnack- gfx942:sramecc+", 5, None),
    ("gfx906 gfx90a:xnack+ gfx942:sramecc-:xnack-", 4, None),
    ("gfx906:xnack- gfx90a:sramecc+ gfx942:xnack+", 5, 2),
]
GPUS = [
    *("gfx906:sramecc+:xnack-", "gfx90a:sramecc+:xnack-", "gfx90a:sramecc+:xnack+"),
    *("gfx90a:sramecc-:xnack-", "gfx942:sramecc+:xnack-", "gfx942:sramecc-:xnack-"),
    *("gfx950:sramecc+:xnack-", "gfx1030", "gfx1031", "gfx1100", "gfx1151", "gfx1152", "gfx1201"),
]


def build(path, source, targets, version=5, ccob=None):
    command = [
        *(oracles.tool("clang"), "-xhip", "-nogpuinc", "-nogpulib", "-O1", "-fPIC", "-c", source),
        *(f"--offload-arch={target}" for target in targets.split()),
        *(f"-mcode-object-version={version}", f"-I{SOURCES}", "-o", f"{path}.o"),
        "--offload-compress" if ccob else "--no-offload-compress",
    ]
    variables = {"COMPRESSED_BUNDLE_FORMAT_VERSION": str(ccob)} if ccob else {}
    subprocess.run(command, env=os.environ | variables, check=True)
    oracles.run("gcc", "-shared", f"{path}.o", "-o", path)
    return path


@pytest.fixture(scope="module")
def libraries(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hip")
    return {
        each: build(folder / f"lib{at}.so", SOURCES / "second.cu", *each)
        for at, each in enumerate(BUILDS)
    }


@pytest.fixture(params=hip.VERSIONS)
def version(request):
    hip.require(request.param)
    return request.param


def load(version, library, gpus, **variables):
    """For each GPU, the code objects from which it can launch the kernel."""
    try:
        found = hip.load(version, library, gpus, **variables)
    except hip.CrashError:
        assert version == "6.1.0"
        assert b"CCOB" in library.read_bytes()
        return [[] for _ in gpus]
    return [each.code_objects if each and each.kernels else [] for each in found]


def test_verdicts_and_chosen_code_match(libraries, version):
    wrong, verdicts = [], Counter()
    for recipe, library in libraries.items():
        targets = {payload: target for target, _, payload in oracles.amd_payloads(library)}
        answer = gpuobj.check(library, gpus=GPUS, rocm=version)
        for gpu, ours in zip(GPUS, answer.verdicts, strict=True):
            (loaded,) = load(version, library, [gpu])
            served_by = [f"amdgpu {targets[each]}" for each in loaded]
            verdicts[ours.verdict] += 1
            if (ours.verdict, ours.served_by) != ("native" if loaded else "no", served_by):
                wrong.append((recipe, gpu, served_by, ours.reason))
    print(verdicts)
    assert wrong == []
    assert verdicts["native"] > 10
    assert verdicts.total() * len(hip.VERSIONS) >= 300


def test_known_processors_match(libraries, version):
    groups = catalogue().processors.items()
    gpus = [name + "".join(f":{f}-" for f in has.split()) for has, all_ in groups for name in all_]
    found = hip.load(version, libraries[BUILDS[0]], gpus)
    software = Software.of(None, version)
    refused = [gpu for gpu in gpus if Amd().refusal(*resolve_gpus(gpu), software)]
    print(f"{len(gpus)} processors")
    assert refused == [gpu for gpu, each in zip(gpus, found, strict=True) if each is None]


def computers(rng):
    """Each one's GPUs, and the numbers of the visible ones if there is a mask."""
    yield ["gfx1036", "gfx1100"], None
    yield ["gfx1100", "gfx1036", "gfx1100"], None
    yield ["gfx1152", "gfx1100"], None
    for _ in range(9):
        gpus = rng.choices(("gfx1030", "gfx1036", "gfx1100", "gfx1100", "gfx1201"), k=3)
        yield gpus, rng.choice((None, rng.sample(range(3), rng.randint(1, 3))))


def test_order_of_devices_matches(libraries, version, tmp_path, monkeypatch):
    rng, wrong, count, remedied = random.Random(1), [], 0, 0
    for recipe in (BUILDS[1], BUILDS[3], BUILDS[9]):
        for gpus, visible in computers(rng):
            mask = {"HIP_VISIBLE_DEVICES": ",".join(map(str, visible))} if visible else {}
            loaded = load(version, libraries[recipe], gpus, **mask)
            mock_rocm.install(tmp_path, monkeypatch, gpus, version)
            for name, value in mask.items():
                monkeypatch.setenv(name, value)
            for ours in gpuobj.check(libraries[recipe], gpus="auto").verdicts:
                count += 1
                alike = [at for at in visible or range(len(gpus)) if gpus[at] == ours.target]
                if ours.verdict != ("native" if all(loaded[at] for at in alike) else "no"):
                    wrong.append((recipe, gpus, visible, ours.target, ours.reason))
                if "HIP stops" in ours.reason:
                    remedied += 1
                    name, value = ours.remedies[0].split()[1].rstrip(",").split("=")
                    after = load(version, libraries[recipe], gpus, **{name: value})
                    assert all(after[at] for at in alike), ours.remedies
    print(f"{count} verdicts, {remedied} remedies")
    assert wrong == []
    assert remedied > 2


def test_occupancy_under_the_register_limit_matches(tmp_path):
    hip.require("6.3.3")
    source = Path(__file__).with_name("vgprs.cu")
    library = build(tmp_path / "libvgprs.so", source, "gfx90a gfx942")
    gpus, lanes, simds, slots = ["gfx90a:sramecc+:xnack-", "gfx942:sramecc+:xnack-"], 64, 4, 8
    for size in (64, 256, 320, 512, 768, 1024):
        found = hip.load("6.3.3", library, gpus, block_size=size)
        for gpu, loaded in zip(gpus, found, strict=True):
            rows = gpuobj.list_kernels(library, gpus=gpu, block_size=size).rows
            assert len(rows) == 7
            assert {row.name: row.occupancy for row in rows} == {
                name: ceil(blocks * size / lanes / simds) / slots
                for name, blocks in loaded.kernels.items()
            }, (gpu, size)
