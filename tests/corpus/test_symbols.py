"""The symbols of real packages equal those that the vendors' tools list."""

import hashlib
from collections import defaultdict

import pytest

import gpuobj
from gpuobj.analysis.listing.api import list_symbols
from tests import oracles
from tests.corpus.packages import SMALL, libraries

VARIABLES = ("global", "constant")


def by_object(path, kind):
    found = defaultdict(list)
    for row in list_symbols(path, kinds=kind).rows:
        found[row.object_id].append(row)
    return found


@pytest.mark.corpus
@pytest.mark.parametrize("name", [n for n, each in SMALL.items() if each.oracle == "cuobjdump"])
def test_cubin_symbols_equal_cuobjdumps(name):
    [path] = libraries(name)
    ours = [
        [[row.name, "variable" if row.kind in VARIABLES else row.kind] for row in rows]
        for rows in by_object(path, "cubin").values()
    ]
    # cuobjdump does not mark this variable as the shared memory that it is.
    reserved = ["__nv_reservedSMEM_gb10b_war_var", "variable"]
    theirs = [[row for row in rows if row != reserved] for rows in oracles.cubin_symbols(path)]
    assert ours == list(filter(None, theirs))


@pytest.mark.corpus
@pytest.mark.parametrize("name", SMALL)
def test_names_and_sizes_equal_llvm_readelfs(name):
    """A descriptor is part of its kernel, and a kernel's own memory is no variable."""
    compared = 0
    for path in libraries(name):
        ours = by_object(path, "cubin,amdgpu")
        for code in gpuobj.read_code_objects(path, kinds="cubin,amdgpu").rows:
            theirs = {
                (symbol, size or None)
                for symbol, (_, size, section) in oracles.elf_symbols(code.data).items()
                if not symbol.endswith(".kd")
                and not section.startswith((".nv.shared", ".nv.constant0"))
            }
            assert {(row.name, row.size) for row in ours[code.object_id]} == theirs
            compared += len(theirs)
    assert compared >= SMALL[name].kernels


@pytest.mark.large
def test_torchs_host_addresses_equal_those_that_a_stand_in_runtime_recorded():
    """The digest is of `oracles.registered_kernels` on the library, with its dependencies."""
    [path] = libraries("torch")
    section, *objects = gpuobj.inspect(path).objects
    starts = {row.id: section.location.offset + row.location.offset for row in objects}
    lines = {
        f"{starts[row.object_id.rpartition('.')[0]]} {row.host_address} {row.name}"
        for row in list_symbols(path, kinds="kernel").rows
    }
    assert len(lines) == 23_708
    assert hashlib.sha256("\n".join(sorted(lines)).encode()).hexdigest() == (
        "5339cf336c7de9f7353d5537669135886084c09f5b88387675ae2fe1687ee733"
    )
