"""Running a network forwards: on many examples, on one, and a step at a time."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from netdsl.errors import DataError, warn
from netdsl.formula import Expr, call, equal, lift, where
from netdsl.graph.wiring import Layer
from netdsl.ir import HALT, Block, Buffer, Statement, add, axis, put, when
from netdsl.plan import Feed, Forward, Source, Traits
from netdsl.runtime.dataset import Dataset
from netdsl.runtime.interrupts import run_interruptibly
from netdsl.runtime.limits import require_memory
from netdsl.runtime.passes import RUN, tile_rows
from netdsl.runtime.runners import Runner

if TYPE_CHECKING:
    from netdsl.runtime.machine import Machine

Feedback = tuple[int, int, int, float, float]  # input[t] = scale * output[t - lag] + offset: those five, units first


class Predictor(Runner):
    def __init__(
        self,
        machine: Machine,
        layers: Sequence[str],
        rows: int,
        sequences: bool,
        feedback: Sequence[Feedback],
        switched: Sequence[str],
    ) -> None:
        super().__init__(machine)
        wiring, weights = machine.wiring, self.weights
        steps = RUN if sequences and not feedback else 1
        history = {layer.name: max((lag for _, _, lag, _, _ in feedback), default=0) for layer in wiring.outputs}
        self.switches = {name: Buffer(f"{name}.off", (wiring.layers[name].size,)) for name in switched}
        rows = tile_rows(wiring, rows, steps)
        forward = machine.forward(weights, rows, steps, uneven=True, history=history, switches=self.switches)
        self.rows, self.source = forward.rows, Source(wiring, Traits(longest=16 * RUN * sequences, uneven=True))
        self.width = sum(wiring.layers[name].size for name in layers)
        self.outputs = Buffer("outputs", (0, self.width), external=True)
        self.draw, self.spare = Buffer("draw", integer=True), Buffer("spare_row", integer=True)
        self.restless = Buffer("restless")
        feed = Feed(forward, self.source, self.draw[()])
        row = where(feed.present, feed.row, self.spare[()]) if sequences else feed.place
        body = [*_fed_back(forward, feedback), *forward.body, *_joined(forward, layers, self.outputs, row)]
        body += [add(self.restless[()], feed.present * each.restless) for each in forward.settlings]
        self.load(feed.tiles(0, self.source.count[()], body, stop=HALT))

    def __call__(self, data: Dataset, off: Mapping[str, NDArray[Any]]) -> NDArray[Any]:
        machine, kernel = self.machine, self.kernel
        require_memory(data.rows * self.width * machine.dtype.itemsize, "the answers", "pass the rows in parts")
        outputs = np.empty((data.rows + self.rows, self.width), machine.dtype)  # a last tile writes past the end
        kernel[self.outputs], kernel[self.spare], kernel[self.restless] = outputs, data.rows, 0
        kernel[self.draw] = machine.draw()
        for name, flags in off.items():
            kernel[self.switches[name]] = flags
        self.run_over(data, self.source)
        return _reported(outputs[: data.rows], int(kernel[self.restless]))


class Tray(Predictor):
    """For a few rows, which are quicker to copy into arrays that stay bound than to bind."""

    def __init__(self, machine: Machine, rows: int) -> None:
        super().__init__(machine, [layer.name for layer in machine.wiring.outputs], rows, False, (), ())
        kernel, source = self.kernel, self.source
        for buffer in source.inputs, self.outputs:
            kernel[buffer] = np.zeros((machine.few_rows + self.rows, buffer.shape[1]), machine.dtype)
        buffers = source.inputs, self.outputs, source.count, self.draw, self.restless
        self._arrays, self._run = [kernel[buffer] for buffer in buffers], kernel.runner(alone=True)

    def serve(self, given: NDArray[Any]) -> NDArray[Any]:
        if self.version != self.machine.version:
            self.refresh()
        (inputs, outputs, count, draw, restless), rows = self._arrays, len(given)
        inputs[:rows], count[()], draw[()], restless[()] = given, rows, self.machine.draw(), 0
        self._run()
        return _reported(outputs[:rows].copy(), int(restless))


class Stream(Runner):
    """A network run one step at a time. It keeps its state from each `step` to the next, until `reset`."""

    def __init__(self, machine: Machine) -> None:
        super().__init__(machine)
        wiring, weights = machine.wiring, self.weights
        forward = machine.forward(weights)
        inputs = Buffer("inputs", (sum(layer.size for layer in wiring.inputs),))
        outputs = Buffer("outputs", (1, sum(layer.size for layer in wiring.outputs)))
        # Whether to start from rest, the random draw, whether anything went wrong, and then what:
        # missing inputs, no fixed point, and outputs that are not finite.
        control = Buffer("control", (6,), integer=True, initial=[1, 0, 0, 0, 0, 0])
        missing, lost = Buffer("missing", scratch=True)[()], Buffer("lost", scratch=True)[()]
        block = [*when(control[0], forward.rest), put(control[0], 0)]
        block += one_step(forward, inputs, outputs, control[1], missing, control[4])
        block += [put(lost, 0), add(lost, _unusable(outputs[0, axis(outputs.size)], "output"))]
        block += [put(control[3], missing), put(control[5], lost), put(control[2], missing + lost + control[4])]
        self.load(block)
        self._inputs, self._outputs = self.kernel[inputs], self.kernel[outputs][0, :]
        self._is_random, self._shape = machine.is_random, inputs.shape
        self._control, self._run = self.kernel[control].data, self.kernel.runner()
        if (seconds := machine.seconds_for(1)) > 1:
            self._run = partial(run_interruptibly, self.kernel, seconds)

    def reset(self) -> None:
        self._control[0] = 1

    def step(self, inputs: Any) -> NDArray[Any]:
        """The outputs for one vector of inputs."""
        if self.version != self.machine.version:
            self.refresh()
        if type(inputs) is not np.ndarray or inputs.shape != self._shape or inputs.dtype.kind != "f":
            inputs = self._vector(inputs)
        self._inputs[...] = inputs
        control = self._control
        if self._is_random:
            control[1] = self.machine.draw()
        self._run()
        if control[2]:
            if control[3]:
                raise DataError("an input is NaN or infinite", help="give a number for each input, such as its mean")
            _report_restless(control[4], 1)
            if control[5]:
                _report_not_finite()
        return self._outputs.copy()

    def _vector(self, inputs: Any) -> NDArray[Any]:
        with suppress(TypeError, ValueError, OverflowError):
            if (array := np.asanyarray(inputs)).size == self._inputs.size and array.dtype.kind in "biufOSU":
                numbers: Any = array.astype(float).reshape(self._shape)
                return np.asarray(numbers.filled(np.nan) if hasattr(numbers, "filled") else numbers)
        raise DataError(
            f"this network takes {self._inputs.size} real numbers at a time", help=f"it was given {inputs!r:.80}"
        )


def one_step(
    forward: Forward,
    inputs: Buffer,
    outputs: Buffer,
    draw: Expr,
    missing: Expr,
    restless: Expr,
    then: Sequence[Statement] = (),
) -> Block:
    """One vector in and one row out, for a stream and for exported code. Nothing moves if any input is `missing`."""
    block: Block = [put(forward.key, call("mix", call("mix", draw, 0), 0)), put(missing, 0)]
    offset = 0
    for layer in forward.wiring.inputs:
        unit = axis(layer.size)
        value = inputs[unit + offset]
        block += [put(forward.inputs[layer.name].load(unit), value), add(missing, _unusable(value, layer.role))]
        offset += layer.size
    names = [layer.name for layer in forward.wiring.outputs]
    step = [*forward.body, *_joined(forward, names, outputs, 0), *forward.advance]
    step.append(put(restless, sum(each.restless for each in forward.settlings)))
    return block + when(equal(missing, 0), [*step, *then])


def _unusable(value: Expr, role: str) -> Expr:
    """A visible unit's NaN is an unknown that settling fills in."""
    return equal(abs(value), float("inf")) if role == "visible" else call("ne", value - value, 0.0)


