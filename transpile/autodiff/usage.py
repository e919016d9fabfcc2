"""What routines and statements use, where `ir.effects` does not say."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from transpile.autodiff.types import is_differentiable
from transpile.ir import nodes as n
from transpile.ir.effects import accesses, assigned_by, inputs, origin, root
from transpile.ir.types import Array
from transpile.ir.walk import Rewriter, blocks, calls, children, remembered, statements, subexpressions


class LocalRewriter(Rewriter):
    """A rewriter that leaves the helpers alone."""

    def function(self, function: n.Function) -> n.Function:
        return function


class Usage(NamedTuple):
    """How a routine uses its arrays, through helpers too."""

    # Loaded by the routine or by a `func_grad`, or the target of an atomic whose result is used.
    read: set[n.Var]
    # Holding floats that an atomic chooses between, so that only the winner has a gradient.
    contested: set[n.Var]
    # Whether it has a barrier or a shared array.
    cooperates: bool


@remembered
def usage(routine: n.Routine) -> Usage:
    read, contested, cooperates = set(accesses(routine).loaded), set(), False
    for stmt in statements(routine.body):
        cooperates |= isinstance(stmt, n.Barrier) or (isinstance(stmt, n.Allocate) and is_shared(stmt.var))
        if isinstance(stmt, n.Atomic) and stmt.result:
            read.add(root(stmt.target))
        if isinstance(stmt, n.Atomic) and is_contest(stmt):
            contested.add(root(stmt.target))
    for call in calls(routine.body):
        inner = usage(call.function)
        cooperates |= inner.cooperates
        for param, arg in zip(call.function.params, call.args, strict=True):
            if param in inner.read:
                read.add(root(arg))
            if param in inner.contested:
                contested.add(root(arg))
    if isinstance(routine, n.Function) and routine.gradient and any(map(is_array, routine.params)):
        gradient = routine.gradient()
        pairs = zip(routine.params, gradient.params, strict=False)
        read.update(ours for ours, theirs in pairs if theirs in accesses(gradient).loaded)
    return Usage(read, contested, cooperates)


def is_contest(stmt: n.Atomic) -> bool:
    return stmt.op not in ("add", "sub") and is_differentiable(stmt.target.type)


def is_array(value: n.Expr) -> bool:
    return isinstance(value.type, Array)


def is_global(value: n.Expr) -> bool:
    return isinstance(value.type, Array) and value.type.space == "global"


def is_shared(value: n.Expr) -> bool:
    return isinstance(value.type, Array) and value.type.space == "shared"


def variables(*exprs: n.Expr) -> set[n.Var]:
    """The variables and arrays that expressions mention."""
    return {expr for expr in subexpressions(*exprs) if isinstance(expr, n.Var)}


def sure_loads(expr: n.Expr) -> Iterator[n.Expr]:
    """The places in arrays that arithmetic is sure to load."""
    if isinstance(origin(expr), n.Element):
        yield expr
    elif isinstance(expr, n.Op | n.Call | n.Construct) and is_differentiable(expr.type):
        for child in children(expr):
            yield from sure_loads(child)


def written_by(stmt: n.Stmt) -> list[n.Var]:
    """The variables, and the local or shared array, that a statement itself changes."""
    found = [var] if (var := assigned_by(stmt)) else []
    if isinstance(stmt, n.Assign | n.Atomic) and not is_global(target := root(stmt.target)) and target is not var:
        found.append(target)
    return found


def changed(block: Iterable[n.Stmt]) -> dict[n.Var, None]:
    """What `written_by` finds at any depth, in source order."""
    return {var: None for stmt in statements(block) for var in written_by(stmt)}


def exposed(block: Iterable[n.Stmt]) -> set[n.Var]:
    """The variables and arrays whose values on entry a block may read."""
    found: set[n.Var] = set()
    _expose(block, set(), found)
    return found


def _expose(block: Iterable[n.Stmt], known: set[n.Var], found: set[n.Var]) -> set[n.Var]:
    """Returns what the block surely assigns, beyond `known`, which it leaves as it was."""
    added: set[n.Var] = set()
    for stmt in block:
        whole = replaced_by(stmt)
        found |= variables(*inputs(stmt)) - known
        new = {whole} - known if whole else set()
        if isinstance(stmt, n.If):
            new = set.intersection(*(_expose(inner, known, found) for inner in blocks(stmt)))
        elif isinstance(stmt, n.For | n.While):
            _expose(stmt.body, known | {stmt.var} if isinstance(stmt, n.For) else known, found)
        known |= new
        added |= new
    known -= added
    return added


def replaced_by(stmt: n.Stmt) -> n.Var | None:
    """The variable or array whose whole value a statement is sure to replace."""
    if isinstance(stmt, n.Assign):
        return stmt.target if isinstance(stmt.target, n.Var) else None
    return stmt.result if isinstance(stmt, n.Atomic | n.Invoke) else None
