"""Hides float divisors that a driver might work out to be zero. Mesa then drops whatever uses the quotient.

It sees through variables and calls, so a divisor is left alone only if it is a literal, or if it depends on the launch.
"""

from __future__ import annotations

import functools
from collections.abc import Iterator
from dataclasses import replace

from transpile.errors import Span
from transpile.ir import build
from transpile.ir import nodes as n
from transpile.ir.effects import assigned_by
from transpile.ir.types import UINT32, Scalar
from transpile.ir.walk import R, Rewriter, calls, children, expressions, routines, statements
from transpile.ops.terms import Term
from transpile.targets.wgsl import bits


def hide_divisors(kernel: n.Kernel, dim: n.Expr) -> n.Kernel:
    """`dim` is never negative, which gives a zero that no compiler knows of."""
    every = routines(kernel)
    if not any(_divisor(expr) for routine in every for expr in expressions(routine.body)):
        return kernel
    # Callers come first, so that all that is passed for a parameter has been seen when its function is reached.
    doubtful: set[n.Var] = set()
    varying: dict[n.Routine, set[n.Var]] = {}
    for routine in reversed(every):
        known = varying[routine] = _varying(routine, set(routine.params) - doubtful)
        for call in calls(routine.body):
            doubtful.update(
                p for p, arg in zip(call.function.params, call.args, strict=True) if not _varies(arg, known)
            )
    return _Hide(varying, Term(dim).cast(UINT32) >> 31, kernel.span).routine(kernel)


def _divisor(expr: n.Expr) -> n.Expr | None:
    """What a float division divides by, unless that is a literal other than zero."""
    match expr:
        case n.Op("div" | "floordiv" | "mod", (_, divisor)) | n.Native("infix", "/", (_, divisor)):
            is_safe = isinstance(divisor, n.Const) and divisor.value != 0
            return divisor if build.scalar_type(divisor).is_float and not is_safe else None
    return None


def _varies(expr: n.Expr, varying: set[n.Var]) -> bool:
    match expr:
        case n.Var():
            return expr in varying
        case n.Element() | n.Native("name"):
            return True
        case n.Construct():
            return all(_varies(item, varying) for item in expr.items)
        case n.Op("mul", args) if any(isinstance(arg, n.Const) and arg.value == 0 for arg in args):
            return False
    return any(_varies(child, varying) for child in children(expr))


def _varying(routine: n.Routine, params: set[n.Var]) -> set[n.Var]:
    """The variables that are given, somewhere, a value that depends on the launch."""
    varying = set(params)
    for stmt in statements(routine.body):
        if (var := assigned_by(stmt)) and any(_varies(value, varying) for value in _whole_values(stmt)):
            varying.add(var)
    return varying


def _whole_values(stmt: n.Stmt) -> Iterator[n.Expr]:
    if isinstance(stmt, n.Assign) and isinstance(stmt.target, n.Var):
        yield stmt.value
    elif isinstance(stmt, n.For):
        yield stmt.start
    elif isinstance(stmt, n.Invoke):
        yield from stmt.args


class _Hide(Rewriter):
    def __init__(self, varying: dict[n.Routine, set[n.Var]], zero: Term, span: Span) -> None:
        super().__init__()
        self._varying = varying
        self._current: list[set[n.Var]] = []
        self._zero = zero
        self._span = span
        self._opaque = functools.cache(self._make_opaque)

    def _make_opaque(self, type: Scalar) -> n.Function:
        value = n.Var("value", type)
        body = (n.Return(bits.from_words([bits.to_words(value)[0] | self._zero], type), self._span),)
        doc = "The same value. Some drivers drop a division if they can tell that it is by zero."
        return n.Function("divisor", (value,), type, body, self._span, doc)

    def routine(self, routine: R) -> R:
        self._current.append(self._varying[routine])
        new = super().routine(routine)
        self._current.pop()
        return new

    def expr(self, expr: n.Expr) -> n.Expr:
        new, divisor = super().expr(expr), _divisor(expr)
        if divisor is None or _varies(divisor, self._current[-1]):
            return new
        assert isinstance(new, n.Op | n.Native)
        hidden = build.call(self._opaque(build.scalar_type(divisor)), new.args[1])
        return replace(new, args=(new.args[0], hidden))
