"""Gives each thread of a streaming kernel several neighbouring elements, which it loads and stores all at once."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace

from transpile.errors import Span
from transpile.ir import build
from transpile.ir import nodes as n
from transpile.ir.effects import assigned_by, inputs
from transpile.ir.types import INT32, Array
from transpile.ir.walk import Rewriter, blocks, statements, subexpressions
from transpile.lower.streams import Streams

# The `builtin` of the functions that move a group: (lanes, array, first), where `lanes` is a local array.
LOAD, STORE = "load_lanes", "store_lanes"
_TID = build.coordinate("tid")


def widen(kernel: n.Kernel, streams: Streams, serial_tail: bool = False) -> n.Kernel:
    """The kernel in which `tid` counts groups, while `dim` still counts elements. Prune it afterwards.

    Launch it with at least `dim / elements` threads, and no fewer than `elements`: any others do nothing. The
    elements that fill no group go one to a thread; or all to thread 0, for a target that cannot store part of a word.
    """
    span, dim, length = kernel.span, build.coordinate("dim"), build.const(streams.elements)
    groups, first, lane = n.Var("groups", INT32), n.Var("first", INT32), n.Var("lane", INT32)
    lanes = {array: _lanes_of(array, streams.elements) for array in streams.arrays}
    whole = (
        n.Assign(first, build.op("mul", _TID, length), span),
        *(n.Allocate(var, span) for var in lanes.values()),
        *(_move(LOAD, lanes[array], array, first, span) for array in streams.loaded),
        _loop(lane, build.const(0), length, _Copy(kernel, build.op("add", first, lane), lanes, lane).body, span),
        *(_move(STORE, lanes[array], array, first, span) for array in streams.stored),
    )
    body: n.Block = (
        n.Assign(groups, build.op("shr", dim, build.const(streams.elements.bit_length() - 1)), span),
        _when(build.op("lt", _TID, groups), whole, span),
    )
    if streams.elements > 1:
        tail = _tail(kernel, build.op("mul", groups, length), serial_tail)
        body += (n.Comment("The elements that fill no group.", span), tail)
    return replace(kernel, body=body)


def _tail(kernel: n.Kernel, start: n.Expr, serial: bool) -> n.If:
    span, dim = kernel.span, build.coordinate("dim")
    if serial:
        index = n.Var("index", INT32)
        loop = _loop(index, start, dim, _Copy(kernel, index).body, span)
        return _when(build.op("eq", _TID, build.const(0)), (loop,), span)
    is_needed = build.op("lt", _TID, build.op("sub", dim, start))
    return _when(is_needed, _Copy(kernel, build.op("add", start, _TID)).body, span)


def _when(condition: n.Expr, body: n.Block, span: Span) -> n.If:
    return n.If((n.Arm(condition, body, span),), (), span)


def _loop(counter: n.Var, start: n.Expr, stop: n.Expr, body: n.Block, span: Span) -> n.For:
    return n.For(counter, start, stop, build.const(1), body, span)


def _lanes_of(array: n.Var, length: int) -> n.Var:
    return n.Var(f"{array.name}_lanes", Array(build.array_type(array).element, 1, "local", (length,)))


def _move(direction: str, lanes: n.Var, array: n.Var, first: n.Var, span: Span) -> n.Invoke:
    return n.Invoke(_mover(direction, build.array_type(lanes), span), (lanes, array, first), None, span)


def _mover(direction: str, type: Array, span: Span) -> n.Function:
    """A plain loop says what it means. A target knows it by its `builtin`, and moves whole words instead."""
    lanes, array = n.Var("lanes", type), n.Var("array", Array(type.element))
    first, lane = n.Var("first", INT32), n.Var("lane", INT32)
    near, far = build.index(lanes, lane), build.index(array, build.op("add", first, lane))
    copy = n.Assign(near, far, span) if direction == LOAD else n.Assign(far, near, span)
    loop = _loop(lane, build.const(0), build.extent(lanes, 0), (copy,), span)
    return n.Function(direction, (lanes, array, first), None, (loop,), span, builtin=direction)


class _Copy(Rewriter):
    """The kernel's `body` for the element at `index`, with variables of its own, and `lanes[lane]` for the streams."""

    def __init__(
        self, kernel: n.Kernel, index: n.Expr, lanes: Mapping[n.Var, n.Var] | None = None, lane: n.Var | None = None
    ) -> None:
        super().__init__()
        self._index, self._lanes, self._lane = index, lanes or {}, lane
        changed = dict.fromkeys(filter(None, map(assigned_by, statements(kernel.body))))
        self._vars = {var: n.Var(var.name, var.type) for var in changed}
        # Each element starts afresh: a variable that its path has not assigned is zero.
        fresh = (
            n.Assign(self._vars[var], var if var in kernel.params else build.zero(var.type), kernel.span)
            for var in _exposed(kernel, changed)
        )
        self.body = (*fresh, *self.block(kernel.body))

    def function(self, function: n.Function) -> n.Function:
        return function

    def var(self, var: n.Var) -> n.Var:
        return self._vars.get(var, var)

    def expr(self, expr: n.Expr) -> n.Expr:
        if isinstance(expr, n.Element) and self._lane and expr.array in self._lanes:
            return build.index(self._lanes[expr.array], self._lane)
        return self._index if isinstance(expr, n.Coordinate) and expr == _TID else super().expr(expr)


def _exposed(kernel: n.Kernel, variables: Iterable[n.Var]) -> list[n.Var]:
    """The variables that some path may read before it has assigned them whole."""
    found: set[n.Var] = set()

    def visit(block: n.Block, sure: set[n.Var]) -> set[n.Var]:
        for stmt in block:
            found.update(e for e in subexpressions(*inputs(stmt)) if isinstance(e, n.Var) and e not in sure)
            if isinstance(stmt, n.If):
                sure = set.intersection(*(visit(body, sure) for body in blocks(stmt)))
            elif var := assigned_by(stmt):
                if isinstance(stmt, n.Assign) and stmt.target is not var and var not in sure:
                    found.add(var)
                sure = sure | {var}
        return sure

    visit(kernel.body, set())
    return [var for var in variables if var in found]
