"""Programs that reach their fatbins by address still get their bytes after pruning."""

import random
import shutil
import subprocess

import pytest

from gpuobj import prune
from tests import oracles
from tests.builders import nvidia
from tests.prune.runtime import SOURCES, cuda_toolkit

pytestmark = pytest.mark.oracle

ARM = "aarch64-linux-gnu"
COMPILERS = {
    "x86-64": ["gcc", "clang"],
    "aarch64": [f"{ARM}-gcc", f"clang --target={ARM}"],
}
MODELS = {
    "x86-64": [
        f"-mcmodel={model} {pic}"
        for model in ("small", "medium", "large")
        for pic in ("-fPIC -pie", "-fno-pic -no-pie")
    ],
    "aarch64": [
        "-mcmodel=tiny -fPIC -pie",
        "-mcmodel=small -fPIC -pie",
        "-mcmodel=small -fno-pic -no-pie",
        "-mcmodel=large -fno-pic -no-pie",
    ],
}
BUILDS = [
    (cpu, compiler, model, registered)
    for cpu, compilers in COMPILERS.items()
    for compiler in compilers
    for model in MODELS[cpu]
    for registered in (0, 1)
]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """With the header that `fatbinary` writes for sm_75 and sm_80, and the fatbin in it."""
    folder = tmp_path_factory.mktemp("by-address")
    shutil.copytree(SOURCES, folder, dirs_exist_ok=True)
    table = ", ".join(map(str, random.Random(0).randbytes(70_000)))
    for sm in (75, 80):
        body = f".visible .global .b8 table[70000] = {{{table}}};\n.entry k()\n{{\nret;\n}}\n"
        (folder / "k.ptx").write_bytes(nvidia.ptx(body, target=f"sm_{sm}"))
        oracles.run("ptxas", f"-arch=sm_{sm}", "k.ptx", "-o", f"{sm}.cubin", cwd=folder)
    images = (f"--image3=kind=elf,sm={sm},file={sm}.cubin" for sm in (75, 80))
    outputs = "--embedded-fatbin=embedded.h", "--create=k.fatbin"
    oracles.run("fatbinary", "-64", "--compress=false", *images, *outputs, cwd=folder)
    (folder / "include").symlink_to(cuda_toolkit() / "include")
    return folder


def status_of(program, cpu):
    emulator = [oracles.tool("qemu-aarch64"), "-L", f"/usr/{ARM}"] if cpu == "aarch64" else []
    return subprocess.run([*emulator, program], check=False).returncode


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize(("cpu", "compiler", "model", "registered"), BUILDS)
def test_a_program_still_gets_its_bytes(folder, tmp_path, cpu, compiler, model, registered, seed):
    rng = random.Random(f"{compiler} {model} {registered} {seed}")
    fatbin, kept = ((folder / name).read_bytes() for name in ("k.fatbin", "80.cubin"))
    image = fatbin.index(kept)
    places = [(0, 8), (image, 64), (image + rng.randrange(10_000, 60_000), 16)]
    (offset, size), way = places[seed % 3], (seed + seed // 3) % 3
    command = [*compiler.split(), *model.split(), rng.choice(["-O0", "-O1", "-O2", "-Os", "-O3"])]
    command += "-w", "-Iinclude", f"-DREGISTERED={registered}", f"-DOFFSET={offset}"
    command += f"-DSIZE={size}", f"-DWAY={way}"
    objects = [tmp_path / f"{unit}.o" for unit in ("first", "second")]
    for path in objects:
        names = f"-DREAD={path.stem}", f"-DWRAPPER=wrapper_of_{path.stem}"
        oracles.run(*command, *names, "-c", "by_address.c", "-o", path, cwd=folder)
    expected = f"-DEXPECTED={','.join(map(str, fatbin[offset : offset + size]))}"
    oracles.run(*command, expected, "by_address_main.c", *objects, "-o", tmp_path / "a", cwd=folder)

    prune(tmp_path / "a", tmp_path / "pruned", gpus="a100", compress=rng.random() < 0.5, jobs=1)
    assert (status_of(tmp_path / "a", cpu), status_of(tmp_path / "pruned", cpu)) == (0, 0), command
