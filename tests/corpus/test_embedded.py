"""Real packages whose GPU code is in no fatbin and no bundle, or is of an old or foreign kind."""

import random
import re
from collections import Counter

import pytest

import gpuobj
from tests import oracles
from tests.corpus import packages

pytestmark = pytest.mark.corpus


def read_completely(name):
    report = gpuobj.inspect(packages.download(name), analysis="kernels")
    assert report.coverage.payloads == "complete", report.limitations
    return report


@pytest.mark.parametrize(
    ("name", "kernels", "target"), [("mojolearn", 4_369, "sm_80"), ("libavfilter8", 331, "sm_30")]
)
def test_ptx_in_a_hosts_data(name, kernels, target, tmp_path):
    report = read_completely(name)
    assert Counter(kernel.target for kernel in report.kernels) == {target: kernels}
    small = [each for each in report.ptx_artifacts if each.byte_length < 100_000]
    for module in random.Random(1).sample(small, 3):
        (tmp_path / "k.ptx").write_text(module.text)
        oracles.run("ptxas", "-arch=sm_90", "k.ptx", "-o", "k.cubin", cwd=tmp_path)
        listed = oracles.run("cuobjdump", "-res-usage", tmp_path / "k.cubin")
        ours = [kernel.name for kernel in report.kernels if kernel.object_id == module.object_id]
        assert sorted(re.findall(r"Function (\S+):", listed)) == sorted(ours)


def test_amd_code_objects_of_version_1():
    report = read_completely("libhsa-runtime")
    old = [row for row in report.objects if row.producer and row.producer.code_object_version == 1]
    assert [row.target for row in old] == ["gfx700", "gfx802", "gfx900"]
    assert sum(kernel.object_id == old[0].id for kernel in report.kernels) == 10


def test_amd_objects_that_hold_only_functions():
    report = read_completely("gcc-offload")
    with_kernels = {kernel.object_id for kernel in report.kernels}
    rows = [row for row in report.objects if row.kind == "amdgpu" and row.id not in with_kernels]
    assert len(rows) == 6_164


@pytest.mark.parametrize(
    ("name", "kind", "count"), [("onemkl-dft", "zebin", 20), ("cyllama", "spirv", 1_569)]
)
def test_code_for_other_vendors(name, kind, count):
    assert sum(row.kind == kind for row in read_completely(name).objects) == count
