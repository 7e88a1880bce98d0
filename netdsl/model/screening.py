"""Comparing a new table with the one that the model was trained on: are its inputs like those, or even the same?"""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from netdsl.data import Prepared
from netdsl.data.splitting.hashing import row_hashes
from netdsl.errors import warn
from netdsl.model.state import ModelState
from netdsl.reading.cells import ALL, Rows, show
from netdsl.reading.table import Table
from netdsl.wording import counted

MARKS = 16  # rows


def remember(state: ModelState, prepared: Prepared) -> None:
    """Put in the record what later tables are compared with."""
    if (table := prepared.table) is None or (split := prepared.split) is None:
        return
    rows, ranges = np.concatenate([split.train, split.validation]), {name: ends for name, *ends in state.record.ranges}
    for coding in state.encoding.inputs:
        if coding.coding == "number" and coding.fill is not None:
            values = np.append(table.columns[coding.name].numbers[rows], ranges.get(coding.name, []))
            ranges[coding.name] = [float(np.fmin.reduce(values)), float(np.fmax.reduce(values))]
    state.record.ranges = [(name, low, high) for name, (low, high) in ranges.items() if low <= high]
    if state.encoding.states("target"):
        state.record.marks = _hashes(state, table, split.train[:: -(-len(split.train) // MARKS)]).tolist()


def was_trained_on(state: ModelState, table: Table) -> bool:
    """Whether the table has most of the marked rows, in any order and among any others."""
    marks = np.array(state.record.marks, np.uint32)
    return bool(marks.size and np.isin(marks, _hashes(state, table, ALL)).mean() > 0.5)


def _hashes(state: ModelState, table: Table, rows: Rows) -> NDArray[np.uint32]:
    columns = {
        coding.name: table.iso_dates(coding.name, coding.dates)
        if coding.coding == "date"
        else table.columns[coding.name]
        for coding in (*state.encoding.inputs, *state.encoding.targets)
    }
    return row_hashes([cells[rows] for cells in columns.values()], seed=0).astype(np.uint32)


def screen(state: ModelState, table: Table) -> None:
    """The encoding has read `table`. A value is far out if it lies beyond the range by more than its width."""
    encoding = state.encoding
    ranges = {name: (low, high) for name, low, high in state.record.ranges}
    # A memory fills in its visible units, and a forecast its own future, so blanks are what is asked of them.
    predicted = {coding.name for coding in encoding.answering.targets}
    for name in dict.fromkeys(coding.name for coding in encoding.inputs if coding.fill is not None):
        cells, column = table.columns[name], f"column `{name}` of `{table.name}`"
        if len(table) > 1 and name not in predicted and cells.is_missing.all():
            warn(f"{column} is wholly blank, so the predictions take no account of it")
        elif name in ranges:
            low, high = ranges[name]
            if (far := np.flatnonzero(abs(cells.numbers - (low + high) / 2) > 1.5 * (high - low))).size:
                place = f"row {far[0]}" if table.lines is None else f"line {table.lines[far[0]]}"
                warn(
                    f"{column} is far outside the {low:.6g} to {high:.6g} that training saw, "
                    f"in {counted(far.size, 'row')}, so those predictions are unreliable; "
                    f"the first is {show(cells.numbers[far[0]])}, in {place}"
                )
