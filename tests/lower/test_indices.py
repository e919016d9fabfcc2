"""Which indices keep their negative-index fix-up."""

import numpy as np
import pytest

from transpile.ir.dump import dump
from transpile.ir.validate import validate
from transpile.lower.indices import wrap_indices

HEAD = """
@wp.func
def get(a: wp.array[int], j: int):
    return a[j]

@wp.func
def twice(j: int):
    return 2 * j

@wp.kernel
def k(a: wp.array[int], small: wp.array[wp.uint8], n: int, out: wp.array[int]):
    i = wp.tid()
"""
NEVER_NEGATIVE = {
    "tid": "out[i] = a[i]",
    "affine": "out[i] = a[3 * i + 2]",
    "counter": "for j in range(n):|    out[i] = a[i + j]",
    "countdown": "for j in range(n - 1, -1, -1):|    out[i] = a[j]",
    "while": "j = int(0)|while j < n:|    out[i] = a[j]|    j += 1",
    "halving": "j = int(64)|while j > 0:|    out[i] = a[i + j]|    j = j // 2",
    "guard": "if i > 0:|    out[i] = a[i - 1]",
    "early_return": "if i == 0 or n < 0:|    return|out[i] = a[i - 1] + a[n]",
    "short_circuit": "if n >= 0 and a[n] > 0:|    out[i] = 1",
    "conditional": "out[i] = a[i - 2] if i >= 2 else 0",
    "max": "out[i] = a[wp.max(n, 0)]",
    "mask": "out[i] = a[n & 7]",
    "remainder": "out[i] = a[(i + 1) % n]",
    "byte": "out[i] = a[int(small[i])]",
    "through_a_helper": "out[i] = get(a, i)",
    "from_a_helper": "out[i] = a[twice(i)]",
    "constant_from_the_end": "out[i] = a[-1]",
}
MAY_BE_NEGATIVE = {
    "parameter": "out[i] = a[n]",
    "loaded": "out[i] = a[a[i]]",
    "difference": "out[i] = a[i - 1]",
    "hash": "out[i] = a[(i * 73856093) % 7]",
    "hash_in_a_loop": "h = i|for j in range(n):|    h = h * 31 + j|out[i] = a[h % 7]",
    "one_arm": "j = i|if n > 0:|    j = -1|out[i] = a[j]",
    "later_trip": "j = int(0)|for m in range(n):|    out[i] = a[j]|    j -= 1",
    "chain_of_trips": "p = int(0)|q = int(0)|for m in range(n):|    out[i] = a[p]|    p = q|    q = -1",
    "after_break": "j = i|while True:|    j = -2|    if n > 0:|        break|    j = 1|out[i] = a[j]",
    "guard_outdated": "j = n|if j >= 0:|    j -= 1|    out[i] = a[j]",
    "guard_outdated_by_a_loop": "j = n|if j >= 0:|    for m in range(2):|        out[i] = a[j]|        j = -1",
    "either_guard": "if i > 0 or n > 0:|    out[i] = a[i - 1]",
    "unknown_step": "for j in range(3, -4, n):|    out[i] = a[j]",
    "through_a_helper": "out[i] = get(a, i) + get(a, n)",
    "unsigned": "out[i] = a[int(wp.uint32(n))]",
    "shifted_into_the_sign": "out[i] = a[i << 31 >> 31]",
}


def wrapped(load, body):
    kernel = wrap_indices(load(HEAD + "".join(f"    {line}\n" for line in body.split("|")))["k"].ir)
    validate(kernel)
    return dump(kernel)


@pytest.mark.parametrize("name", NEVER_NEGATIVE)
def test_fix_up_is_dropped(load, name):
    assert "wrap_index" not in wrapped(load, NEVER_NEGATIVE[name])


@pytest.mark.parametrize("name", MAY_BE_NEGATIVE)
def test_fix_up_is_kept(load, name):
    assert "wrap_index" in wrapped(load, MAY_BE_NEGATIVE[name])


def test_floor_division_is_plain_only_for_non_negative_operands(load):
    assert "floordiv" not in wrapped(load, "out[i] = i // 3")
    assert "floordiv" in wrapped(load, "out[i] = n // 3")


def test_negative_indices_of_every_kind(run):
    source = """
    @wp.func
    def last(row: wp.array[float], j: int):
        return row[j]

    @wp.kernel
    def k(a: wp.array2d[float], j: int, out: wp.array[float]):
        m = wp.mat22(1.0, 2.0, 3.0, 4.0)
        v = wp.vec3(5.0, 6.0, 7.0)
        v[j - 1] = 9.0
        out[0] = a[j, -2]
        out[1] = last(a[j - 1], j)
        out[2] = m[j, j - 1]
        out[j] = v[1] + v[j]
    """
    out = np.zeros(4, np.float32)
    run(source, 1, np.arange(12, dtype=np.float32).reshape(3, 4), -1, out)
    assert out.tolist() == [10, 7, 3, 16]
