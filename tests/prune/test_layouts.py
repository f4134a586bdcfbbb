"""How hosts and archives are cut, and when they are only compacted."""

import io
import struct
import subprocess
import zipfile

import pytest
from elftools.elf.elffile import ELFFile

import gpuobj
from gpuobj.binary.splice import overwrite, spliced
from gpuobj.formats.archives import zip_writer
from gpuobj.formats.hosts.elf import cut as elf_cut
from gpuobj.formats.hosts.elf import headers as elf_headers
from gpuobj.formats.hosts.elf import writer as elf_writer
from gpuobj.rewrite import containers, hosts
from tests import fixtures, oracles
from tests.builders import archives, elf, linked, pe
from tests.builders import nvidia as nv
from tests.builders.common import patch
from tests.prune import samples
from tests.prune.loading import entries, load_elf, load_pe
from tests.prune.samples import RECORD_BYTES, bundle, fatbin

NAMES = ("first", "second", "third")
FATBINS = [fatbin(name=name, size=30_000) for name in NAMES]
KEPT = [fatbin("sm_80", name=name, size=30_000) for name in NAMES]
FREED = sum(map(len, FATBINS)) - sum(map(len, KEPT))


@pytest.mark.parametrize("place", linked.PLACES)
@pytest.mark.parametrize("first", ["interp", "notes", "hash", "dynsym", "room"])
@pytest.mark.parametrize(("machine", "page"), [(elf.EM_X86_64, 4096), (elf.EM_AARCH64, 65_536)])
def test_a_library_shrinks_by_all_whole_pages(cut, place, first, machine, page):
    data = samples.library(*FATBINS, place=place, first=first, machine=machine, huge_pages=True)
    answer, result = cut(data, gpus="a100")
    assert FREED - page - 200 < len(data) - len(result) <= FREED
    assert b"".join(KEPT) in result
    assert (answer.files[0].removed_objects, answer.files[0].notes) == (12, [])
    assert load_elf(result).found_through_headers == load_elf(data).found_through_headers


@pytest.mark.parametrize("pointers", linked.POINTER_STYLES)
@pytest.mark.parametrize("machine", [elf.EM_X86_64, elf.EM_AARCH64])
@pytest.mark.parametrize(("how", "offset"), [("in_data", 0), ("in_data", 83), ("in_code", 0)])
def test_a_container_that_is_pointed_at_is_unchanged(cut, pointers, machine, how, offset):
    options = {"pointers": pointers, "machine": machine, "data_pointer_offset": offset}
    data = samples.library(*FATBINS, **options, **{how: [("cuda", 1)]})
    answer, result = cut(data, gpus="a100")
    assert result.index(FATBINS[1]) == data.index(FATBINS[1])
    assert len(result) < len(data)
    assert answer.files[0].removed_objects == 8
    assert "may know the address of 1" in answer.files[0].notes[0]


def assert_kept_where_it_was(data, result, container):
    """Of the container, only the sm_80 image is left, at its old offset."""
    start, image = data.index(container), entries(container)["sm_80"]
    now = result[start : start + len(container)]
    assert entries(now) == {"sm_80": image}
    assert now.index(image) == container.index(image)
    assert len(now.replace(b"\0", b"")) < len(image.replace(b"\0", b"")) + 100


@pytest.mark.parametrize("machine", [elf.EM_X86_64, elf.EM_AARCH64])
@pytest.mark.parametrize("how", ["unwrapped", "unregistered"])
def test_without_a_constructor_what_stays_keeps_its_address(cut, machine, how):
    data = samples.library(*FATBINS, machine=machine, **{how: [("cuda", 1)]})
    answer, result = cut(data, gpus="a100", compress=True)
    assert_kept_where_it_was(data, result, FATBINS[1])
    assert len(result) < len(data)
    assert "must keep their addresses" in answer.files[0].notes[0]


