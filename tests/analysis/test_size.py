"""Every byte is counted once, and in the row where the builder or a vendor tool puts it."""

import gzip
import io
import random
import zipfile
import zlib
from itertools import combinations
from typing import get_args

import msgspec
import pytest
from elftools.elf.elffile import ELFFile
from hypothesis import given, settings
from hypothesis import strategies as st

from gpuobj import GpuobjError, Limits, NotFoundError, RequestError
from gpuobj.analysis.size.answer import Dimension, SizeAnswer
from gpuobj.analysis.size.api import size
from tests import fixtures
from tests.builders import amd, archives, elf, nvidia
from tests.command import run
from tests.effort import cases
from tests.samples import SAMPLES

DIMENSIONS = get_args(Dimension)
GROUPINGS = [*DIMENSIONS, *combinations(DIMENSIONS, 2), DIMENSIONS]
SM_80, SM_90 = nvidia.cubin_entry(sm=80), nvidia.cubin_entry(sm=90, codec="zstd")
LIBRARY = nvidia.library(nvidia.fatbin(SM_80, SM_90))
BUNDLE = amd.bundle_for("gfx908", "gfx90a")


def stored(inputs, by="target", **keywords):
    rows = size(inputs, by=by, **keywords).rows
    return {row.key[0] if len(row.key) == 1 else tuple(row.key): row.stored_bytes for row in rows}


def assert_adds_up(answer, file_bytes):
    assert answer.file_bytes == file_bytes == sum(row.stored_bytes for row in answer.rows)
    assert answer.packed_bytes == sum(row.packed_bytes for row in answer.rows)
    assert len({tuple(row.key) for row in answer.rows}) == len(answer.rows)
    for row in answer.rows:
        assert len(row.key) == len(answer.by)
        assert min(row.stored_bytes, row.packed_bytes, row.decoded_bytes or 0) >= 0


@pytest.mark.parametrize("name", fixtures.names())
def test_every_fixture_adds_up_under_every_grouping(name):
    data, totals = fixtures.read(name), set()
    for by in GROUPINGS:
        answer = size(data, by=by, jobs=1)
        assert_adds_up(answer, len(data))
        totals.add((answer.decoded_bytes, answer.packed_bytes))
    assert len(totals) == 1


@pytest.mark.parametrize("name", SAMPLES)
def test_every_format_adds_up_under_every_dimension(name):
    for data in SAMPLES[name]:
        answers = [size(data, by=by, duplicates=True, jobs=1) for by in (*DIMENSIONS, DIMENSIONS)]
        # An archive counts as its members, whose sizes other tests know.
        packages = ("zip", "tar", "ar", "cpio", "rpm", "squashfs", "sif", "self-extracting")
        is_archive = name in (*packages, *archives.STREAM_CODECS)
        for answer in answers:
            assert_adds_up(answer, answers[0].file_bytes if is_archive else len(data))
            assert not any("unreadable" in row.key for row in answer.rows)


def test_a_program_with_an_appended_archive_counts_as_itself_and_the_members():
    program = elf.host({})
    answer = size(program + archives.zip_archive(FILES), by=DIMENSIONS)
    assert_adds_up(answer, len(program) + sum(map(len, FILES.values())))


@settings(max_examples=cases(200), deadline=None)
@given(
    name=st.sampled_from(fixtures.names()),
    by=st.lists(st.sampled_from(DIMENSIONS), min_size=1, unique=True),
    limit=st.none() | st.integers(0, 5),
    damage=st.lists(st.tuples(st.floats(0, 0.999), st.integers(0, 255)), max_size=20),
    kept=st.just(1) | st.floats(0.1, 1),
)
def test_damaged_members_add_up(name, by, limit, damage, kept):
    data = bytearray(fixtures.read(name))
    for position, value in damage:
        data[int(position * len(data))] = value
    member = bytes(data[: int(kept * len(data))])
    wheel = archives.zip_archive({"damaged": member, "good.so": LIBRARY})
    answer = size(wheel, by=by, limit=limit, drop="sm_90", duplicates=True, jobs=1)
    assert_adds_up(answer, len(member) + len(LIBRARY))


