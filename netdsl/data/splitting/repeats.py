"""Rows that are copies of each other. With one in training and one in the test part, memory would pass for skill."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from netdsl.data.reading.cells import Cells
from netdsl.data.reading.table import Table

FEWEST_COPIES = 0.02  # of the rows: fewer can hardly move a score
MANY_VALUES = 20  # a table with no column of more is a list of cases, such as a truth table, that are meant to recur
MOST_CHANCE = 0.05  # that a row would have a twin if its columns were independent
_MIXER = np.uint64(0x9E3779B97F4A7C15)


def copies(table: Table) -> NDArray[Any] | None:
    """Each row's number among the distinct rows, if more rows recur than chance explains. Identifiers may differ."""
    columns, keys = [], np.zeros(len(table), np.uint64)
    for cells in table.columns.values():
        if not _identifies(cells):
            columns.append(cells)
            keys = mixed(keys, cells.numbers.view(np.uint64))
            if cells.codes is not None:
                keys = mixed(keys, cells.codes.astype(np.uint64))
            if len(columns).bit_count() == 1 and _are_few(keys):  # most tables are cleared by a column or two
                return None
    if not columns or _are_few(keys):
        return None
    _, firsts, places = np.unique(keys, return_index=True, return_inverse=True)
    if _may_be_chance(cells[firsts] for cells in columns):
        return None
    return np.asarray(firsts.argsort().argsort()[places])


def _identifies(cells: Cells) -> bool:
    def differ(some: Cells) -> bool:
        return (some.is_whole or bool(some.is_word.all())) and len(some.factors()[0]) == len(some.numbers)

    return differ(cells[:1000]) and differ(cells)


def mixed(keys: NDArray[Any], bits: NDArray[Any]) -> NDArray[Any]:
    """A 64-bit hash of each row so far, with one more column in it. Saved models hold such hashes: never change it."""
    keys = (keys ^ bits) * _MIXER
    return np.asarray(keys ^ keys >> np.uint64(32))


def _are_few(keys: NDArray[Any]) -> bool:
    ordered = np.sort(keys)
    return bool(np.count_nonzero(ordered[1:] == ordered[:-1]) < FEWEST_COPIES * len(keys))


def _may_be_chance(distinct_rows: Iterable[Cells]) -> bool:
    agreement, varied = 1.0, False
    for cells in distinct_rows:
        counts, rows = np.bincount(cells.factors()[1] + 1), len(cells.numbers)
        agreement *= float(np.square(counts / rows).sum())
        varied |= int(np.count_nonzero(counts)) > MANY_VALUES
        if varied and rows * agreement < MOST_CHANCE:
            return False
    return True
