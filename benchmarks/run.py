"""Measures gpuobj beside its floors, its last release and its peers, in one run on two cores.

    python -m benchmarks.run [--rounds N] [GROUP...]

Prints a Markdown table, and exits with 1 if a target is missed. See docs/benchmarks.md.
"""

import argparse
import compileall
import io
import json
import os
import statistics
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import gpuobj
from benchmarks import refusals
from benchmarks.measure import GPUOBJ, Command, Cost, measure
from tests.corpus.packages import cache_folder, download, libraries, torch_environment
from tests.oracles import find_tool

HERE = Path(__file__).parent
RELEASE = "1dc5013"
CUDA_FIELDS = "target,name,registers,private_bytes,shared_bytes"
AMD_FIELDS = "target,name,registers,sgpr,shared_bytes"
SHOWN_KERNEL = "nll_loss_forward_no_reduce_cuda_kernel<float, long>"
MOST_MEMORY = Cost(0, 400e6)
MOST_SLOWING = 1.1
NOT_COMPARABLE = {"targets", "check", "show", "prune", "symbols", "diff"}
"""These are mostly start-up, or do more than in the release."""
JUDGING = {"check", "doctor", "gate"}
POLICY = """
[tool.gpuobj]
paths = [{path}]
gpus = ["h100", "a100"]
budget = "1GB"
baseline = "baseline"
"""


class Figure(NamedTuple):
    what: str
    ours: float
    peer: float
    unit: str
    target: float | None
    """The largest ratio allowed. A peer has none, since its time depends much on the machine."""


def tool(name: str) -> str:
    return find_tool(name) or sys.exit(f"{name} is not installed; see docs/benchmarks.md")


def beside(name: str) -> list[str]:
    """The start of a command that runs this tool by its name."""
    return ["env", f"PATH={Path(tool(name)).parent}{os.pathsep}{os.environ['PATH']}"]


def released() -> list[str]:
    """The last release's command, from this clone's history."""
    folder = cache_folder() / f"gpuobj-{RELEASE}"
    if not folder.exists():
        archive = subprocess.check_output(["git", "archive", RELEASE, "src"], cwd=HERE.parent)
        with tarfile.open(fileobj=io.BytesIO(archive)) as source:
            source.extractall(folder, filter="data")
        compileall.compile_dir(folder, quiet=1)
    return ["env", f"PYTHONPATH={folder / 'src'}", *GPUOBJ]


def medians(rounds: int, **commands: Command) -> dict[str, Cost]:
    """The commands take turns, so that a slow spell of the machine hits them alike."""
    runs = [
        {name: measure(command, statuses=(0, 1) if JUDGING.intersection(command) else (0,))
         for name, command in commands.items()}
        for _ in range(rounds)
    ]  # fmt: skip
    costs = {name: [run[name] for run in runs] for name in commands}
    return {
        name: Cost(*map(statistics.median, zip(*each, strict=True)))._replace(
            peak_bytes=max(cost.peak_bytes for cost in each)
        )
        for name, each in costs.items()
    }


def time_of(what: str, ours: Cost, peer: Cost, target: float | None) -> Figure:
    return Figure(what, ours.seconds, peer.seconds, "s", target)


def memory_of(what: str, ours: Cost, peer: Cost, target: float | None) -> Figure:
    return Figure(f"{what}: memory", ours.peak_bytes / 1e6, peer.peak_bytes / 1e6, "MB", target)


def warm(path: Path) -> Path:
    with path.open("rb") as file:
        while file.read(1 << 24):
            pass
    return path


def library(name: str) -> Path:
    return warm(libraries(name)[0])


