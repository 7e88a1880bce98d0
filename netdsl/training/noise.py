"""Noise on the inputs, made inside the kernel as each example is loaded."""

from __future__ import annotations

import itertools
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from netdsl.data import Examples
from netdsl.formula import Expr, Value, call, const, lift, where
from netdsl.graph.wiring import Layer
from netdsl.ir import axis, lookup, put
from netdsl.plan import Feed, Field
from netdsl.training.task import Task

MOVES = ("shift", "rotate", "zoom")


def uniform(key: Expr, number: Value) -> Expr:
    """The key's draw of that number, between 0 and 1."""
    return call("uniform", call("mix", key, number))


def normal(key: Expr, number: Value) -> Expr:
    """The same from a standard normal distribution, by Box and Muller's transform."""
    radius = call("sqrt", -2.0 * call("log", 1.0 - uniform(key, 2 * number)))
    angle = math.pi * (uniform(key, 2 * number + 1) - 0.5)
    sine = const(1.0)
    for n in (10, 8, 6, 4, 2):  # Taylor's series, good to 1e-7 here; `sin` itself is not vectorised
        sine = 1.0 - angle * angle * sine * (1 / (n * (n + 1)))
    return radius * angle * sine


class InputNoise:
    """Shifts, turns and zooms come first, as one resampling. The other kinds follow in the order written."""

    def __init__(self, task: Task, examples: Examples, draw: Expr) -> None:
        self.examples, self.draw, self.layers = examples, draw, task.machine.wiring.inputs
        self.exact = {indices.layer for indices in task.machine.wiring.index_inputs}
        self.exact |= {layer for layer in self.layers if layer.name in task.machine.wiring.time_steps}
        if task.machine.wiring.index_inputs and self.exact.issuperset(self.layers):
            remedy = "use `dropout=` on the layer that the lookup feeds"
            raise task.fault("`noise` would change the whole numbers that a lookup reads", remedy)
        self.moves = [kind for kind in task.options["noise"] if kind.name in MOVES]
        self.others = [kind for kind in task.options["noise"] if kind.name not in MOVES]
        self.rank = min(2, max(len(layer.shape) for layer in self.layers))  # of the layers that move
        for move in self.moves:
            if self.rank < 2 and (move.name == "rotate" or len(move.args) == 2):
                remedy = "give the input layer a shape, as in `input x[8, 8]`"
                raise task.fault(f"`{move.name}` needs an input with rows and columns", remedy)
            if move.name == "shift" and any(n % 1 for n in move.args):
                raise task.fault("`shift` moves by whole units", "write a whole number, as in `shift(1)`")
            if max(layer.size for layer in self.layers) == 1:
                raise task.fault(f"`{move.name}` cannot move an input of one unit", "use `normal` or `uniform` noise")

    def __call__(self, feed: Feed, layer: Layer, values: Field) -> Field:
        if layer in self.exact:
            return values
        number = self.layers.index(layer)
        start = sum(other.size for other in self.layers[:number])
        seen = self.examples.inputs[:, start : start + layer.size]
        if self.moves and len(layer.shape) >= self.rank and layer.size > 1:
            values = self._moved(feed, layer, values, seen)
        for count, kind in enumerate(self.others):
            key = call("mix", feed.forward.key, -1 - number - count * len(self.layers))  # layers use those from 0 up
            values = _disturbed(values, kind.name, float(kind.args[0]), key, seen)
        return values

    def _moved(self, feed: Feed, layer: Layer, values: Field, seen: NDArray[Any]) -> Field:
        """Each unit reads the place that it came from, between its neighbours there. Later axes are channels."""
        frame, sizes = feed.forward.frame, layer.shape[: self.rank]
        key = call("mix", call("mix", self.draw, 2), feed.example)  # all steps of a sequence move alike

        def drawn(name: str, value: Value) -> Expr:
            if lift(value).op == "const":
                return lift(value)
            feed.loading.append(put(kept := frame.field(name).first, value))
            return kept

        shifts, angle, growth = [const(0.0) for _ in sizes], const(0.0), const(0.0)
        for count, move in enumerate(self.moves):
            draws = [uniform(key, 2 * count + d) for d in range(self.rank)]
            if move.name == "shift":
                reaches = zip(shifts, draws, move.args * 2, strict=False)
                shifts = [shift + call("floor", draw * (2.0 * n + 1)) - float(n) for shift, draw, n in reaches]
            elif move.name == "rotate":
                angle += (2.0 * draws[0] - 1.0) * math.radians(move.args[0])
            else:
                growth += (2.0 * draws[0] - 1.0) * math.log1p(move.args[0])
        shrink = call("exp", -growth)
        cos, sin = (drawn(name, call(name, angle) * shrink) for name in ("cos", "sin"))

        unit, index = axis(layer.size), np.indices((*sizes, layer.size // math.prod(sizes))).reshape(self.rank + 1, -1)
        at = [lookup(index[d] - (n - 1) / 2, [unit]) - drawn("shift", shifts[d]) for d, n in enumerate(sizes)]
        at = [cos * at[0] - sin * at[1], sin * at[0] + cos * at[1]] if self.rank == 2 else [cos * at[0]]
        exact = all(move.name == "shift" for move in self.moves)
        neighbours = []  # along each axis: a place, and its share
        for offset, size in zip(at, sizes, strict=True):
            place = call("min", float(size), call("max", -1.0, offset + (size - 1) / 2))
            below = frame.field("below", layer.shape, integer=True).load(unit)
            feed.loading.append(put(below, call("floor", place)))
            part = place - call("floor", place)
            neighbours.append([(below, const(1.0))] if exact else [(below, 1.0 - part), (below + 1, part)])

        total, background = const(0.0), _background(seen, layer, self.rank)
        for corner in itertools.product(*neighbours):
            source, inside, share = const(0), const(1.0), const(1.0)
            for (place, part), size in zip(corner, sizes, strict=True):
                source = source * size + call("min", size - 1, call("max", 0, place))
                inside, share = inside * (place >= 0) * (place < size), share * part
            source = source * (layer.size // math.prod(sizes)) + lookup(index[-1], [unit])
            total += share * where(inside, values.load(source), background)
        moved = frame.field("moved", layer.shape, layer.name)
        feed.loading.append(put(moved.load(unit), total))
        return moved


def _disturbed(values: Field, kind: str, size: float, key: Expr, seen: NDArray[Any]) -> Field:
    def load(unit: Expr) -> Expr:
        value = values.load(unit)
        if kind == "flip":
            return where(uniform(key, unit) < size, lookup(_mirrors(seen), [unit]) - value, value)
        return value + size * (normal(key, unit) if kind == "normal" else 2.0 * uniform(key, unit) - 1.0)

    return Field.of(values.shape, load)


def _mirrors(seen: NDArray[Any]) -> NDArray[Any]:
    """For each unit, the sum of the two values that a flip exchanges: 0 and 1, or else the ends of its range."""
    low, high = np.nan_to_num([np.fmin.reduce(seen), np.fmax.reduce(seen)])
    if low.min() >= 0 and high.max() <= 1:
        return np.ones(len(low))
    return np.asarray(np.where(low < high, low + high, low.min() + high.max()), float)


def _background(seen: NDArray[Any], layer: Layer, rank: int) -> float:
    """What moves in from outside: 0 where that is the lowest value, and otherwise the median at the edges."""
    sample = np.nan_to_num(seen[:: max(1, len(seen) // 1000)]).reshape(-1, *layer.shape)
    if sample.min() == 0:
        return 0.0
    return float(np.median(np.concatenate([sample.take([0, -1], d + 1).ravel() for d in range(rank)])))
