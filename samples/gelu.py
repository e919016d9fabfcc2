"""The GELU activation on half-precision arrays, worked out in single precision."""

import math

import warp as wp

SLOPE = math.sqrt(2.0 / math.pi)


@wp.kernel
def gelu(x: wp.array[wp.float16], y: wp.array[wp.float16]):
    i = wp.tid()
    v = float(x[i])
    gate = 0.5 + 0.5 * wp.tanh(SLOPE * (v + 0.044715 * v * v * v))
    y[i] = wp.float16(v * gate)
