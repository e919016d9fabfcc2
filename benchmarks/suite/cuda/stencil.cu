extern "C" __global__ void stencil(int rows, int columns, float rate, const float* __restrict__ heat, float* __restrict__ result) {
    const int i = blockIdx.y * blockDim.y + threadIdx.y, j = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= rows || j >= columns) return;
    const int at = i * columns + j;
    float centre = heat[at];
    if (i > 0 && j > 0 && i < rows - 1 && j < columns - 1) {
        centre += rate * (heat[at - columns] + heat[at + columns] + heat[at - 1] + heat[at + 1] - 4.0f * centre);
    }
    result[at] = centre;
}
