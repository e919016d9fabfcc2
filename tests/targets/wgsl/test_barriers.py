"""Every barrier is one that Tint accepts, or is refused at its line."""

import textwrap

import numpy as np
import pytest

import transpile
from transpile.targets import Options, get_target

HEAD = """
@wp.func
def rotate(s: wp.array[int], value: int):
    s[tp.thread_id()] = value
    tp.barrier()
    value = s[(tp.thread_id() + 1) % 8]
    tp.barrier()
    return value + tp.block_id()

@wp.func
def rotate_often(s: wp.array[int], value: int, times: int):
    for j in range(times):
        value = rotate(s, value)
    return value

@wp.func
def first(a: wp.array[int]):
    return a[0]

@tp.kernel(block_dim=8)
def k(n: int, counts: wp.array[int], out: wp.array[int]):
    t = tp.thread_id()
    b = tp.block_id()
    s = tp.shared(8, int)
    v = wp.tid()
"""
FIRST_LINE = 27
PROVEN = {
    "parameter": "for j in range(n):|    v = rotate(s, v)",
    "extent": "v = rotate_often(s, v, counts.shape[0])",
    "block": "if b == 1:|    return|v = rotate_often(s, v, b)",
    "reassigned": "c = t|out[v] = c|c = n|while c > 0:|    v = rotate(s, v)|    c -= 1",
    "return_after": "v = rotate(s, v)|if t > 3:|    return",
    "inner_break": "for j in range(9):|    if j == t:|        break|    v += 1|v = rotate(s, v)",
    "varying_elif": "if n < 0:|    return|elif t == 0:|    v = 9|v = rotate(s, v)",
    "local_array": "c = wp.zeros(2, dtype=int)|c[b % 2] = n|v = rotate_often(s, v, c[0])",
    "continue": "for j in range(n):|    v = rotate(s, v)|    if t < j:|        continue|    v += 3",
}
BROADCAST = {
    "loaded_bounds": "for j in range(counts[b] - 1, counts[0]):|    v = rotate(s, v)",
    "loaded_argument": "v = rotate_often(s, v, counts[b])",
    "loaded_step": "for j in range(0, 5, counts[b] + 1):|    v = rotate(s, v)",
    "loaded_exit": "if counts[b] == 0:|    return|v = rotate(s, v)",
    "loaded_elif": "if counts[b] == 0:|    v = 0|elif counts[b] == 3:|    v = rotate(s, v)",
    "passed_array": "c = wp.zeros(2, dtype=int)|c[b % 2] = n|v = rotate_often(s, v, first(c) + c[1])",
    "array_in_a_choice": "c = wp.zeros(2, dtype=int)|c[0] = n|v = rotate_often(s, v, c[0] if b > 0 else c[1])",
    "converges": "while tp.block_max(v) > 4:|    v = v / 2",
    "shared_break": "while True:|    v = rotate(s, v) + 1|    c = s[0]|    tp.barrier()|    if c > 9:|        break",
}
# With the barrier's line and the condition's, counted from the first.
REFUSED = {
    "thread": ("if t < 4:|    tp.barrier()", 1, 0),
    "early_return": ("if v >= n:|    return|tp.barrier()", 2, 0),
    "helper": ("if counts[v] > 0:|    v = rotate(s, v)", 1, 0),
    "later_break": ("for j in range(n):|    tp.barrier()|    if j == t:|        break", 1, 2),
    "carried": ("c = n|while c > 0:|    tp.barrier()|    c -= t", 2, 1),
    "through_a_flag": ("c = 0|if t == 0:|    c = 1|if c == 1:|    tp.barrier()", 4, 3),
    "local_array": ("c = wp.zeros(2, dtype=int)|c[t % 2] = n|if c[0] > 0:|    tp.barrier()", 3, 2),
    "atomic": ("if wp.atomic_add(counts, 0, 1) < 4:|    tp.barrier()", 1, 0),
}


def kernel_with(load, body):
    return load(HEAD + textwrap.indent(body.replace("|", "\n") + "\nout[wp.tid()] = v\n", "    "))["k"]


