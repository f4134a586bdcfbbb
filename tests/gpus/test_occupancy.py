import pickle

import pytest

from gpuobj.gpus.occupancy import Usage, next_step, occupancy
from gpuobj.model.errors import RequestError

# Target, registers, shared, dynamic, barriers and block size; then the resident blocks and the
# best block size that cuda_occupancy.h 13.5 gave.
FROM_THE_HEADER = [
    ("sm_52", 32, 30000, 20000, 1, 256, 0, 0),
    ("sm_53", 64, 0, 0, 1, 1024, 0, 512),
    ("sm_60", 40, 0, 0, 1, 64, 25, 800),
    ("sm_70", 72, 4096, 0, 1, 96, 9, 896),
    ("sm_75", 32, 20000, 0, 1, 128, 3, 1024),
    ("sm_80", 48, 0, 0, 1, 256, 5, 640),
    ("sm_80", 255, 0, 0, 1, 1024, 0, 256),
    ("sm_86", 56, 0, 0, 1, 256, 4, 576),
    ("sm_86", 64, 0, 0, 1, 128, 8, 1024),
    ("sm_86", 56, 0, 0, 1, 128, 9, 576),
    ("sm_89", 16, 0, 0, 0, 32, 24, 768),
    ("sm_90", 32, 0, 100000, 1, 256, 2, 1024),
    ("sm_90", 32, 0, 232449, 1, 256, 0, 0),
    ("sm_103", 24, 0, 0, 3, 64, 10, 1024),
    ("sm_107", 40, 1000, 0, 2, 100, 8, 1024),
    ("sm_120", 16, 0, 0, 16, 128, 1, 1024),
]
# Processor, VGPRs, SGPRs, LDS, wave size, WGP mode and block size; then clang 22's waves.
FROM_CLANG = [
    ("gfx900", 15, 72, 11748, 64, True, 256, 5),
    ("gfx906", 4, 60, 212, 64, True, 1024, 8),
    ("gfx908", 70, 26, 32318, 64, True, 128, 1),
    ("gfx90a", 111, 65, 53, 64, True, 256, 4),
    ("gfx942", 21, 24, 5966, 64, True, 64, 3),
    ("gfx950", 5, 15, 1822, 64, True, 512, 8),
    ("gfx1010", 6, 30, 0, 32, True, 64, 16),
    ("gfx1030", 18, 95, 10277, 32, False, 192, 15),
    ("gfx1100", 101, 58, 744, 32, True, 256, 12),
    ("gfx1100", 54, 30, 706, 64, True, 256, 12),
    ("gfx1201", 11, 47, 1080, 32, True, 96, 16),
    ("gfx1250", 10, 54, 0, 32, True, 256, 16),
]


@pytest.mark.parametrize("case", FROM_THE_HEADER, ids=str)
def test_nvidia(case):
    target, registers, shared, dynamic, barriers, block, blocks, best = case
    usage = Usage(registers, shared, barriers)
    assert occupancy(target, usage, block, dynamic).warps == blocks * -(-block // 32)
    free = occupancy(target, usage, None, dynamic)
    assert (free.block_size if free.fraction else 0) == best


@pytest.mark.parametrize("case", FROM_CLANG, ids=str)
def test_amd(case):
    target, vgprs, sgprs, lds, lanes, wgp_mode, block, waves = case
    assert occupancy(target, Usage(vgprs, lds, None, sgprs, lanes, wgp_mode), block).warps == waves


@pytest.mark.parametrize(
    ("target", "bounds", "given", "size", "source"),
    [
        ("sm_80", {"max_block_size": 256}, 128, 128, "given"),
        ("sm_80", {"max_block_size": 256}, None, 256, "launch-bounds"),
        ("sm_80", {"max_block_size": 1024}, None, 1024, "launch-bounds"),
        ("sm_80", {"required_block_size": 96}, None, 96, "launch-bounds"),
        ("sm_86", {}, None, 768, "best"),
        ("gfx90a:xnack-", {"max_block_size": 256}, None, 256, "launch-bounds"),
        # Three workgroups of 13 waves; from 14 waves on, only two fit into the 40 slots.
        ("gfx906", {"max_block_size": 1024}, None, 832, "best"),
    ],
)
def test_block_size(target, bounds, given, size, source):
    result = occupancy(target, Usage(16, 0, sgprs=16, **bounds), given)
    assert (result.block_size, result.block_size_source) == (size, source)
    assert pickle.loads(pickle.dumps(result)) == result


@pytest.mark.parametrize(
    ("target", "usage", "block", "limiter", "step"),
    [
        ("sm_86", Usage(64, 0), 128, "registers", "8 fewer registers gives 75%"),
        ("sm_80", Usage(64, 0), None, "registers", "8 fewer registers gives 56% at block size 576"),
        (
            "sm_75",
            Usage(32, 32769),
            512,
            "shared-memory",
            "1 fewer byte of shared memory gives 100%",
        ),
        (
            "sm_75",
            Usage(72, 40000),
            512,
            "registers",
            "8 fewer registers with 7,232 fewer bytes of shared memory gives 100%",
        ),
        ("sm_120a", Usage(16, 0, 16), 128, "barriers", "4 fewer barriers gives 17%"),
        ("sm_80", Usage(16, 0), 32, "block-size", "block size 1024 gives 100%"),
        ("sm_80", Usage(16, 0, required_block_size=32), None, "block-size", None),
        (
            "sm_80",
            Usage(16, 0, max_block_size=128),
            256,
            "launch-bounds",
            "block size 128 gives 100%",
        ),
        ("sm_80", Usage(16, 0, required_block_size=1 << 40), None, "launch-bounds", None),
        ("sm_80", Usage(32, 0), 256, "none", None),
        ("gfx90a", Usage(72, 0, sgprs=90), 256, "registers", "8 fewer registers gives 100%"),
        ("gfx906", Usage(8, 0, sgprs=96), 256, "scalar-registers", "8 fewer SGPRs gives 90%"),
    ],
)
def test_limiter_and_next_step(target, usage, block, limiter, step):
    assert occupancy(target, usage, block).limiter == limiter
    found = next_step(target, usage, block)
    assert (found and str(found)) == step


def test_too_much_lds_cannot_launch():
    result = occupancy("gfx1100", Usage(24, 65536, None, None, 32, True), 256, 1)
    assert (result.fraction, result.limiter) == (0, "shared-memory")


@pytest.mark.parametrize(
    ("target", "usage", "says"),
    [
        ("sm_35", Usage(32, 0), "limits of sm_35"),
        ("gfx1310", Usage(32, 0), "limits of gfx1310"),
        ("strange", Usage(32, 0), "limits of strange"),
        ("sm_80", Usage(None, 0), "register count"),
        ("sm_80", Usage(32, None), "shared memory"),
        ("sm_80", Usage(-1, 0), "negative"),
        ("sm_90", Usage(32, 0), "barrier count"),
        ("gfx90a", Usage(32, 0), "SGPR count"),
        ("gfx1100", Usage(32, 0, wgp_mode=True), "wavefront size"),
        ("gfx1100", Usage(32, 0, wavefront_size=32), "WGP"),
    ],
)
def test_unknown(target, usage, says):
    result = occupancy(target, usage)
    assert (result.fraction, result.limiter, next_step(target, usage)) == (None, None, None)
    assert says in result.limitation


@pytest.mark.parametrize(("block", "dynamic"), [(0, 0), (1025, 0), (32, -1)])
def test_impossible_request(block, dynamic):
    with pytest.raises(RequestError):
        occupancy("sm_80", Usage(32, 0), block, dynamic)
