import pytest

from gpuobj.gpus.compatibility import choose, judge
from gpuobj.gpus.image import Image
from gpuobj.gpus.naming import resolve_gpus
from gpuobj.gpus.software import Software
from gpuobj.gpus.vendors.amd import Amd
from gpuobj.gpus.vendors.nvidia import Nvidia


def gpu(name):
    return resolve_gpus(name)[0]


def images(text):
    return tuple(Image(*entry.split()) for entry in text.split(",") if entry)


RULES = """
cubin sm_80         8.0=native 8.9=native 9.0=no 7.5=no 8.7=unknown 8.8=unknown gfx942=no
cubin sm_86         8.0=no 8.6=native
cubin sm_70         7.5=native 7.2=unknown
cubin sm_87         8.7=native 8.9=unknown 8.6=no 9.0=no
cubin sm_90a        9.0=native 10.0=no
cubin sm_120a       12.0=native 12.1=no
cubin sm_120f       12.0=native 12.1=native 10.0=no
cubin sm_120        12.1=native
cubin sm_100f       10.3=native 10.7=native 10.1=no 11.0=no 12.0=no
cubin sm_101        10.1=native 10.3=no 11.0=unknown
cubin sm_110        11.0=native 10.1=unknown 12.0=no
ptx sm_80           7.5=no 8.0=jit 8.7=jit 12.0=jit
ptx sm_90a          9.0=jit 10.0=no
ptx sm_103f         10.0=no 10.7=jit 12.0=no
ptx sm_101a         10.1=jit 11.0=jit 12.0=no
ptx sm_101f         10.3=no 11.0=jit
lto-ir sm_80        9.0=unknown 7.0=no
tile-ir sm_100      12.0=unknown gfx942=no
bitcode gfx90a      gfx90a=unknown gfx942=no 9.0=no
external gfx942     gfx942=unknown gfx90a=no
cubin strange       9.0=unknown gfx942=no
unknown strange     9.0=unknown gfx942=unknown
host strange        9.0=no
amdgpu gfx1030      gfx1030=native gfx1031=no 9.0=no
amdgpu gfx90a       gfx90a:xnack+=native gfx942=no
amdgpu gfx90a:xnack+   gfx90a:xnack+=native gfx90a:xnack-=no
amdgpu gfx11-generic   gfx1101=native gfx1200=no gfx1154=native gfx1170=no
amdgpu gfx9-generic    gfx906=native gfx908=no gfx90a=no gfx942=no
amdgpu gfx9-4-generic:xnack-   gfx950=native gfx950:xnack+=no
spirv amdgcnspirv   gfx1201=jit 9.0=no
"""


@pytest.mark.parametrize("rule", RULES.strip().splitlines())
def test_rules(rule):
    kind, target, *cases = rule.split()
    expected = dict(case.split("=") for case in cases)
    assert {name: judge(gpu(name), Image(kind, target)).verdict for name in expected} == expected


def test_relocatable_code_proves_nothing():
    image = Image("cubin", "sm_90", relocatable=True)
    assert judge(gpu("h100"), image).verdict == "unknown"
    assert judge(gpu("a100"), image).verdict == "no"


@pytest.mark.parametrize(("version", "verdict"), [(0, "no"), (1, "native"), (2, "native")])
def test_generic_version(version, verdict):
    image = Image("amdgpu", "gfx11-generic", generic_version=version)
    assert judge(gpu("gfx1101"), image).verdict == verdict


@pytest.mark.parametrize(
    ("version", "driver", "verdict"),
    [
        ("8.7", 535, "no"),
        ("8.7", 570, "jit"),
        ("9.5", 580, "no"),
        ("9.5", 620, "jit"),
        ("9.6", 620, "unknown"),
        ("9.5", None, "jit"),
        (None, 580, "unknown"),
    ],
)
def test_driver_enters_the_verdict(version, driver, verdict):
    assert judge(gpu("h100"), Image("ptx", "sm_80", version), Software(driver)).verdict == verdict


@pytest.mark.parametrize(
    ("name", "held", "position", "verdict"),
    [
        ("8.9", "ptx sm_89,cubin sm_80,cubin sm_86,cubin sm_90", 2, "native"),
        ("10.0", "cubin sm_100,cubin sm_100a,cubin sm_100f", 1, "native"),
        ("12.0", "ptx sm_70,ptx sm_90,ptx sm_90a,cubin sm_90", 1, "jit"),
        ("8.7", "cubin sm_86,ptx sm_80", 1, "jit"),
        ("8.7", "lto-ir sm_87,cubin sm_86", 1, "unknown"),
        ("7.0", "cubin sm_75,ptx sm_90", None, "no"),
        ("7.0", "", None, "no"),
        ("gfx1101", "spirv amdgcnspirv,amdgpu gfx11-generic,amdgpu gfx1101", 2, "native"),
        ("gfx1101", "spirv amdgcnspirv,amdgpu gfx11-generic,amdgpu gfx1100", 1, "native"),
        ("gfx90a", "amdgpu gfx90a:xnack+,amdgpu gfx90a:xnack-", 1, "native"),
        ("gfx90a:xnack+", "amdgpu gfx90a:xnack+,amdgpu gfx90a:xnack-", 0, "native"),
    ],
)
def test_choose(name, held, position, verdict):
    choice = choose(gpu(name), images(held))
    assert (choice.position, choice.fit.verdict) == (position, verdict)


@pytest.mark.parametrize(
    ("name", "held", "condition"),
    [
        ("mi250", "amdgpu gfx90a:xnack-", "the device runs with xnack-"),
        ("mi250", "amdgpu gfx90a:xnack-,amdgpu gfx90a:xnack+", None),
        ("mi250:xnack-", "amdgpu gfx90a:xnack-", None),
        (
            "mi250",
            "amdgpu gfx90a:sramecc+:xnack-,amdgpu gfx90a:sramecc+:xnack+",
            "the device runs with sramecc+",
        ),
        ("mi300x", "amdgpu gfx942:xnack+,amdgpu gfx9-4-generic", None),
    ],
)
def test_unknown_modes_are_a_condition(name, held, condition):
    assert choose(gpu(name), images(held)).fit.condition == condition


def test_an_old_driver_falls_back_and_is_named_as_the_cause():
    held = (Image("cubin", "sm_90", toolkit="13.0"), Image("ptx", "sm_80", "8.4"))
    assert choose(gpu("h100"), held, Software(580)).position == 0
    assert choose(gpu("h100"), held, Software(550)).position == 1
    reason = choose(gpu("h100"), held, Software(535)).fit.reason
    assert reason == "needs driver 550 or later for PTX 8.4, not 535"


def test_remedy():
    assert Nvidia().build_flag(gpu("rtx5090")) == "-gencode arch=compute_120,code=sm_120"
    assert Amd().build_flag(gpu("mi300x:xnack-")) == "--offload-arch=gfx942"
