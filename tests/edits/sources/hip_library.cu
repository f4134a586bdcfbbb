// A small HIP library, which test_edits.py edits as text.
#include "portable.h"

typedef float float4v __attribute__((ext_vector_type(4)));
constexpr int ROWS = 4;

__device__ inline float blend(float a, float b) { return a * 0.3f + b; }

template <int N>
__global__ void smooth(float* data, int stride) {
  float total = 0;
  for (int i = 0; i < N; ++i) total = blend(total, data[threadIdx.x + i * stride]);
  data[threadIdx.x] = total;
}

__global__ void __launch_bounds__(256) transpose(float* data) {
  __shared__ float tile[2048];
  tile[threadIdx.x] = data[threadIdx.x];
  __syncthreads();
  data[threadIdx.x] = tile[255 - threadIdx.x];
}

__global__ void multiply(const float* a, float4v* c) {
#ifdef __gfx942__
  c[threadIdx.x] = __builtin_amdgcn_mfma_f32_16x16x4f32(a[threadIdx.x], a[64], c[threadIdx.x], 0, 0, 0);
#else
  c[threadIdx.x] += a[threadIdx.x] * a[64];
#endif
}

__global__ void mirror(volatile float* data) {
  constexpr int HELD = 40;
  float held[HELD];
#pragma unroll
  for (int i = 0; i < HELD; ++i) held[i] = data[threadIdx.x + i];
#pragma unroll
  for (int i = 0; i < HELD; ++i) data[threadIdx.x + i] = held[HELD - 1 - i];
}

template <class Body>
__global__ void each(Body body) { body(threadIdx.x); }

void run(float* data, int stride) {
  smooth<ROWS><<<1, 64>>>(data, stride);
  each<<<1, 64>>>([=] __device__(int at) { data[at] += stride; });
}
