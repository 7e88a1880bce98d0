"""Rows as steps in time: which column holds the time, which rows make a sequence, and in what order they come."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from netdsl.data.series.calendar import DAY, as_dates, later_dates, seconds, usual_gap
from netdsl.data.series.sequences import carried_forward, group_numbers, in_sequences, look_ahead, step_numbers
from netdsl.errors import DataError
from netdsl.reading.cells import Cells, Rows
from netdsl.reading.table import Table

_DATE_NAME = re.compile(r"(?i)date|datetime|timestamp")  # numbers under these names are dates in any table
TIME_NAME = re.compile(r"(?i)year|quarter|month|week|day|hour|time|period")  # and these may be, in a series


@dataclass(frozen=True)
class Timeline:
    """How a table's rows lie in time."""

    column: str | None = None  # holds each row's time, as a date or a number
    holds_dates: bool = False  # or else plain numbers
    date_order: str | None = None  # how to read a date such as 01/02/2024
    sequence: tuple[str, ...] = ()  # rows that agree in these columns are the steps of one sequence
    is_series: bool = False  # whether a row follows from those before it
    step: float = 0.0  # from one row of a forecast to the next, or 0 if that is not regular
    step_in: str = ""  # what the step counts, as `calendar_of` names it

    def found_in(self, table: Table, names: Sequence[str], optional: Collection[str] = ()) -> Timeline:
        """With the one of these columns that best tells when each row was recorded, if any does.

        That is the fullest and then the latest, so a date of sale wins over a date of birth. Among numbers it is the
        finest. An `optional` column that cannot be read is passed over.
        """
        found = {}
        for name in names:
            try:
                if merit := self._merit(table, name):
                    found[name] = merit
            except DataError:
                if name not in optional:
                    raise
        return self.along(table, max(found, key=found.__getitem__)) if found else self

    def along(self, table: Table, column: str) -> Timeline:
        dated = table.is_dates(column)
        return replace(self, column=column, holds_dates=dated, date_order=table.dates(column)[1] if dated else None)

    def tells_time(self, table: Table, name: str) -> bool:
        return self._merit(table, name) is not None

    def _merit(self, table: Table, name: str) -> tuple[float, ...] | None:
        cells, is_dates = table.columns[name], table.is_dates(name)
        is_named = _DATE_NAME.fullmatch(name) or self.is_series and TIME_NAME.fullmatch(name)
        if not is_dates and (not is_named or cells.is_word.any()):
            return None
        times = seconds(table, name) if is_dates else cells.numbers
        known = times[~np.isnan(times)]
        distinct = len(np.unique(known))
        if 2 * len(known) <= len(times) or distinct < 3 or is_dates and 0 <= known.min() <= known.max() < DAY:
            return None
        if not is_dates and not _DATE_NAME.fullmatch(name):
            moves = self._moves(table, times)
            if (moves < 0).any() and (moves > 0).any():  # it may be a duration, or a month of any year
                return None
        return is_dates, round(len(known) / len(times), 1), known.max() if is_dates else distinct

    def stated_times(self, table: Table) -> NDArray[Any]:
        assert self.column is not None
        name = table.select(self.column)[0]
        return seconds(table, name, self.date_order) if self.holds_dates else table.numbers(name)

    def _moves(self, table: Table, times: NDArray[Any]) -> NDArray[Any]:
        """How the time changes from each row of a sequence to the next in the file."""
        rows, lengths = in_sequences(table, self.sequence, np.flatnonzero(~np.isnan(times)))
        return np.asarray(np.diff(times[rows])[step_numbers(lengths)[1:] > 0])

    def times(self, table: Table) -> NDArray[Any]:
        """Each row's time. A step with none has that of the step before, and any other row counts as the oldest."""
        times = self.stated_times(table).copy()
        if self.is_series and np.isnan(times).any():
            rows, lengths = in_sequences(table, self.sequence, self._oldest_first(table, times))
            times[rows] = carried_forward(times[rows], lengths)
        return np.where(np.isnan(times), -np.inf, times)

    def of_targets(self, table: Table, rows: Rows, lengths: NDArray[Any], ahead: int) -> NDArray[Any]:
        """The time `ahead` steps after each of these rows, as a date or a number. An unknown one is NaT or NaN."""
        assert self.column is not None
        times = look_ahead(self.stated_times(table)[rows], lengths, ahead)
        return as_dates(times) if table.is_dates(table.select(self.column)[0]) else times

    def _oldest_first(self, table: Table, times: NDArray[Any]) -> NDArray[Any]:
        """The rows in file order, or in reverse if the file mostly runs backwards."""
        return np.arange(len(table))[:: -1 if np.sign(self._moves(table, times)).sum() < 0 else 1]

    def is_in_order(self, table: Table) -> bool:
        return self.column is None or not (self._moves(table, self.stated_times(table)) < 0).any()

    def steps(self, table: Table) -> tuple[NDArray[Any], NDArray[np.int32]]:
        """The rows with each sequence's steps together and in the order of time, and the sequences' lengths."""
        if self.is_in_order(table):
            return in_sequences(table, self.sequence, np.arange(len(table)))
        stated, times = self.stated_times(table), self.times(table)
        rows = self._oldest_first(table, stated)
        rows, lengths = in_sequences(table, self.sequence, rows[times[rows].argsort(kind="stable")])
        repeats = (np.diff(stated[rows]) == 0) & (step_numbers(lengths)[1:] > 0)
        if 3 * np.count_nonzero(repeats) > len(rows) and (self._moves(table, stated) > 0).any():
            raise DataError(
                f"the rows of `{table.name}` are steps in time, but `{self.column}` goes back and repeats itself",
                help="if it holds several series, name their column with `sequence=`; `time=none` keeps this order",
            )
        return rows, lengths

    def following(self, table: Table, count: int) -> NDArray[Any]:
        """[sequences, count]: the times of the steps that would follow each sequence, as dates or as numbers."""
        assert self.column is not None
        rows, lengths = self.steps(table)
        sequences = np.split(self.stated_times(table)[rows], lengths.cumsum()[:-1])
        known = [np.unique(times[~np.isnan(times)]) for times in sequences]
        everything = np.unique(np.concatenate(known))
        future = []
        for times, own in zip(sequences, known, strict=True):
            blank = int(np.isnan(times)[::-1].argmin())  # the last steps may have no time of their own
            steps, pattern = np.arange(1, count + 1) + blank, own if len(own) > 1 else everything
            last = own[-1] if len(own) and len(pattern) > 1 else np.nan
            future.append(
                later_dates(last, pattern, steps) if self.holds_dates else last + usual_gap(np.diff(pattern)) * steps
            )
        return np.array(future)

    def extended(self, table: Table, count: int) -> Table:
        """With `count` more rows for each sequence, in which every cell is missing but the sequence and the time."""
        firsts = np.unique(group_numbers(table, self.sequence), return_index=True)[1]
        order = np.arange(len(table)) if self.is_in_order(table) else self.steps(table)[0]
        rows = np.concatenate([order, firsts.repeat(count)])
        columns = {name: cells[rows] for name, cells in table.columns.items()}
        for name in columns.keys() - set(self.sequence):
            cells = columns[name]
            cells.numbers[len(table) :] = np.nan
            if cells.codes is not None:
                cells.codes[len(table) :] = -1
        if self.column and self.holds_dates:
            past = table.dates(self.column, self.date_order)[0][order]
            columns[self.column] = Cells.of_dates(np.append(past, self.following(table, count)))
        elif self.column:
            columns[self.column] = Cells(np.append(table.numbers(self.column, order), self.following(table, count)))
        added = (np.arange(len(rows)) >= len(table)) | (False if table.added is None else table.added[rows])
        return replace(table, columns=columns, lines=None if table.lines is None else table.lines[rows], added=added)
