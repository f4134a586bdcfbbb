"""Occupancy against cuda_occupancy.h and clang, over seeded sweeps."""

import importlib.metadata
import random
import re
import shutil
import subprocess
from math import ceil

import pytest

from gpuobj.gpus.launching import launchability
from gpuobj.gpus.occupancy import Usage, occupancy
from gpuobj.gpus.residency import HARDWARE

pytestmark = pytest.mark.oracle

# The header leaves threads and shared KiB per multiprocessor to its caller.
# These are the figures of libcu++'s arch_traits.h.
DEVICES = {
    (2048, 64): (50, 53, 60, 62),
    (2048, 96): (52, 61, 70),
    (1024, 64): (75,),
    (2048, 164): (80,),
    (1536, 100): (86, 88, 89, 120, 121),
    (1536, 164): (87,),
    (2048, 228): (90, 100, 103),
    (1024, 228): (107,),
    (1536, 228): (101, 110),
}
LIMITER_BITS = {"block-size": 0x9, "registers": 0x2, "shared-memory": 0x4, "barriers": 0x10}

CALCULATOR = r"""
#include <cstdio>
#include <cuda_occupancy.h>
int main() {
  int sm, threads, kib, registers, shared, dynamic, barriers, block;
  while (scanf("%d %d %d %d %d %d %d %d", &sm, &threads, &kib, &registers, &shared, &dynamic,
               &barriers, &block) == 8) {
    cudaOccDeviceProp device;
    device.computeMajor = sm / 10;
    device.computeMinor = sm % 10;
    device.maxThreadsPerBlock = 1024;
    device.maxThreadsPerMultiprocessor = threads;
    device.regsPerBlock = sm == 53 || sm == 62 ? 32768 : 65536;
    device.regsPerMultiprocessor = 65536;
    device.warpSize = 32;
    device.numSms = 1;
    device.sharedMemPerBlock = 48 * 1024;
    device.sharedMemPerMultiprocessor = kib * 1024;
    device.reservedSharedMemPerBlock = sm >= 80 ? 1024 : 0;
    device.sharedMemPerBlockOptin = kib * 1024 - device.reservedSharedMemPerBlock;
    cudaOccFuncAttributes kernel;
    kernel.maxThreadsPerBlock = 1024;
    kernel.numRegs = registers;
    kernel.sharedSizeBytes = shared;
    kernel.shmemLimitConfig = FUNC_SHMEM_LIMIT_OPTIN;
    kernel.maxDynamicSharedSizeBytes = dynamic;
    kernel.numBlockBarriers = barriers;
    cudaOccDeviceState state;
    cudaOccResult result;
    int grid, best;
    if (cudaOccMaxActiveBlocksPerMultiprocessor(&result, &device, &kernel, &state, block, dynamic))
      return 1;
    if (cudaOccMaxPotentialOccupancyBlockSize(&grid, &best, &device, &kernel, &state, dynamic))
      return 1;
    printf("%d %u %d\n", result.activeBlocksPerMultiprocessor, result.limitingFactors, best);
  }
}
"""


def run(*command, text=None):
    if not shutil.which(command[0]):
        pytest.skip(f"{command[0]} is not installed")
    return subprocess.run(command, input=text, capture_output=True, text=True, check=True)


def header_folder():
    try:
        runtime = importlib.metadata.distribution("nvidia-cuda-runtime")
    except importlib.metadata.PackageNotFoundError:
        pytest.skip("nvidia-cuda-runtime is not installed")
    if tuple(map(int, runtime.version.split(".")[:2])) < (13, 5):
        pytest.skip("needs nvidia-cuda-runtime 13.5 or later")
    return next(file for file in runtime.files if file.name == "cuda_occupancy.h").locate().parent


def cuda_cases(rng):
    for (threads, kib), members in DEVICES.items():
        for sm in members * 500:
            registers = rng.randint(1, rng.choice((40, 128, 255)))
            shared = rng.randint(0, rng.choice((0, 4096, 49152)))
            dynamic = rng.randint(0, rng.choice((0, 0, 8192, kib * 1100)))
            block = rng.choice((rng.randint(1, 1024), 32 << rng.randint(0, 5)))
            yield sm, threads, kib, registers, shared, dynamic, rng.choice((0, 1, 1, 3, 16)), block


