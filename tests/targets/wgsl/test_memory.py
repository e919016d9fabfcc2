"""Buffers have C's layout, whatever WGSL would have chosen, and no store disturbs its neighbours."""

import numpy as np
import pytest
from support import need_backend

from transpile.ir.layout import scalar_offsets, storage_dtype
from transpile.ir.types import BOOL, Array

KERNELS = """
vec3b = wp.types.vector(3, wp.int8)
vec3h = wp.types.vector(3, wp.float16)
vec7 = wp.types.vector(7, float)
mat23i = wp.types.matrix((2, 3), int)
mat63 = wp.types.matrix((6, 3), float)

@wp.struct
class Body:
    mass: float
    turn: wp.quat
    place: wp.vec3
    inertia: wp.mat33

@wp.struct
class Odd:
    a: wp.int8
    b: vec3b
    c: wp.uint8

@wp.struct
class Mixed:
    flag: bool
    half: wp.float16
    odd: Odd
    big: wp.int64
    v: wp.vec3
    brain: wp.bfloat16
    last: wp.uint8

@wp.struct
class Plain:
    uv: wp.vec2
    id: int
    weight: float

@wp.struct
class Nothing:
    pass

@wp.kernel
def typed(a: wp.array[wp.vec4], b: wp.array[Plain], c: wp.array[wp.vec3], d: wp.array[Body], e: wp.array2d[vec7]):
    i = wp.tid()
    body = d[i]
    c[i] = body.place + wp.vec3(a[i][0], b[i].uv[1], e[i, 1][i % 7])
    body.inertia = wp.transpose(body.inertia)
    d[i] = body
    b[i].id = i

@wp.kernel
def components(a: wp.array[wp.vec4], b: wp.array[wp.vec3], c: wp.array[mat63], d: wp.array[mat23i]):
    i, j = wp.tid()
    if j == 0:
        a[i][1] = 1.0
    if j == 1:
        a[i].w = c[i][5, 2]
    b[i][j] = c[i][j - 6, 2 - j]
    d[i][1, j] = j

@wp.kernel
def parts(m: wp.array[Mixed], odd: wp.array[Odd], h: wp.array[vec3h]):
    i, j = wp.tid()
    m[i].odd.b[j] = odd[i].b[2 - j]
    h[i][j] = wp.float16(j)
    if j == 0:
        m[i].flag = m[i].big > wp.int64(0)
        odd[i].a = wp.int8(-i)
    if j == 1:
        m[i].half = wp.float16(m[i].brain)
        odd[i].c = m[i].last

@wp.kernel
def by_value(flag: bool, small: wp.int8, m: Mixed, body: Body, wide: mat63, v: vec7, big: wp.uint64, nothing: Nothing,
             ms: wp.array[Mixed], bodies: wp.array[Body], out: wp.array[float], bigs: wp.array[wp.uint64]):
    i = wp.tid()
    ms[i] = m
    bodies[i] = body
    small = small - wp.int8(i)
    out[i] = wide[i, i % 3] + v[i] + float(small) + wp.where(flag, 100.0, 0.0)
    bigs[i] = big

@wp.func
def row_sum(row: wp.array[float], scratch: wp.array[float]):
    for j in range(row.shape[0]):
        scratch[j % 2] += row[j]
    return scratch[0] - scratch[1]

@wp.kernel
def passed(a: wp.array2d[float], b: wp.array3d[float], out: wp.array[float]):
    i = wp.tid()
    for trip in range(b.shape[1]):
        scratch = wp.zeros(2, dtype=float)
        out[i] += row_sum(a[i], scratch) + row_sum(b[i, trip], scratch)

@wp.kernel
def same_value(flags: wp.array[wp.uint8], seen: wp.array[wp.uint8]):
    i = wp.tid()
    flags[i % 3] = wp.uint8(0xA5)
    seen[2 * i] = wp.uint8(i)

@wp.kernel
def every_atomic(x: wp.array[int], s: wp.array[int], u: wp.array[wp.uint32], f: wp.array[float],
                 v: wp.array[wp.vec3], w: wp.array[wp.vec2i]):
    value = x[wp.tid()]
    wp.atomic_add(s, 0, value)
    wp.atomic_sub(s, 1, value)
    wp.atomic_min(s, 2, value)
    wp.atomic_max(s, 3, value)
    wp.atomic_and(s, 4, value | 0x55)
    wp.atomic_or(s, 5, value & 0x55)
    wp.atomic_xor(s, 6, value)
    wp.atomic_min(u, 0, wp.uint32(value))
    wp.atomic_max(u, 1, wp.uint32(value))
    wp.atomic_add(f, 0, float(value))
    wp.atomic_sub(f, 1, float(value))
    wp.atomic_min(f, 2, float(value))
    wp.atomic_max(f, 3, float(value))
    v[1] += wp.vec3(1.0, float(value), -1.0)
    wp.atomic_min(w, 0, wp.vec2i(value, -value))

@wp.struct
class Tally:
    low: int
    total: float
    count: wp.int16
    half: wp.float16
    brain: wp.bfloat16

@wp.kernel
def atomic_fields(x: wp.array[int], t: wp.array[Tally], h: wp.array[wp.float16]):
    i = wp.tid()
    t[i % 2].low -= x[i]
    t[i % 2].total += 1.0
    t[i % 2].count += wp.int16(x[i] * 50)
    t[i % 2].half += wp.float16(1.0)
    t[i % 2].brain -= wp.bfloat16(1.0)
    wp.atomic_add(h, i % 3, wp.float16(2.0))

@wp.kernel
def tickets(counter: wp.array[int], total: wp.array[float], slot: wp.array[float], lock: wp.array[int],
            out: wp.array2d[float]):
    i = wp.tid()
    out[i, 0] = float(wp.atomic_add(counter, 0, 1))
    out[i, 1] = wp.atomic_add(total, 0, 1.0)
    out[i, 2] = wp.atomic_exch(slot, 0, float(i + 1))
    out[i, 3] = float(wp.atomic_cas(lock, 0, 0, i + 1))
    out[i, 4] = wp.atomic_cas(slot, 1, 0.0, float(i + 1))
"""

