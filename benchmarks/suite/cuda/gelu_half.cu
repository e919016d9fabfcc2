#ifndef __HIPCC_RTC__
#include <cuda_fp16.h>
#endif

extern "C" __global__ void gelu_half(int n, const __half* __restrict__ x, __half* __restrict__ y) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    const float v = __half2float(x[i]);
    y[i] = __float2half_rn(0.5f * v * (1.0f + tanhf(0.7978846f * (v + 0.044715f * v * v * v))));
}
