import hashlib

import pytest

import gpuobj
from tests import fixtures
from tests.builders import nvidia as nv
from tests.builders.common import patch
from tests.builders.nvidia import cubin_entry, fatbin, library, ptx_entry
from tests.reports import codes, of_kind, ranges, read


@pytest.mark.parametrize("codec", ["none", "lz4", "zstd"])
@pytest.mark.parametrize("compiled", [False, True])
def test_the_reference_kernel(codec, compiled):
    built = fatbin(ptx_entry(codec=codec), cubin_entry(codec=codec))
    name = f"cuda/{'stored' if codec == 'none' else codec}.fatbin"
    report = read(fixtures.read(name) if compiled else built)
    assert (report.format, report.coverage.payloads) == ("cuda-fatbin", "complete")
    assert of_kind(report, "ptx")[0].compression == codec
    from_cubin, from_ptx = sorted(report.kernels, key=lambda kernel: kernel.representation)
    for kernel in report.kernels:
        assert (ranges(kernel), kernel.parameter_bytes) == ([(0, 8), (8, 4)], 12)
        assert kernel.static_shared_bytes == 32
    assert (from_ptx.shared_bytes, from_cubin.shared_bytes) == (32, 1056)
    assert from_ptx.registers.physical is None
    assert from_cubin.registers.physical > 0


def test_digests_and_text_are_of_the_decoded_bytes():
    report = read(fatbin(ptx_entry(), cubin_entry(codec="lz4")))
    assert report.ptx_artifacts[0].text.encode() == nv.ptx()
    assert of_kind(report, "cubin")[0].sha256 == hashlib.sha256(nv.cubin()).hexdigest()


def test_an_unselected_entry_is_never_decompressed():
    data = fatbin(ptx_entry(sm=80, codec="zstd", stored=b"not zstd"), cubin_entry())
    report, inventory = read(data, targets=["sm_90"]), read(data, "inventory")
    assert [row.id for row in report.objects] == [row.id for row in inventory.objects]
    assert [row.inspection for row in report.objects] == ["complete", "not-selected", "complete"]
    assert (len(report.kernels), report.ptx_artifacts) == (1, [])
    assert (report.coverage.discovery, report.coverage.payloads) == ("complete", "partial")
    assert {row.inspection for row in inventory.objects} == {"inventory"}
    assert inventory.coverage.payloads == "not-requested"


@pytest.mark.parametrize("entry", [cubin_entry(nv.cubin(), sm=80), ptx_entry(nv.ptx(), sm=80)])
def test_a_target_conflict(entry):
    report = read(fatbin(entry))
    row, [kernel] = report.objects[1], report.kernels
    assert (row.target, row.payload_target) == ("sm_80", "sm_90")
    assert (row.target_consistency, row.inspection) == ("conflict", "partial")
    assert any("sm_80" in text and "sm_90" in text for text in kernel.limitations)
    row = read(fatbin(entry), targets=["sm_90"]).objects[1]
    assert (row.inspection, row.target_consistency) == ("not-selected", "unexamined")


def test_an_unconfirmed_suffix():
    row = read(fatbin(cubin_entry(nv.cubin(), suffix="a"))).objects[1]
    assert (row.target, row.target_consistency, row.inspection) == (
        "sm_90a",
        "base-only",
        "complete",
    )


def test_neighbours_are_not_nesting():
    report = read((fatbin(cubin_entry()) + bytes(40)) * 20, limits=gpuobj.Limits(depth=2))
    assert (len(report.kernels), report.coverage.payloads) == (20, "complete")


@pytest.mark.parametrize("codec", ["zstd", "lz4"])
def test_a_group_is_listed_without_decoding_it(codec):
    members = cubin_entry(sm=80, identifier="k.cu"), cubin_entry(sm=90), ptx_entry(options="-O3")
    report = read(fatbin(nv.group(*members, codec=codec)))
    assert [kernel.target for kernel in report.kernels] == ["sm_80", "sm_90", "sm_90"]
    broken = fatbin(nv.group(*members, codec=codec, stored=b"\xffrubbish"))
    inventory = read(broken, "inventory")
    assert [row.target for row in inventory.objects[2:]] == ["sm_80", "sm_90", "sm_90"]
    assert inventory.coverage.discovery == "complete"
    assert of_kind(read(library(broken)), "cuda-group")[0].inspection == "malformed"


def test_other_entry_kinds_are_listed_and_never_fatal():
    others = nv.lto_entry(), nv.entry(nv.KIND_TILE_IR, b"\x7fTileIR\0"), nv.entry(0x10, b"????")
    report = read(fatbin(*others, cubin_entry()))
    assert [(row.kind, row.inspection) for row in report.objects[1:]] == [
        ("lto-ir", "unsupported"),
        ("tile-ir", "unsupported"),
        ("unknown", "unsupported"),
        ("cubin", "complete"),
    ]
    assert (len(report.kernels), report.coverage.payloads) == (1, "partial")


