"""Listing by GPU. The occupancies follow from docs/reference/occupancy.md."""

import pytest

from gpuobj import KernelDetail, OccupancyDetail, find_kernel, list_kernels
from gpuobj.analysis.rows.kernels import GPU_FIELDS
from gpuobj.gpus import kernel_occupancy as occupancy
from tests import fixtures
from tests.builders import amd, archives, nvidia

BROKEN = {"codec": "zstd", "stored": b"this cannot be decompressed"}


def loaded(source, gpus):
    return [(row.gpu, row.target, row.kind) for row in list_kernels(source, gpus=gpus).rows]


def only_row(source, gpu, **launch):
    [row] = list_kernels(source, gpus=gpu, **launch).rows
    return row


def cubin(sm=90, **facts):
    return nvidia.cubin([nvidia.Kernel(**facts)], sm=sm)


@pytest.mark.parametrize(
    ("name", "gpu", "target", "kind"),
    [
        ("cuda/libreference.so", "H100", "sm_90", "cubin"),
        ("cuda/libreference.so", "RTX 4090", "sm_80", "cubin"),
        ("cuda/libreference.so", "RTX 5090", "sm_90", "ptx"),
        ("cuda/concat.fatbin", "A100", "sm_80", "cubin"),
        ("cuda/concat.fatbin", "B200", "sm_80", "ptx"),
        ("cuda/reference.sm_80.cubin", "A100", "sm_80", "cubin"),
        ("cuda/librdc.so", "H100", "sm_90", "cubin"),
        ("amd/xnack.hipfb", "gfx90a:xnack+", "gfx90a:xnack+", "amdgpu"),
        ("amd/gfx11-generic.hipfb", "gfx1100", "gfx11-generic", "amdgpu"),
        ("amd/ccob_v3.hipfb", "MI250X", "gfx90a", "amdgpu"),
    ],
)
def test_a_gpu_loads_one_image_of_each_container(name, gpu, target, kind):
    assert loaded(fixtures.path(name), gpu) == [(gpu, target, kind)]


def test_each_gpu_gets_its_own_row():
    assert loaded(fixtures.path("cuda/libreference.so"), ["a100,rtx4090", "h100"]) == [
        ("A100", "sm_80", "cubin"),
        ("RTX 4090", "sm_80", "cubin"),
        ("H100", "sm_90", "cubin"),
    ]


def test_loose_files_of_one_folder_are_alternatives():
    wheel = archives.zip_archive({"a.cubin": cubin(80), "b.cubin": cubin(86)})
    assert [target for _, target, _ in loaded(wheel, "sm_86")] == ["sm_86"]
    wheel = archives.zip_archive({"a/k.cubin": cubin(80), "b/k.cubin": cubin(86)})
    assert [target for _, target, _ in loaded(wheel, "sm_86")] == ["sm_80", "sm_86"]


def test_other_images_are_never_decoded():
    fatbin = nvidia.fatbin(
        nvidia.cubin_entry(sm=80, **BROKEN),
        nvidia.ptx_entry(sm=80, **BROKEN),
        nvidia.group(nvidia.cubin_entry(sm=86)),
    )
    answer = list_kernels(fatbin, gpus="sm_89")
    assert [row.target for row in answer.rows] == ["sm_86"]
    assert answer.files[0].limitations == []
    assert "malformed" in list_kernels(fatbin, gpus="sm_80").files[0].limitations[0]


def test_a_conflict_found_by_decoding_keeps_its_kernels():
    fatbin = nvidia.fatbin(nvidia.cubin_entry(cubin(90), sm=80), nvidia.ptx_entry(sm=80))
    answer = list_kernels(fatbin, gpus="a100")
    assert [row.kind for row in answer.rows] == ["cubin"]
    assert "target-conflict" in answer.files[0].limitations[0]


@pytest.mark.parametrize(
    ("name", "gpu", "message"),
    [
        ("cuda/libreference.so", "v100", "no code serves V100 (sm_70); present: sm_80, sm_90"),
        ("cuda/libreference.so", "mi300x", "no code serves MI300X"),
        ("cuda/libpartial.so", "h100", "H100 (sm_90) loads nothing from 1 of 2"),
        ("cuda/libreference.so", "sm_87", "it is not known if sm_87 loads 1 of 1"),
        ("libexample.so", "h100", None),
    ],
)
def test_code_that_a_gpu_cannot_load_is_reported(name, gpu, message):
    limitations = list_kernels(fixtures.path(name), gpus=gpu).limitations
    assert [message in text for text in limitations] == ([True] if message else [])


