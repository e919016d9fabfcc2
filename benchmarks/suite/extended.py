"""The suite's kernels that go beyond Warp: small floats, and blocks."""

import transpile.lang as tp

BLOCK = 256
TILE = 16


@tp.kernel
def quantise_fp8(scale: float, x: tp.array[tp.float16], y: tp.array[tp.float8_e4m3]):
    i = tp.tid()
    y[i] = tp.float8_e4m3(float(x[i]) * scale)


@tp.kernel
def quantise_fp6(scale: float, x: tp.array[float], y: tp.array[tp.float6_e2m3]):
    i = tp.tid()
    y[i] = tp.float6_e2m3(x[i] * scale)


@tp.kernel(block_dim=BLOCK)
def reduction(x: tp.array[float], total: tp.array[float]):
    part = tp.block_sum(x[tp.tid()])
    if tp.thread_id() == 0:
        total[0] += part


@tp.kernel(block_dim=BLOCK)
def softmax(x: tp.array2d[float], y: tp.array2d[float]):
    """A block for each row, and a thread for each column."""
    row = tp.block_id()
    column = tp.thread_id()
    value = x[row, column]
    weight = tp.exp(value - tp.block_max(value))
    y[row, column] = weight / tp.block_sum(weight)


@tp.kernel(block_dim=(TILE, TILE))
def matmul(a: tp.array2d[float], b: tp.array2d[float], c: tp.array2d[float]):
    i, j = tp.tid()
    r, s = tp.thread_id()
    left = tp.shared((TILE, TILE), float)
    right = tp.shared((TILE, TILE), float)
    total = 0.0
    for base in range(0, a.shape[1], TILE):
        left[r, s] = a[i, base + s]
        right[r, s] = b[base + r, j]
        tp.barrier()
        for k in range(TILE):
            total += left[r, k] * right[k, s]
        tp.barrier()
    c[i, j] = total
