"""The rules against what the compilers on the PATH accept."""

import re
import shutil
import subprocess

import pytest

from gpuobj.gpus.catalogue import catalogue, features_of
from gpuobj.gpus.compatibility import judge
from gpuobj.gpus.image import Image
from gpuobj.gpus.naming import resolve_gpus

pytestmark = pytest.mark.oracle


def run(*command):
    if not shutil.which(command[0]):
        pytest.skip(f"{command[0]} is not installed")
    return subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL)


def known_targets(tool):
    return sorted(set(re.findall(r"'(sm_\d+[af]?)'", run(tool, "--help").stdout)))


def write_ptx(folder, target):
    release = re.search(r"release (\d+)\.(\d+)", run("ptxas", "--version").stdout)
    if release[1] != "13":
        pytest.skip("needs CUDA 13")
    version = "8.8" if target.startswith("sm_101") else f"9.{release[2]}"
    path = folder / "kernel.ptx"
    path.write_text(
        f".version {version}\n.target {target}\n.address_size 64\n.visible .entry k() {{ ret; }}\n"
    )
    return path


def verdicts(kind, source, destinations, accepts):
    """For each GPU: our verdict, and whether the tool takes `source` for any of its targets."""
    accepted = {}
    for destination in destinations:
        (gpu,) = resolve_gpus(destination)
        accepted[gpu] = accepts(destination) | accepted.get(gpu, False)
    return {gpu.name: (judge(gpu, Image(kind, source)).verdict, ok) for gpu, ok in accepted.items()}


def test_ptx_rules_match_ptxas(tmp_path):
    targets = known_targets("ptxas")
    sources = [*targets, "sm_52", "sm_70", "sm_101", "sm_101a", "sm_101f"]
    wrong = []
    for source in sources:
        ptx = write_ptx(tmp_path, source)

        def accepts(target, ptx=ptx):
            return run("ptxas", "-arch", target, ptx, "-o", tmp_path / "out").returncode == 0

        for name, (verdict, accepted) in verdicts("ptx", source, targets, accepts).items():
            if verdict != ("jit" if accepted else "no"):
                wrong.append((source, name, verdict))
    print(f"{len(sources) * len(targets)} pairs")
    assert len(targets) > 20
    assert wrong == []


def test_cubin_rules_match_nvlink(tmp_path):
    targets = known_targets("nvlink")
    cubin = tmp_path / "kernel.cubin"

    def accepts(target):
        return run("nvlink", "-arch", target, cubin, "-o", tmp_path / "out").returncode == 0

    wrong, left_open = [], set()
    for source in targets:
        run(
            "ptxas", "-c", "-arch", source, write_ptx(tmp_path, source), "-o", cubin
        ).check_returncode()
        for name, (verdict, accepted) in verdicts("cubin", source, targets, accepts).items():
            if verdict == "unknown":
                left_open.add(f"{source[3:]}>{name[3:]}")
            elif verdict != ("native" if accepted else "no"):
                wrong.append((source, name, verdict))
    print(f"{len(targets) ** 2} pairs")
    assert wrong == []
    # nvlink 13.0 refuses exactly these pairs of the same major version, and 13.5 accepts them.
    assert left_open == {"80>87", "80>88", "86>87", "86>88", "87>88", "87>89", "88>89"}


def test_amd_features_match_clang():
    listing = run("clang-22", "--target=amdgcn", "--print-supported-cpus")
    known = set(re.findall(r"gfx\S+", listing.stdout + listing.stderr))
    assert {name for name in known if name.endswith("generic")} <= set(catalogue().generics)
    # gfx125x code objects record both features, but clang 22 does not let a target id set them.
    for processor in sorted(known - set(catalogue().generics) - {"gfx1250", "gfx1251"}):
        command = ("clang-22", "--target=amdgcn-amd-amdhsa", "-nogpulib", "-xc", "-E", "-")
        accepted = [
            feature
            for feature in ("sramecc", "xnack")
            if run(*command, f"-mcpu={processor}:{feature}+").returncode == 0
        ]
        assert features_of(processor) == accepted, processor
