"""Finds and runs the vendors' disassemblers. No text of an input reaches a command line."""

import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from glob import escape, glob
from typing import NamedTuple

from gpuobj.model.errors import NotFoundError, UnsupportedError
from gpuobj.system.programs import find_programs, search_path
from gpuobj.system.writing import translated_write_errors

_TIMEOUT_SECONDS = 300
_INPUT = "input"
_VERSIONED_OBJDUMP = re.compile(r"llvm-objdump-(\d+)(?:\.exe)?")
_SAME_ENCODING = {"gfx940": "gfx942", "gfx941": "gfx942"}
"""Processors that newer LLVM releases have dropped."""


class Tool(NamedTuple):
    name: str
    paths: Sequence[str]
    """Tried in turn, since no one version reads every target."""
    if_missing: str
    if_refused: str
    options: Sequence[str] = ()
    """Given in every run."""


def llvm_objdump(processor: str | None) -> Tool:
    """Set to disassemble for this AMD processor, or else for the one in the code's ELF header."""
    options = ["--disassemble"]
    if processor:
        options.append(f"--mcpu={_SAME_ENCODING.get(processor, processor)}")
    return Tool(
        "llvm-objdump",
        _objdump_paths(),
        "install LLVM or ROCm, and put its llvm-objdump on PATH",
        "install a newer LLVM or ROCm, and put its llvm-objdump on PATH",
        options,
    )


def _objdump_paths() -> list[str]:
    """Newest first; a name without a version is often the system's oldest."""
    folders = search_path()
    named = [path for folder in folders for path in glob(os.path.join(escape(folder), "llvm-*"))]
    versions = {
        path: int(match[1])
        for path in named
        if (match := _VERSIONED_OBJDUMP.fullmatch(os.path.basename(path)))
    }
    rocm = os.path.join(os.environ.get("ROCM_PATH", "/opt/rocm"), "llvm", "bin")
    newest_first = sorted(versions, key=versions.__getitem__, reverse=True)
    return [*filter(shutil.which, newest_first), *find_programs("llvm-objdump", [*folders, rocm])]


def run_tool(tool: Tool, arguments: list[str], data: bytes, target: str | None) -> tuple[str, str]:
    """The output and the path of the first copy of the tool that reads the code."""
    if not tool.paths:
        raise NotFoundError(f"{target} code needs {tool.name}; {tool.if_missing}")
    refusals = []
    with translated_write_errors(tempfile.gettempdir()), tempfile.TemporaryDirectory() as folder:
        with open(os.path.join(folder, _INPUT), "wb") as file:
            file.write(data)
        for path in tool.paths:
            text, complaint = _attempt([path, *tool.options, *arguments, _INPUT], folder)
            if complaint is None:
                return text, path
            refusals.append(complaint)
    too_new = "is deprecated" in refusals[0]
    remedy = (
        "put the nvdisasm of CUDA 12 on PATH" if too_new else f"if it is too old, {tool.if_refused}"
    )
    raise UnsupportedError(
        f"{tool.paths[0]} cannot read this {target} code ({refusals[0]}); {remedy}"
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
