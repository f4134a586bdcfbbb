"""Spill bytes and lines of source, against the compilers and their disassemblers."""

import re
import shlex
import subprocess
from collections import Counter
from os.path import basename

import pytest

import gpuobj
from tests import fixtures, oracles

pytestmark = pytest.mark.oracle
SOURCES = fixtures.FOLDER / "sources"
PRESSURE = """
#include "portable.h"
template <class T, int N> __device__ inline void churn(T* data, int rounds) {
  T held[N];
#pragma unroll
  for (int i = 0; i < N; ++i) held[i] = data[threadIdx.x + 1024 * i];
#pragma unroll 1
  for (int round = 0; round < rounds; ++round)
#pragma unroll
    for (int i = 0; i < N; ++i) held[i] = held[i] * held[(i + 3) % N] + 5;
#pragma unroll
  for (int i = 0; i < N; ++i) data[threadIdx.x + 1024 * i] = held[i];
}
template <class T, int N> __global__ void __launch_bounds__(1024) kernel(T* data, int rounds) {
  churn<T, N>(data, rounds);
}
"""
HIP = shlex.split("-x hip -c --cuda-device-only --no-gpu-bundle-output -nogpuinc -nogpulib -O2")


def source_with(folder, counts, types=("float", "double", "short", "long long")):
    lines = (
        f"template __global__ void kernel<{t}, {n}>({t}*, int);" for t in types for n in counts
    )
    (folder / "k.cu").write_text(PRESSURE + "\n".join(lines))
    return folder / "k.cu"


@pytest.mark.parametrize("target", ["sm_75", "sm_80", "sm_89", "sm_90", "sm_100", "sm_120"])
def test_spill_bytes_are_those_of_ptxas(tmp_path, target):
    source, cubin = source_with(tmp_path, range(66, 96, 6)), tmp_path / "k.cubin"
    command = [oracles.tool("nvcc"), "-cubin", f"-arch={target}", "-Xptxas=-v", f"-I{SOURCES}"]
    log = subprocess.run([*command, source, "-o", cubin], capture_output=True, text=True).stderr
    said = re.findall(r"properties for (\S+)\n.* (\d+) bytes spill stores, (\d+) bytes", log)
    expected = {name: (int(stores), int(loads)) for name, stores, loads in said}
    assert sum(map(any, expected.values())) >= 17
    rows = gpuobj.list_kernels(cubin).rows
    assert {x.name: (x.spill_store_bytes, x.spill_load_bytes) for x in rows} == expected


def bytes_by_line(path):
    rows = gpuobj.size(path, by="line").rows
    return {basename(row.key[0]): row.decoded_bytes for row in rows if row.key[0][0] != "["}


@pytest.mark.parametrize("source", ["launches.cu", "../../edits/sources/cub_library.cu"])
@pytest.mark.parametrize(
    "options", ["-lineinfo -arch=sm_80", "-lineinfo -arch=sm_120 -rdc=true", "-G -arch=sm_90"]
)
def test_lines_are_those_of_nvdisasm(tmp_path, source, options):
    cubin = tmp_path / "k.cubin"
    oracles.run(
        "nvcc", "-cubin", "--extended-lambda", *options.split(), SOURCES / source, "-o", cubin
    )
    expected, line = Counter(), None
    for text in oracles.run("nvdisasm", "-g", "-c", cubin).splitlines():
        if place := re.search(r'//## File "(.*?)", line (\d+)', text):
            line = f"{basename(place[1])}:{place[2]}"
        elif re.match(r"//-+ \.text\.(?!_Z)", text):
            line = None  # One of ptxas's own functions, which have no source.
        elif line and re.match(r"\s+/\*[0-9a-f]{4,}\*/", text):
            expected[line] += 16
    assert bytes_by_line(cubin) == expected != {}


@pytest.mark.parametrize("options", ["-gline-tables-only", "-g", "-gdwarf-4"])
@pytest.mark.parametrize("processor", ["gfx90a", "gfx1201"])
def test_lines_and_functions_are_those_of_llvm(tmp_path, processor, options):
    path = tmp_path / "k.hsaco"
    oracles.run(
        "clang", *HIP, options, f"--offload-arch={processor}", SOURCES / "launches.cu", "-o", path
    )
    listing = oracles.run("llvm-objdump", "-d", path)
    sizes = {
        at: len(words.split()) * 4 for at, words in re.findall(r"// (\w+): ([0-9A-F ]+)", listing)
    }
    asked = "\n".join(f"0x{at}" for at in sizes)
    command = [oracles.tool("llvm-symbolizer"), f"--obj={path}", "--no-demangle", "--basenames"]
    answers = subprocess.run(command, input=asked, capture_output=True, text=True).stdout
    expected = Counter()
    for size, answer in zip(sizes.values(), answers.strip().split("\n\n"), strict=True):
        function, place = answer.splitlines()[:2]
        if function != "??" and not place.endswith(":0:0"):
            expected[place.rpartition(":")[0], function] += size
    rows = gpuobj.size(path, by="line,function").rows
    found = {(basename(x.key[0]), x.key[1]): x.decoded_bytes for x in rows if x.key[0][0] != "["}
    assert found == expected != {}


@pytest.mark.parametrize(
    "processor", ["gfx906", "gfx90a", "gfx942", "gfx1030", "gfx1100", "gfx1201"]
)
def test_amd_spill_instructions_are_those_that_clang_marks(tmp_path, processor):
    source, path = tmp_path / "k.cu", tmp_path / "k.hsaco"
    source.write_text(
        '#include "pressure.h"\n'
        "__global__ void kernel(float* data) { reverse<250>(data); reverse<200>(data); }"
    )
    command = [*HIP, "-gline-tables-only", f"--offload-arch={processor}", f"-I{SOURCES}", source]
    oracles.run("clang", *command, "-o", path)
    marked = len(re.findall("Folded (?:Spill|Reload)", oracles.run("clang", *command, "-S", "-o-")))
    [row] = gpuobj.find_kernel(path, "kernel").rows
    assert sum(each.spill_instructions for each in row.lines) == marked > 0
