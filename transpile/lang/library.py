# Written by `python tests/lang_library.py`. Change the prelude or the table of primitives instead.
# mypy: disable-error-code="empty-body, overload-overlap, overload-cannot-match"
"""The scalar, vector and matrix types, the constants, the primitives, and the functions of the prelude."""

import builtins as python
import typing
from typing import Any

from transpile.lang._host import Matrix, Number, Quaternion, Transform, Vector, builtin
from transpile.lang.types import Float, Int, Scalar, array

__all__ = [  # noqa: RUF022
    "E", "HALF_PI", "INF", "LN10",
    "LN2", "LOG10E", "LOG2E", "NAN",
    "PHI", "PI", "TAU", "abs",
    "acos", "add", "argmax", "argmin",
    "asin", "atan", "atan2", "bfloat16",
    "bit_and", "bit_count", "bit_or", "bit_xor",
    "block_max", "block_min", "block_scan", "block_scan_exclusive",
    "block_sum", "cbrt", "ceil", "clamp",
    "closest_point_edge_edge", "clz", "copy", "copysign",
    "cos", "cosh", "cross", "cw_div",
    "cw_mul", "ddot", "degrees", "determinant",
    "diag", "div", "div_approx", "dot",
    "e", "erf", "erfc", "erfcinv",
    "erfinv", "exp", "float16", "float32",
    "float4_e2m1", "float64", "float6_e2m3", "float6_e3m2",
    "float8_e4m3", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz",
    "float8_e8m0", "floor", "floordiv", "frac",
    "get_diag", "half_pi", "inf", "int16",
    "int32", "int64", "int8", "intersect_tri_tri",
    "inverse", "inverse_approx", "invert", "isfinite",
    "isinf", "isnan", "length", "length_sq",
    "lerp", "ln10", "ln2", "log",
    "log10", "log10e", "log2", "log2e",
    "lower_bound", "lshift", "mat22", "mat22d",
    "mat22f", "mat22h", "mat33", "mat33d",
    "mat33f", "mat33h", "mat44", "mat44d",
    "mat44f", "mat44h", "max", "max_nan",
    "min", "min_nan", "mod", "mul",
    "nan", "neg", "nonzero", "norm_huber",
    "norm_l1", "norm_l2", "norm_pseudo_huber", "normalize",
    "outer", "phi", "pi", "poisson",
    "pow", "quat", "quat_between_vectors", "quat_from_axis_angle",
    "quat_from_euler", "quat_from_matrix", "quat_identity", "quat_inverse",
    "quat_rotate", "quat_rotate_inv", "quat_rpy", "quat_slerp",
    "quat_to_axis_angle", "quat_to_euler", "quat_to_matrix", "quat_to_rpy",
    "quat_twist", "quat_twist_angle", "quat_twist_angle_signed", "quatd",
    "quatf", "quath", "radians", "rand_init",
    "randf", "randi", "randn", "randu",
    "rint", "round", "rshift", "sample_cdf",
    "sample_triangle", "sample_unit_cube", "sample_unit_disk", "sample_unit_hemisphere",
    "sample_unit_hemisphere_surface", "sample_unit_ring", "sample_unit_sphere", "sample_unit_sphere_surface",
    "sample_unit_square", "shl", "shr", "sign",
    "sin", "sinh", "skew", "smooth_normalize",
    "smoothstep", "spatial_adjoint", "spatial_bottom", "spatial_cross",
    "spatial_cross_dual", "spatial_dot", "spatial_matrix", "spatial_matrixd",
    "spatial_matrixf", "spatial_matrixh", "spatial_top", "spatial_vector",
    "spatial_vectord", "spatial_vectorf", "spatial_vectorh", "sqrt",
    "step", "sub", "tan", "tanh",
    "tau", "trace", "transform", "transform_compose",
    "transform_decompose", "transform_from_matrix", "transform_get_rotation", "transform_get_translation",
    "transform_identity", "transform_inverse", "transform_multiply", "transform_point",
    "transform_set_rotation", "transform_set_translation", "transform_to_matrix", "transform_twist",
    "transform_vector", "transform_wrench", "transformd", "transformf",
    "transformh", "transpose", "trunc", "uint16",
    "uint32", "uint64", "uint8", "unot",
    "value", "vec2", "vec2b", "vec2d",
    "vec2f", "vec2h", "vec2i", "vec2l",
    "vec2s", "vec2ub", "vec2ui", "vec2ul",
    "vec2us", "vec3", "vec3b", "vec3d",
    "vec3f", "vec3h", "vec3i", "vec3l",
    "vec3s", "vec3ub", "vec3ui", "vec3ul",
    "vec3us", "vec4", "vec4b", "vec4d",
    "vec4f", "vec4h", "vec4i", "vec4l",
    "vec4s", "vec4ub", "vec4ui", "vec4ul",
    "vec4us", "velocity_at_point",
]  # fmt: skip

