extern "C" __global__ void matmul(int columns, const float* __restrict__ a, int a_shape1, const float* __restrict__ b, float* __restrict__ c) {
    __shared__ float left[16][16], right[16][16];
    const int r = threadIdx.y, s = threadIdx.x, i = blockIdx.y * 16 + r, j = blockIdx.x * 16 + s;
    float total = 0.0f;
    for (int base = 0; base < a_shape1; base += 16) {
        left[r][s] = a[i * a_shape1 + base + s];
        right[r][s] = b[(base + r) * columns + j];
        __syncthreads();
        for (int k = 0; k < 16; k++) total += left[r][k] * right[k][s];
        __syncthreads();
    }
    c[i * columns + j] = total;
}
