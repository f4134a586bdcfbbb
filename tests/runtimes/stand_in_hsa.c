// Stands in for HSA, the layer below AMD's HIP runtime, on a computer with no GPU.
//
// STAND_IN_GPUS lists the devices, as in `gfx1036,gfx942:sramecc+:xnack-`. Each code object that
// HIP hands over for a device is saved in the current folder as `DEVICE-COUNTER.hsaco`.
// What is not defined here falls to the real library, which was never started and so refuses.
#include <hsa/hsa.h>
#include <hsa/hsa_ext_amd.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_GPUS = 64, NAME_BYTES = 64, PAGE_BYTES = 4096, LDS_BYTES = 65536, MOST_THREADS = 1024 };
enum { BUS_SHIFT = 8, EXTENSION_MASK_BYTES = 128 };
static const size_t MEMORY_BYTES = (size_t)8 << 30;
static const char TRIPLE[] = "amdgcn-amd-amdhsa--";

#define ANSWER(type, answer) (*(type*)value = (answer), HSA_STATUS_SUCCESS)
#define HANDLE(pointer) ((uint64_t)(pointer))

typedef struct {
  hsa_amd_segment_t segment;
  uint32_t flags;
} Pool;

enum { FINE = HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_FINE_GRAINED };
enum { COARSE = HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_COARSE_GRAINED };
enum { ARGUMENTS = FINE | HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_KERNARG_INIT };
enum { POOLS = 3 };
static const Pool CPU_POOLS[POOLS] = {{HSA_AMD_SEGMENT_GLOBAL, FINE},
                                      {HSA_AMD_SEGMENT_GLOBAL, ARGUMENTS},
                                      {HSA_AMD_SEGMENT_GLOBAL, COARSE}};
static const Pool GPU_POOLS[POOLS] = {
    {HSA_AMD_SEGMENT_GLOBAL, COARSE}, {HSA_AMD_SEGMENT_GLOBAL, FINE}, {HSA_AMD_SEGMENT_GROUP, 0}};

// The handle of an agent, and that of its ISA, is the address of one of these.
typedef struct {
  int number;
  char processor[NAME_BYTES];
  char isa[2 * NAME_BYTES];
} Agent;

static Agent cpu = {.processor = "cpu"}, gpus[MOST_GPUS];
static int gpu_count;

// The system.

