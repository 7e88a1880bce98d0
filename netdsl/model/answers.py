"""A model's answers, in the user's own units and labels."""

from __future__ import annotations

from collections.abc import Mapping, Sequence, Sized
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray

from netdsl import data
from netdsl.data.series import gaps
from netdsl.data.series.sequences import group_numbers
from netdsl.errors import DataError, warn
from netdsl.model import intervals, unsupervised
from netdsl.model.screening import screen
from netdsl.model.state import ModelState
from netdsl.plan.maps import maps_of
from netdsl.reading.cells import Cells, show

Columns = dict[str, NDArray[Any]]


def predict_layers(state: ModelState, X: Any, names: Sequence[str]) -> dict[str, Any]:
    """The values of some layers, each in the form of `X`, from one run."""
    layers, X = [state.layer(name) for name in names], of_records(X) if state.structure.columns else X
    if not layers:
        raise DataError("`layer` names no layer", help="name at least one, or leave it out for the outputs")
    if data.is_table(X):
        (examples, restore), feedback = (
            state.encoding.encode_read(screened(state, X), state.machine.dtype),
            state.encoding.feedback,
        )
    else:
        (examples, restore), feedback = state.examples(X), []
    values = state.machine.predict(examples, [layer.name for layer in layers], feedback)
    parts = np.split(values, np.cumsum([layer.size for layer in layers])[:-1], axis=1)
    return {name: restore(part) for name, part in zip(names, parts, strict=True)}


def predict(state: ModelState, X: Any) -> Any:
    """The outputs, in the form of `X`."""
    if state.structure.columns:
        X = of_records(X)
    if data.is_table(X):
        found, maps = columns_for(state, X), unsupervised.output_maps(state)
        columns = [*found.values()][: sum(coding.layer not in maps for coding in state.encoding.answering.targets)]
        columns += [found[name] for name in maps]
        named = state.encoding.states("target") or maps
        return columns[0] if named and len(columns) == 1 else np.stack(columns, axis=1)
    examples, restore = state.examples(X)
    outputs = state.machine.predict(examples)
    return restore(state.scaling.values(outputs) if state.scaling else outputs)


def columns_for(
    state: ModelState, source: Any, layer: str | None = None, keep: str | Sequence[str] = (), level: float | None = None
) -> Columns:
    """Named columns with a row for each of the table's: those to `keep`, the answers, and the bounds of intervals."""
    machine, encoding = state.machine, state.encoding
    if layer is not None and level is not None:
        raise DataError("an interval is of the predictions, and not of a layer", help="ask for one or the other")
    given = read(state, source, keep)
    table = screened(state, given)
    if layer is None and level is None and maps_of(machine.wiring) and not encoding.feedback:
        found = unsupervised.answers(state, table)
    else:
        examples, restore = encoding.encode_read(table, machine.dtype)
        layers = None if layer is None else [state.layer(layer).name]
        values = restore(machine.predict(examples, layers, encoding.feedback))
        found = (
            encoding.answering.decode(values)
            if layer is None
            else data.unit_columns(layer, values, state.layer(layer).names)
        )
        found |= {} if level is None else intervals.bounds(state, values, level)
    kept = {f"{name}.given" if name in found else name: _as_given(given, name) for name in given.select(keep)}
    return kept | found


def read(state: ModelState, source: Any, keep: str | Sequence[str] = ()) -> data.Table:
    options = data.reading_options({"keep": keep}, state.structure.columns) if keep else state.encoding.reading
    return data.read_table(source, **options)


def screened(state: ModelState, source: Any) -> data.Table:
    """A user's table under the encoding's names for its columns, after any warnings about them."""
    table = state.encoding.read(source, targets=False)
    screen(state, table)
    return table


def _as_given(table: data.Table, name: str) -> NDArray[Any]:
    """A column as numbers if that loses nothing, and otherwise as text."""
    cells = table.columns[name]
    if (abs(cells.numbers if cells.codes is None else cells.numbers[cells.codes < 0]) > 2**53).any():
        raise DataError(f"column `{name}` has numbers too long to copy exactly", help="store that column as text")
    if cells.codes is None and not cells.is_missing.any():
        return cells.numbers.astype(int) if cells.is_whole else cells.numbers
    labels, places = cells.factors()
    return np.asarray(np.array([*map(show, labels), ""], object)[places])


