"""A model's answers, in the user's own units and labels."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from netdsl import data
from netdsl.errors import DataError
from netdsl.model import given, intervals, unsupervised
from netdsl.model.state import ModelState
from netdsl.plan.maps import maps_of
from netdsl.reading.cells import show
from netdsl.reading.table import listed

Columns = dict[str, NDArray[Any]]


def predict(state: ModelState, X: Any) -> Any:
    """The outputs, in the form of `X`."""
    if data.is_table(X := given.records_as_table(state, X)):
        return predictions_among(state, columns_for(state, X), unsupervised.output_maps(state))
    examples, restore = state.examples(X)
    outputs = state.machine.predict(examples)
    return restore(state.encoding.output_values(outputs) if state.scaling else outputs)


def predictions_among(state: ModelState, answers: Columns, maps: Sequence[str] = ()) -> NDArray[Any]:
    """Without the probabilities and such: a column for each target and each output map, or a vector for a lone one."""
    targets = sum(coding.layer not in maps for coding in state.encoding.answering.targets)
    columns = [*answers.values()][:targets] + [answers[name] for name in maps]
    is_named = state.encoding.states("target") or maps
    return columns[0] if is_named and len(columns) == 1 else np.stack(columns, axis=1)


def predict_layers(state: ModelState, X: Any, names: Sequence[str]) -> dict[str, Any]:
    """The values of some layers, each in the form of `X`, from one run."""
    layers, X = [state.layer(name) for name in names], given.records_as_table(state, X)
    if not layers:
        raise DataError("`layer` names no layer", help="name at least one, or leave it out for the outputs")
    examples, restore = given.encoded(state, X)
    feedback = state.encoding.feedback if data.is_table(X) else []
    values = state.machine.predict(examples, [layer.name for layer in layers], feedback)
    parts = np.split(values, np.cumsum([layer.size for layer in layers])[:-1], axis=1)
    return {name: restore(part) for name, part in zip(names, parts, strict=True)}


def columns_for(
    state: ModelState, source: Any, layer: str | None = None, keep: str | Sequence[str] = (), level: float | None = None
) -> Columns:
    """Named columns with a row for each of the table's: those to `keep`, the answers, and the bounds of intervals."""
    if layer is not None and level is not None:
        raise DataError("an interval is of the predictions, and not of a layer", help="ask for one or the other")
    if listed(keep):
        table = data.read_table(source, **data.reading_options({"keep": keep}, state.structure.columns))
        found = columns_for(state, table, layer, level=level)
        kept = {f"{name}.given" if name in found else name: _as_given(table, name) for name in table.select(keep)}
        return kept | found
    machine, encoding, table = state.machine, state.encoding, given.screened(state, source)
    if layer is None and level is None and maps_of(machine.wiring) and not encoding.feedback:
        return unsupervised.answers(state, table)
    examples, restore = encoding.encode_read(table, machine.dtype)
    if layer is not None:
        values = machine.predict(examples, [state.layer(layer).name], encoding.feedback)
        return data.unit_columns(layer, restore(values), state.layer(layer).names)
    outputs = restore(machine.predict(examples, None, encoding.feedback))
    return encoding.answering.decode(outputs) | ({} if level is None else intervals.bounds(state, outputs, level))


def _as_given(table: data.Table, name: str) -> NDArray[Any]:
    """A column as numbers if that loses nothing, and otherwise as text."""
    cells = table.columns[name]
    if (abs(cells.numbers if cells.codes is None else cells.numbers[cells.codes < 0]) > 2**53).any():
        raise DataError(f"column `{name}` has numbers too long to copy exactly", help="store that column as text")
    if cells.codes is None and not cells.is_missing.any():
        return cells.numbers.astype(int) if cells.is_whole else cells.numbers
    labels, places = cells.factors()
    return np.asarray(np.array([*map(show, labels), ""], object)[places])