def test_an_entrys_header_counts_with_its_target():
    assert stored(LIBRARY) == {
        "sm_80": len(SM_80),
        "sm_90": len(SM_90),
        "[container overhead]": 16,
        "[host]": len(LIBRARY) - len(SM_80) - len(SM_90) - 16,
    }


def test_a_bundle_entry_has_its_directory_record():
    record = 24 + len(amd.bundle_id("gfx908"))
    assert stored(BUNDLE)["gfx908"] == len(amd.code_object(target="gfx908")) + record


def test_a_compressed_entry_is_exact_and_its_parts_are_estimates():
    rows = {row.key[0]: row for row in size(LIBRARY).rows}
    assert not any(row.stored_is_estimate for row in rows.values())
    assert rows["sm_90"].decoded_bytes == len(nvidia.cubin(sm=90)) + 64
    inside = {tuple(row.key): row for row in size(LIBRARY, by="target,category").rows}
    assert inside["sm_90", "code"].stored_is_estimate
    assert not inside["sm_80", "code"].stored_is_estimate
    assert inside["sm_90", "code"].decoded_bytes == inside["sm_80", "code"].stored_bytes == 256


def test_shares_of_a_compressed_bundle_are_estimates():
    answer = size(amd.ccob(BUNDLE))
    row = next(row for row in answer.rows if row.key == ["gfx908"])
    assert row.stored_is_estimate
    assert row.decoded_bytes == stored(BUNDLE)["gfx908"] > row.stored_bytes


def test_members_of_a_group_have_their_headers():
    group = nvidia.group(SM_80, nvidia.cubin_entry(sm=90))
    rows = {row.key[0]: row for row in size(nvidia.fatbin(group)).rows}
    assert rows["sm_80"].decoded_bytes == len(SM_80)
    assert rows["sm_80"].stored_is_estimate


def test_grouping_by_target_decodes_nothing():
    broken = nvidia.cubin_entry(sm=90, codec="zstd", stored=b"not zstd at all!")
    data = nvidia.fatbin(SM_80, broken)
    assert size(data).files[0].limitations == []
    answer = size(data, by="target,category")
    assert answer.files[0].limitations[0].startswith("malformed")
    assert stored(data, "target,category")["sm_90", "unreadable"] == 16
    assert_adds_up(answer, len(data))


def test_tables_that_cannot_be_read_are_reported():
    data = nvidia.fatbin(SM_80, nvidia.cubin_entry(nvidia.cubin()[:-40]))
    answer = size(data, by="kernel")
    assert {"add_one", "[unreadable]"} <= {row.key[0] for row in answer.rows}
    assert "section table" in answer.files[0].limitations[0]


def test_an_object_over_a_limit_is_not_decoded():
    sizes = stored(LIBRARY, "category", limits=Limits(object_bytes=1000))
    assert "unreadable" in sizes
    assert "code" not in sizes


def sections_of(name):
    sections = ELFFile(io.BytesIO(fixtures.read(name))).iter_sections()
    return {each.name: each["sh_size"] for each in sections if each["sh_type"] != "SHT_NOBITS"}


def test_a_cubins_categories_are_its_sections():
    name = "cuda/reference.sm_120.cubin"
    sections, sizes = sections_of(name), stored(fixtures.path(name), "category")
    assert sizes["code"] == sections[".text.add_one"]
    assert sizes["constants"] == sections[".nv.constant0.add_one"]
    assert sizes["debug"] == sections[".debug_frame"] + sections[".rela.debug_frame"]
    assert sizes["names"] == sections[".shstrtab"] + sections[".strtab"] + sections[".symtab"]
    assert sizes["mercury"] == sum(size for name, size in sections.items() if "merc." in name)
    own = stored(fixtures.path(name), "kernel,category")
    mercury = (size for name, size in sections.items() if "merc." in name and "add_one" in name)
    assert own["add_one", "mercury"] == sum(mercury)
    assert own["add_one", "metadata"] == sections[".nv.info.add_one"]