def cuda(rounds: int) -> Iterator[Figure]:
    torch = library("torch")
    five = "--kind=cubin", "--format=csv", "--fields", CUDA_FIELDS
    cost = medians(
        rounds,
        lelf=[tool("cuobjdump"), "-lelf", torch],
        targets=[*GPUOBJ, "targets", torch],
        prune=[*GPUOBJ, "prune", torch, "--gpu=sm_86", "-o", "pruned.so"],
        usage=[tool("cuobjdump"), "-res-usage", torch],
        five=[*GPUOBJ, "kernels", torch, *five],
        floor=[sys.executable, HERE / "floor.py", torch],
        hashed=[sys.executable, HERE / "floor.py", torch, "--hash"],
        plain=[*GPUOBJ, "kernels", torch],
        uses=[*GPUOBJ, "kernels", torch, "--uses=tensor"],
        show=[*GPUOBJ, "show", torch, SHOWN_KERNEL],
        report=[*GPUOBJ, "inspect", torch, "--analysis=kernels", "--detail=complete"],
    )
    for what, ours, peer, target in (
        ("`targets` / `cuobjdump -lelf`", "targets", "lelf", None),
        ("`prune` / `cuobjdump -lelf`", "prune", "lelf", None),
        ("five-field `kernels` / only decompressing", "five", "floor", 1.35),
        ("five-field `kernels` / `cuobjdump -res-usage`", "five", "usage", None),
        ("plain `kernels` / `cuobjdump -res-usage`", "plain", "usage", None),
        ("`kernels --uses tensor` / `cuobjdump -res-usage`", "uses", "usage", None),
        ("`show` / `cuobjdump -res-usage`", "show", "usage", None),
        ("complete `inspect` / only decompressing and hashing", "report", "hashed", 1.5),
        ("complete `inspect` / `cuobjdump -res-usage`", "report", "usage", None),
    ):
        yield time_of(what, cost[ours], cost[peer], target)
    yield memory_of("`targets` / `cuobjdump -lelf`", cost["targets"], cost["lelf"], None)
    yield memory_of(
        "five-field `kernels` / `cuobjdump -res-usage`", cost["five"], cost["usage"], None
    )
    yield memory_of("`prune` / 300 MB", cost["prune"], Cost(0, 300e6), 1)
    ours = (cost[name] for name in ("plain", "uses", "show", "report"))
    largest = max(ours, key=lambda each: each.peak_bytes)
    yield memory_of("The largest of the others / 400 MB", largest, MOST_MEMORY, 1)


def walk(rounds: int) -> Iterator[Figure]:
    found = script("first_kernel", library("torch"))
    yield Figure(
        "The first kernel through `open` / `list_kernels`", found["first"], found["all"], "s", 0.1
    )


def features(rounds: int) -> Iterator[Figure]:
    small = library("nvjpeg13")
    cost = medians(
        1,  # The peer takes a minute.
        peer=[*beside("nvdisasm"), tool("cuobjdump"), "-sass", small],
        ours=[*GPUOBJ, "kernels", small, "--uses=tensor"],
    )
    yield time_of("`kernels --uses` on 6 MB / `cuobjdump -sass`", cost["ours"], cost["peer"], None)


def amd(rounds: int) -> Iterator[Figure]:
    rocm = library("onnxruntime-rocm")
    # llvm-objdump writes the code objects beside its input.
    script = 'ln -s "$1" in && "$2" --offloading in && "$3" --notes in.*gfx*'
    cost = medians(
        rounds,
        peer=["sh", "-c", script, "sh", rocm, tool("llvm-objdump"), tool("llvm-readelf")],
        ours=[*GPUOBJ, "kernels", rocm, "--format=csv", "--fields", AMD_FIELDS],
    )
    yield time_of(
        "AMD `kernels` / `llvm-objdump`, `llvm-readelf`", cost["ours"], cost["peer"], None
    )


def startup(rounds: int) -> Iterator[Figure]:
    small = library("nvjpeg13")
    cost = medians(
        7 * rounds, peer=[tool("cuobjdump"), "-lelf", small], ours=[*GPUOBJ, "targets", small]
    )
    yield time_of("`targets` on 6 MB / `cuobjdump -lelf`", cost["ours"], cost["peer"], None)


def wheel(rounds: int) -> Iterator[Figure]:
    torch = warm(download("torch"))
    cost = medians(rounds, peer=[tool("unzip"), "-q", torch], ours=[*GPUOBJ, "targets", torch])
    yield time_of("`targets` on the torch wheel / `unzip`", cost["ours"], cost["peer"], 0.6)
    yield memory_of("the same / 1.2 GB", cost["ours"], Cost(0, 1_200_000_000), 1)