def _joined(forward: Forward, layers: Sequence[str], outputs: Buffer, row: Expr | int) -> Block:
    block: Block = []
    offset = 0
    for name in layers:
        size = forward.wiring.layers[name].size
        unit = axis(size)
        block.append(put(outputs[row, unit + offset], forward.read(name, unit)))
        offset += size
    return block


def _fed_back(forward: Forward, feedback: Sequence[Feedback]) -> Block:
    """Missing inputs take the network's own earlier outputs."""
    block: Block = []
    for into, out_of, lag, scale, offset in feedback:
        name, unit = _located(forward.wiring.inputs, into)
        given, earlier = forward.inputs[name].load(unit), forward.read(*_located(forward.wiring.outputs, out_of), lag)
        block.append(put(given, where(equal(given, given), given, earlier * scale + offset)))
    return block


def _located(layers: list[Layer], position: int) -> tuple[str, Expr]:
    """The layer and unit at a position in the input or output vector."""
    first, *others = layers
    return (first.name, lift(position)) if position < first.size else _located(others, position - first.size)


def _reported(outputs: NDArray[Any], restless: int) -> NDArray[Any]:
    _report_restless(restless, len(outputs))
    if not math.isfinite(np.vdot(outputs, outputs)) and not (finite := np.isfinite(outputs).all(axis=1)).all():
        _report_not_finite(f", first at row {finite.argmin()}")
    return outputs


def _report_not_finite(place: str = "") -> None:
    warn(f"an output is not finite{place}: the network's values diverged, or left the range of a formula such as `log`")


def _report_restless(count: int, rows: int) -> None:
    if count:
        which = f" for {min(count, rows):,} of {rows:,} rows" if rows > 1 else ""
        warn(f"settling found no fixed point{which}, so the last state is given; raise `steps=`, or try `update=async`")