def test_an_entry_of_a_bundle_keeps_its_address_too(cut):
    data = linked.Library(hip=[bundle()], unregistered=[("hip", 0)]).build()
    result = cut(data, gpus="gfx942", compress=True)[1]
    image = entries(bundle())["gfx942"]
    assert result.index(image) == data.index(image)
    assert entries(result[data.index(bundle()) :]) == {"gfx942": image}


@pytest.mark.parametrize("first", ["interp", "notes", "hash", "dynsym"])
def test_notes_stay_in_the_first_page_and_no_gap_opens_behind_the_headers(cut, first):
    result = cut(samples.library(*FATBINS, first=first), gpus="a100")[1]
    file = ELFFile(io.BytesIO(result))
    offsets = [each["sh_offset"] for each in file.iter_sections() if each["sh_size"]]
    assert min(offsets) == 64 + 56 * file.num_segments()
    notes = (each for each in file.iter_sections("SHT_NOTE") if each.name != ".gpuobj.pruned")
    assert all(each["sh_offset"] < 4096 for each in notes)


@pytest.mark.parametrize(
    ("data", "why"),
    [
        (samples.library(*FATBINS, appended=b"PK payload"), "data is appended"),
        (linked.dll(FATBINS, appended=b"installer"), "data is appended"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_with_appended_data_is_compacted_in_place(cut, data, why):
    answer, result = cut(data, gpus="a100")
    for old, new in zip(FATBINS, KEPT, strict=True):
        data = data.replace(old, new.ljust(len(old), b"\0"))
    assert result == data
    assert (answer.files[0].zeroed_bytes, why in answer.files[0].notes[0]) == (FREED, True)


def test_a_library_that_cannot_shrink_still_records_its_cut(cut, tmp_path):
    data = samples.library(*FATBINS, first="code")
    answer, result = cut(data, gpus="a100")
    for old, new in zip(FATBINS, KEPT, strict=True):
        assert result[data.index(old) :].startswith(new.ljust(len(old), b"\0"))
    assert answer.files[0].zeroed_bytes == FREED
    assert "cannot grow into .text" in answer.files[0].notes[0]
    (package,) = gpuobj.doctor(tmp_path / "out", gpus="t4", jobs=1).gpus[0].packages
    assert (package.status, "pruned for the A100" in package.reason) == ("fail", True)


@pytest.mark.parametrize(
    ("data", "why"),
    [
        (samples.library(*FATBINS, machine=21), "neither x86-64 nor aarch64"),
        (nv.library(*FATBINS, bits=32), "not a little-endian ELF64"),
        (nv.library(*FATBINS), "3 of its containers must keep"),
        (pe.image({".nv_fatbin": b"".join(FATBINS)}, bits=32), "neither x64 nor ARM64"),
        (pe.coff_object({".nv_fatbin": b"".join(FATBINS)}), "COFF object"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_where_pointers_cannot_be_followed_nothing_moves(cut, data, why):
    answer, result = cut(data, gpus="a100")
    for container in FATBINS:
        assert_kept_where_it_was(data, result, container)
    assert len(data) <= len(result) < len(data) + RECORD_BYTES
    assert why in answer.files[0].notes[0]
    assert FREED - 1000 < answer.files[0].zeroed_bytes <= FREED


def test_a_page_stays_readable_after_the_start_of_a_small_bundle(cut):
    small = bundle(size=0, align=8)
    result = cut(linked.Library(hip=[bundle(), small], place="end").build(), gpus="gfx942")[1]
    start = result.rindex(small[:24])
    offset, size = struct.unpack_from("<8xQ16xQ", result, 64 + 2 * 56)
    assert offset + size == start + 4096


def test_a_dll_shrinks_and_gets_a_new_checksum(cut):
    data = linked.dll(FATBINS, [bundle()], checksum=1)
    _, result = cut(data, gpus="a100,gfx942")
    assert len(result) < len(data) - FREED
    assert load_pe(result).found_through_headers == load_pe(data).found_through_headers
    total = 0
    for (word,) in struct.iter_unpack("<H", patch(result, 0x98, "<I", 0)):
        total = (total + word & 0xFFFF) + (total + word >> 16)
    assert struct.unpack_from("<I", result, 0x98) == (total + len(result),)


def test_members_of_a_windows_library_keep_their_offsets(cut):
    member = fixtures.read("cuda/reference.o")
    data = archives.ar([("/", bytes(4)), ("/", bytes(8)), ("a.o/", member)])
    answer, result = cut(data, gpus="a100")
    assert (len(result), answer.files[0].removed_objects) == (len(data), 2)


def test_the_symbol_table_of_a_static_library_follows_its_members(cut):
    def library(first, second):
        offsets = 84, 84 + 60 + len(first) + len(first) % 2
        index = struct.pack(">III", 2, *offsets) + b"a\0b\0"
        data = archives.ar([("/", index), ("a.o/", first), ("a.o/", second)])
        return data.replace(first + b"\0", first + b"\n")

    member = fixtures.read("cuda/reference.o") + b"\0"
    smaller = cut(member, gpus="a100")[1]
    assert len(smaller) < len(member) - 4000
    assert cut(library(member, member), gpus="a100")[1] == library(smaller, smaller)


def test_a_wheel_past_the_limits_of_plain_zip(cut, monkeypatch, tmp_path):
    data = samples.wheel({"a.so": samples.library(), "b.txt": b"text"})
    expected = zipfile.ZipFile(io.BytesIO(cut(data, gpus="a100")[1]))
    monkeypatch.setattr(zip_writer, "_WIDE_FROM", 100)
    result = cut(data, gpus="a100")[1]
    found = zipfile.ZipFile(io.BytesIO(result))
    assert b"PK\6\6" in result
    assert [found.read(n) for n in found.namelist()] == [expected.read(n) for n in found.namelist()]
    if unzip := oracles.find_tool("unzip"):
        subprocess.run([unzip, "-tq", tmp_path / "out"], check=True)


def _flipping(write, offset):
    def broken(*arguments):
        result = write(*arguments)
        file = getattr(result, "file", result)
        at = offset(file.read_all())
        file = spliced(file, [overwrite(at, bytes([file.peek(at, 1)[0] ^ 1]))])
        return result._replace(file=file) if hasattr(result, "file") else file

    return broken


def _break_containers(monkeypatch, offset):
    writer = containers.WRITERS["cuda-fatbin"]
    broken = writer._replace(write=_flipping(writer.write, offset))
    monkeypatch.setitem(containers.WRITERS, "cuda-fatbin", broken)


def _break_host(monkeypatch, name, offset):
    writer = hosts.HOST_WRITERS[name]
    monkeypatch.setitem(
        hosts.HOST_WRITERS, name, writer._replace(write=_flipping(writer.write, offset))
    )


FAULTS = {
    "a payload": lambda m: _break_containers(m, lambda data: 500),
    "an entry's header": lambda m: _break_containers(m, lambda data: 16 + 24),
    "data": lambda m: _break_host(m, "elf", lambda data: data.index(b"somedata")),
    "a permission": lambda m: _break_host(m, "elf", lambda data: 64 + 3 * 56 + 4),
    "the wrappers": lambda m: m.setattr(elf_writer, "moved_pointers", lambda *_: ()),
    "a dynamic tag": lambda m: m.setattr(elf_headers, "_moved_tags", lambda *_: ()),
    "the page size": lambda m: m.setattr(elf_cut, "_page_size", lambda _: 8),
    "a DLL's code": lambda m: _break_host(m, "pe", lambda data: data.index(b"\xc3" * 16)),
    "a DLL's wrappers": lambda m: _break_host(m, "pe", lambda data: data.rindex(b"\xb1CbF") + 9),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_reading_back_catches_a_faulty_writer(cut, monkeypatch, tmp_path, fault):
    data = linked.dll(FATBINS) if "DLL" in fault else samples.library(*FATBINS, first="hash")
    FAULTS[fault](monkeypatch)
    with pytest.raises(gpuobj.UnsupportedError, match="did not read back"):
        cut(data, gpus="a100")
    assert [path.name for path in tmp_path.iterdir()] == ["in"]
