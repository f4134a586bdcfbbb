"""Real packages give the published counts, and agree kernel by kernel with the vendors' tools."""

import sysconfig
from collections import Counter
from pathlib import Path

import pytest

import gpuobj
from tests import oracles
from tests.builders import archives
from tests.corpus.packages import LARGE, PACKAGES, SMALL, download, libraries
from tests.reports import read

COMPILED = ["cubin", "amdgpu"]


def cases(wanted):
    return [
        pytest.param(name, marks=pytest.mark.corpus if name in SMALL else pytest.mark.large)
        for name, package in PACKAGES.items()
        if wanted(package)
    ]


@pytest.mark.corpus
@pytest.mark.parametrize("name", SMALL)
def test_libraries_give_the_expected_sums_with_complete_coverage(name):
    reports = [read(path) for path in libraries(name)]
    compiled = [k for r in reports for k in r.kernels if k.representation != "ptx-declarations"]
    assert len(compiled) == SMALL[name].kernels
    assert (
        sum(k.registers.physical or k.registers.vgpr or 0 for k in compiled)
        == SMALL[name].registers
    )
    assert {report.coverage.payloads for report in reports} == {"complete"}


@pytest.mark.corpus
@pytest.mark.parametrize("name", SMALL)
@pytest.mark.parametrize("in_image", [False, True])
def test_packages_as_downloaded(name, in_image):
    source = download(name)
    if in_image:
        bundle = archives.tar({source.name: source.read_bytes()}, "gzip")
        source = archives.tar(archives.docker_files([archives.tar({"opt/x.tar.gz": bundle})]))
    answer = gpuobj.list_kernels(source, kinds=COMPILED, fields="registers")
    assert len(answer.rows) == SMALL[name].kernels
    assert sum(row.registers for row in answer.rows) == SMALL[name].registers
    assert {file.coverage.discovery for file in answer.files} == {"complete"}


@pytest.mark.parametrize("name", cases(lambda package: package.oracle == "cuobjdump"))
def test_kernels_equal_cuobjdump(name):
    fields = ("name", "registers", "private_bytes", "shared_bytes")
    [library] = libraries(name)
    rows = gpuobj.list_kernels(library, kinds="cubin", fields=fields).rows
    theirs = Counter(
        (each["target"], *(kernel[field] for field in fields))
        for each in oracles.cuda_objects(library)
        for kernel in each["kernels"]
    )
    assert Counter((row.target, *(getattr(row, f) for f in fields)) for row in rows) == theirs
    assert len(rows) == (PACKAGES[name].kernels or len(rows)) > 0


@pytest.mark.corpus
@pytest.mark.parametrize("name", [name for name in SMALL if SMALL[name].vendor == "amd"])
def test_kernels_equal_llvm_readelf(name):
    ours, theirs = Counter(), Counter()
    for library in libraries(name):
        report = read(library)
        for k in report.kernels:
            layout = tuple((each.offset, each.size, each.kind) for each in k.parameters)
            sizes = k.registers.vgpr, k.registers.sgpr, k.shared_bytes, k.private_bytes
            ours[k.target, k.name, *sizes, layout] += 1
        for each in oracles.amd_objects(library) if report.objects else ():
            for k in each["kernels"]:
                sizes = k["registers"], k["sgpr"], k["shared_bytes"], k["private_bytes"]
                theirs[each["target"], k["name"], *sizes, tuple(map(tuple, k["parameters"]))] += 1
    assert ours == theirs
    assert ours.total() == SMALL[name].kernels


@pytest.mark.large
@pytest.mark.parametrize("name", [name for name in LARGE if LARGE[name].kernels])
def test_large_packages(name):
    package = LARGE[name]
    source = libraries(name) if package.member else download(name)
    request = {"kinds": "cubin" if package.vendor == "nvidia" else "amdgpu", "fields": "name"}
    assert len(gpuobj.list_kernels(source, **request).rows) == package.kernels
    if package.scanned_kernels:
        declared = gpuobj.list_kernels(source, scan=False, **request).rows
        assert len(declared) == package.kernels - package.scanned_kernels


@pytest.mark.large
def test_linked_and_relocatable_copies():
    rows = gpuobj.list_objects(libraries("nccl"), kinds="cubin").rows
    assert Counter(row.relocatable for row in rows if row.kind == "cubin") == {
        False: 178,
        True: 768,
    }


@pytest.mark.corpus
def test_the_system_libraries_give_no_false_finds():
    folder = Path("/usr/lib", sysconfig.get_config_var("MULTIARCH") or "")
    answer = gpuobj.list_objects(folder)
    assert answer.counts.read > 100
    # A machine may have real GPU libraries; what the scan finds in them must decode as such.
    for path in {row.path.partition("!")[0] for row in answer.rows if row.found_by == "scan"}:
        found = [row for row in read(path).objects if row.found_by == "scan"]
        assert {row.inspection for row in found} <= {"complete", "unsupported"}, path


@pytest.mark.corpus
@pytest.mark.oracle
def test_the_cubins_of_an_open_wheel_are_those_that_cuobjdump_extracts():
    [library] = libraries("nvjpeg13")
    with gpuobj.open(download("nvjpeg13")) as file:
        ours = Counter(code.read() for code in file.code_objects(kinds="cubin"))
        assert not file.limitations
    assert ours.total() == 100
    assert ours == Counter(oracles.cuda_payloads(library, "cubin"))