@pytest.mark.parametrize("name", [*PROVEN, *BROADCAST])
def test_uniform_barriers(load, agree, emit, name):
    kernel = kernel_with(load, (PROVEN | BROADCAST)[name])
    assert ("workgroupUniformLoad" in emit(kernel)[0]) == (name in BROADCAST)
    agree(kernel, 24, 3, np.array([3, 0, 2], np.int32), np.zeros(24, np.int32))


@pytest.mark.parametrize("name", REFUSED)
def test_divergent_barriers(load, name):
    body, barrier, condition = REFUSED[name]
    kernel = kernel_with(load, body)
    with pytest.raises(transpile.CompileError, match="all threads of the block") as caught:
        get_target("wgsl").check(kernel.ir, Options())
    diagnostic = caught.value.diagnostic
    assert (diagnostic.span.line, diagnostic.notes[0][0].line) == (FIRST_LINE + barrier, FIRST_LINE + condition)


def test_buffers_are_ordered_only_where_it_matters(load, agree, emit):
    assert "storageBarrier" not in emit(kernel_with(load, "v = rotate(s, v)"))[0]
    kernel = kernel_with(load, "out[v] = t|tp.barrier()|v = out[v ^ 1]|tp.barrier()")
    assert "storageBarrier" in emit(kernel)[0]
    agree(kernel, 16, 0, None, np.zeros(16, np.int32))


def test_shared_arrays_of_any_type(load, agree):
    source = """
    @wp.struct
    class Item:
        tag: wp.int8
        big: wp.int64
        v: wp.vec3
        flag: bool

    @tp.kernel(block_dim=(2, 2, 4))
    def k(out: wp.array3d[float]):
        i, j, m = wp.tid()
        r, s, t = tp.thread_id()
        items = tp.shared((2, 2, 4), Item)
        halves = tp.shared(4, wp.float16)
        vectors = tp.shared((2, 2), wp.vec4)
        totals = tp.shared(2, float)
        item = Item()
        item.tag = wp.int8(100 * m)
        item.big = wp.int64(j) << wp.int64(33)
        item.v = wp.vec3(float(i))
        item.flag = t > 1
        items[r, s, t] = item
        halves[t] = wp.float16(t)
        vectors[r, s][t] = float(m)
        totals[r] = 0.0
        tp.barrier()
        totals[s] += float(m)
        tp.barrier()
        item = items[1 - r, 1 - s, 3 - t]
        seen = float(item.tag) + float(item.big >> wp.int64(30)) + item.v[1] + wp.where(item.flag, 0.5, 0.0)
        out[i, j, m] = seen + float(halves[3 - t]) + vectors[s, r][3 - t] + totals[r]
    """
    agree(load(source)["k"], (4, 6, 8), np.zeros((4, 6, 8), np.float32))


SHARED = """
@tp.kernel(block_dim=64)
def k(x: wp.array[{type}]):
    s = tp.shared({length}, {type})
    t = tp.thread_id()
    s[{length} - 1 - t] = x[t]
    tp.barrier()
    x[t] = s[{length} - 64 + t]
"""


@pytest.mark.parametrize(
    ("type", "length", "x"),
    [("wp.uint8", 16384, np.arange(64, dtype="u1")), ("wp.vec3", 1365, np.arange(192, dtype="f4").reshape(64, 3))],
)
def test_shared_memory_that_fits_only_in_the_layout_of_c(load, agree, type, length, x):
    assert (agree(load(SHARED.format(type=type, length=length))["k"], 64, x)["x"] == x[::-1]).all()
    with pytest.raises(transpile.CompileError, match=r":5:.*needs 16,400 bytes of shared memory.*promises 16,384"):
        load(SHARED.format(type=type, length=length + 1))["k"].source("wgsl")


@pytest.mark.parametrize(("block", "message"), [("(32, 16)", "512 threads.*256"), ("(128, 1, 2)", "128 threads.*64")])
def test_block_limits(load, block, message):
    with pytest.raises(transpile.CompileError, match=message):
        load(f"@tp.kernel(block_dim={block})\ndef k():\n    tp.barrier()\n")["k"].source("wgsl")
