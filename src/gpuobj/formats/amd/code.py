"""What the instructions of AMD kernels say. They vary in length, so llvm-objdump names them."""

import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import cache, lru_cache
from itertools import accumulate

from msgspec.structs import astuple, replace

from gpuobj.binary.elf import (
    ET_REL,
    HEADER,
    SECTION,
    SHF_ALLOC,
    SHF_EXECINSTR,
    SHT_PROGBITS,
    SHT_STRTAB,
    ElfFile,
    Header,
)
from gpuobj.binary.region import Region
from gpuobj.formats.amd.accesses import uses_shared_memory
from gpuobj.formats.amd.program import Place, Program
from gpuobj.formats.instructions import (
    UNKNOWN,
    as_mix,
    declared_features,
    in_order,
    mark_unknown,
    reached,
)
from gpuobj.formats.needs import Needs
from gpuobj.model.kernel import Kernel
from gpuobj.model.limits import Limits, RecordBudget

Disassembler = Callable[[bytes], str]
"""Gives what `llvm-objdump --disassemble` prints for an ELF file."""

_FEATURES = {
    "tensor": r"v_(?:mfma|smfmac|s?wmmac?)_",
    "fp64": r"v_(?!cvt_)\w+_f64",
    "atomics": r"\w+_atomic_|ds_(?:pk_|cond_)?(?:add|r?sub|inc|dec|min|max|and|or|xor|mskor"
    r"|cmpst|cmpstore|wrxchg|storexchg)(?:2|2st64)?_",
    "tma": r"tensor_(?:load|store)_",
    "async-copy": r"(?:global|cluster)_(?:load_lds_|load_async_|store_async_)",
    "local-memory": r"scratch_",
    "texture": r"image_(?!bvh)",
}
_ANY_MEMORY = ("buffer_load_", "buffer_store_", "flat_load_", "flat_store_")
"""These reach the stack too, and before gfx940 most code has no other way."""
_RUNTIME_FUNCTIONS = {
    "__ockl_printf_begin": "printf",
    "__assert_fail": "assert",
    "__assertfail": "assert",
    "__ockl_dm_alloc": "malloc",
}
# In the encodings of any family: s_nop, s_waitcnt, s_setreg_imm32_b32; then s_endpgm or s_trap 2.
_IDLE = rb"(?:..[\x80\x89\x8c]\xbf|..\x80\xb9.{4})*+"
_FRAME = rb"\x80[\x00\x03]\xa1\xbe"
"""`s_mov_b32 s33, 0` starts unoptimised code, where even an empty kernel stores its arguments."""
_STUB = re.compile(
    rb"%b(?:%b)?%b(?:..[\x81\xb0]|\x02\x00[\x90\x92])\xbf" % (_IDLE, _FRAME, _IDLE), re.DOTALL
)
_HAS_FRAME = re.compile(_IDLE + _FRAME, re.DOTALL)
_LINE = re.compile(r"^\s+(\S+).*// ([0-9A-F]+):", re.MULTILINE)
_BYTES_PER_RUN = 4 << 20
"""The text is some twenty times as long."""
_SECTION_NAMES = b"\0.text\0".ljust(8, b"\0")


