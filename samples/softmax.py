"""Softmax along each row, in half precision with single-precision sums. Launch with BLOCK threads for each row."""

import transpile.lang as tp

BLOCK = 128


@tp.kernel(block_dim=BLOCK)
def softmax(x: tp.array2d[tp.float16], y: tp.array2d[tp.float16]):
    row = tp.block_id()
    t = tp.thread_id()
    width = x.shape[1]
    # Subtracting the row's largest value keeps exp from overflowing.
    largest = -tp.inf
    for j in range(t, width, BLOCK):
        largest = tp.max(largest, float(x[row, j]))
    largest = tp.block_max(largest)
    total = 0.0
    for j in range(t, width, BLOCK):
        total += tp.exp(float(x[row, j]) - largest)
    scale = 1.0 / tp.block_sum(total)
    for j in range(t, width, BLOCK):
        y[row, j] = tp.float16(tp.exp(float(x[row, j]) - largest) * scale)