def test_an_amd_kernel_has_its_function_and_descriptor():
    name = "amd/reference.hsaco"
    table = ELFFile(io.BytesIO(fixtures.read(name))).get_section_by_name(".dynsym")
    code = table.get_symbol_by_name("add_one")[0]["st_size"]
    sections, sizes = sections_of(name), stored(fixtures.path(name), "kernel,category")
    assert sizes["add_one", "code"] == code
    assert sizes["[shared]", "code"] == sections[".text"] - code
    assert 64 + sections[".note"] / 2 < sizes["add_one", "metadata"] < 64 + sections[".note"]
    assert sizes["add_one", "names"] > 0


def test_a_pal_stage_has_its_function():
    table = ELFFile(io.BytesIO(fixtures.read("amd/pal.o"))).get_section_by_name(".symtab")
    sizes = stored(fixtures.path("amd/pal.o"), "symbol,category")
    assert sizes["with_local", "code"] == table.get_symbol_by_name("with_local")[0]["st_size"]


def test_a_ptx_kernel_has_its_entry():
    entry, debug = ".visible .entry k() { ret; }", ".section .debug_str { .b8 0 }\n"
    sizes = stored(nvidia.ptx(f"{entry}\n{debug}"), "kernel,category")
    assert sizes["k", "code"] == len(entry)
    assert sizes["[shared]", "debug"] == len(debug)


def test_a_family_counts_each_instance_once_across_targets():
    names = ("_Z4fillIfEvPT_", "_Z4fillIiEvPT_", "plain")
    kernels = [nvidia.Kernel(name) for name in names]
    entries = (nvidia.cubin_entry(nvidia.cubin(kernels, sm=sm), sm=sm) for sm in (80, 90))
    data = nvidia.fatbin(*entries)
    rows = {tuple(row.key): row for row in size(data, by="family,category").rows}
    assert (rows["fill", "code"].instances, rows["fill", "code"].stored_bytes) == (2, 4 * 256)
    assert rows["plain", "code"].instances == 1
    demangled = {row.key[0]: row.demangled_name for row in size(data, by="kernel").rows}
    assert demangled[names[0]] == "void fill<float>(float*)"


def test_limit_folds_the_rest_into_one_row():
    everything, answer = size(LIBRARY).rows, size(LIBRARY, limit=1)
    assert answer.rows[0] == everything[0]
    assert (answer.rows[1].key, answer.rows[1].folded_rows) == (["[rest]"], len(everything) - 1)
    assert_adds_up(answer, len(LIBRARY))


def test_aliased_entries_count_once():
    code = amd.code_object(target="gfx908")
    first, second = amd.bundle_id("gfx908"), amd.bundle_id("gfx90a")
    start = amd.bundle({first: code, second: b""}).index(code)
    data = amd.bundle({first: code, second: b""}, ranges={second: (start, len(code))})
    assert stored(data)["gfx90a"] == 24 + len(second)
    assert_adds_up(size(data, by="kernel"), len(data))


def test_overlapping_sections_count_once():
    fatbins = nvidia.fatbin(SM_80) + nvidia.fatbin(SM_90)
    sections = [
        elf.Section(".pad", bytes(8192)),
        elf.Section(".nv_fatbin", fatbins),
        elf.Section("__nv_relfatbin", alias_of=".nv_fatbin", size=16 + len(SM_80)),
    ]
    data = elf.elf(sections)
    assert stored(data)["sm_80"] == len(SM_80)
    assert_adds_up(size(data, by="category"), len(data))


