#include <cuda_fp6.h>

extern "C" __global__ void quantise_fp6(int n, float scale, const float* __restrict__ x, unsigned char* __restrict__ y) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] = __nv_cvt_float_to_fp6(x[i] * scale, __NV_E2M3, cudaRoundNearest);
}
