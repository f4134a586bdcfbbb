"""Runs the vendors' disassemblers on one kernel.

A kernel is named to a tool by number, never by name, so no input can reach its command line.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from glob import escape, glob
from typing import NamedTuple

from gpuobj.binary.elf import SHF_EXECINSTR, SHT_DYNSYM, SHT_SYMTAB, STT_FUNC, ElfFile
from gpuobj.binary.region import Region
from gpuobj.engine.writing import translated_write_errors
from gpuobj.formats.amd.descriptor import STT_V2_KERNEL, Symbols
from gpuobj.formats.amd.v2 import CODE_HEADER
from gpuobj.formats.nvidia.cubin_tables import CubinTables
from gpuobj.model.errors import MalformedError, NotFoundError, UnsupportedError
from gpuobj.model.extras import how_to_install
from gpuobj.model.kernel import Kernel
from gpuobj.model.limits import Limits

_TIMEOUT_SECONDS = 300
_INPUT = "input"
_SECTION_FLAGS, _SYMBOL_INFO = 8, 4
"""Offsets in an ELF64 section header and symbol."""
_VERSIONED_OBJDUMP = re.compile(r"llvm-objdump-(\d+)(?:\.exe)?")
_GET_NVDISASM = f"put CUDA's bin folder on PATH or, {how_to_install('disasm')}"
_GET_OBJDUMP = "install LLVM or ROCm, and put its llvm-objdump on PATH"


class Instructions(NamedTuple):
    text: str
    tool: str | None
    """The path of the program that printed them."""


class _Tool(NamedTuple):
    name: str
    paths: Sequence[str]
    """Tried in turn, since no one version reads every target."""
    if_missing: str
    if_refused: str


def disassemble_cubin(data: bytes, kernel: Kernel, limits: Limits) -> Instructions:
    symbols = CubinTables(ElfFile(Region.of(data), limits)).kernel_symbols()
    index = next(each.symbol_index for each in symbols if each.name == kernel.name)
    newer = "install a newer one with `pip install -U nvidia-cuda-nvdisasm`"
    tool = _Tool("nvdisasm", _nvdisasm_paths(), _GET_NVDISASM, newer)
    text, path = _run(tool, ["--print-code", "--cuda-function-index", str(index)], data, kernel)
    # What follows is a list of the whole cubin's external symbols.
    return Instructions(re.split(r"(?m)^//-+ SYMBOLS -+$", text)[0], path)


def disassemble_amdgpu(data: bytes, kernel: Kernel, limits: Limits) -> Instructions:
    elf = ElfFile(Region.of(data), limits)
    section, start, end = _code_range(elf, kernel)
    newer = "install a newer LLVM or ROCm, and put its llvm-objdump on PATH"
    tool = _Tool("llvm-objdump", _objdump_paths(), _GET_OBJDUMP, newer)
    arguments = ["--disassemble", f"--start-address={start:#x}", f"--stop-address={end:#x}"]
    text, path = _run(tool, arguments, _with_only_section(elf, section), kernel)
    _, heading, body = text.partition("Disassembly of section ")
    if not heading:
        raise UnsupportedError(f"{path} finds no instructions for the kernel")
    return Instructions(body.partition("\n")[2], path)


def _code_range(elf: ElfFile, kernel: Kernel) -> tuple[int, int, int]:
    """The kernel's section and addresses. Without a size it runs to the next function."""
    symbols = Symbols(elf)
    symbols.load()
    functions = symbols.functions | symbols.v2_kernels
    if kernel.name not in functions:
        raise MalformedError("no symbol says where the kernel's code is")
    symbols.read(functions[kernel.name], 4, "the kernel's code")
    index, start, size = functions[kernel.name]
    section = elf.sections[index]
    ends = [value for at, value, _ in functions.values() if at == index and value > start]
    end = min([section.address + section.size, *([start + size] if size else ends)])
    return index, start + (CODE_HEADER.size if kernel.name in symbols.v2_kernels else 0), end