hsa_status_t hsa_init(void) {
  char* list = strdup(getenv("STAND_IN_GPUS"));
  gpu_count = 0;
  for (char* target; gpu_count < MOST_GPUS && (target = strsep(&list, ",")); gpu_count++) {
    Agent* gpu = &gpus[gpu_count];
    gpu->number = gpu_count;
    snprintf(gpu->processor, sizeof gpu->processor, "%.*s", (int)strcspn(target, ":"), target);
    snprintf(gpu->isa, sizeof gpu->isa, "%s%s", TRIPLE, target);
  }
  return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_system_get_info(hsa_system_info_t attribute, void* value) {
  if (attribute == HSA_SYSTEM_INFO_TIMESTAMP_FREQUENCY) return ANSWER(uint64_t, 1000000);
  return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_system_get_major_extension_table(uint16_t, uint16_t, size_t size, void* table) {
  memset(table, 0, size);
  return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_signal_create(hsa_signal_value_t, uint32_t, const hsa_agent_t*,
                               hsa_signal_t* signal) {
  signal->handle = HANDLE(calloc(1, PAGE_BYTES));
  return HSA_STATUS_SUCCESS;
}

// The devices.

hsa_status_t hsa_iterate_agents(hsa_status_t (*visit)(hsa_agent_t, void*), void* data) {
  hsa_status_t status = visit((hsa_agent_t){HANDLE(&cpu)}, data);
  for (int at = 0; at < gpu_count && status == HSA_STATUS_SUCCESS; at++)
    status = visit((hsa_agent_t){HANDLE(&gpus[at])}, data);
  return status;
}

static hsa_status_t answer_bytes(void* value, const void* bytes, size_t size) {
  memcpy(value, bytes, size);
  return HSA_STATUS_SUCCESS;
}

// HIP asks for much that has no bearing on loading. That keeps the value which HIP gave it.
hsa_status_t hsa_agent_get_info(hsa_agent_t handle, hsa_agent_info_t attribute, void* value) {
  const Agent* agent = (const Agent*)handle.handle;
  switch ((int)attribute) {
    case HSA_AGENT_INFO_DEVICE:
      return ANSWER(hsa_device_type_t, agent == &cpu ? HSA_DEVICE_TYPE_CPU : HSA_DEVICE_TYPE_GPU);
    case HSA_AGENT_INFO_NAME:
    case HSA_AMD_AGENT_INFO_PRODUCT_NAME:
      return answer_bytes(value, agent->processor, NAME_BYTES);
    case HSA_AGENT_INFO_ISA:
      return ANSWER(hsa_isa_t, (hsa_isa_t){handle.handle});
    case HSA_AMD_AGENT_INFO_BDFID:  // The loader reads the device's number back from its bus.
      return ANSWER(uint32_t, agent->number << BUS_SHIFT);
    case HSA_AMD_AGENT_INFO_UUID:
      sprintf(value, "GPU-%016x", agent->number);
      return HSA_STATUS_SUCCESS;
    case HSA_AMD_AGENT_INFO_NEAREST_CPU:
      return ANSWER(hsa_agent_t, (hsa_agent_t){HANDLE(&cpu)});
    case HSA_AGENT_INFO_PROFILE:
      return ANSWER(hsa_profile_t, HSA_PROFILE_BASE);
    case HSA_AGENT_INFO_WAVEFRONT_SIZE:
      return ANSWER(uint32_t, strncmp(agent->processor, "gfx1", 4) ? 64 : 32);
    case HSA_AGENT_INFO_WORKGROUP_MAX_SIZE:
      return ANSWER(uint32_t, MOST_THREADS);
    case HSA_AGENT_INFO_WORKGROUP_MAX_DIM: {
      const uint16_t sizes[] = {MOST_THREADS, MOST_THREADS, MOST_THREADS};
      return answer_bytes(value, sizes, sizeof sizes);
    }
    case HSA_AGENT_INFO_CACHE_SIZE: {
      const uint32_t levels[] = {PAGE_BYTES, PAGE_BYTES, PAGE_BYTES, PAGE_BYTES};
      return answer_bytes(value, levels, sizeof levels);
    }
    case HSA_AGENT_INFO_EXTENSIONS:
      memset(value, 0, EXTENSION_MASK_BYTES);
      return HSA_STATUS_SUCCESS;
    case HSA_AGENT_INFO_VERSION_MAJOR:
    case HSA_AGENT_INFO_VERSION_MINOR:
      return ANSWER(uint16_t, 1);
    case HSA_AMD_AGENT_INFO_CACHELINE_SIZE:
    case HSA_AMD_AGENT_INFO_COMPUTE_UNIT_COUNT:
    case HSA_AMD_AGENT_INFO_COOPERATIVE_COMPUTE_UNIT_COUNT:
      return ANSWER(uint32_t, 64);
    case HSA_AMD_AGENT_INFO_MAX_WAVES_PER_CU:
      return ANSWER(uint32_t, 32);
    case HSA_AMD_AGENT_INFO_NUM_SIMDS_PER_CU:
      return ANSWER(uint32_t, 4);
    default:
      return HSA_STATUS_SUCCESS;
  }
}

hsa_status_t hsa_agent_iterate_isas(hsa_agent_t agent, hsa_status_t (*visit)(hsa_isa_t, void*),
                                    void* data) {
  return visit((hsa_isa_t){agent.handle}, data);
}

hsa_status_t hsa_isa_get_info_alt(hsa_isa_t isa, hsa_isa_info_t attribute, void* value) {
  const char* name = ((const Agent*)isa.handle)->isa;
  if (attribute == HSA_ISA_INFO_NAME_LENGTH) return ANSWER(uint32_t, strlen(name));
  if (attribute == HSA_ISA_INFO_NAME) return answer_bytes(value, name, strlen(name));
  return HSA_STATUS_ERROR_INVALID_ARGUMENT;
}

// Their memory.

hsa_status_t hsa_amd_agent_iterate_memory_pools(hsa_agent_t agent,
                                                hsa_status_t (*visit)(hsa_amd_memory_pool_t, void*),
                                                void* data) {
  const Pool* pools = agent.handle == HANDLE(&cpu) ? CPU_POOLS : GPU_POOLS;
  hsa_status_t status = HSA_STATUS_SUCCESS;
  for (int at = 0; at < POOLS && status == HSA_STATUS_SUCCESS; at++)
    status = visit((hsa_amd_memory_pool_t){HANDLE(&pools[at])}, data);
  return status;
}

hsa_status_t hsa_amd_memory_pool_get_info(hsa_amd_memory_pool_t handle,
                                          hsa_amd_memory_pool_info_t attribute, void* value) {
  const Pool* pool = (const Pool*)handle.handle;
  switch (attribute) {
    case HSA_AMD_MEMORY_POOL_INFO_SEGMENT:
      return ANSWER(hsa_amd_segment_t, pool->segment);
    case HSA_AMD_MEMORY_POOL_INFO_GLOBAL_FLAGS:
      return ANSWER(uint32_t, pool->flags);
    case HSA_AMD_MEMORY_POOL_INFO_SIZE:
      return ANSWER(size_t, pool->segment == HSA_AMD_SEGMENT_GROUP ? LDS_BYTES : MEMORY_BYTES);
    case HSA_AMD_MEMORY_POOL_INFO_RUNTIME_ALLOC_GRANULE:
    case HSA_AMD_MEMORY_POOL_INFO_RUNTIME_ALLOC_REC_GRANULE:
      return ANSWER(size_t, PAGE_BYTES);
    default:
      return HSA_STATUS_ERROR_INVALID_ARGUMENT;
  }
}

hsa_status_t hsa_amd_agent_memory_pool_get_info(hsa_agent_t, hsa_amd_memory_pool_t,
                                                hsa_amd_agent_memory_pool_info_t attribute,
                                                void* value) {
  if (attribute == HSA_AMD_AGENT_MEMORY_POOL_INFO_ACCESS)
    return ANSWER(hsa_amd_memory_pool_access_t, HSA_AMD_MEMORY_POOL_ACCESS_ALLOWED_BY_DEFAULT);
  if (attribute == HSA_AMD_AGENT_MEMORY_POOL_INFO_NUM_LINK_HOPS) return ANSWER(uint32_t, 0);
  return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_amd_memory_pool_allocate(hsa_amd_memory_pool_t, size_t size, uint32_t,
                                          void** memory) {
  int failed = posix_memalign(memory, PAGE_BYTES, size);
  return failed ? HSA_STATUS_ERROR_OUT_OF_RESOURCES : HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_amd_memory_copy_engine_status(hsa_agent_t, hsa_agent_t, uint32_t* engines) {
  *engines = HSA_AMD_SDMA_ENGINE_0;
  return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_amd_agents_allow_access(uint32_t, const hsa_agent_t*, const uint32_t*,
                                         const void*) {
  return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_amd_coherency_set_type(hsa_agent_t, hsa_amd_coherency_type_t) {
  return HSA_STATUS_SUCCESS;
}

// The loader. It takes whatever HIP chose, where the real one would check it again.

typedef struct {
  const void* bytes;
  size_t size;
} CodeObject;

hsa_status_t hsa_code_object_reader_create_from_memory(const void* bytes, size_t size,
                                                       hsa_code_object_reader_t* reader) {
  CodeObject* code = malloc(sizeof *code);
  *code = (CodeObject){bytes, size};
  reader->handle = HANDLE(code);
  return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_executable_load_agent_code_object(hsa_executable_t, hsa_agent_t agent,
                                                   hsa_code_object_reader_t reader, const char*,
                                                   hsa_loaded_code_object_t*) {
  static int saved;
  const CodeObject* code = (const CodeObject*)reader.handle;
  char name[NAME_BYTES];
  snprintf(name, sizeof name, "%d-%06d.hsaco", ((const Agent*)agent.handle)->number, saved++);
  FILE* file = fopen(name, "wb");
  if (!file || fwrite(code->bytes, 1, code->size, file) != code->size || fclose(file)) {
    perror(name);
    exit(EXIT_FAILURE);
  }
  return HSA_STATUS_SUCCESS;
}

// Executables, symbols and kernel descriptors are all this page of zeros.
static char blank[PAGE_BYTES];

hsa_status_t hsa_executable_create_alt(hsa_profile_t, hsa_default_float_rounding_mode_t,
                                       const char*, hsa_executable_t* executable) {
  executable->handle = HANDLE(blank);
  return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_executable_freeze(hsa_executable_t, const char*) { return HSA_STATUS_SUCCESS; }

hsa_status_t hsa_executable_get_symbol_by_name(hsa_executable_t, const char*, const hsa_agent_t*,
                                               hsa_executable_symbol_t* symbol) {
  symbol->handle = HANDLE(blank);
  return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_executable_symbol_get_info(hsa_executable_symbol_t,
                                            hsa_executable_symbol_info_t attribute, void* value) {
  switch (attribute) {
    case HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_OBJECT:
    case HSA_EXECUTABLE_SYMBOL_INFO_VARIABLE_ADDRESS:
      return ANSWER(uint64_t, HANDLE(blank));
    case HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_DYNAMIC_CALLSTACK:
      return ANSWER(bool, false);
    default:
      return ANSWER(uint32_t, 0);
  }
}
