"""What has no gradient is refused at its line, with the way out, and only if the gradient needs it."""

import numpy as np
import pytest
from autodiff.judge import Case

import transpile
from transpile import autodiff

HEAD = """
@wp.func
def peek(y: wp.array[float], i: int):
    return y[i] * y[i]

@wp.func_grad(peek)
def adj_peek(y: wp.array[float], i: int, g: float):
    wp.adjoint[y][i] += 2.0 * y[i] * g

@wp.func
def flip(x: float):
    return wp.cast(wp.cast(x, wp.uint32) ^ wp.uint32(0x80000000), float)

@tp.kernel(block_dim=4)
def k(x: wp.array[float], y: wp.array[float], rows: wp.array2d[float], count: wp.array[int], n: int):
    i = wp.tid()
    t = tp.thread_id()
    s = tp.shared(4, float)
    """
# The body, the text of the line that is named, and the reason.
REFUSED = [
    (
        "for j in range(n):|  rows[i, j] = x[j]|for j in range(n):|  y[i] *= rows[i, j]",
        "y[i] *=",
        "stored, then loaded",
    ),
    ("for j in range(2, n):|  rows[i, j] *= rows[i, j - 2]", "rows[i, j] *=", "stored, then loaded"),
    ("for k in range(n):|  for j in range(n):|    rows[i, j] *= x[k]", "rows[i, j] *=", "stored, then loaded"),
    ("y[i] = x[i]|tp.barrier()|x[i] = wp.sin(y[i - t])", "wp.sin", "stored, then loaded"),
    ("y[i] = x[i]|tp.barrier()|if t < 3:|  x[i] = wp.sin(y[i + 1])", "wp.sin", "stored, then loaded"),
    ("count[i + 1] = i|tp.barrier()|if t > 0:|  y[i] = x[count[i]]", "x[count[i]]", "stored, then loaded"),
    ("at = wp.atomic_add(count, 0, 1)|y[at] = x[i]", "atomic_add", "atomic result"),
    ("rows[i, 0] = wp.atomic_add(y, 0, x[i])", "atomic_add", "atomic result"),
    ("rows[i, 0] = x[i] * wp.atomic_add(s, 0, 1.0)", "atomic_add", "atomic result"),
    ("wp.atomic_min(y, 0, x[i] * x[0] - x[1])", "atomic_min", "atomic min or max"),
    ("wp.atomic_min(y, 0, x[i])|wp.atomic_add(y, 1, x[i])", "atomic_min", "atomic min or max"),
    ("wp.atomic_cas(y, 0, 0.0, x[i])", "atomic_cas", "atomic min or max"),
    ("s[t] = 0.0|tp.barrier()|wp.atomic_max(s, 0, x[i])|tp.barrier()|y[i] = s[0]", "atomic_max", "atomic min or max"),
    ("s[t] = x[i]|for j in range(n):|  s[t] = s[t] * x[j]|y[i] = s[t]", "for j", "shared memory"),
    ("y[i] = flip(x[i])", "wp.cast", "bit cast"),
    ("y[i] = float(wp.cast(x[i], int))", "wp.cast", "bit cast"),
    ("y[i] = x[i]|x[i] = peek(y, i)", "peek(y, i)", "func_grad"),
]
# The same constructs, where no gradient depends on them.
ACCEPTED = [
    "for j in range(n):|  rows[i, j] = x[j]|for j in range(n):|  y[i] += 3.0 * rows[i, j]",
    "at = wp.atomic_add(count, 0, 1)|count[at + 1] = i|y[i] = x[i] * x[i]",
    "rows[i, 0] = x[i]|tp.barrier()|y[i] = wp.sin(rows[i - t, 1])",
    "count[i] = wp.cast(x[i], int)|y[i] = x[i] * flip(float(n))",
    "y[i] = -x[i] if wp.cast(x[i], int) < 0 else x[i] * x[i]",
]


def kernel(load, body):
    return load(HEAD + body.replace("|", "\n    ") + "\n")["k"]


def arguments():
    rng = np.random.default_rng(0)
    return *(rng.normal(size=shape).astype(np.float32) for shape in (8, 8, (8, 8))), np.zeros(9, np.int32), 5


@pytest.mark.parametrize(("body", "line", "reason"), REFUSED)
def test_refused(load, body, line, reason):
    forward = kernel(load, body).ir
    with pytest.raises(transpile.CompileError) as raised:
        autodiff.adjoint(forward)
    diagnostic = raised.value.diagnostic
    assert line in diagnostic.span.text and diagnostic.reason == f"gradient: {reason}" and diagnostic.help


@pytest.mark.parametrize("body", ACCEPTED)
def test_accepted(load, body):
    Case(kernel(load, body), 8, arguments()).assert_right()


def test_an_index_that_wraps_around_fails_the_launch(load, backend):
    """From -2 up to 7, the loop comes to two elements twice, and no slot remembers the first time."""
    k = kernel(load, "for j in range(n, 8):|  rows[i, j] *= rows[i, j]")
    x, y, rows, count, _ = arguments()
    with transpile.Tape() as tape:
        k.launch(8, x, y, rows, count, -2, backend=backend)
    with pytest.raises(transpile.KernelError, match=r"(?s)no negative index into 'rows'.*rows\[i, j\] \*="):
        tape.backward(rows, 1.0)
    Case(k, 8, arguments()).assert_right()
