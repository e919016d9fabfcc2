"""The sum of an array, two ways. Each block adds up its own part, and one of its threads adds that to the total.

Launch with the array's length rounded up to a multiple of BLOCK.
"""

import transpile.lang as tp

BLOCK = 256


@tp.kernel(block_dim=BLOCK)
def tree_sum(x: tp.array[float], total: tp.array[float]):
    """Folds shared memory in half until one value is left."""
    i = tp.tid()
    t = tp.thread_id()
    partial = tp.shared(BLOCK, float)
    partial[t] = x[i] if i < len(x) else 0.0
    active = BLOCK // 2
    while active > 0:
        tp.barrier()
        if t < active:
            partial[t] = partial[t] + partial[t + active]
        active = active // 2
    # Thread 0 wrote the last value itself, so it need not wait.
    if t == 0:
        total[0] += partial[0]


@tp.kernel(block_dim=BLOCK)
def builtin_sum(x: tp.array[float], total: tp.array[float]):
    """The same with `block_sum`, which uses shuffles on CUDA and HIP."""
    i = tp.tid()
    part = tp.block_sum(x[i] if i < len(x) else 0.0)
    if tp.thread_id() == 0:
        total[0] += part