def test_the_largest_launch_is_the_last_that_the_header_lets_in(tmp_path):
    program = tmp_path / "calculator"
    run("g++", "-xc++", "-", "-I", header_folder(), "-o", program, text=CALCULATOR)
    cases, fits = [], []
    for sm, threads, kib, registers, shared, _, barriers, _ in cuda_cases(random.Random(2)):
        found = launchability(f"sm_{sm}", Usage(registers, shared, barriers))
        block, dynamic = found.max_block_size, found.max_dynamic_shared_bytes
        start = sm, threads, kib, registers, shared
        cases += [(*start, dynamic, barriers, block), (*start, dynamic + 1, barriers, block)]
        cases.append((*start, 0, barriers, block + 1))
        fits += [True, False, False]
    answers = run(program, text="\n".join(" ".join(map(str, case)) for case in cases)).stdout
    for case, fit, answer in zip(cases, fits, answers.splitlines(), strict=True):
        assert (answer.split()[0] != "0") == fit, case


def test_nvidia_matches_cuda_occupancy_h(tmp_path):
    program = tmp_path / "calculator"
    run("g++", "-xc++", "-", "-I", header_folder(), "-o", program, text=CALCULATOR)
    cases = list(cuda_cases(random.Random(1)))
    assert {f"sm_{case[0]}" for case in cases} == {name for name in HARDWARE if "sm" in name}
    answers = run(program, text="\n".join(" ".join(map(str, case)) for case in cases)).stdout
    for case, answer in zip(cases, answers.splitlines(), strict=True):
        sm, threads, _, registers, shared, dynamic, barriers, block = case
        blocks, limiters, best = map(int, answer.split())
        usage = Usage(registers, shared, barriers)
        ours = occupancy(f"sm_{sm}", usage, block, dynamic)
        assert ours.fraction == blocks * -(-block // 32) / (threads // 32), case
        assert ours.fraction == 1 or LIMITER_BITS[ours.limiter] & limiters, case
        free = occupancy(f"sm_{sm}", usage, None, dynamic)
        assert (free.block_size if free.fraction else 0) == best, case
    print(f"{len(cases)} cases")


def amd_kernel(rng, number, block, lds_limit):
    lds = rng.randint(0, rng.choice((0, 2048, 16384, lds_limit)))
    vgpr, sgpr = rng.randint(0, rng.choice((24, 96, 255))), rng.randint(8, 101)
    variable = f"@lds{number} = internal addrspace(3) global [{lds} x i8] poison\n" if lds else ""
    use = f"store volatile i8 0, ptr addrspace(3) @lds{number}" if lds else ""
    return f"""{variable}
        define amdgpu_kernel void @k{number}() "amdgpu-flat-work-group-size"="{block},{block}" {{
          call void asm sideeffect "", "~{{v{vgpr}}},~{{s{sgpr}}}"()
          {use}
          ret void
        }}"""


def amd_builds():
    for processor in HARDWARE:
        if processor.startswith("gfx"):
            yield processor, ()
        if re.fullmatch(r"gfx(1010|1030|1100|1102|1201)", processor):
            for flags in ("-mwavefrontsize64", "-mcumode", "-mwavefrontsize64 -mcumode"):
                yield processor, tuple(flags.split())


def test_amd_matches_clang():
    rng = random.Random(2)
    count, wrong = 0, []
    for processor, flags in amd_builds():
        kib = {"gfx950": 160, "gfx1250": 320, "gfx1251": 320}.get(processor, 64)
        blocks = [rng.choice((64, 256, 1024, rng.randint(1, 1024))) for _ in range(50)]
        source = "\n".join(amd_kernel(rng, n, block, kib << 10) for n, block in enumerate(blocks))
        done = run(
            *("clang-22", "--target=amdgcn-amd-amdhsa", f"-mcpu={processor}", "-nogpulib", *flags),
            *("-O1", "-S", "-xir", "-", "-o", "-", "-Rpass-analysis=kernel-resource-usage"),
            text=source,
        )
        labels = (" VGPRs:", "TotalSGPRs:", r"bytes/block\]:", r"waves/SIMD\]:")
        columns = [map(int, re.findall(rf"{label} (\d+)", done.stderr)) for label in labels]
        allocated = map(int, re.findall(r"amdhsa_next_free_vgpr (\d+)", done.stdout))
        lanes = int(re.search(r"\.wavefront_size: (\d+)", done.stdout)[1])
        for block, padded, vgprs, sgprs, lds, waves in zip(
            blocks, allocated, *columns, strict=True
        ):
            count += 1
            # Where registers limit the waves, clang does not round down to whole workgroups.
            simds, per_block = 2 if "-mcumode" in flags else 4, ceil(block / lanes)
            expected = ceil(waves * simds // per_block * per_block / simds)
            # The descriptor's count is padded to fit the answer, so the plain one is tried too.
            for registers in {vgprs, padded}:
                usage = Usage(registers, lds, None, sgprs, lanes, "-mcumode" not in flags)
                ours = occupancy(processor, usage, block).warps
                if ours != expected:
                    wrong.append((processor, block, usage[:6], expected, ours))
    print(f"{count} kernels")
    assert count > 1000
    assert wrong == []