def forecast(state: ModelState, source: Any, steps: int, level: float | None = None) -> Columns:
    machine, encoding = state.machine, state.encoding
    if not isinstance(steps, Integral) or steps < 1:
        raise DataError(f"cannot forecast {steps} steps", help="give a whole number, 1 or more")
    if not (ahead := encoding.ahead):
        raise DataError("this model cannot forecast", help="train it with `ahead=1` and the target as an input")
    table = screened(state, source)
    added = max(steps - ahead, 0)  # the table's last rows already look `ahead` steps past its end
    examples, _ = encoding.encode_read(table, machine.dtype, forecast=added)
    assert examples.lengths is not None
    if examples.lengths.min() - added < ahead:
        raise DataError(f"a forecast needs at least {ahead} rows of each sequence", help="give more of its past")
    timeline = encoding.timeline(table)
    for sentence in gaps.describe(table, timeline) if table.added is not None else ():
        warn(sentence)
    known = {timeline.column, *(coding.name for coding in encoding.targets)}
    if added and (unknown := [f"`{coding.name}`" for coding in encoding.inputs if coding.name not in known]):
        warn(f"the future of {', '.join(unknown)} is taken as missing; add rows to the table that give it, and predict")
    rows = (examples.lengths.cumsum() - added - ahead)[:, None] + np.arange(steps)
    outputs = machine.predict(examples, None, encoding.feedback)[rows.ravel()]
    columns = encoding.decode(outputs)
    columns["steps ahead"] = np.tile(np.arange(1, steps + 1), len(rows))
    if timeline.column:
        times = timeline.following(table, steps).ravel()
        if times.dtype.kind == "M":
            dates = Cells.of_dates(times)
            times = np.array([*dates.words, ""], object)[dates.codes]
        columns[timeline.column] = times
    firsts = np.unique(group_numbers(table, encoding.sequence), return_index=True)[1]
    for name in encoding.sequence:
        columns[name] = np.array([show(table.columns[name].label(row)) for row in firsts], object).repeat(steps)
    return columns | intervals.forecast_bounds(state, outputs, columns["steps ahead"], level)


def of_records(X: Any) -> Any:
    """A row of named cells (a dict, or a row of a data frame), or a list of such rows, as a table. Others stay."""
    rows = X if isinstance(X, list) and X else [X]
    if not all(map(_is_record, rows)):
        return X
    names = dict.fromkeys(name for row in rows for name, _ in row.items())
    return {name: [row.get(name) for row in rows] for name in names}


def _is_record(row: Any) -> bool:
    named = isinstance(row, Mapping) or getattr(row, "ndim", 0) == 1 and hasattr(row, "items")
    return named and all(isinstance(name, str) and not _is_column(cell) for name, cell in row.items())


def _is_column(value: Any) -> bool:
    return isinstance(value, Sized) and not isinstance(value, str)


def as_table(X: Any, Y: Any, validation: Any) -> data.Table:
    """Arrays as a table that has no test part, for `auto`."""
    if Y is None or validation is not None or np.ndim(X) != 2:
        raise DataError(
            "`auto` takes arrays as `X` of [rows, inputs] and `Y`, and holds out rows of its own",
            help="give just those, or a table",
        )
    inputs = data.unit_columns("x", np.asarray(X))
    table, targets = joined(inputs, Y, [])
    return replace(table, defaults={"inputs": list(inputs), "target": targets, "split": "none"})


def joined(X: Any, Y: Any, known: list[str]) -> tuple[data.Table, list[str]]:
    """A table of inputs and its targets as one table, and the targets' names: the `known` ones, if `Y` has none."""
    if not data.is_table(Y):
        values = Y if getattr(Y, "ndim", 0) == 1 else np.atleast_1d(Y)  # a series keeps its missing values
        name = str(getattr(Y, "name", None) or "target")
        columns = {name: values} if values.ndim == 1 else data.unit_columns(name, values.reshape(len(values), -1))
        Y = dict(zip(known, columns.values(), strict=True) if len(known) == len(columns) else columns)
    inputs, targets = data.read_table(X), data.read_table(Y)
    if len(inputs) != len(targets):
        raise DataError(f"`X` has {len(inputs):,} rows and `Y` has {len(targets):,}", help="give a target for each row")
    if shared := inputs.columns.keys() & targets.columns.keys():
        remedy = f"drop it from `X`, or leave out `Y` and pass `target={min(shared)!r}`"
        raise DataError(f"`X` and `Y` both have a column `{min(shared)}`", help=remedy)
    return replace(inputs, columns=inputs.columns | targets.columns), list(targets.names)
