"""Six-bit weights: each row is scaled to fill the range of fp6 E2M3, and keeps its scale beside it."""

import transpile.lang as tp

LARGEST = 7.5


@tp.kernel
def row_scales(weights: tp.array2d[float], scales: tp.array[float]):
    """One thread for each row."""
    row = tp.tid()
    peak = 1e-30
    for column in range(weights.shape[1]):
        peak = tp.max(peak, tp.abs(weights[row, column]))
    scales[row] = LARGEST / peak


@tp.kernel
def quantize(weights: tp.array2d[float], scales: tp.array[float], codes: tp.array2d[tp.float6_e2m3]):
    """Rounds to the nearest code. What is out of range saturates."""
    row, column = tp.tid()
    codes[row, column] = tp.float6_e2m3(weights[row, column] * scales[row])


@tp.kernel
def dequantize(codes: tp.array2d[tp.float6_e2m3], scales: tp.array[float], weights: tp.array2d[float]):
    row, column = tp.tid()
    weights[row, column] = float(codes[row, column]) / scales[row]
