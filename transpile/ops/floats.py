"""The float formats, and exact conversion between Python numbers and their codes."""

from __future__ import annotations

import math
from typing import NamedTuple

from transpile.ir import types as t


class Format(NamedTuple):
    """A sign, an exponent and a fraction. `top` is the code of the largest finite value.

    `nan` is the code that a NaN converts to. Where it is `top`, the format has no NaN.
    """

    exponent_bits: int
    fraction_bits: int
    bias: int
    top: int
    nan: int
    has_infinity: bool = False
    saturates: bool = True

    @property
    def sign(self) -> int:
        """The sign bit's mask."""
        return 1 << self.exponent_bits + self.fraction_bits

    @property
    def has_negative_zero(self) -> bool:
        return self.nan != self.sign

    @property
    def largest(self) -> float:
        return self.decode(self.top)

    @property
    def smallest_normal(self) -> float:
        return math.ldexp(1, 1 - self.bias)

    def decode(self, code: int) -> float:
        """Bits above the sign are ignored."""
        magnitude, negative = code & self.sign - 1, code & self.sign
        if magnitude > self.top:
            value = math.inf if self.has_infinity and magnitude == self.top + 1 else math.nan
        elif negative and not magnitude and not self.has_negative_zero:
            return math.nan
        else:
            exponent = max(magnitude >> self.fraction_bits, 1)
            significand = magnitude - (exponent - 1 << self.fraction_bits)
            value = math.ldexp(significand, exponent - self.bias - self.fraction_bits)
        return -value if negative else value

    def encode(self, value: float) -> int:
        """Rounds once, to nearest even. An int may be of any size."""
        if value != value:
            return self.nan
        overflow = self.top if self.saturates else self.top + 1
        magnitude = overflow if abs(value) == math.inf else min(self._nearest(abs(value)), overflow)
        negative = value < 0 if value else math.copysign(1, value) < 0
        return magnitude | self.sign if negative and (magnitude or self.has_negative_zero) else magnitude

    def _nearest(self, size: float) -> int:
        if not size:
            return 0
        numerator, denominator = size.as_integer_ratio()
        exponent = max(numerator.bit_length() - denominator.bit_length() + self.bias, 1)
        scale = self.fraction_bits + self.bias - exponent
        numerator, denominator = numerator << max(scale, 0), denominator << max(-scale, 0)
        steps, rest = divmod(numerator, denominator)
        # A carry out of the fraction lands in the exponent, which is what it should do.
        return (exponent - 1 << self.fraction_bits) + steps + (2 * rest + steps % 2 > denominator)


class ScaleFormat(Format):
    """An exponent alone: no sign and no zero. Converting rounds the magnitude up."""

    @property
    def has_negative_zero(self) -> bool:
        return False

    @property
    def smallest_normal(self) -> float:
        return self.decode(0)

    def decode(self, code: int) -> float:
        return math.nan if code == self.nan else math.ldexp(1, code - self.bias)

    def encode(self, value: float) -> int:
        if value != value:
            return self.nan
        size = min(max(abs(value), self.smallest_normal), self.largest)
        numerator, denominator = size.as_integer_ratio()
        return (numerator - 1).bit_length() - (denominator.bit_length() - 1) + self.bias


def _ieee(exponent_bits: int, fraction_bits: int) -> Format:
    infinity = (1 << exponent_bits) - 1 << fraction_bits
    bias, nan = (1 << exponent_bits - 1) - 1, infinity | 1 << fraction_bits - 1
    return Format(exponent_bits, fraction_bits, bias, infinity - 1, nan, has_infinity=True, saturates=False)


FORMATS: dict[t.Scalar, Format] = {
    t.FLOAT64: _ieee(11, 52),
    t.FLOAT32: _ieee(8, 23),
    t.FLOAT16: _ieee(5, 10),
    t.BFLOAT16: _ieee(8, 7),
    t.FLOAT8_E4M3: Format(4, 3, bias=7, top=0x7E, nan=0x7F),
    t.FLOAT8_E5M2: Format(5, 2, bias=15, top=0x7B, nan=0x7F, has_infinity=True),
    t.FLOAT8_E4M3FNUZ: Format(4, 3, bias=8, top=0x7F, nan=0x80),
    t.FLOAT8_E5M2FNUZ: Format(5, 2, bias=16, top=0x7F, nan=0x80),
    t.FLOAT8_E8M0: ScaleFormat(8, 0, bias=127, top=0xFE, nan=0xFF),
    t.FLOAT6_E2M3: Format(2, 3, bias=1, top=0x1F, nan=0x1F),
    t.FLOAT6_E3M2: Format(3, 2, bias=3, top=0x1F, nan=0x1F),
    t.FLOAT4_E2M1: Format(2, 1, bias=1, top=0x7, nan=0x7),
}


def nearest(value: float, type: t.Scalar) -> float:
    """The value of a float type that a number converts to."""
    format = FORMATS[type]
    return format.decode(format.encode(value))
