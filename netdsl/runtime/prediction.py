"""Running a network forwards: on many examples, on one, and a step at a time."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from netdsl.data.arrays import check_inputs
from netdsl.errors import DataError, Error, warn
from netdsl.memory import require_memory
from netdsl.plan.prediction import Feedback, Prediction, Stepping
from netdsl.runtime.blow_ups import BlowUp, blow_up, first_blow_up
from netdsl.runtime.dataset import Dataset
from netdsl.runtime.interrupts import run_interruptibly
from netdsl.runtime.runners import Runner
from netdsl.runtime.store import WeightStore
from netdsl.runtime.stream_state import StreamState

SECONDS_FOR_A_THREAD = 0.03  # by the machine's high guess; less work does not repay starting one


class Predictor(Runner):
    def __init__(
        self,
        machine: WeightStore,
        layers: Sequence[str],
        rows: int,
        longest: int,
        feedback: Sequence[Feedback],
        switched: Sequence[str],
    ) -> None:
        super().__init__(machine)
        self.program = Prediction(machine, self.weights, layers, rows, longest, feedback, switched)
        self.layers, self._options = layers, (longest, feedback, switched)
        self.load(self.program.body)

    def __call__(self, data: Dataset, off: Mapping[str, NDArray[Any]], draw: int | None = None) -> NDArray[Any]:
        machine, kernel, program = self.machine, self.kernel, self.program
        require_memory(data.rows * program.width * machine.dtype.itemsize, "the answers", "pass the rows in parts")
        outputs = np.empty((data.rows + program.rows, program.width), machine.dtype)  # a last tile writes past the end
        kernel[program.outputs], kernel[program.spare], kernel[program.restless] = outputs, data.rows, 0
        kernel[program.draw], kernel[program.blown] = machine.draw() if draw is None else draw, 0
        for name, flags in off.items():
            kernel[program.switches[name]] = flags
        if program.shards > 1:
            kernel.threads = min(kernel.most_threads(), 1 + int(machine.seconds_for(data.rows) / SECONDS_FOR_A_THREAD))
        self.run_over(data, program.source)
        if kernel[program.blown]:
            raise self._blow_up(data, off, outputs[: data.rows])
        return _reported(outputs[: data.rows], int(kernel[program.restless]))

    def _blow_up(self, data: Dataset, off: Mapping[str, NDArray[Any]], outputs: NDArray[Any]) -> Error:
        """The states are not kept, so finding the unit and the time takes a second run."""
        wiring = self.machine.wiring
        if [*self.layers] != (states := [layer.name for layer in wiring.states]):
            again = Predictor(self.machine, states, self.program.rows, *self._options)
            try:
                again(data, off, int(self.kernel[self.program.draw]))
            except BlowUp as fault:
                return fault
        return first_blow_up(wiring, outputs, data.examples.inputs, data.firsts)


class SmallBatchPredictor(Predictor):
    """For a few rows, which are quicker to copy into arrays that stay bound than to bind."""

    def __init__(self, machine: WeightStore, rows: int, most: int) -> None:
        super().__init__(machine, [layer.name for layer in machine.wiring.outputs], rows, 0, (), ())
        kernel, program, source = self.kernel, self.program, self.program.source
        for buffer in source.inputs, program.outputs:
            kernel[buffer] = np.zeros((most + program.rows, buffer.shape[1]), machine.dtype)
        buffers = source.inputs, program.outputs, source.count, program.draw, program.restless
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

    def __init__(self, machine: WeightStore, shows_layers: bool = True) -> None:
        super().__init__(machine)
        program = Stepping(machine, self.weights, shows_layers)
        self.load(program.body)
        self._inputs, self._outputs = self.kernel[program.inputs], self.kernel[program.outputs][0, :]
        self._is_random, self._shape = machine.is_random, program.inputs.shape
        self._control, self._run = self.kernel[program.control].data, self.kernel.runner()
        timelines = {name: self.kernel[buffer][:, 0] for name, buffer in program.timelines.items()}
        self.state = StreamState(machine.wiring, timelines, self._control)
        self._lent, self._elapsed = self.state.lent, program.elapsed
        self._states = [timelines[layer.name][-1] for layer in machine.wiring.states]
        if (seconds := machine.seconds_for(1)) > 1:
            self._run = partial(run_interruptibly, self.kernel, seconds)

    def reset(self) -> None:
        self._control[0] = 1
        if self._lent:
            self._lent.clear()

    def step(self, inputs: Any) -> NDArray[Any]:
        """The outputs for one vector of inputs."""
        if self.version != self.machine.version:
            self.refresh()
        if type(inputs) is not np.ndarray or inputs.shape != self._shape or inputs.dtype.kind != "f":
            inputs = self._vector(inputs)
        if self._lent:
            self.state.take_back()
        self._inputs[...] = inputs
        control = self._control
        if self._is_random:
            control[1] = self.machine.draw()
        self._run()
        if control[2]:
            if control[3]:
                check_inputs(self._inputs[None], self.machine.wiring, by_row=False)
                raise DataError("an input is NaN or infinite", help="give a number for each input, such as its mean")
            if control[6]:
                raise blow_up(self.machine.wiring, np.concatenate(self._states), self.kernel[self._elapsed], control[7])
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
