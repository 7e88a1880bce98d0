"""The statements that an exported network runs: convert the inputs, take one step, and convert the outputs."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from netdsl.data.encoding.vectors import VALUE, VectorFormula
from netdsl.formats.conversions import Conversions, laid_out
from netdsl.formula import Expr, call, equal, leaf, rewrite, where
from netdsl.ir import Block, Buffer, axis, fill, lookup, put, table, when
from netdsl.plan import Forward, Weights
from netdsl.plan.prediction import one_step

if TYPE_CHECKING:
    from netdsl.runtime import Machine

OK, BAD_INPUT, UNSETTLED = range(3)


class StepProgram:
    """`step` reads the external buffer `in`, writes `out`, and leaves one of the three results in `status`."""

    def __init__(self, machine: Machine, conversions: Conversions) -> None:
        wiring, forward, self.conversions = machine.wiring, planned(machine, conversions), conversions
        self.status = Buffer("status", integer=True)
        draw = Buffer("draw", integer=True, initial=machine.first_draw, scratch=True)[()]
        missing, age = (Buffer(name, integer=True, scratch=True)[()] for name in ("missing", "age"))
        restless = Buffer("restless", scratch=True)[()]
        given = Buffer("in", (conversions.inputs.size,), external=True)
        answers = Buffer("out", (1, conversions.outputs.size), external=True)
        self.arguments = {given: conversions.input_type, answers: conversions.output_type}
        inputs, before = self._inputs(given, forward, age) if given.size else (given, [])
        outputs, after = self._outputs(answers)
        after += counting_on(age, draw, conversions)
        self.forward, self.reset = forward, forward.rest
        self.step: Block = [
            put(restless, 0.0),
            *before,
            *one_step(forward, inputs, outputs, draw, missing, restless, after),
            *when(missing > 0, [fill(answers, math.nan)]),
            put(self.status[()], where(missing, BAD_INPUT, where(restless, UNSETTLED, OK) if wiring.settles else OK)),
        ]

    def _inputs(self, given: Buffer, forward: Forward, age: Expr) -> tuple[Buffer, Block]:
        conversions = self.conversions
        if conversions.inputs.is_identity and not conversions.longest_lag:
            return given, []
        inputs = Buffer("inputs", given.shape, scratch=True)
        block = converted(conversions.inputs, given.__getitem__, inputs.__getitem__)
        for into, link, lag, forecast in forecasts(conversions, forward, slice(0, given.size)):
            at = lookup(into, [link])
            known = where(age < lag, 1, equal(given[at], given[at]))
            block.append(put(inputs[at], where(known, inputs[at], forecast)))
        return inputs, block

    def _outputs(self, answers: Buffer) -> tuple[Buffer, Block]:
        if self.conversions.outputs.is_identity:
            return answers, []
        outputs = answers.like("outputs", scratch=True)
        return outputs, converted(self.conversions.outputs, lambda at: outputs[0, at], lambda at: answers[0, at])


def planned(machine: Machine, conversions: Conversions) -> Forward:
    """One step of the network, with its current weights."""
    wiring, weights = machine.wiring, Weights(machine.wiring)
    wiring.refuse_reversal("C's step function", "export it to ONNX, which takes whole sequences")
    for tensor, buffer in weights.items():
        buffer.initial = machine.read(tensor).reshape(buffer.shape)
    return machine.forward(weights, history={layer.name: conversions.longest_lag for layer in wiring.outputs})


def forecasts(
    conversions: Conversions, forward: Forward, among: slice
) -> Iterator[tuple[NDArray[Any], Expr, Expr, Expr]]:
    """For each layer that forecasts some of these inputs: their places, an axis over them, the lag and the value."""
    lags, sources = conversions.lags, conversions.sources
    for layer, places in laid_out(forward.wiring.outputs):
        is_forecast = (lags > 0) & (places.start <= sources) & (sources < places.stop)
        if (into := np.flatnonzero(is_forecast[among]) + among.start).size:
            link = axis(into.size)
            source, lag = lookup(sources[into] - places.start, [link]), lookup(lags[into], [link])
            value = forward.read(layer.name, source, lag) * each(conversions.gains[into], link, "forecast gains")
            yield into, link, lag, value + each(conversions.offsets[into], link, "forecast offsets")


def counting_on(age: Expr, draw: Expr, conversions: Conversions) -> Block:
    """After a step: how many have run, as far as forecasts care, and which random numbers come next."""
    return [put(age, call("min", age + 1, conversions.longest_lag)), put(draw, where(draw < 0x7FFFFFFF, draw + 1, 0))]


def converted(conversion: VectorFormula, source: Callable[[Expr], Expr], target: Callable[[Expr], Expr]) -> Block:
    """A statement for each group of places that share a formula."""
    block: Block = []
    for places, formula in conversion.groups:
        member = axis(len(places))
        place = lookup(places, [member])
        leaves = {leaf(part): each(part.values, member, "column constants") for part in formula.leaves()}
        block.append(put(target(place), rewrite(formula, (leaves | {VALUE: source(place)}).get)))
    return block


def each(values: Any, index: Expr, name: str) -> Expr:
    """`values[index]`, from a table of this name unless they are all the same."""
    found = lookup(values, [index])
    return found if found.op == "const" else table(values, name)[index]
