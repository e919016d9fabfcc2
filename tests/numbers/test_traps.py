"""What the vendors' compilers and drivers get wrong or reject when an operand is a constant, or is used twice."""

import numpy as np
import pytest
from scalar_cases import WAYS, launch

from transpile import Options

KERNELS = """
@tp.kernel
def float_constants(x: tp.array[float], out: tp.array[float]):
    out[0] = tp.inf
    out[1] = -tp.inf
    out[2] = tp.nan
    out[3] = 3.4028235e38
    out[4] = 1e-45
    out[5] = -0.0
    out[6] = float(3e38) * float(2.0)
    out[7] = x[0] / 0.0
    out[8] = x[0] / -0.0
    out[9] = 1.0 / tp.vec2(0.0, 1.0)[0]
    out[10] = tp.cast(tp.uint32(0x7FC00001), float)
    out[11] = tp.min(x[0], tp.nan)
    out[12] = tp.clamp(x[0], 5.0, 1.0)
    out[13] = tp.log(float(0.0))

@tp.kernel
def integer_constants(x: tp.array[int], out: tp.array[int]):
    out[0] = -2147483648
    out[1] = int(1) << 31
    out[2] = x[0] << 33
    count = 32
    out[3] = x[0] >> count
    out[4] = x[1] << 31
    out[5] = int(tp.uint32(0) - tp.uint32(1))
    out[6] = x[1] // 4
    out[7] = x[1] % 4
    out[8] = x[1] / -1
    out[9] = int(tp.int64(-9223372036854775808) >> 60)
    if x[0] == 0:
        out[0] = x[1] / tp.vec2i(0, 1)[0]

@tp.kernel
def half_constants(x: tp.array[tp.float16], out: tp.array[tp.float16]):
    out[0] = tp.float16(1e6)
    out[1] = tp.float16(tp.nan)
    out[2] = tp.float16(6e-8)
    out[3] = tp.float16(65504.0)
    out[4] = tp.float16(60000.0) + tp.float16(60000.0)
    out[5] = x[0] / 0.0

@tp.kernel
def nan_tests(x: tp.array[float], out: tp.array[bool]):
    nan = x[0]
    same = nan
    out[0] = nan != nan
    out[1] = nan != 1.0
    out[2] = not (nan == nan)
    out[3] = not (nan <= nan)
    out[4] = nan != same
    out[5] = not (nan < 1.0) and not (nan >= 1.0)
    out[6] = bool(nan)

@tp.kernel
def classes(x: tp.array[float], out: tp.array[int]):
    out[0] = int(tp.isinf(x[0]))
    out[1] = int(tp.isinf(tp.float16(x[0])))
    out[2] = int(tp.isnan(x[1]))
    out[3] = int(tp.isfinite(x[2]))

@tp.kernel
def half_only_in_passing(x: tp.float16, out: tp.array[bool]):
    out[0] = x < -x

@tp.kernel
def known_infinity(out: tp.array[tp.int64]):
    local = tp.zeros(shape=3, dtype=float)
    local[0] = -tp.inf
    for i in range(len(out)):
        out[i] = tp.int64(local[0])

@tp.kernel
def through_half(x: tp.array[float], out: tp.array[float]):
    i = tp.tid()
    out[i] = float(tp.float16(x[i]))

@tp.kernel
def every_step_rounds(x: tp.array[tp.float16], y: tp.array[tp.bfloat16]):
    x[0] = x[0] + x[1] + x[1]
    y[0] = y[0] + y[1] + y[1]

@tp.kernel
def small_powers(x: tp.array[float], out: tp.array2d[float]):
    i = tp.tid()
    v = x[i]
    out[0, i] = v**1.0
    out[1, i] = v**2.0
    out[2, i] = x[i] ** 2.0
    out[3, i] = v**3.0

@tp.kernel
def from_unsigned(x: tp.array[tp.uint32], out: tp.array[float]):
    out[0] = float(x[0])
    out[1] = float(x[0] >> 8)

@tp.kernel
def wide_matrix(m: tp.array[tp.types.matrix((2, 3), tp.int64)], row: int, column: int):
    copy = m[0]
    copy[row, column] = copy[column - 1, row] * 3
    m[1] = copy

@tp.kernel
def lean(a: float, v: tp.array[float], n: tp.array[int]):
    i = tp.tid()
    v[i] = tp.min(a * v[i] + tp.exp(a), 0.1)
    n[i] = int(a)
"""


def test_float_constants(batch, backend):
    out = np.full(14, 7, np.float32)
    batch.launch("float_constants", 1, np.float32([3]), out, backend=backend)
    inf, nan = np.inf, np.nan
    expected = np.float32([inf, -inf, nan, 3.4028235e38, 1e-45, -0.0, inf, inf, -inf, inf, nan, 3, 1, -inf])
    np.testing.assert_array_equal(out, expected)
    assert np.signbit(out[5])


def test_integer_constants(batch, backend):
    out = np.zeros(10, np.int32)
    batch.launch("integer_constants", 1, np.int32([5, -7]), out, backend=backend)
    assert out.tolist() == [-(2**31), -(2**31), 10, 5, -(2**31), -1, -2, -3, 7, -8]


