"""The forms in which a caller may give data: tables, arrays, named rows, and inputs apart from their targets."""

from __future__ import annotations

from collections.abc import Mapping, Sized
from dataclasses import replace
from typing import Any

import numpy as np

from netdsl import data
from netdsl.data.examples import Examples, Restore
from netdsl.errors import DataError
from netdsl.model.screening import screen
from netdsl.model.state import ModelState


def screened(state: ModelState, source: Any) -> data.Table:
    """A user's table under the encoding's names for its columns, after any warnings about them."""
    table = state.encoding.read(source, targets=False)
    screen(state, table)
    return table


def encoded(state: ModelState, X: Any) -> tuple[Examples, Restore]:
    """The inputs of a table or an array as examples, and a function that gives outputs the form of `X`."""
    if data.is_table(X):
        return state.encoding.encode_read(screened(state, X), state.machine.dtype)
    return state.examples(X)


def records_as_table(state: ModelState, X: Any) -> Any:
    """A row of named cells (a dict, or a row of a data frame), or a list of such rows, as a table. Others stay."""
    rows = X if isinstance(X, list) and X else [X]
    if not (state.structure.columns and all(map(_is_record, rows))):
        return X
    names = dict.fromkeys(name for row in rows for name, _ in row.items())
    return {name: [row.get(name) for row in rows] for name in names}


def _is_record(row: Any) -> bool:
    named = isinstance(row, Mapping) or getattr(row, "ndim", 0) == 1 and hasattr(row, "items")
    return named and all(isinstance(name, str) and not _is_column(cell) for name, cell in row.items())


def _is_column(value: Any) -> bool:
    return isinstance(value, Sized) and not isinstance(value, str)


def training_data(state: ModelState, X: Any, Y: Any, validation: Any) -> tuple[Any, Any, dict[str, Any]]:
    """What `fit` was given: a table or else None, the three arrays or else None, and the option that `Y` implies."""
    if X is None:
        if Y is not None or validation is not None:
            raise DataError("there are targets or validation data, but no `X`", help="give the inputs first")
        return None, None, {}
    if not data.is_table(X):
        if state.structure.is_auto:
            return _arrays_as_table(X, Y, validation), None, {}
        if validation is not None and not (isinstance(validation, tuple | list) and len(validation) == 2):
            raise DataError("`validation` must be a pair of arrays", help="write `validation=(X, Y)`")
        return None, (X, Y, validation), {}
    if validation is not None:
        raise DataError("`validation=` is for arrays", help="a table's validation part comes from its `split=`")
    if Y is None:
        return X, None, {}
    table, targets = joined(X, Y, [it.name for it in state.structure.columns if it.options.get("role") == "target"])
    return table, None, {"target": targets}


def _arrays_as_table(X: Any, Y: Any, validation: Any) -> data.Table:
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
