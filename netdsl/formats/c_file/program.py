"""The statements that an exported network runs: convert the inputs, take one step, and convert the outputs."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from netdsl.data.encoding.vectors import VALUE, VectorFormula
from netdsl.formats.conversions import Conversions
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
        wiring, weights, self.conversions = machine.wiring, Weights(machine.wiring), conversions
        wiring.refuse_reversal("C's step function", "export it to ONNX, which takes whole sequences")
        history = {layer.name: conversions.longest_lag for layer in wiring.outputs}
        forward = machine.forward(weights, history=history)
        for tensor, buffer in weights.items():
            buffer.initial = machine.read(tensor).reshape(buffer.shape)
        self.status = Buffer("status", integer=True)
        self.draw = Buffer("draw", integer=True, initial=machine.first_draw, scratch=True)
        draw, missing, age = self.draw[()], *(Buffer(n, integer=True, scratch=True)[()] for n in ("missing", "age"))
        restless = Buffer("restless", scratch=True)[()]
        given = Buffer("in", (conversions.inputs.size,), external=True)
        answers = Buffer("out", (1, conversions.outputs.size), external=True)
        self.arguments = {given: conversions.input_type, answers: conversions.output_type}
        inputs, before = self._inputs(given, forward, age) if given.size else (given, [])
        outputs, after = self._outputs(answers)
        after += [
            put(age, call("min", age + 1, conversions.longest_lag)),
            put(draw, where(draw < 0x7FFFFFFF, draw + 1, 0)),
        ]
        self.reset = forward.rest
        self.step: Block = [
            put(restless, 0.0),
            *before,
            *one_step(forward, inputs, outputs, draw, missing, restless, after),
            *when(missing > 0, [fill(answers, math.nan)]),
            put(self.status[()], where(missing, BAD_INPUT, where(restless, UNSETTLED, OK) if wiring.settles else OK)),
        ]

    def _inputs(self, given: Buffer, forward: Forward, age: Expr) -> tuple[Buffer, Block]:
        b = self.conversions
        if b.inputs.is_identity and not b.longest_lag:
            return given, []
        inputs = Buffer("inputs", given.shape, scratch=True)
        block = _converted(b.inputs, given.__getitem__, inputs.__getitem__)
        start = 0
        for layer in forward.wiring.outputs:
            into = np.flatnonzero((b.lags > 0) & (start <= b.sources) & (b.sources < start + layer.size))
            if into.size:
                link = axis(into.size)
                at, source, lag = (lookup(part, [link]) for part in (into, b.sources[into] - start, b.lags[into]))
                forecast = forward.read(layer.name, source, lag) * _each(b.gains[into], link, "forecast gains")
                forecast += _each(b.offsets[into], link, "forecast offsets")
                known = where(age < lag, 1, equal(given[at], given[at]))
                block.append(put(inputs[at], where(known, inputs[at], forecast)))
            start += layer.size
        return inputs, block

    def _outputs(self, answers: Buffer) -> tuple[Buffer, Block]:
        if self.conversions.outputs.is_identity:
            return answers, []
        outputs = answers.like("outputs", scratch=True)
        return outputs, _converted(self.conversions.outputs, lambda at: outputs[0, at], lambda at: answers[0, at])


def _converted(conversion: VectorFormula, source: Callable[[Expr], Expr], target: Callable[[Expr], Expr]) -> Block:
    """A statement for each group of places that share a formula."""
    block: Block = []
    for places, formula in conversion.groups:
        member = axis(len(places))
        place = lookup(places, [member])
        leaves = {leaf(each): _each(each.values, member, "column constants") for each in formula.leaves()}
        block.append(put(target(place), rewrite(formula, (leaves | {VALUE: source(place)}).get)))
    return block


def _each(values: Any, index: Expr, name: str) -> Expr:
    """`values[index]`, from a table of this name unless they are all the same."""
    found = lookup(values, [index])
    return found if found.op == "const" else table(values, name)[index]
