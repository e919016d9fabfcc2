"""Looks for inputs on which a kernel runs without a fault.

It draws values that suit each parameter's use, and runs the interpreter. After a fault it grows the array that was
too short, or tames the parameters that the faulting line depends on, and tries again.
"""

from __future__ import annotations

import contextlib
import math
import zlib
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from transpile import interp
from transpile.errors import Diagnostic
from transpile.interp import Finding
from transpile.interp.values import columns, scalar_types
from transpile.ir import nodes as n
from transpile.ir.build import array_type
from transpile.ir.types import Array, scalars_in
from transpile.launch import Launch
from transpile.limits import MAX_ARRAY_SCALARS
from transpile.ops import numeric
from transpile.ops.floats import FORMATS
from transpile.verify.cases import Case, Given, interpret
from transpile.verify.draws import INDEX_RANGE, Caution, Drawer, Recipe, Style, tile_span
from transpile.verify.usage import Node, Role, Usage

# Launch sizes by rank, from the smallest up. None but the last fills whole blocks.
_DIMS = (
    ((1,), (79,), (303,), (4111,), (512,)),
    ((1, 1), (7, 11), (19, 17), (37, 131), (16, 32)),
    ((1, 1, 1), (3, 5, 7), (7, 6, 9), (11, 13, 35), (4, 8, 16)),
    ((1, 1, 1, 1), (2, 3, 4, 5), (5, 4, 3, 7), (5, 7, 6, 21), (2, 4, 4, 16)),
)
_SINGLE, _SMALL, _MEDIUM, _LARGE, _WHOLE = range(5)
_BLOCKS = ((1, 1, 1), (3, 2, 2), (2, 3, 1), (17, 1, 2), (1, 2, 3))
_GAPS = (1, 8, 64)
_CAPS = (6, 4, 3, 2, 1)
# In all the arrays of a launch; and no more cases are sought once those found hold as many.
_MAX_SCALARS = 1 << 21
# Launches to try for the first case, and for each later one. One that meets the step budget counts as several.
_FIRST_ATTEMPTS, _LATER_ATTEMPTS, _SLOW_ATTEMPT = 60, 14, 5
# The step budget starts two such factors below the usual one.
_PATIENCE = 16
# No more cases are sought after this many steps.
_EFFORT = 500_000
# A kernel that takes more steps than this gets no larger launches.
_CHEAP_STEPS = 3000
# Primitives that are defined on NaNs and infinities, on every target.
_SPECIAL_RULES = frozenset({"min", "max", "min_nan", "max_nan", "clamp", "isnan", "isinf", "isfinite", "convert"})
# Findings that fail a kernel whoever chose the inputs, unless its integer inputs steered it there.
_UNSOUND = (Finding.RACE, Finding.UNASSIGNED)


class _Plan(NamedTuple):
    """`stretch` scales the arrays whose shapes the kernel looks at, which otherwise fit the launch exactly."""

    style: Style
    size: int
    stretch: float = 1
    typical: bool = False


_FIRST_PLANS = (
    _Plan(Style.ORDINARY, _SMALL, typical=True),
    _Plan(Style.POSITIVE, _MEDIUM),
    _Plan(Style.ZEROS, _SMALL),
    _Plan(Style.ORDINARY, _LARGE),
)
_LATER_PLANS = (_Plan(Style.EDGES, _MEDIUM, stretch=0.7), _Plan(Style.POSITIVE, _WHOLE, stretch=3.9))
_CHEAP_PLANS = (_Plan(Style.ORDINARY, _LARGE), _Plan(Style.ZEROS, _SINGLE), _Plan(Style.SPECIALS, _MEDIUM))
# Tried only for the sake of lines that nothing has reached yet.
_EXTRA_PLANS = (_Plan(Style.ORDINARY, _MEDIUM), _Plan(Style.ZEROS, _SMALL), _Plan(Style.ORDINARY, _SMALL))


@dataclass
class Evidence:
    """What a search found. With `faults`, the kernel is at fault; with no cases, `obstacle` says why."""

    cases: list[Case] = field(default_factory=list)
    faults: list[Diagnostic] = field(default_factory=list)
    # The launch that shows the faults.
    culprit: Launch | None = None
    obstacle: Diagnostic | None = None
    notes: list[str] = field(default_factory=list)


