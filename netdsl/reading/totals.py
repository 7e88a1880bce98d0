"""Rows of totals and averages at the foot of a table, which sum up the examples and are not among them."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from netdsl.reading.cells import Cells
from netdsl.reading.table import Table

MOST_ROWS = 5
Statistic = Callable[[NDArray[Any]], Any]
_LABELS: dict[str, Statistic] = {
    r"(sub)?tota+l(s|e|es|i|t)?|sum(me|ma|a)?|som(me|ma|a)?|(ins)?gesamt\w*|razem|итого|всего|合計|合计|总计": np.sum,
    r"average|avg|mean|mittelwert|durchschnitt|moyenne|m[eé]dia|promedio|gemiddelde|平均": np.mean,
    r"median": np.median,
    r"min(imum)?": np.min,
    r"max(imum)?": np.max,
    r"count": np.size,
}


@np.errstate(over="ignore", invalid="ignore")  # a sum that overflows agrees with no cell
def count_totals(table: Table) -> int:
    """How many of the last rows sum up those above them."""
    columns, rows = list(table.columns.values()), len(table)
    for count in range(min(MOST_ROWS, rows - 2), 0, -1):
        if all(_sums_up(columns, row, rows - count) for row in range(rows - count, rows)):
            return count
    return 0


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
    words = re.findall(r"\w+", label.casefold())
    named = (it for pattern, it in _LABELS.items() if any(re.fullmatch(pattern, word) for word in words))
    statistic = next(named, None) if len(words) <= 3 else None
    return None if not statistic or (cells.codes[:body] == cells.codes[row]).any() else statistic
