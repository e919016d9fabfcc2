"""Scalar legalisation: removes the scalar types and primitives that a target lacks, and spells the rest."""

from __future__ import annotations

from transpile.ir import nodes as n
from transpile.lower.scalars.base import Settings


def legalize(kernel: n.Kernel, target: str, *, fast_math: bool = False, emulate_half: bool = False) -> n.Kernel:
    """Afterwards there are `Native` nodes in place of `Op`s. It adds calls of prelude functions.

    CUDA and HIP keep every type. WGSL keeps bool, int32, uint32, float32 and native float16, and cannot take float64.
    """
    settings = Settings(target, fast_math, emulate_half)
    if target == "wgsl":
        from transpile.lower.scalars import wgsl

        return wgsl.legalize(kernel, settings)
    from transpile.lower.scalars import cfamily

    return cfamily.legalize(kernel, settings)