ELEMENTS = "bool wp.int8 wp.uint16 wp.int64 wp.float16 wp.bfloat16 tp.float8_e4m3 vec3b vec3h Odd Mixed mat63".split()  # noqa: SIM905
KERNELS += "".join(
    f"""
@wp.kernel
def copy_{element.split(".")[-1]}(x: wp.array[{element}], y: wp.array[{element}]):
    i = wp.tid()
    if i % 3 != 1:
        y[i] = x[-1 - i]
"""
    for element in ELEMENTS
)


def filled(type, *shape, seed=0):
    """Small whole numbers in the floats, and any bits in the integers."""
    rng, size = np.random.default_rng(seed), storage_dtype(type).itemsize
    raw = rng.integers(0, 256, (*shape, size), np.uint8)
    for offset, scalar in scalar_offsets(type):
        whole = rng.integers(-50, 50, (*shape, 1))
        if scalar is BOOL:
            raw[..., offset] &= 1
        elif scalar.name == "bfloat16":
            raw[..., offset : offset + 2] = whole.astype("f4").view("u1")[..., 2:]
        elif scalar.is_float:
            raw[..., offset : offset + scalar.size] = whole.astype(scalar.name).view("u1")
    dtype = storage_dtype(type)
    return raw.view(dtype.base).reshape(shape + dtype.shape)


def arguments(kernel, length):
    """Each array has `length` on every axis."""
    return [
        filled(p.type.element, *[length] * p.type.ndim, seed=seed)
        if isinstance(p.type, Array)
        else filled(p.type, 1, seed=seed)[0]
        if p.name != "nothing"
        else {}
        for seed, p in enumerate(kernel.ir.params)
    ]


