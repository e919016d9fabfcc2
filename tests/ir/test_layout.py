"""Layouts against the C compiler's, through ctypes."""

import ctypes
import pickle

import pytest

from transpile.ir import types as t
from transpile.ir.layout import layout, scalar_offsets, storage_dtype

INNER = t.Struct("Inner", (("flag", t.BOOL), ("wide", t.FLOAT64), ("half", t.FLOAT16)))
STRUCTS = [
    INNER,
    t.Struct("Bytes", (("a", t.UINT8), ("b", t.Vector(t.INT8, 3)), ("c", t.FLOAT6_E2M3))),
    t.Struct("Body", (("mass", t.FLOAT32), ("v", t.Vector(t.FLOAT32, 4)), ("m", t.Matrix(t.FLOAT32, 3, 3)))),
    t.Struct("Outer", (("a", t.INT16), ("inner", INNER), ("b", t.Vector(t.BFLOAT16, 3)))),
]


def c_type(type):
    if isinstance(type, t.Struct):
        fields = [(name, c_type(field)) for name, field in type.fields]
        return ctypes.Structure.__class__(type.name, (ctypes.Structure,), {"_fields_": fields})
    if isinstance(type, t.Scalar):
        return getattr(ctypes, f"c_uint{8 * type.size}")
    return c_type(type.scalar) * (type.length if isinstance(type, t.Vector) else type.rows * type.columns)


@pytest.mark.parametrize("struct", STRUCTS, ids=str)
def test_layout_is_cs(struct):
    c = c_type(struct)
    offsets = tuple(getattr(c, name).offset for name, _ in struct.fields)
    assert layout(struct) == (ctypes.sizeof(c), ctypes.alignment(c), offsets)
    assert storage_dtype(struct).itemsize == ctypes.sizeof(c)


def test_scalars_of_a_nested_struct():
    assert [offset for offset, _ in scalar_offsets(STRUCTS[-1])] == [0, 8, 16, 24, 32, 34, 36]


def test_types_survive_a_trip_to_another_process():
    assert pickle.loads(pickle.dumps(STRUCTS)) == STRUCTS
