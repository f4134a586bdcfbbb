"""PTX and other code that stands among a program's data, in no container."""

import pytest

import gpuobj
from tests import fixtures, oracles
from tests.builders import amd, archives, elf, others, pe
from tests.builders import nvidia as nv
from tests.builders.common import compress
from tests.reports import codes, of_kind, read

COMPILED = fixtures.read("cuda/reference.ptx").rstrip(b"\0")
STUB = b".version 6.0 .target sm_30 .address_size 64 .entry stub() { ret; }"
DATA = b".global .u32 table[2] = {1, 2};\n.section .debug_loc { }\n"
NESTED = nv.ptx('.entry k {\n{ // }\n.pragma "}";\n}\n/* } */ ret;\n}\n') + DATA


def found(rodata, host=elf.host):
    data = host({".rodata": rodata})
    report = read(data)
    places = [row.location for row in report.objects if row.parent_id is None]
    return report, [data[each.offset : each.offset + each.size] for each in places]


@pytest.mark.parametrize("module", [COMPILED, STUB, NESTED], ids=["compiled", "stub", "nested"])
@pytest.mark.parametrize(
    ("before", "after"),
    [
        (b"\0", b"\0"),
        (b"see https://example.org/no such device", b"error: {} at src/main.rs\0"),
        (b"\xff\x01", b".rs is missing; fn main() {\n}\n\0"),
    ],
    ids=["c", "rust", "rust before code"],
)
@pytest.mark.parametrize("host", [elf.host, pe.image])
def test_a_module_is_cut_out_exactly(module, before, after, host):
    report, pieces = found(before + module + after, host)
    assert pieces == [module]
    assert [k.name for k in report.kernels] == [k.name for k in read(module).kernels] != []
    assert report.coverage.payloads == "complete"


def test_modules_that_touch():
    assert found(COMPILED * 2 + STUB * 2 + b"text")[1] == [COMPILED, COMPILED, STUB, STUB]


def test_ptxas_takes_what_was_cut_out(tmp_path):
    [piece] = found(b"no device" + COMPILED + b"out of memory")[1]
    (tmp_path / "k.ptx").write_bytes(piece)
    oracles.run("ptxas", "-arch=sm_90", tmp_path / "k.ptx", "-o", tmp_path / "k.cubin")


@pytest.mark.parametrize(
    "text",
    [
        b"Specify the .version 8.0 directive, and .target sm_80",
        b".version $u.$u\n.target sm_$u\n.entry k() { ret; }",
        b".version %d.%d\n.target sm_80\n.entry k() { ret; }",
        b".version 7.0\n.target sm_80\n.address_size 64\n",
        b".version 7.0\n.target sm_80\n.entry k(\n",
        b".version 7.0\n.target sm_80\n.visible .entry %s() { ret; }",
        b".version 7.0\n.target sm_80\n.visible .entry k() { .reg .b32 %r<%d>; ret; }",
        b".version 7.0\n.target sm_80\n.visible .entry {name}() {{ ret; }}",
        b".version 7.0\n.target sm_80\n.visible .entry k() { mov.u32 r, ${value}; }",
        b".version 7.0\n.target sm_80\n.func helper() { ret; }",
    ],
)
def test_help_text_templates_and_fragments_are_no_finds(text):
    report, pieces = found(b"\0" + text + b"\0")
    assert (pieces, report.coverage.discovery) == ([], "complete")


def test_a_register_may_look_like_a_placeholder():
    module = nv.ptx(".entry k() { .reg .f64 %d; mov.f64 %d, 0d0000000000000000; }")
    assert found(module + b"\0")[1] == [module]


@pytest.mark.parametrize("tail", [b".entry z() { ret;", b"#garbled\n.entry z() { ret; } }"])
def test_a_compiled_module_that_is_broken_is_a_gap(tail):
    report, _ = found(COMPILED + tail + b"\0")
    assert (bool(report.kernels), report.coverage.payloads) == (True, "partial")


@pytest.mark.parametrize(
    "content", [nv.ptx(), nv.cubin(), nv.fatbin(nv.cubin_entry()), amd.bundle()], ids=range(4)
)
@pytest.mark.parametrize("codec", ["gzip", "zstd"])
def test_compressed_code(content, codec):
    stream = archives.stream(content, codec)
    report, pieces = found(b"odd" + stream + stream + archives.stream(b"text" * 9, codec) + b"end")
    assert (pieces, report.coverage.payloads) == ([stream, stream], "complete")
    assert [kernel.name for kernel in report.kernels] == ["add_one", "add_one"]


def test_a_compressed_table_that_starts_like_ptx_is_no_find():
    assert found(archives.stream(b".version 12.3 .build cuda_12.3 .count 269", "gzip"))[1] == []


def test_a_gzip_member_with_a_wrong_checksum_is_a_gap():
    stream = archives.stream(nv.ptx() + b"// filler\n" * 5000, "gzip")
    report, _ = found(stream[:-8] + b"\xff" * 8)
    assert report.coverage.discovery == "partial"


@pytest.mark.parametrize(
    ("kind", "code"),
    [("spirv", others.spirv(300)), ("zebin", others.zebin()), ("tile-ir", others.tile_ir())],
    ids=["spirv", "zebin", "tile-ir"],
)
def test_undecoded_code_is_listed_with_its_size(kind, code):
    report, pieces = found(b"\1" + code + code + b"\x11\0\2\0\1\0\0\0" + code[:20] + bytes(64))
    assert (pieces, len(of_kind(report, kind))) == ([code, code], 2)


def test_the_built_spirv_is_valid(tmp_path):
    if not oracles.find_tool("spirv-val"):
        pytest.skip("spirv-val is not installed")
    (tmp_path / "a.spv").write_bytes(others.spirv(3))
    oracles.run("spirv-val", tmp_path / "a.spv")


def test_code_for_other_vendors_is_no_gap_and_is_noted_once():
    rodata = others.spirv() * 3 + others.zebin() + compress(others.zebin(), "zstd")
    library = elf.host({".nv_fatbin": nv.fatbin(nv.cubin_entry()), ".rodata": rodata})
    report = read(library)
    assert (report.coverage.discovery, report.coverage.payloads) == ("complete", "complete")
    assert codes(report).count("other-vendor") == 1


def test_tile_ir_and_lto_ir_are_nvidias_and_so_a_gap_in_the_kernels():
    answer = gpuobj.list_kernels(archives.tar({"a": others.tile_ir(), "b": others.LTO_IR}))
    assert [file.coverage.payloads for file in answer.files] == ["partial"] * 3
