"""Calls of every builtin of the prelude, as kernels that both Warp and transpile can run, and inputs for them."""

import re
from typing import NamedTuple

import numpy as np

THREADS = 64

# What the one-letter and short names in the calls stand for.
VARIABLES = {
    "float": "f g h",
    "wp.float16": "half",
    "wp.float64": "double",
    "int": "i j",
    "wp.vec2": "v2",
    "wp.vec3": "u v w x y z odd",
    "wp.vec3h": "vh",
    "wp.vec3i": "vi",
    "wp.vec4": "v4",
    "wp.spatial_vector": "s t",
    "wp.quat": "p q",
    "wp.transform": "X Y",
    "wp.mat22": "M2",
    "wp.mat33": "A B R",
    "wp.mat44": "M4 T",
    "wp.mat44d": "Md",
}
TYPES = {name: type for type, names in VARIABLES.items() for name in names.split()}

# By the type of the result. In a case of several statements, the last is the result.
CALLS = {
    "float": """
        wp.sign(f) * g | wp.step(f) * g | wp.nonzero(f) * g | wp.frac(f) | wp.degrees(f) | wp.radians(f)
        wp.lerp(f, g, h) | wp.smoothstep(f, g, h) | wp.value(f) | wp.copy(f) | wp.div_approx(f, g + 9.0)
        wp.erfinv(f * 0.5) | wp.erfcinv(f * 0.5 + 1.0) | wp.erfcinv(wp.exp(f * 20.0 - 41.0))
        wp.dot(u, v) | wp.length(u) | wp.length_sq(u) | wp.length(v4) | wp.min(u) | wp.max(u) | wp.min(odd)
        wp.norm_l1(u) | wp.norm_l2(u) | wp.norm_huber(u) | wp.norm_huber(u, 2.0) | wp.norm_pseudo_huber(u, 0.5)
        wp.trace(A) | wp.ddot(A, B) | wp.determinant(M2) | wp.determinant(A) | wp.determinant(M4)
        wp.dot(p, q) | wp.length(q * f) | wp.length_sq(q * f) | wp.spatial_dot(s, t)
        wp.quat_twist_angle(wp.normalize(v), q) | wp.quat_twist_angle_signed(wp.normalize(v), q)
        axis, angle = wp.quat_to_axis_angle(q); angle
    """,
    "int": """
        wp.sign(i) | wp.step(i) | wp.nonzero(i) | int(wp.sign(wp.uint32(i))) | wp.dot(vi, vi) | wp.max(vi)
        int(wp.unot(i))
        wp.bit_count(i) | wp.bit_count(wp.int8(i)) | wp.bit_count(wp.int16(i)) | wp.bit_count(wp.int64(i) * wp.int64(j))
        int(wp.argmin(u)) | int(wp.argmax(u)) | int(wp.argmin(odd)) | int(wp.argmax(odd))
        int(wp.isnan(odd)) + 2 * int(wp.isinf(odd)) + 4 * int(wp.isfinite(odd))
        o = wp.quat(odd, 1.0); int(wp.isnan(o)) + 2 * int(wp.isinf(o)) + 4 * int(wp.isfinite(o))
        m = wp.diag(odd); int(wp.isnan(m)) + 2 * int(wp.isinf(m)) + 4 * int(wp.isfinite(m))
        wp.lower_bound(cdf, f) | wp.lower_bound(cdf, 2, 6, f) | wp.intersect_tri_tri(u, v, w, x, y, z)
        flat = wp.vec3(1.0, 1.0, 0.0); wp.intersect_tri_tri(wp.cw_mul(u, flat), wp.cw_mul(v, flat), \
            wp.cw_mul(w, flat), wp.cw_mul(x, flat), wp.cw_mul(y, flat), wp.cw_mul(z, flat))
        int(wp.rand_init(i)) | int(state) | wp.randi(state) ^ wp.randi(state) | wp.randi(state, -5, 1000)
        int(wp.randu(state)) | int(wp.randu(state, wp.uint32(7), wp.uint32(2000000000))) | wp.sample_cdf(state, cdf)
        wp.cast(wp.randf(state), wp.int32) | int(wp.poisson(state, wp.abs(f) * 4.0)) + wp.randi(state, 0, 9) * 1000
        int(wp.poisson(state, 10.0 + wp.abs(f) * 40.0)) + wp.randi(state, 0, 9) * 1000
    """,
    "wp.vec2": """
        wp.vec2(wp.randf(state, -2.0, 3.0), wp.randn(state)) | wp.sample_triangle(state) | wp.sample_unit_ring(state)
        wp.sample_unit_disk(state) | wp.sample_unit_square(state) | wp.normalize(v2) | v2 * M2 | wp.outer(v2, u) * v
    """,
    "wp.vec3": """
        wp.cross(u, v) | wp.normalize(u) | wp.cw_mul(u, v) | wp.cw_div(u, v + wp.vec3(9.0)) | wp.abs(u)
        wp.cw_mul(wp.sign(u), v) | wp.min(u, v) | wp.max(u, v) | wp.lerp(u, v, f) | wp.smooth_normalize(u)
        A * u | u * A | A @ u | wp.get_diag(A) | wp.vec3(wp.cross(vi, wp.vec3i(1, -2, 3)))
        wp.quat_rotate(q, v) | wp.quat_rotate_inv(q, v) | wp.quat_rotate(q * f, v) | wp.quat_to_rpy(q)
        wp.quat_to_euler(q, 0, 1, 2) | wp.quat_to_euler(q, 2, 1, 0) | wp.quat_to_euler(q, 1, 0, 2)
        wp.quat_to_euler(q, 2, 0, 1) | wp.quat_to_euler(q, 0, 2, 0) | wp.quat_to_euler(q, 2, 1, 2)
        axis, angle = wp.quat_to_axis_angle(q); axis
        axis = wp.vec3(); angle = float(0.0); wp.quat_to_axis_angle(q, axis, angle); axis * angle
        wp.transform_get_translation(X) | wp.transform_point(X, u) | wp.transform_vector(X, u)
        wp.transform_point(M4, u) | wp.transform_vector(M4, u) | wp.spatial_top(s) | wp.spatial_bottom(s)
        wp.velocity_at_point(s, u) | a, b, c = wp.transform_decompose(T); wp.quat_rotate(b, c) + a
        wp.closest_point_edge_edge(u, v, w, x, 1e-6) | wp.closest_point_edge_edge(u, v, w, x, 4.0)
        wp.sample_unit_sphere_surface(state) | wp.sample_unit_sphere(state) | wp.sample_unit_cube(state)
        wp.sample_unit_hemisphere_surface(state) | wp.sample_unit_hemisphere(state)
    """,
    "wp.quat": """
        wp.quat_identity() | p * q | wp.normalize(q * f) | wp.quat_inverse(q) | wp.quat_from_axis_angle(u, f)
        wp.quat_slerp(p, q, f) | wp.quat_between_vectors(v, w) | wp.quat_from_matrix(R) | wp.quat_from_matrix(A)
        wp.quat_from_matrix(T) | wp.quat_rpy(f, g, h) | wp.quat_twist(wp.normalize(v), q) | wp.lerp(p, q, f)
        wp.quat_from_euler(u, 0, 1, 2) | wp.quat_from_euler(u, 2, 0, 2) | wp.transform_get_rotation(X)
    """,
    "wp.transform": """
        wp.transform_identity() | X * Y | wp.transform_multiply(X, Y) | wp.transform_inverse(X) | wp.lerp(X, Y, f)
        wp.transform_from_matrix(T) | Z = X * 1.0; wp.transform_set_translation(Z, u); Z
        Z = X * 1.0; wp.transform_set_rotation(Z, q); Z
    """,
    "wp.spatial_vector": """
        wp.spatial_cross(s, t) | wp.spatial_cross_dual(s, t) | wp.spatial_adjoint(A, B) * s
        wp.transform_twist(X, s) | wp.transform_wrench(X, s)
    """,
    "wp.mat33": """
        A * B | wp.transpose(A) | wp.outer(u, v) | wp.skew(u) | wp.diag(u) | wp.cw_mul(A, B) | wp.lerp(A, B, f)
        wp.cw_div(A, B + wp.mat33(9.0)) | wp.inverse(A) | wp.inverse_approx(A) | wp.quat_to_matrix(q * f)
        wp.outer(u, v2) * wp.inverse(M2) * wp.transpose(wp.outer(v, v2))
    """,
    "wp.mat44": "wp.inverse(M4) | wp.transform_to_matrix(X) | wp.transform_compose(u, q, v)",
    "wp.vec3h": """
        wp.normalize(vh * wp.float16(200.0)) | wp.vec3h(wp.length(vh * wp.float16(200.0)), wp.degrees(half), half)
        wp.vec3h(wp.erfinv(half * wp.float16(0.4)), wp.sign(half), wp.dot(vh, vh)) | wp.vec3h(wp.frac(half))
        wp.vec3h(wp.normalize(wp.quath(vh * wp.float16(200.0), half))[0])
    """,
    "wp.vec4d": """
        wp.inverse(Md)[1] | wp.normalize(Md[0])
        wp.vec4d(wp.erfinv(double * wp.float64(0.5)), wp.erfcinv(wp.exp(wp.float64(170) * double - wp.float64(341))), \
            wp.radians(double), wp.determinant(Md))
    """,
}


