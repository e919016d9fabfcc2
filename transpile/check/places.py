"""What can be assigned to.

Besides the IR's places, the checker has two of its own: a `Construct` of components, which is a row or a slice; and a
`Conditional` of elements, which is an element of a `OneOf`. Neither is left in the target of a statement.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from transpile.ir import effects
from transpile.ir import nodes as n
from transpile.ir.types import Array


def origins(place: n.Expr) -> list[n.Expr]:
    """What a place may lie in: for a true place, a `Var` or `Element`s."""
    start = effects.origin(place.items[0] if isinstance(place, n.Construct) and place.items else place)
    return [*origins(start.then), *origins(start.otherwise)] if isinstance(start, n.Conditional) else [start]


def is_place(value: object) -> bool:
    if isinstance(value, n.Construct):
        return all(isinstance(item, n.Component) and is_place(item) for item in value.items)
    if not isinstance(value, n.Expr) or isinstance(value.type, Array):
        return False
    return isinstance(effects.origin(value), n.Var) or in_memory(value)


def in_memory(place: n.Expr) -> bool:
    return all(isinstance(start, n.Element) for start in origins(place))


def is_chosen_element(expr: n.Expr) -> bool:
    """Whether it is an element of a `OneOf`, or like one in having nothing but variables to evaluate."""
    if isinstance(expr, n.Element):
        return all(isinstance(index, n.Var | n.Const) for index in expr.indices)
    if not isinstance(expr, n.Conditional) or not isinstance(expr.condition, n.Op):
        return False
    is_simple = all(isinstance(arg, n.Var | n.Const) for arg in expr.condition.args)
    return is_simple and is_chosen_element(expr.then) and is_chosen_element(expr.otherwise)


def map_indices(place: n.Expr, change: Callable[[n.Expr], n.Expr]) -> n.Expr:
    """The place with each expression that finds it changed. Anything else is changed as a whole."""
    match place:
        case n.Var():
            return place
        case n.Field():
            return replace(place, base=map_indices(place.base, change))
        case n.Component():
            return n.Component(map_indices(place.base, change), tuple(map(change, place.indices)), place.type)
        case n.Element() | n.View():
            return replace(place, indices=tuple(map(change, place.indices)))
        case n.Construct():
            return n.Construct(tuple([map_indices(item, change) for item in place.items]), place.type)
        case n.Conditional() if is_chosen_element(place):
            then, otherwise = map_indices(place.then, change), map_indices(place.otherwise, change)
            return n.Conditional(change(place.condition), then, otherwise, place.type)
    return change(place)


def resolved(stmt: n.Assign | n.Atomic) -> n.Stmt:
    """The statement, or an `if` of copies of it, whose targets are the IR's places."""
    start = effects.origin(stmt.target)
    if not isinstance(start, n.Conditional):
        return stmt
    then, otherwise = (
        resolved(replace(stmt, target=_moved(stmt.target, arm))) for arm in (start.then, start.otherwise)
    )
    return n.If((n.Arm(start.condition, (then,), stmt.span),), (otherwise,), stmt.span)


def _moved(place: n.Expr, start: n.Expr) -> n.Expr:
    return replace(place, base=_moved(place.base, start)) if isinstance(place, n.Field | n.Component) else start
