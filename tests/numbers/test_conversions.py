"""Every conversion between scalar types, against oracles that share no code with the product.

The oracle is a search, in exact arithmetic, among the values that ml_dtypes gives a format's codes. It is itself held
to the conversions of ml_dtypes, and to those of NVIDIA's headers.
"""

import functools
import math
import shutil
import subprocess
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from scalar_cases import EMULATED, TYPES, launch, undefined_behaviour, ways_for
from support import need, need_compiler

import transpile
from transpile.backends import get_backend
from transpile.ir import types as t
from transpile.ir.layout import storage_dtype
from transpile.toolchains import nvrtc

NARROW = {
    t.FLOAT16: np.float16,
    t.BFLOAT16: ml_dtypes.bfloat16,
    t.FLOAT8_E4M3: ml_dtypes.float8_e4m3fn,
    t.FLOAT8_E5M2: ml_dtypes.float8_e5m2,
    t.FLOAT8_E4M3FNUZ: ml_dtypes.float8_e4m3fnuz,
    t.FLOAT8_E5M2FNUZ: ml_dtypes.float8_e5m2fnuz,
    t.FLOAT8_E8M0: ml_dtypes.float8_e8m0fnu,
    t.FLOAT6_E2M3: ml_dtypes.float6_e2m3fn,
    t.FLOAT6_E3M2: ml_dtypes.float6_e3m2fn,
    t.FLOAT4_E2M1: ml_dtypes.float4_e2m1fn,
}
FNUZ = (t.FLOAT8_E4M3FNUZ, t.FLOAT8_E5M2FNUZ)
RESULTS = [type for type in TYPES if type is not t.FLOAT64]


def kernel_for(source, results):
    outputs = "".join(f", to_{result}: tp.array[tp.{result}]" for result in results)
    stores = "".join(f"    to_{result}[i] = tp.{result}(x[i])\n" for result in results)
    return f"@tp.kernel\ndef from_{source}(x: tp.array[tp.{source}]{outputs}):\n    i = tp.tid()\n{stores}"


def doubles_kernel():
    inputs = "".join(f"from_{source}: tp.array[tp.{source}], " for source in RESULTS)
    stores = "".join(f"    out[{row}, i] = tp.float64(from_{source}[i])\n" for row, source in enumerate(RESULTS))
    return f"@tp.kernel\ndef to_float64({inputs}out: tp.array2d[tp.float64]):\n    i = tp.tid()\n{stores}"


KERNELS = "\n".join([*(kernel_for(source, RESULTS) for source in TYPES), doubles_kernel()])
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def values_of(array, type):
    """Floats as float64, and integers as they are."""
    if type.is_integer or type is t.BOOL:
        return array
    return array.view(NARROW.get(type, array.dtype)).astype(np.float64)


def every_code(type):
    return np.arange(2 if type is t.BOOL else 2**type.bits).astype(f"u{type.size}").view(storage_dtype(type))


@functools.cache
def grid(type):
    """The magnitudes, in the order of their codes. Where overflow gives infinity, that is the next power of two."""
    values = values_of(every_code(type), type)
    values = np.unique(abs(values[np.isfinite(values)]))
    return np.append(values, 2 * values[-1] - values[-2]) if type.is_float else values


def ties(type):
    return grid(type) if type is t.FLOAT8_E8M0 else (grid(type)[1:] + grid(type)[:-1]) / 2


@functools.cache
def inputs(source):
    """All values of a narrow type. Of a wide one, every tie of every narrower type, with its neighbours."""
    if source.bits <= 16:
        return every_code(source)
    powers = np.ldexp(1.0, np.arange(-149, 129))
    single_ties = np.outer(powers, [1 + 2.0**-24, 1 + 3 * 2.0**-24, 2 - 2.0**-24]).ravel()
    points = np.unique(np.concatenate([*map(ties, NARROW), powers, single_ties, [0, 0.75, 127.5, 255.5, 1e300]]))
    dtype = storage_dtype(source)
    if source.is_integer:
        whole = {int(point) for point in points if point <= 2**64}
        near = {sign * value + step for value in whole for step in (-1, 0, 1) for sign in (1, -1)}
        return np.array(sorted(value for value in near if source.limits[0] <= value <= source.limits[1]), dtype)
    points = points.astype(dtype)
    sizes = np.concatenate([points, np.nextafter(points, 0), np.nextafter(points, np.inf), [np.inf, np.nan]])
    return np.concatenate([sizes, -sizes]).astype(dtype)


def rounded(values, type):
    """The values that the language's rules give, as float64."""
    sizes, steps = abs(values.astype(np.float64)), ties(type)
    above = np.searchsorted(steps, sizes)
    on_step = steps[np.minimum(above, len(steps) - 1)] == sizes
    # A large integer may only seem to be on a step. Python compares an int with a float exactly.
    excess = np.zeros(len(values))
    for i in np.flatnonzero(on_step & (sizes >= 2**53) & (values.dtype.kind in "iu")):
        excess[i] = abs(int(values[i])) - int(sizes[i])
    if type is t.FLOAT8_E8M0:
        return np.where(np.isnan(sizes), np.nan, steps[np.minimum(above + (excess > 0), len(steps) - 1)])
    code = above + np.where(excess == 0, on_step & (above % 2 == 1), excess > 0)
    result = np.copysign(grid(type)[code], values.astype(np.float64))
    if type.is_float:
        result[code == len(steps)] *= np.inf
    result[np.isnan(sizes)] = np.nan if type.bits >= 8 else grid(type)[-1]
    return result + 0.0 if type in FNUZ else result


