import zipfile

import pytest

from tests import fixtures
from tests.builders import amd, archives
from tests.formats.amd.helpers import names, of_kind, read

COMPILED = "amd/reference.hsaco"


@pytest.mark.parametrize("zipped", [False, True])
def test_every_variant_with_an_image_is_read(zipped):
    data = amd.aks2({"first": fixtures.read(COMPILED), "failed": b"", "last": amd.code_object()})
    report = read(archives.zip_archive({"attn": data}, zipfile.ZIP_STORED) if zipped else data)
    rows = [(row.name, row.target) for row in of_kind(report, "amdgpu")]
    assert rows == [("first", "gfx90a"), ("last", "gfx900")]
    assert names(report) == [*(kernel["name"] for kernel in fixtures.kernels(COMPILED)), "add_one"]
    assert report.coverage.payloads == "complete"


@pytest.mark.parametrize("count", [1, 3, 1 << 31])
def test_a_wrong_count_is_a_gap(count):
    data = amd.aks2(dict.fromkeys("ab", amd.code_object()), count=count)
    assert read(archives.tar({"a.aks2": data})).coverage.discovery == "partial"
