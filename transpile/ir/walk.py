"""The one walker: iterators over the IR, and the rewriter that passes are built on."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import ClassVar, TypeVar
from weakref import WeakKeyDictionary

from transpile.ir import nodes as n

R = TypeVar("R", bound=n.Routine)


def children(expr: n.Expr) -> tuple[n.Expr, ...]:
    """An expression's direct operands, in the order of evaluation."""
    match expr:
        case n.Var() | n.Const():
            return ()
        case n.Op() | n.Native() | n.Call() | n.Logical():
            return expr.args
        case n.Element() | n.View():
            return (expr.array, *expr.indices)
        case n.Component():
            return (expr.base, *expr.indices)
        case n.Field():
            return (expr.base,)
        case n.Construct():
            return expr.items
        case n.Conditional():
            return (expr.condition, expr.then, expr.otherwise)
        case n.Extent():
            return (expr.array,)
    return ()


def subexpressions(*roots: n.Expr) -> Iterator[n.Expr]:
    """The roots and everything under them, parents first."""
    stack = list(reversed(roots))
    while stack:
        expr = stack.pop()
        yield expr
        stack += reversed(children(expr))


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
        for inner in reversed(blocks(stmt)):
            stack += reversed(inner)


def expressions(block: Iterable[n.Stmt]) -> Iterator[n.Expr]:
    """Every expression of a block, at any depth. It does not look into called functions."""
    for stmt in statements(block):
        yield from subexpressions(*operands(stmt))


def calls(block: Iterable[n.Stmt]) -> Iterator[n.Call | n.Invoke]:
    for stmt in statements(block):
        yield from (expr for expr in subexpressions(*operands(stmt)) if isinstance(expr, n.Call))
        if isinstance(stmt, n.Invoke):
            yield stmt


def functions(*roots: n.Routine) -> list[n.Function]:
    """Every function that the roots reach, once, each after all that it calls."""
    found: dict[n.Function, None] = {}

    def visit(routine: n.Routine) -> None:
        for call in calls(routine.body):
            if call.function not in found:
                visit(call.function)
                found[call.function] = None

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
        match expr:
            case n.Var():
                return self.var(expr)
            case n.Const():
                return expr
            case n.Op():
                return n.Op(expr.name, self.exprs(expr.args), expr.type)
            case n.Element():
                return n.Element(self.var(expr.array), self.exprs(expr.indices), expr.type)
            case n.Component():
                return n.Component(self.expr(expr.base), self.exprs(expr.indices), expr.type)
            case n.Call():
                return n.Call(self.function(expr.function), self.exprs(expr.args), expr.type)
            case n.Native():
                return n.Native(expr.form, expr.text, self.exprs(expr.args), expr.type, expr.needs)
            case n.Field():
                return n.Field(self.expr(expr.base), expr.name, expr.type)
            case n.Construct():
                return n.Construct(self.exprs(expr.items), expr.type)
            case n.Logical():
                return n.Logical(expr.name, self.exprs(expr.args), expr.type)
            case n.Conditional():
                condition, then, otherwise = self.exprs((expr.condition, expr.then, expr.otherwise))
                return n.Conditional(condition, then, otherwise, expr.type)
            case n.Extent():
                return n.Extent(self.var(expr.array), expr.axis, expr.type)
            case n.View():
                return n.View(self.var(expr.array), self.exprs(expr.indices), expr.type)
        return expr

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
                return n.Allocate(self.var(stmt.var), span)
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
