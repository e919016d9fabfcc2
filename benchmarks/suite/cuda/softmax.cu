#include "block_reduce.h"

extern "C" __global__ void softmax(const float* __restrict__ x, int x_shape1, float* __restrict__ y) {
    const int at = blockIdx.x * x_shape1 + threadIdx.x;
    const float value = x[at];
    const float weight = expf(value - block_reduce(value, [](float a, float b) { return fmaxf(a, b); }));
    y[at] = weight / block_reduce(weight, [](float a, float b) { return a + b; });
}