E = python.float("2.718281828459045")
HALF_PI = python.float("1.5707963267948966")
INF = python.float("inf")
LN10 = python.float("2.302585092994046")
LN2 = python.float("0.6931471805599453")
LOG10E = python.float("0.4342944819032518")
LOG2E = python.float("1.4426950408889634")
NAN = python.float("nan")
PHI = python.float("1.618033988749895")
PI = python.float("3.141592653589793")
TAU = python.float("6.283185307179586")
e = python.float("2.718281828459045")
half_pi = python.float("1.5707963267948966")
inf = python.float("inf")
ln10 = python.float("2.302585092994046")
ln2 = python.float("0.6931471805599453")
log10e = python.float("0.4342944819032518")
log2e = python.float("1.4426950408889634")
nan = python.float("nan")
phi = python.float("1.618033988749895")
pi = python.float("3.141592653589793")
tau = python.float("6.283185307179586")


class int8(Number, python.int):
    """The 8-bit signed integer."""

    _source = "tp.int8"


class int16(Number, python.int):
    """The 16-bit signed integer."""

    _source = "tp.int16"


class int32(Number, python.int):
    """The 32-bit signed integer."""

    _source = "tp.int32"


class int64(Number, python.int):
    """The 64-bit signed integer."""

    _source = "tp.int64"


class uint8(Number, python.int):
    """The 8-bit unsigned integer."""

    _source = "tp.uint8"


class uint16(Number, python.int):
    """The 16-bit unsigned integer."""

    _source = "tp.uint16"


class uint32(Number, python.int):
    """The 32-bit unsigned integer."""

    _source = "tp.uint32"


class uint64(Number, python.int):
    """The 64-bit unsigned integer."""

    _source = "tp.uint64"


class float16(Number, python.float):
    """The 16-bit float."""

    _source = "tp.float16"


class float32(Number, python.float):
    """The 32-bit float."""

    _source = "tp.float32"


class float64(Number, python.float):
    """The 64-bit float."""

    _source = "tp.float64"


class bfloat16(Number, python.float):
    """The 16-bit float."""

    _source = "tp.bfloat16"


class float8_e4m3(Number, python.float):
    """The 8-bit float, for storage."""

    _source = "tp.float8_e4m3"


class float8_e5m2(Number, python.float):
    """The 8-bit float, for storage."""

    _source = "tp.float8_e5m2"


class float8_e4m3fnuz(Number, python.float):
    """The 8-bit float, for storage."""

    _source = "tp.float8_e4m3fnuz"


class float8_e5m2fnuz(Number, python.float):
    """The 8-bit float, for storage."""

    _source = "tp.float8_e5m2fnuz"


class float8_e8m0(Number, python.float):
    """The 8-bit float, for storage."""

    _source = "tp.float8_e8m0"


class float6_e2m3(Number, python.float):
    """The 6-bit float, for storage."""

    _source = "tp.float6_e2m3"


class float6_e3m2(Number, python.float):
    """The 6-bit float, for storage."""

    _source = "tp.float6_e3m2"


class float4_e2m1(Number, python.float):
    """The 4-bit float, for storage."""

    _source = "tp.float4_e2m1"


class vec2(Vector):
    """Vector of 2 float32s."""

    _source = "tp.vec2"


class vec2h(Vector):
    """Vector of 2 float16s."""

    _source = "tp.vec2h"


class vec2f(Vector):
    """Vector of 2 float32s."""

    _source = "tp.vec2f"


class vec2d(Vector):
    """Vector of 2 float64s."""

    _source = "tp.vec2d"


class vec2b(Vector):
    """Vector of 2 int8s."""

    _source = "tp.vec2b"


class vec2ub(Vector):
    """Vector of 2 uint8s."""

    _source = "tp.vec2ub"


class vec2s(Vector):
    """Vector of 2 int16s."""

    _source = "tp.vec2s"


class vec2us(Vector):
    """Vector of 2 uint16s."""

    _source = "tp.vec2us"


class vec2i(Vector):
    """Vector of 2 int32s."""

    _source = "tp.vec2i"


class vec2ui(Vector):
    """Vector of 2 uint32s."""

    _source = "tp.vec2ui"


class vec2l(Vector):
    """Vector of 2 int64s."""

    _source = "tp.vec2l"


class vec2ul(Vector):
    """Vector of 2 uint64s."""

    _source = "tp.vec2ul"


class vec3(Vector):
    """Vector of 3 float32s."""

    _source = "tp.vec3"


class vec3h(Vector):
    """Vector of 3 float16s."""

    _source = "tp.vec3h"


class vec3f(Vector):
    """Vector of 3 float32s."""

    _source = "tp.vec3f"


class vec3d(Vector):
    """Vector of 3 float64s."""

    _source = "tp.vec3d"


class vec3b(Vector):
    """Vector of 3 int8s."""

    _source = "tp.vec3b"


class vec3ub(Vector):
    """Vector of 3 uint8s."""

    _source = "tp.vec3ub"


class vec3s(Vector):
    """Vector of 3 int16s."""

    _source = "tp.vec3s"


class vec3us(Vector):
    """Vector of 3 uint16s."""

    _source = "tp.vec3us"


class vec3i(Vector):
    """Vector of 3 int32s."""

    _source = "tp.vec3i"


class vec3ui(Vector):
    """Vector of 3 uint32s."""

    _source = "tp.vec3ui"


