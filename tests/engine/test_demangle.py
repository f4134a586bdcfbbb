import string

import gpuobj
from gpuobj.system import demangle
from gpuobj.system.demangle import Demangler
from tests.builders import nvidia as nv
from tests.fixtures import EXAMPLE
from tests.reports import codes, read

SAXPY = "_Z5saxpyifPKfPf"
DEEP = "_Z1f" + "P" * 65_000 + "i"


def doubling(levels):
    """Each parameter is a pair of the one before it, by back-reference."""
    digits = string.digits + string.ascii_uppercase
    references = [f"S{digits[n // 36] if n >= 36 else ''}{digits[n % 36]}_" for n in range(levels)]
    return "_Z1f1PIiiE" + "".join(f"S_I{each}{each}E" for each in references)


def demangled(*names):
    return Demangler().demangle(names)


def test_names_as_llvm_cxxfilt_prints_them():
    assert demangled(SAXPY, "plain", "_Zinvalid", "_Z\0", doubling(1)) == [
        "saxpy(int, float, float const*, float*)",
        None,
        None,
        None,
        "f(P<int, int>, P<P<int, int>, P<int, int>>)",
    ]


def test_a_name_that_crashes_or_stalls_the_demangler_costs_only_itself():
    names = [SAXPY, DEEP, doubling(20), doubling(40), "_Z1gv"]
    report = read(nv.cubin([nv.Kernel(name) for name in names]))
    # Whether the deep name overflows the stack depends on the platform.
    readable = [bool(kernel.demangled_name) for kernel in report.kernels if kernel.name != DEEP]
    assert readable == [True, False, False, True]
    assert codes(report.kernels[3]) == ["name-not-demangled"]
    assert report.objects[0].inspection == "complete"


def test_the_prefix_of_an_internal_name_in_relocatable_code_is_passed_over():
    assert demangled("__nv_static_10__1a2b_k_cu__Z1gv") == ["g()"]


def test_a_missing_demangler_is_not_blamed_on_the_name(monkeypatch):
    monkeypatch.setattr("gpuobj.system.demangle._idle", [])
    monkeypatch.setattr("sys.frozen", True, raising=False)
    assert "cannot be started" in read(nv.cubin([nv.Kernel(SAXPY)])).kernels[0].limitations[0]


def test_a_search_by_name_says_that_no_demangler_could_start(monkeypatch):
    monkeypatch.setattr("gpuobj.system.demangle._idle", [])
    monkeypatch.setattr("sys.frozen", True, raising=False)
    for answer in gpuobj.find_kernel(EXAMPLE, "saxpy"), gpuobj.list_kernels(EXAMPLE, name=r"y\("):
        (text,) = answer.files[0].limitations
        assert text.startswith("capacity: ")
        assert "cannot be started" in text


def test_an_idle_demangler_that_was_killed_is_replaced():
    demangled(SAXPY)
    for worker in demangle._idle:
        worker.close()
    assert demangled("_Z1gv") == ["g()"]


def test_names_that_swell_are_given_up_and_cost_no_other_object():
    swelling = [doubling(12).replace("_Z1f", f"_Z5f{n:04}") for n in range(2000)]
    cubins = nv.cubin([nv.Kernel(name) for name in swelling]), nv.cubin([nv.Kernel(SAXPY)])
    answer = gpuobj.list_kernels(nv.fatbin(*map(nv.cubin_entry, cubins)))
    sizes = [len(row.demangled_name or "") for row in answer.rows]
    assert sizes[0] > 100_000
    assert sum(sizes) < 40_000_000
    assert answer.rows[-1].demangled_name.startswith("saxpy(")
    assert "16 times their length" in answer.files[0].limitations[0]
