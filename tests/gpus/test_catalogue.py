import pickle

import pytest

from gpuobj.gpus.catalogue import catalogue, well_known_gpus
from gpuobj.gpus.naming import resolve_gpus
from gpuobj.model.errors import RequestError


def targets(values):
    return " ".join(str(gpu.target) for gpu in resolve_gpus(values))


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ("rtx5090,h100, MI300X", "sm_120 sm_90 gfx942"),
        (["a100", "A 100,t4"], "sm_80 sm_75"),
        ("NVIDIA H100 80GB HBM3", "sm_90"),
        ("nvidiah10080gbhbm3", "sm_90"),
        ("NVIDIA H100 NVL", "sm_90"),
        ("NVIDIA GH200 144G HBM3e", "sm_90"),
        ("Tesla V100-SXM2-16GB", "sm_70"),
        ("Tesla V100S-PCIE-32GB", "sm_70"),
        ("NVIDIA A100-SXM4-40GB MIG 1g.5gb", "sm_80"),
        ("NVIDIA A10G", "sm_86"),
        ("NVIDIA GeForce RTX 4090 Laptop GPU", "sm_89"),
        ("GeForce RTX 2080 with Max-Q Design", "sm_75"),
        ("NVIDIA RTX PRO 6000 Blackwell Max-Q Workstation Edition", "sm_120"),
        ("NVIDIA RTX 6000 Ada Generation", "sm_89"),
        ("Quadro RTX 6000", "sm_75"),
        ("a6000,4090,rtx-3080-ti", "sm_86 sm_89 sm_86"),
        ("Tesla K80,Tesla K40m", "sm_37 sm_35"),
        ("GTX TITAN X,NVIDIA TITAN X (Pascal),TITAN Xp", "sm_52 sm_61 sm_61"),
        ("Orin (nvgpu),NVIDIA Thor", "sm_87 sm_110"),
        ("AMD Instinct MI250X", "gfx90a"),
        ("AMD Instinct MI250X / MI250", "gfx90a"),
        ("AMD Instinct™ MI300X VF", "gfx942"),
        ("AMD Radeon(TM) 8060S Graphics", "gfx1151"),
        ("rx7900xtx,7800xt,Radeon VII,w7900", "gfx1100 gfx1101 gfx906 gfx1100"),
        ("RX 6800,RX 6800M", "gfx1030 gfx1031"),
        ("mi250x:xnack+", "gfx90a:xnack+"),
        ("sm_90,SM90,sm_90a,9.0,90,compute_90,sm 90,90-real", "sm_90"),
        ("gfx90a:xnack-", "gfx90a:xnack-"),
        ("amdgcn-amd-amdhsa--gfx942:sramecc+:xnack-", "gfx942:sramecc+:xnack-"),
        ("8.0;8.6 9.0+PTX", "sm_80 sm_86 sm_90"),
        ("10.0a;12.0f;", "sm_100 sm_120"),
        ("Turing;Ampere Ada Volta+Tegra", "sm_75 sm_80 sm_86 sm_89 sm_72"),
        ("sm_130", "sm_130"),
        ("Strix Halo,AMD RYZEN AI MAX+ 395 w/ Radeon 8060S", "gfx1151 gfx1151"),
        ("MI325,mi350,MI355,MI200 series", "gfx942 gfx950 gfx950 gfx90a"),
        ("Jetson T5000,RTX PRO 3000 Blackwell,RTX PRO", "sm_110 sm_120 sm_120"),
        ("Quadro P3200,Quadro RTX A4000,Quadro T400,Quadro M2000M", "sm_61 sm_86 sm_75 sm_50"),
        ("RDNA 4,Blackwell Ultra", "gfx1200 gfx1201 sm_103"),
        (
            "RX 7900,RTX 50 series,RTX 40xx,GTX 16,RTX 3000 series",
            "gfx1100 sm_120 sm_89 sm_75 sm_86",
        ),
        ("RX 6800 Mobile,GTX 960 laptop,Quadro M2000 mobile", "gfx1031 sm_50 sm_50"),
    ],
)
def test_what_people_type(typed, expected):
    assert targets(typed) == expected


@pytest.mark.parametrize(
    ("typed", "says"),
    [
        ("RTX 5095", "RTX 5090"),
        ("A1000", "RTX A1000"),
        ("A1000 8GB", "unknown GPU"),
        ("h1000", "H100"),
        ("mi30x", "MI300X"),
        ("RTX 6000", "RTX 6000 Ada"),
        ("TITAN X", "GTX TITAN X"),
        ("GTX 980M", "unknown GPU"),
        ("GTX 980 laptop", "unknown GPU"),
        ("RX 7700 XT mobile", "unknown GPU"),
        ("RTX 20 series", "unknown GPU"),
        ("RTX 2000", "unknown GPU"),
        ("GeForce 7600", "unknown GPU"),
        ("H100/A100", "unknown GPU"),
        ("h100:xnack-", "unknown GPU"),
        ("1030", "gfx1030"),
        ("sm_99", "sm_90"),
        ("8.0 8.5 9.0", "'8.5'"),
        ("gfx943", "gfx942"),
        ("Ampre", "Ampere"),
        ("gfx11-generic", "gfx1101"),
        ("gfx1100:xnack+", "has no feature 'xnack'"),
        ("''", "unknown GPU"),
        ("\x1b[31m", r"\x1b"),
        pytest.param("h" * 5000, "too long", id="long"),
    ],
)
def test_never_guesses(typed, says):
    with pytest.raises(RequestError) as raised:
        resolve_gpus(typed)
    assert says in str(raised.value)


def test_no_product_hides_another():
    for target, names in catalogue().products.items():
        for name in names:
            for spelling in (name, name.lower().replace(" ", "")):
                (gpu,) = resolve_gpus(spelling)
                assert (gpu.name, str(gpu.target)) == (name, target)


def test_well_known_gpus_differ_and_pickle():
    gpus = well_known_gpus()
    assert {"V100", "H100", "RTX 5090", "MI300X"} <= {gpu.name for gpu in gpus}
    assert len({gpu.target for gpu in gpus}) == len(gpus)
    assert pickle.loads(pickle.dumps(gpus)) == gpus


def test_description():
    described = [(str(g), g.vendor, g.tegra) for g in resolve_gpus("h100,8.7,mi100")]
    assert described == [
        ("H100 (sm_90)", "nvidia", False),
        ("sm_87", "nvidia", True),
        ("MI100 (gfx908)", "amd", False),
    ]


@pytest.mark.parametrize(("typed", "meant"), [("rtx5900", "RTX 5090"), ("mi205x", "MI250X")])
def test_swapped_characters_are_suggested_first(typed, meant):
    with pytest.raises(RequestError, match=f"did you mean {meant}"):
        resolve_gpus(typed)
