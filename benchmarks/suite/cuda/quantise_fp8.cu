#include <cuda_fp8.h>

extern "C" __global__ void quantise_fp8(int n, float scale, const __half* __restrict__ x, unsigned char* __restrict__ y) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] = __nv_cvt_float_to_fp8(__half2float(x[i]) * scale, __NV_SATFINITE, __NV_E4M3);
}