FILES = {
    "lib/a.so": LIBRARY,
    "b.hipfb": amd.ccob(BUNDLE),
    "notes.txt": b"text\n" * 99,
    "empty": b"",
}
PACKAGES = {
    "zip": archives.zip_archive(FILES),
    "stored zip": archives.zip_archive(FILES, zipfile.ZIP_STORED),
    "bzip2 zip": archives.zip_archive(FILES, zipfile.ZIP_BZIP2),
    "tar": archives.tar(FILES),
    "tar.xz": archives.tar(FILES, "xz"),
    "ar": archives.ar({name.replace("/", "_"): data for name, data in FILES.items()}),
    "nested": archives.tar({"inner.whl": archives.zip_archive(FILES)}, "gzip"),
}


@pytest.mark.parametrize("name", PACKAGES)
@pytest.mark.parametrize("by", ["target", "file,category,kernel"])
def test_an_archive_is_the_size_of_its_members(name, by):
    assert_adds_up(size(PACKAGES[name], by=by), sum(map(len, FILES.values())))


def test_an_image_is_the_size_of_the_files_that_survive_its_layers(tmp_path):
    layers = [archives.tar(FILES, "gzip"), archives.tar({"notes.txt": b"short"})]
    for name, data in archives.oci_files(layers).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(data)
    assert_adds_up(size(tmp_path), sum(map(len, (FILES | {"notes.txt": b"short"}).values())))


def test_static_libraries_and_compressed_data_in_a_wheel_keep_their_size():
    files = {"a.a": archives.ar({"a.o": LIBRARY}), "data.gz": gzip.compress(b"text\n" * 999)}
    assert_adds_up(size(archives.zip_archive(files)), sum(map(len, files.values())))


def test_a_member_that_cannot_be_opened_is_unreadable_and_not_absent():
    packed = b"7z\xbc\xaf\x27\x1c" + bytes(100)
    assert stored(archives.zip_archive({"a.7z": packed, "b": LIBRARY}))["[unreadable]"] == 106


def test_folders_and_several_paths(tmp_path):
    (tmp_path / "folder").mkdir()
    files = {"folder/a.so": LIBRARY, "folder/notes": b"text", "b.hipfb": BUNDLE}
    for name, data in files.items():
        (tmp_path / name).write_bytes(data)
    paths = [tmp_path / name for name in ("folder", "b.hipfb", "folder/a.so", "missing")]
    assert stored(paths, "file") == {str(tmp_path / name): len(files[name]) for name in files}
    assert size(paths).counts.unreadable == 1


def test_a_wheels_packed_bytes_are_its_members_compressed_sizes():
    members = zipfile.ZipFile(io.BytesIO(PACKAGES["zip"])).infolist()
    expected = sum(each.compress_size for each in members if each.file_size)
    assert size(PACKAGES["zip"]).packed_bytes == expected


def test_packed_bytes_follow_what_deflate_makes_of_each_entry():
    noise = random.Random(1).randbytes(400_000)
    entries = {80: nvidia.cubin_entry(noise, sm=80), 90: nvidia.cubin_entry(bytes(400_000), sm=90)}
    rows = {row.key[0]: row for row in size(nvidia.fatbin(*entries.values())).rows}
    assert rows["sm_80"].packed_bytes == pytest.approx(len(zlib.compress(entries[80])), rel=0.05)
    assert rows["sm_90"].packed_bytes < 10_000


def test_workers_give_the_same_answer(monkeypatch):
    alone = size(PACKAGES["tar"], by=DIMENSIONS, drop="sm_80", jobs=1)
    monkeypatch.setattr("gpuobj.engine.parallel.jobs.JOB_COST", 1)
    monkeypatch.setattr("gpuobj.engine.parallel.schedule.POOL_COST", 1)
    assert size(PACKAGES["tar"], by=DIMENSIONS, drop="sm_80", jobs=2) == alone


