"""Running totals within each block of an array. Launch with its length rounded up to a multiple of BLOCK."""

import transpile.lang as tp

BLOCK = 128


@tp.func
def scan(sums: tp.array[int], t: int):
    """Turns a block's values into their running totals. Each round doubles how far back a total reaches."""
    reach = 1
    while reach < BLOCK:
        tp.barrier()
        earlier = sums[t - reach] if t >= reach else 0
        # Every thread must have read before any writes.
        tp.barrier()
        sums[t] = sums[t] + earlier
        reach *= 2


@tp.kernel(block_dim=BLOCK)
def prefix_sum(x: tp.array[int], totals: tp.array[int], block_totals: tp.array[int]):
    """For the totals of the whole array, scan `block_totals` in turn, then launch `add_offsets`."""
    i = tp.tid()
    t = tp.thread_id()
    sums = tp.shared(BLOCK, int)
    sums[t] = x[i] if i < len(x) else 0
    scan(sums, t)
    if i < len(x):
        totals[i] = sums[t]
    if t == BLOCK - 1:
        block_totals[tp.block_id()] = sums[t]


@tp.kernel
def add_offsets(scanned_block_totals: tp.array[int], totals: tp.array[int]):
    i = tp.tid()
    if i >= BLOCK:
        totals[i] += scanned_block_totals[i // BLOCK - 1]
