import pytest

from gpuobj.gpus.drivers import greatest_need, minimum_driver
from gpuobj.gpus.fit import combine
from gpuobj.gpus.image import Image
from gpuobj.gpus.naming import resolve_gpus
from gpuobj.gpus.software import Software
from gpuobj.inventory.alternatives import sort_code
from gpuobj.inventory.code_files import JoinedCode, code_files, pool_key
from gpuobj.inventory.loaded import loaded_members
from gpuobj.inventory.reading import read_inventory
from gpuobj.inventory.scope import RecordScope
from gpuobj.model.paths import NestedPath
from tests import fixtures
from tests.builders import amd, nvidia


def records(source):
    source = fixtures.path(source) if isinstance(source, str) else source
    with read_inventory([source], RecordScope("kernels"), {}, lambda path: True) as inventory:
        return list(inventory.records)


def units(source):
    return [unit for file in code_files(records(source))[0] for unit in file.units]


def targets_by_unit(source):
    return [sorted(image.target for image in unit.images) for unit in units(source)]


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


def test_kpack_entries_that_no_library_claims_are_one_pool():
    objects = {f"lib.so#{t}": {t: amd.code_object(target=t)} for t in ("gfx90a", "gfx942")}
    assert targets_by_unit(amd.kpack(objects)) == [["gfx90a", "gfx942"]]


def test_relocatable_code_goes_only_beside_linked_code():
    def flags(name):
        return {image.relocatable for unit in units(name) for image in unit.images}

    assert flags("cuda/librdc.so") == {False}
    assert flags("cuda/rdc.o") == {True}


def test_alike_units_are_merged():
    fatbin = nvidia.fatbin(nvidia.cubin_entry(sm=80), nvidia.cubin_entry(sm=90))
    (unit,) = units(nvidia.library(*[fatbin] * 50))
    assert (unit.count, [group.count for group in unit.groups]) == (50, [50])


@pytest.mark.parametrize(
    ("path", "key"),
    [
        ("k.cubin", "."),
        ("a.whl!lib/k.cubin", "a.whl!lib"),
        ("images/amd-gfx942/flash/k.aks2", "images/amd-*/flash"),
        ("cubins/sm_90a/k.cubin", "cubins/*"),
        ("prism90/k.cubin", "prism90"),
    ],
)
def test_folders_that_differ_only_in_a_target_share_a_pool(path, key):
    assert str(pool_key(NestedPath.parse(path))) == key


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
    assert combine(verdicts.split()) == expected


def test_one_unrecorded_toolkit_leaves_the_driver_unknown():
    images = Image("cubin", "sm_90", toolkit="12.4"), Image("cubin", "sm_90")
    assert greatest_need(map(minimum_driver, images[:1])).branch == 525
    assert greatest_need(map(minimum_driver, images))[:2] == (None, 525)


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
    (record,) = records("cuda/libreference.so")
    loaded = loaded_members(
        JoinedCode([record], sort_code(record)), resolve_gpus([name])[0], Software()
    )
    assert [(each.row.kind, each.row.target) for each in loaded] == expected
