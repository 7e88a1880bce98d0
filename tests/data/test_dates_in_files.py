from datetime import date, datetime, timedelta

import numpy as np
import pandas as pd
import pytest

import netdsl
from netdsl import data

TIMES = [datetime(1998, 12, 25) + timedelta(days=37 * n, hours=5 * n, minutes=7 * n, seconds=11 * n) for n in range(30)]


def table(*cells, **options):
    return data.read_table({"when": list(cells)}, **options)


def dates(*cells, order=None, **options):
    return table(*cells, **options).dates("when", order)[0].tolist()


@pytest.mark.parametrize(
    "spelling",
    [
        *["%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%Y%m%d", "%Y-%m", "%m/%Y", "%b %Y", "%b-%y", "%YM%m", "%Y年%m月%d日"],
        *["%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d-%m-%Y", "%d/%m/%y", "%m/%d/%y", "%d.%m.%y", "%y-%m-%d"],
        *["%d %B %Y", "%B %d, %Y", "%d-%b-%y", "%d%b%Y", "%A, %d %B %Y", "%a %b %d %H:%M:%S UTC %Y"],
        *["%Y-%m-%d %H:%M:%S", "%Y-%m-%dT%H:%M:%S.%fZ", "%Y%m%dT%H%M%S", "%d/%m/%Y %H:%M", "%m/%d/%Y %I:%M:%S %p"],
    ],
)
def test_dates_are_read_in_the_spellings_that_people_use(spelling):
    written = [time.strftime(spelling) for time in TIMES]
    assert table(*written).is_dates("when")
    assert dates(*written) == [datetime.strptime(word, spelling) for word in written]


def test_quarters_zones_times_of_day_gaps_and_mixed_spellings():
    assert dates("2024Q2", "Q4 2023", None) == [datetime(2024, 4, 1), datetime(2023, 10, 1), None]
    assert dates("2024-03-31T03:30:00.25+02:00") == [datetime(2024, 3, 31, 1, 30, 0, 250000)]
    assert dates("12:05 AM", "9:30 pm") == [datetime(1970, 1, 1, 0, 5), datetime(1970, 1, 1, 21, 30)]
    assert dates("1/2/2024", "13/2/2024", "2024-02-03") == [datetime(2024, 2, day) for day in (1, 13, 3)]


@pytest.mark.parametrize(
    "cells",
    [
        ["1.2.10", "1.3.11", "2.1.12"],
        ["may", "june", "april"],
        ["18-40", "41-64", "10-12"],
        ["1/2", "3/4", "1/8"],
        ["2012-13", "2013-14", "2014-15"],
        [2001, 2002, 2003],
        [20240131, 20245000, 20240202],
        [None, None],
    ],
)
def test_other_columns_are_not_dates(cells):
    assert not table(*cells).is_dates("when")


def test_an_order_that_cannot_be_told_is_asked_for():
    with pytest.raises(netdsl.DataError, match="(?s)2024-02-01 or 2024-01-02.*dates=day_first.*dates=month_first"):
        dates("01/02/2024", "03/04/2024")
    with pytest.raises(netdsl.DataError, match="dates=year_first"):
        dates("24-01-30", "24-01-31", "24-02-01")
    assert dates("01/02/2024", dates="month_first") == [datetime(2024, 1, 2)]


def test_a_later_table_is_read_in_the_order_of_the_first():
    order = table("01/02/2024", "13/02/2024").dates("when")[1]
    assert dates("03/04/2024", order=order) == dates("2024-04-03", order=order) == [datetime(2024, 4, 3)]
    with pytest.raises(netdsl.DataError, match="`04/13/2024` is not a date"):
        dates("04/13/2024", order=order)


@pytest.mark.parametrize("cell", ["2024-02-30", "soon", "7"])
def test_a_cell_that_is_no_date_is_named(cell):
    with pytest.raises(netdsl.DataError, match=f"`{cell}` is not a date, in column `when`, in row 1"):
        dates("2024-02-28", cell, "2024-03-01")


def test_a_data_frames_own_dates():
    times = pd.Series([*TIMES, None])
    for column in times, times.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo"), [*TIMES, None]:
        found = data.read_table({"when": column})
        assert found.is_dates("when") and found.dates("when")[0].tolist() == [*TIMES, None]
    days = np.array(["2024-01-31"], "datetime64[D]")
    assert (
        dates(date(2024, 1, 31)) == data.read_table({"when": days}).dates("when")[0].tolist() == [datetime(2024, 1, 31)]
    )
