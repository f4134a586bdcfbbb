// One translation unit, with enough data for each image to fill several of the largest pages.
#include "portable.h"

#define JOIN(first, second) first##second
#define NAMED(prefix, unit) JOIN(prefix, unit)

__device__ int NAMED(table, UNIT)[20000] = {UNIT, 2, 3};

extern "C" __global__ void NAMED(kernel, UNIT)(int* output) {
  output[threadIdx.x] = NAMED(table, UNIT)[threadIdx.x]++;
}
