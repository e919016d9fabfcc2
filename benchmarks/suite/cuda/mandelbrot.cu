extern "C" __global__ void mandelbrot(int rows, int columns, float scale, int* __restrict__ steps) {
    const int i = blockIdx.y * blockDim.y + threadIdx.y, j = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= rows || j >= columns) return;
    const float cx = j * scale - 2.0f, cy = i * scale - 1.25f;
    float x = 0.0f, y = 0.0f;
    int count = 0;
    for (; count < 200 && x * x + y * y < 4.0f; count++) {
        const float next_x = x * x - y * y + cx;
        y = 2.0f * x * y + cy;
        x = next_x;
    }
    steps[i * columns + j] = count;
}
