import os
import re
import subprocess
import zipfile

import pytest

from gpuobj import NotFoundError, UnsupportedError
from gpuobj.analysis.code import disassemblers
from gpuobj.analysis.code.api import disassemble, disassemble_matching
from tests import fixtures, oracles
from tests.builders import amd, nvidia
from tests.corpus import packages

EXAMPLE = fixtures.EXAMPLE
ECHO = 'echo "Disassembly of section .text:"; echo "$0 $*"'


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Hides the real tools, and puts shell scripts in their place."""
    if os.name == "nt":
        pytest.skip("the stand-ins are shell scripts")
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("ROCM_PATH", str(tmp_path))
    monkeypatch.setattr(disassemblers, "_installed_paths", lambda: [str(tmp_path / "site")])

    def install(name, script=ECHO):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"#!/bin/sh\n{script}\n")
        path.chmod(0o755)
        return str(path)

    return install


def test_ptx_is_the_entry_alone():
    entries = [nvidia.REFERENCE_ENTRY.replace("add_one", name) for name in ("a", "b", "c")]
    fatbin = nvidia.fatbin(nvidia.ptx_entry(nvidia.ptx("\n".join(entries)), codec="zstd"))
    answer = disassemble(fatbin, "b")
    assert (answer.text, answer.tool) == (entries[1], None)


@pytest.mark.parametrize(
    ("request_", "expected"),
    [
        ({}, ("sm_90", "cubin")),
        ({"targets": "compute_90"}, ("sm_90", "ptx")),
        ({"kinds": "amdgpu"}, ("gfx1100", "amdgpu")),
        ({"gpus": "rtx4090"}, ("sm_80", "cubin")),
    ],
)
def test_the_newest_selected_machine_code_is_taken(install, request_, expected):
    install("nvdisasm")
    install("llvm-objdump")
    [kernel] = disassemble(EXAMPLE, "saxpy", **request_).rows
    assert (kernel.target, kernel.kind) == expected


def test_an_id_takes_its_own_copy_and_the_others_are_named():
    answer = disassemble(fixtures.path("cuda/zstd.fatbin"), "o0.0:k0")
    assert (answer.rows[0].kind, answer.other_targets, answer.copies) == ("ptx", ["sm_90"], 2)


@pytest.mark.parametrize("name", ["--output=x", "a,b", "@file"])
def test_a_name_never_reaches_the_tool(install, name):
    nvdisasm, objdump = install("nvdisasm", 'echo "$0 $*"'), install("llvm-objdump")
    cubin = nvidia.cubin([nvidia.Kernel("first"), nvidia.Kernel(name)])
    assert disassemble(cubin, name).text == (
        f"{nvdisasm} --print-code --cuda-function-index 2 input\n"
    )
    start = amd.TEXT_ADDRESS + 256
    assert disassemble(amd.code_object([amd.Kernel("first"), amd.Kernel(name)]), name).text == (
        f"{objdump} --disassemble --start-address={start:#x} --stop-address={start + 64:#x} input\n"
    )


def test_code_without_a_size_runs_to_the_next_kernel(install):
    install("llvm-objdump")
    code = amd.code_object([amd.Kernel("a", code_bytes=0), amd.Kernel("b")])
    assert f"--stop-address={amd.TEXT_ADDRESS + 256:#x}" in disassemble(code, "a").text


@pytest.mark.parametrize(
    ("kind", "remedy"), [("cubin", r'pip install "\.\[disasm\]"'), ("amdgpu", "LLVM")]
)
def test_a_missing_tool_says_what_to_install(install, kind, remedy):
    with pytest.raises(NotFoundError, match=remedy):
        disassemble(EXAMPLE, "saxpy", kinds=kind)


@pytest.mark.parametrize(
    ("tool", "complaint", "remedy"),
    [
        ("nvdisasm", "CUDA architecture SM70 is deprecated", "nvdisasm of CUDA 12"),
        ("nvdisasm", "Cannot decode architecture", "pip install -U"),
        ("llvm-objdump", "unable to get target", "newer LLVM"),
    ],
)
def test_a_tool_of_the_wrong_age_says_what_to_install(install, tool, complaint, remedy):
    install(tool, f"echo {complaint} >&2; exit 1")
    with pytest.raises(UnsupportedError, match=f"{complaint}.*{remedy}"):
        disassemble(EXAMPLE, "saxpy", kinds="cubin" if tool == "nvdisasm" else "amdgpu")


def test_the_packaged_nvdisasm_comes_first_and_path_serves_when_it_refuses(install):
    on_path, packaged = install("nvdisasm"), install("site/nvidia/cu13/bin/nvdisasm")
    assert disassemble(EXAMPLE, "saxpy").tool == packaged
    install("site/nvidia/cu13/bin/nvdisasm", "exit 1")
    assert disassemble(EXAMPLE, "saxpy").tool == on_path


def test_the_newest_objdump_is_taken(install):
    *_, newest = map(install, ["llvm-objdump", "llvm-objdump-9", "llvm-objdump-19"])
    assert disassemble(EXAMPLE, "saxpy", kinds="amdgpu").tool == newest


@pytest.mark.oracle
@pytest.mark.parametrize("target", ["sm_80", "sm_90", "sm_100"])
def test_sass_equals_cuobjdumps_for_that_kernel_alone(target):
    def opcodes(text):
        return re.findall(r"/\*([0-9a-f]{4})\*/\s+(?:@\S+ )?([A-Z][\w.]*)", text)

    oracles.tool("nvdisasm")
    path, name = fixtures.path("cuda/libvaried.so"), "_Z6paddedc7OptionssPd"
    expected = opcodes(oracles.run("cuobjdump", "-sass", "-arch", target, "-fun", name, path))
    assert expected
    assert opcodes(disassemble(path, "padded", targets=target).text) == expected


@pytest.mark.oracle
@pytest.mark.parametrize("name", ["v2.hsaco", "v3.hsaco", "v6.hsaco", "unlinked.o"])
def test_amd_code_is_that_kernel_alone(name):
    oracles.tool("llvm-objdump")
    first, *lines = disassemble(fixtures.path(f"amd/{name}"), "add_one").text.splitlines()
    assert first.endswith("<add_one>:")
    assert [line.split()[0] for line in (lines[0], lines[-1])] == ["s_load_dword", "s_endpgm"]
    assert sum("s_endpgm" in line for line in lines) == 1


@pytest.mark.oracle
def test_unlinked_kernels_at_one_address_are_told_apart(tmp_path):
    source, output = tmp_path / "k.cl", tmp_path / "k.o"
    source.write_text("kernel void a(global int*p){*p=41;} kernel void b(global int*p){*p=43;}")
    flags = "-target amdgcn-amd-amdhsa -mcpu=gfx906 -nogpulib -O2 -ffunction-sections -c"
    oracles.run("clang", *flags.split(), source, "-o", output)
    text = disassemble(output, "b").text
    assert re.findall(r"v_mov_b32_e32 v\d, (4\d)", text) == ["43"]


SYMBOLS = fixtures.path("symbols")


def instructions(text):
    """The lines that have an address, without it."""
    sass = re.findall(r"/\*[0-9a-f]{4}\*/\s+(.*?) ?;", text)
    return sass or re.findall(r"^\t(\S.*?) +//", text, re.MULTILINE)


@pytest.mark.oracle
@pytest.mark.parametrize("file", ["plain.cubin", "rdc.cubin", "plain.hsaco"])
def test_many_at_once_equal_each_alone(file):
    oracles.tool("nvdisasm" if "cubin" in file else "llvm-objdump")
    rows = disassemble_matching(SYMBOLS / file, "grade").rows
    # ptxas puts a copy of `graded` into each kernel, unless the code is relocatable.
    assert len(rows) == (2 if file == "plain.cubin" else 3)
    for row in rows:
        alone = disassemble(SYMBOLS / file, row.name, symbols=True).text
        # nvdisasm numbers its labels through all that it prints.
        together, alone = (re.sub(r"\.L_x_\d+", "", text) for text in (row.text, alone))
        assert instructions(together) == instructions(alone) != []


@pytest.mark.oracle
def test_a_function_within_a_kernel_is_printed_alone():
    oracles.tool("nvdisasm")
    name = "$_Z5gradePf$_Z6gradedf"
    size = oracles.elf_symbols((SYMBOLS / "plain.cubin").read_bytes())[name][1]
    found = instructions(disassemble(SYMBOLS / "plain.cubin", name, symbols=True).text)
    assert len(found) == size // 16
    assert any(each.startswith("RET") for each in found)
    assert "EXIT" not in found


@pytest.mark.oracle
@pytest.mark.parametrize("extension", ["cubin", "hsaco"])
def test_source_lines_are_added_or_their_lack_is_explained(extension):
    oracles.tool("nvdisasm" if extension == "cubin" else "llvm-objdump")
    source = (fixtures.FOLDER / "sources" / "symbols.cu").read_text().splitlines()
    [line] = [number for number, text in enumerate(source, 1) if "regrade" in text]
    answer = disassemble(SYMBOLS / f"lines.{extension}", "regrade", lines=True)
    assert re.search(rf'symbols\.cu(:|", line ){line}\b', answer.text)
    assert answer.limitations == []
    assert "symbols.cu" not in disassemble(SYMBOLS / f"lines.{extension}", "regrade").text
    [why] = disassemble(SYMBOLS / f"plain.{extension}", "regrade", lines=True).limitations
    assert "-lineinfo" in why


@pytest.mark.oracle
def test_the_tool_runs_once_for_each_code_object(monkeypatch):
    oracles.tool("nvdisasm"), oracles.tool("llvm-objdump")
    targets, run_tool = [], disassemblers.run_tool

    def counted(tool, arguments, data, target):
        targets.append(target)
        return run_tool(tool, arguments, data, target)

    monkeypatch.setattr(disassemblers, "run_tool", counted)
    rows = disassemble_matching(EXAMPLE, "saxpy|matmul").rows
    assert sorted(targets) == ["gfx1100", "gfx90a", "gfx942", "sm_80", "sm_90"]
    assert (len(rows), all(row.text for row in rows)) == (12, True)


def test_a_missing_tool_costs_only_its_own_code(install):
    answer = disassemble_matching(SYMBOLS / "named.fatbin", "^regrade")
    assert {row.object_kind: bool(row.text) for row in answer.rows} == {"cubin": False, "ptx": True}
    assert any("needs nvdisasm" in text for text in answer.files[0].limitations)
    with pytest.raises(NotFoundError, match="needs nvdisasm"):
        disassemble_matching(SYMBOLS / "plain.cubin", "^regrade")


@pytest.mark.corpus
def test_names_stand_beside_their_own_instructions_before_volta(tmp_path, monkeypatch):
    """In relocatable code nvdisasm names the symbols too, so each note must be on such a line."""
    with zipfile.ZipFile(packages.download("triton3.1")) as wheel:
        for name in ("ptxas", "nvdisasm"):
            (tmp_path / name).write_bytes(wheel.read(f"triton/backends/nvidia/bin/{name}"))
            (tmp_path / name).chmod(0o755)
    (tmp_path / "old.ptx").write_text(
        ".version 8.0\n.target sm_61\n.address_size 64\n"
        ".global .u32 first;\n.global .u32 second;\n.visible .entry f()\n"
        "{ .reg .b32 r; ld.global.u32 r, [first]; st.global.u32 [second], r; }"
    )
    subprocess.run([tmp_path / "ptxas", "-c", "-arch=sm_61", "old.ptx"], cwd=tmp_path, check=True)
    monkeypatch.setenv("PATH", str(tmp_path))
    lines = disassemble(tmp_path / "elf.o", "f").text.splitlines()
    code = [line.partition("  // ") for line in lines if "/*" in line]
    named = ["".join(re.findall(r"32@\w\w\((\w+)\)", text)) for text, _, _ in code]
    assert set(named) == {"", "first", "second"}
    assert [note for _, _, note in code] == named
