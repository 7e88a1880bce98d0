"""Fixed-point numbers as formulas of integers.

Each carries bounds that hold for any input at all. Operations saturate wherever those bounds could pass 2³⁰, so
nothing overflows, and they leave the test out wherever the bounds show that it is not needed.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from netdsl.formula import Expr, Value, call, const, where

BITS = 30  # no value is beyond 2 to this power. Here, as everywhere in this package, the sign is not counted.
HEADROOM = 4  # a value saturates at no less than this many times the largest that calibration saw
INFINITE = 2.0**29  # reals from here on, such as the -1e9 that masks a score, are taken as infinite
COARSEST = -64  # the exponent of 0, which is exact at any


def exponent_for(magnitude: float, bits: int) -> int:
    """The largest exponent at which values up to a magnitude fit in some bits."""
    return bits - math.frexp(magnitude)[1]


def headroom(magnitude: float) -> float:
    return HEADROOM * magnitude


def rounded(values: Any, exponent: int, bits: int) -> tuple[NDArray[np.int64], int]:
    """Constants as integers, and their exponent: the one asked for, unless they would not fit or need less."""
    values = np.nan_to_num(np.asarray(values, float), nan=0.0)
    largest = np.abs(values, where=np.abs(values) < INFINITE, out=np.zeros_like(values)).max()
    exponent = min(exponent, exponent_for(largest, bits)) if largest else exponent
    scaled = np.where(np.abs(values) < INFINITE, np.ldexp(np.clip(values, -INFINITE, INFINITE), exponent), 0)
    whole = np.clip(np.rint(scaled), 1 - 2**bits, 2**bits - 1).astype(np.int64)
    if (np.abs(values) >= INFINITE).any():
        return np.where(np.abs(values) < INFINITE, whole, np.sign(values) * 2**BITS).astype(np.int64), exponent
    if not (used := int(np.bitwise_or.reduce(whole, axis=None))):
        return whole, COARSEST
    zeros = (used & -used).bit_length() - 1
    return whole >> zeros, exponent - zeros


@dataclass(frozen=True)
class Fixed:
    """The number `expr * 2 ** -exponent`, where `expr` is an integer from `low` to `high`."""

    expr: Expr
    exponent: int
    low: int
    high: int

    @classmethod
    def of(cls, expr: Expr, exponent: int, *corners: int) -> Fixed:
        low, high = min(corners), max(corners)
        assert low >= -(2**31) and high < 2**31, f"{expr} may overflow"
        return cls(const(low) if low == high else expr, exponent, low, high)

    @property
    def largest(self) -> int:
        return max(-self.low, self.high)

    def clamped(self, low: int, high: int) -> Fixed:
        expr = call("max", self.expr, low) if self.low < low else self.expr
        expr = call("min", expr, high) if self.high > high else expr
        return Fixed.of(expr, self.exponent, *(min(max(end, low), high) for end in (self.low, self.high)))

    def fitted(self, exponent: int, bits: int) -> Fixed:
        """At another exponent, rounded to the nearest and saturated to some bits."""
        count = min(abs(exponent - self.exponent), BITS + 1)
        if exponent <= self.exponent:
            result = self.shifted(count, 2**count // 2 * (count <= BITS))
        else:
            factor = 2 ** min(count, bits)
            small = self.clamped(-(2**bits) // factor, 2**bits // factor)
            result = Fixed.of(small.expr * factor, 0, small.low * factor, small.high * factor)
        return Fixed(result.expr, exponent, result.low, result.high).clamped(-(2**bits), 2**bits - 1)

    def narrowed(self, exponent: int, bits: int) -> Fixed:
        """As it is if it fits in some bits, and otherwise saturated to them at no more than an exponent."""
        return (
            self if -(2**bits) <= self.low and self.high < 2**bits else self.fitted(min(exponent, self.exponent), bits)
        )

    def shifted(self, count: int, addend: int = 0) -> Fixed:
        """Without its lowest bits."""
        expr = call("shift", self.expr + addend, min(count, 31)) if count else self.expr
        return Fixed.of(expr, self.exponent - count, self.low + addend >> count, self.high + addend >> count)

    def __neg__(self) -> Fixed:
        return Fixed.of(-self.expr, self.exponent, -self.low, -self.high)

    def __abs__(self) -> Fixed:
        if self.low >= 0 or self.high <= 0:
            return self if self.low >= 0 else -self
        return Fixed.of(call("max", self.expr, -self.expr), self.exponent, 0, self.largest)

    def times(self, other: Fixed, exponent: int) -> Fixed:
        """The product. One that needs 64 bits is cut to 32, at an exponent that is no finer than the one given."""
        corners = [a * b for a in (self.low, self.high) for b in (other.low, other.high)]
        exact, excess = self.exponent + other.exponent, (max(map(abs, corners)) - 1).bit_length() - BITS
        if excess <= 0:
            return Fixed.of(self.expr * other.expr, exact, *corners)
        count = min(max(excess, exact - exponent), 62)
        return Fixed.of(call("mul_shift", self.expr, other.expr, count), exact - count, *(c >> count for c in corners))

    def reciprocal(self) -> Fixed:
        """It is most precise for integers near 2¹⁵. That of 0 is the largest number."""
        size = abs(self)
        inverse = Fixed.of(_quotient(2**BITS, size.expr), BITS - self.exponent, 0, 2**BITS // max(size.low, 1))
        return self.signed(inverse)

    def remainder(self, divisor: Fixed) -> Fixed:
        """With this number's sign, as C's `fmod` has. The two must have the same exponent."""
        a, b = abs(self), abs(divisor).clamped(1, 2**BITS)
        return self.signed(Fixed.of(a.expr - _quotient(a.expr, b.expr) * b.expr, self.exponent, 0, b.high - 1))

    def signed(self, size: Fixed) -> Fixed:
        """A number that is not negative, with this one's sign."""
        if self.low >= 0:
            return size
        return Fixed.of(where(self.expr < 0, -size.expr, size.expr), size.exponent, -size.high, size.high)


def _quotient(dividend: Value, divisor: Expr) -> Expr:
    """The divisor is tested even if its bounds rule out 0, since the spare lanes of a vector may hold anything."""
    return call("quotient", dividend, call("max", divisor, 1))


def combined(op: str, a: Fixed, b: Fixed) -> Fixed:
    """`add`, `sub`, `min` or `max` of two numbers with the same exponent."""
    ends = zip((a.low, a.high), (b.high, b.low) if op == "sub" else (b.low, b.high), strict=True)
    return Fixed.of(call(op, a.expr, b.expr), a.exponent, *(call(op, x, y).value for x, y in ends))


def chosen(condition: Expr, a: Fixed, b: Fixed) -> Fixed:
    """One of two numbers with the same exponent."""
    return Fixed.of(where(condition, a.expr, b.expr), a.exponent, a.low, a.high, b.low, b.high)
