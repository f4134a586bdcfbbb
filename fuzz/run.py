"""Fuzzes `gpuobj.inspect` with atheris: one target for each format, and one for the rewriter.

    pip install atheris
    python -m fuzz.run [--seconds N | --total-seconds N] [--seed N] [TARGET...]

Each target keeps its corpus, its log and any failing input under build/fuzz/TARGET/.
"""

import argparse
import os
import re
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

WORK = Path("build", "fuzz")


def targets() -> dict[str, tuple[list[bytes], Callable[[bytes], object]]]:
    """The seeds of each, and the check that must hold for any input."""
    from fuzz.rewriter import SEEDS, check_rewriting
    from tests.samples import SAMPLES, check_any_input

    readers = {name: (samples, check_any_input) for name, samples in SAMPLES.items()}
    return readers | {"rewriter": (SEEDS, check_rewriting)}


def fuzz(name: str, seconds: int, seed: int) -> None:
    """Runs in a process of its own, which libFuzzer ends."""
    import importlib
    import pkgutil

    import atheris

    with atheris.instrument_imports(include=["gpuobj"]):
        # Readers that are imported on first use would otherwise go uninstrumented.
        for package in ("gpuobj.binary", "gpuobj.formats", "gpuobj.engine", "gpuobj.rewrite"):
            path = importlib.import_module(package).__path__
            for module in pkgutil.walk_packages(path, f"{package}."):
                importlib.import_module(module.name)
        samples, check = targets()[name]

    corpus = WORK / name / "corpus"
    corpus.mkdir(parents=True, exist_ok=True)
    for number, sample in enumerate(samples):
        (corpus / f"seed-{number}").write_bytes(sample)
    options = [f"-max_total_time={seconds}", "-timeout=30", "-rss_limit_mb=2048"]
    options += ["-print_final_stats=1", f"-seed={seed}", f"-artifact_prefix={WORK / name}/"]
    atheris.Setup([sys.argv[0], str(corpus), *options], lambda data: check(data) and None)
    atheris.Fuzz()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="*", metavar="TARGET")
    parser.add_argument("--seconds", type=int, default=60, help="for each target")
    parser.add_argument("--total-seconds", type=int, help="shared evenly, in place of --seconds")
    parser.add_argument("--seed", type=int, default=0, help="0 picks one at random")
    parser.add_argument("--in-process", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    # Without this, a bug would cost one object instead of raising.
    os.environ["GPUOBJ_DEBUG"] = "1"
    if arguments.in_process:
        fuzz(arguments.targets[0], arguments.seconds, arguments.seed)
    names, seconds = arguments.targets or list(targets()), arguments.seconds
    if arguments.total_seconds:
        seconds = max(1, arguments.total_seconds // len(names))
    failed = False
    for name in names:
        (WORK / name).mkdir(parents=True, exist_ok=True)
        log = WORK / name / "log"
        command = [sys.executable, "-m", "fuzz.run", "--in-process", name]
        with log.open("wb") as file:
            status = subprocess.call(
                [*command, f"--seconds={seconds}", f"--seed={arguments.seed}"],
                stdout=file,
                stderr=file,
            )
        runs = re.search(rb"number_of_executed_units: (\d+)", log.read_bytes())
        outcome = f"FAILED, see {log}" if status else "clean"
        print(f"{name}: {int(runs[1]) if runs else 0:,} executions, {outcome}", flush=True)
        failed |= bool(status)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