def saturated(values, type):
    low, high = type.limits
    inside = np.clip(np.nan_to_num(values), low, math.nextafter(high + 1, 0)).astype(type.name)
    return np.where(values >= float(high + 1), np.array(high, type.name), inside)


@functools.cache
def expected(source, result):
    values = values_of(inputs(source), source)
    if result is source:
        return values
    if result in NARROW:
        return rounded(values, result)
    if result.is_integer and values.dtype.kind == "f":
        return saturated(values, result)
    return values_of(values.astype(result.name), result)


def assert_converted(got, source, result, where=slice(None)):
    """Bit for bit, but for a NaN's payload."""
    got, wanted, x = values_of(got, result)[where], expected(source, result)[where], inputs(source)[where]
    wrong = ((got != wanted) | (np.signbit(got) != np.signbit(wanted))) & ~(np.isnan(got) & np.isnan(wanted))
    assert not wrong.any(), f"{source} {x[wrong][:4]} to {result}: {got[wrong][:4]}, not {wanted[wrong][:4]}"


def convert_on(batch, way, source):
    x = inputs(source)
    outputs = [np.ones(len(x) + 1, storage_dtype(result)) for result in RESULTS]
    launch(batch, way, f"from_{source}", len(x), x, *outputs)
    for result, output in zip(RESULTS, outputs, strict=True):
        assert_converted(output[:-1], source, result)
        assert output[-1] == 1, f"a store of {result} disturbed its neighbour"


@pytest.mark.parametrize(("way", "source"), ways_for(TYPES))
def test_conversions(batch, way, source):
    convert_on(batch, way, source)


@pytest.mark.parametrize("source", [t.FLOAT32, t.INT32, t.UINT64, t.BFLOAT16, t.FLOAT8_E5M2], ids=str)
def test_conversions_to_emulated_half(batch, source):
    convert_on(batch, EMULATED, source)


@pytest.mark.parametrize(("way", "result"), ways_for([t.FLOAT64]))
def test_conversions_to_float64(batch, way, result):
    count = max(len(inputs(source)) for source in RESULTS)
    out = np.ones((len(RESULTS), count))
    launch(batch, way, "to_float64", count, *(np.resize(inputs(source), count) for source in RESULTS), out)
    for source, row in zip(RESULTS, out, strict=True):
        assert_converted(row[: len(inputs(source))], source, result)


def test_no_conversion_is_undefined_behaviour(batch, capfd):
    launches = []
    for source in (t.FLOAT32, t.FLOAT64, t.INT64):
        x = inputs(source)
        outputs = (np.ones(len(x), storage_dtype(result)) for result in RESULTS)
        launches.append((batch.module[f"from_{source}"], len(x), (x, *outputs)))
    assert not undefined_behaviour(capfd, launches)


@pytest.mark.parametrize("format", NARROW, ids=str)
def test_the_host_converts_as_kernels_do(format):
    for source in TYPES:
        x = inputs(source).view(NARROW.get(source, storage_dtype(source)))
        assert_converted(transpile.encode(x, format.name), source, format)
    for dtype in (f"u{format.size}", NARROW[format]):
        assert_converted(transpile.decode(every_code(format).view(dtype), format.name), format, t.FLOAT32)


@pytest.mark.parametrize("format", [type for type in NARROW if type is not t.FLOAT8_E8M0], ids=str)
def test_the_oracle_agrees_with_ml_dtypes_in_range(format):
    for source in (t.FLOAT16, t.FLOAT32, t.FLOAT64):
        x = inputs(source)
        in_range = format.is_float | (abs(x.astype(np.float64)) <= grid(format)[-1])
        assert_converted(x.astype(NARROW[format]), source, format, in_range)


@pytest.fixture(scope="module")
def nvidia(tmp_path_factory):
    need_compiler("cuda")
    compiler = shutil.which("c++")
    need(compiler, "no C++ compiler")
    program = tmp_path_factory.mktemp("nvidia") / "oracle"
    source = Path(__file__).with_name("nvidia_oracle.cpp")
    subprocess.run([compiler, "-std=c++17", f"-I{nvrtc.find().headers}", source, "-o", program], check=True)

    def convert(x, format, direction, dtype):
        done = subprocess.run([program, format.name, direction], input=x.tobytes(), capture_output=True, check=True)
        return np.frombuffer(done.stdout, dtype)

    return convert


@pytest.mark.parametrize("format", [type for type in NARROW if type not in FNUZ], ids=str)
def test_the_oracle_agrees_with_nvidia_everywhere(nvidia, format):
    for source, through in ((t.FLOAT16, "float32"), (t.FLOAT32, "float32"), (t.FLOAT64, "float64")):
        codes = nvidia(inputs(source).astype(through), format, f"from_{through}", storage_dtype(format))
        assert_converted(codes, source, format)
    assert_converted(nvidia(every_code(format), format, "to_float32", np.float32), format, t.FLOAT32)


@pytest.mark.parametrize(
    ("name", "arch"), [("cuda", "sm_75"), ("cuda", "sm_90"), ("cuda", "sm_100a"), ("hip", "gfx90a"), ("hip", "gfx942")]
)
def test_the_vendors_compile_them(batch, name, arch):
    """Each architecture has its own set of conversion instructions."""
    need_compiler(name)
    kernels = [batch.module[each].ir for each in ("from_float32", "from_float64", "from_int64", "to_float64")]
    (source,) = get_backend(name).emit(kernels, transpile.Options())
    assert len(get_backend(name).compile(source, arch).registers) >= len(kernels)