def intel(rounds: int) -> Iterator[Figure]:
    vllm = warm(download("vllm-xpu-kernels"))
    doctor: Command = ["env", "GPUOBJ_CACHE_DIR=empty", *GPUOBJ, "doctor", vllm, "--gpu=b580"]
    cost = medians(rounds, peer=[tool("unzip"), "-q", vllm], ours=doctor)
    yield time_of("`doctor` on an Intel wheel / `unzip`", cost["ours"], cost["peer"], 1.5)
    yield memory_of("the same / 400 MB", cost["ours"], MOST_MEMORY, 1)


def release(rounds: int) -> Iterator[Figure]:
    torch, rocm = library("torch"), library("onnxruntime-rocm")
    sparse = warm(next(torch_environment().rglob("libcusparse.so.12")))
    commands: dict[str, Command] = {
        "`targets` on 6 MB": ["targets", library("nvjpeg13")],
        "`targets`": ["targets", torch],
        "`objects`": ["objects", torch],
        "`check`": ["check", torch, "--gpu=h100"],
        "five-field `kernels`": ["kernels", torch, "--format=csv", "--fields", CUDA_FIELDS],
        "plain `kernels`": ["kernels", torch],
        "AMD `kernels`": ["kernels", rocm, "--format=csv", "--fields", AMD_FIELDS],
        "`show`": ["show", torch, SHOWN_KERNEL],
        "complete `inspect`": ["inspect", torch, "--analysis=kernels", "--detail=complete"],
        "`prune`": ["prune", torch, "--gpu=sm_86", "-o", "pruned.so"],
        "`symbols` on cuSPARSE": ["symbols", sparse],
        "`size` on cuSPARSE": ["size", sparse, "--by=kernel", "--json"],
        "`diff` on cuSPARSE": ["diff", "--save-baseline", "baseline", sparse],
        "`extract` on cuSPARSE": ["extract", sparse, "--target=sm_90", "-o", "code"],
    }
    for what, words in commands.items():
        cost = medians(rounds, now=[*GPUOBJ, *words], before=[*released(), *words])
        target = None if words[0] in NOT_COMPARABLE else MOST_SLOWING
        yield time_of(f"{what} / that of {RELEASE}", cost["now"], cost["before"], target)


def environment(rounds: int) -> Iterator[Figure]:
    folder = torch_environment()
    cat: Command = ["sh", "-c", 'find -H "$1" -type f -exec cat {} + > /dev/null', "sh", folder]
    for _ in range(3):  # The kernel keeps the pages of a file only once it is read repeatedly.
        measure(cat)
    doctor: Command = [*GPUOBJ, "doctor", folder, "--gpu=h100"]
    measure(doctor)
    cost = medians(
        rounds,
        cat=cat,
        targets=[*GPUOBJ, "targets", folder],
        check=[*GPUOBJ, "check", folder, "--gpu=h100"],
        doctor=["env", "GPUOBJ_CACHE_DIR=empty", *doctor],
        again=doctor,
        released=[*released(), "check", folder, "--gpu=h100"],
        released_doctor=[*released(), *doctor[1:]],
    )
    for what, name, target in (("with an empty cache", "doctor", 0.9), ("again", "again", 0.1)):
        label = f"`doctor` on the environment {what} / that of {RELEASE}"
        yield time_of(label, cost[name], cost["released_doctor"], target)
    yield time_of(
        f"`check` on the environment / that of {RELEASE}", cost["check"], cost["released"], 1.3
    )
    for name in ("targets", "check", "doctor"):
        ours = cost[name]
        yield time_of(f"`{name}` on the environment / `cat` of every file", ours, cost["cat"], None)
        both, idle = 2 * ours.seconds, 2 * ours.seconds - ours.cpu_seconds
        yield Figure("its idle time / that of both cores", idle, both, "s", 0.15)
        yield Figure(
            "its coordinator / all its CPU time", ours.own_cpu_seconds, ours.cpu_seconds, "s", 0.15
        )
        yield memory_of("its largest process / 400 MB", ours, MOST_MEMORY, 1)


