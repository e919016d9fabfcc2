"""Makes each `Print` a valid call of the device's `printf`."""

from __future__ import annotations

import re
from collections.abc import Iterable

from transpile.ir import build
from transpile.ir import nodes as n
from transpile.ir.types import FLOAT32, FLOAT64, INT32, UINT32
from transpile.ir.walk import SharedRewriter, kinds_reached

# CUDA prints the rest of the format as it stands after this many.
_MOST_ARGUMENTS = 32
_CONVERSION = re.compile(r"%%|%[^a-zA-Z%]*[a-zA-Z]")


def legalize_prints(kernel: n.Kernel) -> n.Kernel:
    """Each argument gets a type that C can pass, and each conversion the length that goes with it."""
    return _Prints().routine(kernel) if n.Print in kinds_reached(kernel) else kernel


class _Prints(SharedRewriter):
    def stmt(self, stmt: n.Stmt) -> Iterable[n.Stmt]:
        if not isinstance(stmt, n.Print):
            return super().stmt(stmt)
        pending = iter(self.exprs(stmt.args))
        prints: list[n.Stmt] = []
        format, args, end = "", list[n.Expr](), 0
        for found in _CONVERSION.finditer(stmt.format):
            if found[0] == "%%":
                continue
            if len(args) == _MOST_ARGUMENTS:
                prints.append(n.Print(format, tuple(args), stmt.span))
                format, args = "", []
            args.append(_passable(next(pending)))
            type = build.scalar_type(args[-1])
            length = "ll" if type.is_integer and type.bits == 64 else ""
            format += stmt.format[end : found.end() - 1] + length + found[0][-1]
            end = found.end()
        return (*prints, n.Print(format + stmt.format[end:], tuple(args), stmt.span))


def _passable(value: n.Expr) -> n.Expr:
    type = build.scalar_type(value)
    if type.kind in ("float", "small"):
        return value if type is FLOAT64 else build.convert(value, FLOAT32)
    return value if type.bits >= 32 else build.convert(value, UINT32 if type.kind == "unsigned" else INT32)
