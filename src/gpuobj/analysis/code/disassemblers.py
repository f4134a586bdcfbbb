"""Runs a vendor's disassembler on some functions of one code object.

A function is named to a tool by number, never by name, so no input can reach its command line.
"""

import os
import re
import sys
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from glob import escape, glob
from typing import NamedTuple

from gpuobj.binary.elf import SHF_EXECINSTR, SHT_DYNSYM, SHT_SYMTAB, STT_FUNC, ElfFile
from gpuobj.formats.amd.descriptor import STT_V2_KERNEL
from gpuobj.formats.amd.processors import KNOWN_PROCESSORS
from gpuobj.formats.amd.symbols import amdgpu_symbols, code_address
from gpuobj.formats.nvidia.cubin.symbols import cubin_symbols
from gpuobj.formats.symbols import DeviceSymbol
from gpuobj.model.errors import MalformedError, UnsupportedError
from gpuobj.model.extras import how_to_install
from gpuobj.system.programs import find_programs, search_path
from gpuobj.system.tools import Tool, llvm_objdump, run_tool

_SECTION_FLAGS, _SYMBOL_INFO = 8, 4
"""Offsets in an ELF64 section header and symbol."""
_GET_NVDISASM = f"put CUDA's bin folder on PATH or, {how_to_install('disasm')}"
_NEWER_NVDISASM = "install a newer one with `pip install -U nvidia-cuda-nvdisasm`"
_FIRST_PROCESSOR_NUMBER = 0x20
_MOST_NUMBERED = 1000
"""Beyond this, a command line may not hold the numbers, and the whole cubin is disassembled."""
_SASS_HEADING = re.compile(r"^//-{5,} (.*?) +-{5,}$", re.MULTILINE)
_SASS_FUNCTION = re.compile(
    r"^(?:\s+\.(?:weak|global)\s.*\n)?\s+\.type\s+(.*),@function$", re.MULTILINE
)
_AMD_ADDRESS = re.compile(r"^([0-9a-f]+) <.*>:$|// ([0-9A-F]{8,}): ")


class Instructions(NamedTuple):
    texts: list[str]
    """One for each name that was asked for."""
    tool: str | None
    """The path of the program that printed them."""


def disassemble_cubin(
    elf: ElfFile, names: Sequence[str], target: str | None, *, lines: bool
) -> Instructions:
    functions = _functions(list(cubin_symbols(elf)), names)
    numbers = sorted({each.number or 0 for each in functions})
    arguments = ["--print-code"]
    if lines:
        arguments.append("--print-line-info")
    if len(numbers) <= _MOST_NUMBERED:
        arguments += ["--cuda-function-index", ",".join(map(str, numbers))]
    tool = Tool("nvdisasm", _nvdisasm_paths(), _GET_NVDISASM, _NEWER_NVDISASM)
    text, path = run_tool(tool, arguments, elf.region.read_all(), target)
    # The last heading is that of the whole cubin's external symbols.
    headings = list(_SASS_HEADING.finditer(text))
    ends = [each.start() for each in headings[1:]] + [len(text)]
    sections = {
        each[1]: text[each.start() : end] for each, end in zip(headings, ends, strict=False)
    }
    preamble = text[: headings[0].start()] if headings else text
    texts = []
    for function in functions:
        section = sections.get(elf.name_of(elf.sections[function.section_index or 0]) or "")
        if section is None and len(functions) == 1:
            # All that the tool printed is of that function, whatever it calls its section.
            section = text[len(preamble) :]
        if section is None:
            raise UnsupportedError(f"{path} finds no instructions for {function.name:.80}")
        # A function that ptxas copied into a kernel is printed within the kernel's section.
        texts.append(_part_of(section, function.name) if function.value else preamble + section)
    return Instructions(texts, path)


def _part_of(section: str, name: str) -> str:
    starts = list(_SASS_FUNCTION.finditer(section))
    ends = [each.start() for each in starts[1:]] + [len(section)]
    parts = (
        section[each.start() : end]
        for each, end in zip(starts, ends, strict=False)
        if each[1] == name
    )
    return next(parts, section)


