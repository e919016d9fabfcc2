"""Time for each thread of a launch in the interpreter, with every check on, and in Numba's CUDA simulator.

Both run the saxpy and Mandelbrot samples, and are checked against NumPy. The simulator, which takes a Python
thread for each of the kernel's, gets a smaller launch over the same region.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

import transpile
from benchmarks import table

try:
    # It has to be a global: the simulator replaces that with each thread's own view.
    from numba.cuda import simulator as cuda
except ImportError:
    cuda = None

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


def _simulated() -> dict[str, Callable[..., Any]]:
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

    return {
        "saxpy": lambda dim, *args: saxpy[dim // 64, 64](*args),
        "mandelbrot": lambda dim, *args: mandelbrot[(dim[0] // 8, dim[1] // 8), (8, 8)](*args),
    }


def rows() -> Iterator[table.Row]:
    simulated, note = (_simulated(), "") if cuda else ({}, "Numba is not installed")
    cases = (("saxpy", _saxpy, 1 << 21, 2048, 1000), ("mandelbrot", _mandelbrot, 768, 48, 150))
    for name, measure, our_size, their_size, target in cases:
        launches = [(transpile.load(SAMPLES / f"{name}.py")[name].launch, our_size)]
        launches += [(simulated[name], their_size)] if simulated else []
        ours, *theirs = table.race(*(functools.partial(measure, *each) for each in launches), rounds=3)
        yield table.Row(
            TITLE, name, ours, theirs[0] if theirs else None, "Numba's simulator", speedup=target, note=note
        )
