"""The Mandelbrot set: every thread loops for as long as its own point needs."""

import warp as wp

MAX_STEPS = 100


@wp.func
def steps_to_escape(c: wp.vec2):
    z = wp.vec2(0.0, 0.0)
    for step in range(MAX_STEPS):
        if wp.dot(z, z) > 4.0:
            return step
        z = wp.vec2(z.x * z.x - z.y * z.y, 2.0 * z.x * z.y) + c
    return MAX_STEPS


@wp.kernel
def mandelbrot(corner: wp.vec2, pixel: float, steps: wp.array2d[int]):
    row, column = wp.tid()
    steps[row, column] = steps_to_escape(corner + wp.vec2(float(column), float(row)) * pixel)
