"""How many steps a series takes to repeat itself: from its dates, or else from its own values."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from netdsl.data.series.calendar import DAY, calendar_of
from netdsl.data.series.sequences import look_ahead, step_numbers
from netdsl.data.series.timeline import Timeline
from netdsl.reading.table import Table

YEAR = 365.2425 * DAY
LONGEST = 400  # steps: enough for a year of days
LEAST_CORRELATION = 0.3  # between values that lie one season apart


def from_dates(table: Table, timeline: Timeline) -> list[int]:
    """The steps in a day, a week and a year, of those that are neither too few nor too many. The shortest is first."""
    if not timeline.holds_dates or not len(gaps := _gaps(table, timeline)):
        return []
    gap, times = float(np.median(gaps)), timeline.times(table)
    calendar = calendar_of(np.unique(times[np.isfinite(times)]), gap)
    week = 7 * DAY / gap if calendar in ("", "months") else len(calendar.split())
    year = 52 * week if week >= 1 else YEAR / gap  # whole weeks, so that a Monday is compared with a Monday
    return [round(steps) for steps in (DAY / gap, week, year) if 1.5 < steps <= LONGEST]


def from_values(values: NDArray[Any], lengths: NDArray[Any]) -> list[int]:
    """The first lag at which the changes agree about as well as they ever do, if that is a clear peak."""
    changes = look_ahead(values, lengths, 1) - values
    known = ~np.isnan(changes)
    most = min(LONGEST, int(lengths.max()) // 3)
    if most < 3 or not known.any() or not changes[known].std():
        return []
    # Zeros between the sequences keep each from being compared with the next.
    places = np.arange(len(values)) + most * np.repeat(np.arange(len(lengths)), lengths)
    spaced = np.zeros(places[-1] + most + 1)
    spaced[places[known]] = (changes[known] - changes[known].mean()) / changes[known].std()
    agreement = np.fft.irfft(abs(np.fft.rfft(spaced)) ** 2, len(spaced))[: most + 1] / np.count_nonzero(known)
    lags = np.arange(2, most)
    peaks = lags[(agreement[lags] > agreement[lags - 1]) & (agreement[lags] >= agreement[lags + 1])]
    bar = max(LEAST_CORRELATION, 4 / np.sqrt(np.count_nonzero(known)), 0.9 * agreement[peaks].max(initial=0))
    return [int(lag) for lag in peaks[agreement[peaks] >= bar][:1]]


def _gaps(table: Table, timeline: Timeline) -> NDArray[Any]:
    """The time from each step to the next, where it moves on."""
    rows, lengths = timeline.steps(table)
    with np.errstate(invalid="ignore"):
        gaps = np.diff(timeline.times(table)[rows])[step_numbers(lengths)[1:] > 0]
    return np.asarray(gaps[np.isfinite(gaps) & (gaps > 0)])
