"""Formulas on NumPy arrays: the reference meaning of every scalar operation."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from netdsl.formula.expr import Expr


def _sigmoid(x: Any) -> Any:
    return 1 / (1 + np.exp(-x))


def _comparison(test: np.ufunc) -> Callable[[Any, Any], Any]:
    """Its 1 or 0 is as precise as its arguments, since NumPy gives that precision to what is computed from it."""
    return lambda a, b: test(a, b).astype(np.result_type(a, b, 1.0))


def _mix(a: Any, b: Any) -> Any:
    """Hash two 32-bit integers into one. Random numbers are hashes of counters, so every engine draws the same."""
    h = np.asarray(a).astype(np.uint32) ^ np.asarray(b).astype(np.uint32) * np.uint32(MIX_SPREAD)
    for shift, factor in MIX_ROUNDS:
        h = (h ^ (h >> np.uint32(shift))) * np.uint32(factor)
    return (h ^ (h >> np.uint32(16))).astype(np.int32)


MIX_SPREAD = 0x9E3779B1  # 2^32 over the golden ratio
MIX_ROUNDS = ((16, 0x85EBCA6B), (13, 0xC2B2AE35))  # the constants of MurmurHash3's finaliser

FUNCTIONS: dict[str, Callable[..., Any]] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "neg": np.negative,
    "fmod": np.fmod,
    "pow": np.power,
    "exp": np.exp,
    "log": np.log,
    "sqrt": np.sqrt,
    "abs": np.abs,
    "floor": np.floor,
    "sin": np.sin,
    "cos": np.cos,
    "tanh": np.tanh,
    "sigmoid": _sigmoid,
    "min": lambda a, b: np.where(a < b, a, b),  # a NaN in the second argument comes through, as in machine code
    "max": lambda a, b: np.where(a > b, a, b),
    "lt": _comparison(np.less),
    "le": _comparison(np.less_equal),
    "eq": _comparison(np.equal),
    "ne": _comparison(np.not_equal),
    "where": np.where,
    "surrogate": lambda value, proxy: value,
    "quotient": np.floor_divide,
    "shift": np.right_shift,
    "mul_shift": lambda a, b, n: (np.asarray(a, np.int64) * b >> n).astype(np.int32),
    "mix": _mix,
    "uniform": lambda h: (np.asarray(h).astype(np.uint32) >> np.uint32(8)) / 2**24,
    "below": lambda h, n: (np.asarray(h).astype(np.uint32).astype(np.int64) * n >> 32).astype(np.int32),
}
_WHOLE: dict[str, Callable[..., Any]] = {"sum": np.sum, "mean": np.mean, "largest": np.max, "smallest": np.min}


@np.errstate(all="ignore")
def evaluate(expr: Expr, values: Mapping[Any, Any]) -> Any:
    """The formula's value, with names and leaves looked up in `values`."""
    return _value(expr, values)


def _value(expr: Expr, values: Mapping[Any, Any]) -> Any:
    if expr.op == "const":
        return expr.value
    if expr.op in ("name", "leaf"):
        return values[expr.value]
    return (FUNCTIONS.get(expr.op) or _WHOLE[expr.op])(*[_value(arg, values) for arg in expr.args])