def test_occupancy_comes_with_its_limiter_and_next_step():
    row = only_row(cubin(registers=40), "h100", block_size=256)
    assert (row.occupancy, row.occupancy_limiter) == (48 / 64, "registers")
    assert row.next_step == "8 fewer registers gives 100%"


def test_the_limits_are_those_of_the_gpu_and_not_of_the_code():
    code = cubin(80, registers=40)
    assert only_row(code, "a100", block_size=256).occupancy == 48 / 64
    assert only_row(code, "rtx3090", block_size=256).occupancy == 48 / 48


@pytest.mark.parametrize(
    ("bound", "given", "expected"),
    [
        ((128, 1, 1), 64, (64, "given")),
        ((128, 1, 1), None, (128, "launch-bounds")),
        (None, None, (1024, "best")),
    ],
)
def test_the_block_size_says_where_it_came_from(bound, given, expected):
    row = only_row(cubin(max_threads=bound), "h100", block_size=given)
    assert (row.block_size, row.block_size_source) == expected


def test_the_shared_reserve_counts_once_and_dynamic_memory_adds():
    code = cubin(shared=56 * 1024)  # With the reserve, exactly a quarter of 228 KiB.
    assert only_row(code, "h100", block_size=256).occupancy == 4 * 8 / 64
    assert only_row(code, "h100", block_size=256, dynamic_shared=1).occupancy == 3 * 8 / 64


def test_amd_counts_the_vgprs_that_the_descriptor_allocates():
    code = amd.code_object([amd.Kernel(vgpr=4, allocated_vgprs=128)], target="gfx90a")
    assert only_row(code, "gfx90a", block_size=256).occupancy == 4 / 8


@pytest.mark.parametrize(("wgp_mode", "waves"), [(True, 6), (False, 4)])
def test_amd_follows_the_descriptors_mode(wgp_mode, waves):
    kernel = amd.Kernel(shared=40 * 1024, wavefront=32, wgp_mode=wgp_mode)
    code = amd.code_object([kernel], target="gfx1100")
    assert only_row(code, "gfx1100", block_size=256).occupancy == waves / 16


@pytest.mark.parametrize(
    ("source", "gpu", "reason"),
    [
        (nvidia.ptx(), "h100", "PTX"),
        (cubin(registers=None), "h100", "register count"),
        (cubin(72), "sm_72", "limits of sm_72"),
        (fixtures.read("cuda/rdc.o"), "h100", "relocatable"),
    ],
    ids=["ptx", "no registers", "no limits", "relocatable"],
)
def test_unknown_occupancy_says_why(source, gpu, reason):
    row = only_row(source, gpu)
    assert (row.occupancy, row.occupancy_limiter, row.next_step) == (None, None, None)
    assert reason in row.occupancy_limitation


def test_next_steps_are_searched_only_for_rows_that_show_one(monkeypatch):
    searched = []
    monkeypatch.setattr(
        occupancy, "next_step", lambda _, usage, *__, **___: searched.append(usage[0])
    )
    code = nvidia.cubin([nvidia.Kernel(f"k{n}", registers=n) for n in (40, 128, 64)])
    list_kernels(code, gpus="h100", fields="occupancy")
    assert searched == []
    list_kernels(code, gpus="h100", sort="registers", limit=1)
    assert searched == [128]


def test_show_gives_the_same_fields():
    fatbin = nvidia.fatbin(nvidia.cubin_entry(cubin(80, registers=40), sm=80), nvidia.ptx_entry())
    rows = find_kernel(fatbin, "add_one", gpus="a100,rtx3090", block_size=256).rows
    assert [(row.gpu, row.occupancy, row.next_step) for row in rows] == [
        ("A100", 0.75, "8 fewer registers gives 100%"),
        ("RTX 3090", 1, None),
    ]


def test_a_link_stub_without_kernels_is_no_gap():
    stub = nvidia.fatbin(nvidia.cubin_entry(nvidia.cubin([], sm=80), sm=80))
    program = nvidia.library(stub, nvidia.fatbin(nvidia.ptx_entry(sm=80)))
    answer = list_kernels(program, gpus="h100")
    assert (len(answer.rows), answer.limitations) == (1, [])
    assert find_kernel(program, "add_one", gpus="h100").limitations == []
    assert "no code serves" in list_kernels(program, gpus="v100").limitations[0]


def test_rows_and_details_gain_the_same_fields_from_a_gpu():
    added = OccupancyDetail.__struct_fields__[len(KernelDetail.__struct_fields__) :]
    assert [each.removesuffix("_outcome") for each in added] == list(GPU_FIELDS)
