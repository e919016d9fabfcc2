// NVIDIA's own conversions, run on the host. The arguments name a format and a direction; the data is binary,
// on the standard streams.
#include <cstdio>
#include <cstring>
#include <string>

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp4.h>
#include <cuda_fp6.h>
#include <cuda_fp8.h>

template <typename From, typename To>
int convert() {
    for (From value; fread(&value, sizeof value, 1, stdin);) {
        const To result(value);
        fwrite(&result, sizeof result, 1, stdout);
    }
    return 0;
}

template <typename Format>
int run(const std::string& direction) {
    if (direction == "from_float32") return convert<float, Format>();
    if (direction == "from_float64") return convert<double, Format>();
    return convert<Format, float>();
}

int main(int, char** argv) {
    const std::string format = argv[1];
    if (format == "float16") return run<__half>(argv[2]);
    if (format == "bfloat16") return run<__nv_bfloat16>(argv[2]);
    if (format == "float8_e4m3") return run<__nv_fp8_e4m3>(argv[2]);
    if (format == "float8_e5m2") return run<__nv_fp8_e5m2>(argv[2]);
    if (format == "float8_e8m0") return run<__nv_fp8_e8m0>(argv[2]);
    if (format == "float6_e2m3") return run<__nv_fp6_e2m3>(argv[2]);
    if (format == "float6_e3m2") return run<__nv_fp6_e3m2>(argv[2]);
    if (format == "float4_e2m1") return run<__nv_fp4_e2m1>(argv[2]);
    return 1;
}
