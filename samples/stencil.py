"""Heat spreading over a plate: a 2-d launch with a five-point stencil."""

import warp as wp


@wp.kernel
def diffuse(rate: float, heat: wp.array2d[float], result: wp.array2d[float]):
    i, j = wp.tid()
    # The edges keep their temperature.
    if i == 0 or j == 0 or i == heat.shape[0] - 1 or j == heat.shape[1] - 1:
        result[i, j] = heat[i, j]
        return
    around = heat[i - 1, j] + heat[i + 1, j] + heat[i, j - 1] + heat[i, j + 1]
    result[i, j] = heat[i, j] + rate * (around - 4.0 * heat[i, j])
