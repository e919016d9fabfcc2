"""What statements and routines read and write."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from transpile.ir import nodes as n
from transpile.ir.types import Array
from transpile.ir.walk import Contents, contents, operands, remembered, routines, statements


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
    if type(stmt) is n.Assign:
        return (stmt.value,) if type(stmt.target) is n.Var else (stmt.value, *place_indices(stmt.target))
    if type(stmt) is n.Declare:
        return (stmt.value,)
    if type(stmt) is n.For:
        return (stmt.start, stmt.stop, stmt.step)
    if type(stmt) is n.Atomic:
        return (*place_indices(stmt.target), *stmt.args)
    if type(stmt) is n.Invoke:
        return stmt.args
    return () if type(stmt) is n.Allocate else operands(stmt)


def assigned_by(stmt: n.Stmt) -> n.Var | None:
    """The variable, other than an array, that a statement itself assigns in whole or in part."""
    if type(stmt) is n.Assign:
        start = stmt.target if type(stmt.target) is n.Var else origin(stmt.target)
        return start if type(start) is n.Var else None
    if isinstance(stmt, (n.Declare, n.For)):
        return stmt.var
    return stmt.result if isinstance(stmt, (n.Atomic, n.Invoke)) else None


def assigned(block: Iterable[n.Stmt]) -> set[n.Var]:
    """The variables, other than arrays, that a block assigns at any depth."""
    return {var for stmt in statements(block) if (var := assigned_by(stmt))}


@remembered
def assignment_counts(routine: n.Routine) -> dict[n.Var, int]:
    """For each variable that a routine assigns, the number of statements that do."""
    counts: dict[n.Var, int] = {}
    for stmt in statements(routine.body):
        if var := assigned_by(stmt):
            counts[var] = counts.get(var, 0) + 1
    return counts


def single_assignments(routine: n.Routine) -> set[n.Var]:
    """The local variables that just one statement assigns."""
    return {var for var, count in assignment_counts(routine).items() if count == 1}.difference(routine.params)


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


@remembered
def accesses(routine: n.Routine) -> Accesses:
    """How a routine uses arrays, through helpers too (whose own arrays are included)."""
    return _accesses(contents(routine))


def block_accesses(block: Iterable[n.Stmt]) -> Accesses:
    return _accesses(Contents.of(block))


def _accesses(inside: Contents) -> Accesses:
    found = Accesses(set(), set(), set())
    # Every mention of an element is a load, but for those that are written.
    loads: dict[n.Var, int] = {}
    for expr in inside.expressions:
        if type(expr) is n.Element:
            loads[expr.array] = loads.get(expr.array, 0) + 1
    for stmt in inside.statements:
        if isinstance(stmt, (n.Assign, n.Atomic)) and isinstance(place := origin(stmt.target), n.Element):
            (found.atomic if isinstance(stmt, n.Atomic) else found.stored).add(place.array)
            loads[place.array] -= 1
    found.loaded.update([array for array, count in loads.items() if count])
    for call in inside.calls:
        _add_call(found, call)
    return found


def _add_call(found: Accesses, call: n.Call | n.Invoke) -> None:
    callee = accesses(call.function)
    if callee.loaded or callee.stored or callee.atomic:
        args = dict(zip(call.function.params, call.args, strict=True))
        for ours, theirs in zip(found, callee, strict=True):
            ours.update(root(args.get(array, array)) for array in theirs)


def has_effects(function: n.Function) -> bool:
    """Use `Function.has_effects`, which remembers the answer."""
    if any(map(_is_observable, contents(function).statements)):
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
