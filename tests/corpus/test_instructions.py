"""On real code, each kernel's instructions are counted as nvdisasm and llvm-objdump name them."""

import re
import tempfile
from collections import Counter
from pathlib import Path

import pytest

import gpuobj
from tests import oracles, sass
from tests.corpus.packages import unpacked

LARGEST_CUBIN = 3 << 20


def spread(rows, most_bytes, smallest):
    """Cubins from all over a package, up to a size in all. nvdisasm is slow to start on each."""
    rows = [row for row in rows if row.decoded_size <= min(most_bytes, LARGEST_CUBIN)]
    by_size = sorted(rows, key=lambda row: row.decoded_size)
    rows = [row for row in rows if row.decoded_size >= smallest] or by_size[-8:]
    step = max(1, sum(row.decoded_size for row in rows) // most_bytes)
    return rows[:: step + 1 if step > 1 else 1]


def compare_cubins(package, bytes_per_target, smallest=0):
    """How many instructions were compared on each target."""
    rows = gpuobj.list_objects(unpacked(package), kinds="cubin", builds=False).rows
    cubins = [row for row in rows if row.kind == "cubin" and row.decoded_size]
    compared = Counter()
    for target in sorted({row.target for row in cubins}):
        if int(re.search(r"\d+", target)[0]) < 75:
            continue
        chosen = spread([row for row in cubins if row.target == target], bytes_per_target, smallest)
        for path in {row.path for row in chosen}:
            ids = [row.id for row in chosen if row.path == path]
            for cubin in gpuobj.read_code_objects(path, object_ids=ids).rows:
                if ours := sass.our_mixes(cubin.data):
                    theirs = sass.mixes(cubin.data)
                    assert ours == {name: theirs[name] for name in ours}, cubin.object_id
                    compared[target] += sum(sum(mix.values()) for mix in ours.values())
        print(package, target, compared[target], flush=True)
    return compared


@pytest.mark.corpus
def test_mixes_of_a_small_library_equal_nvdisasms():
    compared = compare_cubins("nvjpeg13", 300_000)
    assert len(compared) >= 8
    assert compared.total() > 30_000


@pytest.mark.large
@pytest.mark.parametrize(
    ("package", "bytes_per_target", "smallest", "at_least"),
    [
        ("torch", 16 << 20, 0, 4_000_000),
        ("cublas", 12 << 20, 400_000, 5_000_000),
        ("curand12", 6 << 20, 400_000, 800_000),
        ("cufft", 1 << 20, 60_000, 100_000),
        ("nvjpeg12", 4 << 20, 100_000, 300_000),
    ],
)
def test_mixes_of_large_libraries_equal_nvdisasms(package, bytes_per_target, smallest, at_least):
    assert compare_cubins(package, bytes_per_target, smallest).total() > at_least


def objdump_mixes(data):
    """`{function: Counter}` from the whole file, cut where each symbol's size says."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "input").write_bytes(data)
        text = oracles.run("llvm-objdump", "-d", "-z", "-t", "input", cwd=folder)
    symbols = re.findall(r"^(\w{16}) .* F \.text\s+(\w{16}) (?:\.\w+ )?(\S+)$", text, re.M)
    ends = {name: int(start, 16) + int(size, 16) for start, size, name in symbols}
    _, *parts = re.split(r"^\w{16} <(\S+)>:$", text, flags=re.M)
    return {
        name: Counter(
            "unknown" if mnemonic[0] in ".<" else mnemonic
            for mnemonic, at in re.findall(r"^\t(\S+).*// (\w{12}):", lines, re.M)
            if int(at, 16) < ends[name]
        )
        for name, lines in zip(parts[::2], parts[1::2], strict=True)
        if name in ends
    }


def amd_features(mnemonics):
    tests = {
        "tensor": lambda name: "mfma" in name or "wmma" in name,
        "fp64": lambda name: name.startswith("v_") and "_f64" in name and "cvt" not in name,
        "atomics": lambda name: "atomic" in name or name.startswith(("ds_add", "ds_m", "ds_cmp")),
    }
    return {feature for feature, test in tests.items() if any(map(test, mnemonics))}


@pytest.mark.parametrize(
    ("package", "step"),
    [
        pytest.param("jax-rocm60", 2, marks=pytest.mark.corpus),
        pytest.param("librocrand1", 9, marks=pytest.mark.corpus),
        pytest.param("jax-rocm10", 3, marks=pytest.mark.large),
        pytest.param("bitsandbytes", 23, marks=pytest.mark.large),
    ],
)
def test_amd_mixes_and_features_equal_llvm_objdumps(package, step):
    compared = Counter()
    for each in gpuobj.read_code_objects(unpacked(package), kinds="amdgpu").rows[::step]:
        if each.target.startswith(("gfx940", "gfx941")):
            # LLVM 22 has dropped these, and reads them only when told that they are gfx942.
            assert all(mix and "unknown" not in mix for mix in sass.our_mixes(each.data).values())
            continue
        ours, theirs = sass.our_mixes(each.data), objdump_mixes(each.data)
        assert ours == {name: theirs[name] for name in ours}, each.object_id
        for row in gpuobj.list_kernels(each.data, fields="name,uses,instructions").rows:
            own = amd_features(theirs[row.name])
            calls = any(name.startswith(("s_swappc", "s_swap_pc")) for name in theirs[row.name])
            found = {"tensor", "fp64", "atomics"}.intersection(row.uses)
            assert found >= own if calls else found == own, row.name
            compared.update(
                {"kernels": 1, "instructions": row.instructions}, **dict.fromkeys(own, 1)
            )
    print(package, dict(compared))
    assert compared["instructions"] > 1000
