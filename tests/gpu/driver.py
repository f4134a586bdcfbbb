"""The few calls of NVIDIA's driver API that the comparison needs."""

import ctypes
import os
from contextlib import contextmanager
from ctypes import byref, c_int, c_size_t, c_uint64, c_void_p

CONSTANTS = {
    "CUDA_ERROR_INVALID_VALUE": 1,
    "CUDA_ERROR_NO_BINARY_FOR_GPU": 209,
    "CUDA_ERROR_INVALID_PTX": 218,
    "CUDA_ERROR_UNSUPPORTED_PTX_VERSION": 222,
    "CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR": 39,
    "CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR": 75,
    "CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR": 76,
    "CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES": 1,
    "CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES": 3,
    "CU_FUNC_ATTRIBUTE_NUM_REGS": 4,
}
# Which of these turns down code that does not fit depends on the driver and the code's form.
_INVALID_IMAGE, _INVALID_SOURCE = 200, 300
_DOES_NOT_FIT = {
    _INVALID_IMAGE,
    _INVALID_SOURCE,
    *(
        CONSTANTS[f"CUDA_ERROR_{n}"]
        for n in ("NO_BINARY_FOR_GPU", "INVALID_PTX", "UNSUPPORTED_PTX_VERSION")
    ),
}


class DriverError(Exception):
    def __init__(self, call, code):
        super().__init__(f"{call} failed with error {code}")
        self.code = code


class Driver:
    """The first visible GPU. Raises OSError or DriverError if there is none."""

    def __init__(self):
        self._library = ctypes.CDLL("nvcuda.dll" if os.name == "nt" else "libcuda.so.1")
        self._call("cuInit", 0)
        self._device = self._get(c_int, "cuDeviceGet", 0)
        self._call("cuCtxSetCurrent", self._get(c_void_p, "cuDevicePrimaryCtxRetain", self._device))
        major, minor = (self._attribute(f"COMPUTE_CAPABILITY_{n}") for n in ("MAJOR", "MINOR"))
        self.target = f"sm_{major}{minor}"
        self.cuda_version = self._get(c_int, "cuDriverGetVersion").value

    def _call(self, name, *arguments):
        if code := getattr(self._library, name)(*arguments):
            raise DriverError(name, code)

    def _get(self, result_type, name, *arguments):
        result = result_type()
        self._call(name, byref(result), *arguments)
        return result

    def _attribute(self, name):
        number = CONSTANTS[f"CU_DEVICE_ATTRIBUTE_{name}"]
        return self._get(c_int, "cuDeviceGetAttribute", number, self._device).value

    @contextmanager
    def module(self, image):
        """None if the driver finds nothing in it for this GPU."""
        try:
            module = self._get(c_void_p, "cuModuleLoadData", image + b"\0")
        except DriverError as error:
            if error.code not in _DOES_NOT_FIT:
                raise
            yield None
            return
        try:
            yield module
        finally:
            self._call("cuModuleUnload", module)

    def function(self, module, name):
        return self._get(c_void_p, "cuModuleGetFunction", module, name.encode())

    def resource(self, function, name):
        number = CONSTANTS[f"CU_FUNC_ATTRIBUTE_{name}"]
        return self._get(c_int, "cuFuncGetAttribute", number, function).value

    def parameters(self, function):
        """The offset and size of each."""
        found, offset, size = [], c_size_t(), c_size_t()
        while True:
            try:
                index = c_size_t(len(found))
                self._call("cuFuncGetParamInfo", function, index, byref(offset), byref(size))
            except DriverError as error:
                if error.code != CONSTANTS["CUDA_ERROR_INVALID_VALUE"]:
                    raise
                return found
            found.append((offset.value, size.value))

    def occupancy(self, function, block_size):
        """The share of a multiprocessor's threads that are resident, for whole warps."""
        call = "cuOccupancyMaxActiveBlocksPerMultiprocessor"
        blocks = self._get(c_int, call, function, block_size, c_size_t(0)).value
        return blocks * block_size / self._attribute("MAX_THREADS_PER_MULTIPROCESSOR")

    def run_with_output(self, function, value):
        """Launches `kernel(int* output, int value)` with one thread, and returns the output."""
        memory, result = self._get(c_uint64, "cuMemAlloc_v2", c_size_t(4)), c_int()
        number = c_int(value)
        arguments = (c_void_p * 2)(ctypes.addressof(memory), ctypes.addressof(number))
        try:
            self._call("cuLaunchKernel", function, 1, 1, 1, 1, 1, 1, 0, None, arguments, None)
            self._call("cuMemcpyDtoH_v2", byref(result), memory, c_size_t(4))
        finally:
            self._call("cuMemFree_v2", memory)
        return result.value
