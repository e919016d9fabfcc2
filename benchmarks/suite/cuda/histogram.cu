extern "C" __global__ void histogram(int n, const unsigned char* __restrict__ values, int* __restrict__ counts) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) atomicAdd(&counts[values[i]], 1);
}
