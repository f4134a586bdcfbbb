import msgspec
import pytest

import gpuobj
from gpuobj.gpus.catalogue import resolve_gpus
from gpuobj.gpus.image import Image
from gpuobj.inventory import units as support
from tests import fixtures
from tests.builders import amd, nvidia


def gpu(name):
    return resolve_gpus([name])[0]


def rows(source, analysis="inventory"):
    source = fixtures.path(source) if isinstance(source, str) else source
    return gpuobj.inspect(source, analysis=analysis).objects


def targets_by_unit(source):
    return [
        sorted(image.target for image in unit.images) for unit in support.units_of(rows(source))
    ]


def fatbin_for(*numbers):
    return nvidia.fatbin(*(nvidia.cubin_entry(sm=sm) for sm in numbers))


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("cuda/libpartial.so", [["sm_80", "sm_90"], ["sm_80"]]),
        ("cuda/concat.fatbin", [["sm_80", "sm_80", "sm_90"]]),
        ("amd/libpartial.so", [["gfx1100", "gfx90a"], ["gfx90a"]]),
        ("amd/offload_binary.o", [["gfx1100", "gfx90a"]]),
        ("amd/rdc.o", [["gfx1100", "gfx90a"]]),
    ],
)
def test_units(name, expected):
    assert targets_by_unit(name) == expected


def test_kpack_entries_are_one_pool():
    objects = {f"lib.so#{t}": {t: amd.code_object(target=t)} for t in ("gfx90a", "gfx942")}
    assert targets_by_unit(amd.kpack(objects)) == [["gfx90a", "gfx942"]]


def test_relocatable_code_goes_only_beside_linked_code():
    def flags(name):
        return {i.relocatable for unit in support.units_of(rows(name)) for i in unit.images}

    assert flags("cuda/librdc.so") == {False}
    assert flags("cuda/rdc.o") == {True}


def test_equal_units_are_merged_and_survive_storing():
    units = support.units_of(rows(nvidia.library(*[fatbin_for(80, 90)] * 50)))
    assert [unit.count for unit in units] == [50]
    assert msgspec.json.decode(msgspec.json.encode(units), type=list[support.Unit]) == units


def test_a_unit_goes_only_when_it_is_known_to_be_empty():
    objects = rows(nvidia.library(fatbin_for(90), fatbin_for(80)))
    last = objects[-1].id
    for counts, expected in [({}, "partial"), ({last: 1}, "partial"), ({last: 0}, "native")]:
        assert support.verdict_for(support.units_of(objects, counts), gpu("h100")) == expected


@pytest.mark.parametrize(
    ("verdicts", "expected"),
    [
        ("", "no"),
        ("no no", "no"),
        ("native native", "native"),
        ("native jit", "jit"),
        ("jit no", "partial"),
        ("native partial", "partial"),
        ("no unknown", "partial"),
        ("native unknown", "unknown"),
        ("unknown", "unknown"),
    ],
)
def test_combine(verdicts, expected):
    assert support.combine(verdicts.split()) == expected


def test_one_unrecorded_toolkit_leaves_the_driver_unknown():
    known = support.Unit((Image("cubin", "sm_90", toolkit="12.4"),))
    unrecorded = support.Unit((Image("cubin", "sm_90"),))
    assert support.driver_for([known], gpu("h100")).branch == 525
    assert support.driver_for([known, unrecorded], gpu("h100"))[:2] == (None, 525)
    assert support.driver_for([known], gpu("v100")) is None


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("rtx3090", [("cubin", "sm_80")]),
        ("h100", [("cubin", "sm_90")]),
        ("b200", [("ptx", "sm_90")]),
        ("v100", []),
    ],
)
def test_loaded_objects(name, expected):
    loaded = support.loaded_objects(rows("cuda/libreference.so"), gpu(name))
    assert [(row.kind, row.target) for row in loaded] == expected


def test_products():
    def units(*fatbins):
        return support.units_of(rows(nvidia.library(*fatbins)))

    both, hopper = units(fatbin_for(70, 90)), units(fatbin_for(90))
    mixed = units(fatbin_for(70, 90), fatbin_for(90))
    verdicts = support.product_verdicts(both)
    assert {verdicts[name] for name in ("V100", "T4", "H100")} == {"native"}
    assert verdicts["A100"] == "no"
    for before, after in [(both, hopper), (both, mixed), (mixed, hopper)]:
        assert "V100" in support.lost_products(before, after)
        assert "H100" not in support.lost_products(before, after)
    assert support.lost_products(hopper, both) == []
