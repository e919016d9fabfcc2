"""Launches on arrays that are already on a GPU: with no copy, on the caller's stream, and without waiting.

All checks depend only on the arrays' addresses and layouts, so a launch that repeats those finds its arguments
checked and packed, and only stores the ones that are passed by value.
"""

from __future__ import annotations

import builtins
import contextlib
import functools
import math
import operator
import struct
import sys
import threading
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from transpile import binding, values
from transpile.api import foreign, tape
from transpile.backends import get_backend
from transpile.backends.gpu import GpuBackend
from transpile.backends.gpu.program import Call, DeviceArray, GpuProgram
from transpile.errors import BackendUnavailable
from transpile.ir import types as t
from transpile.ir.effects import accesses
from transpile.ir.layout import layout, storage_dtype
from transpile.targets import Options

if TYPE_CHECKING:
    from transpile.api.kernel import Kernel

# Launches that each thread remembers for a kernel.
_REMEMBERED = 256
# `struct`'s codes, for the scalars that it converts exactly as `values.by_value` does.
_CODES = {t.FLOAT32: "f", t.FLOAT64: "d", t.INT32: "i", t.UINT32: "I", t.INT64: "q", t.UINT64: "Q"}

# For each class of array that has been seen, what gives all that the checks depend on.
_IDENTIFY: dict[type, Callable[[Any], object]] = {type(None): id}
_identify_cupy = operator.attrgetter("data.ptr", "shape", "strides", "dtype")


def _identify_tensor(tensor: Any) -> object:
    return tensor.data_ptr(), tensor.shape, tensor.stride(), tensor.dtype, tensor.get_device(), tensor.requires_grad


class _Ready(NamedTuple):
    """`setters` and `written_tensors` have positions among the kernel's parameters."""

    call: Call
    setters: list[tuple[int, Callable[[Any], None]]]
    written_tensors: list[int]
    device: int
    cuda: Any
    stream: Callable[[], int]


class _Memo(threading.local):
    def __init__(self) -> None:
        self.launches: dict[object, _Ready] = {}


class DeviceLauncher:
    def __init__(self, kernel: Kernel) -> None:
        self._kernel = kernel
        self._arrays = [at for at, param in enumerate(kernel.ir.params) if isinstance(param.type, t.Array)]
        self._is_flat = not any(isinstance(type, t.Struct) and t.holds_arrays(type) for _, type in kernel.ir.signature)
        self._count = len(kernel.ir.params)
        self._memo = _Memo()

    def launch(self, dim: Any, args: Sequence[Any], backend: str | None, options: Options) -> bool:
        """Returns False, having done nothing, if no array is on a GPU."""
        if not self._is_flat or len(args) != self._count:
            args = [arg for _, _, arg in binding.flatten(self._kernel.ir, args)]
        try:
            ready = self._memo.launches[self._key(dim, args, backend, options)]
        except (KeyError, TypeError):
            if not any(foreign.on_gpu(args[at]) for at in self._arrays):
                return False
            return self._launch_afresh(dim, args, backend, options)
        _run(ready, args)
        return True

    def _key(self, dim: Any, args: Sequence[Any], backend: str | None, options: Options) -> object:
        return dim, backend, options, *[_IDENTIFY[type(args[at])](args[at]) for at in self._arrays]

    def _launch_afresh(self, dim: Any, args: Sequence[Any], backend: str | None, options: Options) -> bool:
        kernel = self._kernel.ir
        axes, chosen = binding.check_dim(kernel, dim), _backend(backend)
        cupy = chosen.cupy()
        given = {param.name: arg for param, arg in zip(kernel.params, args, strict=True)}
        types = {param.name: param.type for param in kernel.params if isinstance(param.type, t.Array)}
        used = accesses(kernel)
        written = [param.name for param in kernel.params if param in used.written]
        for name in written:
            foreign.check_writable(name, given[name])
        arrays = {name: _adopt(cupy, name, given[name]) for name in types}
        bound: dict[str, Any] = {name: _describe(name, types[name], array) for name, array in arrays.items()}
        aliases = _check_overlaps(bound, types, written, [p.name for p in kernel.params if p in used.touched])
        for param in kernel.params:
            if param.name not in types:
                bound[param.name] = _by_value(param.name, param.type, given[param.name])
        device = _only_device(arrays)
        if not all(axes):
            return True
        with cupy.cuda.Device(device):
            cupy.cuda.runtime.setDevice(device)  # This also gives a new thread its context.
            program = self._kernel.program(chosen.name, options._replace(aliases=aliases))
            assert isinstance(program, GpuProgram)
            call = program.prepare(kernel, axes, bound)
        numbered = list(enumerate(kernel.params))
        ready = _Ready(
            call,
            [(at, _setter(p.name, p.type, call.slots[p.name])) for at, p in numbered if p.name not in types],
            [at for at, p in numbered if p.name in written and foreign.is_tensor(args[at])],
            device,
            cupy.cuda,
            _stream(cupy, device, any(map(foreign.is_tensor, arrays.values()))),
        )
        self._remember(ready, dim, args, backend, options)
        _run(ready, args)
        return True

    def _remember(self, ready: _Ready, dim: Any, args: Sequence[Any], backend: str | None, options: Options) -> None:
        """Not for a `dim` that is a list, nor for arrays of other libraries, which must be asked for each time."""
        launches = self._memo.launches
        if len(launches) >= _REMEMBERED:
            del launches[next(iter(launches))]
        with contextlib.suppress(KeyError, TypeError):
            launches[self._key(dim, args, backend, options)] = ready


