"""Removes what emitted code has no use for: asserts, unreachable statements, and values that nothing reads."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from transpile.ir import build
from transpile.ir import nodes as n
from transpile.ir.effects import assigned_by, inputs, root
from transpile.ir.types import Array
from transpile.ir.walk import R, Rewriter, blocks, contents, remembered, subexpressions, with_body

# A routine with none of these has nothing to trim.
_TRIMMED = frozenset({n.Call, n.Invoke, n.Check, n.Return, n.Break, n.Continue})


def prune(kernel: n.Kernel) -> n.Kernel:
    """A kernel keeps all of its parameters. A helper loses unused arrays, and unused parts of a struct of arrays."""
    return _pruned(kernel)[0]


def _pruned(routine: R) -> tuple[R, set[n.Var]]:
    """The routine, and its live variables."""
    if not _TRIMMED.isdisjoint(contents(routine).kinds):
        routine = _Trim().routine(routine)
    live = _live_variables(routine)
    if any(_is_dead(stmt, live) for stmt in contents(routine).statements):
        routine = with_body(routine, _Sweep(live).block(routine.body))
    return routine, live


@remembered
def _pruned_helper(function: n.Function) -> tuple[n.Function, set[n.Var]]:
    """The helper, and those of its old parameters that are still passed."""
    swept, live = _pruned(function)
    # The checker made the dotted parameters, and on WGSL each array makes a copy of the helper.
    kept = [p for p in swept.params if swept.builtin or p in live or not ("." in p.name or isinstance(p.type, Array))]
    return _unwrapped(with_body(swept, swept.body, tuple(kept))), set(kept)


def _unwrapped(function: n.Function) -> n.Function:
    """A builtin that only hands its arguments on takes over the callee's body."""
    match function.body:
        case (n.Return(n.Call(callee, args)),) if function.builtin and not callee.builtin and args == function.params:
            return with_body(function, callee.body, callee.params)
    return function


def _live_variables(routine: n.Routine) -> set[n.Var]:
    """The variables whose values can reach an effect, a condition or a result."""
    sources: dict[n.Var, list[n.Expr]] = {}
    pending: list[n.Expr] = []
    for stmt in contents(routine).statements:
        if isinstance(stmt, n.Assign) and (var := assigned_by(stmt)):
            sources.setdefault(var, []).extend(inputs(stmt))
        else:
            pending += inputs(stmt)
            if isinstance(stmt, (n.Assign, n.Atomic)):
                pending.append(root(stmt.target))
    live: set[n.Var] = set()
    while pending:
        reached = {expr for expr in subexpressions(*pending) if type(expr) is n.Var} - live
        live |= reached
        pending = [expr for var in reached for expr in sources.get(var, ())]
    return live


def _is_dead(stmt: n.Stmt, live: set[n.Var]) -> bool:
    """Whether a statement, or the variable that it gives a value, serves nothing."""
    var = stmt.var if isinstance(stmt, n.Allocate) else assigned_by(stmt)
    if isinstance(stmt, (n.If, n.For)):
        return not any(blocks(stmt)) and var not in live
    return var is not None and var not in live


class _Trim(Rewriter):
    """Drops asserts and unreachable code, and calls the pruned helpers."""

    def _call(self, call: n.Call | n.Invoke) -> tuple[n.Function, tuple[n.Expr, ...]]:
        old = call.function
        new, kept = _pruned_helper(old)
        return new, self.exprs(arg for param, arg in zip(old.params, call.args, strict=True) if param in kept)

    def expr(self, expr: n.Expr) -> n.Expr:
        return n.Call(*self._call(expr), expr.type) if isinstance(expr, n.Call) else super().expr(expr)

    def block(self, block: Iterable[n.Stmt]) -> n.Block:
        kept: list[n.Stmt] = []
        for stmt in block:
            kept += self.stmt(stmt)
            if isinstance(stmt, (n.Return, n.Break, n.Continue)):
                break
        return tuple(kept)

    def stmt(self, stmt: n.Stmt) -> Iterable[n.Stmt]:
        if isinstance(stmt, n.Check):
            return () if stmt.kind == "assert" else (replace(stmt, condition=self.expr(stmt.condition), values=()),)
        if isinstance(stmt, n.Invoke):
            function, args = self._call(stmt)
            if function.has_effects:
                return (n.Invoke(function, args, stmt.result, stmt.span),)
            return (n.Assign(stmt.result, build.call(function, *args), stmt.span),) if stmt.result else ()
        return super().stmt(stmt)


class _Sweep(Rewriter):
    def __init__(self, live: set[n.Var]) -> None:
        super().__init__()
        self._live = live

    def expr(self, expr: n.Expr) -> n.Expr:
        return expr

    def function(self, function: n.Function) -> n.Function:
        return function

    def stmt(self, stmt: n.Stmt) -> Iterable[n.Stmt]:
        new = self.copy(stmt)
        if not _is_dead(new, self._live):
            return (new,)
        return (replace(new, result=None),) if isinstance(new, (n.Atomic, n.Invoke)) else ()
