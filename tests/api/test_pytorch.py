import importlib.util
from types import SimpleNamespace

import fake_gpu
import pytest
import shipped
from support import need, need_backend

KERNELS = shipped.KERNELS
KERNELS += """
@wp.struct
class Field:
    values: wp.array[wp.float64]
    gain: wp.float64

@wp.kernel
def orbit(
    field: Field, pull: wp.vec2d, where: wp.array[int], state: wp.array[wp.vec2d], energy: wp.array[wp.float64]
):
    i = wp.tid()
    p = state[i]
    for step in range(where[i] + 1):
        p = p * wp.sin(field.values[where[i]]) + pull * field.gain
    state[i] = p
    energy[0] += wp.dot(p, p)

@wp.kernel
def square(x: wp.array[tp.bfloat16], codes: wp.array[tp.float8_e4m3], y: wp.array[wp.float16]):
    i = wp.tid()
    y[i] = wp.float16(float(x[i]) * float(x[i]) * float(codes[i]))

@wp.kernel
def peak(x: wp.array[wp.float64], top: wp.array[wp.float64]):
    wp.atomic_max(top, 0, x[wp.tid()])
"""


@pytest.fixture(scope="module")
def torch():
    need(importlib.util.find_spec("torch"), "PyTorch is not installed")
    import torch

    return torch


@pytest.fixture
def module(batch):
    return batch.module


@pytest.mark.parametrize(
    ("backend", "device"),
    [
        ("interp", "cpu"),
        ("cuda-cpu", "cpu"),
        *(pytest.param(name, "cuda", marks=pytest.mark.gpu) for name in ("cuda", "hip")),
    ],
)
def test_gradcheck(torch, module, backend, device):
    need_backend(backend)
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("this build of PyTorch has no GPU support")
    orbit, where = module["orbit"].to_torch(backend), torch.tensor([0, 2, 2], dtype=torch.int32, device=device)
    assert issubclass(orbit, torch.autograd.Function)

    def function(values, gain, pull, state, energy):
        return orbit.apply(3, {"values": values, "gain": gain}, pull, where, state, energy)

    torch.manual_seed(0)
    shapes = [(3,), (), (2,), (3, 2), (1,)]
    inputs = [torch.randn(shape, dtype=torch.float64, device=device, requires_grad=True) for shape in shapes]
    assert torch.autograd.gradcheck(function, inputs, nondet_tol=1e-12)


def test_apply_leaves_its_arguments_alone_and_composes(torch, module):
    saxpy = module["saxpy"].to_torch()
    x, y = torch.arange(8.0, requires_grad=True), torch.ones(4)
    once = saxpy.apply(4, 2.0, x[::2], y)
    twice = saxpy.apply(4, 3.0, once, once)
    twice.sum().backward()
    assert twice.tolist() == [4, 20, 36, 52] and y.tolist() == [1] * 4
    assert x.grad.tolist() == [8, 0] * 4


def test_narrow_floats_keep_their_types(torch, module):
    x = torch.tensor([1.5, -3], dtype=torch.bfloat16, requires_grad=True)
    codes = torch.tensor([2, 0.5]).to(torch.float8_e4m3fn)
    y = module["square"].to_torch().apply(2, x, codes, torch.zeros(2, dtype=torch.float16))
    y.sum().backward()
    assert (y.tolist(), x.grad.tolist(), x.grad.dtype) == ([4.5, 4.5], [6, -3], torch.bfloat16)
    with pytest.raises(TypeError, match="'codes'"):
        module["square"].launch(2, x, codes.to(torch.float8_e5m2), y.detach())


def test_a_gradient_that_needs_the_forward_result(torch, module):
    x = torch.tensor([1, 5, 2], dtype=torch.float64, requires_grad=True)
    module["peak"].to_torch().apply(3, x, torch.zeros(1, dtype=torch.float64)).backward()
    assert x.grad.tolist() == [0, 1, 0]


def test_a_gradient_is_never_dropped_in_silence(torch, module):
    doubles = torch.ones(2, dtype=torch.float64, requires_grad=True)
    args = torch.zeros(1, dtype=torch.int32), doubles[None], doubles
    with pytest.raises(TypeError, match="'pull' holds a tensor that requires grad"):
        module["orbit"].to_torch().apply(1, {"values": doubles, "gain": 1}, [doubles[0], 1.0], *args)
    weights, y = torch.ones(4, requires_grad=True), torch.ones(4)
    with pytest.raises(ValueError, match="'y', a tensor that requires grad"):
        module["saxpy"].launch(4, 1.0, y, weights)
    loss = (weights * y).sum()
    module["saxpy"].launch(4, 1.0, weights, y)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_launch_changes_cpu_tensors_in_place(torch, module):
    y = torch.ones(8)
    module["saxpy"].launch(4, torch.tensor(2.0), torch.arange(4.0), y[1::2])
    assert y.tolist() == [1, 1, 1, 3, 1, 5, 1, 7]


def test_gpu_tensors_launch_on_pytorchs_stream(torch, module, monkeypatch):
    gpu = fake_gpu.install("cuda", monkeypatch)
    stream = gpu.Stream()
    monkeypatch.setattr(torch.cuda, "current_stream", lambda device: SimpleNamespace(cuda_stream=stream.ptr))

    class OnGpu(torch.Tensor):
        is_cuda = True

        def get_device(self):
            return 0

    x, y = torch.arange(4.0).as_subclass(OnGpu), torch.ones(4).as_subclass(OnGpu)
    for a in (1.0, 2.0):
        module["saxpy"].launch(4, a, x, y)
    assert (y.tolist(), y._version, gpu.copies) == ([1] * 4, 2, 0)
    stream.synchronize()
    assert y.tolist() == [1, 4, 7, 10]