@pytest.mark.parametrize("way", WAYS)
def test_half_constants(batch, way):
    out = np.zeros(6, np.float16)
    launch(batch, way, "half_constants", 1, np.float16([-3]), out)
    np.testing.assert_array_equal(out, [np.inf, np.nan, 2.0**-24, 65504, np.inf, -np.inf])


def test_nan_is_unequal_to_itself(batch, backend):
    out = np.zeros(7, bool)
    batch.launch("nan_tests", 1, np.float32([np.nan]), out, backend=backend)
    assert out.tolist() == [True] * 7


def test_a_half_whose_type_is_never_spelled(batch, backend):
    """WGSL needs `enable f16` all the same."""
    out = np.zeros(1, bool)
    batch.launch("half_only_in_passing", 1, -1.0, out, backend=backend)
    assert out[0]


def test_an_infinity_that_the_driver_can_see_saturates(batch, backend):
    """Through `abs`, Mesa made this 0."""
    out = np.ones(2, np.int64)
    batch.launch("known_infinity", 1, out, backend=backend)
    assert out.tolist() == [-(2**63)] * 2


def test_a_class_is_a_bool(batch, backend):
    """C's `isinf` may give -1."""
    out = np.zeros(4, np.int32)
    batch.launch("classes", 1, np.float32([-np.inf, -np.nan, -1]), out, backend=backend)
    assert out.tolist() == [1] * 4


@pytest.mark.parametrize("way", WAYS)
def test_a_round_trip_through_half_is_not_optimised_away(batch, way):
    out = np.zeros(4, np.float32)
    launch(batch, way, "through_half", 4, np.float32([2049, 2051, 1e-7, 1e6]), out)
    assert out.tolist() == [2048, 2052, 2.0**-23, np.inf]


@pytest.mark.parametrize("way", [way for way in WAYS if way != "wgsl"])
def test_every_step_rounds(batch, way):
    """But for WGSL's own half, which may keep more."""
    half, brain = np.float16([2048, 1]), np.uint16([0x4380, 0x3F80])
    launch(batch, way, "every_step_rounds", 1, half, brain)
    assert (half[0], brain[0]) == (2048, 0x4380)


def test_small_powers_are_products(batch, backend):
    x, out = np.float32([-3, 0, 1.5, -np.inf]), np.zeros((4, 4), np.float32)
    batch.launch("small_powers", 4, x, out, backend=backend)
    np.testing.assert_array_equal(out, [x, x * x, x * x, x * x * x])
    assert "pow(" not in batch.module["small_powers"].source("wgsl")


def test_a_large_unsigned_integer_is_not_left_to_the_driver(batch):
    """SwiftShader rounds 4294967167 twice, to 2^32. The tests of conversions show that only when they run there."""
    source = batch.module["from_unsigned"].source("wgsl")
    assert "tp_from_u32(x[0])" in source and "f32(x[0] >> 8u)" in source


def test_a_signed_remainder_is_not_left_to_the_driver(batch):
    """NVIDIA's Vulkan driver is reported to get `%` wrong for negative operands."""
    code = [line.partition("//")[0] for line in batch.module["integer_constants"].source("wgsl").splitlines()]
    assert "%" not in "".join(code)


def test_a_matrix_of_64_bit_integers_is_indexed_at_run_time(batch, backend):
    m = np.arange(12, dtype=np.int64).reshape(2, 2, 3) * -(2**40 + 1)
    expected = m[0].copy()
    expected[-1, 2] = expected[1, -1] * 3
    batch.launch("wide_matrix", 1, m, -1, 2, backend=backend)
    assert m[1].tolist() == expected.tolist()


@pytest.mark.parametrize(
    ("target", "fast_math", "value", "whole"),
    [
        ("cuda", False, "fminf(a * v[i] + expf(a), 0.1f)", "tp_saturate<int>(a)"),
        ("cuda", True, "fminf(a * v[i] + __expf(a), 0.1f)", "(int)a"),
        ("wgsl", False, "tp_min(a * v[i] + exp(a), 0.1)", "tp_to_i32(a)"),
        ("wgsl", True, "min(a * v[i] + exp(a), 0.1)", "i32(a)"),
    ],
)
def test_ordinary_arithmetic_reads_as_it_was_written(batch, target, fast_math, value, whole):
    source = batch.module["lean"].source(target, Options(fast_math=fast_math)).replace("params.", "")
    assert f"v[i] = {value};" in source and f"n[i] = {whole};" in source


@pytest.mark.parametrize(
    ("type", "step"), [("int8", "abs"), ("bfloat16", "acos"), ("int64", "abs"), ("float16", "sqrt")]
)
@pytest.mark.parametrize("target", ["cuda", "wgsl"])
def test_the_deepest_expression_survives_being_expanded(load, target, type, step):
    value = "x[0]"
    for _ in range(45):
        value = f"tp.{step}(tp.clamp({value}, x[1], x[2]))"
    source = load(f"@tp.kernel\ndef k(x: tp.array[tp.{type}]):\n    x[0] = {value}\n")["k"].source(target)
    assert len(source) < 30_000
