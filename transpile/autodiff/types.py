"""Which values have an adjoint, and of what type."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from dataclasses import replace

from transpile.ir import build
from transpile.ir import nodes as n
from transpile.ir.types import FLOAT8_E8M0, FLOAT32, FLOAT64, Array, Matrix, Scalar, Struct, Type, Vector, scalars_in


@functools.cache
def is_differentiable(type: Type) -> bool:
    """Whether it holds a float. A block scale does not count: it is an exponent."""
    return any(scalar.kind in ("float", "small") and scalar is not FLOAT8_E8M0 for scalar in scalars_in(type))


@functools.cache
def adjoint_type(type: Type) -> Type:
    """The same type, with float32 for every narrower float: a sum of gradients soon outgrows those."""
    if not is_differentiable(type):
        return type
    match type:
        case Scalar():
            return adjoint_scalar(type)
        case Vector() | Matrix():
            return replace(type, scalar=adjoint_scalar(type.scalar))
        case Array():
            return replace(type, element=adjoint_type(type.element))
        case Struct():
            fields = tuple((name, adjoint_type(field)) for name, field in type.fields)
            return type if fields == type.fields else Struct(f"adj_{type.name}", fields)


def adjoint_scalar(type: Scalar) -> Scalar:
    return FLOAT64 if type is FLOAT64 else FLOAT32


def float_fields(value: n.Expr) -> Iterator[n.Expr]:
    """The floats, vectors and matrices that a value or place is made of."""
    if isinstance(value.type, Struct):
        for part in build.parts(value):
            yield from float_fields(part)
    elif is_differentiable(value.type):
        yield value


def converted(value: n.Expr, type: Type) -> n.Expr:
    """A value as a type of the same shape. It is repeated for each scalar."""
    if value.type == type:
        return value
    if isinstance(type, Scalar):
        return build.convert(value, type)
    models = build.parts(n.Zero(type))
    return n.Construct(tuple(converted(a, b.type) for a, b in zip(build.parts(value), models, strict=True)), type)


def rebased(place: n.Expr, base: n.Expr) -> n.Expr:
    """The fields and components that `place` selects, selected from another base."""
    match place:
        case n.Field():
            return build.field(rebased(place.base, base), place.name)
        case n.Component():
            return build.component(rebased(place.base, base), *place.indices)
    return base
