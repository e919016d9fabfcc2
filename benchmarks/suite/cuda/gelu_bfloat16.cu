#ifdef __HIPCC_RTC__
typedef __bf16 bfloat16;
#else
#include <cuda_bf16.h>
typedef __nv_bfloat16 bfloat16;
#endif

extern "C" __global__ void gelu_bfloat16(int n, const bfloat16* __restrict__ x, bfloat16* __restrict__ y) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    const float v = float(x[i]);
    y[i] = bfloat16(0.5f * v * (1.0f + tanhf(0.7978846f * (v + 0.044715f * v * v * v))));
}
