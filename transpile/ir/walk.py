"""The one walker: iterators over the IR, and the rewriter that passes are built on."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from operator import attrgetter
from typing import Any, ClassVar, TypeVar
from weakref import WeakKeyDictionary

from transpile.ir import nodes as n

R = TypeVar("R", bound=n.Routine)


# Every pass spends its time here, and a look-up by class is several times quicker than a `match`.
_CHILDREN: dict[type, Callable[[Any], tuple[n.Expr, ...]]] = {
    **dict.fromkeys((n.Op, n.Native, n.Call, n.Logical), attrgetter("args")),
    **dict.fromkeys((n.Element, n.View), lambda e: (e.array, *e.indices)),
    n.Component: lambda e: (e.base, *e.indices),
    n.Field: lambda e: (e.base,),
    n.Construct: attrgetter("items"),
    n.Conditional: attrgetter("condition", "then", "otherwise"),
    n.Extent: lambda e: (e.array,),
}
_REBUILD: dict[type, Callable[[Rewriter, Any], n.Expr]] = {
    n.Var: lambda r, e: r.var(e),
    n.Op: lambda r, e: n.Op(e.name, r.exprs(e.args), e.type),
    n.Native: lambda r, e: n.Native(e.form, e.text, r.exprs(e.args), e.type, e.needs),
    n.Call: lambda r, e: n.Call(r.function(e.function), r.exprs(e.args), e.type),
    n.Logical: lambda r, e: n.Logical(e.name, r.exprs(e.args), e.type),
    n.Element: lambda r, e: n.Element(r.var(e.array), r.exprs(e.indices), e.type),
    n.View: lambda r, e: n.View(r.var(e.array), r.exprs(e.indices), e.type),
    n.Component: lambda r, e: n.Component(r.expr(e.base), r.exprs(e.indices), e.type),
    n.Field: lambda r, e: n.Field(r.expr(e.base), e.name, e.type),
    n.Construct: lambda r, e: n.Construct(r.exprs(e.items), e.type),
    n.Conditional: lambda r, e: n.Conditional(r.expr(e.condition), r.expr(e.then), r.expr(e.otherwise), e.type),
    n.Extent: lambda r, e: n.Extent(r.var(e.array), e.axis, e.type),
}
_COMPOUND = (n.If, n.For, n.While)
_CALLEES: WeakKeyDictionary[n.Routine, tuple[n.Function, ...]] = WeakKeyDictionary()


def children(expr: n.Expr) -> tuple[n.Expr, ...]:
    """An expression's direct operands, in the order of evaluation."""
    get = _CHILDREN.get(type(expr))
    return get(expr) if get else ()


def subexpressions(*roots: n.Expr) -> Iterator[n.Expr]:
    """The roots and everything under them, parents first."""
    stack = list(roots[::-1])
    while stack:
        expr = stack.pop()
        yield expr
        if get := _CHILDREN.get(type(expr)):
            stack += get(expr)[::-1]


def operands(stmt: n.Stmt) -> tuple[n.Expr, ...]:
    """A statement's own expressions, with the places that it writes, but not those of nested blocks."""
    match stmt:
        case n.Assign():
            return (stmt.value, stmt.target)
        case n.Declare():
            return (stmt.value, stmt.var)
        case n.If():
            return tuple(arm.condition for arm in stmt.arms)
        case n.For():
            return (stmt.start, stmt.stop, stmt.step, stmt.var)
        case n.While():
            return (stmt.condition,)
        case n.Return() if stmt.value is not None:
            return (stmt.value,)
        case n.Atomic():
            return (stmt.target, *stmt.args, *([stmt.result] if stmt.result else []))
        case n.Invoke():
            return (*stmt.args, *([stmt.result] if stmt.result else []))
        case n.Check():
            return (stmt.condition, *stmt.values)
        case n.Print():
            return stmt.args
        case n.Allocate():
            return (stmt.var,)
    return ()


def blocks(stmt: n.Stmt) -> tuple[n.Block, ...]:
    """The blocks directly inside a statement."""
    match stmt:
        case n.If():
            return (*(arm.body for arm in stmt.arms), stmt.otherwise)
        case n.For() | n.While():
            return (stmt.body,)
    return ()


def statements(block: Iterable[n.Stmt]) -> Iterator[n.Stmt]:
    """Every statement of a block, nested ones included, in source order."""
    stack = list(block)[::-1]
    while stack:
        stmt = stack.pop()
        yield stmt
        if isinstance(stmt, _COMPOUND):
            for inner in reversed(blocks(stmt)):
                stack += inner[::-1]


def expressions(block: Iterable[n.Stmt]) -> Iterator[n.Expr]:
    """Every expression of a block, at any depth. It does not look into called functions."""
    for stmt in statements(block):
        yield from subexpressions(*operands(stmt))


