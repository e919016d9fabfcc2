struct vec3 { float x, y, z; };

static __device__ void push(vec3* to, vec3 along, float amount) {
    atomicAdd(&to->x, along.x * amount);
    atomicAdd(&to->y, along.y * amount);
    atomicAdd(&to->z, along.z * amount);
}

extern "C" __global__ void springs_grad(int n, const int* __restrict__ ends, const vec3* __restrict__ position,
                                        vec3* __restrict__ adj_position, float* __restrict__ adj_energy) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    const int a = ends[2 * i], b = ends[2 * i + 1];
    const vec3 p = position[a], q = position[b], along = {p.x - q.x, p.y - q.y, p.z - q.z};
    const float length = sqrtf(along.x * along.x + along.y * along.y + along.z * along.z);
    const float amount = length > 0.0f ? adj_energy[i] * (length - 1.0f) / length : 0.0f;
    adj_energy[i] = 0.0f;
    push(&adj_position[a], along, amount);
    push(&adj_position[b], along, -amount);
}
