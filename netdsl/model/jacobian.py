"""The slope of each output at each input, in the user's units."""

from __future__ import annotations

from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray

from netdsl import data
from netdsl.data.arrays import check_finite
from netdsl.data.examples import Examples, Restore
from netdsl.errors import DataError
from netdsl.memory import require_memory
from netdsl.model import given
from netdsl.model.state import ModelState


def jacobian(state: ModelState, X: Any, output: int | None, step: int | None) -> Any:
    """One backward pass for each output. With delays, the outputs are those at one `step` of each sequence."""
    machine, width = state.machine, sum(layer.size for layer in state.machine.wiring.outputs)
    if output is not None and not (isinstance(output, Integral) and -width <= output < width):
        raise DataError(f"there is no output {output!r}", help=f"they count from 0 to {width - 1:,}")
    examples, restore, input_slopes = _inputs(state, X)
    (count, size), rows = examples.inputs.shape, _rows_at(examples, step)
    units, draw = range(width) if output is None else [output], machine.draw()
    require_memory(8 * count * len(units) * size, "the Jacobian", "pass fewer rows, or ask for one `output=`")
    output_slopes = state.encoding.output_values.slopes(machine.predict(examples)) if state.scaling else None
    slopes = np.empty((count, len(units), size), np.float64 if state.scaling else machine.dtype)
    factors = np.zeros((count, width), machine.dtype)
    for place, unit in enumerate(units):
        factors[rows, unit] = 1
        slopes[:, place] = machine.input_gradient(replace(examples, targets=factors), draw)
        factors[rows, unit] = 0
        if output_slopes is not None:
            by_row = output_slopes[rows, unit].repeat(1 if examples.lengths is None else examples.lengths)
            slopes[:, place] *= by_row[:, None] * input_slopes
    found, shape = restore(slopes.reshape(count, len(units) * size)), (width, size) if output is None else (size,)

    def shaped(flat: NDArray[Any]) -> NDArray[Any]:
        return flat.reshape(*flat.shape[:-1], *shape)

    return [shaped(sequence) for sequence in found] if isinstance(found, list) else shaped(found)


def _inputs(state: ModelState, X: Any) -> tuple[Examples, Restore, Any]:
    """Also the slope of each input unit at the user's number for it."""
    encoding, X = state.encoding, given.records_as_table(state, X)
    if not data.is_table(X):
        examples, restore = state.examples(X)
        raw = data.from_arrays(X, None, state.machine.wiring, "float64")[0].inputs if state.scaling else None
        return examples, restore, 1.0 if raw is None else encoding.input_units.slopes(raw)
    table = given.screened(state, X)
    examples, restore = encoding.encode_read(table, state.machine.dtype)
    check_finite(examples.inputs, "X", nan=bool(state.machine.wiring.settles))  # a forecast's own gaps
    raw, rows = np.zeros(examples.inputs.shape), restore(np.arange(len(table)))
    for coding in encoding.inputs:
        if coding.coding in ("number", "date"):
            numbers = coding.numbers(table)
            raw[rows, encoding.units(coding)] = np.where(np.isnan(numbers), coding.fill or 0, numbers)[:, None]
    lengths = examples.lengths if state.machine.wiring.memory else None
    return replace(examples, lengths=lengths), restore, encoding.input_units.slopes(raw)


def _rows_at(examples: Examples, step: int | None) -> Any:
    """The rows whose outputs are asked about."""
    if (lengths := examples.lengths) is None:
        if step is not None:
            raise DataError("`step` does not apply to a network with no delays", help="leave it out")
        return slice(None)
    step, shortest = -1 if step is None else step, int(lengths.min(initial=2**31 - 1))
    if not (isinstance(step, Integral) and -shortest <= step < shortest):
        remedy = f"the shortest has {shortest:,} steps, which count from 0, or back from -1"
        raise DataError(f"not every sequence has a step {step!r}", help=remedy)
    return lengths.cumsum() - (lengths if step >= 0 else 0) + step
