"""The digits of constants, which are the same in every target."""

from __future__ import annotations

import math

from transpile.ir.types import Scalar
from transpile.ops.floats import FORMATS, nearest


def integer_digits(value: int, type: Scalar) -> str:
    """Hexadecimal for an unsigned value that looks like a mask."""
    digits = f"{value:X}"
    is_mask = type.kind == "unsigned" and value > 100 and len(set(digits)) < len(set(str(value)))
    return f"0x{digits}" if is_mask else str(value)


def float_digits(value: float, type: Scalar) -> str:
    """The shortest decimal that gives a finite value back, whether a compiler reads it through a double or not."""
    if type.bits < 64:
        for precision in range(1, 10):
            short = float(f"{value:.{precision}g}")
            around = (math.nextafter(short, side) for side in (-math.inf, math.inf))
            # Chrome rejects a literal above the largest value, though it would round down to it.
            if abs(short) <= FORMATS[type].largest and all(nearest(x, type) == value for x in around):
                return repr(value if len(repr(value)) <= len(repr(short)) else short)
    return repr(value)