def describe_amdgpu(
    region: Region,
    kernels: Sequence[Kernel],
    needs: Needs,
    limits: Limits,
    disassemble: Disassembler,
) -> None:
    program = Program(ElfFile(region.in_memory(), limits), RecordBudget(limits, "references"))
    places = program.functions
    found = [(each, places[each.name]) for each in kernels if each.name in places]
    missing = (each for each in kernels if each.name not in places)
    mark_unknown(missing, "no symbol says where the kernel's code is")
    if needs.stubs:
        for kernel, place in found:
            start = program.contents(place.section), place.offset
            kernel.stub = (
                True if _STUB.match(*start) else None if _HAS_FRAME.match(*start) else False
            )
    if not (needs.features or needs.mix):
        return
    callees = cache(program.callees)
    functions = {place: reached(place, callees, program.budget) for _, place in found}
    wanted = sorted({function for listed in functions.values() for function in listed})
    mixes = dict(_mixes(program, wanted, disassemble))
    for kernel, place in found:
        kernel.instructions = mixes[place].total()
        if needs.mix:
            kernel.instruction_mix = as_mix(mixes[place])
        if needs.features:
            symbols = filter(None, map(program.symbols.get, functions[place]))
            calls = filter(None, (_RUNTIME_FUNCTIONS.get(each.name) for each in symbols))
            mnemonics = set[str]().union(*map(mixes.__getitem__, functions[place]))
            if UNKNOWN in mnemonics:
                mark_unknown([kernel], "llvm-objdump is too old for some of the instructions")
            kernel.uses = in_order([*calls, *_features(kernel, mnemonics)])


def mark_dynamic_shared(
    region: Region, kernels: Sequence[Kernel], target: str | None, limits: Limits
) -> None:
    """Those that use shared memory, and declare none."""
    program = Program(ElfFile(region.in_memory(), limits), RecordBudget(limits, "references"))
    for kernel in (each for each in kernels if each.static_shared_bytes == 0):
        place = program.functions.get(kernel.name)
        if place and uses_shared_memory(program.bytes_at(place), target):
            kernel.launch = replace(kernel.launch, dynamic_shared=True)


def _features(kernel: Kernel, mnemonics: set[str]) -> set[str]:
    found = declared_features(kernel).union(*map(_features_of, mnemonics))
    has_stack = kernel.private_bytes or kernel.launch.dynamic_stack
    if has_stack and any(each.startswith(_ANY_MEMORY) for each in mnemonics):
        found.add("local-memory")
    return found


@lru_cache(maxsize=4096)
def _features_of(mnemonic: str) -> frozenset[str]:
    return frozenset(name for name, pattern in _FEATURES.items() if re.match(pattern, mnemonic))


def _mixes(
    program: Program, functions: list[Place], disassemble: Disassembler
) -> Iterator[tuple[Place, Counter[str]]]:
    batch: dict[Place, bytes] = {}
    size = 0
    for function in functions:
        batch[function] = program.bytes_at(function)
        size += len(batch[function])
        if size >= _BYTES_PER_RUN or function is functions[-1]:
            text = disassemble(_bare_object(program.elf, b"".join(batch.values())))
            lines = _LINE.findall(text)
            names = [UNKNOWN if name[0] in ".<" else name for name, _ in lines]
            offsets = accumulate(map(len, batch.values()), initial=0)
            cuts = [bisect_left(lines, at, key=lambda line: int(line[1], 16)) for at in offsets]
            for place, first, last in zip(batch, cuts, cuts[1:], strict=False):
                yield place, Counter(names[first:last])
            batch, size = {}, 0


def _bare_object(elf: ElfFile, code: bytes) -> bytes:
    """An object for the same processor with only this code: no padding, data or names."""
    header = Header(*elf.region.unpack(HEADER, 0, "the ELF header"))
    header.type, header.entry = ET_REL, 0
    header.segments_offset = header.segment_size = header.segment_count = 0
    header.sections_offset, header.section_size = HEADER.size, SECTION.size
    header.section_count, header.names_index = 3, 1
    start = HEADER.size + 3 * SECTION.size
    names = SECTION.pack(0, SHT_STRTAB, 0, 0, start, len(_SECTION_NAMES), 0, 0, 1, 0)
    start += len(_SECTION_NAMES)
    text = SECTION.pack(1, SHT_PROGBITS, SHF_EXECINSTR | SHF_ALLOC, 0, start, len(code), 0, 0, 4, 0)
    sections = bytes(SECTION.size) + names + text
    return HEADER.pack(*astuple(header)) + sections + _SECTION_NAMES + code
