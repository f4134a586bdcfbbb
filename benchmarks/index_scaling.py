"""How `gpuobj index` scales, on trees of copied fixtures. Prints one JSON object.

Run it from the root of the repository: python -m benchmarks.index_scaling [FILES]
"""

import json
import sys
import tempfile
from itertools import cycle, islice
from pathlib import Path

from benchmarks.measure import GPUOBJ, measure

ROOT = Path(__file__).resolve().parents[1]
BASE_FILES = 6000
FILES_PER_FOLDER = 200


def build_tree(folder: Path, files: int) -> Path:
    """Real copies, since a file with several links is read once."""
    compiled = ROOT / "tests" / "fixtures" / "compiled"
    paths = sorted([*compiled.glob("cuda/*"), *compiled.glob("amd/*")])
    samples = [(path.name, path.read_bytes()) for path in paths]
    for number, (name, data) in enumerate(islice(cycle(samples), files)):
        inner = folder / str(number // FILES_PER_FOLDER)
        inner.mkdir(parents=True, exist_ok=True)
        (inner / f"{number}-{name}").write_bytes(data)
    return folder


def figures(files: int = BASE_FILES) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        small = [*GPUOBJ, "index", build_tree(folder / "small", files), "-o", folder / "a"]
        first, second = measure(small), measure(small)
        large = build_tree(folder / "large", 10 * files)
        tenfold = measure([*GPUOBJ, "index", large, "-o", folder / "b"])
    return {
        "files": files,
        "first_seconds": round(first.seconds, 3),
        "second_seconds": round(second.seconds, 3),
        "tenfold_seconds": round(tenfold.seconds, 3),
        "first_peak_bytes": first.peak_bytes,
        "tenfold_peak_bytes": tenfold.peak_bytes,
        "second_to_first_time": round(second.seconds / first.seconds, 3),
        "tenfold_to_first_time": round(tenfold.seconds / first.seconds, 2),
        "tenfold_to_first_memory": round(tenfold.peak_bytes / first.peak_bytes, 2),
    }


if __name__ == "__main__":
    print(json.dumps(figures(*map(int, sys.argv[1:2]))))
