"""The suite's kernels that Warp itself can run."""

# Warp needs `float(0.0)` for a variable that a loop changes.
# ruff: noqa: UP018, RUF046

import warp as wp

wp.set_module_options({"enable_backward": False})


@wp.kernel
def saxpy(a: float, x: wp.array[float], y: wp.array[float]):
    i = wp.tid()
    y[i] = a * x[i] + y[i]


@wp.func
def gelu(v: float):
    return 0.5 * v * (1.0 + wp.tanh(0.7978846 * (v + 0.044715 * v * v * v)))


@wp.kernel
def gelu_half(x: wp.array[wp.float16], y: wp.array[wp.float16]):
    i = wp.tid()
    y[i] = wp.float16(gelu(float(x[i])))


@wp.kernel
def gelu_bfloat16(x: wp.array[wp.bfloat16], y: wp.array[wp.bfloat16]):
    i = wp.tid()
    y[i] = wp.bfloat16(gelu(float(x[i])))


@wp.kernel
def particles(dt: float, gravity: wp.vec3, position: wp.array[wp.vec3], velocity: wp.array[wp.vec3]):
    i = wp.tid()
    v = velocity[i] + gravity * dt
    velocity[i] = v
    position[i] = position[i] + v * dt


@wp.kernel
def stencil(rate: float, heat: wp.array2d[float], result: wp.array2d[float]):
    i, j = wp.tid()
    centre = heat[i, j]
    if i > 0 and j > 0 and i < heat.shape[0] - 1 and j < heat.shape[1] - 1:
        centre += rate * (heat[i - 1, j] + heat[i + 1, j] + heat[i, j - 1] + heat[i, j + 1] - 4.0 * centre)
    result[i, j] = centre


@wp.kernel
def histogram(values: wp.array[wp.uint8], counts: wp.array[int]):
    wp.atomic_add(counts, int(values[wp.tid()]), 1)


@wp.kernel
def nbody(position: wp.array[wp.vec3], force: wp.array[wp.vec3]):
    i = wp.tid()
    here = position[i]
    total = wp.vec3()
    for j in range(position.shape[0]):
        offset = position[j] - here
        inverse = 1.0 / wp.sqrt(wp.dot(offset, offset) + 0.01)
        total += offset * (inverse * inverse * inverse)
    force[i] = total


@wp.kernel
def mandelbrot(scale: float, steps: wp.array2d[int]):
    i, j = wp.tid()
    cx = float(j) * scale - 2.0
    cy = float(i) * scale - 1.25
    x = float(0.0)
    y = float(0.0)
    count = int(0)
    while count < 200 and x * x + y * y < 4.0:
        next_x = x * x - y * y + cx
        y = 2.0 * x * y + cy
        x = next_x
        count += 1
    steps[i, j] = count


@wp.kernel
def swish(x: wp.array[float], y: wp.array[float]):
    i = wp.tid()
    v = x[i]
    y[i] = v / (1.0 + wp.exp(-v))


@wp.kernel
def springs(ends: wp.array2d[int], position: wp.array[wp.vec3], energy: wp.array[float]):
    i = wp.tid()
    stretch = wp.length(position[ends[i, 0]] - position[ends[i, 1]]) - 1.0
    energy[i] = 0.5 * stretch * stretch
