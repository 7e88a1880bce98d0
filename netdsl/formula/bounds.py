"""Interval arithmetic: bounds that a formula's value is sure to lie within."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping
from functools import cache
from itertools import product

from netdsl.formula.expr import SCALAR, Expr

Interval = tuple[float, float]
ANY: Interval = (-math.inf, math.inf)
_UNIT: Interval = (0.0, 1.0)
_FIXED = dict.fromkeys(("softmax", "winner", "nearest", "random"), _UNIT)
# Each of these only rises or only falls with each argument, so its extremes lie at the corners.
_MONOTONIC = ("add", "sub", "mul", "neg", "exp", "log", "sqrt", "floor", "tanh", "sigmoid", "min", "max", "lt", "le")


def bounds(expr: Expr, known: Mapping[Expr, Interval]) -> Interval:
    """The least and the greatest value, given those of some names and leaves. The others may hold anything."""

    @cache
    def visit(node: Expr) -> Interval:
        if node in known:
            return known[node]
        if node.op == "const":
            return node.value, node.value
        return _FIXED.get(node.op) or _of_operation(node, [visit(arg) for arg in node.args])

    return visit(expr)


def hull(intervals: Iterable[Interval]) -> Interval:
    lows, highs = zip(*intervals, strict=True)
    return min(lows), max(highs)


def _of_operation(node: Expr, args: list[Interval]) -> Interval:
    if node.op in _MONOTONIC or (node.op in SCALAR and all(low == high for low, high in args)):
        return _at_corners(SCALAR[node.op], args)
    match node.op, args:
        case "where", [(low, high), then, otherwise]:
            return otherwise if low == high == 0 else hull([then, otherwise]) if low <= 0 <= high else then
        case "surrogate", [value, _]:
            return value
        case "abs", [(low, high)]:
            return max(low, -high, 0.0), max(-low, high)
        case "sin" | "cos", _:
            return -1.0, 1.0
        case "eq" | "ne", _:
            return _UNIT
        case "div", _ if _is_softsign(*node.args):
            return -1.0, 1.0
        case "div", [_, (low, high)] if low > 0 or high < 0:
            return _at_corners(SCALAR["mul"], [args[0], (1 / high, 1 / low)])
        case "pow", [(low, high), (power, same)] if power == same and power > 0 and (low >= 0 or high <= 0):
            return _at_corners(SCALAR["pow"], args)
    return ANY


def _is_softsign(top: Expr, bottom: Expr) -> bool:
    """Whether this is x / (c + |x|), which the bounds of its two sides alone would leave unbounded."""
    terms = bottom.args if bottom.op == "add" else ()
    return abs(top) in terms and any(term.op == "const" and term.value > 0 for term in terms)


def _at_corners(function: Callable[..., float], args: list[Interval]) -> Interval:
    values = []
    for corner in product(*args):
        try:
            value = function(*corner)
        except OverflowError:
            value = math.inf if function is math.exp else math.nan
        except (ValueError, ZeroDivisionError):
            return ANY
        if math.isnan(value):  # an infinite bound is never reached, so its product with 0 is 0
            if function is not SCALAR["mul"]:
                return ANY
            value = 0.0
        values.append(value)
    return min(values), max(values)
