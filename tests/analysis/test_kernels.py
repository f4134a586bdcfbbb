import pytest

from gpuobj import RequestError, list_kernels
from tests import fixtures
from tests.builders import amd, nvidia

VARIED = fixtures.path("cuda/libvaried.so")


def names(source, **request):
    return [row.name for row in list_kernels(source, **request).rows]


def with_registers(**counts):
    return nvidia.cubin([nvidia.Kernel(name, registers=count) for name, count in counts.items()])


@pytest.mark.parametrize("name", ["cuda/libvaried.so", "amd/libvaried.so", "libexample.so"])
def test_rows_agree_with_the_vendors_tools(name):
    fields = ("target", "name", "registers", "shared_bytes")
    rows = list_kernels(fixtures.path(name), kinds="cubin,amdgpu").rows
    assert sorted(tuple(getattr(row, field) for field in fields) for row in rows) == sorted(
        tuple(kernel[field] for field in fields) for kernel in fixtures.kernels(name)
    )


@pytest.mark.parametrize(
    ("request_", "expected"),
    [
        ({"targets": "sm_90"}, {("sm_90", "cubin"), ("sm_90", "ptx")}),
        ({"targets": "compute_90"}, {("sm_90", "ptx")}),
        ({"targets": ["8.0", "SM_100"]}, {("sm_80", "cubin"), ("sm_100", "cubin")}),
        ({"targets": "sm_90", "kinds": "cubin"}, {("sm_90", "cubin")}),
    ],
)
def test_targets_and_kinds_select(request_, expected):
    assert {(row.target, row.kind) for row in list_kernels(VARIED, **request_).rows} == expected


def test_a_target_that_is_absent_lists_those_present():
    answer = list_kernels(VARIED, targets="sm_90a")
    assert answer.rows == []
    assert "present: sm_80, sm_90, sm_100" in answer.limitations[0]


@pytest.mark.parametrize("pattern", ["tile<float", "^_ZN4demo4tileIf"])
def test_a_name_matches_raw_or_demangled_even_if_only_raw_names_are_wanted(pattern):
    found = names(VARIED, targets="sm_80", name=pattern, fields="name")
    assert found == ["_ZN4demo4tileIfLi64EEEvPT_"]


def test_work_that_no_field_needs_is_left_out():
    lean = list_kernels(VARIED, targets="sm_80", fields="name,registers").rows
    assert {(row.demangled_name, row.parameter_count) for row in lean} == {(None, None)}


def test_sorting_puts_the_largest_first_and_the_unknown_last():
    cubin = with_registers(b=8, unknown=None, c=64, a=32)
    assert names(cubin, sort="registers") == ["c", "a", "b", "unknown"]
    assert names(cubin, sort="registers", reverse=True) == ["b", "a", "c", "unknown"]
    assert names(cubin, sort="name") == ["a", "b", "c", "unknown"]


def test_later_sort_fields_break_ties():
    assert names(with_registers(b=8, c=64, a=8), sort="registers,name") == ["c", "a", "b"]


def test_targets_sort_by_number():
    rows = list_kernels(VARIED, name="bounded", kinds="cubin", sort="target").rows
    assert [row.target for row in rows] == ["sm_80", "sm_90", "sm_100"]


def test_the_limit_applies_after_sorting_by_a_field_that_is_not_shown():
    cubin = with_registers(b=8, c=64, a=32)
    assert names(cubin, sort="registers", limit=2, fields="name") == ["c", "a"]
    assert names(cubin, limit=1) == ["b"]
    assert names(cubin, limit=0) == []


def test_relocatable_copies_are_listed_only_alone_or_on_request():
    def flags(name, **request):
        return sorted(row.relocatable for row in list_kernels(fixtures.path(name), **request).rows)

    assert flags("cuda/librdc.so") == [False]
    assert flags("cuda/librdc.so", include_relocatable=True) == [False, True]
    assert flags("cuda/rdc.o") == [True]


@pytest.mark.parametrize(
    ("request_", "message"),
    [
        ({"fields": "rgs"}, "unknown field 'rgs'"),
        ({"sort": "occupancy"}, "needs a GPU"),
        ({"block_size": 128}, "needs a GPU"),
        ({"gpus": "h100", "block_size": 2048}, "1 to 1024"),
        ({"gpus": "h1000"}, "did you mean H100"),
        ({"reverse": True}, "field to sort by"),
        ({"limit": -1}, "0 or more"),
        ({"name": "("}, "no regular expression"),
    ],
)
def test_wrong_requests_name_their_fault(request_, message):
    with pytest.raises(RequestError, match=message):
        list_kernels(VARIED, **request_)


@pytest.mark.parametrize("name", ["cuda/spills.cubin", "amd/spills.hsaco"])
def test_a_local_array_is_no_spill(name):
    compiled = {kernel["name"]: kernel for kernel in fixtures.kernels(name)}
    spilling = [n for n, k in compiled.items() if k.get("spilled_bytes") or k.get("vgpr_spills")]
    assert compiled["local_array"]["private_bytes"] > 0
    answer = list_kernels(fixtures.path(name), spills=True, fields="name")
    assert [row.name for row in answer.rows] == spilling == ["spilling"]
    assert answer.limitations == []


def test_kernels_whose_spills_are_unknown_are_counted():
    old = list_kernels(fixtures.path("cuda/spills.abi7.cubin"), spills=True)
    assert old.rows == []
    assert old.limitations == [
        "spills-unknown: 2 compiled kernels left out: the file records no spill count",
        "filter-undecided: the list is incomplete: 2 kernels left out may match too",
    ]
    unrecorded = amd.code_object([amd.Kernel(vgpr_spills=None)])
    assert "1 compiled kernel left out" in list_kernels(unrecorded, spills=True).limitations[0]
    assert "1 PTX or SPIR-V kernel" in list_kernels(nvidia.ptx(), spills=True).limitations[0]
