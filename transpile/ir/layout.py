"""Memory layout: C's, with scalar alignment, on every target."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

from transpile.ir.types import BFLOAT16, Array, Matrix, Scalar, Struct, Type, Vector

if TYPE_CHECKING:
    import numpy as np


class Layout(NamedTuple):
    """Sizes are in bytes. `offsets` has one entry for each field of a struct."""

    size: int
    alignment: int
    offsets: tuple[int, ...] = ()


def round_up(value: int, multiple: int) -> int:
    return -(-value // multiple) * multiple


@functools.cache
def layout(type: Type) -> Layout:
    match type:
        case Scalar():
            return Layout(type.size, type.size)
        case Vector() | Matrix():
            return Layout(type.scalar.size * math.prod(type.shape), type.scalar.size)
        case Struct():
            offsets, end, alignment = [], 0, 1
            for _, field in type.fields:
                inner = layout(field)
                offsets.append(round_up(end, inner.alignment))
                end = offsets[-1] + inner.size
                alignment = max(alignment, inner.alignment)
            # As in C++, an empty struct still takes a byte.
            return Layout(round_up(max(end, 1), alignment), alignment, tuple(offsets))
        case Array():
            assert type.shape is not None, "only a shared or local array has a size"
            element = layout(type.element)
            return Layout(element.size * math.prod(type.shape), element.alignment)


def field_offset(struct: Struct, name: str) -> int:
    return layout(struct).offsets[[field for field, _ in struct.fields].index(name)]


def scalar_offsets(type: Type, start: int = 0) -> Iterator[tuple[int, Scalar]]:
    """The byte offset and type of every scalar in a value, in memory order."""
    match type:
        case Scalar():
            yield start, type
        case Vector() | Matrix():
            for position in range(math.prod(type.shape)):
                yield start + position * type.scalar.size, type.scalar
        case Struct():
            for (_, field), offset in zip(type.fields, layout(type).offsets, strict=True):
                yield from scalar_offsets(field, start + offset)
        case Array():
            raise TypeError("an array is not a value")


@functools.cache
def storage_dtype(type: Type) -> np.dtype[Any]:
    """The NumPy dtype with a value's layout. The floats that NumPy lacks are unsigned raw codes.

    For a vector or matrix it is a subarray dtype: see its `base` and `shape`.
    """
    import numpy as np

    match type:
        case Scalar():
            return np.dtype(f"u{type.size}" if type is BFLOAT16 or type.kind == "small" else type.name)
        case Vector() | Matrix():
            return np.dtype((storage_dtype(type.scalar), type.shape))
        case Struct():
            size, _, offsets = layout(type)
            names = [name for name, _ in type.fields]
            formats = [storage_dtype(field) for _, field in type.fields]
            return np.dtype({"names": names, "formats": formats, "offsets": offsets, "itemsize": size})
        case Array():
            raise TypeError("an array is not a value")
