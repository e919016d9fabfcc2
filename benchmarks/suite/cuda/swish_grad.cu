extern "C" __global__ void swish_grad(int n, const float* __restrict__ x, float* __restrict__ adj_x,
                                      float* __restrict__ adj_y) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    const float v = x[i], gate = 1.0f / (1.0f + expf(-v));
    adj_x[i] += adj_y[i] * gate * (1.0f + v * (1.0f - gate));
    adj_y[i] = 0.0f;
}
