struct vec3 { float x, y, z; };

extern "C" __global__ void particles(int n, float dt, vec3 gravity, vec3* __restrict__ position, vec3* __restrict__ velocity) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    const vec3 p = position[i], old = velocity[i];
    const vec3 v = {old.x + gravity.x * dt, old.y + gravity.y * dt, old.z + gravity.z * dt};
    velocity[i] = v;
    position[i] = {p.x + v.x * dt, p.y + v.y * dt, p.z + v.z * dt};
}