def _run(ready: _Ready, args: Sequence[Any]) -> None:
    if tape.is_recording():
        raise TypeError("a Tape records launches on NumPy arrays; for tensors on a GPU, use the kernel's to_torch()")
    call, setters, written_tensors, device, cuda, stream = ready
    for at, store in setters:
        store(args[at])
    if written_tensors:
        foreign.mark_changed([args[at] for at in written_tensors])
    if cuda.runtime.getDevice() == device:
        call.run(stream())
    else:
        with cuda.Device(device):
            call.run(stream())


def _backend(name: str | None) -> GpuBackend:
    if name is None:
        try:
            import cupy
        except ImportError:
            raise BackendUnavailable(
                "launching on arrays in a GPU's memory needs CuPy: see `transpile doctor`"
            ) from None
        name = "hip" if cupy.cuda.runtime.is_hip else "cuda"
    if not isinstance(backend := get_backend(name), GpuBackend):
        raise TypeError(f"the arrays are in a GPU's memory, which the {name} backend cannot use: copy them to NumPy")
    return backend


def _adopt(cupy: Any, name: str, array: Any) -> Any:
    """A tensor, a CuPy array or None. CuPy orders its view of any other array after the work that made it."""
    if array is None:
        return None
    if not foreign.on_gpu(array):
        raise TypeError(f"parameter '{name}' is not on the GPU, as other arrays of this launch are")
    if foreign.is_tensor(array) or isinstance(array, cupy.ndarray):
        _IDENTIFY[type(array)] = _identify_tensor if foreign.is_tensor(array) else _identify_cupy
        return array
    return cupy.from_dlpack(array) if hasattr(array, "__dlpack__") else cupy.asarray(array)


