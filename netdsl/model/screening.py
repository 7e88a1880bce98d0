"""Warnings about a new table whose inputs are unlike those that the model was trained on."""

from __future__ import annotations

import numpy as np

from netdsl.data.reading.cells import show
from netdsl.data.reading.table import Table
from netdsl.errors import warn
from netdsl.model.state import ModelState
from netdsl.wording import counted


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
