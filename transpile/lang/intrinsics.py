# mypy: disable-error-code="empty-body"
"""The builtins that the checker implements itself."""

from __future__ import annotations

from typing import Any, TypeVar

from transpile.lang._host import Matrix, Vector, builtin
from transpile.lang.types import array

__all__ = [
    "adjoint", "atomic_add", "atomic_and", "atomic_cas", "atomic_exch", "atomic_max", "atomic_min", "atomic_or",
    "atomic_sub", "atomic_xor", "barrier", "block_dim", "block_id", "block_shape", "cast", "constant", "empty",
    "expect_eq", "expect_near", "expect_neq", "identity", "matrix_from_cols", "matrix_from_rows", "printf", "shared",
    "static", "thread_id", "tid", "where", "zeros",
]  # fmt: skip

_T = TypeVar("_T")

adjoint: Any = None
"""In a `func_grad`, `adjoint[x]` is where the gradient of the parameter `x` is added up."""


def constant(x: _T) -> _T:
    """`x` itself. Any constant of the file can be used in a kernel, with or without this."""
    return x


def static(expr: _T) -> _T:
    """Works `expr` out, by Python's rules, when the kernel is compiled. An `if` on it keeps only one branch."""
    return expr


@builtin
def tid() -> Any:
    """This thread's place in the launch: `i = tid()`, or `i, j = tid()` and so on, up to four axes."""


@builtin
def thread_id() -> Any:
    """This thread's place in its block, with as many axes as the block has."""


@builtin
def block_id() -> Any:
    """This block's place among the blocks, with as many axes as the block has."""


@builtin
def block_dim() -> int:
    """The number of threads in the block. It is a constant."""


@builtin
def block_shape() -> tuple[int, ...]:
    """The kernel's `block_dim`, as a constant tuple."""


@builtin
def barrier() -> None:
    """Waits for every thread of the block, after which each sees what the others stored."""


@builtin
def shared(shape: int | tuple[int, ...], dtype: Any = float) -> array[Any]:
    """An array of a constant shape that the threads of a block share. It starts unwritten."""


@builtin
def zeros(shape: int | tuple[int, ...], dtype: Any = float) -> array[Any]:
    """An array of a constant shape for this thread alone, filled with zeros."""


empty = zeros


@builtin
def where(cond: Any, value_if_true: _T, value_if_false: _T) -> _T:
    """One of two values. Unlike `a if c else b`, it evaluates both."""


@builtin
def cast(a: float, dtype: type[_T]) -> _T:
    """The same bits, as another scalar type of the same size."""


@builtin
def identity(n: int, dtype: Any = float) -> Matrix:
    """The `n` by `n` identity matrix."""


@builtin
def matrix_from_rows(*rows: Vector) -> Matrix:
    """The matrix with these rows."""


@builtin
def matrix_from_cols(*columns: Vector) -> Matrix:
    """The matrix with these columns."""


@builtin
def atomic_add(arr: array[_T], *indices_then_value: Any) -> _T:
    """Adds to an element, as `arr[i] += value` does, and returns what it held."""


@builtin
def atomic_sub(arr: array[_T], *indices_then_value: Any) -> _T:
    """Subtracts from an element, and returns what it held."""


@builtin
def atomic_min(arr: array[_T], *indices_then_value: Any) -> _T:
    """Lowers an element to the value, and returns what it held."""


@builtin
def atomic_max(arr: array[_T], *indices_then_value: Any) -> _T:
    """Raises an element to the value, and returns what it held."""


@builtin
def atomic_and(arr: array[_T], *indices_then_value: Any) -> _T:
    """Clears the bits of an element that the value lacks, and returns what it held."""


@builtin
def atomic_or(arr: array[_T], *indices_then_value: Any) -> _T:
    """Sets the value's bits in an element, and returns what it held."""


@builtin
def atomic_xor(arr: array[_T], *indices_then_value: Any) -> _T:
    """Flips the value's bits in an element, and returns what it held."""


@builtin
def atomic_exch(arr: array[_T], *indices_then_value: Any) -> _T:
    """Replaces an element, and returns what it held."""


@builtin
def atomic_cas(arr: array[_T], *indices_then_compare_and_value: Any) -> _T:
    """Replaces an element if it equals `compare`, and returns what it held."""


@builtin
def expect_eq(a: _T, b: _T) -> None:
    """Fails the launch, on every backend, unless the two are equal."""


@builtin
def expect_neq(a: _T, b: _T) -> None:
    """Fails the launch, on every backend, if the two are equal."""


@builtin
def expect_near(a: _T, b: _T, tolerance: float = 1e-6) -> None:
    """Fails the launch, on every backend, if a component differs by more than `tolerance`."""


@builtin
def printf(fmt: str, *values: Any) -> None:
    """Prints, with C's formats. WGSL drops it, with a warning."""
