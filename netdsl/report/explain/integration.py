"""One row of continuous time in lines: each step of the integrator, and each stage of a step."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import Protocol

from netdsl.formula import Expr, call, const, derivative, leaf
from netdsl.graph.wiring import Layer, Read, Selection
from netdsl.plan.fields import Field
from netdsl.plan.integration import STAGES, Computed, Integrator
from netdsl.report.explain.maths import Quantity, tidied, value_of
from netdsl.report.explain.naming import Names
from netdsl.report.explain.recording import Recording
from netdsl.report.explain.spelling import Spelling
from netdsl.report.explain.workings import Step, Workings
from netdsl.syntax.writer import write_name

Symbols = dict[tuple[Layer, int], Expr]  # by a state's unit

NOTES = {
    "euler": "By Euler's method, a state moves by Δ: its rate of change times the length of the step.",
    "exponential": "By the exponential method, a state moves by Δ: its rate of change times the length of the step, "
    "times (exp(z) - 1) / z. There z is that length times the slope of the rate in the state itself.",
    "rk4": "Each Runge-Kutta step works out Δ, the rate of change times the step's length, at four trial states, "
    "and moves by their weighted mean.",
}


class Lines(Protocol):
    """What is needed of the lines of the forward pass."""

    workings: Workings
    names: Names
    recording: Recording
    values: dict[tuple[str, int, int], Quantity]
    time: int

    def when(self, time: int) -> str: ...
    def value(self, name: str, unit: int, time: int) -> Quantity: ...
    def formula(self, layer: Layer) -> Expr: ...
    def net(self, layer: Layer, unit: int, at: tuple[int, ...], when: str, field: Field | None = None) -> Quantity: ...
    def binding(self, time: int, named: Callable[[str, int], Expr]) -> Callable[[Expr, int], Expr]: ...


class IntegrationLines:
    """While they are written, the forward pass takes each layer's values at the current stage as its latest."""

    def __init__(self, lines: Lines, integrator: Integrator) -> None:
        self.lines, self.integrator, self.workings, self.time = lines, integrator, lines.workings, lines.time
        self.units = [(layer, unit) for layer in integrator.states for unit in range(layer.size)]
        self.steps, self.by, dt = integrator.integration.steps, integrator.integration.by, integrator.integration.dt
        self.length = dt if dt.op == "const" else lines.value(dt.value.units.layer, 0, self.time).symbol
        self.length = tidied(self.length / float(self.steps))

    def write(self) -> None:
        lines, integrator, now, stages = self.lines, self.integrator, self.lines.when(self.time), STAGES[self.by]
        if NOTES[self.by] not in (notes := self.workings.sections[-1].notes) and not self.time:
            notes.append(NOTES[self.by])
        states = {(layer, unit): lines.value(layer.name, unit, self.time - 1).symbol for layer, unit in self.units}
        for step in range(self.steps):
            changes: list[Symbols] = []
            for number, (along, _) in enumerate(stages):
                when = f"{now}, step {step + 1}" + f", stage {number + 1}" * (len(stages) > 1)
                for (layer, unit), state in states.items():
                    if along:
                        state = self._derived(layer, unit, "", when, state + along * changes[-1][layer, unit])
                    lines.values[layer.name, unit, self.time] = state.value
                changes.append(self._stage(step, number, when))
            when = now if step == self.steps - 1 else f"{now}, after step {step + 1}"
            for (layer, unit), state in states.items():
                moves = [weight * each[layer, unit] for (_, weight), each in zip(stages, changes, strict=True)]
                value = float(lines.recording.array(integrator.tapes[layer])[self.time, step + 1, unit])
                moved = lines.values[layer.name, unit, self.time] = self._quantity(layer, unit, "", when, value)
                states[layer, unit] = self.workings.work(Step(moved, [state, *moves]))
        for layer in integrator.between:
            self._between(layer, integrator.final, (self.time,), now, 0)

    def _stage(self, step: int, number: int, when: str) -> Symbols:
        fields, at, changes = self.integrator.stages[number], (self.time, step), Symbols()
        draw = step * len(self.integrator.stages) + number + 1
        for layer in self.integrator.between:
            self._between(layer, fields, at, when, draw)
        for layer in self.integrator.states:
            spelling, formula = self._spelling(layer, fields, at, when, draw), self.lines.formula(layer)
            values = self.lines.recording.array(fields[layer][0].buffer)[at]
            for unit in range(layer.size):
                change = self._quantity(layer, unit, "Δ", when, float(values[unit]))
                if layer.is_off(unit):
                    changes[layer, unit] = self.workings.state(change, None, "off")
                    continue
                moved = self._derived(layer, unit, "rate", when, spelling.for_unit(formula, unit)) * self.length
                if self.by == "exponential":
                    slope = derivative(formula, leaf(Read(Selection.whole(layer.name, layer.shape))))
                    z = self._derived(layer, unit, "z", when, spelling.for_unit(slope, unit) * self.length)
                    moved *= (call("exp", z) - 1.0) / z if abs(z.value.value) > 1e-5 else 1.0 + z / 2.0
                changes[layer, unit] = self.workings.work(Step(change, [tidied(moved)]))
        return changes

    def _between(self, layer: Layer, fields: Computed, at: tuple[int, ...], when: str, draw: int) -> None:
        spelling, recording = self._spelling(layer, fields, at, when, draw), self.lines.recording
        for unit in range(layer.size):
            if fields is self.integrator.final:
                value = recording.value(layer.name, unit, self.time)
            else:
                value = float(recording.array(fields[layer][0].buffer)[at][unit])
            quantity = self.lines.values[layer.name, unit, self.time] = self._quantity(layer, unit, "", when, value)
            if layer.is_off(unit):
                self.workings.state(quantity, None, "off")
            else:
                self.workings.work(Step(quantity, [spelling.for_unit(self.lines.formula(layer), unit)]))

    def _spelling(self, layer: Layer, fields: Computed, at: tuple[int, ...], when: str, draw: int) -> Spelling:
        net = cache(lambda unit: self.lines.net(layer, unit, at, when, fields[layer][1]).symbol)
        bind = self.lines.binding(self.time, lambda word, unit: net(unit) if word == "net" else const(1.0))
        key = call("mix", self.lines.recording.key(layer.name, self.time), draw)
        return Spelling(self.workings, layer, write_name(layer.name), when, bind, key)

    def _derived(self, layer: Layer, unit: int, kind: str, when: str, formula: Expr) -> Expr:
        """A line whose value the engine does not keep."""
        return self.workings.work(Step(self._quantity(layer, unit, kind, when, value_of(formula)), [tidied(formula)]))

    def _quantity(self, layer: Layer, unit: int, kind: str, when: str, value: float) -> Quantity:
        return Quantity(kind, self.lines.names.unit(layer, unit), value, when)
