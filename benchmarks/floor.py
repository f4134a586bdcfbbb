"""The floor for listing kernels: decompress every cubin of a library on all cores, and no more.

    floor.py LIBRARY [--hash]

With `--hash` it is the floor for a complete report, which states each cubin's SHA-256.
"""

import hashlib
import os
import sys
from concurrent.futures import ThreadPoolExecutor

import zstandard

import gpuobj


def main(path: str, *, hashes: bool) -> None:
    starts: dict[str | None, int] = {None: 0}
    frames = []
    for row in gpuobj.list_objects(path, scan=False, builds=False).rows:
        starts[row.id] = starts[row.parent_id] + row.location.offset
        if row.kind == "cubin" and row.compression == "zstd":
            frames.append((starts[row.id], row.encoded_size))
    descriptor = os.open(path, os.O_RDONLY)

    def decode(frame: tuple[int, int]) -> int:
        stored = os.pread(descriptor, frame[1], frame[0])
        cubin = zstandard.ZstdDecompressor().decompress(stored)
        return len(hashlib.sha256(cubin).digest() if hashes else cubin)

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as threads:
        print(sum(threads.map(decode, frames)))


if __name__ == "__main__":
    main(sys.argv[1], hashes="--hash" in sys.argv[2:])
