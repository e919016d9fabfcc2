"""The state of one launch, and how findings are worded and kept."""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

import numpy as np

from transpile.errors import BackendUnavailable, Diagnostic, Span
from transpile.interp.findings import Fault, Finding
from transpile.interp.grid import Grid
from transpile.interp.lanes import Lanes
from transpile.interp.races import History
from transpile.interp.values import Data, Value, show
from transpile.ir import nodes as n
from transpile.ir.types import Type

if TYPE_CHECKING:
    from transpile.interp.memory import Memory
    from transpile.interp.perturb import Perturbation

# Runs a statement or a block, and returns the lanes that go on to the next one.
Step = Callable[[Lanes], Lanes | None]

# Some seconds of work.
MAX_STEPS = 5_000_000


def _default_budget() -> int:
    chosen = os.environ.get("TRANSPILE_MAX_STEPS") or str(MAX_STEPS)
    if not chosen.isdecimal():
        raise BackendUnavailable(f"TRANSPILE_MAX_STEPS must be a whole number, not {chosen!r}")
    return int(chosen)


@dataclass(frozen=True)
class Settings:
    """How to run a launch."""

    # Off, nothing looks for races or overflow, and a failed `expect_*` is only a warning.
    checks: bool = True
    # The most steps that a loop may take. A step is one operation on up to a thousand threads.
    max_steps: int = field(default_factory=_default_budget)
    # What to do about the first operation that makes a NaN or an infinity from finite operands.
    not_finite: Literal["ignore", "warn", "stop"] = "ignore"
    # The `tid()` of a thread whose every line goes to `output`, with its values.
    trace: tuple[int, ...] | None = None
    # Takes what the kernel prints. Without it, that is dropped.
    output: Callable[[str], object] | None = None
    perturbation: Perturbation | None = None
    # The most threads to run in lockstep, though never less than a block.
    lanes: int = 32768


class Machine:
    def __init__(self, grid: Grid, settings: Settings, body_of: Callable[[n.Routine], Step]) -> None:
        self.grid = grid
        self.settings = settings
        self.body_of = body_of
        self.history = History(grid)
        self.watches_floats = settings.perturbation is not None or settings.not_finite != "ignore"
        self.traced = None if settings.trace is None else grid.number(settings.trace)
        self.steps = 0.0
        self.expectations = 0
        self.contended_atomics = 0
        self.reached: set[Span] = set()
        self.warnings: dict[object, Diagnostic] = {}
        # The threads that are running now, and the shared arrays of their blocks.
        self.threads: Data = np.empty(0, np.int32)
        self.shared: dict[n.Var, Memory] = {}

    def thread_name(self, lanes: Lanes, lane: int) -> str:
        return self.grid.name(int(lanes.threads[lane]))

    def describe(self, finding: Finding, lanes: Lanes, lane: int, what: str, help: str = "") -> Diagnostic:
        """A finding at the user's innermost line. `what` follows the name of the thread."""
        span, *calls = lanes.frame.stack()
        notes = tuple((call, "called from here") for call in calls)
        return Diagnostic(span, f"{self.thread_name(lanes, lane)} {what}", help, "error", finding, notes)

    def fault(self, finding: Finding, lanes: Lanes, lane: int, what: str, help: str = "") -> Fault:
        return Fault(self.describe(finding, lanes, lane, what, help))

    def is_new(self, finding: Finding, lanes: Lanes) -> bool:
        """Whether the current line has no such warning yet."""
        return (finding, next(lanes.frame.stack())) not in self.warnings

    def warn(self, diagnostic: Diagnostic) -> None:
        self.warnings.setdefault((diagnostic.reason, diagnostic.span), diagnostic._replace(severity="warning"))

    def trace(self, lanes: Lanes, label: str | Callable[[int], str], value: Value, type: Type | None) -> None:
        """Shows the current line and a value that it made, if the traced thread is among the lanes."""
        found = np.flatnonzero(lanes.threads == self.traced)
        if lanes.frame.builtin or not len(found) or self.settings.output is None:
            return
        lane, (span, *calls) = int(found[0]), lanes.frame.stack()
        note = label if isinstance(label, str) else label(lane)
        if type is not None:
            note += show(value, type, lane)
        line = f"{span.file.name}:{span.line}: {'  ' * len(calls)}{span.text.strip()}"
        self.settings.output(f"{line:64}  # {note}\n" if note else f"{line}\n")