class vec3l(Vector):
    """Vector of 3 int64s."""

    _source = "tp.vec3l"


class vec3ul(Vector):
    """Vector of 3 uint64s."""

    _source = "tp.vec3ul"


class vec4(Vector):
    """Vector of 4 float32s."""

    _source = "tp.vec4"


class vec4h(Vector):
    """Vector of 4 float16s."""

    _source = "tp.vec4h"


class vec4f(Vector):
    """Vector of 4 float32s."""

    _source = "tp.vec4f"


class vec4d(Vector):
    """Vector of 4 float64s."""

    _source = "tp.vec4d"


class vec4b(Vector):
    """Vector of 4 int8s."""

    _source = "tp.vec4b"


class vec4ub(Vector):
    """Vector of 4 uint8s."""

    _source = "tp.vec4ub"


class vec4s(Vector):
    """Vector of 4 int16s."""

    _source = "tp.vec4s"


class vec4us(Vector):
    """Vector of 4 uint16s."""

    _source = "tp.vec4us"


class vec4i(Vector):
    """Vector of 4 int32s."""

    _source = "tp.vec4i"


class vec4ui(Vector):
    """Vector of 4 uint32s."""

    _source = "tp.vec4ui"


class vec4l(Vector):
    """Vector of 4 int64s."""

    _source = "tp.vec4l"


class vec4ul(Vector):
    """Vector of 4 uint64s."""

    _source = "tp.vec4ul"


class mat22(Matrix):
    """Matrix of 2 by 2 float32s."""

    _source = "tp.mat22"


class mat22h(Matrix):
    """Matrix of 2 by 2 float16s."""

    _source = "tp.mat22h"


class mat22f(Matrix):
    """Matrix of 2 by 2 float32s."""

    _source = "tp.mat22f"


class mat22d(Matrix):
    """Matrix of 2 by 2 float64s."""

    _source = "tp.mat22d"


class mat33(Matrix):
    """Matrix of 3 by 3 float32s."""

    _source = "tp.mat33"


class mat33h(Matrix):
    """Matrix of 3 by 3 float16s."""

    _source = "tp.mat33h"


class mat33f(Matrix):
    """Matrix of 3 by 3 float32s."""

    _source = "tp.mat33f"


class mat33d(Matrix):
    """Matrix of 3 by 3 float64s."""

    _source = "tp.mat33d"


class mat44(Matrix):
    """Matrix of 4 by 4 float32s."""

    _source = "tp.mat44"


class mat44h(Matrix):
    """Matrix of 4 by 4 float16s."""

    _source = "tp.mat44h"


class mat44f(Matrix):
    """Matrix of 4 by 4 float32s."""

    _source = "tp.mat44f"


class mat44d(Matrix):
    """Matrix of 4 by 4 float64s."""

    _source = "tp.mat44d"


class quat(Quaternion):
    """Quaternion of 4 float32s."""

    _source = "tp.quat"


class quath(Quaternion):
    """Quaternion of 4 float16s."""

    _source = "tp.quath"


class quatf(Quaternion):
    """Quaternion of 4 float32s."""

    _source = "tp.quatf"


class quatd(Quaternion):
    """Quaternion of 4 float64s."""

    _source = "tp.quatd"


class transform(Transform):
    """Transform of 7 float32s."""

    _source = "tp.transform"


class transformh(Transform):
    """Transform of 7 float16s."""

    _source = "tp.transformh"


class transformf(Transform):
    """Transform of 7 float32s."""

    _source = "tp.transformf"


class transformd(Transform):
    """Transform of 7 float64s."""

    _source = "tp.transformd"


class spatial_vector(Vector):
    """Vector of 6 float32s."""

    _source = "tp.spatial_vector"


class spatial_vectorh(Vector):
    """Vector of 6 float16s."""

    _source = "tp.spatial_vectorh"


class spatial_vectorf(Vector):
    """Vector of 6 float32s."""

    _source = "tp.spatial_vectorf"


class spatial_vectord(Vector):
    """Vector of 6 float64s."""

    _source = "tp.spatial_vectord"


class spatial_matrix(Matrix):
    """Matrix of 6 by 6 float32s."""

    _source = "tp.spatial_matrix"


class spatial_matrixh(Matrix):
    """Matrix of 6 by 6 float16s."""

    _source = "tp.spatial_matrixh"


class spatial_matrixf(Matrix):
    """Matrix of 6 by 6 float32s."""

    _source = "tp.spatial_matrixf"


class spatial_matrixd(Matrix):
    """Matrix of 6 by 6 float64s."""

    _source = "tp.spatial_matrixd"


@typing.overload
def abs(x: Scalar) -> Scalar:
    """The magnitude; its slope at 0 is 1."""


@typing.overload
def abs(x: Vector) -> Vector:
    """The magnitude of each component."""


@builtin
def abs(*args: Any, **named: Any) -> Any:
    """The magnitude; its slope at 0 is 1.

    The magnitude of each component.
    """


@builtin
def acos(x: Float) -> Float:
    """The arccosine of `x` clamped to [-1, 1]."""


@builtin
def add(a: Scalar, b: Scalar) -> Scalar:
    """The sum."""


