"""Arithmetic on dates, which are held as seconds since 1970 and may step by months, working days or seconds."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from netdsl.reading.table import Table

DAY = 86_400.0  # seconds
WEEKDAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")


def seconds(table: Table, name: str, order: str | None = None) -> NDArray[Any]:
    """A column of dates as seconds since 1970, with NaN for its missing cells."""
    return np.asarray((table.dates(name, order)[0] - np.datetime64(0, "us")) / np.timedelta64(1, "s"))


def times_after(times: NDArray[Any], count: int) -> NDArray[Any]:
    """The `count` dates or numbers that would follow these, which must be known and rising."""
    steps = np.arange(1, count + 1)
    if times.dtype.kind != "M":
        return np.asarray(times[-1] + usual_gap(np.diff(times)) * steps)
    pattern = (times - np.datetime64(0, "us")) / np.timedelta64(1, "s")
    return later_dates(pattern[-1], pattern, steps)


def as_dates(seconds: Any) -> Any:
    return np.rint(np.multiply(seconds, 1e6)).astype("datetime64[us]")


def usual_gap(gaps: NDArray[Any]) -> float:
    return float(np.sort(gaps)[(len(gaps) - 1) // 2]) if len(gaps) else np.nan


def calendar_of(times: NDArray[Any], gap: float) -> str:
    """What dates, usually `gap` apart, go by: "months", working days such as "Mon Tue Wed", or "" for seconds."""
    days = as_dates(times).astype("datetime64[D]")
    if gap >= 28 * DAY and (_end_months(days) or not np.ptp(days - days.astype("datetime64[M]"))):
        return "months"
    if gap != DAY or len(days) <= 5:
        return ""
    if np.is_busday(days).all():
        return " ".join(WEEKDAYS[:5])
    worked = [day for day in WEEKDAYS if np.is_busday(days, day).any()]
    return " ".join(worked) if len(worked) < 7 and len(days) >= 3 * len(worked) else ""


def later_dates(last: float, pattern: NDArray[Any], steps: NDArray[Any]) -> NDArray[Any]:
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
    start, end = as_dates(times).astype(unit), as_dates(later).astype(unit)
    return np.asarray((end - start).astype(int) if calendar == "months" else np.busday_count(start, end, calendar))


def dates_after(times: Any, moves: NDArray[Any], calendar: str, pattern: NDArray[Any]) -> NDArray[Any]:
    """The inverse of `moves_between`. They keep to the ends of months if the times in `pattern` do."""
    if not calendar:
        return np.asarray(as_dates(times + moves))
    days, whole = as_dates(times).astype("datetime64[D]"), moves.astype(int)
    if calendar == "months":
        months = days.astype("datetime64[M]")
        ends = (months + whole + 1).astype("datetime64[D]") - 1
        at_ends = _end_months(as_dates(pattern).astype("datetime64[D]"))
        later = ends if at_ends else np.minimum(months + whole + (days - months), ends)
    else:
        later = np.busday_offset(days, whole, "backward", calendar)
    return np.asarray(later + (as_dates(times) - days))


def _end_months(days: NDArray[Any]) -> bool:
    return bool(((days + 1).astype("datetime64[M]") > days.astype("datetime64[M]")).all())