class _Stop(Exception):
    """Ends the search with no cases."""


def find_cases(usage: Usage, given: Given, seed: int, finite_only: bool = False) -> Evidence:
    kernel = usage.kernel
    if (given.dim or not kernel.rank) and all(param.name in given.values for param in kernel.params):
        return judge_launch(kernel, Launch(given.dim or (1,), {p.name: given.values[p.name] for p in kernel.params}))
    search = _Search(usage, given, seed)
    try:
        with np.errstate(all="ignore"):
            search.run(finite_only)
    except _Stop:
        search.evidence.cases.clear()
    return search.evidence


def find_launch(kernel: n.Kernel, given: Given, seed: int, threads: int) -> Launch | Diagnostic:
    """One launch of about that many threads in which the interpreter finds no fault, or what stands in the way."""
    search = _Search(Usage(kernel), given, seed, threads)
    with contextlib.suppress(_Stop), np.errstate(all="ignore"):
        if case := search.first():
            return case.launch
    assert search.evidence.obstacle is not None
    return next(iter(search.evidence.faults), search.evidence.obstacle)


def judge_launch(kernel: n.Kernel, launch: Launch, label: str = "the given inputs") -> Evidence:
    """For a launch that is known to be valid, so that any fault is the kernel's."""
    try:
        case = interpret(kernel, label, launch, interp.Settings())
    except interp.Fault as fault:
        return Evidence(faults=[*_unsound(fault.earlier), fault.diagnostic], culprit=launch)
    faults = _unsound(case.outcome.warnings)
    return Evidence(faults=faults, culprit=launch) if faults else Evidence([case])


def _unsound(warnings: Iterable[Diagnostic]) -> list[Diagnostic]:
    found = [warning._replace(severity="error") for warning in warnings if warning.reason in _UNSOUND]
    return sorted(found, key=lambda fault: fault.reason != Finding.RACE)


