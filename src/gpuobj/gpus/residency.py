"""How many warps or waves each of a kernel's resources lets stay on a multiprocessor."""

from typing import Literal, NamedTuple

Limiter = Literal[
    "none",
    "registers",
    "scalar-registers",
    "shared-memory",
    "barriers",
    "block-size",
    "launch-bounds",
]

MAX_BLOCK_SIZE = 1024
_KIB = 1024
WITHOUT_OPT_IN = 48 * _KIB
"""The shared memory that a CUDA block gets unless the program asks for more."""


class Demand(NamedTuple):
    registers: int
    sgprs: int
    shared_bytes: int
    barriers: int


def _groups(count: int, size: int) -> int:
    return -(-count // size)


def _round_up(count: int, unit: int) -> int:
    return _groups(count, unit) * unit


class CudaSm(NamedTuple):
    """One NVIDIA multiprocessor, counted in warps."""

    capacity: int
    blocks: int
    shared_kib: int
    reserve: int = 1024
    shared_unit: int = 128
    barriers: int | None = None
    """None where barriers do not limit."""
    shared_opt_in: bool = True
    registers_per_block: int = 65536
    partitions: int = 4
    lanes: int = 32

    @property
    def shared_per_block(self) -> int:
        return self.shared_kib * _KIB - self.reserve if self.shared_opt_in else WITHOUT_OPT_IN

    def limits(self, demand: Demand, block_size: int) -> dict[Limiter, int]:
        warps = _groups(block_size, self.lanes)
        blocks: dict[Limiter, int] = {}
        if demand.registers:
            blocks["registers"] = self._blocks_by_registers(demand.registers, warps)
        if shared := _round_up(demand.shared_bytes + self.reserve, self.shared_unit):
            fits = self.shared_opt_in or shared <= WITHOUT_OPT_IN
            blocks["shared-memory"] = self.shared_kib * _KIB // shared if fits else 0
        if self.barriers and demand.barriers:
            blocks["barriers"] = self.barriers // demand.barriers
        blocks["block-size"] = min(self.blocks, self.capacity // warps)
        return {limiter: count * warps for limiter, count in blocks.items()}

    def _blocks_by_registers(self, registers: int, warps: int) -> int:
        per_warp = _round_up(registers * self.lanes, 256)
        # Even sm_60, with its two partitions, launches only what fits into four.
        if registers > 256 or per_warp * _round_up(warps, 4) > self.registers_per_block:
            return 0
        return 65536 // self.partitions // per_warp * self.partitions // warps


class AmdSimd(NamedTuple):
    """One AMD SIMD, counted in waves, with the compute unit or workgroup processor around it."""

    capacity: int
    vgprs: int
    granule: int
    lds_kib: int
    lanes: int = 64
    """The wave size that `vgprs` and `granule` are for."""
    lds_kib_per_block: int = 64
    has_wgp_mode: bool = False
    simds: int = 4
    blocks: int = 16

    @property
    def limited_by_sgprs(self) -> bool:
        return self.lanes == 64 and not self.has_wgp_mode

    @property
    def shared_per_block(self) -> int:
        return self.lds_kib_per_block * _KIB

    def in_mode(self, wavefront_size: int, wgp_mode: bool) -> "AmdSimd":
        wider = wavefront_size // self.lanes
        simd = self._replace(
            lanes=wavefront_size, vgprs=self.vgprs // wider, granule=self.granule // wider
        )
        if not self.has_wgp_mode:
            return simd
        if wgp_mode:
            return simd._replace(blocks=32)
        return simd._replace(simds=2, lds_kib=self.lds_kib // 2)

    def limits(self, demand: Demand, block_size: int) -> dict[Limiter, int]:
        per_block = _groups(block_size, self.lanes)
        by_register_file: dict[Limiter, int] = {}
        if demand.registers:
            by_register_file["registers"] = self.vgprs // _round_up(demand.registers, self.granule)
        if self.limited_by_sgprs:
            lost = sum(demand.sgprs > step for step in (80, 88, 100))
            by_register_file["scalar-registers"] = 10 - lost
        blocks = {
            limiter: waves * self.simds // per_block
            for limiter, waves in by_register_file.items()
            if waves < self.capacity
        }
        if demand.shared_bytes:
            fits = demand.shared_bytes <= self.shared_per_block
            blocks["shared-memory"] = self.lds_kib * _KIB // demand.shared_bytes if fits else 0
        by_slots = self.capacity * self.simds // per_block
        # A workgroup of one wave needs no barrier, and barriers are what caps their number.
        blocks["block-size"] = by_slots if per_block == 1 else min(by_slots, self.blocks)
        return {
            limiter: _groups(count * per_block, self.simds) for limiter, count in blocks.items()
        }


_MAXWELL = CudaSm(64, 32, 64, reserve=0, shared_unit=256, shared_opt_in=False)
_RDNA = AmdSimd(16, 1024, 16, 128, lanes=32, has_wgp_mode=True)

# NVIDIA's figures are those of cuda_occupancy.h and libcu++'s arch_traits.h; AMD's follow clang.
_MEMBERS: dict[str, CudaSm | AmdSimd] = {
    "sm_50": _MAXWELL,
    "sm_52 sm_61": _MAXWELL._replace(shared_kib=96),
    "sm_53 sm_62": _MAXWELL._replace(registers_per_block=32768),
    "sm_60": _MAXWELL._replace(partitions=2),
    "sm_70": CudaSm(64, 32, 96, reserve=0, shared_unit=256),
    "sm_75": CudaSm(32, 16, 64, reserve=0, shared_unit=256),
    "sm_80": CudaSm(64, 32, 164),
    "sm_86 sm_88": CudaSm(48, 16, 100),
    "sm_87": CudaSm(48, 16, 164),
    "sm_89": CudaSm(48, 24, 100),
    "sm_90 sm_100": CudaSm(64, 32, 228, barriers=64),
    "sm_103": CudaSm(64, 32, 228, barriers=32),
    "sm_107": CudaSm(32, 16, 228, barriers=16),
    "sm_101 sm_110": CudaSm(48, 24, 228, barriers=24),
    "sm_120 sm_121": CudaSm(48, 24, 100, barriers=24),
    "gfx803 gfx900 gfx902 gfx904 gfx906 gfx908 gfx909 gfx90c gfx9-generic": AmdSimd(10, 256, 4, 64),
    "gfx90a gfx942 gfx9-4-generic": AmdSimd(8, 512, 8, 64),
    "gfx950": AmdSimd(8, 512, 8, 160, lds_kib_per_block=160),
    "gfx1010 gfx1011 gfx1012 gfx1013 gfx10-1-generic": _RDNA._replace(capacity=20, granule=8),
    "gfx1030 gfx1031 gfx1032 gfx1033 gfx1034 gfx1035 gfx1036 gfx10-3-generic": _RDNA,
    "gfx1102 gfx1103 gfx1150 gfx1152 gfx1153 gfx11-generic": _RDNA,
    "gfx1100 gfx1101 gfx1151 gfx1200 gfx1201 gfx12-generic": _RDNA._replace(vgprs=1536, granule=24),
    "gfx1250 gfx1251": AmdSimd(16, 1024, 16, 320, lanes=32, lds_kib_per_block=320),
}
HARDWARE = {name: hardware for names, hardware in _MEMBERS.items() for name in names.split()}
