// Stands in for the vendors' half-precision headers. Each operation is done in float, and rounded once.
#pragma once

struct __half {
    unsigned short bits;
};

inline unsigned short __half_as_ushort(__half x) { return x.bits; }
inline __half __ushort_as_half(unsigned short bits) { return {bits}; }

inline float __half2float(__half x) {
    const unsigned sign = (x.bits & 0x8000u) << 16, code = x.bits & 0x7fffu;
    if (code < 0x400) return __uint_as_float(sign | __float_as_uint(code * 0x1p-24f));
    return __uint_as_float(sign | (code >= 0x7c00 ? code << 13 | 0x7f800000u : (code << 13) + (112u << 23)));
}

inline __half __float2half_rn(float x) {
    const unsigned sign = __float_as_uint(x) >> 16 & 0x8000u, magnitude = __float_as_uint(x) & 0x7fffffffu;
    unsigned code;
    if (magnitude > 0x7f800000u) code = 0x7fff;
    else if (magnitude >= 0x47800000u) code = 0x7c00;
    // Floats near one half are as far apart as half's subnormals, so this addition does the rounding.
    else if (magnitude < 0x38800000u) code = __float_as_uint(fabsf(x) + 0.5f) - __float_as_uint(0.5f);
    else code = (magnitude - (112u << 23) + 0xfff + (magnitude >> 13 & 1)) >> 13;
    return {(unsigned short)(sign | code)};
}

#define SHIM_HALF_ARITHMETIC(name, op) \
    inline __half name(__half a, __half b) { return __float2half_rn(__half2float(a) op __half2float(b)); }
SHIM_HALF_ARITHMETIC(operator+, +)
SHIM_HALF_ARITHMETIC(operator-, -)
SHIM_HALF_ARITHMETIC(operator*, *)
SHIM_HALF_ARITHMETIC(operator/, /)
SHIM_HALF_ARITHMETIC(__hadd_rn, +)
SHIM_HALF_ARITHMETIC(__hsub_rn, -)
SHIM_HALF_ARITHMETIC(__hmul_rn, *)
inline __half operator-(__half x) { return {(unsigned short)(x.bits ^ 0x8000)}; }

#define SHIM_HALF_COMPARISON(op) \
    inline bool operator op(__half a, __half b) { return __half2float(a) op __half2float(b); }
SHIM_HALF_COMPARISON(==)
SHIM_HALF_COMPARISON(!=)
SHIM_HALF_COMPARISON(<)
SHIM_HALF_COMPARISON(<=)
SHIM_HALF_COMPARISON(>)
SHIM_HALF_COMPARISON(>=)

// CUDA has this, and HIP does not.
inline __half atomicAdd(__half* address, __half value) {
    return {shim::update_atomically(&address->bits, [=](unsigned short old) { return (__half{old} + value).bits; })};
}
