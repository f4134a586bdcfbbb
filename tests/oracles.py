"""What the vendors' own tools say about a file, as plain records."""

import functools
import hashlib
import os
import re
import shutil
import struct
import subprocess
import sysconfig
import tempfile
from pathlib import Path

import pytest
import yaml

LLVM_VERSION = "22"
BUNDLE_MAGICS = (b"__CLANG_OFFLOAD_BUNDLE__", b"CCOB")
PAYLOAD_KINDS = {b"\x7fELF": "amdgpu", b"BC\xc0\xde": "bitcode", b"\x03\x02\x23\x07": "spirv"}
ENTRY_KINDS = {"elf": "cubin", "ptx": "ptx", "nvvm": "lto-ir"}


@functools.cache
def find_tool(name):
    """Versioned LLVM tools and NVIDIA's pip packages come first, as they are the newest."""
    packages = Path(sysconfig.get_path("purelib"), "nvidia")
    folders = [*map(str, sorted(packages.glob("*/bin"))), os.environ.get("PATH", "")]
    search = os.pathsep.join([*folders, sysconfig.get_path("scripts"), "/usr/local/cuda/bin"])
    return shutil.which(f"{name}-{LLVM_VERSION}", path=search) or shutil.which(name, path=search)


def tool(name):
    """The tool's path; skips the running test when it is not installed."""
    return find_tool(name) or pytest.skip(f"{name} is not installed")


def run(name, *arguments, cwd=None):
    """The tool's standard output."""
    command = [tool(name), *map(str, arguments)]
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True, check=False)
    if done.returncode:
        raise RuntimeError(f"{' '.join(command)} failed:\n{done.stderr}")
    return done.stdout


def cuda_objects(path, *options):
    """`cuobjdump -res-usage`: `{kind, target, compressed, kernels}` per entry, in file order.

    A kernel is `{name, registers, private_bytes, shared_bytes, constant0_bytes}`, with
    `private_bytes` None for an unbounded stack. Pass "-all" for the relocatable copies too.
    """
    objects, name = [], None
    for line in map(str.strip, run("cuobjdump", "-res-usage", *options, path).splitlines()):
        if entry := re.fullmatch(r"Fatbin (elf|ptx|nvvm) code:", line):
            objects.append(_cuda_object(ENTRY_KINDS[entry[1]], None))
        elif line.startswith("Fatbin "):
            objects.append(_cuda_object(None, None))  # a group's own header
        elif line.startswith("arch = "):
            objects[-1]["target"] = line.removeprefix("arch = ")
        elif line == "compressed":
            objects[-1]["compressed"] = True
        elif line == "Resource usage:" and not objects:
            listed = re.search(r"(sm_\w+)\.cubin", run("cuobjdump", "-lelf", path))
            objects.append(_cuda_object("cubin", listed[1]))
        elif line.startswith("Function "):
            name = line.removeprefix("Function ").removesuffix(":")
        elif line.startswith("REG:") and "CONSTANT[0]" in line:  # device functions have no bank 0
            objects[-1]["kernels"].append(_cuda_kernel(name, line))
    return [each for each in objects if each["kind"]]


def _cuda_object(kind, target):
    return {"kind": kind, "target": target, "compressed": False, "kernels": []}


def _cuda_kernel(name, line):
    usage = dict(item.split(":") for item in line.split())
    return {
        "name": name,
        "registers": int(usage["REG"]),
        "private_bytes": None if usage["STACK"] == "UNKNOWN" else int(usage["STACK"]),
        "shared_bytes": int(usage["SHARED"]),
        "constant0_bytes": int(usage["CONSTANT[0]"]),
    }


def cuda_payloads(path, kind, *options):
    """The bytes of each "cubin" or "ptx" as cuobjdump extracts them, in file order."""
    flag = {"cubin": "-xelf", "ptx": "-xptx"}[kind]
    with tempfile.TemporaryDirectory() as folder:
        listing = run("cuobjdump", flag, "all", *options, Path(path).resolve(), cwd=folder)
        names = re.findall(rf"\d+: (\S+\.{kind})", listing)
        return [Path(folder, name).read_bytes() for name in names]


def cubin_parameters(cubin):
    """`cuobjdump -elf` on a cubin's bytes: `{function: [[offset, size], ...]}`."""
    dump = _run_on_bytes(cubin, "cuobjdump", "-elf")
    layouts = {}
    for name, body in re.findall(r"^\.nv\.info\.(\S+)\n(.*?)(?=^\.|\Z)", dump, re.M | re.S):
        rows = re.findall(r"Ordinal\s*: (\w+)\s+Offset\s*: (\w+)\s+Size\s*: (\w+)", body)
        ordered = sorted([int(number, 16) for number in row] for row in rows)
        layouts[name] = [row[1:] for row in ordered]
    return layouts


