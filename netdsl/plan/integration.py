"""Advancing states through one row of continuous time, by ordinary statements that have gradients like any others."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import partial

from netdsl.formula import Expr, Value, call, derivative, leaf, where
from netdsl.graph.wiring import Integration, Layer, Read, Selection
from netdsl.ir import Block, Buffer, axis, loop, put
from netdsl.plan.arrays import Arrays
from netdsl.plan.fields import Field, Frame
from netdsl.plan.layers import LayerValues
from netdsl.plan.links import LinkPlanner

# Runge-Kutta methods. Each stage starts that share of the last stage's change along, and has that weight in the step.
STAGES = {
    "euler": [(0.0, 1.0)],
    "exponential": [(0.0, 1.0)],
    "rk4": [(0.0, 1 / 6), (0.5, 1 / 3), (0.5, 1 / 3), (1.0, 1 / 6)],
}

Computed = dict[Layer, tuple[Field, Field | None]]


def change_of(layer: Layer) -> Expr:
    """The formula of how far a state would move in one step."""
    assert layer.formula is not None and layer.integration
    length = layer.integration.dt * (1 / layer.integration.steps)
    if layer.integration.by != "exponential":
        return layer.formula * length
    # Exact where the derivative is linear in the state itself: it scales the step by (e^z - 1) / z.
    z = derivative(layer.formula, leaf(Read(Selection.whole(layer.name, layer.shape)))) * length
    series: Value = 0.0  # near 0 the quotient loses its digits, and these terms keep all those of float64
    for power in reversed(range(8)):
        series = 1 / math.factorial(power + 1) + z * series
    return layer.formula * length * where(abs(z) < 0.05, series, (call("exp", z) - 1.0) / z)


class Integrator:
    """`body` advances the states among `layers`. The others lie between states, in the order in which they run.

    Whatever comes from other layers or from the past is held, and is already in `values.nets`.
    """

    def __init__(self, values: LayerValues, layers: list[Layer], integration: Integration) -> None:
        self.values, self.integration = values, integration
        self.states = [layer for layer in layers if layer.integration]
        self.between = [layer for layer in layers if not layer.integration]
        self.names, self.held = {layer.name for layer in layers}, dict(values.nets)
        self.step, self.frame = axis(integration.steps), values.frame
        if values.taped:  # backpropagation needs the values of every step
            self.frame = Frame((values.t, self.step, values.r), (values.steps, integration.steps, values.rows))
        sizes = (values.steps, integration.steps + 1 if values.taped else 1, values.rows)
        self.tapes = {
            layer: Buffer(f"{layer.name}.state", (*sizes, layer.size), scratch=True, family=layer.name)
            for layer in self.states
        }
        # Each layer's value, or a state's change, with its net input: at each stage of a step, and at the row's end.
        self.stages: list[Computed] = []
        self.final: Computed = {}
        self.body = [*self._begin(), *loop(self.step, self._one_step()), *self._end()]

    def _state(self, layer: Layer, step: Value) -> Field:
        values, tape = self.values, self.tapes[layer]
        return Field.of(layer.shape, lambda unit: tape[values.t, step if values.taped else 0, values.r, unit])

    def _begin(self) -> Block:
        units = {layer: axis(layer.size) for layer in self.states}
        return [put(self._state(layer, 0).load(u), self.values.read(layer.name, u, 1)) for layer, u in units.items()]

    def _one_step(self) -> Block:
        block: Block = []
        changes: list[dict[Layer, Field]] = []
        stages = STAGES[self.integration.by]
        for number, (along, _) in enumerate(stages):
            known = {layer.name: self._state(layer, self.step) for layer in self.states}
            for layer in self.states if along else ():
                unit, start, known[layer.name] = axis(layer.size), known[layer.name], self._field(layer, "trial")
                block.append(
                    put(known[layer.name].load(unit), start.load(unit) + along * changes[-1][layer].load(unit))
                )
            draw, computed = self.step * len(stages) + (number + 1), Computed()
            self.stages.append(computed)
            for layer in self.between:
                known[layer.name] = field = self._field(layer, "between")
                computed[layer] = field, self._compute(layer, field, known, self.frame, draw, block)
            changes.append({layer: self._field(layer, "change") for layer in self.states})
            for layer, change in changes[-1].items():
                moving = replace(layer, formula=change_of(layer))
                computed[layer] = change, self._compute(moving, change, known, self.frame, draw, block)
        for layer in self.states:
            unit = axis(layer.size)
            total = sum(weight * each[layer].load(unit) for (_, weight), each in zip(stages, changes, strict=True))
            before, after = (self._state(layer, self.step + ahead).load(unit) for ahead in (0, 1))
            block.append(put(after, before + total))
        return block

    def _end(self) -> Block:
        """The layers between the states are computed once more, so that all agree with the states as they end."""
        block: Block = []
        known = {name: self.values.post(name) for name in self.names}
        for layer in self.states:
            unit = axis(layer.size)
            block.append(put(known[layer.name].load(unit), self._state(layer, self.integration.steps).load(unit)))
        for layer in self.between:
            if net := self._compute(layer, known[layer.name], known, self.values.frame, 0, block):
                self.values.nets[layer.name] = net
            self.final[layer] = known[layer.name], net
        return block

    def _compute(
        self, layer: Layer, result: Field, known: Mapping[str, Field], frame: Frame, draw: Value, block: Block
    ) -> Field | None:
        """Put a layer's formula into `result`, given the values that are `known` now. Gives its net input, if any."""
        values, name = self.values, layer.name

        def read(source: str, unit: Expr, delay: Expr) -> Expr:
            return (
                known[source].load(unit) if source in known and delay.is_const(0) else values.read(source, unit, delay)
            )

        net = None
        if layer.activation is not None:
            net, unit = frame.field(f"{name}.net", layer.shape, name), axis(layer.size)
            block.append(put(net.load(unit), self.held[name].load(unit)))
            for link in values.wiring.incoming(name):
                if 0 in link.delays and (link.source.layer in self.names or link.diffusive):
                    LinkPlanner(frame, values.weights, block).feed(
                        link, partial(read, link.source.layer), net, [link.delays.index(0)], partial(read, name)
                    )
        arrays = Arrays(frame, block, layer, call("mix", values.layer_key(name), draw))
        grid, value = values.activated(layer, net, read, arrays)
        block.append(put(grid[result], value))
        return net

    def _field(self, layer: Layer, part: str) -> Field:
        return self.frame.field(f"{layer.name}.{part}", layer.shape, layer.name)
