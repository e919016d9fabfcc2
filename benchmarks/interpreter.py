"""Time for each thread of a launch in the interpreter, with every check on, and in Numba's CUDA simulator.

Both run the saxpy and Mandelbrot samples, and are checked against NumPy. The simulator, which takes a Python
thread for each of the kernel's, gets a smaller launch over the same region.
"""

from __future__ import annotations

import functools
import importlib.util
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

import transpile
from benchmarks import table
from transpile.toolchains import workers

SAMPLES = Path(__file__).parents[1] / "samples"
TITLE = "The interpreter against Numba's simulator, for each thread"
MAX_STEPS = 100


def _saxpy(launch: Callable[..., object], threads: int) -> float:
    x, y = np.random.default_rng(0).random((2, threads), np.float32)
    expected = 2 * x + y
    seconds = table.seconds(lambda: launch(threads, np.float32(2), x, y))
    np.testing.assert_allclose(y, expected, rtol=1e-6)
    return seconds / threads


def _mandelbrot(launch: Callable[..., object], side: int) -> float:
    steps, corner, pixel = np.zeros((side, side), np.int32), np.array([-2, -1.5], np.float32), np.float32(3 / side)
    seconds = table.seconds(lambda: launch((side, side), corner, pixel, steps))
    rows, columns = np.indices(steps.shape) * pixel
    c = corner[0] + columns + 1j * (corner[1] + rows)
    z, expected = np.zeros_like(c), np.zeros_like(steps)
    for _ in range(MAX_STEPS):
        inside = abs(z) <= 2
        z[inside] = z[inside] ** 2 + c[inside]
        expected += inside
    # Rounding decides the points on the set's edge.
    assert np.mean(steps == expected) > 0.99
    return seconds / steps.size


def _simulate(name: str, measure: Callable[..., float], size: int) -> float:
    """Runs in a process of its own, since Numba decides on the simulator when it is first imported."""
    os.environ["NUMBA_ENABLE_CUDASIM"] = "1"
    # The simulator replaces this global with each thread's own view of it.
    global cuda
    from numba import cuda

    @cuda.jit
    def saxpy(a: Any, x: Any, y: Any) -> None:
        i = cuda.grid(1)
        y[i] = a * x[i] + y[i]

    @cuda.jit
    def mandelbrot(corner: Any, pixel: Any, steps: Any) -> None:
        row, column = cuda.grid(2)
        real, imaginary = corner[0] + column * pixel, corner[1] + row * pixel
        x, y, step = 0.0, 0.0, 0
        while step < MAX_STEPS and x * x + y * y <= 4:
            x, y, step = x * x - y * y + real, 2 * x * y + imaginary, step + 1
        steps[row, column] = step

    launches = {
        "saxpy": lambda dim, *args: saxpy[dim // 64, 64](*args),
        "mandelbrot": lambda dim, *args: mandelbrot[(dim[0] // 8, dim[1] // 8), (8, 8)](*args),
    }
    return measure(launches[name], size)


def rows() -> Iterator[table.Row]:
    note = "" if importlib.util.find_spec("numba") else "Numba is not installed"
    cases = (("saxpy", _saxpy, 1 << 21, 2048, 1000), ("mandelbrot", _mandelbrot, 768, 48, 150))
    with workers.Pool() as pool:
        for name, measure, our_size, their_size, target in cases:
            contenders = [functools.partial(measure, transpile.load(SAMPLES / f"{name}.py")[name].launch, our_size)]
            contenders += [] if note else [functools.partial(pool.call, _simulate, name, measure, their_size)]
            ours, theirs, *_ = *table.race(*contenders, rounds=3), None
            yield table.Row(TITLE, name, ours, theirs, "Numba's simulator", speedup=target, note=note)
