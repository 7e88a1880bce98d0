"""The steps after a series' end, each fed the predictions before it."""

from __future__ import annotations

from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray

from netdsl.data.series import gaps
from netdsl.data.series.sequences import group_numbers
from netdsl.errors import DataError, warn
from netdsl.model import given, intervals
from netdsl.model.state import ModelState
from netdsl.reading.cells import Cells, show


def forecast(state: ModelState, source: Any, steps: int, level: float | None = None) -> dict[str, NDArray[Any]]:
    machine, encoding = state.machine, state.encoding
    if not isinstance(steps, Integral) or steps < 1:
        raise DataError(f"cannot forecast {steps} steps", help="give a whole number, 1 or more")
    if not (ahead := encoding.ahead):
        raise DataError("this model cannot forecast", help="train it with `ahead=1` and the target as an input")
    table = given.screened(state, source)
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
