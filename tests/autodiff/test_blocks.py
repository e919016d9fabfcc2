"""Gradients through shared memory, barriers and the block's reductions."""

import numpy as np
import pytest
from autodiff.judge import Case, assert_backend_agrees
from support import SAMPLES

import transpile

BODIES = {
    "neighbours": "s[t] = x[i] * x[i]|tp.barrier()|y[i] = s[t] * s[(t + 1) % 8]",
    "tree_product": (
        "s[t] = x[i]|k = int(4)|while k > 0:|  tp.barrier()|  if t < k:|    s[t] = s[t] * s[t + k]|  k = k // 2"
        "|tp.barrier()|y[i] = s[0] * x[i]"
    ),
    "one_thread_loops": "s[t] = x[i]|tp.barrier()|if t == 0:|  for j in range(8):|    y[i] += s[j] * s[7 - j]",
    "reused": (
        "s[t] = x[i]|tp.barrier()|p = float(1.0)|for j in range(n):|  p *= s[j]|tp.barrier()|s[t] = p|tp.barrier()"
        "|y[i] = s[7 - t] * p"
    ),
    "diffusion": (
        "s[t] = x[i]|for j in range(n * 9):|  tp.barrier()|  v = s[t - 1]|  tp.barrier()"
        "|  s[t] = s[t] + 0.05 * wp.sin(v - s[t])|y[i] = s[t]"
    ),
    "shared_atomics": "s[t] = 0.5|tp.barrier()|wp.atomic_add(s, t / 3, x[i] * x[0])|tp.barrier()|y[i] = s[1] * s[t]",
    "through_global_memory": "y[i] = x[i] * x[i]|tp.barrier()|x[i] = 2.0 * y[i - t + 7 - t]",
    "reductions": "y[i] = tp.block_sum(x[i] * x[i]) * tp.block_max(x[i]) + tp.block_min(x[i] * x[0]) * x[i]",
    "scans": "y[i] = tp.block_scan(x[i]) * tp.block_scan_exclusive(x[i] * x[i])",
    "reductions_in_a_loop": "p = x[i]|for j in range(n):|  p = p / wp.sqrt(tp.block_sum(p * p)) + x[j]|y[i] = p",
    "vector_reductions": "v = wp.vec2(x[i], x[i] * x[i])|y[i] = wp.dot(tp.block_sum(v), tp.block_max(v))",
}
KERNELS = "".join(
    f"@tp.kernel(block_dim=8)\ndef {name}(x: wp.array[float], y: wp.array[float], n: int):\n    "
    + f"i = wp.tid()|t = tp.thread_id()|s = tp.shared(8, float)|{body}".replace("|", "\n    ")
    + "\n"
    for name, body in BODIES.items()
)


def normal(*shape, dtype=np.float32):
    return np.random.default_rng(sum(shape)).normal(size=shape).astype(dtype)


SAMPLE_LAUNCHES = {
    "reduction.tree_sum": (512, normal(400), normal(1)),
    "matmul.matmul": ((16, 16), normal(20, 35), normal(35, 18), normal(20, 18)),
    "softmax.softmax": (256, *(normal(2, 150, dtype=np.float16) for _ in range(2))),
    "layer_norm.layer_norm": (
        256,
        *(normal(*shape, dtype=np.float16) for shape in ((2, 150), (150,), (151,), (2, 150))),
    ),
}


@pytest.fixture(scope="module")
def cases(batch):
    cases = {name: Case(batch.module[name], 16, (normal(16), normal(17), 5)) for name in BODIES}
    for name, (dim, *args) in SAMPLE_LAUNCHES.items():
        file, kernel = name.split(".")
        cases[name] = Case(transpile.load(SAMPLES / f"{file}.py")[kernel], dim, args)
    return cases


@pytest.mark.parametrize("name", [*BODIES, *SAMPLE_LAUNCHES])
def test_agrees_with_finite_differences(cases, name):
    cases[name].assert_right()


def test_backend_agrees_with_the_interpreter(cases, backend):
    assert_backend_agrees(backend, list(cases.values()))
