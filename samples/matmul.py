"""A matrix product in which each thread keeps a 4 by 4 patch of the result in registers.

A block of 16 by 16 threads makes a 64 by 64 tile. Launch with 16 threads for every 64 rows and columns of `c`.
"""

import transpile.lang as tp

SIDE = 16
PATCH = 4
TILE = SIDE * PATCH


@tp.func
def entry(matrix: tp.array2d[float], row: int, column: int):
    """Zero beyond the edges, so that any size works."""
    return matrix[row, column] if row < matrix.shape[0] and column < matrix.shape[1] else 0.0


@tp.kernel(block_dim=(SIDE, SIDE))
def matmul(a: tp.array2d[float], b: tp.array2d[float], c: tp.array2d[float]):
    y, x = tp.thread_id()
    tile_row, tile_column = tp.block_id()
    # A thread's rows and columns lie SIDE apart, so that neighbours touch neighbouring memory.
    row = tile_row * TILE + y
    column = tile_column * TILE + x
    left = tp.shared((TILE, SIDE), float)
    right = tp.shared((SIDE, TILE), float)
    patch = tp.mat44(0.0)
    for depth in range(0, a.shape[1], SIDE):
        for p in range(PATCH):
            left[y + p * SIDE, x] = entry(a, row + p * SIDE, depth + x)
            right[y, x + p * SIDE] = entry(b, depth + y, column + p * SIDE)
        tp.barrier()
        for k in range(SIDE):
            for p in range(PATCH):
                for q in range(PATCH):
                    patch[p, q] += left[y + p * SIDE, k] * right[k, x + q * SIDE]
        # The tiles are about to be overwritten.
        tp.barrier()
    for p in range(PATCH):
        for q in range(PATCH):
            if row + p * SIDE < c.shape[0] and column + q * SIDE < c.shape[1]:
                c[row + p * SIDE, column + q * SIDE] = patch[p, q]
