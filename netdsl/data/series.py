"""Rows as steps in time: which column holds the time, which rows make a sequence, and in what order they come."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from netdsl.errors import DataError
from netdsl.reading.cells import ALL, Cells, Rows
from netdsl.reading.table import Table

DAY = 86_400.0  # seconds
WEEKDAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")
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
        return _as_dates(times) if table.is_dates(table.select(self.column)[0]) else times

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
                _later_dates(last, pattern, steps) if self.holds_dates else last + usual_gap(np.diff(pattern)) * steps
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


def seconds(table: Table, name: str, order: str | None = None) -> NDArray[Any]:
    """A column of dates as seconds since 1970, with NaN for its missing cells."""
    return np.asarray((table.dates(name, order)[0] - np.datetime64(0, "us")) / np.timedelta64(1, "s"))


def times_after(times: NDArray[Any], count: int) -> NDArray[Any]:
    """The `count` dates or numbers that would follow these, which must be known and rising."""
    steps = np.arange(1, count + 1)
    if times.dtype.kind != "M":
        return np.asarray(times[-1] + usual_gap(np.diff(times)) * steps)
    pattern = (times - np.datetime64(0, "us")) / np.timedelta64(1, "s")
    return _later_dates(pattern[-1], pattern, steps)


def _as_dates(seconds: Any) -> Any:
    return np.rint(np.multiply(seconds, 1e6)).astype("datetime64[us]")


def usual_gap(gaps: NDArray[Any]) -> float:
    return float(np.sort(gaps)[(len(gaps) - 1) // 2]) if len(gaps) else np.nan


def calendar_of(times: NDArray[Any], gap: float) -> str:
    """What dates, usually `gap` apart, go by: "months", working days such as "Mon Tue Wed", or "" for seconds."""
    days = _as_dates(times).astype("datetime64[D]")
    if gap >= 28 * DAY and (_end_months(days) or not np.ptp(days - days.astype("datetime64[M]"))):
        return "months"
    if gap != DAY or len(days) <= 5:
        return ""
    if np.is_busday(days).all():
        return " ".join(WEEKDAYS[:5])
    worked = [day for day in WEEKDAYS if np.is_busday(days, day).any()]
    return " ".join(worked) if len(worked) < 7 and len(days) >= 3 * len(worked) else ""


def _later_dates(last: float, pattern: NDArray[Any], steps: NDArray[Any]) -> NDArray[Any]:
    """The dates so many steps after `last`, going on as the times in `pattern` do: by months, weekdays or seconds."""
    if np.isnan(last):
        return np.full(len(steps), "NaT", "datetime64[us]")
    calendar = calendar_of(pattern, usual_gap(np.diff(pattern)))
    return dates_after(last, usual_gap(moves_between(pattern[:-1], pattern[1:], calendar)) * steps, calendar, pattern)


def moves_between(times: NDArray[Any], later: NDArray[Any], calendar: str) -> NDArray[Any]:
    """In what the calendar counts."""
    if not calendar:
        return np.asarray(later - times)
    unit = "datetime64[M]" if calendar == "months" else "datetime64[D]"
    start, end = _as_dates(times).astype(unit), _as_dates(later).astype(unit)
    return np.asarray((end - start).astype(int) if calendar == "months" else np.busday_count(start, end, calendar))


def dates_after(times: Any, moves: NDArray[Any], calendar: str, pattern: NDArray[Any]) -> NDArray[Any]:
    """The inverse of `moves_between`. They keep to the ends of months if the times in `pattern` do."""
    if not calendar:
        return np.asarray(_as_dates(times + moves))
    days, whole = _as_dates(times).astype("datetime64[D]"), moves.astype(int)
    if calendar == "months":
        months = days.astype("datetime64[M]")
        ends = (months + whole + 1).astype("datetime64[D]") - 1
        at_ends = _end_months(_as_dates(pattern).astype("datetime64[D]"))
        later = ends if at_ends else np.minimum(months + whole + (days - months), ends)
    else:
        later = np.busday_offset(days, whole, "backward", calendar)
    return np.asarray(later + (_as_dates(times) - days))


def _end_months(days: NDArray[Any]) -> bool:
    return bool(((days + 1).astype("datetime64[M]") > days.astype("datetime64[M]")).all())


def group_numbers(table: Table, names: Sequence[str]) -> NDArray[Any]:
    """Each row's group, numbered in order of first appearance. Rows are in one group when all these columns agree."""
    groups = np.zeros(len(table), int)
    for name in names:
        cells = table.columns[name]
        if cells.is_missing.any():
            remedy = "name the group or sequence on every row"
            raise table.fault(f"column `{name}` is empty", ALL, int(cells.is_missing.argmax()), remedy)
        if (huge := abs(cells.numbers) >= 2**53).any():  # neighbours this large would be read as one
            raise table.fault(f"the number in `{name}` is too long", ALL, int(huge.argmax()), "put a letter before it")
        labels, places = cells.factors()
        _, firsts, groups = np.unique(groups * len(labels) + places, return_index=True, return_inverse=True)
        groups = firsts.argsort().argsort()[groups]
    return groups


def in_sequences(table: Table, names: Sequence[str], rows: NDArray[Any]) -> tuple[NDArray[Any], NDArray[np.int32]]:
    """The rows with each sequence's steps together, and the sequences' lengths."""
    if not names:
        return rows, np.array([len(rows)], np.int32)
    sequences = group_numbers(table, names)[rows]
    lengths = np.bincount(sequences)
    return rows[sequences.argsort(kind="stable")], lengths[lengths > 0].astype(np.int32)


def step_numbers(lengths: NDArray[Any]) -> NDArray[Any]:
    """How far each row is from the start of its sequence."""
    return np.asarray(np.arange(lengths.sum()) - np.repeat(lengths.cumsum() - lengths, lengths))


def carried_forward(values: NDArray[Any], lengths: NDArray[Any]) -> NDArray[Any]:
    """With each NaN replaced by the last known value of its sequence, if there is one."""
    known = ~np.isnan(values) | (step_numbers(lengths) == 0)
    return np.asarray(values[np.maximum.accumulate(np.where(known, np.arange(len(values)), 0))])


def look_ahead(values: NDArray[Any], lengths: NDArray[Any], ahead: int) -> NDArray[Any]:
    """Row t takes the values of row t + ahead, or NaN where that is past the end of its sequence."""
    later = np.full_like(values, np.nan)
    sources = np.flatnonzero(step_numbers(lengths) >= ahead)
    later[sources - ahead] = values[sources]
    return later


def steps_with_past(
    steps: NDArray[Any], lengths: NDArray[Any], part: NDArray[Any], lead_in: int
) -> tuple[NDArray[Any], NDArray[np.int32], NDArray[np.bool_]]:
    """A part's rows as sequences, each after up to `lead_in` earlier steps, so that it does not start from rest.

    `steps` and `lengths` are those of the whole table. It returns the rows, their lengths and which are earlier steps.
    """
    own, numbers, starts = np.isin(steps, part), step_numbers(lengths), lengths.cumsum() - lengths
    first = np.minimum.reduceat(np.where(own, numbers, np.inf), starts)
    last = np.maximum.reduceat(np.where(own, numbers, -1), starts)
    if np.count_nonzero(own) != np.maximum(last - first + 1, 0).sum():
        raise DataError("a part of a time series has gaps", help="split it in order, or name a `sequence=`")
    kept = (numbers >= (first - lead_in).repeat(lengths)) & (numbers <= last.repeat(lengths))
    counts = np.add.reduceat(kept, starts, dtype=np.int32)
    return steps[kept], counts[counts > 0], ~own[kept]
