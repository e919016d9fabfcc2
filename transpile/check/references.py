"""Arguments by reference. The helper works on a copy, which is written back when it returns."""

from __future__ import annotations

import ast

from transpile.check import places
from transpile.check.context import Context
from transpile.check.refusals import Refusal
from transpile.check.values import Value, array_type, leaves_of
from transpile.ir import effects
from transpile.ir import nodes as n


def target(cx: Context, node: ast.expr | None, value: Value, is_builtin: bool) -> n.Expr | None:
    """The place that an argument updates, if any. As in Warp, a builtin updates only a whole variable."""
    if isinstance(node, ast.Name):
        value = cx.variables.read(node.id)
    elif is_builtin:
        return None
    if not isinstance(value, n.Expr) or not places.is_place(value):
        if is_builtin or array_type(value):
            return None
        raise Refusal("this function takes an argument by reference", "pass a variable, or a part of one")
    place = cx.reusable(value)
    root = places.origins(place)[0]
    if isinstance(root, n.Var) and (root in cx.frame.steady or root in cx.variables.ever_known):
        cx.frame.volatile.add(root.name)
    return place


def check_apart(targets: list[n.Expr], arguments: list[Value]) -> None:
    """A copy is as good as a reference only if the helper has no other way to the same place."""
    arrays = [effects.root(leaf) for leaf in leaves_of(tuple(arguments)) if array_type(leaf)]
    for place in targets:
        in_argument = any(isinstance(start, n.Element) and start.array in arrays for start in places.origins(place))
        if in_argument or sum(_is_within(place, other) for other in targets) > 1:
            raise Refusal("an argument by reference overlaps another argument", "pass a copy, and store it afterwards")


def _is_within(part: n.Expr, whole: n.Expr) -> bool:
    return part == whole or (isinstance(part, n.Field | n.Component) and _is_within(part.base, whole))
