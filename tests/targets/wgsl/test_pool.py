"""A kernel with more arrays than a browser has bindings."""

import numpy as np
import pytest

import transpile

TYPES = {"float": "f4", "wp.uint8": "u1", "wp.int64": "i8", "wp.float16": "f2", "wp.int16": "i2"}


def many(count, extra=""):
    """Each odd array gets the one before it. The last of them also counts the threads."""
    names = [list(TYPES)[number // 2 % len(TYPES)] for number in range(count)]
    parameters = ", ".join(f"a{number}: wp.array[{name}]" for number, name in enumerate(names))
    copies = "".join(f"    a{odd}[i] = a{odd - 1}[-1 - i]\n" for odd in range(1, count, 2))
    source = f"@wp.kernel\ndef k({parameters}, v: wp.array2d[wp.vec3]):\n    i = wp.tid()\n{copies}    {extra}\n"
    arrays = [(np.arange(5 + number % 4) + number).astype(TYPES[name]) for number, name in enumerate(names)]
    return source, [*arrays, np.ones((2, 2, 3), np.float32)]


def test_eight_arrays_keep_their_own_bindings(load, emit):
    _, entry = emit(load(many(8)[0])["k"])
    assert [buffer["pool"] for buffer in entry["buffers"]] == [False] * 8


def test_the_status_word_counts_as_a_binding(load, emit, agree):
    source, arrays = many(8, "wp.expect_eq(i, i)")
    kernel = load(source)["k"]
    _, entry = emit(kernel)
    assert [buffer["pool"] for buffer in entry["buffers"]] == [True] and entry["status"]
    agree(kernel, 5, *arrays)


@pytest.mark.parametrize("count", [10, 150])
def test_many_arrays(load, emit, agree, count):
    source, arrays = many(count, "v[1, i % 2] += wp.vec3(1.0, 2.0, float(v.shape[1]))")
    kernel = load(source)["k"]
    (pool,) = emit(kernel)[1]["buffers"]
    assert len(pool["arrays"]) == count + 1 and len(pool["written"]) == count // 2 + 1
    assert agree(kernel, 5, *arrays)["v"][1].tolist() == [[4, 7, 7], [3, 5, 5]]


def test_a_pool_is_atomic_only_when_it_must_be(load, emit, agree):
    parameters = ", ".join(f"a{number}: wp.array[float]" for number in range(9))
    source = f"@wp.kernel\ndef k({parameters}):\n    a0[0] = {' + '.join(f'a{n}[0]' for n in range(1, 9))}\n"
    kernel = load(source)["k"]
    assert "pool: array<u32>" in emit(kernel)[0]
    one = np.ones(1, np.float32)
    assert agree(kernel, 1, one * 0, *(one * n for n in range(8)))["a0"] == 28


def test_empty_and_repeated_arrays(load, agree):
    source, arrays = many(12, "if v:\n        a0[i] = v[0, 0][0]")
    agree(load(source)["k"], 5, *arrays[:10], arrays[0], arrays[11], None)


def test_a_pool_past_the_size_of_a_binding_is_refused(load, agree):
    source, arrays = many(10)
    arrays[0] = np.zeros(1 << 25, np.float32)
    with pytest.raises(transpile.KernelError, match=r"10 arrays, which share a buffer, take 134,217,9.*134,217,728"):
        load(source)["k"].launch(5, *arrays, backend="wgsl")