def _describe(name: str, type: t.Array, array: Any) -> DeviceArray:
    if array is None:
        return DeviceArray(0, (0,) * type.ndim)
    dtype, shape = foreign.numpy_dtype(name, array), tuple(array.shape)
    if foreign.holds_structs(type, dtype, shape):
        dtype, shape = storage_dtype(type.element), shape[:-1]
    values.check_array(name, type, np.broadcast_to(np.zeros((), dtype), shape))
    if not dtype.isnative or (dtype.names and not _same_layout(dtype, storage_dtype(type.element))):
        raise TypeError(f"parameter '{name}' must have the kernel's own layout, {storage_dtype(type.element)}")
    is_tensor = foreign.is_tensor(array)
    address = array.data_ptr() if is_tensor else array.data.ptr
    if (
        not (array.is_contiguous() if is_tensor else array.flags.c_contiguous)
        or address % layout(type.element).alignment
    ):
        raise ValueError(f"parameter '{name}' is strided or misaligned: an array on a GPU must be contiguous")
    return DeviceArray(address, shape[: type.ndim])


def _same_layout(given: np.dtype[Any], wanted: np.dtype[Any]) -> bool:
    """Their fields' names and types have been checked."""
    if given.fields is None or wanted.fields is None:
        return True
    pairs = ((given.fields[name], wanted.fields[name]) for name in wanted.fields)
    return given.itemsize == wanted.itemsize and all(a[1] == b[1] and _same_layout(a[0], b[0]) for a, b in pairs)


def _check_overlaps(
    arrays: dict[str, DeviceArray], types: dict[str, t.Array], written: Sequence[str], touched: Sequence[str]
) -> tuple[tuple[str, str], ...]:
    """Returns the aliases, as `Launch.aliases` would."""
    sizes = {name: math.prod(array.shape) * layout(types[name].element).size for name, array in arrays.items()}
    seen: dict[object, str] = {}
    first = {name: seen.setdefault((array, types[name]), name) for name, array in arrays.items() if sizes[name]}
    for name in filter(sizes.get, written):
        for other in filter(sizes.get, touched):
            offset = arrays[other].address - arrays[name].address
            if first[other] != first[name] and -sizes[other] < offset < sizes[name]:
                raise binding.overlap_error(name, other)
    return tuple((name, earlier) for name, earlier in first.items() if name != earlier)


def _only_device(arrays: dict[str, Any]) -> int:
    present = {name: array for name, array in arrays.items() if array is not None}
    found = {name: a.get_device() if foreign.is_tensor(a) else a.device.id for name, a in present.items()}
    (first, device), *others = found.items()
    for name, theirs in others:
        if theirs != device:
            raise ValueError(f"parameter '{name}' is on GPU {theirs}, but '{first}' is on GPU {device}")
    return int(device)


def _stream(cupy: Any, device: int, has_tensors: bool) -> Callable[[], int]:
    """What gives the caller's stream at each launch: PyTorch's if any array is a tensor, and otherwise CuPy's."""
    if has_tensors:
        current = functools.partial(sys.modules["torch"].cuda.current_stream, device)
        return lambda: current().cuda_stream
    return lambda: cupy.cuda.get_current_stream(device).ptr


def _by_value(name: str, type: t.Type, value: Any) -> values.AnyArray:
    return values.by_value(name, type, foreign.as_numpy(name, type, value))


def _setter(name: str, type: t.Type, slot: memoryview) -> Callable[[Any], None]:
    """What stores a by-value argument. Plain Python numbers, and tuples of them, take a short cut."""

    def convert(value: Any) -> None:
        slot[:] = _by_value(name, type, value).reshape(-1).view(np.uint8).data

    scalar = type.scalar if isinstance(type, t.Vector) else type
    if not isinstance(scalar, t.Scalar) or scalar not in _CODES:
        return convert
    plain = float if scalar.is_float else int
    pack = struct.Struct(_CODES[scalar] * (len(slot) // scalar.size)).pack_into

    def store(value: Any) -> None:
        try:
            if value.__class__ is plain:
                return pack(slot, 0, value)
            if value.__class__ is tuple and scalar is not type and {*map(builtins.type, value)} == {plain}:
                return pack(slot, 0, *value)
        except (struct.error, OverflowError):
            pass  # The general conversion knows what to do, or what to say.
        convert(value)

    return store
