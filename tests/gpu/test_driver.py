"""gpuobj's answers against those of a real driver: `python dev.py test -m gpu -rs`."""

import pytest

import gpuobj
from gpuobj import prune
from tests import fixtures
from tests.gpu.driver import Driver, DriverError

pytestmark = pytest.mark.gpu

# Relocatable code and LTO-IR need a link first.
NOT_LOADED = ("cuda/rdc.o", "cuda/rdc.cubin", "cuda/lto.o", "cuda/librdc.so")
NAMES = [name for name in (*fixtures.names("cuda/"), "libexample.so") if name not in NOT_LOADED]
FORMS = {"original": None, "pruned": {}, "compressed": {"compress": True}}
NEEDED_CUDA = {"cuda/concat.fatbin": 13050}
FIXTURES_CUDA = 13000


@pytest.fixture(scope="module")
def driver():
    try:
        return Driver()
    except (OSError, DriverError) as error:
        pytest.skip(f"there is no NVIDIA GPU: {error}")


@pytest.fixture(
    params=[(n, form) for n in NAMES for form in FORMS], ids=lambda each: "-".join(each)
)
def images(request, driver, tmp_path):
    """Each fatbin of a fixture, or the bare code that it is."""
    name, form = request.param
    if driver.cuda_version < NEEDED_CUDA.get(name, FIXTURES_CUDA):
        pytest.skip("the driver is older than the toolkit that built the fixture")
    path = fixtures.path(name)
    if FORMS[form] is not None:
        if path.suffix in (".cubin", ".ptx") or verdict(path, driver) == "no":
            pytest.skip("there is nothing to prune for this GPU")
        prune(path, tmp_path / path.name, gpus=driver.target, **FORMS[form])
        path = tmp_path / path.name
    data, rows = path.read_bytes(), gpuobj.inspect(path, analysis="inventory").objects
    starts = {row.id: row.location.offset for row in rows if row.kind == "native-section"}
    places = [
        (starts.get(row.parent_id, 0) + row.location.offset, row.location.size)
        for row in rows
        if row.kind == "cuda-fatbin"
    ]
    return [data[start : start + size] for start, size in places] or [data]


def verdict(image, driver):
    return gpuobj.check(image, gpus=driver.target).verdicts[0].verdict


def loaded_kernels(images, driver, **options):
    """Each kernel that gpuobj expects the GPU to load: its row, its record and its function."""
    loadable = [image for image in images if verdict(image, driver) in ("native", "jit")]
    if not loadable:
        pytest.skip("no code of it is for this GPU")
    for image in loadable:
        records = {
            (k.object_id, k.name): k for k in gpuobj.inspect(image, analysis="kernels").kernels
        }
        with driver.module(image) as module:
            assert module
            for row in gpuobj.list_kernels(image, gpus=driver.target, **options).rows:
                yield row, records[row.object_id, row.name], driver.function(module, row.name)


def test_what_loads(images, driver):
    for image in images:
        expected = verdict(image, driver)
        with driver.module(image) as module:
            if expected != "unknown" and gpuobj.list_kernels(image).rows:
                assert (module is not None) == (expected in ("native", "jit")), expected


def test_parameter_layouts(images, driver):
    for row, kernel, function in loaded_kernels(images, driver):
        found = driver.parameters(function)
        assert [size for _, size in found] == [each.size for each in kernel.parameters], row.name
        for (offset, _), parameter in zip(found, kernel.parameters, strict=True):
            assert parameter.offset in (offset, None), row.name


def test_resources(images, driver):
    for row, _, function in loaded_kernels(images, driver):
        if row.kind == "cubin":
            assert driver.resource(function, "NUM_REGS") == row.registers, row.name
            assert driver.resource(function, "SHARED_SIZE_BYTES") == row.static_shared_bytes, (
                row.name
            )
            assert row.private_bytes in (driver.resource(function, "LOCAL_SIZE_BYTES"), None), (
                row.name
            )


@pytest.mark.parametrize("block_size", [32, 96, 256])
def test_occupancy(images, driver, block_size):
    for row, _, function in loaded_kernels(images, driver, block_size=block_size):
        if row.occupancy is not None and not row.occupancy_limitation:
            found = driver.occupancy(function, block_size)
            assert found == pytest.approx(row.occupancy, abs=0.001), row.name


def test_the_reference_kernel_runs(images, driver):
    for row, _, function in loaded_kernels(images, driver):
        if row.name == "add_one":
            assert driver.run_with_output(function, 41) == 42
