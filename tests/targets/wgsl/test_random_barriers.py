"""Random control flow around barriers. What is not refused must pass Tint, and agree with the interpreter.

For a longer run: BARRIER_PROGRAMS=1000 pytest tests/targets/wgsl/test_random_barriers.py
"""

import os
import random

import numpy as np

import transpile

PROGRAMS = int(os.environ.get("BARRIER_PROGRAMS", "40"))
HEAD = """
@wp.func
def pick(a: int, b: int):
    if a > 1:
        return b
    return 1

@wp.func
def swap(s: wp.array[int], v: int, skip: int):
    if skip > 2:
        return v
    s[tp.thread_id()] = v
    tp.barrier()
    v = s[tp.thread_id() ^ 1]
    tp.barrier()
    return v

@tp.kernel(block_dim=4)
def k(n: int, counts: wp.array[int], out: wp.array[int]):
    s = tp.shared(4, int)
    local = wp.zeros(2, dtype=int)
    v = wp.tid()
    a = n
    b = 0
    out[wp.tid()] = -1
"""
VALUES = ["n", "a", "b", "2", "tp.block_id()", "counts[tp.block_id()]", "counts[a & 1]", "local[b & 1]"] * 3
VALUES += ["pick(a, b)", "pick(n, a)", "(a if b > 0 else counts[0])", "tp.thread_id()", "v", "pick(v, 2)"]


def block(rng, depth, in_loop):
    lines = []
    for _ in range(rng.randint(1, 3)):
        x, y = rng.choices(VALUES, k=2)
        kind = rng.choice(["assign", "assign", "swap", *["if", "if", "for", "while"] * (depth < 3)])
        if kind == "assign":
            lines += [f"{rng.choice(['a', 'b', 'v', f'local[{y} & 1]'])} = ({x} + {y}) & 3"]
        elif kind == "swap":
            lines += [f"v += swap(s, v, {rng.choice(['0', x])})", "out[wp.tid()] = v"]
        elif kind == "if":
            for opening in [f"if {x} > 1:", f"elif {y} == 1:", "else:"][: rng.randint(1, 3)]:
                jump = rng.choice([[], [], ["return"], *[["break"], ["continue"]] * in_loop])
                lines += [opening, *(f"    {line}" for line in block(rng, depth + 1, in_loop) + jump)]
        else:
            counter = f"j{depth}"
            opening = [f"{counter} = 0", f"while {counter} < {x} & 3:", f"    {counter} += 1"]
            lines += opening if kind == "while" else [f"for {counter} in range({x} & 3):"]
            lines += [f"    {line}" for line in block(rng, depth + 1, True)]
    return lines


def test_random_control_flow(load, agree, needs_tint):
    taken = 0
    for seed in range(PROGRAMS):
        lines = [*block(random.Random(seed), 0, False), "out[wp.tid()] = swap(s, v + a + b, 0)"]
        kernel = load(HEAD + "".join(f"    {line}\n" for line in lines))["k"]
        try:
            kernel.source("wgsl")
        except transpile.CompileError as error:
            assert error.diagnostic.reason == "divergent barrier"
            continue
        # The interpreter also raises if a barrier that was accepted diverges.
        agree(kernel, 12, 2, np.array([3, 0, 2], np.int32), np.full(12, -9, np.int32))
        taken += 1
    assert PROGRAMS / 2 < taken < PROGRAMS