def ptxas_spills(log):
    """The output of `ptxas -v`: `{(target, kernel): spilled bytes stored plus loaded}`."""
    pattern = (
        r"entry function '(\S+)' for '(\S+)'\n.*properties for \1\n"
        r".* (\d+) bytes spill stores, (\d+) bytes spill loads"
    )
    rows = re.findall(pattern, log)
    return {(target, name): int(stores) + int(loads) for name, target, stores, loads in rows}


def _run_on_bytes(data, name, *options):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "input").write_bytes(data)
        return run(name, *options, "input", cwd=folder)


class _NotesLoader(getattr(yaml, "CSafeLoader", yaml.SafeLoader)):
    """LLVM tags strings that would otherwise read as booleans, such as an argument named `n`."""


_NotesLoader.add_constructor("!str", lambda loader, node: loader.construct_scalar(node))


def amd_code_object(data):
    """`llvm-readelf -h --notes` on a code object's bytes: `{processor, version, notes, kernels}`.

    A kernel's `registers` are its VGPRs, and its parameters are `[offset, size, kind]`.
    """
    dump = _run_on_bytes(data, "llvm-readelf", "-h", "--notes")
    blocks = re.findall(r"---\n(.*?)^\.\.\.$", dump, re.M | re.S)
    notes = [yaml.load(block, _NotesLoader) for block in blocks]
    processor = re.search(r"Flags:.*?, (gfx[\w-]+)", dump)
    is_hsa = "AMDGPU - HSA" in dump
    return {
        "processor": processor and processor[1],
        "version": int(re.search(r"ABI Version: +(\d+)", dump)[1]) + 2 if is_hsa else None,
        "notes": len(notes),
        "kernels": [
            *(_amd_kernel(k) for note in notes for k in note.get("amdhsa.kernels", ())),
            *(_amd_v2_kernel(k) for note in notes for k in note.get("Kernels", ())),
        ],
    }


def _amd_kernel(keys):
    return {
        "name": keys[".name"],
        "registers": keys[".vgpr_count"],
        "sgpr": keys[".sgpr_count"],
        "agpr": keys.get(".agpr_count"),
        "shared_bytes": keys[".group_segment_fixed_size"],
        "private_bytes": keys[".private_segment_fixed_size"],
        "vgpr_spills": keys.get(".vgpr_spill_count"),
        "sgpr_spills": keys.get(".sgpr_spill_count"),
        "wavefront_size": keys[".wavefront_size"],
        "parameter_bytes": keys[".kernarg_segment_size"],
        "parameters": [[a[".offset"], a[".size"], a[".value_kind"]] for a in keys.get(".args", ())],
    }


def _amd_v2_kernel(keys):
    """Version 2 records no offsets and leaves out counts of zero."""
    code = keys["CodeProps"]
    return {
        "name": keys["Name"],
        "registers": code.get("NumVGPRs", 0),
        "sgpr": code.get("NumSGPRs", 0),
        "shared_bytes": code["GroupSegmentFixedSize"],
        "private_bytes": code["PrivateSegmentFixedSize"],
        "wavefront_size": code["WavefrontSize"],
        "parameter_bytes": code["KernargSegmentSize"],
        "parameters": [[None, a["Size"], a["ValueKind"]] for a in keys.get("Args", ())],
    }


def section_bytes(path, name):
    """A section as `llvm-objcopy` dumps it, or None if the file has no such section."""
    if name not in run("llvm-objdump", "-h", path).split():
        return None
    with tempfile.TemporaryDirectory() as folder:
        dump = Path(folder, "section")
        run("llvm-objcopy", f"--dump-section={name}={dump}", path, Path(folder, "copy"))
        return dump.read_bytes()


def unbundle(data):
    """`clang-offload-bundler` on one bundle or rdc object: `{id: bytes}` without the host."""
    bundler = ("clang-offload-bundler", "--type=o", "--input=input")
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "input").write_bytes(data)
        listed = run(*bundler, "--list", cwd=folder).split()
        ids = sorted(each for each in listed if not each.startswith("host-"))
        if not ids:
            return {}
        outputs = [f"--output={number}" for number in range(len(ids))]
        run(*bundler, "--unbundle", f"--targets={','.join(ids)}", *outputs, cwd=folder)
        return {each: Path(folder, str(number)).read_bytes() for number, each in enumerate(ids)}


def _split_bundles(section):
    """The bundler reads one bundle at a time; compilers start each on a multiple of 4,096."""
    starts = [n for n in range(0, len(section), 4096) if section.startswith(BUNDLE_MAGICS, n)]
    for start, end in zip(starts, [*starts[1:], len(section)], strict=True):
        if section.startswith(b"CCOB", start):
            layout = "<I" if section[start + 4] == 2 else "<Q"
            end = start + struct.unpack_from(layout, section, start + 8)[0]
        yield section[start:end]


