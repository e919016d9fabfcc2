"""Every atomic on every type, with many threads on each element."""

import functools
import operator

import ml_dtypes
import numpy as np
import pytest
from cfamily_support import runners, vendor_compile

INTEGERS = [f"{sign}int{bits}" for bits in (16, 32, 64) for sign in ("", "u")]
FLOATS = ["float16", "bfloat16", "float32", "float64"]
DTYPES = {name: np.dtype(getattr(ml_dtypes, name, name)) for name in INTEGERS + FLOATS}
TEMPLATE = """
@wp.kernel
def arithmetic_{T}(x: wp.array[wp.{T}], out: wp.array2d[wp.{T}], olds: wp.array[wp.{T}]):
    i = wp.tid()
    wp.atomic_add(out, 0, i % 3, x[i])
    wp.atomic_sub(out, 1, i % 3, x[i])
    wp.atomic_min(out, 2, i % 3, x[i])
    wp.atomic_max(out, 3, i % 3, x[i])
    olds[i] = wp.atomic_exch(out, 4, i % 3, x[i])

@wp.kernel
def swap_{T}(cells: wp.array[wp.{T}], expected: wp.{T}, x: wp.array[wp.{T}], olds: wp.array[wp.{T}]):
    i = wp.tid()
    olds[i] = wp.atomic_cas(cells, i % 3, expected, x[i])
"""
BITWISE = """
@wp.kernel
def bitwise_{T}(x: wp.array[wp.{T}], out: wp.array2d[wp.{T}]):
    i = wp.tid()
    wp.atomic_and(out, 0, i % 3, ~x[i])
    wp.atomic_or(out, 1, i % 3, x[i])
    wp.atomic_xor(out, 2, i % 3, x[i])
"""
KERNELS = "".join([*(TEMPLATE.format(T=name) for name in DTYPES), *(BITWISE.format(T=name) for name in INTEGERS)])
THREADS = 3 * 4000

launch = runners("cuda-cpu-ubsan", "hip-cpu")


def operands(dtype):
    rng = np.random.default_rng(0)
    if dtype.name in INTEGERS:
        return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, THREADS, dtype, endpoint=True)
    # So few are not zero that every partial sum is exact, even in bfloat16.
    return (rng.integers(-2, 3, THREADS) * (rng.random(THREADS) < 0.02)).astype(dtype)


@pytest.mark.parametrize("name", DTYPES)
def test_no_update_is_lost(launch, name):
    dtype = DTYPES[name]
    x, out, olds = operands(dtype), np.ones((5, 3), dtype), np.zeros(THREADS, dtype)
    launch(f"arithmetic_{name}", THREADS, x, out, olds)
    columns, ones = x.reshape(-1, 3), np.ones(3, dtype)
    total = columns.sum(0, dtype=dtype)
    wanted = [ones + total, ones - total, np.minimum(ones, columns.min(0)), np.maximum(ones, columns.max(0))]
    assert out[:4].tolist() == [row.tolist() for row in wanted]
    # Each value that was ever in a cell was either handed to one thread, or is still there.
    assert sorted([*olds.tolist(), *out[4].tolist()]) == sorted([*x.tolist(), 1, 1, 1])


@pytest.mark.parametrize("name", DTYPES)
def test_one_thread_wins_each_swap(launch, name):
    dtype = DTYPES[name]
    cells, x = np.array([7, 5, 7], dtype), (np.arange(THREADS) % 100 + 10).astype(dtype)
    olds = np.zeros(THREADS, dtype)
    launch(f"swap_{name}", THREADS, cells, 7, x, olds)
    winners = np.flatnonzero(olds == 7)
    assert sorted(winners % 3) == [0, 2] and cells[1] == 5
    assert cells[winners % 3].tolist() == x[winners].tolist()


@pytest.mark.parametrize("name", INTEGERS)
def test_bitwise(launch, name):
    dtype = DTYPES[name]
    x = np.zeros(THREADS, dtype)
    x[::997] = operands(dtype)[::997] & operands(dtype)[1::997]
    out = np.zeros((3, 3), dtype)
    out[0] = ~out[0]
    launch(f"bitwise_{name}", THREADS, x, out)
    either, odd = (functools.reduce(op, x.reshape(-1, 3)) for op in (operator.or_, operator.xor))
    assert out.tolist() == [(~either).tolist(), either.tolist(), odd.tolist()]


@pytest.mark.parametrize("name", FLOATS)
def test_float_extremes_ignore_nan_and_order_zeros(launch, name):
    dtype = DTYPES[name]
    x = np.array([np.nan, -3, -0.0, np.nan, -2, 0.0], dtype)
    out = np.tile(np.array([1, np.nan, np.nan], dtype), (5, 1))
    launch(f"arithmetic_{name}", 6, x, out, np.zeros(6, dtype))
    assert out[2:4].tobytes() == np.array([[1, -3, -0.0], [1, -2, 0.0]], dtype).tobytes()


@pytest.mark.parametrize(("target", "arch"), [("cuda", "sm_75"), ("hip", "gfx942")])
def test_the_vendors_compile_them(batch, target, arch):
    assert set(batch.module) <= set(vendor_compile(batch.module, target, arch).registers)
