"""Barriers and shuffles, on warps of 32 and of 64 lanes."""

import numpy as np
import pytest
from cfamily_support import emit, runners, vendor_compile

import transpile

# Less than a warp, whole warps of both sizes, a partial last warp, the largest block, and two axes.
CASES = [
    ((5,), "int32"),
    ((96,), "float32"),
    ((128,), "float16"),
    ((100,), "int64"),
    ((1024,), "int8"),
    ((7, 11), "float64"),
]
TEMPLATE = """
@tp.kernel(block_dim={block})
def collect_{T}(x: wp.array{rank}d[wp.{T}], out: wp.array[wp.{T}]):
    {tid} = wp.tid()
    at = 5 * ({flat})
    out[at] = tp.block_sum(x[{tid}])
    out[at + 1] = tp.block_min(x[{tid}])
    out[at + 2] = tp.block_max(x[{tid}])
    # Twice, with nothing in between.
    for _ in range(2):
        out[at + 3] = tp.block_scan(x[{tid}])
    out[at + 4] = tp.block_scan_exclusive(x[{tid}])
"""
KERNELS = """
@tp.kernel(block_dim=128)
def early_exit(out: wp.array[int], leaving: int):
    if wp.tid() == leaving:
        return
    tp.barrier()
    out[wp.tid()] = 1

@tp.kernel(block_dim=128)
def two_barriers(out: wp.array[int], first: int):
    if tp.thread_id() < first:
        tp.barrier()
    else:
        tp.barrier()
    out[wp.tid()] = 1

@tp.kernel(block_dim=64)
def through_memory(cells: wp.array[int]):
    i = wp.tid()
    cells[i] = i
    tp.barrier()
    other = cells[i ^ 63]
    tp.barrier()
    cells[i] = other
""" + "".join(
    TEMPLATE.format(
        block=block, T=name, rank=len(block), tid="i, j" if block[1:] else "i", flat="i * 11 + j" if block[1:] else "i"
    ).replace("array1d", "array")
    for block, name in CASES
)

launch = runners("cuda-cpu-ubsan", "hip-cpu", "hip-cpu-32")


@pytest.mark.parametrize(("block", "name"), CASES, ids=str)
def test_reductions_and_scans(launch, block, name):
    x = np.random.default_rng(0).integers(-9, 10, (3 * block[0], *block[1:])).astype(name)
    out = np.zeros(x.size * 5, name)
    launch(f"collect_{name}", x.shape, x, out)
    rows = x.reshape(3, -1)
    running = rows.cumsum(1, dtype=name)
    wanted = np.broadcast_arrays(running[:, -1:], rows.min(1)[:, None], rows.max(1)[:, None], running, running - rows)
    assert np.array_equal(out, np.stack(wanted, -1).ravel())


def test_a_barrier_orders_global_memory(launch):
    cells = np.zeros(256, np.int32)
    launch("through_memory", 256, cells)
    assert np.array_equal(cells, np.arange(256) ^ 63)


@pytest.mark.parametrize(
    ("name", "argument", "line"), [("early_exit", 200, 7), ("two_barriers", 3, 13), ("two_barriers", 64, 13)]
)
def test_the_shim_finds_a_divergent_barrier(batch, name, argument, line):
    out = np.zeros(256, np.int32)
    with pytest.raises(transpile.KernelError, match="divergent barrier") as caught:
        batch.launch(name, 256, out, argument, backend="hip-cpu")
    assert caught.value.diagnostic.span.line == line and not out.any()
    batch.launch(name, 256, out, -1, backend="hip-cpu")
    assert out.all()


def test_an_array_that_threads_share_is_not_restrict(batch):
    assert "__restrict__" not in batch.module["through_memory"].source("cuda")


@pytest.mark.parametrize(("target", "arch"), [("cuda", "sm_90"), ("hip", "gfx942"), ("hip", "gfx1100")])
def test_the_vendors_compile_the_shuffles(batch, target, arch):
    assert "__shfl_xor" in emit(batch.module, target).text
    assert set(batch.module) <= set(vendor_compile(batch.module, target, arch).registers)


@pytest.mark.parametrize(
    ("target", "block", "floats", "message"),
    [
        ("cuda", 64, 12289, "49,156 bytes for a block: CUDA allows 49,152"),
        ("hip", 64, 16385, "65,540 bytes for a block: HIP allows 65,536"),
        ("cuda", (128, 2, 2), 1, "has 128 threads: CUDA allows 64"),
    ],
)
def test_limits_are_stated(load, target, block, floats, message):
    source = f"""
    @tp.kernel(block_dim={block})
    def k(out: wp.array[float]):
        cells = tp.shared({floats}, float)
        cells[0] = 1.0
        out[0] = cells[0]
    """
    with pytest.raises(transpile.CompileError, match=message):
        load(source)["k"].source(target)
