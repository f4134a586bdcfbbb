"""Below the limits, cost is linear: prints the time for an input and for ten times as much."""

import itertools
import json
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import gpuobj
from tests.builders import amd
from tests.builders import nvidia as nv
from tests.trees import write

Work = Callable[[int, Path], Callable[[], bool]]
"""Makes an input of a size, and returns what to time, which says whether its answer is right."""


def ptx_text(count: int) -> bytes:
    entries = (nv.REFERENCE_ENTRY.replace("add_one", f"k{n}") for n in range(count))
    return bytes(nv.ptx("".join(entries)))


INPUTS: dict[str, Callable[[int], bytes]] = {
    "kernels in a cubin": lambda count: nv.cubin([nv.Kernel(f"k{n}") for n in range(count)]),
    "kernels in an AMD code object": lambda count: amd.code_object(
        [amd.Kernel(f"k{n}") for n in range(count)]
    ),
    "fatbins": lambda count: nv.library(nv.fatbin(nv.cubin_entry(codec="zstd")) * count),
    "PTX text": ptx_text,
}


def reading(make: Callable[[int], bytes]) -> Work:
    def prepare(count: int, folder: Path) -> Callable[[], bool]:
        data = make(count)
        return lambda: (
            gpuobj.inspect(data, analysis="kernels", jobs=1).coverage.payloads == "complete"
        )

    return prepare


def differing_copies(count: int, folder: Path) -> Callable[[], bool]:
    def build(first: int) -> bytes:
        cubins = (nv.cubin([nv.Kernel(stack=8 * (first + n))]) for n in range(count))
        return bytes(nv.library(*(nv.fatbin(nv.cubin_entry(each)) for each in cubins)))

    old, new = build(0), build(count)
    return lambda: not gpuobj.diff(old, new, jobs=1).is_empty


def files_of_a_package(count: int, folder: Path) -> Callable[[], bool]:
    names = [f"kernels/k{n}.cubin" for n in range(count)]
    record = "".join(f"{name},,\n" for name in names).encode()
    write(folder, dict.fromkeys(names, nv.cubin()) | {"kernels-1.0.dist-info/RECORD": record})
    return lambda: gpuobj.list_targets(folder, jobs=1).files[-1].package == "kernels==1.0"


def nested_folders(count: int, folder: Path) -> Callable[[], bool]:
    depth, place = count // 15, folder / "tree"
    for _ in range(depth):
        place = write(place, {"k.cubin": nv.cubin()}) / "d"
    indexes = (folder / f"index{n}" for n in itertools.count())
    return lambda: gpuobj.build_index(folder / "tree", next(indexes), jobs=1).files == depth


WORK: dict[str, Work] = {
    **{name: reading(make) for name, make in INPUTS.items()},
    "differing copies of a kernel in `diff`": differing_copies,
    "files of a package": files_of_a_package,
    "depth of folders in `index`": nested_folders,
}


def seconds(prepare: Work, count: int) -> float:
    folder = Path(tempfile.mkdtemp())
    try:
        work, times = prepare(count, folder), []
        for _ in range(3):
            start = time.perf_counter()
            assert work()
            times.append(time.perf_counter() - start)
        return min(times)
    finally:
        # Python's own removal recurses, and gives up on the deepest tree.
        subprocess.run(["rm", "-rf", folder], check=True)


if __name__ == "__main__":
    print(
        json.dumps(
            {name: [seconds(each, 1500), seconds(each, 15_000)] for name, each in WORK.items()}
        )
    )
