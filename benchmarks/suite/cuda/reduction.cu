#include "block_reduce.h"

extern "C" __global__ void reduction(const float* __restrict__ x, float* total) {
    const float part = block_reduce(x[blockIdx.x * 256 + threadIdx.x], [](float a, float b) { return a + b; });
    if (threadIdx.x == 0) atomicAdd(total, part);
}
