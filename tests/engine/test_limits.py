"""Hostile inputs, each read by a process that may have 512 MiB of address space."""

import os
import random
import struct
import sys
import zlib
from functools import cache

import pytest
import zstandard

import gpuobj
from tests.builders import amd, archives, elf, others
from tests.builders import nvidia as nv
from tests.builders.common import patch
from tests.command import run
from tests.engine.test_demangle import DEEP, doubling

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap")

MIB = 1 << 20
CUBIN = nv.cubin()


def capped(data, *limits):
    """The kernels' names, and all that was said about what could not be read."""
    import resource

    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (512 * MIB, 512 * MIB))

    settings = [f"--max={each}" for each in limits]
    arguments = ["inspect", "-", "--analysis=kernels", "--detail=complete", "--jobs=1", *settings]
    answer = run(*arguments, stdin=data, preexec_fn=cap).json
    if "error" in answer:
        said, names = "{code}: {message}".format(**answer["error"]), []
    else:
        said = " ".join(answer["limitations"])
        names = [kernel["name"] for kernel in answer["kernels"]]
    assert "not enough memory" not in said
    return names, said


@cache
def bomb(codec, start=CUBIN, mebibytes=1024):
    """`start` and then zeros, without ever holding them."""
    if codec == "lz4":
        run_length = b"\xff" * (mebibytes * MIB // 255) + b"\0"
        return b"\x1f\0\1\0" + run_length + b"\x50" + bytes(5)
    packer = zlib.compressobj(1) if codec == "zlib" else zstandard.ZstdCompressor(1).compressobj()
    parts = [packer.compress(start), *(packer.compress(bytes(MIB)) for _ in range(mebibytes))]
    return b"".join(parts) + packer.flush()


@pytest.mark.parametrize("codec", ["zstd", "lz4"])
@pytest.mark.parametrize(("declared", "cause"), [(2 << 30, "capacity"), (5000, "malformed")])
def test_a_bomb_in_a_fatbin(codec, declared, cause):
    entry = nv.cubin_entry(codec=codec, stored=bomb(codec), decoded_size=declared)
    names, said = capped(nv.fatbin(entry, nv.cubin_entry()))
    assert (names, cause in said) == (["add_one"], True)


@pytest.mark.parametrize("codec", ["zstd", "zlib"])
@pytest.mark.parametrize("version", [1, 3])
@pytest.mark.parametrize(("declared", "cause"), [(4_000_000_000, "capacity"), (9000, "malformed")])
def test_a_bomb_in_a_compressed_bundle(codec, version, declared, cause):
    stored = bomb(codec, amd.bundle(), 600)
    hostile = amd.ccob(version=version, codec=codec, stored=stored, decoded_size=declared)
    names, said = capped(amd.library(hostile, amd.bundle()))
    assert (names[-1], cause in said) == ("add_one", True)


def test_a_bomb_in_a_bare_frame_of_unstated_size():
    assert "expansion" in capped(elf.host({".rodata": bomb("zstd")}))[1]


@pytest.mark.parametrize("filling", [b"\0", b"ab"], ids=["zeros", "pattern"])
def test_a_large_bomb_is_refused_before_it_fills_the_disk(filling, monkeypatch):
    noise = random.Random(1).randbytes(2 * MIB)
    frame = archives.stream(filling * (8 * MIB // len(filling)), "zstd")
    written, write = [], os.write
    monkeypatch.setattr(os, "write", lambda *both: written.append(write(*both)) or written[-1])
    with pytest.raises(gpuobj.CapacityError, match="expansion=500"):
        gpuobj.inspect(archives.stream(CUBIN + noise, "zstd") + frame * 1000, jobs=1)
    assert 2 * MIB < sum(written) < 70 * MIB


def test_many_small_bombs_meet_the_limit_on_the_whole_input():
    entry = nv.cubin_entry(
        codec="zstd", stored=bomb("zstd", mebibytes=32), decoded_size=len(CUBIN) + 32 * MIB
    )
    names, said = capped(nv.fatbin(*[entry] * 100))
    assert (0 < len(names) < 20, "in all exceed the limit expansion" in said) == (True, True)


@pytest.mark.parametrize(
    "data",
    [
        amd.bundle(count=1 << 60),
        amd.bundle(count=999_999),
        patch(amd.bundle(), 48, "<Q", 1 << 60),
        nv.library(nv.fatbin(nv.group(nv.cubin_entry(), count=(1 << 32) - 1))),
        nv.fatbin(nv.cubin_entry(), size=1 << 63),
        patch(CUBIN, 60, "<H", 0xFEFF),
        nv.cubin(extra_sections=[elf.Section(".nv.info.x", type=nv.SHT_INFO, size=1 << 62)]),
        amd.code_object(notes=amd.raw_note(b"\x81\xaeamdhsa.kernels\xdd\xff\xff\xff\xff")),
        amd.code_object(notes=amd.raw_note(b"\x81\xaeamdhsa.kernels\xdf\xff\xff\xff\xff")),
    ],
    ids=range(9),
)
def test_huge_declared_counts(data):
    said = capped(data)[1]
    assert "malformed" in said or "capacity" in said


def test_section_headers_that_overlap_one_fatbin():
    fatbins = nv.fatbin(nv.cubin_entry()) * 100
    first = elf.Section(".nv_fatbin", fatbins)
    shorter = [elf.Section(".nv_fatbin", alias_of=1, size=len(fatbins) - n) for n in range(1, 5000)]
    names, said = capped(elf.elf([first, *shorter]))
    assert (len(names) <= 300, "overlap" in said) == (True, True)


def test_bundle_entries_that_alias_one_code_object():
    payload = amd.code_object([amd.Kernel(f"k{n}") for n in range(500)])
    ids = [f"{amd.bundle_id('gfx900')}:f{'x' * (n % 20)}+{n}" for n in range(5000)]
    plain = amd.bundle([*((each, b"") for each in ids), (amd.bundle_id("gfx900"), payload)])
    place = plain.index(payload), len(payload)
    entries = [*((each, b"") for each in ids), (amd.bundle_id("gfx900"), payload)]
    assert "capacity" in capped(amd.bundle(entries, ranges=dict.fromkeys(ids, place)))[1]


def test_symbols_that_alias_one_kernel_and_one_long_name():
    name = "k" * 100_000
    aliases = [elf.Symbol(name, f".text.{name}", other=0x10)] * 20_000
    assert "capacity" in capped(nv.cubin([nv.Kernel(name)], extra_symbols=aliases))[1]


def test_symbols_that_alias_one_long_parameter_list():
    kernel = nv.Kernel(parameters=tuple((n, 1) for n in range(4000)))
    aliases = [elf.Symbol("add_one", ".text.add_one", other=0x10)] * 20_000
    data = nv.cubin([kernel], extra_symbols=aliases)
    assert "records" in capped(data, "records=100000")[1]


def test_deep_nesting():
    data = CUBIN
    for _ in range(500):
        data = archives.ar({"x": data})
    assert "depth" in capped(data)[1]
    assert "add_one" in capped(archives.ar({"x": CUBIN}), "depth=2")[0]


@pytest.mark.parametrize("key", [b"\xaeamdhsa.kernels", b"\xa5other"])
def test_deep_msgpack(key):
    names, said = capped(amd.code_object(extra_notes=amd.raw_note(b"\x81" + key + b"\x91" * MIB)))
    assert (names, "malformed" in said or "capacity" in said) == (["add_one"], True)


@pytest.mark.parametrize(
    "signature",
    [
        b"CCOB",
        b"CCOB\1\0\1\0" + bytes(12),
        b"CCOB\1\0\0\0\xff\xff\0\0" + bytes(8) + b"\x78\x9c",
        b"\x28\xb5\x2f\xfd\0\0\x38\0\0",
        b"__CLANG_OFFLOAD_BUNDLE__" + struct.pack("<Q", 30_000),
        nv.fatbin(size=MIB) + nv.entry(2, b"", stored_size=16),
        patch(CUBIN[:64], 60, "<H", 10_000),
        b".version 7.0 .target sm_80 .entry k() { ",
        b"\x1f\x8b\x08\x08",
        others.spirv()[:28] + struct.pack("<I", 1 << 16) * 64,
        others.spirv()[:28] + struct.pack("<I", 6 << 16),
        others.tile_ir()[:12] + b"\2\xff\xff\1",
        archives.stream(b" " * 40 * MIB, "zstd"),
    ],
    ids=range(13),
)
def test_a_file_full_of_false_signatures(signature):
    data = elf.host(
        {
            ".nv_fatbin": nv.fatbin(nv.cubin_entry()),
            ".data": signature * (2 * MIB // len(signature)),
        }
    )
    assert capped(data)[0] == ["add_one"]


@pytest.mark.parametrize(
    "filler", [b"// %s\n", b"/* %s */", b'.pragma "%s";', b".global .b8 %s;"], ids=range(4)
)
def test_ptx_that_is_one_enormous_line_or_comment(filler):
    body = filler % (b"x" * 24 * MIB) + nv.REFERENCE_ENTRY.replace("\n", " ").encode()
    assert capped(nv.ptx("") + body)[0] == ["add_one"]


def test_names_that_blow_up_a_demangler():
    names = [DEEP, *(doubling(40) + "i" * n for n in range(200))]
    assert capped(nv.cubin([nv.Kernel(name) for name in names]))[0] == names


@pytest.mark.parametrize(
    ("limit", "data"),
    [
        ("object_bytes=100", nv.fatbin(nv.cubin_entry(codec="lz4"))),
        ("container_bytes=100", archives.zip_archive({"a": CUBIN})),
        ("total_bytes=100", nv.fatbin(nv.cubin_entry())),
        ("depth=1", nv.library(nv.fatbin(nv.cubin_entry()))),
        ("entries=1", nv.fatbin(nv.cubin_entry(), nv.cubin_entry())),
        ("bundle_id_bytes=10", amd.bundle()),
        ("records=2", CUBIN),
        ("note_bytes=10", amd.code_object()),
        ("report_bytes=100", CUBIN),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_each_limit_can_be_set_and_is_named(limit, data):
    assert "capacity" not in capped(data)[1]
    assert limit in capped(data, limit)[1]


def test_ptx_parameters_count_as_records_however_they_are_spelt():
    entry = ".entry k(" + "," * 500_000 + "){}"
    assert "records=600000" in capped(nv.ptx(entry * 20), "records=600000")[1]


def test_embedded_ptx_with_countless_keywords_in_a_comment():
    text = b".version 7.0 .target sm_80 .visible " + b"/* .entry " * 300_000 + b"*/ .entry k {}"
    assert capped(elf.host({".rodata": text}))[0] == ["k"]


def test_ptx_with_countless_comment_openers_in_a_string():
    assert capped(nv.ptx('.entry k { .reg "' + "/* " * 300_000 + '"; }'))[0] == ["k"]
