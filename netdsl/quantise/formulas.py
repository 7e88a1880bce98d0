"""Formulas of reals as formulas of integers."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cache, partial
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from netdsl.formula import Expr, call, const, name, rewrite, where
from netdsl.formula.bounds import bounds
from netdsl.formula.evaluate import evaluate
from netdsl.ir import Buffer, axes_of, extent, is_whole, loads
from netdsl.quantise.calibration import Ranges
from netdsl.quantise.curves import CURVED, Curve, arguments, tabulated
from netdsl.quantise.fixed_point import BITS, INFINITE, Fixed, chosen, combined, exponent_for, headroom, rounded

COMPARISONS = ("lt", "le", "eq", "ne")
SHORT = 15  # bits: the product of two such numbers needs no 64-bit arithmetic


class Memory(Protocol):
    """The buffers of the integer program."""

    def read(self, load: Expr, index: tuple[Expr, ...], exponent: int, formulas: Formulas) -> Fixed: ...

    def is_missing(self, load: Expr, index: tuple[Expr, ...]) -> Expr | None: ...

    def constant(self, values: NDArray[Any], name: str) -> Buffer: ...


class Formulas:
    """Converts formulas whose factors may have `bits` bits. In a layer that `is_wide`, curves are more exact.

    Each request names the finest exponent that is of any use. The result may have another, if that is free.
    """

    def __init__(self, memory: Memory, ranges: Ranges, bits: int, weight_bits: int, is_wide: bool) -> None:
        self.memory, self.ranges = memory, ranges
        self.bits, self.weight_bits, self.is_wide = bits, weight_bits, is_wide
        self.value: Callable[[Expr, int], Fixed] = cache(self._value)

    def exponent(self, node: Expr, bits: int) -> int:
        """The finest exponent at which a formula's values fit in some bits."""
        if node.op == "const" or node.op == "load" and node.value.constant:
            sizes = np.abs(node.value if node.op == "const" else node.value.initial)
            return exponent_for(float(np.max(sizes, where=sizes < INFINITE, initial=2.0**-BITS)), bits)
        if is_whole(node) and not loads(node):
            return exponent_for(self._whole(node).largest, bits)
        return exponent_for(headroom(self.ranges.magnitude(node)), bits)

    def factor(self, node: Expr, bits: int) -> Fixed:
        exponent = self.exponent(node, bits)
        return self.value(node, exponent).narrowed(exponent, bits)

    def integer(self, node: Expr) -> Expr:
        """A formula that indexes, counts or is stored in an integer buffer. Reals in it are rounded down."""
        if not is_whole(node):
            return self._floor(node).fitted(0, BITS).expr
        if node.op == "where":
            return where(self.condition(node.args[0]), *map(self.integer, node.args[1:]))
        if node.op == "load":
            return node.value[self.index(node)]  # type: ignore[no-any-return]
        return call(node.op, *map(self.integer, node.args)) if node.args else node

    def index(self, load: Expr) -> tuple[Expr, ...]:
        return tuple(map(self.integer, load.args))

    def condition(self, node: Expr) -> Expr:
        """A comparison of integers, which holds wherever the formula is not 0."""
        op, (a, b) = (node.op, node.args) if node.op in COMPARISONS else ("ne", (node, const(0)))
        if is_whole(a) and is_whole(b):
            return call(op, self.integer(a), self.integer(b))
        if a == b and op in ("eq", "ne"):  # the test for NaN
            tests = (self.memory.is_missing(load, self.index(load)) for load in loads(a))
            return call(op, sum((where(test, 1, 0) for test in tests if test), const(0)), 0)
        return call(op, *(each.expr for each in self._aligned([a, b], 2 * BITS + 60)))

    def _value(self, node: Expr, exponent: int) -> Fixed:
        if is_whole(node):
            return self._whole(node)
        if node.op == "const":
            whole, exponent = rounded(node.value, exponent, BITS - 1)
            return Fixed.of(node, exponent, int(whole))
        if node.op == "load":
            return self.memory.read(node, self.index(node), exponent, self)
        if curve := self._curve(node):
            return curve
        match node.op, node.args:
            case "neg", (a,):
                return -self.value(a, exponent)
            case "abs", (a,):
                return abs(self.value(a, exponent))
            case "add" | "sub" | "min" | "max", args:
                return combined(node.op, *self._aligned(args, exponent))
            case "where", (condition, *args):
                return chosen(self.condition(condition), *self._aligned(args, exponent))
            case "lt" | "le" | "eq" | "ne", _:
                return Fixed.of(where(self.condition(node), 1, 0), 0, 0, 1)
            case "mul" | "div", (a, b) if b.op == "const" and (node.op == "mul" or b.value):
                return self._scaled(a, b.value if node.op == "mul" else 1 / b.value, exponent)
            case "mul", (a, b) if a.op == "const":
                return self._scaled(b, a.value, exponent)
            case "mul", (a, b):
                return self.factor(a, self.bits).times(self.factor(b, self.bits), exponent)
            case "div", (a, b):
                return self.factor(a, BITS - 1).times(self._reciprocal(b), exponent)
            case "floor", (a,):
                return self._floor(a)
            case "fmod", args:
                x, y = self._aligned(args, exponent)
                return x.remainder(y)
            case "uniform", (bits,):
                return Fixed.of(call("below", self.integer(bits), 2**24), 24, 0, 2**24 - 1)
        raise AssertionError(f"`{node.op}` has no integer form")

    def _whole(self, node: Expr) -> Fixed:
        known = {index: (0.0, extent(index) - 1.0) for index in axes_of(node)}
        known |= {x: (np.min(x.value.initial), np.max(x.value.initial)) for x in loads(node) if x.value.constant}
        low, high = (int(min(max(end, -(2**31)), 2**31 - 1)) for end in bounds(node, known))
        return Fixed(self.integer(node), 0, low, high).clamped(-(2**BITS), 2**BITS)

    def _aligned(self, nodes: Any, exponent: int) -> list[Fixed]:
        """At one exponent, and small enough to add."""
        exponent = min(exponent, *(self.exponent(node, BITS - 1) for node in nodes))
        values = [self.value(node, exponent) for node in nodes]
        finite = [value for value in values if not value.low == value.high in (-(2**BITS), 2**BITS)]
        exponent = min(exponent, max((value.exponent for value in finite), default=exponent))
        return [value.fitted(exponent, BITS - 1) for value in values]

    def _scaled(self, node: Expr, factor: float, exponent: int) -> Fixed:
        """A product with a constant, which costs nothing if that is a power of two."""
        fraction, power = math.frexp(factor)
        if abs(fraction) != 0.5:
            whole, own = rounded(fraction, self.bits, self.bits) if math.isfinite(factor) else (np.int64(0), 0)
            return self.factor(node, self.bits).times(Fixed.of(node, own - power, int(whole)), exponent)
        value = self.value(node, exponent + power - 1)
        value = value if factor > 0 else -value
        return Fixed(value.expr, value.exponent - power + 1, value.low, value.high)

    def _floor(self, node: Expr) -> Fixed:
        value = self.value(node, self.exponent(node, BITS - 1))
        return value.shifted(max(0, value.exponent))

    def _reciprocal(self, node: Expr) -> Fixed:
        """Both the divisor and the result are rounded, so the divisor's usual size gets half of the bits."""
        largest, (low, high) = self.ranges.magnitude(node), self.ranges.get(node, (0.0, 0.0))
        if node.op == "load" and node.value.constant:
            sizes = np.abs(node.value.initial)
            largest, low, high = float(sizes.max()) or 1.0, float(sizes.min()), 0.0
        smallest = max(low, -high, largest * 2.0**-12)
        exponent = exponent_for(math.sqrt(smallest * largest), SHORT)
        inverse = self.value(node, exponent).fitted(exponent, BITS).reciprocal()
        limit = min(math.ceil(headroom(1 / smallest) * 2.0**inverse.exponent), 2**BITS)
        return inverse.clamped(-limit, limit)

    def _curve(self, node: Expr) -> Fixed | None:
        """A formula of one value as a table, if it needs one. A formula with a jump is taken apart instead."""
        if len(chain := arguments(node)) < 2:
            return None
        # Arithmetic on the argument is cheap, and a table that leaves it out can serve several layers.
        inner = [part for part in chain[1:] if not any(each.op in CURVED for each in _operations(part))]
        for argument in dict.fromkeys([*inner[:1], *chain[1:2] * (node.op in CURVED)]):
            formula = rewrite(node, {argument: name("x")}.get)
            if not any(part.op in CURVED for part in formula.walk()):
                return None
            limit = 2.0 ** (BITS - self.exponent(argument, BITS))
            seen, function = self.ranges.get(argument, (-limit, limit)), partial(_applied, formula)
            curves = tabulated(function, seen, self.ranges.magnitude(node), self.is_wide)
            if all(curve.is_close for curve in curves) or node.op in CURVED and argument == chain[1]:
                return self._interpolated(curves, argument, f"{node.op} table")
        return None

    def _interpolated(self, curves: list[Curve], argument: Expr, label: str) -> Fixed:
        """The value in the last of the curves that reaches as far as the argument."""
        finest = min(curves[-1].spacing + curves[-1].fraction_bits, self.exponent(argument, BITS - 1))
        place = self.value(argument, finest)
        result, *others = (each.at(place, self.memory.constant(np.array(each.values), label)) for each in curves)
        exponents = [curve.exponent for curve in curves]
        exponent = min(max(exponents), min(exponents) + BITS - SHORT)
        for curve, value in zip(curves[1:], others, strict=True):
            is_near = place.expr < min(math.floor(math.ldexp(curve.reach, place.exponent)), 2**BITS)
            result = chosen(is_near, value.fitted(exponent, BITS), result.fitted(exponent, BITS))
        return result


def _applied(formula: Expr, argument: NDArray[Any]) -> NDArray[Any]:
    return np.asarray(evaluate(formula, {"x": argument}))


def _operations(node: Expr) -> list[Expr]:
    """The parts of a formula, but not those of its indices."""
    return [node] if node.op == "load" else [node, *(part for arg in node.args for part in _operations(arg))]
