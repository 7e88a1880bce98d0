"""Dates and times as people write them. NumPy parses the ISO form, and dateutil all the others."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

ORDERS = ("day_first", "month_first", "year_first")
DTYPE = "datetime64[us]"

_ISO = re.compile(r"(?:\d{4}-\d\d(?:-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?Z?)?)?\n)*+", re.ASCII)
_CLOCK = re.compile(r"(?<!\d)([01]?\d|2[0-3]):([0-5]\d)(?::([0-5]\d(?:[.,]\d+)?))?(?!\d)", re.ASCII)
_HALF_DAY = re.compile(r"(?i)\d\s*[ap]\.?m\b")
_THREE_NUMBERS = re.compile(r"(\d\d?)([-/.]) ?(\d\d?)\2 ?(\d{4}|\d\d)(?![\d/.])")  # these depend on the order
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\.?"
_DAY = r"\d\d?(?:st|nd|rd|th)?"
# dateutil finds a date in nearly anything, such as `3/4`, `may` or `1.2.10`, so it is shown only these shapes.
_SHAPES = re.compile(
    rf"""(?ix) (?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,?\s+)?
    (?: \d{{4}}([-/.])\d\d?\1\d\d? | \d\d?([-/.])\ ?\d\d?\2\ ?\d{{4}} | \d\d?/\d\d?/\d\d | \d\d([-.])\d\d\3\d\d
      | \d{{4}}[-/]\d\d$ | \d\d?[-/]\d{{4}}$ | (?:19|20)\d{{6}}(?:$|T\d*|(?=\ 00:00)) | 00:00
      | {_DAY}[-/.\s]*(?:of\ )?{_MONTH}[-/,\s]*\d\d(?:\d\d)? | {_MONTH}[-/\s]*{_DAY}[-/,\s]+\d\d(?:\d\d)?
      | {_MONTH}[-/,\s]*\d{{4}} | \d{{4}}[-/\s]*{_MONTH}(?:[-/\s]*\d\d?)?
    ) (?![\d/.])"""
)
# Spellings that dateutil does not know or would misread, and what to show it in their place.
_REWRITES: dict[str, str | Callable[[re.Match[str]], str]] = {
    r"(?i)^(\d{4})[- ]?Q([1-4])$": lambda found: f"{found[1]}-{3 * int(found[2]) - 2:02}",
    r"(?i)^Q([1-4])[- /](\d{4})$": lambda found: f"{found[2]}-{3 * int(found[1]) - 2:02}",
    r"^(\d{4})M(\d\d)$": r"\1-\2",
    r"^(\d{4})年(\d\d?)月(\d\d?)日": r"\1-\2-\3",
    rf"(?i)^({_MONTH}-\d\d)$": r"1-\1",  # Excel's `Jan-24` is a month
    r"(?:GMT|UTC)(?=[-+]\d)": "",  # `GMT+1` is an hour ahead, and not behind as in POSIX
}


def parse_dates(words: Sequence[str], order: str) -> NDArray[Any]:
    """Each word's time, or NaT if it is not one. `order` matters only to dates such as 01/02/2024."""
    joined = "\n".join([*words, ""])
    if _ISO.fullmatch(joined):
        try:
            return np.array(joined.replace("Z", "").splitlines(), DTYPE).reshape(len(words))
        except ValueError:
            pass  # one of them is a day that does not exist, and the slow path finds which
    # A million times fall on few days, so dateutil parses each day once, and the time of day is added to it.
    days: dict[str, int] = {}
    places, seconds, hours = [], [], []
    for word in words:
        before, *clock = _CLOCK.split(word, 1)
        hour, minute, second, after = clock or ("0", "0", None, "")
        places.append(days.setdefault(f"{before}00:00{after}" if clock else before, len(days)))
        hours.append(int(hour))
        seconds.append(60 * int(minute) + (float(second.replace(",", ".")) if second else 0))
    starts = np.array([_parse_day(day, order) for day in days], DTYPE)[places]
    hours_on_clock = np.array([12 if _HALF_DAY.search(day) else 24 for day in days], int)[places]
    microseconds = np.rint(1e6 * (np.array(hours, int) % hours_on_clock * 3600 + seconds))
    return np.asarray(starts + microseconds.astype("timedelta64[us]"))


def depends_on_order(word: str) -> bool:
    return bool(_THREE_NUMBERS.match(word))


def likely_orders(words: Sequence[str], times: Callable[[str], NDArray[Any]]) -> list[str]:
    """The orders that read most of the words, given their `times` in an order. Two or more leave a doubt."""
    example = next(filter(None, map(_THREE_NUMBERS.match, words)))
    readings = {order: times(order) for order in ORDERS[: 3 if len(example[4]) == 2 else 2]}
    counts = {order: np.count_nonzero(~np.isnat(values)) for order, values in readings.items()}
    orders = [order for order, count in counts.items() if count == max(counts.values())]
    if example[2] == "." and "day_first" in orders:  # no country writes month.day.year
        orders = [order for order in orders if order != "month_first"]
    if "year_first" in orders[1:]:
        # Nearly any 31/01/24 could be a day of 2031. That is worth asking only if it brings the dates closer together.
        spans = {order: np.nanmax(readings[order]) - np.nanmin(readings[order]) for order in orders if counts[order]}
        if not spans or spans["year_first"] >= spans[orders[0]]:
            orders.remove("year_first")
    return orders


def _parse_day(text: str, order: str) -> datetime | None:
    for pattern, replacement in _REWRITES.items():
        text = re.sub(pattern, replacement, text)
    if len(text) > 60 or not _SHAPES.match(text):
        return None
    numbers = _THREE_NUMBERS.match(text)
    try:
        time: datetime = _parser().parse(
            text,
            default=datetime(1970, 1, 1),
            dayfirst=bool(numbers) and order == "day_first",
            yearfirst=bool(numbers) and order == "year_first",
            tzinfos=lambda name, offset: offset,  # a zone's name alone is ignored, and not looked up on this machine
        )
        # dateutil tries another order when the given one does not fit, which would hide that it does not.
        day = {"day_first": 1, "month_first": 3, "year_first": 4}[order]
        if numbers and (time.month, time.day) != (int(numbers[1 if day == 3 else 3]), int(numbers[day])):
            return None
        return time.astimezone(UTC).replace(tzinfo=None) if time.tzinfo else time
    except (ValueError, OverflowError):
        return None


@cache
def _parser() -> Any:
    from dateutil.parser import parser, parserinfo

    class FixedCentury(parserinfo):  # type: ignore[misc]
        def convertyear(self, year: int, century_specified: bool = False) -> int:
            """Two digits are a year from 1940 to 2039. dateutil's own range moves with the current date."""
            return year if century_specified or year > 99 else year + (1900 if year >= 40 else 2000)

    return parser(FixedCentury())
