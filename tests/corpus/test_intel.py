"""Intel's code in real packages. The counts were taken with a separate script."""

import re
import zipfile
from collections import Counter

import pytest

import gpuobj
from tests import oracles
from tests.corpus import packages

pytestmark = pytest.mark.corpus


def member(package, part):
    with zipfile.ZipFile(packages.download(package)) as wheel:
        [name] = (each for each in wheel.namelist() if part in each)
        return wheel.read(name)


def images(source):
    """The children of the SYCL sections, and all the objects."""
    rows = gpuobj.list_objects(source, builds=False).rows
    sections = {(row.path, row.id) for row in rows if row.kind == "native-section"}
    return [row for row in rows if (row.path, row.parent_id) in sections], rows


def kernel_names(source):
    return {(row.path, row.name) for row in gpuobj.list_kernels(source, fields="name").rows}


def test_bitsandbytes():
    library = member("bitsandbytes-xpu", "xpu2026")
    found, rows = images(library)
    kinds = Counter((row.kind, row.compression) for row in found)
    assert kinds == {("spirv", "zstd"): 5, ("ocloc-archive", "zstd"): 3}
    assert {x.target for x in rows if x.kind == "zebin"} == {"acm-g10", "pvc", "mtl-u", "mtl-h"}
    assert len(kernel_names(library)) == 14
    assert gpuobj.doctor(packages.download("bitsandbytes-xpu"), gpus="a770,b580,h100")


def test_onemkl():
    found, rows = images(packages.download("onemkl-sycl-dft"))
    assert [row.kind for row in found] == ["spirv"] * 236
    assert [row.target for row in rows if row.kind == "zebin"] == ["pvc"] * 20


@pytest.mark.large
def test_vllm():
    wheel = packages.download("vllm-xpu-kernels")
    found, rows = images(wheel)
    archives = [row.encoded_size for row in found if row.kind == "ocloc-archive"]
    assert (len(archives), sum(archives) // 10**6) == (595, 652)
    assert {x.target for x in rows if x.kind == "zebin"} == {"pvc", "bmg-g21", "bmg-g31", "cri"}
    wasted = sum(each.stored_bytes for each in gpuobj.size(wheel, duplicates=True).duplicates)
    print(f"repeated: {wasted:,} bytes")
    assert 0.9 < wasted / 177e6 < 1.2
    statuses = [each.packages[0].code for each in gpuobj.doctor(wheel, gpus="h100").gpus]
    assert statuses == ["other-vendor"]


@pytest.mark.large
def test_dpnp():
    wheel = packages.download("dpnp")
    found, _ = images(wheel)
    assert [row.kind for row in found] == ["spirv"] * 17_717
    assert sum("fp64" in row.producer.aspects for row in found) == 3_403
    assert len(gpuobj.list_kernels(wheel, fields="name").rows) == 17_711
    assert gpuobj.doctor(wheel, gpus="a770")


@pytest.mark.large
def test_cyllama():
    library = member("cyllama-sycl", "libggml-sycl")
    assert (len(images(library)[0]), len(kernel_names(library))) == (255, 6_794)


@pytest.mark.oracle
def test_entry_points_and_capabilities_are_those_of_spirv_dis(tmp_path):
    wheel, compared = packages.download("onemkl-sycl-dft"), 0
    producers = {row.id: row.producer for row in gpuobj.list_objects(wheel).rows}
    kernels = gpuobj.list_kernels(wheel, kinds="spirv", fields="name").rows
    for module in gpuobj.read_code_objects(wheel, kinds="spirv").rows[::8]:
        (tmp_path / "module.spv").write_bytes(module.data)
        text = oracles.run("spirv-dis", "--raw-id", tmp_path / "module.spv")
        names = re.findall(r'OpEntryPoint \w+ \S+ "(.*?)"', text)
        assert [row.name for row in kernels if row.object_id == module.object_id] == names
        assert list(producers[module.object_id].capabilities) == re.findall(
            r"OpCapability (\w+)", text
        )
        compared += bool(names)
    assert compared > 20
