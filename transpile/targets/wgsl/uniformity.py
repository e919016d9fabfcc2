"""Which values are the same in all threads of a block, and which decisions each barrier depends on.

This follows WGSL's own analysis, so that whatever is `PROVEN` here is uniform to Tint too.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from enum import IntEnum
from typing import NamedTuple
from weakref import WeakKeyDictionary

from transpile.errors import CompileError, Diagnostic, Span
from transpile.ir import build
from transpile.ir import nodes as n
from transpile.ir.effects import accesses, assigned_by, inputs, place_indices, root
from transpile.ir.walk import children, expressions, routines, statements, subexpressions
from transpile.targets.wgsl.control import can_finish, jumps

Decision = n.Arm | n.For | n.While


class Level(IntEnum):
    PROVEN = 0
    # The same in all threads, for a reason that WGSL does not accept.
    SAME = 1
    VARYING = 2


_HAS_BARRIER: WeakKeyDictionary[n.Function, bool] = WeakKeyDictionary()


def has_barrier(block: Iterable[n.Stmt]) -> bool:
    for stmt in statements(block):
        if isinstance(stmt, n.Invoke) and stmt.function not in _HAS_BARRIER:
            _HAS_BARRIER[stmt.function] = has_barrier(stmt.function.body)
        if isinstance(stmt, n.Barrier) or (isinstance(stmt, n.Invoke) and _HAS_BARRIER[stmt.function]):
            return True
    return False


def unproven_decisions(kernel: n.Kernel) -> set[Decision]:
    """The decisions that a barrier depends on and that are only `SAME`. Raises `CompileError` if one is `VARYING`."""
    analysis = _Analysis(kernel)
    _Flow(analysis).block(kernel.body, _State({}, {}))
    return analysis.unproven


class _State(NamedTuple):
    """The variables, and the decisions that led here. What is `PROVEN` can be left out."""

    values: dict[n.Var, Level]
    decisions: dict[Decision, Level]

    def copy(self) -> _State:
        return _State(dict(self.values), dict(self.decisions))

    def join(self, other: _State) -> None:
        for var, level in other.values.items():
            self.values[var] = max(level, self.values.get(var, level))
        for decision, level in other.decisions.items():
            self.decisions[decision] = max(level, self.decisions.get(decision, level))

    @property
    def control(self) -> Level:
        return max(self.decisions.values(), default=Level.PROVEN)


class _Analysis:
    def __init__(self, kernel: n.Kernel) -> None:
        self.block_dim = kernel.block_dim or ()
        self.at_module_scope = {array for routine in routines(kernel) for array in _escaping_arrays(routine)}
        self.unproven: set[Decision] = set()
        self._results: dict[tuple[n.Function, frozenset[tuple[n.Var, Level]]], Level] = {}

    def result(self, function: n.Function, given: dict[n.Var, Level]) -> Level:
        key = (function, frozenset(given.items()))
        if key not in self._results:
            flow = _Flow(self)
            flow.block(function.body, _State(given, {}))
            self._results[key] = flow.returned
        return self._results[key]

    def require_uniform(self, state: _State, span: Span) -> None:
        for decision, level in state.decisions.items():
            if level is Level.VARYING:
                help = "make the condition depend on block_id(), parameters or shared values, or move the barrier out"
                note = (decision.span, "this can differ between the threads of a block")
                message = "WGSL allows a barrier only where all threads of the block are sure to reach it"
                raise CompileError(Diagnostic(span, message, help, reason="divergent barrier", notes=(note,)))
            if level is Level.SAME:
                self.unproven.add(decision)


class _Flow:
    """Follows one routine. A state is changed in place, to what holds after the statement."""

    def __init__(self, analysis: _Analysis) -> None:
        self._analysis = analysis
        self.returned = Level.PROVEN
        # For each loop around the current statement, the states at its breaks and at its continues.
        self._loops: list[tuple[_State, _State]] = []
        # Levels only rise, so a loop that is followed again can start where it had got to.
        self._heads: dict[n.For | n.While, _State] = {}

    def level(self, expr: n.Expr, state: _State) -> Level:
        match expr:
            case n.Var():
                return state.values.get(expr, Level.PROVEN)
            case n.Extent():
                return Level.PROVEN
            case n.Coordinate("tid" | "thread", axis):
                return Level.SAME if self._analysis.block_dim[axis] == 1 else Level.VARYING
            case n.Element():
                # A local array is followed like a variable.
                held = state.values.get(expr.array, Level.VARYING) if _is_local(expr.array) else Level.SAME
                return max(held, self._highest(expr.indices, state))
            case n.Call():
                return self._result(expr, state)
        return self._highest(children(expr), state)

    def _result(self, call: n.Call | n.Invoke, state: _State) -> Level:
        given = {param: self.level(arg, state) for param, arg in zip(call.function.params, call.args, strict=True)}
        given |= {array: state.values[array] for array in accesses(call.function).loaded if array in state.values}
        return self._analysis.result(call.function, given)

    def _highest(self, exprs: Iterable[n.Expr], state: _State) -> Level:
        return max((self.level(expr, state) for expr in exprs), default=Level.PROVEN)

    def block(self, block: n.Block, state: _State) -> None:
        for stmt in block:
            match stmt:
                case n.Assign() if var := assigned_by(stmt):
                    rest = () if stmt.target is var else (var, *place_indices(stmt.target))
                    state.values[var] = max(state.control, self._highest((stmt.value, *rest), state))
                case n.Assign(target) if _is_local(array := root(target)):
                    held, stored = state.values.get(array, Level.VARYING), self._highest(inputs(stmt), state)
                    state.values[array] = max(state.control, held, stored)
                case n.Allocate():
                    least = Level.SAME if stmt.var in self._analysis.at_module_scope else Level.PROVEN
                    state.values[stmt.var] = max(state.control, least)
                case n.Atomic() if stmt.result:
                    state.values[stmt.result] = Level.VARYING
                case n.Invoke():
                    self._invoke(stmt, state)
                case n.Barrier():
                    self._analysis.require_uniform(state, stmt.span)
                case n.Return() if stmt.value is not None:
                    self.returned = max(self.returned, state.control, self.level(stmt.value, state))
                case n.Break() | n.Continue():
                    self._loops[-1][isinstance(stmt, n.Continue)].join(state)
                case n.If():
                    self._if(stmt, state)
                case n.For() | n.While():
                    self._loop(stmt, state)

    def _invoke(self, stmt: n.Invoke, state: _State) -> None:
        if has_barrier([stmt]):
            self._analysis.require_uniform(state, stmt.span)
        level = self._result(stmt, state)
        state.values.update(dict.fromkeys(accesses(stmt.function).written, Level.VARYING))
        if stmt.result:
            state.values[stmt.result] = max(state.control, level)

    def _if(self, stmt: n.If, state: _State) -> None:
        """Threads meet again after an `if`, but not after the arms up to the last one that can jump away."""
        asked, after, lasting = state.copy(), _State({}, {}), _State({}, dict(state.decisions))
        for arm in (*stmt.arms, None):
            if arm:
                asked.decisions[arm] = self.level(arm.condition, asked)
            body, inside = arm.body if arm else stmt.otherwise, asked.copy()
            self.block(body, inside)
            if can_finish(body):
                after.join(inside)
            if any(jumps(body)):
                lasting.join(_State({}, inside.decisions))
        _become(state, after.values, lasting.decisions)

    def _loop(self, loop: n.For | n.While, state: _State) -> None:
        head = self._heads.setdefault(loop, _State({}, {}))
        head.join(state)
        bounds = self._highest((loop.start, loop.stop), state) if isinstance(loop, n.For) else Level.PROVEN
        while True:
            before, breaks, continues = head.copy(), _State({}, {}), _State({}, {})
            head.decisions[loop] = bounds if isinstance(loop, n.For) else self.level(loop.condition, head)
            inside = head.copy()
            if isinstance(loop, n.For):
                inside.values[loop.var] = inside.control
            self._loops.append((breaks, continues))
            self.block(loop.body, inside)
            self._loops.pop()
            head.join(inside)
            head.join(continues)
            if head == before:
                break
        breaks.join(head)
        _become(state, breaks.values, breaks.decisions if any(jumps([loop])) else dict(state.decisions))


def _escaping_arrays(routine: n.Routine) -> Iterator[n.Var]:
    """Those that the routine shares with another, or will once its conditionals have become functions."""
    own = {stmt.var for stmt in statements(routine.body) if isinstance(stmt, n.Allocate)}
    for expr in expressions(routine.body):
        if isinstance(expr, n.Element) and expr.array not in own:
            yield expr.array
        elif isinstance(expr, n.Conditional):
            yield from (inner.array for inner in subexpressions(expr) if isinstance(inner, n.Element))


def _is_local(array: n.Var) -> bool:
    return build.array_type(array).space == "local"


def _become(state: _State, values: dict[n.Var, Level], decisions: dict[Decision, Level]) -> None:
    state.values.clear()
    state.decisions.clear()
    state.join(_State(values, {decision: level for decision, level in decisions.items() if level}))
