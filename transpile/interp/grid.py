"""How the threads of a launch are numbered: block by block, so that a run of numbers can hold whole blocks."""

from __future__ import annotations

import math

import numpy as np

from transpile.interp.values import Data
from transpile.ir.nodes import CoordinateKind


class Grid:
    """In a kernel that is not cooperative, each thread is a block of its own."""

    def __init__(self, dim: tuple[int, ...], block_dim: tuple[int, ...] | None) -> None:
        self.dim = dim
        self.block_dim = block_dim or (1,) * len(dim)
        self.block_size = math.prod(self.block_dim)
        self.block_counts = tuple(extent // side for extent, side in zip(dim, self.block_dim, strict=True))
        self.blocks = math.prod(self.block_counts)

    def block_of(self, threads: Data) -> Data:
        return threads if self.block_size == 1 else threads // self.block_size

    def coordinate(self, kind: CoordinateKind, axis: int, threads: Data) -> Data:
        if kind == "dim":
            return np.asarray(self.dim[axis], np.int32)
        if kind == "thread":
            return _digit(threads % self.block_size, self.block_dim, axis)
        block = _digit(self.block_of(threads), self.block_counts, axis)
        if kind == "block" or self.block_size == 1:
            return block
        tid: Data = block * self.block_dim[axis] + self.coordinate("thread", axis, threads)
        return tid

    def tid(self, thread: int) -> tuple[int, ...]:
        number = np.asarray(thread, np.int32)
        return tuple(int(self.coordinate("tid", axis, number)) for axis in range(len(self.dim)))

    def number(self, tid: tuple[int, ...]) -> int:
        """The inverse of `tid`."""
        block, within = np.divmod(tid, self.block_dim)
        start = np.ravel_multi_index(tuple(block), self.block_counts) * self.block_size
        return int(start + np.ravel_multi_index(tuple(within), self.block_dim))

    def name(self, thread: int) -> str:
        tid = self.tid(thread)
        return f"thread {tid[0] if len(tid) == 1 else tid}"


def _digit(numbers: Data, radices: tuple[int, ...], axis: int) -> Data:
    if (stride := math.prod(radices[axis + 1 :])) > 1:
        numbers = numbers // stride
    return numbers % radices[axis] if axis else numbers
