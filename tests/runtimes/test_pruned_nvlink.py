"""NVIDIA's device linker makes the same cubin of objects before and after `prune`."""

import random
import re
import subprocess

import pytest

import gpuobj
from tests import oracles

pytestmark = pytest.mark.oracle

# For each GPU, the targets that a program can be linked for.
LINKS = {
    **{sm: [sm] for sm in ("80", "86", "87", "88", "89", "110", "121")},
    "90": ["90", "90a"],
    **{sm: [sm, f"{sm}a", f"{sm}f"] for sm in ("100", "103", "120")},
}
TARGETS = ["75", "80", "86", "87", "89", "90", "90a", "100", "100a", "100f", "103", "120", "120f"]
IMAGES = [f"{kind}_{target}" for target in TARGETS for kind in ("sm", "compute")]


@pytest.fixture(scope="module")
def images(tmp_path_factory):
    """The options of fatbinary for each image, whose kernel is named after it."""
    folder, options = tmp_path_factory.mktemp("images"), {}
    for name in IMAGES:
        kind, _, target = name.partition("_")
        file = folder / f"{name}.ptx"
        header = f".version 8.8\n.target sm_{target}\n.address_size 64\n"
        file.write_text(f"{header}.visible .entry from_{name}() {{ ret; }}\n")
        if kind == "sm":
            oracles.run("ptxas", "-c", "-arch", name, file, "-o", file.with_suffix(".cubin"))
            file = file.with_suffix(".cubin")
        options[name] = f"--image3=kind={'elf' if kind == 'sm' else 'ptx'},sm={target},file={file}"
    return options


def build(path, options):
    """An object as `nvcc -dc` lays it out."""
    fatbin = path.with_suffix(".fatbin")
    oracles.run("fatbinary", "-64", "--device-c", f"--create={fatbin}", *options)
    source = path.with_suffix(".s")
    source.write_text(
        f'.section __nv_relfatbin,"a"\n.balign 8\ncode: .incbin "{fatbin}"\n'
        '.section .nvFatBinSegment,"aw"\n.balign 8\n.long 0x466243b1, 1\n.quad code, 0\n'
        '.section __nv_module_id,"a"\n.asciz "unit"\n'
    )
    oracles.run("gcc", "-c", source, "-o", path)


def linked(path, target):
    """None if the link fails."""
    output = path.with_name("linked.cubin")
    command = [oracles.tool("nvlink"), f"-arch=sm_{target}", path.name, "-o", output.name]
    done = subprocess.run(command, cwd=path.parent, capture_output=True)
    return None if done.returncode else output.read_bytes()


@pytest.mark.parametrize("name", ["unit.o", "libunit.a"])
def test_the_device_link_is_the_same(images, tmp_path, name):
    rng, path = random.Random(name), tmp_path / name
    cases = [(["sm_75", "sm_80", "compute_86"], "86"), (["compute_80", "sm_90a"], "90")]
    cases += [(rng.sample(IMAGES, rng.randint(3, 9)), rng.choice(list(LINKS))) for _ in range(40)]
    wrong, cut = [], 0
    for present, gpu in cases:
        build(tmp_path / "unit.o", [images[each] for each in present])
        if name.endswith(".a"):
            path.unlink(missing_ok=True)
            oracles.run("ar", "rcs", path, tmp_path / "unit.o")
        before = {target: linked(path, target) for target in LINKS[gpu]}
        before = {at: cubin for at, cubin in before.items() if re.search(b"from_", cubin or b"")}
        if before:
            (file,) = gpuobj.prune(path, gpus=f"sm_{gpu}", in_place=True, jobs=1).files
            cut += file.removed_objects > 0
            wrong += [(present, at) for at, cubin in before.items() if linked(path, at) != cubin]
    print(f"{cut} were cut")
    assert wrong == []
    assert cut > 25