def disassemble_amdgpu(
    elf: ElfFile, names: Sequence[str], target: str | None, *, lines: bool
) -> Instructions:
    """Linked code has one section of instructions, and so takes one run."""
    symbols = list(amdgpu_symbols(elf))
    functions = _functions(symbols, names)
    processor = _unnamed_processor(elf, target)
    tool, options = llvm_objdump(processor), []
    if processor:
        options.append("--triple=amdgcn-amd-amdhsa")
    if lines:
        options.append("--line-numbers")
    texts: dict[str, str] = {}
    path = None
    for index in dict.fromkeys(each.section_index or 0 for each in functions):
        ranges = dict(_code_ranges(elf, index, symbols, set(names)))
        start, end = min(r.start for r in ranges.values()), max(r.stop for r in ranges.values())
        arguments = [*options, f"--start-address={start:#x}", f"--stop-address={end:#x}"]
        text, path = run_tool(tool, arguments, _with_only_section(elf, index), target)
        _, heading, body = text.partition("Disassembly of section ")
        if not heading:
            raise UnsupportedError(f"{path} finds no instructions for {next(iter(ranges)):.80}")
        body = body.partition("\n")[2]
        texts |= (
            dict.fromkeys(ranges, body) if len(ranges) == 1 else _split_by_address(body, ranges)
        )
    return Instructions([texts[name] for name in names], path)


def _unnamed_processor(elf: ElfFile, target: str | None) -> str | None:
    """The oldest code objects name their processor only in a note, which LLVM does not read."""
    is_in_header = elf.flags & 0xFF >= _FIRST_PROCESSOR_NUMBER
    return target if target in KNOWN_PROCESSORS and not is_in_header else None


def _functions(symbols: list[DeviceSymbol], names: Sequence[str]) -> list[DeviceSymbol]:
    by_name = {each.name: each for each in reversed(symbols) if each.is_code}
    if missing := [name for name in names if name not in by_name]:
        raise MalformedError(f"no symbol says where the code of {missing[0]:.80} is")
    return [by_name[name] for name in names]


def _code_ranges(
    elf: ElfFile, index: int, symbols: list[DeviceSymbol], names: set[str]
) -> Iterator[tuple[str, range]]:
    """The addresses of the named functions in one section. Without a size, one runs to the next."""
    section = elf.sections[index]
    functions = [each for each in symbols if each.is_code and each.section_index == index]
    starts = [*sorted(each.value or 0 for each in functions), section.address + section.size]
    for each in functions:
        if each.name in names:
            start = code_address(elf, each)
            following = starts[min(bisect_left(starts, start + 1), len(starts) - 1)]
            yield each.name, range(start, start + each.size if each.size else following)


def _split_by_address(text: str, ranges: dict[str, range]) -> dict[str, str]:
    """A line without an address, such as a source line, goes with the next that has one."""
    lines = text.split("\n")
    addresses, ends = [], [0]
    for number, line in enumerate(lines):
        if found := _AMD_ADDRESS.search(line):
            addresses.append(int(found[1] or found[2], 16))
            ends.append(number + 1)
    return {
        name: "\n".join(
            lines[
                ends[bisect_left(addresses, each.start)] : ends[bisect_left(addresses, each.stop)]
            ]
        )
        for name, each in ranges.items()
    }


def _with_only_section(elf: ElfFile, wanted: int) -> bytes:
    """A copy in which the addresses mean one section, as each starts at 0 in unlinked code.

    Its v2 kernels become plain functions, which LLVM would otherwise print as raw bytes.
    """
    copy = bytearray(elf.region.read_all())
    for index in range(len(elf.sections)):
        if index != wanted:
            copy[elf.locate_header(index).offset + _SECTION_FLAGS] &= ~SHF_EXECINSTR
    for table in filter(None, map(elf.first_of_type, (SHT_SYMTAB, SHT_DYNSYM))):
        for number, (_, info, *_) in enumerate(elf.symbols(table)):
            if info & 0xF == STT_V2_KERNEL:
                place = table.offset + number * elf.symbol_size + _SYMBOL_INFO
                copy[place] = info & 0xF0 | STT_FUNC
    return bytes(copy)


def _nvdisasm_paths() -> list[str]:
    """The `disasm` extra's copy, which pip does not put on PATH, comes first."""
    patterns = (os.path.join(escape(entry), "nvidia", "*", "bin") for entry in _installed_paths())
    packaged = [folder for pattern in patterns for folder in sorted(glob(pattern), reverse=True)]
    return find_programs("nvdisasm", [*packaged, *search_path()])


def _installed_paths() -> list[str]:
    """Not the current folder, which may be an unpacked package that is only meant to be read."""
    return [entry for entry in sys.path if entry.endswith(("site-packages", "dist-packages"))]
