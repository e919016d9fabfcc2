"""Random programs in which a block's threads pass values through global and shared arrays, between barriers."""

import random

import numpy as np
from autodiff.judge import Case

import transpile

COUNT = 60
HEAD = """
@tp.kernel(block_dim=4)
def k{seed}(x: wp.array[float], y: wp.array[float], rows: wp.array2d[float], z: wp.array[float], n: int):
    i = wp.tid()
    t = tp.thread_id()
    first = tp.block_id() * 12
    s = tp.shared(8, float)
    s[t] = 0.5
    s[t + 4] = x[i]
    a = x[i]
    tp.barrier()
"""
# No two threads have one place at once, but a shift turns one thread's place into another's.
PLACES = ("y[first + t + {}]", "y[first + 2 * t + {}]", "rows[i, {}]", "rows[i + 3 - 2 * t, {}]", "s[t + {}]")
STATEMENTS = (
    "{0} = wp.sin(a) * x[0]",
    "{0} = {0} + a * a",
    "{0} = {0} * a",
    "{0} += a",
    "a = a * {0} + x[1]",
    "a += wp.sin({0})",
)


def program(seed):
    choose, lines = random.Random(seed).choice, []

    def statement():
        return choose(STATEMENTS).format(choose(PLACES).format(choose(range(3))))

    for _ in range(choose((2, 3, 4))):
        loop = f"for j in range({choose('2n')}):"
        lines += choose(
            [
                [statement(), "tp.barrier()"],
                [statement(), "a = wp.sin(tp.block_sum(a)) + a"],
                ["if t < 2:", f"  {statement()}", "tp.barrier()"],
                [loop, f"  {statement()}", "  tp.barrier()", f"  {statement()}", "  tp.barrier()"],
            ]
        )
    return HEAD.format(seed=seed) + "".join(f"    {line}\n" for line in (*lines, "z[i] = a * a"))


def test_each_gradient_is_right_or_refused(load):
    module, refused = load("".join(map(program, range(COUNT)))), 0
    for seed in range(COUNT):
        rng = np.random.default_rng(seed)
        arrays = [rng.uniform(-1, 1, shape).astype(np.float32) for shape in (8, 24, (8, 3), 8)]
        try:
            case = Case(module[f"k{seed}"], 8, (*arrays, 3))
        except transpile.CompileError as error:
            assert error.diagnostic.reason == "gradient: stored, then loaded"
            refused += 1
        else:
            case.assert_right()
    assert refused < COUNT / 2
