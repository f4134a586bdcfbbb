// load_with_hip LIBRARY THREADS: asks AMD's HIP runtime for each kernel that the library registers.
//
// For each device that HIP offers it prints `device NUMBER`, and then `kernel NAME BLOCKS` for each
// kernel that loads there, with how many blocks of THREADS fit on a compute unit. THREADS is 0
// to leave that question out, as HIP 6.1 divides by zero in it for some GPUs.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

// The runtime's package has no headers. Each call returns 0 for success.
int hipGetDeviceCount(int* count);
int hipSetDevice(int device);
int hipDeviceGetPCIBusId(char* text, int size, int device);
int hipFuncGetAttributes(void* attributes, const void* kernel);
int hipOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, const void* kernel, int threads,
                                                 size_t dynamic_shared);
typedef void Register(void* bundle, const void* kernel, char* device_name, const char* name,
                      unsigned limit, void* thread, void* block, void* block_size, void* grid_size,
                      int* wave_size);

enum { ROOM_FOR_ATTRIBUTES = 1024, ROOM_FOR_BUS_ID = 64 };

typedef struct Kernel {
  const void* address;
  const char* name;
  struct Kernel* next;
} Kernel;

static Kernel *kernels, **end_of_kernels = &kernels;

// Listens in as the library's constructors register its kernels.
void __hipRegisterFunction(void* bundle, const void* address, char* device_name, const char* name,
                           unsigned limit, void* thread, void* block, void* block_size,
                           void* grid_size, int* wave_size) {
  Kernel* kernel = malloc(sizeof *kernel);
  *kernel = (Kernel){address, name, NULL};
  *end_of_kernels = kernel;
  end_of_kernels = &kernel->next;
  Register* real = (Register*)dlsym(RTLD_NEXT, "__hipRegisterFunction");
  real(bundle, address, device_name, name, limit, thread, block, block_size, grid_size, wave_size);
}

// A library that was linked without libc looks for this here.
int atexit(void (*)(void)) { return 0; }

static void fail(const char* message) {
  fprintf(stderr, "%s\n", message);
  _exit(EXIT_FAILURE);
}

static void try_kernels(int device, int threads) {
  char bus_id[ROOM_FOR_BUS_ID];
  unsigned bus;
  if (hipSetDevice(device) || hipDeviceGetPCIBusId(bus_id, sizeof bus_id, device) ||
      sscanf(bus_id, "%*x:%x", &bus) != 1)
    fail("a device that HIP counts cannot be used");
  printf("device %u\n", bus);
  for (const Kernel* kernel = kernels; kernel; kernel = kernel->next) {
    _Alignas(size_t) char attributes[ROOM_FOR_ATTRIBUTES];
    int blocks = 0;
    if (hipFuncGetAttributes(attributes, kernel->address)) continue;
    if (threads)
      hipOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, kernel->address, threads, 0);
    printf("kernel %s %d\n", kernel->name, blocks);
  }
}

int main(int count, char** arguments) {
  if (count != 3) fail("usage: load_with_hip LIBRARY THREADS");
  if (!dlopen(arguments[1], RTLD_LAZY)) fail(dlerror());
  if (!kernels) fail("the library registers no kernel");
  int devices = 0;
  hipGetDeviceCount(&devices);  // It fails if HIP knows none of the GPUs.
  for (int device = 0; device < devices; device++) try_kernels(device, atoi(arguments[2]));
  fflush(stdout);
  _exit(EXIT_SUCCESS);  // The stand-in has nothing for the runtime's destructors.
}
