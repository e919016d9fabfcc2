"""Layer normalisation of each row, in half precision. Launch with BLOCK threads for each row."""

import transpile.lang as tp

BLOCK = 128
EPSILON = 1e-5


@tp.kernel(block_dim=BLOCK)
def layer_norm(
    x: tp.array2d[tp.float16], gain: tp.array[tp.float16], bias: tp.array[tp.float16], y: tp.array2d[tp.float16]
):
    row = tp.block_id()
    t = tp.thread_id()
    width = x.shape[1]
    total = 0.0
    for j in range(t, width, BLOCK):
        total += float(x[row, j])
    mean = tp.block_sum(total) / float(width)
    # A second pass, since the mean of squares less the squared mean cancels badly.
    squares = 0.0
    for j in range(t, width, BLOCK):
        deviation = float(x[row, j]) - mean
        squares += deviation * deviation
    scale = 1.0 / tp.sqrt(tp.block_sum(squares) / float(width) + EPSILON)
    for j in range(t, width, BLOCK):
        y[row, j] = tp.float16((float(x[row, j]) - mean) * scale * float(gain[j]) + float(bias[j]))
