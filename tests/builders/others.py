"""Vulkan's SPIR-V, zebins, Tile IR and bare LTO-IR."""

import struct

from tests.builders import elf

LTO_IR = b"\xed\x43\x4e\x7f\x01\x43\x02\x83" + bytes(range(1, 40))
EM_INTELGT = 205


def _instruction(opcode, *operands):
    return struct.pack(f"<{1 + len(operands)}I", (1 + len(operands)) << 16 | opcode, *operands)


def spirv(functions=1):
    """A Vulkan compute shader. One constant has the bits of an OpFunctionEnd."""
    parts = [
        struct.pack("<5I", 0x07230203, 0x10000, 0, 10 + 2 * functions, 0),
        _instruction(17, 1),  # OpCapability Shader
        _instruction(14, 0, 1),  # OpMemoryModel Logical GLSL450
        _instruction(15, 5, 10, int.from_bytes(b"main", "little"), 0),  # OpEntryPoint GLCompute
        _instruction(16, 10, 17, 1, 1, 1),  # OpExecutionMode LocalSize
        _instruction(19, 1),  # OpTypeVoid
        _instruction(33, 2, 1),  # OpTypeFunction
        _instruction(21, 3, 32, 0),  # OpTypeInt
        _instruction(43, 3, 4, 0x10038),  # OpConstant
    ]
    for result in range(10, 10 + 2 * functions, 2):
        # OpFunction, OpLabel, OpReturn, OpFunctionEnd
        parts += [_instruction(54, 1, result, 0, 2), _instruction(248, result + 1)]
        parts += [_instruction(253), _instruction(56)]
    return b"".join(parts)


def zebin(version=(20, 1, 0), *, with_spirv=False):
    major, minor, revision = version
    note = struct.pack("<III8sI", 8, 4, 6, b"IntelGT", major << 22 | minor << 14 | revision)
    info = b"kernels:\n  - name: add_one\n    execution_env:\n      has_dpas: true\n"
    info += b"      spill_size: 96\n"
    sections = [
        elf.Section(".text.add_one", b"\x61" * 32, flags=6),
        elf.Section(".text.Intel_Symbol_Table_Void_Program", b"\x61" * 16, flags=6),
        elf.Section(".ze_info", info, type=0xFF000011),
        elf.Section(".note.intelgt.compat", note, type=7),
        *[elf.Section(".spv", spirv(), type=0xFF000009)] * with_spirv,
    ]
    return elf.elf(sections, machine=EM_INTELGT, type=elf.ET_REL)


def tile_ir():
    """A section of functions, aligned to 8, and one of strings."""
    functions = b"\x82\x82\x01\x08" + b"\1" * 130
    return b"\x7fTileIR\0\x0d\x05\0\0" + functions + b"\1\7add_one" + b"\0"
