"""The samples of the narrow formats, against NumPy and ml_dtypes."""

import ml_dtypes
import numpy as np
from support import SAMPLES, Batch

import transpile


def sample(name):
    return Batch(transpile.load(SAMPLES / f"{name}.py"))


def test_fp6(backend):
    kernels, weights = sample("fp6"), np.random.default_rng(0).normal(0, 3, (5, 33)).astype(np.float32)
    scales, codes = np.zeros(5, np.float32), np.zeros(weights.shape, ml_dtypes.float6_e2m3fn)
    restored = np.zeros_like(weights)
    kernels.launch("row_scales", 5, weights, scales, backend=backend)
    kernels.launch("quantize", weights.shape, weights, scales, codes, backend=backend)
    kernels.launch("dequantize", weights.shape, codes, scales, restored, backend=backend)
    np.testing.assert_allclose(scales, 7.5 / abs(weights).max(axis=1), rtol=1e-6)
    assert codes.tobytes() == (weights * scales[:, None]).astype(codes.dtype).tobytes()
    np.testing.assert_allclose(restored, codes.astype(np.float32) / scales[:, None], rtol=1e-6)


def test_half_minmax(backend):
    kernels, values = sample("half_minmax"), np.float16([0.1, -2, 6e-8, 65504, -np.inf, np.nan])
    a, b = (each.ravel() for each in np.meshgrid(values, values))
    low, high = np.zeros_like(a), np.zeros_like(a)
    for name, functions in (("bounds", (np.fmin, np.fmax)), ("strict_bounds", (np.minimum, np.maximum))):
        kernels.launch(name, len(a), a, b, low, high, backend=backend)
        np.testing.assert_array_equal([low, high], [function(a, b) for function in functions])


def test_mxfp4(backend):
    random = np.random.default_rng(0)
    codes, scales = random.integers(0, 16, (7, 96), np.uint8), random.integers(124, 130, (7, 3), np.uint8)
    x, y = random.integers(-8, 8, 96).astype(np.float32), np.zeros(7, np.float32)
    sample("mxfp4").launch("matvec", 7, codes[:, ::2] | codes[:, 1::2] << 4, scales, x, y, backend=backend)
    weights = codes.view(ml_dtypes.float4_e2m1fn).astype(float) * np.repeat(2.0 ** (scales - 127.0), 32, axis=1)
    assert y.tolist() == (weights @ x).tolist()
