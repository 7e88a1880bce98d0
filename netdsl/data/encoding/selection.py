"""Which columns are worth learning from, when the user has not named the inputs."""

from __future__ import annotations

import re
from collections.abc import Collection
from typing import Any

import numpy as np
from numpy.typing import NDArray

from netdsl.data.encoding.numbers import COPY, linear_share
from netdsl.data.encoding.roles import Roles
from netdsl.data.series.calendar import seconds
from netdsl.data.series.sequences import in_sequences, step_numbers
from netdsl.data.series.timeline import TIME_NAME, Timeline
from netdsl.errors import warn
from netdsl.reading.table import Table

_COUNTER = "it counts the rows"
_CLOCK = "it only tells the time, and a forecast is for times that training never saw"
_TIED = "a formula ties it to the target"
_ID = re.compile(r"(?i:(^|[\s_.])(id|index)$|^unnamed)|[a-z](Id|ID)$")


def left_out(
    table: Table, roles: Roles, timeline: Timeline, tied: Collection[str], forecasts: bool, is_sized: bool
) -> dict[str, str]:
    """The columns to leave out, each with the reason.

    `tied` are those that would give a target away. `is_sized` is whether the inputs have a stated size to fill.
    """
    if roles.chosen:
        return {}
    reasons = {name: _TIED if name in tied else _reason(table, name, roles, timeline) for name in roles.others}
    if timeline.column and not is_sized:
        numbers = [
            name for name in roles.others if not (reasons[name] or name in roles.every_target or table.is_dates(name))
        ]
        if forecasts:
            reasons |= {name: _CLOCK for name in numbers if timeline.tells_time(table, name)}
        if timeline.column in roles.others and timeline.holds_dates:
            times = seconds(table, timeline.column)
            copies = (name for name in numbers if linear_share(table.columns[name].numbers, times) > COPY)
            reasons |= dict.fromkeys(copies, f"it repeats `{timeline.column}`")
    for last_resort in _TIED, _COUNTER, _CLOCK:  # all there is to learn from, as in y = f(x) and y = f(0), f(1), …
        if last_resort in reasons.values() and all(
            reasons.get(name) or _is_constant(table, name) for name in roles.others
        ):
            reasons = {name: reason for name, reason in reasons.items() if reason != last_resort}
    return {name: reason for name, reason in reasons.items() if reason}


def _is_constant(table: Table, name: str) -> bool:
    return not np.ptp(table.columns[name].factors()[1])


def _reason(table: Table, name: str, roles: Roles, timeline: Timeline) -> str | None:
    cells = table.columns[name]
    filled = int(np.count_nonzero(~cells.is_missing))
    if not filled:
        return "it is empty"
    if name in roles.categorical + roles.binary + roles.every_target:
        return None
    if table.is_dates(name):
        return None if roles.targets else "a date is an input only where there is a target"
    if cells.is_text:
        return (
            "it is text that mostly differs from row to row" if len(cells.factors()[0]) > max(filled / 2, 5) else None
        )
    # A year that goes up by one a row is a measurement, though a series knows it already from the order of its steps.
    if filled < max(len(table), 5) or cells.numbers[0] % 1 or TIME_NAME.fullmatch(name) and not timeline.is_series:
        return None
    if _counts_up(cells.numbers) or _counts_up(-cells.numbers):
        return _COUNTER
    if roles.sequence:
        rows, lengths = in_sequences(table, roles.sequence, np.arange(len(table)))
        if np.ptp(cells.numbers[rows] - step_numbers(lengths)) == 0:
            return _COUNTER
    if _ID.search(name) and cells.is_whole:
        if cells.distinct_count == filled:
            return "it identifies the rows"
        if not name.lower().endswith("index"):  # which may be a quantity, as a UV index is
            warn(f"`{name}` is named as an identifier, but its values recur; consider `group=` or `categorical=`")
    return None


def _counts_up(numbers: NDArray[Any]) -> bool:
    """Whether they go up by one a row, apart from the gaps that deleted rows have left."""
    gaps = np.diff(numbers) - 1
    return bool(gaps.min() >= 0 and np.count_nonzero(gaps) <= len(gaps) / 3)
