"""How to dispatch a shader, worked out from its manifest entry. templates/host/js/launch.js does the same."""

from __future__ import annotations

import itertools
import math
import struct
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from transpile.targets import Entry
from transpile.targets.wgsl.limits import WORKGROUP_DEPTH, WORKGROUP_THREADS, WORKGROUPS_PER_AXIS

if TYPE_CHECKING:
    from numpy.typing import NDArray

# Another shape of workgroup means another pipeline, which a launch of fewer threads does not repay.
_WORTH_FITTING = 1 << 16


class Dispatch(NamedTuple):
    """Both are in workgroups, along x, y and z."""

    first: tuple[int, ...]
    groups: tuple[int, ...]


def grid(dim: Sequence[int]) -> tuple[int, ...]:
    """The threads along x, y and z."""
    return (*reversed(dim), 1, 1)[:3] if len(dim) < 4 else (dim[3], dim[2], dim[0] * dim[1])


def _groups(threads: Sequence[int], workgroup: Sequence[int]) -> list[int]:
    return [-(-count // size) for count, size in zip(threads, workgroup, strict=True)]


def workgroup(entry: Entry, threads: Sequence[int]) -> tuple[int, ...]:
    """The shader's own shape, unless the launch is so thin that a third of the invocations would be idle."""
    usual = tuple(entry["workgroup_size"])
    invocations = math.prod(_groups(threads, usual)) * math.prod(usual)
    if not entry["workgroup_overrides"] or invocations < max(_WORTH_FITTING, 1.5 * math.prod(threads)):
        return usual
    fitted: list[int] = []
    for count, most in zip(threads, (WORKGROUP_THREADS, WORKGROUP_THREADS, WORKGROUP_DEPTH), strict=True):
        fitted.append(min(1 << (count - 1).bit_length(), WORKGROUP_THREADS // math.prod(fitted), most))
    return tuple(fitted)


def dispatches(threads: Sequence[int], workgroup: Sequence[int]) -> Iterator[Dispatch]:
    groups = _groups(threads, workgroup)
    for first in itertools.product(*(range(0, count, WORKGROUPS_PER_AXIS) for count in groups)):
        yield Dispatch(first, tuple(min(g - f, WORKGROUPS_PER_AXIS) for g, f in zip(groups, first, strict=True)))


def uniforms(
    entry: Entry,
    dim: Sequence[int],
    values: Mapping[str, NDArray[Any]],
    starts: Mapping[str, int],
    first: Sequence[int],
    workgroup: Sequence[int],
) -> bytearray:
    """The bytes of `params` for one dispatch. `starts` has the word at which each array of a pool begins."""
    data = bytearray(entry["uniforms"]["size"])
    for field in entry["uniforms"]["fields"]:
        match field:
            case {"kind": "value", "parameter": name, "start": start, "size": size}:
                piece = values[name].tobytes()[start : start + size]
            case {"kind": "extent", "parameter": name, "axis": axis}:
                piece = _int32(values[name].shape[axis])
            case {"kind": "start", "parameter": name}:
                piece = _int32(starts[name])
            case {"kind": "dim", "axis": axis}:
                piece = _int32(dim[axis])
            case {"kind": kind, "axis": axis}:
                piece = _int32(first[axis] * (workgroup[axis] if kind == "first_thread" else 1))
        data[field["offset"] : field["offset"] + len(piece)] = piece
    return data


def _int32(value: int) -> bytes:
    return struct.pack("<i", value)
