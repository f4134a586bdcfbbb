"""AMD's own HIP runtime loads the same bytes from a library before and after `prune`."""

import sys

import pytest

import gpuobj
from tests import oracles
from tests.runtimes import hip, mock_rocm
from tests.runtimes.test_hip import SOURCES, build

pytestmark = [
    pytest.mark.oracle,
    pytest.mark.skipif(sys.platform != "linux", reason="the runtime is for Linux"),
]

TARGETS = "gfx90a:xnack+ gfx90a:xnack- gfx1030 gfx1031 gfx1036 gfx1100"
MI250X = ["gfx90a:sramecc+:xnack-", "gfx90a:sramecc+:xnack+"]
# The computer's devices, the override, what is asked for, and the devices that HIP then sees.
CASES = {
    "named": ([], None, "rx7900xtx", ["gfx1100"]),
    "both modes": ([], None, "mi250x", MI250X),
    "override": ([], "10.3.0", "rx6700xt", ["gfx1030"]),
    "override, auto": (["gfx1031"], "10.3.0", "auto", ["gfx1030"]),
    "integrated first": (["gfx1036", "gfx1100"], None, "rx7900xtx", ["gfx1036", "gfx1100"]),
    "integrated first, auto": (["gfx1036", "gfx1100"], None, "auto", ["gfx1036", "gfx1100"]),
}


@pytest.fixture(scope="module")
def libraries(tmp_path_factory):
    """Each has two bundles."""
    folder, built = tmp_path_factory.mktemp("hip"), {}
    other = folder / "other.cu"
    other.write_text((SOURCES / "second.cu").read_text().replace("scale", "other"))
    for form, ccob in (("plain", None), ("compressed", 2)):
        sources = SOURCES / "second.cu", other
        parts = [
            build(folder / f"{form}-{each.stem}", each, TARGETS, ccob=ccob) for each in sources
        ]
        built[form] = folder / f"{form}.so"
        oracles.run("gcc", "-shared", *(f"{each}.o" for each in parts), "-o", built[form])
    return built


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize(
    ("version", "form", "compress"),
    [
        ("6.1.0", "plain", False),
        ("6.3.3", "plain", False),
        ("6.3.3", "plain", True),
        ("6.3.3", "compressed", False),
    ],
)
def test_the_runtime_loads_the_same(
    libraries, tmp_path, monkeypatch, case, version, form, compress
):
    devices, override, asked, seen = CASES[case]
    before, result = hip.load(version, libraries[form], seen), tmp_path / "pruned.so"
    assert all(len(each.code_objects) == len(each.kernels) == 2 for each in before)
    mock_rocm.install(tmp_path / "rocm", monkeypatch, devices)
    if override:
        monkeypatch.setenv("HSA_OVERRIDE_GFX_VERSION", override)

    (file,) = gpuobj.prune(libraries[form], result, gpus=asked, compress=compress, jobs=1).files
    assert file.removed_objects >= 8
    assert (b"CCOB" in result.read_bytes()) == (compress or form == "compressed")
    assert hip.load(version, result, seen) == before


def test_compressing_alone_keeps_the_code_of_every_gpu(libraries, tmp_path):
    gpus, result = [*MI250X, "gfx1030", "gfx1031", "gfx1036", "gfx1100"], tmp_path / "small.so"
    before = hip.load("6.3.3", libraries["plain"], gpus)
    assert all(len(each.kernels) == 2 for each in before)
    assert gpuobj.prune(libraries["plain"], result, compress=True, jobs=1).min_rocm == "6.2"
    assert hip.load("6.3.3", result, gpus) == before
