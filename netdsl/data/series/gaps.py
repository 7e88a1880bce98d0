"""The times that a series skips. Delays count rows, so a forecast needs a row for each, or its seasons would slip."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from netdsl.data.series.calendar import calendar_of, dates_after, moves_between, usual_gap
from netdsl.data.series.sequences import step_numbers
from netdsl.data.series.timeline import Timeline
from netdsl.reading.cells import ALL, Cells
from netdsl.reading.table import Table
from netdsl.wording import counted

MOST_ADDED = 100_000  # rows, unless the table is longer


def with_step(timeline: Timeline, table: Table) -> Timeline:
    """With the step by which the time moves, if it has one: most moves are whole steps, and few steps are skipped."""
    _, times, later = _neighbours(timeline, table)
    if not (is_later := later > times).any():
        return timeline
    calendar = calendar_of(np.union1d(times, later), usual_gap((later - times)[is_later])) * timeline.holds_dates
    moves = moves_between(times, later, calendar)
    step = usual_gap(moves[is_later])
    counts = np.maximum(np.rint(moves / step), 1) if step else np.inf
    is_regular = step and np.mean(abs(moves / step - counts) < 0.1) > 0.9 and np.mean(counts) <= 1.5
    return replace(timeline, step=step, step_in=calendar) if is_regular else timeline


def filled(table: Table, timeline: Timeline, targets: Collection[str]) -> Table:
    """With a row for each skipped time. It has no targets, and its other cells are those of the step before."""
    if not (timeline.step and timeline.column):
        return table
    rows, times, later = _neighbours(timeline, table)
    skipped, starts = np.zeros(len(table)), np.zeros(len(table))
    skipped[rows] = np.maximum(np.rint(moves_between(times, later, timeline.step_in) / timeline.step) - 1, 0)
    starts[rows] = times
    if not skipped.any() or skipped[rows].all():  # a table that never takes a single step has a step of its own
        return table
    if skipped.sum() > max(len(table), MOST_ADDED):
        message = f"`{timeline.column}` skips {skipped.max():,.0f} steps after this row, which is too many to fill"
        raise table.fault(message, ALL, int(skipped.argmax()), "correct the time, or give only the rows after the gap")
    copies = skipped.astype(int) + 1
    sources, steps = np.arange(len(table)).repeat(copies), step_numbers(copies)
    added, columns = steps > 0, {name: cells[sources] for name, cells in table.columns.items()}
    for cells in (columns[name] for name in {*targets, timeline.column} & columns.keys()):
        cells.numbers[added] = np.nan
        if cells.codes is not None:
            cells.codes[added] = -1
    starts, distances = starts[sources[added]], steps[added] * timeline.step
    if timeline.holds_dates:
        dates = Cells.of_dates(dates_after(starts, distances, timeline.step_in, later))
        columns[timeline.column] = _with_words(columns[timeline.column], added, dates)
    else:
        columns[timeline.column].numbers[added] = starts + distances
    return replace(table, columns=columns, lines=None if table.lines is None else table.lines[sources], added=added)


def describe(table: Table, timeline: Timeline) -> list[str]:
    """What `filled` did to a table, or why its gaps are left."""
    if table.added is not None:
        rows = counted(table.count_added, "step")
        return [f"`{timeline.column}` skips {rows}, so a row with no target was added for each."]
    _, times, later = _neighbours(timeline, table)
    moves = (later - times)[later > times]
    if timeline.step or not (moves > 1.5 * usual_gap(moves)).any():
        return []
    return [f"`{timeline.column}` has no regular step, so `ahead` and delays count rows and not time."]


def _neighbours(timeline: Timeline, table: Table) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any]]:
    """The rows that have a time and a next step with a time, and those two times."""
    rows, lengths = timeline.steps(table)
    times = timeline.stated_times(table)[rows] if timeline.column else np.full(len(rows), np.nan)
    known = (step_numbers(lengths)[1:] > 0) & ~np.isnan(np.diff(times))
    return rows[:-1][known], times[:-1][known], times[1:][known]


def _with_words(cells: Cells, where: NDArray[Any], new: Cells) -> Cells:
    """The other cells keep their spelling, which shows the order of their days and months."""
    assert new.codes is not None
    places = {word: place for place, word in enumerate(dict.fromkeys([*cells.words, *new.words]))}
    codes = np.full(len(where), -1, np.intc) if cells.codes is None else cells.codes
    codes[where] = np.array([places[word] for word in new.words])[new.codes]
    return Cells(cells.numbers, codes, list(places))
