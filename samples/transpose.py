"""A transpose whose reads and writes both run along rows. Launch with the shape of `a`, rounded up to TILE."""

import transpile.lang as tp

TILE = 16


@tp.kernel(block_dim=(TILE, TILE))
def transpose(a: tp.array2d[float], result: tp.array2d[float]):
    i, j = tp.tid()
    r, c = tp.thread_id()
    tile_row, tile_column = tp.block_id()
    # The extra column spreads each column of the tile over the memory banks.
    tile = tp.shared((TILE, TILE + 1), float)
    if i < a.shape[0] and j < a.shape[1]:
        tile[r, c] = a[i, j]
    tp.barrier()
    row = tile_column * TILE + r
    column = tile_row * TILE + c
    if row < a.shape[1] and column < a.shape[0]:
        result[row, column] = tile[c, r]
