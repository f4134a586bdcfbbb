// Kernels that differ only in how many VGPRs they claim: r72 has 72.
#include "portable.h"

#define CLAIM(name, last)                          \
  extern "C" __global__ void name(float* data) {   \
    asm volatile("" ::: last);                     \
    data[threadIdx.x] = 1;                         \
  }

CLAIM(r32, "v31")
CLAIM(r64, "v63")
CLAIM(r72, "v71")
CLAIM(r80, "v79")
CLAIM(r96, "v95")
CLAIM(r104, "v103")
CLAIM(r128, "v127")
