"""The entry point in which a thread takes whole words of a narrow array."""

import numpy as np
import pytest

KERNELS = """
vec3b = wp.types.vector(3, wp.int8)

@wp.kernel
def quantise(scale: float, x: wp.array[float], y: wp.array[tp.float8_e4m3]):
    i = wp.tid()
    y[i] = tp.float8_e4m3(x[i] * scale)

@wp.kernel
def in_place(offset: wp.array[wp.float16], x: wp.array[wp.float16], odd: wp.array[bool]):
    i = wp.tid()
    x[i] = x[i] + offset[0]
    odd[i] = i % 2 == 1

@wp.kernel
def one_component(x: wp.array[wp.int16], y: wp.array[vec3b]):
    i = wp.tid()
    y[i][1] = wp.int8(x[i])
"""


def arguments(name, length):
    ramp = np.arange(length)
    if name == "quantise":
        return [0.5, ramp.astype("f4"), np.full(length, 7, "u1")]
    if name == "in_place":
        return [np.ones(1, "f2"), ramp.astype("f2"), np.ones(length, bool)]
    return [ramp.astype("i2"), np.full((length, 3), -1, "i1")]


@pytest.mark.parametrize("name", ["quantise", "in_place", "one_component"])
def test_any_length_and_nothing_past_it(batch, agree, emit, name):
    text, entry = emit(batch.module[name])
    assert "atomic" not in text[text.index(f"fn {entry['wide']['entry_point']}(") :]
    for dim, length in [(1, 1), (3, 9), (16, 16), (1021, 1021), (1021, 1030)]:
        agree(batch.module[name], dim, *arguments(name, length))
    agree(batch.module[name], 1021, *arguments(name, 1030), wide=False)


def test_with_emulated_half(batch, agree):
    agree(batch.module["in_place"], 37, *arguments("in_place", 39), emulate_half=True)


def test_the_plain_entry_point_stays(batch, emit):
    (with_wide, entry), (without, plain) = emit(batch.module["quantise"]), emit(batch.module["quantise"], wide=False)
    assert entry | {"wide": None} == plain
    assert without[without.index("// quantise (") :] in with_wide
