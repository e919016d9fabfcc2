"""Sends every conversion of a float narrower than float32, and every comparison of small floats, through float32."""

from __future__ import annotations

from transpile.ir import build
from transpile.ir import nodes as n
from transpile.ir import types as t
from transpile.lower.scalars.base import SMALL_FLOATS, Pass, convert, make, scalars_used, source_type
from transpile.lower.scalars.codecs import decoder, encoder
from transpile.lower.scalars.simplify import prelude
from transpile.ops.floats import FORMATS

_NARROW = SMALL_FLOATS | {t.FLOAT16, t.BFLOAT16}
# The largest magnitude up to which float32 holds every integer.
_EXACT_INTEGERS = 2**24


class RouteConversions(Pass):
    """Afterwards a small float is only moved, selected and cast."""

    def concerns(self, routine: n.Routine) -> bool:
        return not _NARROW.isdisjoint(scalars_used(routine))

    def expr(self, expr: n.Expr) -> n.Expr:
        op = super().expr(expr)
        if not isinstance(op, n.Op) or op.name in ("select", "bitcast"):
            return op
        source = source_type(op)
        if op.name == "convert" and (source in _NARROW or op.type in _NARROW):
            single = _to_single(op.args[0], op.type)
            return build.call(encoder(op.type), single) if op.type in SMALL_FLOATS else convert(single, op.type)
        if source in SMALL_FLOATS:
            return make(op.name, *(_to_single(arg, op.type) for arg in op.args))
        return op


def _to_single(x: n.Expr, destination: t.Scalar) -> n.Expr:
    """A float32 that converts to the destination as `x` does. Where it cannot be exact, it is rounded to odd."""
    source = build.scalar_type(x)
    if source in SMALL_FLOATS and not isinstance(x, n.Const):
        return build.call(decoder(source), x)
    if source is t.FLOAT64:
        return prelude("_double_to_odd", x)
    if source.is_integer and min(source.limits[1], FORMATS[destination].largest) > _EXACT_INTEGERS:
        x = prelude("_integer_to_odd", x, build.const(source.bits - 24, source))
    return convert(x, t.FLOAT32)
