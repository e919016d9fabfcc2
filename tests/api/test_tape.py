"""The tape: chains of launches, views, copies, and what it cannot follow. Expected values are from paper."""

import gc
import runpy
import tracemalloc

import ml_dtypes
import numpy as np
import pytest
from support import SAMPLES

import transpile

KERNELS = """
@wp.struct
class Ball:
    size: float
    id: int
    at: wp.vec2

@wp.kernel
def product(a: wp.array[float], b: wp.array[float], out: wp.array[float]):
    i = wp.tid()
    out[i] = a[i] * b[i]

@wp.kernel
def double(a: wp.array[float]):
    a[wp.tid()] *= 2.0

@wp.kernel
def clear(a: wp.array[wp.uint32]):
    a[wp.tid()] = wp.uint32(0)

@wp.kernel
def reach(balls: wp.array[Ball], toward: wp.vec2, out: wp.array[float]):
    ball = balls[wp.tid()]
    out[0] += ball.size * wp.dot(ball.at, toward)

@wp.kernel
def weigh(ball: Ball, out: wp.array[float]):
    out[0] = ball.size * ball.at.y

@wp.kernel
def largest(a: wp.array[float], out: wp.array[float]):
    wp.atomic_max(out, 0, a[wp.tid()])

@wp.kernel
def narrow(a: wp.array[wp.bfloat16], scale: wp.array[wp.float16], out: wp.array[tp.float8_e4m3]):
    out[wp.tid()] = tp.float8_e4m3(float(a[wp.tid()]) * float(scale[0]))

@wp.kernel
def compact(a: wp.array[float], count: wp.array[int], packed: wp.array[float], squares: wp.array[float]):
    i = wp.tid()
    packed[wp.atomic_add(count, 0, 1)] = a[i]
    squares[i] = a[i] * a[i]
"""


@pytest.fixture
def k(batch):
    return batch.module


def f32(*values):
    return np.array(values, np.float32)


def test_in_place_chain(k, backend):
    """a becomes 2 a^2 b, and b the largest of that."""
    a, b = f32(2, 3), f32(5, 7)
    with transpile.Tape() as tape:
        k["product"].launch(2, a, a, a, backend=backend)
        k["product"].launch(2, a, b, a, backend=backend)
        k["double"].launch(2, a, backend=backend)
        k["largest"].launch(2, a, b, backend=backend)
    assert (a.tolist(), b.tolist()) == ([40, 126], [126, 7])
    tape.backward([a, b], [f32(1, 0), f32(10, 100)])
    assert (tape.grad(a).tolist(), tape.grad(b).tolist()) == ([40, 840], [8, 280])
    assert a.tolist() == [40, 126]


def test_each_backward_starts_from_zero(k):
    a, out = f32(2, 3), f32(0, 0)
    with transpile.Tape() as tape:
        k["product"].launch(2, a, a, out)
    for seed in (1, 3):
        tape.backward(out, seed)
        assert (tape.grad(a).tolist(), tape.grad(out).tolist()) == ([4 * seed, 6 * seed], [0, 0])


def test_views_of_one_array(k):
    steps, gain = np.zeros((2, 4), np.float32), f32(3)
    steps[:, 0] = 1, 2
    with transpile.Tape() as tape:
        for step in range(3):
            k["product"].launch(2, steps[:, step], np.broadcast_to(gain, 2), steps[::-1, step + 1])
    tape.backward(steps[:, 3], f32(1, 10))
    assert tape.grad(steps).tolist() == [[270, 0, 0, 0], [27, 0, 0, 0]]
    assert tape.grad(gain).tolist() == [27 * (2 + 10)]


def test_overlapping_inputs_in_another_byte_order(k):
    a, out = f32(2, 3, 5).astype(">f4"), f32(0, 0)
    with transpile.Tape() as tape:
        k["product"].launch(2, a[:-1], a[1:], out)
    tape.backward(out, 1)
    assert tape.grad(a).tolist() == [3, 7, 3]


def test_structs_and_values(k):
    balls = np.array([(7, (1, 2), 3)], [("id", "i4"), ("at", "f4", 2), ("size", "f4")])
    toward, out = np.array([10.0, 100.0]), f32(0)
    with transpile.Tape() as tape:
        k["reach"].launch(1, balls, toward, out)
    tape.backward(out, 1)
    found = tape.grad(balls)
    assert (found["size"].tolist(), found["at"].tolist(), found["id"].tolist()) == ([210], [[30, 300]], [0])
    assert (tape.grad(balls["size"]).tolist(), tape.grad(toward).tolist()) == ([210], [3, 6])


@pytest.mark.parametrize("dtype", [ml_dtypes.float8_e4m3fn, np.uint8])
def test_narrow_floats_add_up_in_float32(k, dtype):
    a, scale, out = np.ones(5000, ml_dtypes.bfloat16), np.float16([2]), np.zeros(5000, dtype)
    a[0] = 1000  # It saturates.
    with transpile.Tape() as tape:
        k["narrow"].launch(5000, a, scale, out)
    tape.backward(out, np.ones(5000))
    assert (tape.grad(scale).tolist(), tape.grad(a)[:2].tolist(), tape.grad(a).dtype) == ([4999], [0, 2], np.float32)


def test_copies_only_what_is_needed_and_overwritten(k):
    a, b, out = np.ones((3, 1 << 18), np.float32)

    def kept(*launches):
        tracemalloc.start()
        with transpile.Tape(wrt=[a]):
            for name, *args in launches:
                k[name].launch(len(a), *args)
            gc.collect()
            size = tracemalloc.get_traced_memory()[0]
        tracemalloc.stop()
        return size // a.nbytes

    kept(("product", a, b, out), ("double", out))  # It imports and compiles.
    assert kept(("product", a, b, out), ("double", out), ("double", a)) == 0
    assert kept(("product", a, b, out), ("product", a, b, out), ("double", b), ("double", b)) == 1


