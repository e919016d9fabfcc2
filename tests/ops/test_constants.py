"""Rounding and folding in pure Python, which the checker and the targets rely on."""

import itertools
import math
import struct
import subprocess
import sys

import numpy as np
import pytest
from scalar_cases import TYPES, array_of, special_values

from transpile.ir import build
from transpile.ir import nodes as n
from transpile.ir import types as t
from transpile.lower.scalars.literals import float_digits
from transpile.ops import PRIMITIVES, exact, numeric
from transpile.ops.floats import FORMATS


def test_the_table_needs_no_numpy():
    code = "import sys, transpile.ops.exact; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize(
    ("name", "type", "args", "expected"),
    [
        ("div", t.INT32, (-7, 2), -3),
        ("floordiv", t.INT32, (-7, 2), -4),
        ("mod", t.INT32, (-7, 2), -1),
        ("mod", t.FLOAT32, (-7.5, 2), -1.5),
        ("floordiv", t.FLOAT32, (1, 0.1), 10.0),
        ("pow", t.FLOAT32, (-3, 2), 9.0),
        ("pow", t.FLOAT32, (-0.0, -1), -math.inf),
        ("neg", t.UINT32, (1,), 2**32 - 1),
        ("add", t.FLOAT16, (2048, 1), 2048.0),
        ("mul", t.INT8, (16, 9), -112),
        ("shl", t.INT32, (1, 33), 2),
        ("shl", t.UINT8, (1, 9), 0),
        ("shr", t.INT64, (-(2**40), 103), -2),
        ("clz", t.INT16, (1,), 15),
        ("min", t.FLOAT32, (0.0, -0.0), -0.0),
        ("max", t.FLOAT32, (0.0, -0.0), 0.0),
        ("max", t.FLOAT32, (math.nan, 1), 1.0),
        ("min_nan", t.FLOAT32, (1, math.nan), math.nan),
        ("clamp", t.FLOAT32, (math.nan, 1, 2), 1.0),
        ("round", t.FLOAT32, (-2.5,), -3.0),
        ("round", t.FLOAT32, (0.49999997,), 0.0),
        ("rint", t.FLOAT32, (-0.5,), -0.0),
        ("acos", t.FLOAT64, (-2,), math.pi),
    ],
)
def test_meanings_worked_on_paper(name, type, args, expected):
    folded = exact.fold(build.op(name, *(exact.constant(arg, type) for arg in args)))
    assert folded == n.Const(expected, type)


@pytest.mark.parametrize(
    ("value", "type", "expected"),
    [
        (-1, t.UINT32, 2**32 - 1),
        (-1.0, t.UINT32, 0),
        (3e10, t.INT32, 2**31 - 1),
        (math.nan, t.INT64, 0),
        (65519.99, t.FLOAT16, 65504.0),
        (65520, t.FLOAT16, math.inf),
        (10**400, t.FLOAT64, math.inf),
        # Through a double, this would be a tie.
        (2**60 + 2**36 + 1, t.FLOAT32, 2.0**60 + 2.0**37),
        (math.inf, t.FLOAT8_E5M2, 57344.0),
        (math.nan, t.FLOAT6_E2M3, 7.5),
        (-1e-9, t.FLOAT8_E4M3FNUZ, 0.0),
        (-2.001, t.FLOAT8_E8M0, 4.0),
        (0, t.FLOAT8_E8M0, 2.0**-127),
    ],
)
def test_conversions_worked_on_paper(value, type, expected):
    assert repr(exact.round_to(value, type)) == repr(expected)


def assert_folds_as_numpy_computes(name, source, rows, result=None):
    operands = [tuple(n.Const(value, source) for value in row) for row in rows]
    ops = [n.Op(name, args, result) if result else build.op(name, *args) for args in operands]
    result = ops[0].type
    with np.errstate(all="ignore"):
        columns = (array_of(column, source) for column in zip(*rows, strict=True))
        computed = numeric.implementation(name, source, result)(*columns)
        assert computed.dtype == array_of([1], result).dtype
        computed = numeric.decode(computed, result) if result in FORMATS else computed
    for op, value in zip(ops, computed.tolist(), strict=True):
        folded = exact.fold(op)
        if source is t.FLOAT64 and PRIMITIVES[name].is_transcendental:
            assert folded.value == pytest.approx(value, rel=1e-15, abs=0, nan_ok=True), op
        elif folded is not op:
            assert repr(folded.value) == repr(value), op


@pytest.mark.parametrize("type", TYPES, ids=str)
def test_folding_agrees_with_numpy(type):
    values = special_values(type)
    for name, primitive in PRIMITIVES.items():
        if primitive.accepts(type) and primitive.meaning and name != "select":
            arity = len(primitive.params)
            rows = list(itertools.product(values[:: 3 if arity == 3 else 1], repeat=arity))
            assert_folds_as_numpy_computes(name, type, rows)
    for result in TYPES:
        assert_folds_as_numpy_computes("convert", type, [(value,) for value in values], result)
        if result.size == type.size and t.BOOL not in (type, result):
            assert_folds_as_numpy_computes("bitcast", type, [(value,) for value in values], result)


@pytest.mark.parametrize(
    "op",
    [
        build.op("div", build.const(1), build.const(0)),
        build.op("mod", build.const(-(2**31)), build.const(-1)),
        build.bitcast(build.const(0x7FC00001, t.UINT32), t.FLOAT32),
    ],
)
def test_faults_and_nan_payloads_are_not_folded(op):
    assert exact.fold(op) is op


def test_literals_give_their_value_back():
    bits = np.random.default_rng(0).integers(0, 0x7F800000, 500, np.uint32)
    for value in (*bits.view(np.float32).tolist(), FORMATS[t.FLOAT32].largest):
        assert struct.pack("f", float(float_digits(value, t.FLOAT32))) == struct.pack("f", value)
    assert [float_digits(exact.round_to(x, t.FLOAT32), t.FLOAT32) for x in (0.1, -0.0, 1e6)] == [
        "0.1",
        "-0.0",
        "1000000.0",
    ]
    # The usual shortest form, 7.038531e-26, names another float when it is read through a double.
    assert float_digits(np.uint32(0x15AE43FD).view(np.float32).item(), t.FLOAT32) != "7.038531e-26"
