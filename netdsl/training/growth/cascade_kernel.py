"""The two inner loops of Cascade-Correlation, as one program over a table of features.

Installed units are frozen, so their values are just more columns of that table, and no epoch runs through them again.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from netdsl.formula import Expr, equal, where
from netdsl.graph import Network
from netdsl.graph.declarations import LayerSpec
from netdsl.ir import HALT, Block, Buffer, add, axis, fill, loop, put, raise_to, when
from netdsl.plan import Backward, Loss, Weights, require_differentiable
from netdsl.runtime import Machine
from netdsl.runtime.interrupts import OPERATIONS_PER_SECOND, run_interruptibly
from netdsl.syntax import Call
from netdsl.training.growth.edits import put_link
from netdsl.training.methods.gradient_descent import resilient_step
from netdsl.training.task import Task

Array = NDArray[Any]
PROGRESS, STAGNATION = 0.01, 25  # a phase ends when its score has not moved by this share for so many epochs


class Units:
    """A layer's units, fed by the features in use, for all rows at once. The planner supplies their activation."""

    def __init__(self, task: Task, spec: LayerSpec, features: Buffer, used: Expr) -> None:
        network, machine = _alone(task.machine.structure, spec), task.machine
        self.machine = Machine(network, machine.seed, machine.dtype.name, machine.engine)
        wiring, (rows, room) = self.machine.wiring, features.shape
        require_differentiable(wiring, wiring.tensors)
        self.constants, self.size = Weights(wiring), wiring.outputs[0].size
        self.forward = forward = self.machine.forward(self.constants, rows)
        self.weights = Buffer(f"{spec.name}.weights", (self.size, room), family=spec.name + ".weights")
        self.steps, self.signs = self.weights.like("steps"), self.weights.like("signs")
        self.unit, self.feature = axis(self.size), axis(room, used)
        self.values, self.post = forward.values[spec.name], forward.read(spec.name, self.unit)
        self.values.scratch = False
        net = forward.inputs[wiring.inputs[0].name].load(self.unit)
        term = self.weights[self.unit, self.feature] * features[forward.r, self.feature]
        self.body = [put(net, 0.0), add(net, term), *forward.body]

    def descend(self, backward: Backward, rate: Expr, adjust: Callable[[Expr, tuple[Expr, Expr]], Expr]) -> Block:
        at = self.unit, self.feature
        gradient = adjust(backward.gradient(self.weights)[at], at)
        step = resilient_step(self.weights[at], self.steps[at], self.signs[at], gradient, rate)
        return [*backward.body, *backward.sums(self.weights), *step]


def _alone(network: Network, spec: LayerSpec) -> Network:
    """The layer, with its net input given directly."""
    alone, net = network.copy(), f"{spec.name}.sum"
    options = spec.options.changed({"bias": None}, without=("frozen", "rule", "rate", "columns"))
    alone.layers = {
        net: LayerSpec(options.changed(without=options), None, net, "input", spec.shape),
        spec.name: replace(spec, role="output", options=options),
    }
    alone.links = []
    put_link(alone, net, spec.name, pattern=Call("one_to_one"), weights=1)
    return alone


