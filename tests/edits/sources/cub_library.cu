// A small library on CUB and Thrust, which test_edits.py edits as text.
#include <cub/block/block_reduce.cuh>
#include <cub/block/block_scan.cuh>
#include <cuda_pipeline.h>
#include <mma.h>
#include <thrust/execution_policy.h>
#include <thrust/for_each.h>
#include <thrust/iterator/counting_iterator.h>

#include <cassert>
#include <cstdio>

constexpr int SUM_THREADS = 256;
struct Options {
  int count;
  float scale;
};

template <int THREADS>
__global__ void __launch_bounds__(THREADS) sum(const float* in, float* out, Options options) {
  using Reduce = cub::BlockReduce<float, THREADS>;
  __shared__ typename Reduce::TempStorage storage;
  int at = blockIdx.x * THREADS + threadIdx.x;
  float total = Reduce(storage).Sum(at < options.count ? in[at] * options.scale : 0.0f);
  if (threadIdx.x == 0) atomicAdd(out, total * 0.1f);
}

__global__ void __launch_bounds__(512) scan(int* data) {
  using Scan = cub::BlockScan<int, 512>;
  __shared__ typename Scan::TempStorage storage;
  int items[4];
  for (int i = 0; i < 4; ++i) items[i] = data[4 * threadIdx.x + i];
  Scan(storage).ExclusiveSum(items, items);
  for (int i = 0; i < 4; ++i) data[4 * threadIdx.x + i] = items[i];
}

__global__ void multiply(const half* a, const half* b, float* c) {
#if __CUDA_ARCH__ >= 800
  using namespace nvcuda::wmma;
  fragment<matrix_a, 16, 16, 16, half, row_major> left;
  fragment<matrix_b, 16, 16, 16, half, col_major> right;
  fragment<accumulator, 16, 16, 16, float> product;
  fill_fragment(product, 0.0f);
  load_matrix_sync(left, a, 16);
  load_matrix_sync(right, b, 16);
  mma_sync(product, left, right, product);
  store_matrix_sync(c, product, 16, mem_row_major);
#endif
}

__global__ void __launch_bounds__(128) stage(const float* in, float* out) {
  __shared__ float tile[1024];
  __pipeline_memcpy_async(&tile[threadIdx.x], &in[threadIdx.x], 4);
  __pipeline_commit();
  __pipeline_wait_prior(0);
  __syncthreads();
  out[threadIdx.x] = tile[127 - threadIdx.x];
}

__global__ void __launch_bounds__(256) mirror(volatile float* data) {
  float held[48];
#pragma unroll
  for (int i = 0; i < 48; ++i) held[i] = data[threadIdx.x + i];
#pragma unroll
  for (int i = 0; i < 48; ++i) data[threadIdx.x + i] = held[47 - i];
}

void run_sum(const float* in, float* out, Options options) {
  sum<SUM_THREADS><<<64, SUM_THREADS>>>(in, out, options);
}

void rescale(float* data, float factor, int count) {
  thrust::counting_iterator<int> first(0);
  thrust::for_each_n(thrust::device, first, count, [=] __device__(int i) { data[i] *= factor; });
}
