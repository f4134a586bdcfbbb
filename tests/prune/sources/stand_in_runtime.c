// Takes the place of the CUDA and HIP runtimes, and appends all that a program registers to the
// file $REGISTRATIONS. A record is a letter, a 64-bit length and that many bytes.
// With -DWRAP and the linker's --wrap, it passes the calls on to a static cudart.
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct wrapper {
  uint32_t magic, version;
  const char* container;
  const char** link_inputs;
};

static void record(char kind, const void* data, uint64_t size) {
  static FILE* log;
  if (!log) log = fopen(getenv("REGISTRATIONS"), "ab");
  fputc(kind, log);
  fwrite(&size, sizeof size, 1, log);
  fwrite(data, 1, size, log);
  fflush(log);
}

static uint64_t number(const char* at, int size) {
  uint64_t value = 0;
  memcpy(&value, at, size);
  return value;
}

static uint64_t bundle_size(const char* start) {
  // The HIP runtime copies this much, whatever the bundle's size.
  volatile char last = start[4095];
  (void)last;
  uint64_t end = 0;
  const char* entry = start + 32;
  for (uint64_t count = number(start + 24, 8); count; count--) {
    uint64_t size = number(entry + 8, 8);
    if (size && number(entry, 8) + size > end) end = number(entry, 8) + size;
    entry += 24 + number(entry + 16, 8);
  }
  return end;
}

static void record_container(const char* start) {
  if (!memcmp(start, "CCOB", 4))
    record('C', start, number(start + 8, start[4] == 2 ? 4 : 8));
  else
    record('C', start, start[0] == '_' ? bundle_size(start) : 16 + number(start + 8, 8));
}

static void** registered(const struct wrapper* wrapper) {
  static void* handle;
  record_container(wrapper->container);
  if (wrapper->version == 2)
    for (const char** input = wrapper->link_inputs; *input; input++) record_container(*input);
  return &handle;
}

#ifdef WRAP
void** __real___cudaRegisterFatBinary(const struct wrapper*);
void __real___cudaRegisterFunction(void*, void*, char*, char*, int, void*, void*, void*, void*, void*);

void** __wrap___cudaRegisterFatBinary(const struct wrapper* wrapper) {
  registered(wrapper);
  return __real___cudaRegisterFatBinary(wrapper);
}

void __wrap___cudaRegisterFunction(void* handle, void* stub, char* name, char* again, int limit,
                                   void* a, void* b, void* c, void* d, void* e) {
  record('K', name, strlen(name));
  __real___cudaRegisterFunction(handle, stub, name, again, limit, a, b, c, d, e);
}
#else
#define REGISTERS(vendor)                                                                  \
  void** __##vendor##RegisterFatBinary(const struct wrapper* w) { return registered(w); }  \
  void __##vendor##RegisterFunction(void* handle, void* stub, const char* name) {          \
    record('K', name, strlen(name));                                                       \
  }                                                                                        \
  void __##vendor##RegisterVar(void* handle, void* variable, const char* name) {           \
    record('V', name, strlen(name));                                                       \
  }                                                                                        \
  void __##vendor##RegisterFatBinaryEnd(void) {}                                           \
  void __##vendor##UnregisterFatBinary(void) {}                                            \
  void __##vendor##PopCallConfiguration(void) {}                                           \
  void vendor##LaunchKernel(void) {}

REGISTERS(cuda)
REGISTERS(hip)
void __cudaInitModule(void) {}
void __cudaGetKernel(void) {}
void __cudaLaunchKernel(void) {}
#endif