@builtin
def argmax(a: Vector) -> python.int:
    """The uint32 index of the first greatest component, ignoring NaNs."""


@builtin
def argmin(a: Vector) -> python.int:
    """The uint32 index of the first least component, ignoring NaNs."""


@builtin
def asin(x: Float) -> Float:
    """The arcsine of `x` clamped to [-1, 1]."""


@builtin
def atan(x: Float) -> Float:
    """The arctangent."""


@builtin
def atan2(y: Float, x: Float) -> Float:
    """The angle of the point (`x`, `y`), with C's special cases."""


@builtin
def bit_and(a: Int, b: Int) -> Int:
    """Bitwise and."""


@builtin
def bit_count(x: Int) -> python.int:
    """The number of bits that are set, as an int."""


@builtin
def bit_or(a: Int, b: Int) -> Int:
    """Bitwise or."""


@builtin
def bit_xor(a: Int, b: Int) -> Int:
    """Bitwise exclusive or."""


@builtin
def block_max(x: Any) -> Any:
    """The greatest `x` of the threads of the block. Every thread gets it."""


@builtin
def block_min(x: Any) -> Any:
    """The least `x` of the threads of the block. Every thread gets it."""


@builtin
def block_scan(x: Any) -> Any:
    """The sum of `x` over this thread and those before it in the block, whose last axis varies fastest."""


@builtin
def block_scan_exclusive(x: Any) -> Any:
    """The sum of `x` over the threads before this one in the block; zero for the first."""


@builtin
def block_sum(x: Any) -> Any:
    """The sum of `x` over the threads of the block. Every thread gets it."""


@builtin
def cbrt(x: Float) -> Float:
    """The cube root."""


@builtin
def ceil(x: Float) -> Float:
    """Rounded up."""


@builtin
def clamp(x: Scalar, low: Scalar, high: Scalar) -> Scalar:
    """`min(max(low, x), high)`."""


@builtin
def closest_point_edge_edge(p1: Vector, q1: Vector, p2: Vector, q2: Vector, epsilon: python.float) -> Vector:
    """How far along each of two segments, from 0 to 1, they come closest; and the distance there.

    A segment whose squared length is at most `epsilon` counts as a point.
    """


@builtin
def clz(x: Int) -> Int:
    """The number of leading zero bits."""


@builtin
def copy(a: Any) -> Any:
    """`a` itself: every value is copied anyway."""


@builtin
def copysign(x: Float, sign: Float) -> Float:
    """`x` with the sign of `sign`."""


@builtin
def cos(x: Float) -> Float:
    """The cosine."""


@builtin
def cosh(x: Float) -> Float:
    """The hyperbolic cosine."""


@builtin
def cross(a: Vector, b: Vector) -> Vector:
    """The cross product of two 3-vectors."""


@typing.overload
def cw_div(a: Matrix, b: Matrix) -> Matrix:
    """The quotient, entry by entry."""


@typing.overload
def cw_div(a: Vector, b: Vector) -> Vector:
    """The quotient, component by component."""


@builtin
def cw_div(*args: Any, **named: Any) -> Any:
    """The quotient, entry by entry.

    The quotient, component by component.
    """


@typing.overload
def cw_mul(a: Matrix, b: Matrix) -> Matrix:
    """The product, entry by entry."""


@typing.overload
def cw_mul(a: Vector, b: Vector) -> Vector:
    """The product, component by component."""


@builtin
def cw_mul(*args: Any, **named: Any) -> Any:
    """The product, entry by entry.

    The product, component by component.
    """


@builtin
def ddot(a: Matrix, b: Matrix) -> python.float:
    """The sum of the products of the entries."""


@builtin
def degrees(x: Float) -> Float:
    """An angle in radians, in degrees."""


@builtin
def determinant(a: Matrix) -> python.float:
    """The determinant of a 2x2, 3x3 or 4x4 matrix."""


@builtin
def diag(vec: Vector) -> Matrix:
    """The matrix with `vec` on its diagonal, and zero elsewhere."""


@builtin
def div(a: Scalar, b: Scalar) -> Scalar:
    """The quotient; of integers, rounded toward zero."""


@builtin
def div_approx(a: Any, b: Any) -> Any:
    """`a / b`, as accurate as any other division."""


@typing.overload
def dot(a: Quaternion, b: Quaternion) -> python.float:
    """The sum of the products of the components."""


@typing.overload
def dot(a: Vector, b: Vector) -> python.float:
    """The sum of the products of the components."""


@builtin
def dot(*args: Any, **named: Any) -> Any:
    """The sum of the products of the components."""


@builtin
def erf(x: Float) -> Float:
    """The error function."""


@builtin
def erfc(x: Float) -> Float:
    """`1 - erf(x)`, without the cancellation."""


@builtin
def erfcinv(x: Float) -> Float:
    """The inverse of `erfc`: infinite at 0 and 2, and NaN beyond."""


@builtin
def erfinv(x: Float) -> Float:
    """The inverse of `erf`: infinite at -1 and 1, and NaN beyond."""


@builtin
def exp(x: Float) -> Float:
    """The exponential."""


@builtin
def floor(x: Float) -> Float:
    """Rounded down."""


