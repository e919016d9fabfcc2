"""An adjoint does no more than one written by hand would, where it can tell."""

from transpile import autodiff
from transpile.ir import nodes as n
from transpile.ir.dump import dump
from transpile.ir.effects import accesses, inputs
from transpile.ir.walk import statements, subexpressions
from transpile.targets import Options, get_target

HEAD = (
    "@wp.kernel\ndef k(a: float, x: wp.array[float], y: wp.array[float], v: wp.array[wp.vec3]):\n    i = wp.tid()\n    "
)
GATHER = "@wp.kernel\ndef k(at: wp.array[int], x: wp.array[float], y: wp.array[float]):\n    i = wp.tid()\n    "


def adjoint(load, body):
    return autodiff.adjoint(load(HEAD + body.replace("|", "\n    ") + "\n")["k"].ir)


def count(kernel, kind):
    return sum(isinstance(stmt, kind) for stmt in statements(kernel.body))


def test_a_sum_in_memory_leaves_its_adjoint_alone(load):
    saxpy = adjoint(load, "y[i] = a * x[i] + y[i]")
    assert [array.name for array in accesses(saxpy).written] == ["adj_x"]


def test_a_streaming_adjoint_has_no_branch_and_is_widened(load):
    kernel = adjoint(load, "y[i] = a / (1.0 + wp.exp(-x[i]))")
    (source,) = get_target("cuda").emit([kernel], "k", Options())
    assert count(kernel, n.If) == 0 and source.entries[kernel.name]["wide"]


def test_a_zero_adjoint_skips_an_atomic_between_threads(load):
    assert count(adjoint(load, "y[i] = wp.exp(x[0])"), n.If) == 1


def test_a_strided_sum_is_not_run_to_count_its_trips(load):
    assert count(adjoint(load, "for j in range(i, len(x), 7):|  y[i] += wp.sin(x[j])"), n.For) == 1


def test_nothing_is_added_to_a_component_that_is_still_zero(load):
    text = dump(adjoint(load, "p = v[i]|y[i] = p[0] - p[1] + p[2]"))
    assert "adj_p[2] = g" in text and "add(adj_p" not in text and "sub(adj_p" not in text


def test_the_index_of_a_gather_is_loaded_once(load):
    for body in ("y[i] = wp.sin(x[at[i]]) * x[at[i]]", "wp.atomic_add(y, 0, wp.sin(x[at[i]]))"):
        kernel = autodiff.adjoint(load(GATHER + body + "\n")["k"].ir)
        exprs = [expr for stmt in statements(kernel.body) for expr in subexpressions(*inputs(stmt))]
        assert sum(isinstance(expr, n.Element) and expr.array.name == "at" for expr in exprs) == 1


def test_the_index_of_a_gather_stays_behind_its_condition(load):
    kernel = autodiff.adjoint(load(GATHER + "y[i] = wp.sin(x[at[i]]) if i < len(at) else 0.0\n")["k"].ir)
    outside = [expr for stmt in kernel.body for expr in subexpressions(*inputs(stmt))]
    assert not any(isinstance(expr, n.Element) and expr.array.name == "at" for expr in outside)
