"""The tolerance that comes from a kernel: NumPy stands in for a backend, with and without a planted error."""

import numpy as np
import pytest

from transpile.verify import Verdict, VerificationError

KERNELS = """
@wp.kernel
def rotate(p: wp.array[wp.vec2], c: float, s: float):
    i = wp.tid()
    for trip in range(100):
        p[i] = wp.vec2(c * p[i].x - s * p[i].y, s * p[i].x + c * p[i].y)

@wp.kernel
def cancel(x: wp.array[float], y: wp.array[float]):
    i = wp.tid()
    y[i] = x[i] * x[i] - x[i] * x[i]

@wp.kernel
def narrow(x: wp.array[float], y: wp.array[wp.float16]):
    i = wp.tid()
    y[i] = wp.float16(x[i])

@wp.kernel
def total(x: wp.array[float], sum: wp.array[float]):
    sum[0] += x[wp.tid()]

@wp.kernel
def compact(x: wp.array[float], count: wp.array[int], kept: wp.array[float]):
    i = wp.tid()
    if x[i] > 0.5:
        kept[wp.atomic_add(count, 0, 1)] = x[i]

@wp.kernel
def first_few(count: wp.array[int], kept: wp.array[int], same: wp.array[int]):
    slot = wp.atomic_add(count, 0, 1)
    if slot < len(kept):
        kept[slot] = wp.where(wp.tid() == 777, 1000, wp.tid() % 8)
    same[0] = 1

@wp.kernel
def tie(x: wp.array[float], y: wp.array[int]):
    i = wp.tid()
    y[i] = 1 if x[i] * x[i] > 2.0 else 0

@wp.kernel
def chaos(x: wp.array[float]):
    i = wp.tid()
    for trip in range(80):
        x[i] = 3.9 * x[i] * (1.0 - x[i])
"""


@pytest.fixture
def x():
    return np.random.default_rng(0).random(200, np.float32)


@pytest.fixture
def against(batch):
    """The row that compares the interpreter with a function."""

    def against(name, dim, *args, reference, **options):
        try:
            return batch.module[name].verify(dim, *args, reference=reference, backends=[], **options)[-1]
        except VerificationError as error:
            return error.results[-1]

    return against


@pytest.mark.parametrize(("error", "status"), [(0, Verdict.PASS), (1e-4, Verdict.FAIL)])
def test_a_small_error_shows_after_a_hundred_rotations(against, x, error, status):
    def exact(p, c, s):
        return (p.astype(float) @ np.linalg.matrix_power(np.array([[c, s], [-s, c]], float), 100)) * (1 + error)

    assert against("rotate", 100, x.reshape(100, 2), 0.8, 0.6, reference=exact).status == status


def test_fusing_a_multiply_and_an_add_is_no_mismatch(against, x):
    row = against("cancel", 200, x, x * 0, reference=lambda x, y: x.astype(float) ** 2 - x * x)
    assert row.status != Verdict.FAIL and sum(row.errors[1:]) > 100
    assert against("cancel", 200, x, x * 0, reference=lambda x, y: x * x * 1e-5).status == Verdict.FAIL


def test_sums_may_come_in_any_order_but_lose_nothing(against, x):
    start = np.zeros(1, np.float32)
    assert against("total", 200, x, start, reference=lambda x, sum: np.sort(x).cumsum()[-1]).status == Verdict.PASS
    assert against("total", 200, x, start, reference=lambda x, sum: x[x > x.min()].sum()).status == Verdict.FAIL


@pytest.mark.parametrize("loses_one", [False, True])
def test_slots_from_an_atomic_counter_may_come_in_any_order(against, x, loses_one):
    def backwards(x, count, kept):
        count[0] = (x > 0.5).sum()
        kept[: count[0]] = x[x > 0.5][::-1]
        kept[0] = kept[int(loses_one)]

    row = against("compact", 200, x, np.zeros(1, np.int32), x * 0, reference=backwards)
    assert row.status == (Verdict.FAIL if loses_one else Verdict.PASS)
    assert loses_one or "order of atomics" in row.notes[0]


@pytest.mark.parametrize(("other", "status"), [(1, Verdict.INCONCLUSIVE), (2, Verdict.FAIL)])
def test_an_order_that_no_run_tried_is_no_failure(against, other, status):
    def thread_777_is_early(count, kept, same):
        count[0], kept[:], same[0] = 5000, (1000, 0), other

    arrays = (np.zeros(size, np.int32) for size in (1, 2, 1))
    row = against("first_few", 5000, *arrays, reference=thread_777_is_early)
    assert row.status == status
    assert status != Verdict.FAIL or row.mismatch["parameter"] == "same"


def test_a_branch_at_a_near_tie_is_reported_and_one_far_from_it_fails(against, x):
    x[7], y = np.sqrt(2), np.zeros(200, np.int32)
    row = against("tie", 200, x, y, reference=lambda x, y: np.arange(200) == 7)
    assert (row.status, row.notes) == (
        Verdict.PASS,
        ["rounding or order alone decides 1 of the 200 values stored in y"],
    )
    assert against("tie", 200, x, y, reference=lambda x, y: np.arange(200) == 8).status == Verdict.FAIL


def test_a_chaotic_result_is_inconclusive(against, x):
    def in_double(x):
        x = x.astype(float)
        for _ in range(80):
            x = 3.9 * x * (1 - x)
        return x

    row = against("chaos", 200, x, reference=in_double)
    assert row.status == Verdict.INCONCLUSIVE and "rounding" in row.message


def test_a_mismatch_explains_itself(against):
    x, y = np.array([1, 2, 3, 70000], np.float32), np.zeros(4, np.float16)
    row = against("narrow", 4, x, y, reference=lambda x, y: [1, 2.5, 3.5, np.inf])
    facts = {"parameter": "y", "index": [1], "expected": "2.0", "actual": "2.5", "expected_bits": "0x4000"}
    facts |= {"actual_bits": "0x4100", "ulps": 256, "differing": 2, "elements": 4, "line": 17}
    assert facts.items() <= row.mismatch.items()
    for words in (
        "kernels.py:17",
        "y[1] is 2.5 (0x4100)",
        "256 ULP",
        "2 of the 4",
        "thread 1",
        "float16(70000.0), which is inf",
    ):
        assert words in row.explanation()


def test_the_users_tolerance_replaces_the_kernels(against, x):
    def statuses(**options):
        return against("narrow", 200, x, np.zeros(200, np.float16), reference=lambda x, y: x * 1.01, **options).status

    assert [statuses(), statuses(rtol=0.02), statuses(rtol=0.005), statuses(atol=0.02)] == [
        "fail",
        "pass",
        "fail",
        "pass",
    ]


def test_a_reference_must_return_what_the_kernel_writes(batch, x):
    kernel = batch.module["cancel"]
    for reference, words in [
        (lambda x, y: (x, y), "writes 1: y"),
        (lambda x, y: x[:5], "shape"),
        (lambda x, y: {"x": x}, "'x'"),
    ]:
        with pytest.raises(ValueError, match=words):
            kernel.verify(200, x, x * 0, reference=reference, backends=[])