@builtin
def floordiv(a: Scalar, b: Scalar) -> Scalar:
    """The quotient, rounded down."""


@builtin
def frac(x: Float) -> Float:
    """What follows the point, with the sign of `x`."""


@builtin
def get_diag(mat: Matrix) -> Vector:
    """The diagonal of a square matrix."""


@builtin
def intersect_tri_tri(v0: Vector, v1: Vector, v2: Vector, u0: Vector, u1: Vector, u2: Vector) -> python.int:
    """1 if the triangles (v0, v1, v2) and (u0, u1, u2) meet, and otherwise 0."""


@builtin
def inverse(a: Matrix) -> Matrix:
    """The inverse of a 2x2, 3x3 or 4x4 matrix, or zero if its determinant is zero."""


@builtin
def inverse_approx(a: Matrix) -> Matrix:
    """`inverse`, and as accurate."""


@builtin
def invert(x: Int) -> Int:
    """Every bit flipped."""


@typing.overload
def isfinite(x: Float) -> python.bool:
    """Whether `x` is neither."""


@typing.overload
def isfinite(a: Matrix) -> python.bool:
    """Whether every entry is finite."""


@typing.overload
def isfinite(a: Quaternion) -> python.bool:
    """Whether every component is finite."""


@typing.overload
def isfinite(a: Vector) -> python.bool:
    """Whether every component is finite."""


@builtin
def isfinite(*args: Any, **named: Any) -> Any:
    """Whether `x` is neither.

    Whether every entry is finite.

    Whether every component is finite.
    """


@typing.overload
def isinf(x: Float) -> python.bool:
    """Whether `x` is infinite."""


@typing.overload
def isinf(a: Matrix) -> python.bool:
    """Whether any entry is infinite."""


@typing.overload
def isinf(a: Quaternion) -> python.bool:
    """Whether any component is infinite."""


@typing.overload
def isinf(a: Vector) -> python.bool:
    """Whether any component is infinite."""


@builtin
def isinf(*args: Any, **named: Any) -> Any:
    """Whether `x` is infinite.

    Whether any entry is infinite.

    Whether any component is infinite.
    """


@typing.overload
def isnan(x: Float) -> python.bool:
    """Whether `x` is NaN."""


@typing.overload
def isnan(a: Matrix) -> python.bool:
    """Whether any entry is NaN."""


@typing.overload
def isnan(a: Quaternion) -> python.bool:
    """Whether any component is NaN."""


@typing.overload
def isnan(a: Vector) -> python.bool:
    """Whether any component is NaN."""


@builtin
def isnan(*args: Any, **named: Any) -> Any:
    """Whether `x` is NaN.

    Whether any entry is NaN.

    Whether any component is NaN.
    """


@typing.overload
def length(a: Quaternion) -> python.float:
    """The Euclidean length. Its gradient at zero is zero."""


@typing.overload
def length(a: Vector) -> python.float:
    """The Euclidean length. Its gradient at zero is zero."""


@builtin
def length(*args: Any, **named: Any) -> Any:
    """The Euclidean length. Its gradient at zero is zero."""


@typing.overload
def length_sq(a: Quaternion) -> python.float:
    """The square of the length."""


@typing.overload
def length_sq(a: Vector) -> python.float:
    """The square of the length."""


@builtin
def length_sq(*args: Any, **named: Any) -> Any:
    """The square of the length."""


@builtin
def lerp(a: Any, b: Any, t: Float) -> Any:
    """The blend that is `a` where `t` is 0 and `b` where it is 1, component by component."""


@builtin
def log(x: Float) -> Float:
    """The natural logarithm."""


@builtin
def log10(x: Float) -> Float:
    """The logarithm to base 10."""


@builtin
def log2(x: Float) -> Float:
    """The logarithm to base 2."""


@typing.overload
def lower_bound(arr: array[Any], value: Scalar) -> python.int:
    """The first index of a sorted array whose element is not below `value`; the last index if there is none."""


@typing.overload
def lower_bound(arr: array[Any], arr_begin: python.int, arr_end: python.int, value: Scalar) -> python.int:
    """The same search, from `arr_begin` up to but not including `arr_end`."""


@builtin
def lower_bound(*args: Any, **named: Any) -> Any:
    """The first index of a sorted array whose element is not below `value`; the last index if there is none.

    The same search, from `arr_begin` up to but not including `arr_end`.
    """


@builtin
def lshift(a: Int, b: Int) -> Int:
    """`a` shifted left by `b` modulo 32, or modulo 64 for 64-bit types."""


@typing.overload
def max(a: Scalar, b: Scalar) -> Scalar:
    """The greater, by the rules of `min`."""


@typing.overload
def max(a: Vector, b: Vector) -> Vector:
    """The greater of each pair of components."""


@typing.overload
def max(a: Vector) -> python.float:
    """The greatest component. A tie's gradient goes to the first."""


@builtin
def max(*args: Any, **named: Any) -> Any:
    """The greater, by the rules of `min`.

    The greater of each pair of components.

    The greatest component. A tie's gradient goes to the first.
    """


@builtin
def max_nan(a: Scalar, b: Scalar) -> Scalar:
    """`max`, but NaN if either is."""


