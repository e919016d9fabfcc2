"""Block reductions and scans, against NumPy."""

import numpy as np
import pytest

BLOCKS = [(1,), (7,), (64,), (100,), (256,), (3, 5), (2, 8, 3)]
OPERATIONS = ["block_sum", "block_min", "block_max", "block_scan", "block_scan_exclusive"]


def kernel(name, block, element):
    axes = ", ".join("ijk"[: len(block)])
    calls = "".join(f"        {each}[{axes}] = tp.{each}(value)\n" for each in OPERATIONS)
    arrays = ", ".join(f"{array}: wp.array(dtype={element}, ndim={len(block)})" for array in ("x", *OPERATIONS))
    return f"""
@tp.kernel(block_dim={block})
def {name}(rounds: int, {arrays}):
    {axes} = wp.tid()
    for round in range(rounds):
        value = x[{axes}] * wp.{"float32" if "vec" in element else element[3:]}(round + 1)
{calls}"""


ELEMENTS = {"wp.float32": (np.float32, ()), "wp.vec3": (np.float32, (3,)), "wp.int64": (np.int64, ())}
ELEMENTS["wp.float16"] = np.float16, ()
CASES = [*((block, "wp.int32") for block in BLOCKS), *(((40,), element) for element in ELEMENTS)]
KERNELS = "".join(kernel(f"k{number}", *case) for number, case in enumerate(CASES))


@pytest.mark.parametrize(("block", "element"), CASES, ids=str)
def test_each_block_gets_its_own_results_round_after_round(batch, backend, block, element):
    dtype, trailing = ELEMENTS.get(element, (np.int32, ()))
    dim = (3 * block[0], *block[1:])
    # Small whole numbers, whose sums are exact in any order.
    x = np.random.default_rng(0).integers(-9, 10, (*dim, *trailing)).astype(dtype)
    results = [np.full_like(x, 77) for _ in OPERATIONS]
    batch.launch(f"k{CASES.index((block, element))}", dim, 3, x, *results, backend=backend)
    values = 3 * x.reshape(3, -1, *trailing)
    whole = [reduce(values, axis=1, keepdims=True) for reduce in (np.sum, np.min, np.max)]
    running = values.cumsum(axis=1)
    for name, result, expected in zip(OPERATIONS, results, [*whole, running, running - values], strict=True):
        np.testing.assert_array_equal(result.reshape(values.shape), np.broadcast_to(expected, values.shape), name)
