"""IR expressions with Python's operators, so that a formula can be written as one."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeAlias

from transpile.ir import build
from transpile.ir import nodes as n
from transpile.ir.types import Scalar
from transpile.ops.floats import nearest

Operand: TypeAlias = "Term | float"


def _operator(name: str, reflected: bool = False) -> Callable[[Term, Operand], Term]:
    def method(self: Term, other: Operand) -> Term:
        return apply(name, other, self) if reflected else apply(name, self, other)

    return method


class Term:
    """A scalar expression. A Python number beside it takes its type. For `==`, use `apply("eq", ...)`."""

    __slots__ = ("expr",)

    def __init__(self, expr: n.Expr) -> None:
        self.expr = expr

    @property
    def type(self) -> Scalar:
        return build.scalar_type(self.expr)

    def to(self, type: Scalar) -> Term:
        return Term(build.convert(self.expr, type))

    def cast(self, type: Scalar) -> Term:
        return Term(build.bitcast(self.expr, type))

    def __neg__(self) -> Term:
        return apply("neg", self)

    __add__, __radd__ = _operator("add"), _operator("add", reflected=True)
    __sub__, __rsub__ = _operator("sub"), _operator("sub", reflected=True)
    __mul__, __rmul__ = _operator("mul"), _operator("mul", reflected=True)
    __truediv__, __rtruediv__ = _operator("div"), _operator("div", reflected=True)
    __and__, __or__, __xor__ = _operator("bit_and"), _operator("bit_or"), _operator("bit_xor")
    __lshift__, __rshift__ = _operator("shl"), _operator("shr")
    __lt__, __le__, __gt__, __ge__ = _operator("lt"), _operator("le"), _operator("gt"), _operator("ge")


def apply(name: str, *args: Operand) -> Term:
    """A primitive of terms and numbers. The numbers take the type of the last term."""
    type = next(arg.type for arg in reversed(args) if isinstance(arg, Term))
    return Term(build.op(name, *(arg.expr if isinstance(arg, Term) else _number(arg, type) for arg in args)))


def either(*conditions: Term) -> Term:
    return Term(build.any_of([condition.expr for condition in conditions]))


def _number(value: float, type: Scalar) -> n.Const:
    return build.const(nearest(value, type) if type.is_float else value, type)