def size(rounds: int) -> Iterator[Figure]:
    sparse = warm(next(torch_environment().rglob("libcusparse.so.12")))
    cost = medians(
        rounds,
        peer=[*beside("cuobjdump"), tool("cubloaty"), "-f", "json", sparse],
        ours=[*GPUOBJ, "size", sparse, "--by=kernel", "--json"],
    )
    yield time_of("`size --by kernel` / `cubloaty -f json`", cost["ours"], cost["peer"], None)


def diff(rounds: int) -> Iterator[Figure]:
    torch = library("torch")
    with tempfile.TemporaryDirectory() as folder:
        baseline, project = Path(folder, "baseline"), Path(folder, "pyproject.toml")
        project.write_text(POLICY.format(path=json.dumps(str(torch))))
        cost = medians(
            rounds,
            save=[*GPUOBJ, "diff", "--save-baseline", baseline, torch],
            compare=[*GPUOBJ, "diff", baseline, torch, "--fail-on=regressions"],
            gate=[*GPUOBJ, "gate", "--config", project],
        )
    yield time_of("`diff` with its baseline / making it", cost["compare"], cost["save"], 1.5)
    yield time_of("`gate` / `diff` with its baseline", cost["gate"], cost["compare"], 1.2)


def script(name: str, *arguments: Path) -> dict[str, Any]:
    command = [sys.executable, "-m", f"benchmarks.{name}", *arguments]
    output = subprocess.run(command, cwd=HERE.parent, check=True, stdout=subprocess.PIPE).stdout
    figures: dict[str, Any] = json.loads(output)
    return figures


def mcp(rounds: int) -> Iterator[Figure]:
    found = script("mcp_paging", library("torch"))
    yield Figure("MCP default reply / 16 kB", found["default_reply_bytes"] / 1000, 16, "kB", 1)
    first, second = found["first_call_seconds"], found["second_page_seconds"]
    yield Figure("MCP second page / first call", second, first, "s", 0.05)


def index(rounds: int) -> Iterator[Figure]:
    found = script("index_scaling")
    first, second, tenfold = (
        Cost(found[f"{run}_seconds"], found.get(f"{run}_peak_bytes", 0))
        for run in ("first", "second", "tenfold")
    )
    files = f"{found['files']:,} files"
    yield time_of(f"`index` of {files} again / the first time", second, first, 0.1)
    yield time_of(f"`index` of ten times as many / of {files}", tenfold, first, 12)
    yield memory_of("the same", tenfold, first, 1.5)


def linear(rounds: int) -> Iterator[Figure]:
    for what, (once, tenfold) in script("linear").items():
        yield Figure(f"Ten times the {what} / once", tenfold, once, "s", 13)


def limits(rounds: int) -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as folder:
        for what, command, past, tenth in refusals.inputs(Path(folder)):
            refused = measure([*GPUOBJ, command, past], statuses=(0, 3))
            read = measure([*GPUOBJ, command, tenth])
            yield time_of(f"`{command}` refusing {what} / reading a tenth", refused, read, 2)
            yield memory_of("the same", refused, read, 2)


GROUPS: dict[str, Callable[[int], Iterator[Figure]]] = {
    each.__name__: each
    for each in (
        cuda,
        walk,
        features,
        amd,
        startup,
        wheel,
        intel,
        release,
        environment,
        size,
        diff,
        mcp,
        index,
        linear,
        limits,
    )
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", metavar="GROUP", help=", ".join(GROUPS))
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    if unknown := set(arguments.groups) - set(GROUPS):
        parser.error(f"unknown group {min(unknown)}")
    # As pip does on installing; a checkout under PYTHONDONTWRITEBYTECODE would compile on each run.
    compileall.compile_dir(Path(gpuobj.__file__).parent, quiet=1)
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    print("| Measured / compared with | Measured | Compared with | Ratio | Target |")
    print("|---|--:|--:|--:|--:|")
    missed = False
    for name in arguments.groups or GROUPS:
        for what, ours, peer, unit, target in GROUPS[name](arguments.rounds):
            miss = target is not None and ours / peer > target
            missed |= miss
            verdict = "" if target is None else f"{target:g}{' MISSED' * miss}"
            amounts = (f"{each:,.{0 if each >= 20 else 2}f} {unit}" for each in (ours, peer))
            print(f"| {what} | {' | '.join(amounts)} | {ours / peer:.3f} | {verdict} |", flush=True)
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