def test_a_launch_after_the_block_loses_nothing(k):
    a, out = f32(3), f32(0)
    with transpile.Tape() as tape:
        k["product"].launch(1, a, a, out)
    k["double"].launch(1, a)
    tape.backward(out, 1)
    assert tape.grad(a).tolist() == [6]


def test_a_needed_array_that_the_host_changed(k):
    a, out = f32(3), f32(0)
    with transpile.Tape() as tape:
        k["product"].launch(1, a, a, out)
    a += 1
    with pytest.raises(RuntimeError, match="needs 'a' as it was"):
        tape.backward(out, 1)


@pytest.mark.parametrize("change", [lambda k, a: a.fill(0), lambda k, a: k["clear"].launch(1, a.view(np.uint32))])
def test_a_change_between_launches(k, change):
    a, out = f32(3), f32(0)
    with transpile.Tape() as tape:
        k["product"].launch(1, a, a, out)
        change(k, out)
        k["double"].launch(1, out)
    with pytest.raises(RuntimeError, match="could not follow"):
        tape.backward(out, 1)


def test_a_change_before_an_array_is_passed_by_value(k):
    a, toward, out = f32(2, 3), f32(0, 0), f32(0)
    balls = np.array([(1, 0, (1, 1))], [("size", "f4"), ("id", "i4"), ("at", "f4", 2)])
    with transpile.Tape() as tape:
        k["product"].launch(2, a, a, toward)
        toward *= 2
        k["reach"].launch(1, balls, toward, out)
    with pytest.raises(RuntimeError, match="'toward' of reach, which was changed"):
        tape.backward(out, 1)


def test_a_value_that_is_read_from_an_array_which_the_launch_writes(k):
    """out[0] += size * dot(at, toward), with `toward` the first two of out."""
    balls, out = np.array([(2, 0, (3, 4))], [("size", "f4"), ("id", "i4"), ("at", "f4", 2)]), f32(1, 1)
    with transpile.Tape() as tape:
        k["reach"].launch(1, balls, out[:2], out)
    tape.backward(out, f32(1, 0))
    assert tape.grad(out).tolist() == [7, 8]


def test_one_struct_of_an_array_passed_by_value(k):
    balls, out = np.array([(2, 0, (3, 4))], [("size", "f4"), ("id", "i4"), ("at", "f4", 2)]), f32(0)
    with transpile.Tape() as tape:
        k["weigh"].launch(1, balls[0], out)
    tape.backward(out, 1)
    assert (tape.grad(balls)["size"].tolist(), tape.grad(balls)["at"].tolist()) == ([4], [[0, 2]])


def test_an_output_that_the_host_changed(k):
    a, out = f32(3), f32(0)
    with transpile.Tape() as tape:
        k["product"].launch(1, a, a, out)
    for _ in range(2):
        k["double"].launch(1, out)
    tape.backward(out, 1)
    assert tape.grad(a).tolist() == [6]
    out /= 2
    with pytest.raises(RuntimeError, match="an output, which was changed"):
        tape.backward(out, 1)


def test_a_launch_between_two_recordings_is_a_gap(k):
    a, out, tape = f32(3), f32(0), transpile.Tape()
    with tape:
        k["product"].launch(1, a, a, out)
    k["double"].launch(1, out)
    with tape:
        k["double"].launch(1, out)
    with pytest.raises(RuntimeError, match="could not follow"):
        tape.backward(out, 1)


def test_only_what_is_all_in_wrt_has_a_gradient(k):
    a, out = f32(2, 3, 4), f32(0)
    with transpile.Tape(wrt=[a[:1], a[1:2]]) as tape:
        k["product"].launch(1, a[:1], a[1:2], out)
    tape.backward(out, 1)
    assert tape.grad(a[:2]).tolist() == [3, 2]
    with pytest.raises(ValueError, match="a part of it"):
        tape.grad(a)


def test_a_refusal_counts_only_if_the_gradient_needs_it(k):
    a, packed, squares = f32(2, 3), f32(0, 0), f32(0, 0)
    with transpile.Tape() as tape:
        k["compact"].launch(2, a, np.zeros(1, np.int32), packed, squares)
    tape.backward(squares, 1)
    assert tape.grad(a).tolist() == [4, 6]
    with pytest.raises(transpile.CompileError, match="order in which threads ran"):
        tape.backward(packed, 1)


def test_misuse(k):
    a, b, out = f32(2, 3), f32(1, 1), f32(0, 0)
    with transpile.Tape(wrt=[a]) as tape:
        k["product"].launch(2, a, b, out)
    with pytest.raises(RuntimeError, match="call backward first"):
        tape.grad(a)
    with pytest.raises(ValueError, match=r"shape \(2,\), not \(3,\)"):
        tape.backward(out, np.ones(3))
    with pytest.raises(ValueError, match="one seed for each output"):
        tape.backward([out], [])
    with pytest.raises(ValueError, match="not a copy"):
        tape.backward(out.copy(), 1)
    with pytest.raises(TypeError, match="only floats"):
        tape.backward(np.zeros(2, np.int32), 1)
    tape.backward(out, 1)
    with pytest.raises(ValueError, match="wrt"):
        tape.grad(b)
    with pytest.raises(TypeError, match="NumPy arrays"):
        tape.grad([2, 3])


def test_the_fitting_sample_converges(backend):
    found, truth = runpy.run_path(str(SAMPLES / "fit.py"))["fit"](backend, count=8, rounds=24, report=lambda line: None)
    np.testing.assert_allclose(found, truth, atol=0.03)