def test_bad_requests_are_named(tmp_path):
    with pytest.raises(RequestError, match="'colour'"):
        size(LIBRARY, by="target,colour")
    with pytest.raises(RequestError, match="limit"):
        size(LIBRARY, limit=-1)
    with pytest.raises(NotFoundError):
        size(tmp_path / "missing")
    with pytest.raises(GpuobjError, match="unknown format"):
        size(b"plain text")


def test_the_answer_has_a_schema():
    schema = msgspec.json.schema(SizeAnswer)
    assert {"file_bytes", "rows", "drop"} <= set(schema["$defs"]["SizeAnswer"]["properties"])


def test_drop_names_the_gpus_lost():
    drop = size(LIBRARY, drop="8.0").drop
    assert (drop.stored_bytes, drop.stored_is_estimate) == (len(SM_80), False)
    assert {"A100", "RTX 4090"} <= set(drop.gpus_lost)
    assert not {"H100", "V100"} & set(drop.gpus_lost)
    assert drop.gpus_jit == []


def test_drop_names_the_gpus_that_fall_back_to_ptx():
    data = nvidia.fatbin(SM_80, SM_90, nvidia.ptx_entry(sm=80))
    drop = size(data, drop="sm_90").drop
    assert "H100" in drop.gpus_jit
    assert drop.gpus_lost == []
    assert "B200" in size(data, drop="compute_80").drop.gpus_lost


def test_drop_takes_all_ptx():
    texts = [nvidia.ptx_entry(sm=80), nvidia.ptx_entry(sm=90)]
    drop = size(nvidia.fatbin(SM_80, SM_90, *texts), drop="ptx").drop
    assert drop.stored_bytes == sum(map(len, texts))
    assert "B200" in drop.gpus_lost
    assert not {"A100", "H100"} & set(drop.gpus_lost)


def test_drop_covers_both_vendors():
    wheel = archives.zip_archive({"a.so": LIBRARY, "b.hipfb": BUNDLE})
    drop = size(wheel, drop="sm_90,gfx908").drop
    assert {"H100", "MI100"} <= set(drop.gpus_lost)
    assert drop.stored_bytes == len(SM_90) + stored(BUNDLE)["gfx908"]


@pytest.mark.parametrize("by", ["target", "kernel"])
def test_a_translation_unit_left_with_nothing_costs_support_unless_it_has_no_kernels(by):
    both = nvidia.fatbin(SM_80, nvidia.cubin_entry(sm=86))
    needed = nvidia.library(both, nvidia.fatbin(SM_80))
    assert "RTX 3090" in size(needed, by=by, drop="sm_80").drop.gpus_lost
    stub = nvidia.library(both, nvidia.fatbin(nvidia.cubin_entry(nvidia.cubin([], sm=80), sm=80)))
    lost = size(stub, by=by, drop="sm_80").drop.gpus_lost
    assert "A100" in lost
    assert "RTX 3090" not in lost


def test_dropping_an_absent_target_warns():
    answer = size(LIBRARY, drop="sm_75")
    assert (answer.drop.stored_bytes, answer.drop.gpus_lost) == (0, [])
    assert answer.limitations == ["selector-unmatched: nothing is for sm_75; present: sm_80, sm_90"]


def test_threads_give_the_same_packed_sizes(monkeypatch):
    data = nvidia.library(nvidia.fatbin(nvidia.cubin_entry(random.Random(1).randbytes(400_000))))
    monkeypatch.setattr("gpuobj.analysis.size.packing.THOROUGH", 1)
    assert size(data, jobs=2) == size(data, jobs=1)


def test_an_empty_folder_passes_no_budget(tmp_path):
    assert run("size", tmp_path).status == 0
    refused = run("size", tmp_path, "--budget=1MB")
    assert (refused.status, "hold no file" in refused.stderr) == (3, True)