def _offload_images(path, section):
    """The images of `.llvm.offloading`, as `llvm-offload-binary` extracts them."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "input").write_bytes(section)
        for arch in re.findall(r"^arch +(\S+)", run("llvm-objdump", "--offloading", path), re.M):
            run("llvm-offload-binary", "input", f"--image=file=image,arch={arch}", cwd=folder)
            yield arch, None, Path(folder, "image").read_bytes()


def _plain_entries(library):
    """`llvm-objdump --offloading` also reads the older ids that the bundler now refuses."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "input").write_bytes(library)
        run("llvm-objdump", "--offloading", "input", cwd=folder)
        files = [(*path.name.split(".", 2)[1:], path) for path in Path(folder).glob("input.*.hip*")]
        files.sort(key=lambda file: (int(file[0]), file[1]))
        return [(bundle_id, path.read_bytes()) for _, bundle_id, path in files]


def _bundled_entries(path, data):
    section = None
    if not data.startswith(BUNDLE_MAGICS):
        section = section_bytes(path, ".hip_fatbin") or section_bytes(path, ".hip_fat")
    if section and data.startswith(b"\x7fELF") and not section.startswith(b"CCOB"):
        return _plain_entries(data)
    bundles = _split_bundles(section) if section else [data]
    return [entry for bundle in bundles for entry in unbundle(bundle).items()]


def amd_payloads(path):
    """`(target, bundle id, bytes)` of each AMD image: bundles in file order, entries by id."""
    data = Path(path).read_bytes()
    if data.startswith(b"\x7fELF") and data[18] == 224:
        return [(None, None, data)]
    if data.startswith(b"\x7fELF") and (section := section_bytes(path, ".llvm.offloading")):
        return list(_offload_images(path, section))
    return [
        (re.search(r"gfx.*|amdgcnspirv", bundle_id)[0], bundle_id, payload)
        for bundle_id, payload in _bundled_entries(path, data)
    ]


def amd_objects(path):
    """`{kind, target, bundle_id, size, sha256, kernels, ...}` for each of `amd_payloads`.

    A bare code object's `target` is only its processor.
    """
    objects = []
    for target, bundle_id, payload in amd_payloads(path):
        kind = PAYLOAD_KINDS[payload[:4]]
        facts = amd_code_object(payload) if kind == "amdgpu" else {"kernels": []}
        identity = {"kind": kind, "target": target or facts["processor"], "bundle_id": bundle_id}
        objects.append(identity | fingerprint(payload) | facts)
    return objects


def fingerprint(payload):
    return {"size": len(payload), "sha256": hashlib.sha256(payload).hexdigest()}


def cubin_symbols(path, *options):
    """`cuobjdump -symbols`: for each cubin in file order, `[name, kind]` of what it defines.

    The kind is `kernel`, `function`, `managed`, or `variable` for global and constant alike.
    """
    cubins = []
    for line in run("cuobjdump", "-symbols", *options, path).splitlines():
        if line == "symbols:":
            cubins.append([])
        elif row := re.fullmatch(r"(FUNC|OBJECT|CUDA_OBJECT) +\w+ +\w+ +(\S+) +(\S+)", line):
            symbol_type, marks, name = row.groups()
            if symbol_type == "FUNC":
                cubins[-1].append([name, "kernel" if "ENTRY" in marks else "function"])
            elif "SHARED" not in marks:
                cubins[-1].append([name, "managed" if "MANAGED" in marks else "variable"])
    return cubins


def elf_symbols(data):
    """`llvm-readelf` on a code object's bytes: each definition's `(type, size, section)`."""
    dump = _run_on_bytes(data, "llvm-readelf", "--sections", "--symbols", "--wide")
    sections = dict(re.findall(r"^ +\[ *(\d+)\] (\S+)", dump, re.M))
    row = r"^ +\d+: \w+ +(\d+) (FUNC|OBJECT|<processor specific>: 13) .* (\d+) (\S+)$"
    return {
        name: (symbol_type, int(size), sections[index])
        for size, symbol_type, index, name in re.findall(row, dump, re.M)
    }


def registered_kernels(library):
    """Loads a library beside a stand-in runtime: each `[container's address, address, name]`."""
    source = Path(__file__).parent / "fixtures" / "sources" / "recorder.c"
    with tempfile.TemporaryDirectory() as folder:
        recorder = Path(folder, "recorder")
        run("gcc", "-rdynamic", source, "-o", recorder, "-ldl")
        return recorded_by(recorder, Path(library).resolve())


def recorded_by(program, library=""):
    """What a program that holds recorder.c prints of a library, or else of itself."""
    command = [program, library] if library else [program]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    rows = (line.split("\t") for line in printed.splitlines())
    return [[int(a), int(b), name] for file, a, b, name in rows if file == str(library)]