class Phases:
    """Rows with no `share` are the validation part, or have no target. `room` is the most features."""

    def __init__(
        self, task: Task, output: LayerSpec, pool: LayerSpec, targets: Array, shares: Array, held: Array, room: int
    ) -> None:
        self.task, self.targets, self.shares, self.room = task, targets, shares, room
        self.features, self.used = (
            Buffer("features", (len(targets), room)),
            Buffer("used", integer=True, bounds=(0, room)),
        )
        self.outputs, self.pool = (Units(task, spec, self.features, self.used[()]) for spec in (output, pool))
        self.phase, self.epochs, self.ran = (Buffer(name, integer=True) for name in ("phase", "epochs", "ran"))
        self.worst = Buffer("worst")
        self.curves = Buffer("curves", (0, 2), external=True)
        self.free = self.outputs.weights.like("free")
        self.residuals, self.scores = Buffer("residuals", targets.shape), Buffer("scores", (self.pool.size,))
        self.rate = Buffer("rate", initial=float(task.options["rate"]))[()]
        self._given: dict[Buffer, Array] = {}
        self._stop, self._waited = (Buffer(name, integer=True)[()] for name in ("stop", "waited"))
        self._score, self._mark = Buffer("score")[()], Buffer("mark")[()]
        self._turn = axis(256, where(self._stop + HALT, 0, self.epochs[()] + 1))
        start: Block = [put(self._stop, 0), put(self._waited, 0), put(self._mark, math.inf)]
        phases = when(equal(self.phase[()], 0), self._outputs(held)) + when(self.phase[()], self._candidates())
        self.kernel = task.machine.load(start + loop(self._turn, phases))
        for units in self.outputs, self.pool:
            units.machine.pack(self.kernel, units.constants)
        for buffer, values in self._given.items():
            self.kernel[buffer] = values

    def train_outputs(self, weights: Array, free: Array, epochs: int) -> tuple[Array, Array, float]:
        """The new weights, the training and validation loss after each epoch from 0, and the largest error."""
        kernel = self.kernel
        kernel[self.free][:, : free.shape[1]] = free
        kernel[self.curves] = np.zeros((epochs + 1, 2))
        weights = self._run(self.outputs, weights, epochs)
        return weights, kernel[self.curves][: int(kernel[self.ran]) + 1], float(kernel[self.worst])

    def train_candidates(self, weights: Array) -> tuple[Array, Array]:
        """The best candidate's weights, and its value for each row."""
        kernel, known = self.kernel, ~np.isnan(self.targets) * self.shares[:, None]
        errors = np.nan_to_num(kernel[self.outputs.values][0] - self.targets)
        # With the errors centred, Σ (V − V̄)(E − Ē) is just Σ V (E − Ē).
        kernel[self.residuals] = known * (errors - (known * errors).sum(axis=0) / np.maximum(known.sum(axis=0), 1e-30))
        weights = self._run(self.pool, weights, self.task.options["candidate_epochs"])
        best = int(np.nan_to_num(kernel[self.scores], nan=-1, posinf=-1).argmax())
        return weights[best], kernel[self.pool.values][0, :, best].copy()

    def _run(self, units: Units, weights: Array, epochs: int) -> Array:
        kernel, used = self.kernel, weights.shape[1]
        kernel[self.phase], kernel[self.epochs], kernel[self.used] = units is self.pool, epochs, used
        kernel[units.weights][:, :used], kernel[units.steps], kernel[units.signs] = weights, -1, 0
        run_interruptibly(kernel, epochs * len(self.targets) * weights.size / OPERATIONS_PER_SECOND)
        return kernel[units.weights][:, :used].copy()

    def _unless_done(self, step: Block, done: Expr | float = 0.0) -> Block:
        """The last turn only measures, so what it finds is true of the weights that are handed back."""
        score, mark, waited = self._score, self._mark, self._waited
        moved = abs(mark - score) > PROGRESS * abs(score)
        return [
            put(self.ran[()], self._turn),
            put(waited, where(moved, 0, waited + 1)),
            put(mark, where(equal(waited, 0), score, mark)),
            put(self._stop, where(done + (waited >= STAGNATION) + (self._turn >= self.epochs[()]), 1, 0)),
            *when(equal(self._stop, 0), step),
        ]

    def _outputs(self, held: Array) -> Block:
        units, options, row = self.outputs, self.task.options, self.outputs.forward.r
        loss = Loss(units.forward, options.get("loss"), gaps=bool(np.isnan(self.targets).any()))
        (total,), (field,) = loss.totals, units.forward.targets.values()
        shares, held_out = total.like("shares"), total.like("held")
        field.buffer.scratch = False
        self._given |= {field.buffer: self.targets, shares: self.shares[:, None], held_out: held[:, None]}
        backward = Backward(units.body + loss.body, {total: shares}, [units.weights], float(options["flat_spot"]))
        at, target, worst = total.axes(), field.load(units.unit), self.worst[()]
        tolerance = Buffer("tolerance", initial=float(np.min(options.get("tolerance", -1))))[()]
        decay = Buffer("decay", initial=float(options.get("weight_decay", 0)))[()]

        def adjust(gradient: Expr, at: tuple[Expr, Expr]) -> Expr:
            return self.free[at] * (gradient + where(at[1] > 0, decay, 0.0) * units.weights[at])  # 0 is the bias

        return [
            *loss.clear,
            *units.body,
            *loss.body,
            put(self._score, 0.0),
            add(self._score, total[at] * shares[at]),
            put(self.curves[self._turn, 0], self._score),
            add(self.curves[self._turn, 1], total[at] * held_out[at]),
            put(worst, 0.0),
            raise_to(worst, where(shares[row, 0] * equal(target, target), abs(units.post - target), 0.0)),
            *self._unless_done(units.descend(backward, self.rate, adjust), worst <= tolerance),
        ]

    def _candidates(self) -> Block:
        units, output = self.pool, axis(self.outputs.size)
        covariance = Buffer("covariance", (units.size, self.outputs.size), scratch=True)[units.unit, output]
        score, best = self.scores[units.unit], Buffer("best")[()]
        body = [
            *units.body,
            put(covariance, 0.0),
            add(covariance, units.post * self.residuals[units.forward.r, output]),
            fill(self.scores, 0.0),
            add(score, abs(covariance)),
        ]
        backward = Backward(body, {self.scores: -1.0}, [units.weights])
        return [
            *body,
            put(best, 0.0),
            raise_to(best, score),
            put(self._score, -best),
            *self._unless_done(units.descend(backward, self.rate, lambda gradient, _: gradient)),
        ]
