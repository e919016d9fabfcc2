"""What `encode` and `decode` take and refuse. Their values are tested beside the kernels' conversions."""

import ml_dtypes
import numpy as np
import pytest

from transpile import decode, encode


def test_lists_scalars_and_odd_layouts():
    assert encode([[0, 1], [7, -9]], "float6_e2m3").tolist() == [[0, 0x08], [0x1E, 0x3F]]
    assert encode(1.5, "float4_e2m1").shape == decode(3, "float4_e2m1").shape == ()
    swapped = np.asfortranarray(np.array([[1, 2], [3, 4]], ">f4"))
    assert decode(encode(swapped[:, ::-1], "bfloat16").astype(">u2"), "bfloat16").tolist() == [[2, 1], [4, 3]]
    assert decode(encode([], "float8_e4m3"), "float8_e4m3").shape == (0,)


def test_the_result_never_shares_memory_with_the_input():
    half = np.ones(2, np.float16)
    assert not np.shares_memory(encode(half, "float16"), half)


def test_bits_above_a_code_are_ignored():
    assert decode([0xF3, 0x03], "float4_e2m1").tolist() == [1.5, 1.5]


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: encode([1], "fp6"), ValueError, "choose from .*float6_e2m3"),
        (lambda: encode([1j], "float16"), TypeError, "complex128"),
        (lambda: encode([2**70], "bfloat16"), TypeError, "64 bits"),
        # The same name as ours, for another format.
        (lambda: encode(np.ones(1, ml_dtypes.float8_e4m3), "float16"), TypeError, "float8_e4m3"),
        (lambda: decode([256], "float8_e5m2"), ValueError, "fit in uint8"),
        (lambda: decode([-1], "float8_e5m2"), ValueError, "from -1"),
        (lambda: decode([1.0], "float8_e5m2"), TypeError, "not float64"),
    ],
)
def test_refusals(call, error, message):
    with pytest.raises(error, match=message):
        call()
