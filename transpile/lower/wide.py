"""Gives each thread of a streaming kernel several neighbouring elements, which it loads and stores all at once."""

from __future__ import annotations

import functools
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping

from transpile.errors import Span
from transpile.ir import build
from transpile.ir import nodes as n
from transpile.ir.effects import assigned_by, assignment_counts, inputs
from transpile.ir.types import INT32, Array
from transpile.ir.walk import Rewriter, blocks, subexpressions, with_body
from transpile.lower.streams import Streams

# The `builtin` of the functions that move a group: (lanes, array, first), where `lanes` is a local array.
LOAD, STORE = "load_lanes", "store_lanes"
_TID, _DIM = build.coordinate("tid"), build.coordinate("dim")


class Widening(ABC):
    """Builds the body of a wide kernel, in which `tid` counts groups while `dim` still counts elements.

    Launch it with at least `dim / elements` threads, and no fewer than `elements`: any others do nothing.
    A subclass gives the work for one element, in IR that is lowered as far as its target has got.
    """

    def __init__(self, streams: Streams, tid: n.Expr, dim: n.Expr, span: Span) -> None:
        self.streams, self.tid, self.dim, self.span = streams, tid, dim, span

    @abstractmethod
    def element(self, index: n.Expr, places: Mapping[n.Var, n.Expr]) -> n.Block:
        """The work for one element of a group. `places` has what stands for each stream's element."""

    @abstractmethod
    def tail(self, start: n.Expr) -> n.Stmt:
        """The work for the elements from `start` on, which fill no group."""

    def op(self, name: str, left: n.Expr, right: n.Expr) -> n.Expr:
        return build.op(name, left, right)

    def define(self, var: n.Var, value: n.Expr) -> n.Stmt:
        return n.Assign(var, value, self.span)

    def body(self) -> n.Block:
        elements, groups = self.streams.elements, n.Var("groups", INT32)
        count = self.op("shr", self.dim, build.const(elements.bit_length() - 1)) if elements > 1 else self.dim
        body = self.define(groups, count), build.when(self.op("lt", self.tid, groups), self._group(), self.span)
        if elements == 1:
            return body
        tail = self.tail(self.op("mul", groups, build.const(elements)))
        return *body, n.Comment("The elements that fill no group.", self.span), tail

    def _group(self) -> n.Block:
        streams, span, length = self.streams, self.span, build.const(self.streams.elements)
        first, lane = n.Var("first", INT32), n.Var("lane", INT32)
        lanes = {array: _lanes_of(array, streams.elements) for array in streams.arrays}
        work = self.element(self.op("add", first, lane), {array: build.index(lanes[array], lane) for array in lanes})
        return (
            self.define(first, self.op("mul", self.tid, length)),
            *[n.Allocate(var, span, zeroed=array not in streams.loaded) for array, var in lanes.items()],
            *[_move(LOAD, lanes[array], array, first, span) for array in streams.loaded],
            _loop(lane, build.const(0), length, work, span),
            *[_move(STORE, lanes[array], array, first, span) for array in streams.stored],
        )


def widen(kernel: n.Kernel, streams: Streams, serial_tail: bool = True) -> n.Kernel:
    """For a target that cannot store part of a word, so thread 0 takes all of the tail. Prune the result."""
    return with_body(kernel, _SerialTail(kernel, streams).body())


class _SerialTail(Widening):
    def __init__(self, kernel: n.Kernel, streams: Streams) -> None:
        super().__init__(streams, _TID, _DIM, kernel.span)
        self._kernel = kernel

    def element(self, index: n.Expr, places: Mapping[n.Var, n.Expr]) -> n.Block:
        return _Copy(self._kernel, index, places).body

    def tail(self, start: n.Expr) -> n.Stmt:
        index = n.Var("index", INT32)
        loop = _loop(index, start, _DIM, self.element(index, {}), self.span)
        return build.when(build.op("eq", _TID, build.const(0)), (loop,), self.span)


def _loop(counter: n.Var, start: n.Expr, stop: n.Expr, body: n.Block, span: Span) -> n.For:
    return n.For(counter, start, stop, build.const(1), body, span)


def _lanes_of(array: n.Var, length: int) -> n.Var:
    return n.Var(f"{array.name}_lanes", Array(build.array_type(array).element, 1, "local", (length,)))


def _move(direction: str, lanes: n.Var, array: n.Var, first: n.Var, span: Span) -> n.Invoke:
    return n.Invoke(_mover(direction, build.array_type(lanes), span), (lanes, array, first), None, span)


@functools.lru_cache(64)
def _mover(direction: str, type: Array, span: Span) -> n.Function:
    """A plain loop says what it means. A target knows it by its `builtin`, and moves whole words instead."""
    lanes, array = n.Var("lanes", type), n.Var("array", Array(type.element))
    first, lane = n.Var("first", INT32), n.Var("lane", INT32)
    near, far = build.index(lanes, lane), build.index(array, build.op("add", first, lane))
    copy = n.Assign(near, far, span) if direction == LOAD else n.Assign(far, near, span)
    loop = _loop(lane, build.const(0), build.extent(lanes, 0), (copy,), span)
    return n.Function(direction, (lanes, array, first), None, (loop,), span, builtin=direction)


class _Copy(Rewriter):
    """The kernel's `body` for the element at `index`, with variables of its own, and `places` for the streams."""

    def __init__(self, kernel: n.Kernel, index: n.Expr, places: Mapping[n.Var, n.Expr]) -> None:
        super().__init__()
        self._index, self._places = index, places
        changed = assignment_counts(kernel)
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
        if isinstance(expr, n.Element) and expr.array in self._places:
            return self._places[expr.array]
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
