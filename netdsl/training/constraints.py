"""`keep_sign` and `bounds`, as limits on each weight that every training method projects its steps onto."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from netdsl.formula import Expr, Value, call, lift, where
from netdsl.graph.wiring import Tensor
from netdsl.ir import Block, lookup, put
from netdsl.plan import Weights

# A weight that keeps its sign stops this far from zero. Its sign is then still in its value, and so lasts through
# restarts, edits and files with nothing else to store.
NEAREST_ZERO = 1e-12


class Limits(NamedTuple):
    """The lowest and the highest value that one weight may take."""

    low: Expr
    high: Expr

    def clamped(self, value: Value) -> Expr:
        return call("min", self.high, call("max", self.low, value))  # in this order, a NaN comes through

    def blocks(self, weight: Expr, change: Expr) -> Expr:
        """Whether the weight is at a limit, and this change would not bring it back inside."""
        return (weight <= self.low) * (change <= 0.0) + (weight >= self.high) * (change >= 0.0)

    def projected(self, weight: Expr, gradient: Expr) -> Expr:
        """The gradient, or 0 where a step down it is blocked, so that no method builds up speed against a limit."""
        return where(self.blocks(weight, -gradient), 0.0, gradient)


class Constraints:
    """`preamble` must run before each epoch, to note which side of zero each weight is on."""

    def __init__(self, weights: Weights, tensors: Iterable[Tensor]) -> None:
        self.weights = weights
        self._stops = {tensor: weights[tensor].like(f"stop.{tensor.key}") for tensor in tensors if tensor.keep_sign}
        self.preamble: Block = []
        for tensor, stops in self._stops.items():
            weight = weights[tensor][at := stops.axes()]
            self.preamble.append(put(stops[at], call("min", NEAREST_ZERO, call("max", -NEAREST_ZERO, weight))))

    def limits(self, tensor: Tensor, at: tuple[Expr, ...]) -> Limits:
        low, high = (
            lookup(np.broadcast_to(bound, tensor.shape), at) if np.ndim(bound) else lift(bound)
            for bound in tensor.bounds or (-math.inf, math.inf)
        )
        if not tensor.keep_sign:
            return Limits(low, high)
        stop = self._stops[tensor][at]
        return Limits(where(stop < 0.0, low, call("max", low, stop)), where(stop < 0.0, call("min", high, stop), high))

    def enforce(self, tensor: Tensor, at: tuple[Expr, ...]) -> Block:
        """Bring a weight that has just moved back within its limits."""
        if not tensor.is_constrained:
            return []
        weight = self.weights[tensor][at]
        return [put(weight, self.weights.masked(weight, self.limits(tensor, at).clamped(weight)))]
