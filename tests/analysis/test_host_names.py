"""`show` and `disasm` by what a host calls a kernel, and for symbols that are no kernels."""

import json

import pytest

import gpuobj
from tests import fixtures, oracles
from tests.command import run

FOLDER = fixtures.path("symbols")
REGISTERED = json.loads((FOLDER / "registered.json").read_text())


@pytest.mark.parametrize("host", ["libcuda_O2.so", "libhip_O0.so", "program"])
def test_every_recorded_address_finds_its_kernel(host):
    for _, address, name in REGISTERED[host]:
        answer = gpuobj.find_kernel(FOLDER / host, hex(address))
        assert {row.name for row in answer.rows} == {name}


@pytest.mark.parametrize("host", sorted(REGISTERED))
def test_kernels_of_one_name_are_told_apart_by_their_addresses(host):
    """Each unit registers its `local` for the container that also holds `one` or `two`."""
    path, recorded = FOLDER / host, REGISTERED[host]
    units = {container: name for container, _, name in recorded if name in ("one", "two")}
    stubs = set()
    for container, address, name in recorded:
        if "local" not in name:
            continue
        objects = {row.object_id for row in gpuobj.find_kernel(path, units[container]).rows}
        rows = gpuobj.find_kernel(path, hex(address)).rows
        assert {row.object_id for row in rows} == objects
        [[stub]] = {tuple(row.host_stubs) for row in rows}
        assert stub == address or "hip" in host
        assert {row.object_id for row in gpuobj.find_kernel(path, hex(stub + 1)).rows} == objects
        stubs.add(stub)
    assert len(stubs) == 2


def test_each_vendors_kernel_has_its_own_stub():
    rows = gpuobj.find_kernel(fixtures.EXAMPLE, "saxpy").rows
    [cuda] = {tuple(row.host_stubs) for row in rows if row.kind != "amdgpu"}
    [hip] = {tuple(row.host_stubs) for row in rows if row.kind == "amdgpu"}
    assert len(cuda) == len(hip) == 1
    assert cuda != hip
    assert {row.kind for row in gpuobj.find_kernel(fixtures.EXAMPLE, hex(*hip)).rows} == {"amdgpu"}


@pytest.mark.oracle
def test_an_address_that_fits_either_kernel_of_a_name_says_so(tmp_path):
    """nvcc's inner stub is known only by its name, which both units give it."""
    for unit in "ab":
        (tmp_path / f"{unit}.cu").write_text(
            f"static __global__ void k(int* p) {{ *p = 1; }} void {unit}() {{ k<<<1, 1>>>(0); }}"
        )
    options = "-shared", "-Xcompiler=-fPIC", "--cudart=none", "-o", "two.so"
    oracles.run("nvcc", *options, "a.cu", "b.cu", cwd=tmp_path)
    symbols = oracles.run("llvm-nm", tmp_path / "two.so").splitlines()
    inner, _ = (x.split()[0] for x in symbols if x.endswith(" _ZL20__device_stub__Z1kPiPi"))
    assert "does not tell which" in run("show", tmp_path / "two.so", f"0x{inner}").stderr


def test_an_address_of_no_kernel_is_not_found_and_another_host_cannot_tell():
    absent = run("show", FOLDER / "libcuda_O2.so", "0x1")
    assert (absent.status, absent.stderr) == (1, "found no kernel registered at 0x1\n")
    unknown = run("show", fixtures.path("amd/reference.dll"), "0x1000")
    assert unknown.status == 3
    assert "x86-64" in unknown.stderr


@pytest.mark.parametrize(
    ("host", "stub", "name"),
    [
        # As nm prints them, with and without -C, for these hosts before they are stripped.
        ("libcuda_O0.so", "_ZL24__device_stub__Z5localPiPi", "_Z5localPi"),
        ("libcuda_O0.so", "__device_stub__Z5localPi(int*)", "_Z5localPi"),
        ("libcuda_O0.so", "_Z22__device_stub__Z3onePiPi", "one"),
        ("libcuda_O0.so", "_Z28__wrapper__device_stub_shiftILi4EEvRPi", "_Z5shiftILi4EEvPi"),
        ("libhip_O0.so", "_ZL20__device_stub__localPi", "_ZL5localPi"),
        ("libhip_O0.so", "__device_stub__local(int*)", "_ZL5localPi"),
        ("libhip_O0.so", "__device_stub__two", "two"),
    ],
)
def test_a_stubs_name_finds_its_kernel_in_a_stripped_host(host, stub, name):
    assert {row.name for row in gpuobj.find_kernel(FOLDER / host, stub).rows} == {name}


@pytest.mark.oracle
def test_a_host_symbol_of_another_name_is_followed_to_its_kernel(tmp_path):
    """nvcc's name for the host side of a kernel often differs, as it does for lambdas."""
    [(_, address, _), _] = [row for row in REGISTERED["libcuda_O2.so"] if "local" in row[2]]
    named = tmp_path / "named.so"
    oracles.run(
        "llvm-objcopy", f"--add-symbol=_ZL4hostPi={address}", FOLDER / "libcuda_O2.so", named
    )
    assert {row.name for row in gpuobj.find_kernel(named, "_ZL4hostPi").rows} == {"_Z5localPi"}


def test_a_program_that_asks_for_kernels_gets_no_other_symbol():
    answer = gpuobj.find_kernel(FOLDER / "plain.cubin", "graded", symbols=False)
    assert gpuobj.find_kernel(FOLDER / "plain.cubin", "graded").symbols
    assert (answer.outcome, answer.symbols) == ("not-found", [])
    assert "_Z5gradePf" in [each.name for each in answer.candidates]


@pytest.mark.parametrize("name", ["graded", "graded(float)", "_Z6gradedf"])
def test_a_function_is_shown_with_each_kernels_copy_of_it(name):
    answer = gpuobj.find_kernel(FOLDER / "plain.cubin", name, symbols=True)
    assert {row.name for row in answer.symbols} == {"$_Z5gradePf$_Z6gradedf", "$regrade$_Z6gradedf"}


def test_a_variable_is_shown_also_from_standard_input_and_for_a_gpu():
    data = (FOLDER / "named.fatbin").read_bytes()
    result = run("show", "-", "seeds", stdin=data)
    lines = [line.split()[:3] for line in result.stdout.splitlines()]
    assert (result.status, lines[-5:-3]) == (
        0,
        [["compute_80", "global", "24"], ["sm_90", "global", "24"]],
    )
    rows = run("show", "-", "seeds", "--gpu", "a100", "--format", "csv", stdin=data).csv
    assert [(row["object_kind"], row["size"]) for row in rows] == [("ptx", "24")]


@pytest.mark.parametrize(
    ("file", "name", "expected"),
    [
        ("plain.cubin", "levels", "00000000  01 02 03 05 08 0d"),
        ("plain.hsaco", "levels", "00000000  01 02 03 05 08 0d"),
        ("plain.hsaco", "mailbox", "20 bytes that start as zeros"),
        ("plain.ptx", "levels", ".const .align 1 .b8 levels[6] = {1, 2, 3, 5, 8, 13};"),
    ],
)
def test_disasm_gives_a_variables_initial_value(file, name, expected):
    assert run("disasm", FOLDER / file, name).stdout.splitlines()[-1].strip() == expected
