"""`size --by package`, `section` and `symbol`."""

import io
import random
import zlib

import pytest
from elftools.elf.elffile import ELFFile

from gpuobj import size
from tests import fixtures
from tests.builders import archives, elf, nvidia, pe

FATBIN = nvidia.fatbin(nvidia.cubin_entry())
LIBRARY = nvidia.library(FATBIN)


def stored(inputs, by):
    rows = size(inputs, by=by).rows
    return {row.key[0] if len(row.key) == 1 else tuple(row.key): row.stored_bytes for row in rows}


def test_a_package_has_the_files_in_its_record(tmp_path):
    record = b"gpu/a.so,,\ngpu/__init__.py,,\ngpu-1.0.dist-info/RECORD,,\n"
    other = b"plain.py,,\nplain-2.dist-info/RECORD,,\n"
    files = {
        "gpu/a.so": LIBRARY,
        "gpu/__init__.py": b"pass\n",
        "gpu-1.0.dist-info/RECORD": record,
        "plain.py": b"x = 1\n",
        "plain-2.dist-info/RECORD": other,
        "stray.txt": b"abc",
    }
    for name, data in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(data)
    assert stored(tmp_path, "package") == {
        "gpu==1.0": len(LIBRARY) + 5 + len(record),
        "plain==2": 6 + len(other),
        "[no package]": 3,
    }


def test_a_wheel_is_one_package(tmp_path):
    wheel = tmp_path / "my_lib-3.1-py3-none-any.whl"
    wheel.write_bytes(archives.zip_archive({"a.so": LIBRARY, "a.py": b"pass\n"}))
    assert stored(wheel, "package") == {"my-lib==3.1": len(LIBRARY) + 5}


@pytest.mark.parametrize("name", ["libexample.so", "cuda/librdc.so", "amd/libtwo_ccobs.so"])
def test_sections_have_the_sizes_that_their_headers_give(name):
    data = fixtures.read(name)
    expected = {
        each.name: each["sh_size"]
        for each in ELFFile(io.BytesIO(data)).iter_sections()
        if each["sh_size"] and each["sh_type"] != "SHT_NOBITS"
    }
    expected["[no host section]"] = len(data) - sum(expected.values())
    assert stored(data, "section") == expected


def test_code_that_the_scan_finds_is_in_the_section_around_it():
    sizes = stored(elf.host({".rodata": bytes(64) + FATBIN + bytes(32)}), "section,kind")
    assert sizes[".rodata", "host"] == 96
    assert sizes[".rodata", "cubin"] + sizes[".rodata", "container"] == len(FATBIN)


def test_a_dlls_sections():
    sizes = stored(pe.image({".text": b"\xc3" * 100, ".nv_fatb": FATBIN}), "section")
    assert (sizes[".text"], sizes[".nv_fatb"]) == (100, len(FATBIN))


def test_a_sections_packed_bytes_are_its_own_in_a_host_without_gpu_code():
    noise = random.Random(1).randbytes(300_000)
    wheel = archives.zip_archive({"a.so": elf.host({".noise": noise, ".zeros": bytes(300_000)})})
    packed = {row.key[0]: row.packed_bytes for row in size(wheel, by="section").rows}
    assert packed[".noise"] == pytest.approx(len(zlib.compress(noise)), rel=0.05)


@pytest.mark.parametrize(("vendor", "kind"), [("cuda", "cubin"), ("hip", "amdgpu")])
def test_symbols_have_the_sizes_in_their_source(vendor, kind):
    rows = size(fixtures.path(f"sizes/libtable_{vendor}.so"), by="kind,symbol").rows
    sizes = {r.demangled_name or r.key[1]: r.decoded_bytes for r in rows if r.key[0] == kind}
    assert (sizes["table"], sizes["own"], sizes["flag1"]) == (2 * 1024, 2 * 128, 4)
    assert any(name.endswith("mixed(int)") for name in sizes)
    assert "[shared]" not in sizes


def test_a_ptx_symbol_has_its_text():
    variable, function = ".global .u32 v[2] = {1, 2};", ".func f() { ret; }"
    sizes = stored(nvidia.ptx(f"{variable}\n{function}\n.entry k() {{ ret; }}"), "symbol")
    assert (sizes["v"], sizes["f"]) == (len(variable), len(function))


def test_a_kernel_is_the_sum_of_its_symbols():
    path = fixtures.path("sizes/libtable_cuda.so")
    kernels, both = stored(path, "kernel"), stored(path, "kernel,symbol")
    assert any(kernel == "_Z8look_up1Pi" and "mixed" in symbol for kernel, symbol in both)
    for name, total in kernels.items():
        assert sum(each for key, each in both.items() if key[0] == name) == total


def test_symbols_that_cannot_be_read_cost_no_kernel():
    answer = size(nvidia.ptx(".entry k() { ret; }\n.global .u32 9;"), by="symbol")
    assert ["k"] in [row.key for row in answer.rows]
    (warning,) = answer.limitations
    assert warning.startswith("malformed: ")
