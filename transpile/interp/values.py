"""Values. A scalar is one NumPy array with an entry for each lane, or 0-d if all lanes agree.

Anything else is the list of its scalars in memory order. Neither the lists nor the arrays are changed in place.
"""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from transpile.ir.layout import scalar_offsets, storage_dtype
from transpile.ir.types import Matrix, Scalar, Struct, Type, Vector
from transpile.ops import numeric

Data = NDArray[Any]
Value = list[Data]


@functools.cache
def scalar_types(type: Type) -> tuple[Scalar, ...]:
    return tuple(scalar for _, scalar in scalar_offsets(type))


@functools.cache
def scalar_names(type: Type) -> tuple[str, ...]:
    """What follows a value's name to pick each of its scalars, such as ".position[2]"."""
    if isinstance(type, Struct):
        return tuple(f".{name}{rest}" for name, field in type.fields for rest in scalar_names(field))
    if isinstance(type, Vector | Matrix):
        return tuple(str(list(at)) for at in np.ndindex(type.shape))
    return ("",)


def spell_cell(array: str, shape: tuple[int, ...], element: Type, cell: int) -> str:
    """How the source would spell an array's scalar, given its number in memory order."""
    names = scalar_names(element)
    position, scalar = divmod(cell, len(names))
    index = np.unravel_index(position % math.prod(shape), shape)
    return f"{array}[{', '.join(map(str, index))}]{names[scalar]}"


@functools.cache
def zeros(type: Type) -> Value:
    return [storage_dtype(scalar).type(0) for scalar in scalar_types(type)]


def field_start(struct: Struct, name: str) -> int:
    """How many scalars come before a field."""
    before = [field for field, _ in struct.fields].index(name)
    return sum(len(scalar_types(type)) for _, type in struct.fields[:before])


def columns(array: Data, type: Type) -> list[Data]:
    """For each scalar of `type`, a flat view of that scalar in all the elements of a contiguous array."""
    if isinstance(type, Scalar):
        return [array.reshape(-1)]
    if isinstance(type, Struct):
        flat = array.reshape(-1)
        return [column for name, field in type.fields for column in columns(flat[name], field)]
    assert isinstance(type, Vector | Matrix)
    flat = array.reshape(-1, *type.shape)
    return [flat[(slice(None), *at)] for at in np.ndindex(type.shape)]


def bits(data: Data) -> Data:
    return data.view(f"u{data.dtype.itemsize}")


def per_lane(data: Data, count: int) -> Data:
    """The same scalar, with an entry for each lane."""
    return data if data.ndim else np.full(count, data)


def first(mask: Data) -> int:
    """The first lane where a mask holds."""
    return int(mask.argmax())


def pick(data: Data, lane: int) -> Data:
    entry: Data = data[lane] if data.ndim else data[()]
    return entry


def number(entry: Data, type: Scalar) -> Any:
    """One lane's scalar, as a Python number."""
    return float(numeric.decode(entry, type)) if type.kind in ("float", "small") else entry.item()


def show_scalar(entry: Data, type: Scalar) -> str:
    # NumPy prints its own floats with the fewest digits that tell them apart.
    return str(entry) if entry.dtype.kind == "f" else str(number(entry, type))


def show(value: Value, type: Type, lane: int) -> str:
    """One lane's value, for people to read."""
    if isinstance(type, Scalar):
        return show_scalar(pick(value[0], lane), type)
    if isinstance(type, Struct):
        fields = (f"{name}={show(value[field_start(type, name) :], field, lane)}" for name, field in type.fields)
        return f"{type.name}({', '.join(fields)})"
    assert isinstance(type, Vector | Matrix)
    return f"({', '.join(show([data], type.scalar, lane) for data in value[: math.prod(type.shape)])})"
