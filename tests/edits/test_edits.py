"""`regressions` on edits to two libraries. They are model-labelled, and were before any was run."""

from pathlib import Path

import pytest

import gpuobj
from tests import fixtures, oracles
from tests.command import run

pytestmark = [pytest.mark.oracle, pytest.mark.large]
SOURCES = Path(__file__).parent / "sources"
SM_80, SM_90 = (f"-gencode=arch=compute_{n},code=sm_{n}" for n in (80, 90))
PTX = "-gencode=arch=compute_80,code=compute_80"
COMMANDS = {
    "cub": f"nvcc -c --extended-lambda -O3 {SM_80} {SM_90} {PTX}",
    "hip": "clang -x hip -c -nogpuinc -nogpulib -O2 --offload-arch=gfx942 --offload-arch=gfx1100",
}
LAMBDA = (
    "  thrust::for_each_n(thrust::device, first, count, [=] __device__(int i) { data[i] += 1; });\n"
)
HARMFUL = {
    "cub: a double literal": ("total * 0.1f", "total * 0.1"),
    "cub: printf left in": ("  Scan(storage)", '  printf("%d", items[0]);\n  Scan(storage)'),
    "cub: a guard raised": ("__CUDA_ARCH__ >= 800", "__CUDA_ARCH__ >= 900"),
    "cub: a plain copy": (
        "__pipeline_memcpy_async(&tile[threadIdx.x], &in[threadIdx.x], 4)",
        "tile[threadIdx.x] = in[threadIdx.x]",
    ),
    "cub: bounds that spill": ("__launch_bounds__(256) mirror", "__launch_bounds__(256, 8) mirror"),
    "cub: bounds halved": ("__launch_bounds__(512)", "__launch_bounds__(256)"),
    "cub: a target dropped": (f" {SM_90}", ""),
    "cub: -G": ("-O3", "-G"),
    "hip: a double literal": ("a * 0.3f", "a * 0.3"),
    "hip: a misspelled guard": ("__gfx942__", "__gfx924__"),
    "hip: a huge tile": ("tile[2048];\n  tile[threadIdx.x]", "tile[15000];\n  tile[(int)*data]"),
    "hip: more live values": ("HELD = 40", "HELD = 200"),
    "hip: wave64": ("-O2", "-O2 -mwavefrontsize64"),
    "hip: a target dropped": (" --offload-arch=gfx1100", ""),
    "hip: -O0": ("-O2", "-O0"),
}
HARMLESS = {
    "cub: a tuned block": ("SUM_THREADS = 256", "SUM_THREADS = 128"),
    "cub: a further option": ("  float scale;\n", "  float scale;\n  float bias;\n"),
    "cub: a lambda above": ("  thrust::for_each_n", f"{LAMBDA}  thrust::for_each_n"),
    "cub: a host function renamed": ("void rescale(", "void scale_all("),
    "cub: an assertion": ("  int items[4];", "  assert(data);\n  int items[4];"),
    "cub: an inclusive scan": ("ExclusiveSum", "InclusiveSum"),
    "cub: -lineinfo": ("-O3", "-O3 -lineinfo"),
    "cub: a target added": ("-O3", "-O3 -gencode=arch=compute_120,code=sm_120"),
    "hip: another weight": ("0.3f", "0.25f"),
    "hip: more rows": ("ROWS = 4", "ROWS = 8"),
    "hip: a kernel renamed": ("transpose(", "flip("),
    "hip: a further argument": (
        "mirror(volatile float* data)",
        "mirror(volatile float* data, int)",
    ),
    "hip: a lambda above": (
        "  each<<<",
        "  each<<<1, 64>>>([=] __device__(int at) { data[at] = stride * at; });\n  each<<<",
    ),
    "hip: a target added": ("-O2", "-O2 --offload-arch=gfx1201"),
    "hip: -O3": ("-O2", "-O3"),
}


def build(folder, library, before="", after=""):
    source, command = (SOURCES / f"{library}_library.cu").read_text(), COMMANDS[library]
    if before:
        assert (source + command).count(before) == 1
        source, command = source.replace(before, after), command.replace(before, after)
    (folder / "library.cu").write_text(source)
    program, *options = command.split()
    headers = fixtures.FOLDER / "sources"
    oracles.run(program, *options, f"-I{headers}", "library.cu", "-o", "library.o", cwd=folder)
    return folder / "library.o"


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    return {library: build(tmp_path_factory.mktemp(library), library) for library in COMMANDS}


@pytest.mark.parametrize("edit", HARMFUL | HARMLESS)
def test_an_edit(originals, tmp_path, edit):
    library = edit.partition(":")[0]
    edited = build(tmp_path, library, *(HARMFUL | HARMLESS)[edit])
    answer = gpuobj.diff(originals[library], edited, fail_on="regressions")
    assert answer.passed == (edit in HARMLESS), answer.violations


def test_every_printed_name_finds_its_kernel(originals):
    path = originals["cub"]
    rows = gpuobj.list_kernels(path, targets="sm_80", kinds="cubin").rows
    header, *lines = run("kernels", path, "--target=sm_80", "--kind=cubin").stdout.splitlines()
    labels = [line[header.index("KERNEL") :] for line in lines]
    assert any("@" in label for label in labels)
    for row, label in zip(rows, labels, strict=True):
        assert gpuobj.find_kernel(path, label).rows[0].name == row.name