@pytest.mark.parametrize("element", ELEMENTS)
def test_a_store_leaves_its_neighbours(batch, agree, element):
    kernel = batch.module["copy_" + element.split(".")[-1]]
    x, y = arguments(kernel, 301)
    expected = np.where((np.arange(301) % 3 != 1).reshape(-1, *[1] * (x.ndim - 1)), x[::-1], y)
    assert (agree(kernel, 301, x, y)["y"] == expected).all()


@pytest.mark.parametrize(
    ("name", "dim"), [("typed", 9), ("components", (9, 3)), ("parts", (9, 3)), ("by_value", 6), ("passed", 9)]
)
def test_layout(batch, agree, name, dim):
    agree(batch.module[name], dim, *arguments(batch.module[name], 9))


@pytest.mark.parametrize(("name", "dim"), [("copy_vec3h", 9), ("parts", (9, 3)), ("by_value", 6)])
def test_layout_with_emulated_half(batch, agree, emit, name, dim):
    text, entry = emit(batch.module[name], emulate_half=True)
    assert "enable f16" not in text and entry["features"] == []
    agree(batch.module[name], dim, *arguments(batch.module[name], 9), emulate_half=True)


def test_buffers_keep_their_types_where_they_can(batch, emit):
    text, _ = emit(batch.module["typed"])
    for declaration in ["a: array<vec4f>", "b: array<Plain>", "c: array<PackedVec3f>", "d: array<PackedBody>"]:
        assert declaration in text
    assert "arrayLength" not in text and "atomic" not in text


def test_a_component_is_never_stored_through_a_vector(batch, emit):
    # WGSL may rewrite a whole vecN for one component, which would undo another thread's store.
    text, _ = emit(batch.module["components"])
    assert "a: array<PackedVec4f>" in text and "b: array<u32>" in text


def test_an_unused_array_has_no_binding_and_moves_no_other(load, emit):
    source = """
    @wp.kernel
    def k(a: wp.array[float], b: wp.array[float]):
        b[0] = float(a.shape[0])
    """
    text, entry = emit(load(source)["k"])
    assert [(buffer["binding"], buffer["arrays"]) for buffer in entry["buffers"]] == [(2, ["b"])]
    assert "@binding(1)" not in text


def test_threads_that_store_one_value(batch, agree):
    agree(batch.module["same_value"], 5000, np.full(5, 0x5A, np.uint8), np.full(10_001, 255, np.uint8))


def test_every_atomic(batch, agree):
    x = np.random.default_rng(0).integers(-99, 99, 3000).astype(np.int32)
    s, u, f = np.array([0, 0, 0, 0, -1, 0, 0], np.int32), np.array([77, 0], np.uint32), np.zeros(4, np.float32)
    out = agree(batch.module["every_atomic"], 3000, x, s, u, f, np.zeros((2, 3), "f4"), np.zeros((1, 2), "i4"))
    assert out["f"].tolist() == out["s"][:4].tolist() == [x.sum(), -x.sum(), x.min(), x.max()]


@pytest.mark.parametrize("emulate_half", [False, True])
def test_atomics_on_narrow_fields(batch, agree, emulate_half):
    kernel = batch.module["atomic_fields"]
    x, tallies = np.arange(400, dtype=np.int32), np.zeros(2, storage_dtype(kernel.ir.params[1].type.element))
    out = agree(kernel, 400, x, tallies, np.ones(5, np.float16), emulate_half=emulate_half)
    assert out["h"].tolist() == [269, 267, 267, 1, 1] and out["t"]["half"].tolist() == [200, 200]


def test_atomics_return_the_old_value(batch):
    need_backend("wgsl")
    count, slot, lock = 2000, np.zeros(2, np.float32), np.zeros(1, np.int32)
    out = np.zeros((count, 5), np.float32)
    batch.launch("tickets", count, np.zeros(1, np.int32), np.zeros(1, np.float32), slot, lock, out, backend="wgsl")
    assert sorted(out[:, 0]) == sorted(out[:, 1]) == list(range(count))
    assert sorted([*out[:, 2], slot[0]]) == list(range(count + 1))
    for column, winner in ((3, lock[0]), (4, slot[1])):
        assert out[:, column].tolist() == [0 if i + 1 == winner else winner for i in range(count)]