class Case(NamedTuple):
    """A kernel holds every case with one type of result, and takes the number of the one to run."""

    kernel: str
    number: int
    text: str
    result: str
    variables: tuple[str, ...]

    @property
    def used(self) -> list[str]:
        return _variables_in(self.text)


def _variables_in(text: str) -> list[str]:
    return [name for name in TYPES if re.search(rf"(?<![\w.]){name}\b", text)]


def _cases():
    for result, calls in CALLS.items():
        for number, text in enumerate(re.split(r"\s*[|\n]\s*", calls.strip())):
            name = f"gives_{result.removeprefix('wp.')}"
            yield Case(name, number, " ".join(text.split()), result, tuple(_variables_in(calls)))


CASES = list(_cases())


def source() -> str:
    lines = []
    for case in CASES:
        if case.number == 0:
            arrays = "".join(f"{name}_in: wp.array[{TYPES[name]}], " for name in case.variables)
            lines += [
                "@wp.kernel",
                f"def {case.kernel}(which: int, cdf: wp.array[float], {arrays}out: wp.array[{case.result}]):",
                "    n = wp.tid()",
                "    state = wp.rand_init(42, n)",
                *(f"    {name} = {name}_in[n]" for name in case.variables),
            ]
        *steps, result = case.text.split("; ")
        lines += [f"    if which == {case.number}:", *(f"        {line}" for line in [*steps, f"out[n] = {result}"])]
    return "\n".join(lines) + "\n"