@typing.overload
def min(a: Scalar, b: Scalar) -> Scalar:
    """The lesser, ignoring a NaN; -0 is below +0. A tie's gradient goes to `b`."""


@typing.overload
def min(a: Vector, b: Vector) -> Vector:
    """The lesser of each pair of components."""


@typing.overload
def min(a: Vector) -> python.float:
    """The least component. A tie's gradient goes to the first."""


@builtin
def min(*args: Any, **named: Any) -> Any:
    """The lesser, ignoring a NaN; -0 is below +0. A tie's gradient goes to `b`.

    The lesser of each pair of components.

    The least component. A tie's gradient goes to the first.
    """


@builtin
def min_nan(a: Scalar, b: Scalar) -> Scalar:
    """`min`, but NaN if either is."""


@builtin
def mod(a: Scalar, b: Scalar) -> Scalar:
    """The remainder, with the sign of `a`."""


@typing.overload
def mul(a: Scalar, b: Scalar) -> Scalar:
    """The product."""


@typing.overload
def mul(a: Matrix, b: Vector) -> Vector:
    """A matrix times a column."""


@typing.overload
def mul(a: Vector, b: Matrix) -> Vector:
    """A row times a matrix."""


@typing.overload
def mul(a: Matrix, b: Matrix) -> Matrix:
    """The matrix product."""


@typing.overload
def mul(a: Quaternion, b: Quaternion) -> Quaternion:
    """Hamilton's product: the rotation `b`, and then `a`."""


@typing.overload
def mul(a: Transform, b: Transform) -> Transform:
    """The transform `b`, and then `a`."""


@builtin
def mul(*args: Any, **named: Any) -> Any:
    """The product.

    A matrix times a column.

    A row times a matrix.

    The matrix product.

    Hamilton's product: the rotation `b`, and then `a`.

    The transform `b`, and then `a`.
    """


@builtin
def neg(x: Scalar) -> Scalar:
    """The negation."""


@builtin
def nonzero(x: Scalar) -> Scalar:
    """0 if `x` is zero, and otherwise 1."""


@builtin
def norm_huber(v: Any, delta: python.float = ...) -> python.float:
    """Huber's norm: half the squared length up to a length of `delta`, and linear from there."""


@builtin
def norm_l1(v: Any) -> python.float:
    """The sum of the magnitudes of the components."""


@builtin
def norm_l2(v: Any) -> python.float:
    """The Euclidean length."""


@builtin
def norm_pseudo_huber(v: Any, delta: python.float = ...) -> python.float:
    """A length that is smooth at zero, where it is `delta`."""


@typing.overload
def normalize(a: Quaternion) -> Quaternion:
    """`a` scaled to length 1, or the identity if it has no length."""


@typing.overload
def normalize(a: Vector) -> Vector:
    """`a` scaled to length 1, or zero if it has no length."""


@builtin
def normalize(*args: Any, **named: Any) -> Any:
    """`a` scaled to length 1, or the identity if it has no length.

    `a` scaled to length 1, or zero if it has no length.
    """


@builtin
def outer(a: Vector, b: Vector) -> Matrix:
    """The column `a` times the row `b`."""


@builtin
def poisson(state: python.int, lam: python.float) -> python.int:
    """A uint32 from the Poisson distribution whose mean is `lam`."""


@builtin
def pow(a: Float, b: Float) -> Float:
    """`a` to the power `b`, with C's special cases."""


@builtin
def quat_between_vectors(a: Vector, b: Vector) -> Quaternion:
    """The shortest rotation from the direction of `a` to that of `b`, which must not be opposite."""


@builtin
def quat_from_axis_angle(axis: Vector, angle: Float) -> Quaternion:
    """The rotation by `angle` radians about a unit `axis`."""


@builtin
def quat_from_euler(e: Vector, i: python.int, j: python.int, k: python.int) -> Quaternion:
    """The rotation about axis `i` by `e[i]`, then about `j` by `e[j]`, then about `k` by `e[k]`."""


@builtin
def quat_from_matrix(mat: Matrix) -> Quaternion:
    """The rotation of a 3x3 matrix, or of the top left of a 4x4 one."""


@builtin
def quat_identity(dtype: Any = ...) -> Quaternion:
    """The rotation that changes nothing."""


@builtin
def quat_inverse(quat: Quaternion) -> Quaternion:
    """The opposite rotation: the conjugate."""


@builtin
def quat_rotate(quat: Quaternion, vec: Vector) -> Vector:
    """`vec` turned by `quat`."""


@builtin
def quat_rotate_inv(quat: Quaternion, vec: Vector) -> Vector:
    """`vec` turned back by `quat`."""


@builtin
def quat_rpy(roll: Float, pitch: Float, yaw: Float) -> Quaternion:
    """The rotation by `roll` about x, then `pitch` about y, then `yaw` about z."""


@builtin
def quat_slerp(a: Quaternion, b: Quaternion, t: Float) -> Quaternion:
    """The rotation that is the fraction `t` of the shorter way from `a` to `b`."""


@typing.overload
def quat_to_axis_angle(quat: Quaternion) -> tuple[Vector, python.float]:
    """A rotation's unit axis (zero if it does not turn) and its angle, from 0 to pi."""


