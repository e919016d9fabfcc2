"""Launches on arrays that are on a GPU already: a real one where there is one, and always a fake."""

import threading

import fake_gpu
import ml_dtypes
import numpy as np
import pytest
from support import need_backend, write_kernels

import transpile
from transpile.api import devices

KERNELS = """
@wp.struct
class Body:
    tag: wp.uint8
    mass: float

@wp.struct
class Scene:
    bodies: wp.array[Body]
    gain: wp.float16

@wp.kernel
def saxpy(a: float, x: wp.array[float], y: wp.array[float]):
    i = wp.tid()
    y[i] = a * x[i] + y[i]

@wp.kernel
def weigh(scene: Scene, shift: wp.vec2, count: int, codes: wp.array[tp.bfloat16], out: wp.array[wp.vec2]):
    i = wp.tid()
    out[i] = shift * (scene.bodies[i].mass * float(scene.gain)) + wp.vec2(float(count), float(codes[i]))
"""
BODY = np.dtype([("tag", "u1"), ("mass", "f4")], align=True)
X = np.arange(100, dtype=np.float32)


@pytest.fixture
def module(tmp_path):
    return transpile.load(write_kernels(tmp_path / "kernels.py", KERNELS))


@pytest.fixture
def gpu(monkeypatch):
    return fake_gpu.install("cuda", monkeypatch)


@pytest.fixture(params=["fake", *(pytest.param(name, marks=pytest.mark.gpu) for name in ("cuda", "hip"))])
def cupy(request):
    if request.param == "fake":
        return request.getfixturevalue("gpu").cupy
    need_backend(request.param)
    return pytest.importorskip("cupy")


def test_arrays_change_in_place_and_values_are_fresh_each_time(cupy, module):
    x, y = cupy.asarray(X), cupy.asarray(X * 0)
    for a in (1.0, 2, np.float32(4), 8.0):
        module["saxpy"].launch(100, a, x, y)
    module["saxpy"].launch([10], 1.0, x, y)
    assert np.array_equal(y.get(), X * np.where(X < 10, 16, 15))


def test_one_array_twice_and_an_unaligned_part(cupy, module):
    y = cupy.asarray(X)
    module["saxpy"].launch(100, 2.0, y, y)
    module["saxpy"].launch(49, 1.0, y[1:50], y[51:])
    assert np.array_equal(y.get(), np.concatenate([3 * X[:51], 3 * (X[51:] + X[1:50])]))


def test_structs_vectors_and_raw_codes(cupy, module):
    bodies = np.zeros(100, BODY)
    bodies["mass"] = X
    scene = {"bodies": cupy.asarray(bodies.view(np.uint8).reshape(100, 8)), "gain": 0.5}
    codes, out = cupy.asarray(X.astype(ml_dtypes.bfloat16).view(np.uint16)), cupy.asarray(np.zeros((100, 2), "f4"))
    for shift in ((1.0, 2.0), [3, 4], np.float64([5, 6]), (7.0, 8.0)):
        module["weigh"].launch(100, scene, shift, -3, codes, out)
        assert np.array_equal(out.get(), np.outer(X / 2, shift) + np.stack([X * 0 - 3, X], axis=1))
    for count, error in ((2**31, ValueError), (1.5, TypeError), ((1,), ValueError)):
        with pytest.raises(error, match="'count'"):
            module["weigh"].launch(100, scene, (1.0, 2.0), count, codes, out)


def test_wrong_arrays_are_refused_even_after_right_ones_at_the_same_address(cupy, module):
    x, y = cupy.asarray(X), cupy.asarray(X)
    module["saxpy"].launch(10, 0.0, x[:10], y)
    for wrong, error, words in [
        (x[:20:2], ValueError, "contiguous"),
        (cupy.asarray(X.astype(np.float64)), TypeError, "float64"),
        (cupy.asarray(X.reshape(10, 10)), ValueError, "shape"),
        (X, TypeError, "not on the GPU"),
        (y[5:], ValueError, "overlaps"),
    ]:
        with pytest.raises(error, match=words) as caught:
            module["saxpy"].launch(10, 1.0, wrong, y)
        assert "'x'" in str(caught.value)
    with pytest.raises(TypeError, match="interp backend cannot"):
        module["saxpy"].launch(10, 1.0, x, y, backend="interp")
    assert np.array_equal(y.get(), X)


def test_a_struct_in_another_layout_is_refused(gpu, module):
    def launch(dtype):
        scene = {"bodies": gpu.asarray(np.zeros(1, dtype)), "gain": 1}
        module["weigh"].launch(1, scene, (0, 0), 0, gpu.asarray(np.zeros(1, "u2")), gpu.asarray(np.zeros((1, 2), "f4")))

    launch(BODY)
    with pytest.raises(TypeError, match=r"'scene\.bodies' must have the kernel's own layout"):
        launch(np.dtype([("mass", "f4"), ("tag", "u1")], align=True))


def test_it_neither_copies_nor_waits_and_follows_the_stream(gpu, module):
    x, y = gpu.asarray(X), gpu.asarray(X)
    module["saxpy"].launch(100, 1.0, x, y)
    with gpu.Stream() as stream:
        module["saxpy"].launch(100, 1.0, x, y)
    module["saxpy"].launch(0, 1.0, x, y)
    assert (gpu.copies, len(gpu.streams[0].waiting), len(stream.waiting)) == (0, 1, 1)


def test_a_repeated_launch_is_not_checked_again_and_memory_is_bounded(gpu, module, monkeypatch):
    monkeypatch.setattr(devices, "_REMEMBERED", 4)
    x, y = gpu.asarray(X), gpu.asarray(X)
    for dim in range(1, 10):
        module["saxpy"].launch(dim, 1.0, x, y)
    monkeypatch.setattr(devices, "_describe", None)
    module["saxpy"].launch(6, 2.0, x, y)
    with pytest.raises(TypeError, match="not callable"):
        module["saxpy"].launch(5, 2.0, x, y)


def test_it_runs_on_the_arrays_device_from_any_thread(gpu, module):
    with gpu.Device(1):
        x, y = gpu.asarray(X), gpu.asarray(X)
    module["saxpy"].launch(100, 1.0, x, y)
    thread = threading.Thread(target=module["saxpy"].launch, args=(100, 1.0, x, y))
    thread.start()
    thread.join()
    assert np.array_equal(y.get(), 3 * X) and gpu.getDevice() == 0
    with pytest.raises(ValueError, match="'y' is on GPU 1, but 'x' is on GPU 0"):
        module["saxpy"].launch(100, 1.0, gpu.asarray(X), y)


def test_other_libraries_come_through_dlpack_or_the_array_interface(gpu, module):
    class Packed:
        array = gpu.asarray(X)
        __dlpack__, __dlpack_device__ = None, array.__dlpack_device__

    class Described:
        def __init__(self, read_only):
            self.array = gpu.asarray(X)
            self.__cuda_array_interface__ = {"data": (self.array.data.ptr, read_only)}

    module["saxpy"].launch(100, 1.0, Packed(), y := Described(False))
    assert np.array_equal(y.array.get(), 2 * X)
    with pytest.raises(ValueError, match="'y', but the array is read-only"):
        module["saxpy"].launch(100, 1.0, Packed(), Described(True))
