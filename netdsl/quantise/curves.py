"""Smooth functions of one value, such as `tanh` or a user's own activation, as tables that are interpolated."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from netdsl.formula import Expr, call, remembered
from netdsl.ir import Buffer, is_whole
from netdsl.quantise.fixed_point import BITS, Fixed, exponent_for, headroom

CURVED = ("exp", "log", "sqrt", "pow", "sin", "cos", "tanh", "sigmoid")  # integers can do all the other operations
VALUE_BITS, FRACTION_BITS = 15, 14  # of an entry, and of the place between two
TOLERANCE_AND_LENGTH = {False: (2.0**-10, 512), True: (2.0**-13, 2048)}  # of a table, by whether its layer is wide
MOST_TABLES, RATIO = 6, 16  # for one function; and how much smaller each one's arguments are than the last one's
SAMPLES = 4097

Range = tuple[float, float]
Function = Callable[[NDArray[Any]], NDArray[Any]]


@remembered
def arguments(node: Expr) -> tuple[Expr, ...]:
    """The parts of a formula that each determine it alone, from the formula itself to the innermost."""
    if node.op in ("load", "uniform") or is_whole(node):
        return (node,)
    first, *others = [arguments(arg) for arg in node.args if arg.op != "const"]
    return node, *(part for part in first if all(part in other for other in others))


def tabulated(function: Function, seen: Range, magnitude: float, is_wide: bool) -> list[Curve]:
    """Tables for a function, given the range of its argument and the largest result that matters.

    Roots, logarithms and reciprocals are steep near 0, so each further table serves arguments that are smaller still.
    """
    (low, high), reach = seen, headroom(max(map(abs, seen)) or 1.0)
    whole = Curve.fitted(function, seen, reach, magnitude, is_wide)
    if whole.is_close or low < 0:
        return [whole]
    curves: list[Curve] = []
    while len(curves) < MOST_TABLES and high > low:
        cut = 2.0 ** -exponent_for(high / RATIO, 0)
        part = max(cut, low) if len(curves) < MOST_TABLES - 1 else low, high
        largest = float(np.fmin(np.abs(function(np.linspace(*part, SAMPLES))), magnitude).max())
        curves.append(Curve.fitted(function, part, reach, largest or magnitude, is_wide))
        high = reach = cut
    return curves or [whole]


@dataclass(frozen=True)
class Curve:
    """Values at the arguments `(first + i) * 2 ** -spacing`. Beyond its ends it is flat."""

    values: tuple[int, ...]
    exponent: int  # of the values
    first: int
    spacing: int
    reach: float  # it serves arguments of up to this size
    is_close: bool  # to the function, on the arguments that it was fitted to

    @classmethod
    def fitted(cls, function: Function, seen: Range, reach: float, magnitude: float, is_wide: bool) -> Curve:
        """The shortest table that is close enough, or else the longest that is allowed."""
        limit, (tolerance, most) = headroom(magnitude), TOLERANCE_AND_LENGTH[is_wide]

        def at(places: NDArray[Any]) -> NDArray[Any]:
            values = np.broadcast_to(function(places), places.shape)
            # Roots and logarithms are undefined below 0, where they keep their value at 0.
            values = np.where(np.isnan(values), function(0 * places), values)
            return np.asarray(np.clip(np.nan_to_num(values), -limit, limit))

        start, end = -reach, reach
        for _ in range(2):  # the second time finds the ends of a narrow part more exactly
            start, end = _changing_part(at, start, end, magnitude * 2.0**-VALUE_BITS)
        trials = np.clip(np.linspace(seen[0], seen[1], SAMPLES), start, end)
        spacing = exponent_for(end - start, 5)
        while True:
            steps = np.arange(math.floor(start * 2.0**spacing), math.ceil(end * 2.0**spacing) + 1)
            places = steps * 2.0**-spacing
            is_close = np.abs(np.interp(trials, places, at(places)) - at(trials)).max() <= tolerance * magnitude
            if is_close or 2 * len(steps) > most:
                exponent = exponent_for(np.abs(at(places)).max() * 1.001 or 1.0, VALUE_BITS)
                values = np.rint(np.ldexp(at(places), exponent)).astype(int)
                return cls(tuple(values.tolist()), exponent, int(steps[0]), spacing, reach, bool(is_close))
            spacing += 1

    @property
    def fraction_bits(self) -> int:
        furthest = abs(self.first) + len(self.values)
        return max(0, min(FRACTION_BITS, BITS - 1 - furthest.bit_length()))

    def at(self, argument: Fixed, entries: Buffer) -> Fixed:
        """Its value, read from a buffer that holds its `values`."""
        bits = min(self.fraction_bits, max(1, argument.exponent - self.spacing))
        # The last entry is only ever the upper neighbour, so it is reached all but for the smallest fraction.
        start, end = self.first << bits, (self.first + len(self.values) - 1 << bits) - 1
        place = call("min", call("max", argument.fitted(self.spacing + bits, BITS).expr, start), end) - start
        index = call("shift", place, bits)
        rise = (entries[index + 1] - entries[index]) * (place - index * 2**bits) + 2**bits // 2
        return Fixed.of(entries[index] + call("shift", rise, bits), self.exponent, *self.values)


def _changing_part(function: Function, start: float, end: float, tolerance: float) -> tuple[float, float]:
    """An interval without the flat stretches at its ends."""
    places = np.linspace(start, end, SAMPLES)
    values = function(places)
    left, right = (np.flatnonzero(np.abs(values - edge) > tolerance) for edge in (values[0], values[-1]))
    if not (left.size and right.size):
        return start, end
    return float(places[min(left[0] - 1, right[-1])]), float(places[max(right[-1] + 1, left[0])])
