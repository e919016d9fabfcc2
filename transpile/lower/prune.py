"""Removes what emitted code has no use for: asserts, unreachable statements, and values that nothing reads."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from weakref import WeakKeyDictionary

from transpile.ir import build
from transpile.ir import nodes as n
from transpile.ir.effects import assigned_by, inputs, root
from transpile.ir.types import Array
from transpile.ir.walk import R, Rewriter, blocks, statements, subexpressions

# Each helper once it is pruned, with those of its old parameters that are still passed.
_PRUNED: WeakKeyDictionary[n.Function, tuple[n.Function, set[n.Var]]] = WeakKeyDictionary()


def prune(kernel: n.Kernel) -> n.Kernel:
    """A kernel keeps all of its parameters. A helper loses unused arrays, and unused parts of a struct of arrays."""
    return _sweep(_Trim().routine(kernel))


def _sweep(routine: R) -> R:
    live = _live_variables(routine.body)
    swept = replace(routine, body=_Sweep(live).block(routine.body))
    if isinstance(swept, n.Kernel) or swept.builtin:
        return swept
    # The checker made the dotted parameters, and on WGSL each array makes a copy of the helper.
    kept = (p for p in swept.params if p in live or not ("." in p.name or isinstance(p.type, Array)))
    return replace(swept, params=tuple(kept))


def _unwrapped(function: n.Function) -> n.Function:
    """A builtin that only hands its arguments on takes over the callee's body."""
    match function.body:
        case (n.Return(n.Call(callee, args)),) if function.builtin and not callee.builtin and args == function.params:
            return replace(function, params=callee.params, body=callee.body)
    return function


def _live_variables(body: n.Block) -> set[n.Var]:
    """The variables whose values can reach an effect, a condition or a result."""
    sources: dict[n.Var, list[n.Expr]] = {}
    pending: list[n.Expr] = []
    for stmt in statements(body):
        if isinstance(stmt, n.Assign) and (var := assigned_by(stmt)):
            sources.setdefault(var, []).extend(inputs(stmt))
        else:
            pending += inputs(stmt)
            if isinstance(stmt, n.Assign | n.Atomic):
                pending.append(root(stmt.target))
    live: set[n.Var] = set()
    while pending:
        for expr in subexpressions(pending.pop()):
            if isinstance(expr, n.Var) and expr not in live:
                live.add(expr)
                pending += sources.get(expr, ())
    return live


class _Trim(Rewriter):
    """Drops asserts and unreachable code, and calls the pruned helpers."""

    def _call(self, call: n.Call | n.Invoke) -> tuple[n.Function, tuple[n.Expr, ...]]:
        old = call.function
        if old not in _PRUNED:
            swept = _sweep(_Trim().routine(old))
            _PRUNED[old] = _unwrapped(swept), set(swept.params)
        new, kept = _PRUNED[old]
        return new, self.exprs(arg for param, arg in zip(old.params, call.args, strict=True) if param in kept)

    def expr(self, expr: n.Expr) -> n.Expr:
        return n.Call(*self._call(expr), expr.type) if isinstance(expr, n.Call) else super().expr(expr)

    def block(self, block: Iterable[n.Stmt]) -> n.Block:
        kept: list[n.Stmt] = []
        for stmt in block:
            kept += self.stmt(stmt)
            if isinstance(stmt, n.Return | n.Break | n.Continue):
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
        var = stmt.var if isinstance(stmt, n.Allocate) else assigned_by(stmt)
        if var and var not in self._live:
            if isinstance(stmt, n.Assign | n.Allocate):
                return ()
            if isinstance(stmt, n.Atomic | n.Invoke):
                return (replace(stmt, result=None),)
        new = self.copy(stmt)
        is_empty = isinstance(new, n.If | n.For) and not any(blocks(new)) and var not in self._live
        return () if is_empty else (new,)