def calls(block: Iterable[n.Stmt]) -> Iterator[n.Call | n.Invoke]:
    for stmt in statements(block):
        yield from [expr for expr in subexpressions(*operands(stmt)) if type(expr) is n.Call]
        if isinstance(stmt, n.Invoke):
            yield stmt


def functions(*roots: n.Routine) -> list[n.Function]:
    """Every function that the roots reach, once, each after all that it calls."""
    found: dict[n.Function, None] = {}

    def visit(routine: n.Routine) -> None:
        if routine not in _CALLEES:
            _CALLEES[routine] = tuple(call.function for call in calls(routine.body))
        for callee in _CALLEES[routine]:
            if callee not in found:
                visit(callee)
                found[callee] = None

    for root in roots:
        visit(root)
    return list(found)


def routines(*roots: n.Routine) -> list[n.Routine]:
    """The functions that the roots reach, then the roots."""
    return [*functions(*roots), *roots]


class Rewriter:
    """Copies IR. A pass overrides the hooks that it needs, and calls `super()` to rewrite what is inside.

    Each function that is reached is rewritten once for each rewriter.
    """

    def __init__(self) -> None:
        self._functions: dict[n.Function, n.Function] = {}

    def routine(self, routine: R) -> R:
        """Rewrites a kernel or a function, with all that it calls."""
        return replace(routine, params=tuple(map(self.var, routine.params)), body=self.block(routine.body))

    def function(self, function: n.Function) -> n.Function:
        """The function to call in place of this one."""
        if function not in self._functions:
            self._functions[function] = self.routine(function)
        return self._functions[function]

    def var(self, var: n.Var) -> n.Var:
        """The variable to use in place of this one, wherever it is read, written or declared."""
        return var

    def block(self, block: Iterable[n.Stmt]) -> n.Block:
        return tuple([new for stmt in block for new in self.stmt(stmt)])

    def exprs(self, exprs: Iterable[n.Expr]) -> tuple[n.Expr, ...]:
        return tuple([self.expr(expr) for expr in exprs])

    def place(self, place: n.Expr) -> n.Expr:
        """The target of an `Assign` or `Atomic`."""
        return self.expr(place)

    def expr(self, expr: n.Expr) -> n.Expr:
        rebuild = _REBUILD.get(type(expr))
        return rebuild(self, expr) if rebuild else expr

    def stmt(self, stmt: n.Stmt) -> Iterable[n.Stmt]:
        """The statements to put in place of this one."""
        return (self.copy(stmt),)

    def copy(self, stmt: n.Stmt) -> n.Stmt:
        """The same statement, with its expressions and blocks rewritten."""
        span = stmt.span
        match stmt:
            case n.Assign():
                value = self.expr(stmt.value)
                return n.Assign(self.place(stmt.target), value, span)
            case n.Return() if stmt.value is not None:
                return n.Return(self.expr(stmt.value), span)
            case n.If():
                arms = tuple([n.Arm(self.expr(arm.condition), self.block(arm.body), arm.span) for arm in stmt.arms])
                return n.If(arms, self.block(stmt.otherwise), span)
            case n.For():
                start, stop, step = self.exprs((stmt.start, stmt.stop, stmt.step))
                return n.For(self.var(stmt.var), start, stop, step, self.block(stmt.body), span)
            case n.While():
                return n.While(self.expr(stmt.condition), self.block(stmt.body), span)
            case n.Declare():
                return n.Declare(self.var(stmt.var), self.expr(stmt.value), stmt.mutable, span)
            case n.Atomic():
                result = stmt.result and self.var(stmt.result)
                return n.Atomic(stmt.op, self.place(stmt.target), self.exprs(stmt.args), result, span)
            case n.Invoke():
                result = stmt.result and self.var(stmt.result)
                return n.Invoke(self.function(stmt.function), self.exprs(stmt.args), result, span)
            case n.Check():
                return n.Check(stmt.kind, self.expr(stmt.condition), self.exprs(stmt.values), stmt.message, span)
            case n.Print():
                return n.Print(stmt.format, self.exprs(stmt.args), span)
            case n.Allocate():
                return n.Allocate(self.var(stmt.var), span, stmt.zeroed)
        return stmt


class SharedRewriter(Rewriter):
    """A rewriter whose result depends on the routine alone. Each routine gets an instance of its own.

    Results are remembered for the class, so kernels that shared a helper before the pass share it afterwards.
    """

    _shared: ClassVar[WeakKeyDictionary[n.Function, n.Function]]

    def __init_subclass__(cls) -> None:
        cls._shared = WeakKeyDictionary()

    def function(self, function: n.Function) -> n.Function:
        if function not in self._shared:
            self._shared[function] = type(self)().routine(function)
        return self._shared[function]
