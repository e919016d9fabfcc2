"""Statements that mean something more between the steps of differentiation. None is left in the result.

A `Rewriter` would turn each into its plain base class. Two plain `Assign`s are special as well: one to a whole local
or shared array, and one to a `View` of a row that keeps a copy of it. `copies` expands those.
"""

from __future__ import annotations

from dataclasses import dataclass

from transpile.errors import Diagnostic
from transpile.ir import nodes as n


class Passive(n.Assign):
    """Corrects a value that was loaded from memory. The adjoint still flows through the load."""

    __slots__ = ()


@dataclass(eq=False, slots=True)
class Unavailable(Passive):
    """Stands for a value that the adjoint kernel cannot work out. The kernel is refused only if it is needed."""

    diagnostic: Diagnostic


@dataclass(eq=False, slots=True)
class Assumption(n.Check):
    """What must hold for `var` to have the right value. The reverse sweep checks it, if that value is needed."""

    var: n.Var


@dataclass(eq=False, slots=True)
class Fence(n.Barrier):
    """A barrier of the forward sweep, which goes if none of these shared arrays is read after it."""

    arrays: tuple[n.Var, ...]


def unordered_result(stmt: n.Atomic) -> Diagnostic:
    message = "the gradient needs this atomic's result, which depends on the order in which threads ran"
    help = "store the result to an array in one kernel, and use it from that array in a second"
    return Diagnostic(stmt.span, message, help, reason="gradient: atomic result")
