"""Waves on a pond with a wall that has two slits. `python samples/web/serve.py` shows it in a browser."""

import transpile.lang as tp

DAMPING = 0.9993
# Cells from the edge in which waves die away, so that they are not reflected.
SHORE = 40.0


@tp.struct
class Drop:
    """`centre` is (column, row)."""

    centre: tp.vec2
    radius: float
    depth: float


@tp.func
def is_wall(row: int, column: int, water: tp.array2d[float]):
    from_middle = tp.abs(row - water.shape[0] // 2)
    return tp.abs(column - water.shape[1] // 4) < 3 and (from_middle < 28 or from_middle > 42)


@tp.kernel
def splash(drop: Drop, height: tp.array2d[float]):
    """Pushes the surface down around a point."""
    row, column = tp.tid()
    offset = (tp.vec2(float(column), float(row)) - drop.centre) / drop.radius
    height[row, column] -= drop.depth * tp.exp(-tp.dot(offset, offset))


@tp.kernel
def advance(stiffness: float, height: tp.array2d[float], before: tp.array2d[float]):
    """One leapfrog step of the wave equation. `before` becomes the next height."""
    row, column = tp.tid()
    inland = tp.min(tp.min(row, height.shape[0] - 1 - row), tp.min(column, height.shape[1] - 1 - column))
    if inland == 0 or is_wall(row, column, height):
        before[row, column] = 0.0
        return
    here = height[row, column]
    around = height[row - 1, column] + height[row + 1, column] + height[row, column - 1] + height[row, column + 1]
    sand = tp.max(0.0, 1.0 - float(inland) / SHORE)
    momentum = (here - before[row, column]) * (DAMPING - 0.15 * sand * sand)
    before[row, column] = here + momentum + stiffness * (around - 4.0 * here)


@tp.func
def rgba(colour: tp.vec3):
    pixel = tp.uint32(255) << tp.uint32(24)
    for channel in range(3):
        pixel |= tp.uint32(255.0 * tp.clamp(colour[channel], 0.0, 1.0)) << tp.uint32(8 * channel)
    return pixel


@tp.kernel
def shade(height: tp.array2d[float], pixels: tp.array2d[tp.uint32]):
    """Lights the surface from the upper left."""
    row, column = tp.tid()
    here = height[row, column]
    slope = tp.vec2(here - height[row, tp.max(column - 1, 0)], here - height[tp.max(row - 1, 0), column])
    normal = tp.normalize(tp.vec3(-slope[0], -slope[1], 0.25))
    light = tp.max(0.0, tp.dot(normal, tp.normalize(tp.vec3(-1.0, -1.0, 1.2))))
    colour = tp.lerp(tp.vec3(0.0, 0.05, 0.16), tp.vec3(0.1, 0.55, 0.8), light * light) + tp.vec3(light**24.0)
    if is_wall(row, column, height):
        colour = tp.vec3(0.93, 0.84, 0.66)
    pixels[row, column] = rgba(colour)
