"""The slope of each output's error in each example, from the one backpropagation with its sums kept apart by row."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from netdsl.formula import Expr, call, equal, where
from netdsl.ir import Assign, Block, Buffer, Loop, Statement, add, axis, fill, lookup, put
from netdsl.plan.backward import Backward
from netdsl.plan.feeding import Feed


class Jacobian:
    """`body` runs the network and finds `errors`, each scaled so that half the sum of their squares is the loss.

    `rows(unit)` then gives `matrix` a row for each example and step: the slope of that unit's error at each of the
    `places` of the weights, and after them the error itself. With `stepwise`, for a network in which a weight's effect
    lasts beyond its own step, it takes one `step` at a time.
    """

    def __init__(
        self, feed: Feed, places: Mapping[Buffer, NDArray[Any]], scales: Mapping[str, float], width: int, stepwise: bool
    ) -> None:
        self.forward = forward = feed.forward
        self.places, self.stepwise = places, stepwise
        self.size = max(int(each.max()) for each in places.values()) + 1
        self.units = sum(layer.size for layer in forward.wiring.outputs)
        self.errors = Buffer("errors", (forward.steps, forward.rows, self.units), scratch=True)
        self.matrix = Buffer("jacobian", ((1 if stepwise else forward.steps) * forward.rows, width))
        self.body, offset = list(forward.body), 0
        for layer in forward.wiring.outputs:
            unit = axis(layer.size)
            target = forward.targets[layer.name].load(unit)
            error = call("sqrt", feed.share * scales[layer.name]) * (forward.read(layer.name, unit) - target)
            counts = equal(target, target) if feed.source.traits.gaps else 1.0
            self.body.append(put(self.errors[forward.t, forward.r, unit + offset], where(counts, error, 0.0)))
            offset += layer.size

    def squares(self, result: Expr) -> Block:
        error = self.errors[self.forward.t, self.forward.r, axis(self.units)]
        return [add(result, 0.5 * error * error, self.forward.frame.axes)]

    def rows(self, unit: Expr, step: Expr) -> Block:
        t, r, other = self.forward.t, self.forward.r, axis(self.units)
        seeds = self.errors.like("seeds", scratch=True)
        backward = Backward(self.body, {self.errors: seeds}, self.places)
        row = r if self.stepwise else t * self.forward.rows + r
        chosen = equal(other, unit) * (equal(t, step) if self.stepwise else 1.0)
        block: Block = [put(seeds[t, r, other], chosen), *backward.body, fill(self.matrix, 0.0)]
        for buffer, places in self.places.items():
            block += [self._by_row(term, places, row) for term in backward.sums(buffer, clear=False)]
        return [*block, put(self.matrix[row, self.size], self.errors[step if self.stepwise else t, r, unit])]

    def _by_row(self, term: Statement, places: NDArray[Any], row: Expr) -> Statement:
        if isinstance(term, Loop):
            return Loop(term.axis, [self._by_row(inner, places, row) for inner in term.body], term.reverse)
        assert isinstance(term, Assign)
        at = term.out.args
        value = where(lookup((places >= 0).astype(float), at), term.value, 0.0)
        return add(self.matrix[row, lookup(np.maximum(places, 0), at)], value, term.axes)