def blank(type: str) -> np.ndarray:
    """Zeros for an array of the type."""
    name = type.removeprefix("wp.")
    shape = {"quat": (4,), "transform": (7,), "spatial_vector": (6,)}.get(name)
    shape = shape or (tuple(map(int, re.findall(r"\d", name))) if name[:3] in ("vec", "mat") else ())
    dtypes = {"int": np.int32, "i$": np.int32, "h$|16": np.float16, "d$|64": np.float64, "": np.float32}
    return np.zeros((THREADS, *shape), next(dtype for mark, dtype in dtypes.items() if re.search(mark, name)))


def inputs() -> dict[str, np.ndarray]:
    """The first rows are edge cases: zeros, ties, equal operands, singular matrices, half turns."""
    rng = np.random.default_rng(5)
    values = {"cdf": np.float32([0.1, 0.1, 0.25, 0.5, 0.5, 0.75, 0.9, 0.95])}
    for name, type in TYPES.items():
        array = values[name] = blank(type)
        array[:] = rng.uniform(-2, 2, array.shape) * (1000 if array.dtype == np.int32 else 1)
        if "mat" in type:
            array += 5 * np.eye(array.shape[1], dtype=array.dtype) * rng.choice([-1, 1], (*array.shape[:2], 1))
        if name not in "vwxyz":
            array[0], array[1] = 0, 1
    values["f"][2:6] = -2, 2, 0.5, -0.0
    values["h"][6:8] = values["f"][6], values["g"][7]
    values["v"][2] = values["u"][2]
    values["x"][3] = values["w"][3]
    values["odd"][2:8] = np.float32(
        [[np.nan, 1, 0], [1, np.nan, 2], [np.nan] * 3, [np.inf, 0, 1], [0, 1, -np.inf], [np.inf, np.nan, 0]]
    )
    for turns in (values["p"], values["q"], values["X"][:, 3:], values["Y"][:, 3:]):
        turns[:2] = [0, 0, 0, 1], [0, 0, 0, -1]
        turns /= np.linalg.norm(turns, axis=1, keepdims=True)
    values["q"][2:5] = np.eye(4)[:3]
    values["R"][:] = [_rotation_matrix(*turn) for turn in values["q"]]
    values["T"][:, :3, :3] = values["R"] * rng.uniform(0.5, 2, (THREADS, 1, 3))
    return values


def _rotation_matrix(x, y, z, w):
    cross = np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]])
    return np.eye(3) + 2 * w * cross + 2 * cross @ cross