@pytest.mark.parametrize(
    ("entry", "status"),
    [
        (cubin_entry(codec="zstd", stored=b"rubbish"), "malformed"),
        (cubin_entry(codec="lz4", stored=b"\xffrubbish"), "malformed"),
        (cubin_entry(codec="zstd", decoded_size=100), "malformed"),
        (cubin_entry(codec="lz4", decoded_size=100), "malformed"),
        (cubin_entry(codec="zstd", decoded_size=1 << 20), "malformed"),
        (cubin_entry(codec="lz4", decoded_size=1 << 20), "malformed"),
        (cubin_entry(codec="zstd", compressed_size=1 << 20), "malformed"),
        (cubin_entry(codec="zstd", decoded_size=1 << 50), "capacity"),
        (cubin_entry(flags=0x4000), "unsupported"),
        (cubin_entry(b"this is no ELF file"), "malformed"),
    ],
)
def test_one_bad_entry_costs_no_sibling(entry, status):
    report = read(fatbin(entry, cubin_entry(sm=80)))
    assert [row.inspection for row in report.objects[1:]] == [status, "complete"]
    assert (report.coverage.discovery, report.coverage.payloads) == ("complete", "partial")
    assert status in codes(report)


@pytest.mark.parametrize("damage", [{"header_size": 8}, {"stored_size": 1 << 40}])
def test_a_bad_header_costs_only_the_rest_of_its_fatbin(damage):
    bad = fatbin(cubin_entry(sm=75), cubin_entry(**damage))
    report = read(library(bad, b"rubbish", fatbin(cubin_entry(sm=80))))
    assert [kernel.target for kernel in report.kernels] == ["sm_75", "sm_80"]
    assert [row.inspection for row in of_kind(report, "cuda-fatbin")] == ["malformed", "complete"]
    assert codes(report.objects[0]) == ["unrecognised-bytes"]
    assert report.coverage.discovery == "partial"


def test_a_truncated_bare_fatbin_is_an_error_that_keeps_what_was_read():
    with pytest.raises(gpuobj.MalformedError, match="truncated") as caught:
        read(fatbin(cubin_entry(sm=80), cubin_entry())[:-100])
    partial = caught.value.partial
    assert [kernel.target for kernel in partial.kernels] == ["sm_80"]
    assert (partial.kind, partial.artifact.sha256) == ("gpu-code-objects-partial", None)
    assert partial.coverage.discovery == "partial"


@pytest.mark.parametrize("analysis", ["inventory", "kernels"])
def test_a_bare_fatbin_for_a_device_link_is_relocatable_throughout(analysis):
    data = fatbin(cubin_entry(nv.cubin(relocatable=True)), ptx_entry(options=" --compile-only "))
    assert [row.relocatable for row in read(data, analysis).objects[1:]] == [True, True]
    assert not any(row.relocatable for row in read(library(data), analysis).objects)
    assert [row.kind for row in gpuobj.list_kernels(data).rows] == ["cubin", "ptx"]


def test_members_of_a_broken_group_keep_their_rows():
    data = fatbin(nv.group(cubin_entry(sm=80), cubin_entry(sm=86), stored=b"rubbish"))
    report = read(data)
    assert [row.id for row in report.objects] == [row.id for row in read(data, "inventory").objects]
    assert [row.inspection for row in of_kind(report, "cubin")] == ["malformed", "malformed"]


def test_a_bad_group_or_member_costs_no_sibling():
    bad_directory = nv.group(cubin_entry(sm=80), count=2)
    report = read(fatbin(cubin_entry(sm=75), bad_directory, cubin_entry()))
    assert [kernel.target for kernel in report.kernels] == ["sm_75", "sm_80", "sm_90"]
    assert of_kind(report, "cuda-group")[0].inspection == "malformed"
    misplaced = patch(nv.group(cubin_entry(sm=80), cubin_entry()), 64 + 8 + 4, "<I", 1 << 30)
    assert [r.inspection for r in of_kind(read(fatbin(misplaced)), "cubin")] == [
        "malformed",
        "complete",
    ]


def test_countless_faults_are_summed_up():
    report = read((fatbin(cubin_entry()) + b"x") * 100, "inventory")
    assert "unrecognised-bytes: and 84 more" in report.limitations


def test_a_fatbin_with_too_many_entries_is_refused_whole_and_spares_the_next():
    empty = cubin_entry(b"", sm=80)
    data = library(fatbin(*[empty] * 21), fatbin(*[cubin_entry()] * 20), fatbin(*[empty] * 20))
    report = read(data, "inventory", limits=gpuobj.Limits(entries=20))
    statuses = [row.inspection for row in of_kind(report, "cuda-fatbin")]
    assert statuses == ["capacity", "inventory", "inventory"]
    assert len(of_kind(report, "cubin")) == 40
