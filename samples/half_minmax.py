"""The two kinds of minimum and maximum, on halves: one skips a NaN, and the other spreads it."""

import transpile.lang as tp


@tp.kernel
def bounds(a: tp.array[tp.float16], b: tp.array[tp.float16], low: tp.array[tp.float16], high: tp.array[tp.float16]):
    """A NaN stands for a missing reading, so the other one is used."""
    i = tp.tid()
    low[i] = tp.min(a[i], b[i])
    high[i] = tp.max(a[i], b[i])


@tp.kernel
def strict_bounds(
    a: tp.array[tp.float16], b: tp.array[tp.float16], low: tp.array[tp.float16], high: tp.array[tp.float16]
):
    """A NaN stands for a failure, which must not be hidden."""
    i = tp.tid()
    low[i] = tp.min_nan(a[i], b[i])
    high[i] = tp.max_nan(a[i], b[i])