@typing.overload
def quat_to_axis_angle(quat: Quaternion, axis: Vector, angle: Float) -> None:
    """The same, assigned to `axis` and `angle`."""


@builtin
def quat_to_axis_angle(*args: Any, **named: Any) -> Any:
    """A rotation's unit axis (zero if it does not turn) and its angle, from 0 to pi.

    The same, assigned to `axis` and `angle`.
    """


@builtin
def quat_to_euler(q: Quaternion, i: python.int, j: python.int, k: python.int) -> Vector:
    """The angles about the axes `i`, `j` and `k`, in that order, that make up a rotation; each in its axis's place."""


@builtin
def quat_to_matrix(quat: Quaternion) -> Matrix:
    """The 3x3 matrix of a rotation."""


@builtin
def quat_to_rpy(q: Quaternion) -> Vector:
    """The roll, pitch and yaw of a rotation."""


@builtin
def quat_twist(axis: Vector, q: Quaternion) -> Quaternion:
    """The part of a rotation that is about a unit `axis`."""


@builtin
def quat_twist_angle(axis: Vector, q: Quaternion) -> python.float:
    """How far a rotation turns about a unit `axis`, from 0 to two pi."""


@builtin
def quat_twist_angle_signed(axis: Vector, q: Quaternion) -> python.float:
    """How far a rotation turns about a unit `axis`, and which way."""


@builtin
def radians(x: Float) -> Float:
    """An angle in degrees, in radians."""


@typing.overload
def rand_init(seed: python.int) -> python.int:
    """The state that a seed starts from."""


@typing.overload
def rand_init(seed: python.int, offset: python.int) -> python.int:
    """A state of its own for each `offset`, such as the thread's index."""


@builtin
def rand_init(*args: Any, **named: Any) -> Any:
    """The state that a seed starts from.

    A state of its own for each `offset`, such as the thread's index.
    """


@typing.overload
def randf(state: python.int) -> python.float:
    """A float from 0 up to but not including 1."""


@typing.overload
def randf(state: python.int, low: python.float, high: python.float) -> python.float:
    """A float between `low` and `high`."""


@builtin
def randf(*args: Any, **named: Any) -> Any:
    """A float from 0 up to but not including 1.

    A float between `low` and `high`.
    """


@typing.overload
def randi(state: python.int) -> python.int:
    """Any int."""


@typing.overload
def randi(state: python.int, low: python.int, high: python.int) -> python.int:
    """An int from `low` up to but not including `high`."""


@builtin
def randi(*args: Any, **named: Any) -> Any:
    """Any int.

    An int from `low` up to but not including `high`.
    """


@builtin
def randn(state: python.int) -> python.float:
    """A float from the standard normal distribution."""


@typing.overload
def randu(state: python.int) -> python.int:
    """Any uint32."""


@typing.overload
def randu(state: python.int, low: python.int, high: python.int) -> python.int:
    """A uint32 from `low` up to but not including `high`."""


@builtin
def randu(*args: Any, **named: Any) -> Any:
    """Any uint32.

    A uint32 from `low` up to but not including `high`.
    """


@builtin
def rint(x: Float) -> Float:
    """Rounded to nearest, ties to even."""


@builtin
def round(x: Float) -> Float:
    """Rounded to nearest, ties away from zero."""


@builtin
def rshift(a: Int, b: Int) -> Int:
    """`a` shifted right likewise, keeping a signed type's sign."""


@builtin
def sample_cdf(state: python.int, cdf: array[Any]) -> python.int:
    """An index, drawn from a cumulative distribution."""


@builtin
def sample_triangle(state: python.int) -> Vector:
    """Two barycentric coordinates of a point in a triangle."""


@builtin
def sample_unit_cube(state: python.int) -> Vector:
    """A point in the cube of side 1 around the origin."""


@builtin
def sample_unit_disk(state: python.int) -> Vector:
    """A point in the unit disk."""


@builtin
def sample_unit_hemisphere(state: python.int) -> Vector:
    """A point in the half of the unit ball where z is positive."""


@builtin
def sample_unit_hemisphere_surface(state: python.int) -> Vector:
    """A point on the half of the unit sphere where z is positive."""


@builtin
def sample_unit_ring(state: python.int) -> Vector:
    """A point on the unit circle."""


@builtin
def sample_unit_sphere(state: python.int) -> Vector:
    """A point in the unit ball."""


@builtin
def sample_unit_sphere_surface(state: python.int) -> Vector:
    """A point on the unit sphere."""


@builtin
def sample_unit_square(state: python.int) -> Vector:
    """A point in the square of side 1 around the origin."""


@builtin
def shl(a: Int, b: Int) -> Int:
    """`a` shifted left by `b` modulo 32, or modulo 64 for 64-bit types."""


@builtin
def shr(a: Int, b: Int) -> Int:
    """`a` shifted right likewise, keeping a signed type's sign."""


@typing.overload
def sign(x: Scalar) -> Scalar:
    """-1 if `x` is negative, and otherwise 1, even for zero."""


@typing.overload
def sign(x: Vector) -> Vector:
    """The sign of each component."""