def _with_only_section(elf: ElfFile, wanted: int) -> bytes:
    """A copy in which the addresses mean one section, as each starts at 0 in unlinked code.

    Its v2 kernels become plain functions, which LLVM would otherwise print as raw bytes.
    """
    copy = bytearray(elf.region.read_all())
    for index in range(len(elf.sections)):
        if index != wanted:
            copy[elf.locate_header(index).offset + _SECTION_FLAGS] &= ~SHF_EXECINSTR
    for index in filter(None, map(elf.index_of_type, (SHT_SYMTAB, SHT_DYNSYM))):
        table = elf.sections[index]
        for number, (_, info, *_) in enumerate(elf.symbols(table)):
            if info & 0xF == STT_V2_KERNEL:
                place = table.offset + number * elf.symbol_size + _SYMBOL_INFO
                copy[place] = info & 0xF0 | STT_FUNC
    return bytes(copy)


def _nvdisasm_paths() -> list[str]:
    """The `disasm` extra's copy, which pip does not put on PATH, comes first."""
    patterns = (os.path.join(escape(entry), "nvidia", "*", "bin") for entry in _installed_paths())
    packaged = [folder for pattern in patterns for folder in sorted(glob(pattern), reverse=True)]
    return _found("nvdisasm", [*packaged, *_search_path()])


def _installed_paths() -> list[str]:
    """Not the current folder, which may be an unpacked package that is only meant to be read."""
    return [entry for entry in sys.path if entry.endswith(("site-packages", "dist-packages"))]


def _objdump_paths() -> list[str]:
    """Newest first; a name without a version is often the system's oldest."""
    folders = _search_path()
    named = [path for folder in folders for path in glob(os.path.join(escape(folder), "llvm-*"))]
    versions = {
        path: int(match[1])
        for path in named
        if (match := _VERSIONED_OBJDUMP.fullmatch(os.path.basename(path)))
    }
    rocm = os.path.join(os.environ.get("ROCM_PATH", "/opt/rocm"), "llvm", "bin")
    newest_first = sorted(versions, key=versions.__getitem__, reverse=True)
    return [*filter(shutil.which, newest_first), *_found("llvm-objdump", [*folders, rocm])]


def _search_path() -> list[str]:
    return list(filter(os.path.isabs, os.get_exec_path()))


def _found(name: str, folders: list[str]) -> list[str]:
    name += ".exe" if os.name == "nt" else ""
    paths = (shutil.which(os.path.join(folder, name)) for folder in folders)
    return list(dict.fromkeys(filter(None, paths)))


def _run(tool: _Tool, arguments: list[str], data: bytes, kernel: Kernel) -> tuple[str, str]:
    """The output and the path of the first copy of the tool that reads the code."""
    if not tool.paths:
        raise NotFoundError(f"{kernel.target} code needs {tool.name}; {tool.if_missing}")
    refusals = []
    with translated_write_errors(tempfile.gettempdir()), tempfile.TemporaryDirectory() as folder:
        with open(os.path.join(folder, _INPUT), "wb") as file:
            file.write(data)
        for path in tool.paths:
            text, complaint = _attempt([path, *arguments, _INPUT], folder)
            if complaint is None:
                return text, path
            refusals.append(complaint)
    too_new = "is deprecated" in refusals[0]
    remedy = (
        "put the nvdisasm of CUDA 12 on PATH" if too_new else f"if it is too old, {tool.if_refused}"
    )
    raise UnsupportedError(
        f"{tool.paths[0]} cannot read this {kernel.target} code ({refusals[0]}); {remedy}"
    )


def _attempt(command: list[str], folder: str) -> tuple[str, str | None]:
    """What the tool printed, and why it failed if it did."""
    try:
        done = subprocess.run(
            command,
            cwd=folder,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_TIMEOUT_SECONDS,
        )
    except subprocess.TimeoutExpired:
        return "", f"no answer in {_TIMEOUT_SECONDS} s"
    except OSError as error:
        return "", f"it cannot be run: {error.strerror}"
    if done.returncode:
        complaint = done.stderr.decode(errors="replace").strip().partition("\n")[0][:200]
        return "", " ".join(complaint.split()) or f"exit status {done.returncode}"
    return done.stdout.decode(errors="backslashreplace").replace("\r\n", "\n"), None
