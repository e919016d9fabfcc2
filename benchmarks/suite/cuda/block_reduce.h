#ifdef __HIPCC_RTC__
#define LANES warpSize
#define SHUFFLE(x, reach) __shfl_xor(x, reach)
#else
#define LANES 32
#define SHUFFLE(x, reach) __shfl_xor_sync(0xffffffff, x, reach)
#endif

// Over a block of 256 threads, each of which gets the result.
template <typename Combine>
__device__ float block_reduce(float x, Combine combine) {
    __shared__ float warps[8];
    for (int reach = LANES / 2; reach > 0; reach /= 2) x = combine(x, SHUFFLE(x, reach));
    if (threadIdx.x % LANES == 0) warps[threadIdx.x / LANES] = x;
    __syncthreads();
    x = warps[0];
    for (int w = 1; w < 256 / LANES; w++) x = combine(x, warps[w]);
    return x;
}