@builtin
def sign(*args: Any, **named: Any) -> Any:
    """-1 if `x` is negative, and otherwise 1, even for zero.

    The sign of each component.
    """


@builtin
def sin(x: Float) -> Float:
    """The sine."""


@builtin
def sinh(x: Float) -> Float:
    """The hyperbolic sine."""


@builtin
def skew(vec: Vector) -> Matrix:
    """The matrix that takes `x` to `cross(vec, x)`."""


@builtin
def smooth_normalize(v: Any, delta: python.float = ...) -> Any:
    """`v` over its pseudo-Huber norm."""


@builtin
def smoothstep(a: Float, b: Float, x: Float) -> Float:
    """Rises from 0 at `a` to 1 at `b`, and is level at both."""


@builtin
def spatial_adjoint(r: Matrix, s: Matrix) -> Matrix:
    """The 6x6 matrix with `r` twice on its diagonal, and `s` below it."""


@builtin
def spatial_bottom(svec: Vector) -> Vector:
    """The linear part."""


@builtin
def spatial_cross(a: Vector, b: Vector) -> Vector:
    """How fast the motion `b` changes in a frame that moves with `a`."""


@builtin
def spatial_cross_dual(a: Vector, b: Vector) -> Vector:
    """How fast the force `b` changes in a frame that moves with `a`."""


@builtin
def spatial_dot(a: Vector, b: Vector) -> python.float:
    """The dot product of two spatial vectors."""


@builtin
def spatial_top(svec: Vector) -> Vector:
    """The angular part."""


@builtin
def sqrt(x: Float) -> Float:
    """The square root."""


@builtin
def step(x: Scalar) -> Scalar:
    """1 if `x` is negative, and otherwise 0."""


@builtin
def sub(a: Scalar, b: Scalar) -> Scalar:
    """The difference."""


@builtin
def tan(x: Float) -> Float:
    """The tangent."""


@builtin
def tanh(x: Float) -> Float:
    """The hyperbolic tangent."""


@builtin
def trace(a: Matrix) -> python.float:
    """The sum of the diagonal of a square matrix."""


@builtin
def transform_compose(position: Vector, rotation: Quaternion, scale: Vector) -> Matrix:
    """The 4x4 matrix that scales, then rotates, then moves."""


@builtin
def transform_decompose(m: Matrix) -> tuple[Vector, Quaternion, Vector]:
    """The position, rotation and scale that `transform_compose` would make this 4x4 matrix from."""


@builtin
def transform_from_matrix(mat: Matrix) -> Transform:
    """The transform of a 4x4 matrix that only rotates and moves."""


@builtin
def transform_get_rotation(xform: Transform) -> Quaternion:
    """A transform's rotation."""


@builtin
def transform_get_translation(xform: Transform) -> Vector:
    """A transform's position."""


@builtin
def transform_identity(dtype: Any = ...) -> Transform:
    """The transform that changes nothing."""


@builtin
def transform_inverse(xform: Transform) -> Transform:
    """The transform that undoes `xform`."""


@builtin
def transform_multiply(a: Transform, b: Transform) -> Transform:
    """The transform `b`, and then `a`."""


@typing.overload
def transform_point(xform: Transform, point: Vector) -> Vector:
    """A point, rotated and then moved."""


@typing.overload
def transform_point(mat: Matrix, point: Vector) -> Vector:
    """A 4x4 matrix times the column (x, y, z, 1), with no division by the result's w."""


@builtin
def transform_point(*args: Any, **named: Any) -> Any:
    """A point, rotated and then moved.

    A 4x4 matrix times the column (x, y, z, 1), with no division by the result's w.
    """


@builtin
def transform_set_rotation(xform: Transform, q: Quaternion) -> None:
    """Replaces the rotation of `xform`."""


@builtin
def transform_set_translation(xform: Transform, p: Vector) -> None:
    """Replaces the position of `xform`."""


@builtin
def transform_to_matrix(xform: Transform) -> Matrix:
    """The 4x4 matrix of a transform."""


@builtin
def transform_twist(t: Transform, x: Vector) -> Vector:
    """A spatial velocity, carried into another frame."""


@typing.overload
def transform_vector(xform: Transform, vec: Vector) -> Vector:
    """A direction, rotated but not moved."""


@typing.overload
def transform_vector(mat: Matrix, vec: Vector) -> Vector:
    """A 4x4 matrix times the column (x, y, z, 0)."""


@builtin
def transform_vector(*args: Any, **named: Any) -> Any:
    """A direction, rotated but not moved.

    A 4x4 matrix times the column (x, y, z, 0).
    """


@builtin
def transform_wrench(t: Transform, x: Vector) -> Vector:
    """A spatial force, carried into another frame."""


@builtin
def transpose(a: Matrix) -> Matrix:
    """The matrix with its rows as columns."""


@builtin
def trunc(x: Float) -> Float:
    """Rounded toward zero."""


@builtin
def unot(a: Any) -> python.bool:
    """`not a`."""


@builtin
def value(x: Float) -> Float:
    """`x` itself."""


@builtin
def velocity_at_point(qd: Vector, r: Vector) -> Vector:
    """The velocity of the point at `r` on a body that moves with `qd`."""
