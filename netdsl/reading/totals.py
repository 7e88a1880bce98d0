"""Rows of totals and averages in a table, which sum up the examples and are not among them."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from netdsl.reading.cells import Cells
from netdsl.reading.table import Table

MOST_ROWS = 5  # at the foot
_MOST_GROUPS = 100  # that a subtotal may sum up, unless it is of all the rows above it
Statistic = Callable[[NDArray[Any]], Any]
_SUMS = """total totals totale totales totali totalt totaal subtotal subtotals subtotale subtotaal sum summe summa suma
som somme somma soma gesamt gesamtsumme gesamtergebnis gesamtbetrag insgesamt razem итого всего 合計 合计 总计"""
_MEANS = "average avg mean mittelwert durchschnitt moyenne media média promedio gemiddelde 平均"
_LABELS: dict[Statistic, set[str]] = {
    np.sum: set(_SUMS.split()),
    np.mean: set(_MEANS.split()),
    np.median: {"median"},
    np.min: {"min", "minimum"},
    np.max: {"max", "maximum"},
    np.size: {"count"},
}


@np.errstate(over="ignore", invalid="ignore")  # a sum that overflows agrees with no cell
def foot_totals(table: Table) -> list[int]:
    """The last rows, if they sum up those above them."""
    columns, rows = list(table.columns.values()), len(table)
    for body in range(max(rows - MOST_ROWS, 2), rows):
        if all(_sums_up(columns, row, body) for row in range(body, rows)):
            return list(range(body, rows))
    return []


@np.errstate(over="ignore", invalid="ignore")
def subtotals(table: Table) -> list[int]:
    """The rows with a label such as `North total`, if each holds the sums of the group, or the groups, above it."""
    columns = list(table.columns.values())
    rows = _labelled_as_sums(columns)
    if not len(rows) or rows[0] == len(table) - 1:
        return []
    sums, has_odd_blank = np.zeros(len(rows), int), np.zeros(len(rows), bool)
    for cells in columns:
        values, stated = np.nan_to_num(cells.numbers), cells.numbers[rows]
        if not np.delete(cells.is_missing, rows).any():  # or else a blank shows nothing
            has_odd_blank |= cells[rows].is_missing
        if np.isnan(stated).all():
            continue
        values[rows] = 0
        so_far = values.cumsum()[rows]
        # A group starts at the top, or after one of the earlier subtotals.
        starts = sliding_window_view(np.append(np.zeros(_MOST_GROUPS), so_far[:-1]), _MOST_GROUPS).T
        is_sum = np.isclose(stated, so_far, 1e-4)
        for start in starts[-len(rows) :]:
            is_sum |= np.isclose(stated, so_far - start, 1e-4)
        sums += is_sum & (stated != 0)
    # A category may be called `Total`, but then the cells of its rows that are not sums are filled too.
    only_sums = sums == sum(~np.isnan(cells.numbers[rows]) for cells in columns)
    only_sums &= sum(cells[rows].is_word for cells in columns) == 1
    is_borne_out = sums.all() and (has_odd_blank | only_sums).all() and (sums.sum() > 1 or has_odd_blank.all())
    return rows.tolist() if is_borne_out else []


def _labelled_as_sums(columns: list[Cells]) -> NDArray[Any]:
    """The rows whose first filled cell says that they are sums."""
    found, rows = [], np.arange(len(columns[0].numbers))
    for cells in columns:
        text = " ".join(cells.words).casefold()
        if cells.codes is not None and any(word in text for word in _LABELS[np.sum]):
            labels = [code for code in cells[rows].used_codes if _statistic(cells.words[code]) is np.sum]
            found.append(rows[np.isin(cells.codes[rows], labels)])
        if not len(rows := rows[cells[rows].is_missing]):
            break
    return np.sort(np.concatenate([rows[:0], *found]))


def _sums_up(columns: list[Cells], row: int, body: int) -> bool:
    """A label alone is not enough, since a firm may be called Total and a person Max. Nor is one sum, by chance."""

    def is_blank(cells: Cells) -> bool:
        return bool(cells[row : row + 1].is_missing[0])

    def is_odd_blank(cells: Cells) -> bool:
        return is_blank(cells) and not cells[:body].is_missing.any()

    def agrees(cells: Cells, statistic: Statistic, within: float) -> bool:
        above = cells.numbers[:body]
        above = above[~is_nan] if (is_nan := np.isnan(above)).any() else above
        return len(above) > 1 and bool(abs(cells.numbers[row] - statistic(above)) <= within * abs(cells.numbers[row]))

    def is_clear_sum(cells: Cells) -> bool:
        sizes = np.nan_to_num(abs(cells.numbers[:body]))
        return bool(np.count_nonzero(sizes) > 3 and abs(cells.numbers[row]) > sizes.max())

    numeric = (cells for cells in columns if not np.isnan(cells.numbers[row]))
    first = next((cells for cells in columns if not is_blank(cells)), None)
    if first and (statistic := _statistic_named(first, row, body)):
        matches = [agrees(cells, statistic, 0.01) for cells in numeric]  # they may be rounded for show
        if statistic is np.sum:  # a total may be out of date, or be a formula that was never worked out
            return any(matches) or any(map(is_odd_blank, columns))
        return any(matches) and (all(matches) and len(matches) > 1 or any(map(is_odd_blank, columns)))
    sums = 0
    for cells in numeric:
        if agrees(cells, np.sum, 1e-4):
            sums += is_clear_sum(cells)
        elif not agrees(cells, np.mean, 0.01):
            return False
    return sums > 1 or sums == 1 and any(map(is_odd_blank, columns))


def _statistic_named(cells: Cells, row: int, body: int) -> Statistic | None:
    """What a label such as `Grand total:` stands for, unless it is also one of the column's own values."""
    if cells.codes is None or not isinstance(label := cells.label(row), str):
        return None
    statistic = _statistic(label)
    return None if not statistic or (cells.codes[:body] == cells.codes[row]).any() else statistic


def _statistic(label: str) -> Statistic | None:
    words = re.findall(r"\w+", label.casefold())
    named = (statistic for statistic, names in _LABELS.items() if not names.isdisjoint(words))
    return next(named, None) if len(words) <= 3 else None
