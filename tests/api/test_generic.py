"""Generic kernels take their types from a launch's arguments."""

import ml_dtypes
import numpy as np
import pytest

import transpile

SCALE = """
from typing import Any

@wp.kernel
def scale(x: wp.array[Any], count: int, by: Any):
    i = wp.tid()
    if i < count:
        x[i] = x[i] * by
"""


def test_each_launch_settles_the_types(load):
    kernel = load(SCALE)["scale"]
    for x, by in [
        (np.array([1, 2], np.int64), np.int64(3)),
        (np.array([1, 2], np.float32), 3.0),
        (np.array([1, 2], ml_dtypes.bfloat16), ml_dtypes.bfloat16(3)),
        (np.array([[1, 2, 3], [4, 5, 6]], np.float16), np.float16(3)),
        (np.ones((2, 2, 2), np.float32), ((3.0, 0), (0, 3))),
    ]:
        expected = [(3 * x[0]).tolist(), x[1].tolist()]
        kernel.launch(2, x, 1, by)
        assert x.tolist() == expected


def test_types_that_do_not_fit_are_refused_at_the_line(load):
    with pytest.raises(transpile.CompileError, match=r"kernels\.py:9"):
        load(SCALE)["scale"].launch(1, np.ones(1), 1, 3.0)


def test_an_argument_that_shows_no_type(load):
    with pytest.raises(TypeError, match="'x' is generic"):
        load(SCALE)["scale"].launch(1, None, 1, 3.0)


def test_source_needs_named_types(load):
    module = load(SCALE)
    with pytest.raises(transpile.CompileError):
        module["scale"].source("cuda")
    assert "double by" in module["scale[wp.array[wp.float64], wp.float64]"].source("cuda")
