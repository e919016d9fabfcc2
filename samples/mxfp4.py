"""A matrix-vector product with MXFP4 weights: two 4-bit floats a byte, and a power-of-two scale for every 32."""

import transpile.lang as tp

BLOCK = 32


@tp.func
def weight(code: tp.uint8):
    return float(tp.cast(code, tp.float4_e2m1))


@tp.kernel
def matvec(packed: tp.array2d[tp.uint8], scales: tp.array2d[tp.float8_e8m0], x: tp.array[float], y: tp.array[float]):
    """One thread for each row. The low half of a byte is the earlier weight."""
    row = tp.tid()
    total = 0.0
    for block in range(len(x) // BLOCK):
        partial = 0.0
        for pair in range(block * BLOCK // 2, (block + 1) * BLOCK // 2):
            byte = packed[row, pair]
            partial += weight(byte & 0xF) * x[2 * pair] + weight(byte >> 4) * x[2 * pair + 1]
        total += float(scales[row, block]) * partial
    y[row] = total
