"""Each construct's adjoint agrees with finite differences, and is the same on every backend."""

import textwrap

import numpy as np
import pytest
from autodiff.judge import Case, assert_backend_agrees

THREADS, WIDTH = 7, 9
HELPERS = """
@wp.struct
class Spring:
    rest: float
    turns: int
    end: wp.vec2

@wp.func
def first_above(x: wp.array[float], limit: float):
    for j in range(x.shape[0]):
        if x[j] > limit:
            return x[j] * limit
    return limit * limit

@wp.func
def both(a: float, b: float):
    return a * b, a / (2.0 + wp.sin(b))

@wp.func
def deposit(y: wp.array[float], at: int, amount: float):
    wp.atomic_add(y, at, amount * amount)
    return wp.cos(amount)

@wp.func
def square_in_place(row: wp.array[float], at: int):
    row[at] = row[at] * row[at]
    return row[at]

@wp.func
def stretch(s: Spring, by: float):
    s.end *= by * s.rest
    s.turns += 1
    return s
"""
# Each is the body of a kernel with the parameters below, after `i = wp.tid()`.
PARAMETERS = "x: wp.array[float], y: wp.array[float], rows: wp.array2d[float], picks: wp.array[int], n: int"
BODIES = {
    "overwritten_variables": "a = x[i]|b = a * a|a = wp.sin(b) * a|a, b = b, a|y[i] = a * b",
    "branch_changes_its_condition": "a = x[i]|if a > 0.0:|  a = -a * a|elif a > -0.5:|  a = a * x[0]|y[i] = a * a",
    "early_returns": "if x[i] > 1.0:|  return|y[i] = x[i]|if x[i] < 0.0:|  if i > 2:|    return|y[i] *= x[1]",
    "gather": "y[i] = x[picks[i]] * x[-1 - i] * x[0]",
    "scatter": "wp.atomic_add(y, picks[i], x[i] * x[i])|wp.atomic_sub(y, 0, wp.sin(x[i]))",
    "all_store_one_element": "y[0] = x[1] * x[2]",
    "all_store_then_load": "y[-1] = x[1] * x[2]|y[-1] = x[1] * x[2]|rows[i, 0] = x[i]",
    "constant_overwrites": "y[i] = 1.0|rows[i, 0] = x[i]|rows[i, picks[i]] = 0.0",
    "store_then_load": "y[i] = x[i] * y[i]|y[i] += x[0]|rows[i, 0] = y[i] * y[i]",
    "sums_in_memory": "y[i] = x[i] * y[i] + y[i]|y[i] = y[i] - x[0] * x[i]|y[i] = x[i] - y[i]|rows[i, 0] = y[i] * y[i]",
    "scattered_sums": "for j in range(n):|  rows[i, picks[j]] = rows[i, picks[j]] + x[j] * x[i]",
    "sum_on_the_right": "s = x[i]|for j in range(n):|  s = x[j] * x[j] + s|  s = s - wp.sin(x[j])|y[i] = s * s",
    "strided_loops": (
        "for j in range(i, n, 3):|  y[i] += x[j] * x[j]|for j in range(n, i - 3, picks[1] - i):|  y[i] += wp.sin(x[j])"
    ),
    "parts_of_an_adjoint": (
        "v = wp.vec3(x[i], x[0], x[1])|a = v[0] * v[i % 3]|if i > 2:|  a *= v[1]|y[i] = a * v[2] + wp.dot(v, v)"
    ),
    "two_names_for_an_element": "rows[i, WIDTH - 1] = x[i] * x[i]|rows[i, picks[i]] *= x[0]|y[i] = rows[i, -1] ** 2.0",
    "stored_integer_steers": "picks[i] = i / 2|y[i] = x[picks[i]] * x[i]",
    "product_in_memory": "for j in range(n):|  y[i] = y[i] * x[j]",
    "row_in_place": "for j in range(n):|  rows[i, j] = rows[i, j] * rows[i, j + 1]",
    "trajectory": "for j in range(1, n):|  rows[i, j] = wp.sin(rows[i, j - 1]) * x[j]",
    "trajectory_backwards": "for j in range(n - 1, 0, -1):|  rows[i, j - 1] *= rows[i, j]",
    "linear_recurrence": "for j in range(2, n):|  rows[i, j] += rows[i, j - 2] - 0.5 * rows[i, picks[j]]",
    "short_loop_then_loads": (
        "for j in range(4):|  rows[i, j] = x[j] * x[i]|y[i] = rows[i, int(x[i] * x[i])] * rows[i, 2]"
        "|for j in range(3):|  y[i] *= rows[i, j]"
    ),
    "end_of_trajectory": "for j in range(1, n):|  rows[i, j] = rows[i, j - 1] * x[j]|y[i] = rows[i, n - 1] ** 2.0",
    "pivot": "for j in range(n):|  rows[i, j] += x[j] * rows[i, picks[i]]|if i > 9:|  y[i] *= rows[i, picks[i + 9]]",
    "own_atomics": "a = wp.atomic_add(y, i, x[i])|wp.atomic_max(y, i, x[0] * a)|rows[i, 0] = a * y[i]",
    "contested_maximum": "wp.atomic_max(y, picks[i], x[i] * x[i])",
    "contested_tie": "wp.atomic_min(y, 0, -2.0 * wp.abs(x[i / 4]))",
    "sum": "s = float(0.0)|for j in range(n):|  s += x[j] * x[i]|y[i] = s * s",
    "short_product": "p = x[i]|for j in range(5):|  p *= x[j]|y[i] = p",
    "replayed": "p = x[i]|for j in range(n * 20 + i):|  p = 0.99 * p + 0.02 * wp.sin(p * x[j % n])|y[i] = p",
    "counted_while": "j = i|s = float(0.0)|while j < n:|  s += x[j] * x[j]|  j += 2|y[i] = s * float(j)",
    "until_converged": "a = 2.0 + x[i]|r = a|while wp.abs(r * r - a) > 1e-2:|  r = 0.5 * (r + a / r)|y[i] = r",
    "condition_loads": "while y[i] < 2.0:|  y[i] = y[i] + 0.3 + x[i] * x[i] * y[i] * y[i]",
    "break_and_continue": (
        "p = x[i]|for j in range(n):|  if x[j] < -0.8:|    continue|  p *= x[j]|  if p < -0.2:|    break|  p += x[0]"
        "|y[i] = p * x[j]"
    ),
    "return_from_nested_loops": (
        "p = x[i]|for j in range(n):|  for k in range(j, -1, -2):|    p = wp.sin(p + x[k]) * x[j]|    y[i] = p"
        "|    if p > 0.9:|      return|  p *= x[j]|rows[i, 0] = p"
    ),
    "loop_changes_its_bounds": "m = n|for j in range(m):|  m -= 1|  j += 1|  y[i] += x[m] * x[j]",
    "no_trips": "p = x[i]|for j in range(n, 0):|  p *= p|for j in range(0):|  p *= p|y[i] = p * p",
    "components": "v = wp.vec3(x[i], x[0], 1.0)|v[i % 3] *= v[-1 - i % 2]|v[0] = v[1] * v[2]|y[i] = wp.dot(v, v)",
    "matrices": (
        "m = wp.mat22(x[i], 0.5, x[0], 4.0)|for j in range(n):|  m[j % 2] = m * m[1] * 0.1|y[i] = wp.trace(m * m)"
    ),
    "structs": "s = Spring(x[i], 0, wp.vec2(x[0], x[1]))|while s.turns < 3:|  s = stretch(s, s.end[1])|y[i] = s.end[0]",
    "local_array": (
        "t = wp.zeros(shape=4, dtype=float)|for j in range(n):|  t[j % 4] += x[j] * t[picks[j] % 4] + x[i]"
        "|for j in range(4):|  y[i] += t[j] * t[j]|t[0] = x[0]|rows[i, 0] = t[0] * t[1]"
    ),
    "helpers": "a, b = both(x[i], first_above(x, x[i]))|y[i] = a * both(b, a)[1]",
    "helper_with_effects": "a = deposit(y, picks[i], x[i])|a = deposit(y, 0, a)|rows[i, 0] = a * a",
    "helper_writes_a_view": "a = square_in_place(rows[i], 1)|y[i] = a * square_in_place(rows[i], picks[i])",
    "short_circuits": "y[i] = x[i]|if i > 0 and y[i] > 0.0 or y[i] < -1.0:|  y[i] = y[i] * y[i] if i < 5 else x[0]",
    "random_state": "state = wp.rand_init(3, i)|for j in range(n):|  y[i] += wp.sin(x[j] * wp.randf(state))",
    "integer_casts": "k = int(x[i] * 3.0)|y[i] = x[k] * float(k) + wp.floor(x[i]) * x[i]",
    "half": "h = wp.float16(x[i])|for j in range(3):|  h = h * wp.float16(x[j]) + h|y[i] = float(h * h)",
}
KERNELS = f"WIDTH = {WIDTH}\n{HELPERS}" + "".join(
    f"\n@wp.kernel\ndef {name}({PARAMETERS}):\n    i = wp.tid()\n"
    + textwrap.indent(body.replace("|", "\n"), "    ")
    + "\n"
    for name, body in BODIES.items()
)


@pytest.fixture(scope="module")
def cases(batch):
    rng = np.random.default_rng(4)
    x, y, rows = (rng.uniform(-1.5, 1.5, shape).astype(np.float32) for shape in (WIDTH, WIDTH, (THREADS, WIDTH)))
    picks = np.array([1, -1, 2, 8, 0, -8, 2, 5, 3], np.int32)
    return {name: Case(batch.module[name], THREADS, (x, y, rows, picks, WIDTH - 1)) for name in BODIES}


@pytest.mark.parametrize("name", BODIES)
def test_agrees_with_finite_differences(cases, name):
    cases[name].assert_right()


def test_backend_agrees_with_the_interpreter(cases, backend):
    assert_backend_agrees(backend, [case for name, case in cases.items() if name != "half"])
    assert_backend_agrees(backend, [cases["half"]], rtol=1e-2)
