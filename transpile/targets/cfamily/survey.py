"""What a lowered routine asks of the hardware, with all that it calls."""

from __future__ import annotations

from typing import NamedTuple
from weakref import WeakKeyDictionary

from transpile.ir import build
from transpile.ir import nodes as n
from transpile.ir.layout import layout, round_up
from transpile.ir.types import Space
from transpile.ir.walk import calls, statements

_NOTABLE: WeakKeyDictionary[n.Routine, dict[n.Stmt, None]] = WeakKeyDictionary()


class Survey(NamedTuple):
    allocations: list[n.Allocate]
    checks: list[n.Check]
    prints: bool
    # Whether a thread may wait for another, and then read what that one stored.
    synchronizes: bool

    def bytes_in(self, space: Space) -> int:
        """Each array is padded to the strictest alignment among them, since the compiler chooses their order."""
        layouts = [layout(stmt.var.type) for stmt in self.allocations if build.array_type(stmt.var).space == space]
        alignment = max((each.alignment for each in layouts), default=1)
        return sum(round_up(each.size, alignment) for each in layouts)


def survey(kernel: n.Kernel) -> Survey:
    found = _notable(kernel)
    return Survey(
        [stmt for stmt in found if isinstance(stmt, n.Allocate)],
        [stmt for stmt in found if isinstance(stmt, n.Check)],
        any(isinstance(stmt, n.Print) for stmt in found),
        kernel.block_dim is not None or any(isinstance(stmt, n.Atomic) for stmt in found),
    )


def _notable(routine: n.Routine) -> dict[n.Stmt, None]:
    if routine not in _NOTABLE:
        found = dict.fromkeys(filter(_is_notable, statements(routine.body)))
        for function in dict.fromkeys(call.function for call in calls(routine.body)):
            found |= _notable(function)
        _NOTABLE[routine] = found
    return _NOTABLE[routine]


def _is_notable(stmt: n.Stmt) -> bool:
    # Locks are made of these two atomics.
    is_lock = isinstance(stmt, n.Atomic) and stmt.op in ("cas", "exch")
    return is_lock or isinstance(stmt, n.Allocate | n.Check | n.Print)
