"""What statements and routines read and write."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple
from weakref import WeakKeyDictionary

from transpile.ir import nodes as n
from transpile.ir.types import Array
from transpile.ir.walk import operands, routines, statements, subexpressions


def origin(place: n.Expr) -> n.Expr:
    """What is left of an expression without its fields and components: for a place, a `Var` or an `Element`."""
    while isinstance(place, (n.Field, n.Component)):
        place = place.base
    return place


def root(place: n.Expr) -> n.Var:
    """The variable or array that a place, or an array argument, lies in."""
    start = origin(place)
    if isinstance(start, n.Element | n.View):
        return start.array
    assert isinstance(start, n.Var), f"not a place: {place}"
    return start


def place_indices(place: n.Expr) -> tuple[n.Expr, ...]:
    """The expressions that are evaluated to find a place."""
    match place:
        case n.Field():
            return place_indices(place.base)
        case n.Component():
            return (*place_indices(place.base), *place.indices)
        case n.Element() | n.View():
            return place.indices
    return ()


def inputs(stmt: n.Stmt) -> tuple[n.Expr, ...]:
    """The expressions that a statement evaluates: its `operands` without the places that it writes."""
    match stmt:
        case n.Assign():
            return (stmt.value, *place_indices(stmt.target))
        case n.Atomic():
            return (*place_indices(stmt.target), *stmt.args)
        case n.Invoke():
            return stmt.args
        case n.For():
            return (stmt.start, stmt.stop, stmt.step)
        case n.Declare():
            return (stmt.value,)
        case n.Allocate():
            return ()
    return operands(stmt)


def assigned_by(stmt: n.Stmt) -> n.Var | None:
    """The variable, other than an array, that a statement itself assigns in whole or in part."""
    match stmt:
        case n.Assign():
            start = origin(stmt.target)
            return start if isinstance(start, n.Var) else None
        case n.Atomic() | n.Invoke():
            return stmt.result
        case n.For() | n.Declare():
            return stmt.var
    return None


def assigned(block: Iterable[n.Stmt]) -> set[n.Var]:
    """The variables, other than arrays, that a block assigns at any depth."""
    return {var for stmt in statements(block) if (var := assigned_by(stmt))}


class Accesses(NamedTuple):
    """Array variables, by how their elements are used. An atomic is neither a load nor a store."""

    loaded: set[n.Var]
    stored: set[n.Var]
    atomic: set[n.Var]

    @property
    def written(self) -> set[n.Var]:
        return self.stored | self.atomic

    @property
    def touched(self) -> set[n.Var]:
        return self.loaded | self.stored | self.atomic


_ACCESSES: WeakKeyDictionary[n.Routine, Accesses] = WeakKeyDictionary()


def accesses(routine: n.Routine) -> Accesses:
    """How a routine uses arrays, through helpers too (whose own arrays are included).

    Do not change the result: it is shared.
    """
    if routine not in _ACCESSES:
        _ACCESSES[routine] = block_accesses(routine.body)
    return _ACCESSES[routine]


def block_accesses(block: Iterable[n.Stmt]) -> Accesses:
    found = Accesses(set(), set(), set())
    for stmt in statements(block):
        if isinstance(stmt, n.Assign) and isinstance(origin(stmt.target), n.Element):
            found.stored.add(root(stmt.target))
        elif isinstance(stmt, n.Atomic):
            found.atomic.add(root(stmt.target))
        elif isinstance(stmt, n.Invoke):
            _add_call(found, stmt)
        for expr in subexpressions(*inputs(stmt)):
            if type(expr) is n.Element:
                found.loaded.add(expr.array)
            elif type(expr) is n.Call:
                _add_call(found, expr)
    return found


def _add_call(found: Accesses, call: n.Call | n.Invoke) -> None:
    callee = accesses(call.function)
    if callee.loaded or callee.stored or callee.atomic:
        args = dict(zip(call.function.params, call.args, strict=True))
        for ours, theirs in zip(found, callee, strict=True):
            ours.update(root(args.get(array, array)) for array in theirs)


def has_effects(function: n.Function) -> bool:
    """Use `Function.has_effects`, which remembers the answer."""
    if any(map(_is_observable, statements(function.body))):
        return True
    written = accesses(function).written
    if not written or not written.isdisjoint(function.params):
        return bool(written)
    bodies = (routine.body for routine in routines(function))
    return not written <= {stmt.var for body in bodies for stmt in statements(body) if isinstance(stmt, n.Allocate)}


def _is_observable(stmt: n.Stmt) -> bool:
    match stmt:
        case n.Invoke():
            return stmt.function.has_effects
        case n.Allocate():
            return isinstance(stmt.var.type, Array) and stmt.var.type.space == "shared"
    return isinstance(stmt, n.Barrier | n.Check | n.Print)