class _Search:
    def __init__(self, usage: Usage, given: Given, seed: int, threads: int = 0) -> None:
        """With `threads`, it looks for a launch of about that size, and never shortens a loop to get one."""
        self.usage, self.kernel, self.given, self.threads = usage, usage.kernel, given, threads
        self.rng = np.random.default_rng([seed, zlib.crc32(self.kernel.name.encode())])
        self.evidence = Evidence()
        self.free = [param for param in self.kernel.params if param.name not in given.values]
        self.arrays = {param.name: param for param in self.kernel.params if isinstance(param.type, Array)}
        self.recipes: dict[n.Var, Recipe] = defaultdict(Recipe)
        self.shapes: dict[n.Var, list[int]] = {}
        # The parameters of ours whose integers decide which way threads go.
        self.steering = [p for p in self.free if Role.CONDITION in usage.roles[p] and _holds_integers(p)]
        # For some axes of the launch, the most threads that they may have.
        self.caps: dict[int, int] = {}
        self.first_size = _SMALL
        self.effort = 0.0
        self.most_scalars = max(_MAX_SCALARS, min(32 * max(threads, math.prod(given.dim or ())), MAX_ARRAY_SCALARS))
        self.last_growth: Diagnostic | None = None
        self.growths: dict[n.Var, int] = defaultdict(int)
        self.settings = interp.Settings(max_steps=interp.Settings().max_steps // _PATIENCE**2)

    def first(self) -> Case | None:
        for plan in _FIRST_PLANS:
            self.recipes.clear()
            self.caps.clear()
            if case := self._find(plan, _FIRST_ATTEMPTS if plan.typical else _FIRST_ATTEMPTS // 3):
                self.first_size = plan.size
                return case
        self.evidence.obstacle = self.evidence.obstacle or self.last_growth
        return None

    def run(self, finite_only: bool) -> None:
        if (first := self.first()) is None:
            return
        cases, learnt = self.evidence.cases, self.recipes
        cases.append(first)
        cheap = first.outcome.steps < _CHEAP_STEPS
        has_rules = not finite_only and not _SPECIAL_RULES.isdisjoint(self.usage.primitives)
        for plan in (*_LATER_PLANS, *(_CHEAP_PLANS if cheap else ()), *_EXTRA_PLANS):
            held = sum(array.nbytes // 4 for case in cases for array in case.launch.values.values())
            if len(cases) > 1 and (self.effort > _EFFORT or held > _MAX_SCALARS):
                break
            missed = self.usage.lines.difference(*(case.outcome.reached for case in cases))
            if (plan in _EXTRA_PLANS and not missed) or (plan.style is Style.SPECIALS and not has_rules):
                continue
            self.recipes = defaultdict(Recipe, {param: replace(recipe) for param, recipe in learnt.items()})
            case = self._find(plan if cheap else plan._replace(size=self.first_size), _LATER_ATTEMPTS)
            if case and (plan not in _EXTRA_PLANS or missed & case.outcome.reached):
                cases.append(case)
        if apart := [p.name for p in self.free if learnt[p].gap and p.name in self.arrays]:
            self.evidence.notes.append(f"threads race if values repeat in {', '.join(apart)}, so the inputs avoid that")

    def _find(self, plan: _Plan, attempts: int) -> Case | None:
        dim: tuple[int, ...] = ()
        idle = 0
        while attempts > 0:
            attempts -= 1
            if dim != self._dim(plan.size):
                dim = self._dim(plan.size)
                self.shapes = {p: self._shape(p, dim, plan) for p in self.free if p.name in self.arrays}
                self.growths.clear()
                if _scalars(self.shapes) > self.most_scalars:
                    self.shapes = {p: [min(size, INDEX_RANGE) for size in shape] for p, shape in self.shapes.items()}
            drawer = Drawer(self.usage, plan.style, dim, self.rng, plan.typical and not idle)
            drawn = {p.name: drawer.draw(p, tuple(self.shapes.get(p, ())), self.recipes[p]) for p in self.free}
            drawn |= self.given.values
            launch = Launch(dim, {param.name: drawn[param.name] for param in self.kernel.params})
            label = f"{plan.style.name.lower()} values, dim {','.join(map(str, dim))}"
            try:
                case = interpret(self.kernel, label, launch, self.settings)
            except interp.Fault as fault:
                attempts -= _SLOW_ATTEMPT * (fault.diagnostic.reason == Finding.BUDGET)
                if not self._repair(launch, [*_unsound(fault.earlier), fault.diagnostic], fault):
                    return None
                continue
            self.effort += case.outcome.steps
            overflows = [found for found in case.outcome.warnings if self._is_avoidable_overflow(found)]
            if faults := _unsound(case.outcome.warnings) or overflows:
                if not self._repair(launch, faults):
                    return None
            elif not (reason := self._idleness(case)):
                return replace(case, is_smooth=plan.style in (Style.ORDINARY, Style.POSITIVE))
            else:
                help = "supply inputs under which it does its work, with --dim and --inputs or NAME=VALUE"
                self.evidence.obstacle = self.evidence.obstacle or Diagnostic(self.kernel.span, reason, help)
                idle += 1
                if idle > (3 if plan.typical else 0):
                    return None
        return None

    def _dim(self, size: int) -> tuple[int, ...]:
        kernel = self.kernel
        if self.given.dim or not kernel.rank:
            return self.given.dim or (1,)
        blocks = kernel.block_dim or (1,) * kernel.rank
        dim = [side * count for side, count in zip(blocks, _BLOCKS[size], strict=False)] if kernel.block_dim else None
        dim = dim or list(_DIMS[kernel.rank - 1][size])
        if self.threads:
            dim = [max(round(self.threads ** (1 / kernel.rank)) // side, 1) * side for side in blocks]
        for axis, side in enumerate(blocks):
            dim[axis] = min(dim[axis], side * self.caps.get(axis, dim[axis]))
            lengths = [
                self.given.values[name].shape[at]
                for name, param in self.arrays.items()
                if name in self.given.values and isinstance(param.type, Array)
                for at in range(param.type.ndim)
                if self.usage.axis_sources(param, at) == {axis}
            ]
            if lengths:
                dim[axis] = max(min(lengths) // side, 1) * side
        return tuple(dim)

    def _shape(self, param: n.Var, dim: tuple[int, ...], plan: _Plan) -> list[int]:
        """A first guess. Elements to spare show the stores of threads that should not exist."""
        assert isinstance(param.type, Array)
        measured, ndim, shape = param in self.usage.measured, param.type.ndim, []
        for axis in range(ndim):
            sources = self.usage.axis_sources(param, axis)
            along = [dim[source] for source in sources if isinstance(source, int)]
            if self.kernel.block_dim:
                length = max(along) if len(along) == len(sources) == 1 else tile_span(self.usage)
            elif along:
                length = (math.prod(along) if ndim == 1 else max(along)) + (0 if measured else 2)
            else:
                length = INDEX_RANGE if ndim > 1 else max(INDEX_RANGE, min(math.prod(dim), 99))
            stretch = plan.stretch if along and ndim < 3 else min(plan.stretch, 1.1)
            shape.append(math.ceil(length * stretch) if measured else length)
        return shape

    def _idleness(self, case: Case) -> str:
        """Why a launch proves nothing, if it does not."""
        stored = False
        for name, param in self.arrays.items():
            assert isinstance(param.type, Array)
            if (written := case.outcome.written(name)) is None or not written.any():
                continue
            stored, types = True, scalar_types(param.type.element)
            parts = zip(columns(case.expected.values[name], param.type.element), types, strict=True)
            for at, (column, type) in enumerate(parts):
                if not np.isnan(numeric.decode(column[written[at :: len(types)]], type)).all():
                    return ""
        if case.outcome.ran_expectations:
            return ""
        return f"with generated inputs, the kernel stores {'only NaNs' if stored else 'nothing, and expects nothing'}"

    def _is_avoidable_overflow(self, found: Diagnostic) -> bool:
        return found.reason == Finding.OVERFLOW and bool(self._tameable(self.usage.at_line(found.span)))

    def _tameable(self, sources: Iterable[Node]) -> list[n.Var]:
        chosen = set(sources)
        return [param for param in self.free if param in chosen and self.recipes[param].caution < Caution.ZERO]

    def _tame(self, sources: Iterable[Node]) -> bool:
        """Takes the wildest of the parameters one step further."""
        params = self._tameable(sources)
        wildest = min((self.recipes[param].caution for param in params), default=Caution.NONE)
        for recipe in (self.recipes[param] for param in params):
            if recipe.caution == wildest:
                recipe.caution, recipe.gap = Caution(wildest + 1), 0
        return bool(params)

    def _narrow(self, sources: Iterable[Node], caps: Sequence[int]) -> bool:
        """Gives the last axis of the launch that is among the sources fewer threads."""
        axes = () if self.given.dim else sorted(source for source in sources if isinstance(source, int))
        for axis in reversed(axes):
            if lower := [cap for cap in caps if cap < self.caps.get(axis, math.inf)]:
                self.caps[axis] = lower[0]
                return True
        return False

    def _repair(self, launch: Launch, faults: list[Diagnostic], error: interp.Fault | None = None) -> bool:
        """Changes the next attempt so that it may avoid the first fault. False if nothing is left to change."""
        fault, usage = faults[0], self.usage
        beyond = error if isinstance(error, interp.OutOfBounds) and len(faults) == 1 else None
        if beyond and self._grow(beyond):
            self.last_growth = fault
            return True
        self.evidence.obstacle = self.evidence.obstacle or fault
        if fault.reason == Finding.RACE:
            return self._separate(launch, faults)
        if fault.reason in (Finding.UNASSIGNED, Finding.BARRIER):
            if not self.steering:
                self._convict(launch, faults)
            return self._tame(self.steering)
        suspects = (usage.indices_at_line(fault.span) if beyond else set()) or usage.at_line(fault.span)
        if fault.reason == Finding.BUDGET:
            return self._shorten(launch, faults, suspects)
        if suspects.isdisjoint(self.free):
            suspects |= usage.with_role(Role.CONDITION)
        sized = usage.measured | {self.arrays[beyond.array]} if beyond and beyond.array else usage.measured
        ours = {*self.free, *(() if self.given.dim else range(self.kernel.rank))}
        if ours.isdisjoint(suspects | sized):
            self._convict(launch, faults)
        return self._tame(suspects) or self._narrow(suspects, _CAPS)

    def _convict(self, launch: Launch, faults: list[Diagnostic]) -> None:
        self.evidence.faults, self.evidence.culprit = faults, launch
        raise _Stop

    def _shorten(self, launch: Launch, faults: list[Diagnostic], suspects: set[Node]) -> bool:
        """For a loop past the budget. Unless our integers decide its length, it may be long and not endless."""
        if self.threads:
            raise _Stop
        if self._tame(suspects.intersection(self.steering)):
            return True
        if self.evidence.cases:
            return False
        whole = interp.Settings().max_steps
        if self.settings.max_steps >= whole // _PATIENCE and self._tame(suspects):
            return True
        if self.settings.max_steps < whole:
            self.settings = interp.Settings(max_steps=min(self.settings.max_steps * _PATIENCE + 1, whole))
            return True
        if suspects.isdisjoint(self.steering):
            self._convict(launch, faults)
        raise _Stop

    def _grow(self, error: interp.OutOfBounds) -> bool:
        array = self.arrays.get(error.array)
        if array is None or array not in self.shapes:
            return False
        self.growths[array] += 1
        measured = array in self.usage.measured
        if measured and self.growths[array] > 4:
            return False
        # A loop finds the end of an array one index at a time, so leave room, unless the kernel would notice.
        length = error.length if measured and self.growths[array] == 1 else 2 * error.length
        shape = [length if axis == error.axis else extent for axis, extent in enumerate(self.shapes[array])]
        if _scalars(self.shapes | {array: shape}) > self.most_scalars:
            return False
        self.shapes[array] = shape
        # Where several arrays were too short, the others probably are too.
        flat = [other for other, size in self.shapes.items() if len(size) == 1 and other not in self.usage.measured]
        longer = self.shapes | {other: [max(self.shapes[other][0], length)] for other in flat}
        if array in flat and len(self.growths) > 2 and _scalars(longer) < self.most_scalars // 16:
            self.shapes = longer
        return True

    def _separate(self, launch: Launch, faults: list[Diagnostic]) -> bool:
        """Spreads out the integers that decide where the racing threads go."""
        usage, here, there = self.usage, faults[0].span, faults[0].notes[-1][0]
        raced = usage.arrays_at_line(here) & usage.arrays_at_line(there) & usage.accesses.written
        if raced:
            indexed = [(array, axis) for array in raced for axis in range(array_type(array).ndim)]
            sources = {source for array, axis in indexed for source in usage.axis_sources(array, axis, True)}
        else:
            # In shared memory, taming a loop's bound would only hide a missing barrier.
            sources = (usage.indices_at_line(here) | usage.indices_at_line(there)) & set(self.arrays.values())
        suspects = [param for param in self.free if param in sources]
        guards = [param for param in self.steering if raced and param.name in self.arrays]
        axes = sorted(source for source in sources if isinstance(source, int))
        # In `out[8 * i + j]`, the launch has at most 8 threads along its second axis.
        if not suspects and self._narrow(axes[1:], _CAPS[:-1]):
            return True
        if not suspects and not guards:
            self._convict(launch, faults)
        integers = [param for param in suspects if _holds_integers(param) and not self.recipes[param].caution]
        counts = [param for param in integers if self.usage.roles[param] & {Role.LOOP_COUNT, Role.DIVISOR}]
        movable = [param for param in integers if param not in counts and self.recipes[param].gap < _GAPS[-1]]
        for recipe in (self.recipes[param] for param in movable):
            recipe.gap = next(gap for gap in _GAPS if gap > recipe.gap)
        return bool(movable) or self._tame(counts or suspects)


def _scalars(shapes: dict[n.Var, list[int]]) -> int:
    return sum(math.prod(shape) * len(scalar_types(array_type(array).element)) for array, shape in shapes.items())


def _holds_integers(param: n.Var) -> bool:
    return any(scalar not in FORMATS for scalar in scalars_in(param.type))
