struct vec3 { float x, y, z; };

extern "C" __global__ void nbody(int n, const vec3* __restrict__ position, vec3* __restrict__ force) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    const vec3 here = position[i];
    vec3 total = {};
    for (int j = 0; j < n; j++) {
        const float x = position[j].x - here.x, y = position[j].y - here.y, z = position[j].z - here.z;
        const float inverse = 1.0f / sqrtf(x * x + y * y + z * z + 0.01f), cube = inverse * inverse * inverse;
        total.x += x * cube;
        total.y += y * cube;
        total.z += z * cube;
    }
    force[i] = total;
}
