"""Python's loops and function-wide variables, in languages that have neither."""

import textwrap
import warnings

import numpy as np
import pytest

from transpile.ir.dump import dump
from transpile.lower.declare import declare
from transpile.lower.loops import simplify_loops
from transpile.lower.prune import prune
from transpile.lower.specialize import specialize_arrays

TOP, BOTTOM = 2**31 - 1, -(2**31)
KERNELS = """
@wp.kernel
def any_step(ranges: wp.array[wp.vec3i], out: wp.array[wp.vec2i]):
    i = wp.tid()
    j = int(-7)
    trips = int(0)
    for j in range(ranges[i][0], ranges[i][1], ranges[i][2]):
        trips += 1
    out[i] = wp.vec2i(trips, j)

@wp.kernel
def fixed_step(start: int, stop: int, out: wp.array[int]):
    for j in range(start, stop, 5):
        out[0] += 1
        out[1] = j

@wp.kernel
def meddling(n: int, out: wp.array[int]):
    for j in range(n):
        n = n - 1
        j = j * 10
        if j == 10:
            continue
        out[0] += j
    for m in range(out[0]):
        out[0] = 3
        for m in range(2):
            out[1] += 1
        out[2] += m

@wp.kernel
def carried(n: int, out: wp.array[int]):
    for j in range(n):
        if j % 3 == 0:
            kept = j
        out[j] = kept
"""


def test_ranges_of_any_step_match_python(batch, backend):
    ranges = [
        (0, 10, 3),
        (10, 0, -3),
        (5, 5, 1),
        (5, 0, 2),
        (TOP - 7, TOP, 5),
        (BOTTOM, TOP, TOP),
        (TOP, BOTTOM, BOTTOM),
    ]
    out = np.zeros((len(ranges), 2), np.int32)
    batch.launch("any_step", len(ranges), np.array(ranges, np.int32), out, backend=backend)
    assert out.tolist() == [[len(range(*r)), [-7, *range(*r)][-1]] for r in ranges]


def test_last_step_does_not_overflow(batch, backend):
    out = np.zeros(2, np.int32)
    batch.launch("fixed_step", 1, TOP - 7, TOP, out, backend=backend)
    assert out.tolist() == [2, TOP - 2]


def test_body_cannot_change_the_trips(batch, backend):
    out = np.zeros(3, np.int32)
    batch.launch("meddling", 1, 4, out, backend=backend)
    assert out.tolist() == [3, 100, 50]


def test_variable_first_assigned_in_a_loop_outlives_the_trip(batch, backend):
    out = np.ones(5, np.int32)
    with warnings.catch_warnings(action="error"):
        batch.launch("carried", 1, 5, out, backend=backend)
    assert out.tolist() == [0, 0, 0, 3, 3]


def body_of(kernel):
    return textwrap.dedent(dump(kernel).split("):\n", 1)[1])


def test_declarations_go_in_the_narrowest_block(load):
    source = """
    @wp.kernel
    def k(n: int, out: wp.array[int]):
        total = int(0)
        for j in range(n):
            square = j * j
            if j > 2:
                side = square
            else:
                side = j
            total += side
        out[0] = total
    """
    expected = """\
    var total = 0
    for j in range(0, n, 1):
        let square = mul(j, j)
        var side = 0
        if gt(j, 2):
            side = square
        else:
            side = j
        total = add(total, side)
    out[0] = total
    """
    assert body_of(declare(simplify_loops(load(source)["k"].ir))) == textwrap.dedent(expected)


def test_pruning_keeps_only_effects(load):
    source = """
    @wp.func
    def checked(j: int):
        assert j >= 0
        return j

    @wp.kernel
    def k(n: int, out: wp.array[int]):
        i = wp.tid()
        unused = checked(i) * 2
        for j in range(n):
            unused += j
        old = wp.atomic_add(out, 0, n)
    """
    assert body_of(prune(load(source)["k"].ir)) == "atomic_add(out[0], n)\n"


@pytest.mark.parametrize(("calls", "copies"), [("get(a, 0) + get(a, 1)", 1), ("get(a, 0) + get(grid[2], 1)", 2)])
def test_a_helper_is_copied_once_for_each_array(load, calls, copies):
    source = f"""
    @wp.func
    def get(row: wp.array[int], j: int):
        return row[j]

    @wp.kernel
    def k(a: wp.array[int], grid: wp.array2d[int], out: wp.array[int]):
        out[0] = {calls}
    """
    text = dump(specialize_arrays(load(source)["k"].ir))
    assert text.count("def get") == copies and "row[" not in text
