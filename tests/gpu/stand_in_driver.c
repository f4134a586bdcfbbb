// A driver for an imagined sm_86 GPU that knows only the reference kernel, whose registers come
// as -DREGISTERS. It is built against cuda.h, so the calls and the constants are the real ones.
#include <cuda.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

static int context, module, function;

static uint64_t number(const char* at, int size) {
  uint64_t value = 0;
  memcpy(&value, at, size);
  return value;
}

CUresult cuInit(unsigned flags) { return CUDA_SUCCESS; }
CUresult cuDriverGetVersion(int* version) { return *version = 13000, CUDA_SUCCESS; }
CUresult cuDeviceGet(CUdevice* device, int ordinal) { return *device = 7, CUDA_SUCCESS; }
CUresult cuCtxSetCurrent(CUcontext given) { return given != (CUcontext)&context; }
CUresult cuModuleUnload(CUmodule given) { return given != (CUmodule)&module; }
CUresult cuMemFree(CUdeviceptr memory) { return free((void*)memory), CUDA_SUCCESS; }

CUresult cuDevicePrimaryCtxRetain(CUcontext* result, CUdevice device) {
  *result = (CUcontext)&context;
  return device != 7;
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice device) {
  *value = attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR         ? 8
           : attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR       ? 6
           : attribute == CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR ? 1536
                                                                             : 0;
  return !*value || device != 7;
}

CUresult cuModuleLoadData(CUmodule* result, const void* image) {
  const char *start = image, *end = start + 16 + number(start + 8, 8);
  if (number(start, 4) != 0xBA55ED50) return CUDA_ERROR_NOT_SUPPORTED;
  *result = (CUmodule)&module;
  for (const char* at = start + 16; at < end; at += number(at + 4, 4) + number(at + 8, 8))
    if (number(at + 28, 4) == 80) return CUDA_SUCCESS;
  return CUDA_ERROR_NO_BINARY_FOR_GPU;
}

CUresult cuModuleGetFunction(CUfunction* result, CUmodule given, const char* name) {
  *result = (CUfunction)&function;
  return given != (CUmodule)&module || strcmp(name, "add_one") ? CUDA_ERROR_NOT_FOUND : 0;
}

CUresult cuFuncGetAttribute(int* value, CUfunction_attribute attribute, CUfunction given) {
  *value = attribute == CU_FUNC_ATTRIBUTE_NUM_REGS            ? REGISTERS
           : attribute == CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES ? 32
           : attribute == CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES  ? 0
                                                              : -1;
  return given != (CUfunction)&function;
}

CUresult cuFuncGetParamInfo(CUfunction given, size_t index, size_t* offset, size_t* size) {
  *offset = 8 * index, *size = index ? 4 : 8;
  return index < 2 ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, CUfunction given, int threads,
                                                     size_t shared) {
  *blocks = 1536 / threads < 16 ? 1536 / threads : 16;
  return shared != 0;
}

CUresult cuMemAlloc(CUdeviceptr* memory, size_t size) {
  return *memory = (CUdeviceptr)malloc(size), CUDA_SUCCESS;
}

CUresult cuMemcpyDtoH(void* to, CUdeviceptr from, size_t size) {
  return memcpy(to, (void*)from, size), CUDA_SUCCESS;
}

CUresult cuLaunchKernel(CUfunction given, unsigned x, unsigned y, unsigned z, unsigned width,
                        unsigned height, unsigned depth, unsigned shared, CUstream stream,
                        void** arguments, void** extra) {
  **(int**)arguments[0] = *(int*)arguments[1] + 1;
  return x * y * z * width * height * depth != 1 || shared || stream || extra;
}
