"""Prints the seconds to the bytes of the first kernel, and to the list of all kernels."""

import json
import sys
from time import perf_counter

from gpuobj import list_kernels
from gpuobj import open as open_gpu_file


def main(path: str) -> None:
    start = perf_counter()
    with open_gpu_file(path) as file:
        kernel = next(kernel for code in file.code_objects() for kernel in code.kernels())
        assert kernel.demangled_name
        assert kernel.code()
    middle = perf_counter()
    assert list_kernels(path).rows
    print(json.dumps({"first": middle - start, "all": perf_counter() - middle}))


if __name__ == "__main__":
    main(sys.argv[1])
