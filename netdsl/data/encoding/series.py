"""Rows as steps in time."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from netdsl.data.reading.cells import ALL
from netdsl.data.reading.table import Table
from netdsl.errors import DataError

_TIME = re.compile(r"(?i)year|date|time(stamp)?")
_ISO_DATE = re.compile(r"\d{4}[-/]\d\d\b")  # which sorts as text in the order of time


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


def check_oldest_first(table: Table, sequence: Sequence[str], targets: Sequence[str]) -> None:
    """Many sources list the latest row first, and a network would learn from that to foretell the past."""
    for name, cells in table.columns.items():
        dated = all(map(_ISO_DATE.match, cells.words)) if cells.words else _TIME.fullmatch(name)
        if dated and name not in targets:
            rows, lengths = in_sequences(table, sequence, np.arange(len(table)))
            times = cells.factors()[1][rows]
            moves = np.diff(times)[(step_numbers(lengths)[1:] > 0) & (times[1:] >= 0) & (times[:-1] >= 0)]
            if (moves < 0).any() and not (moves > 0).any() and np.count_nonzero(moves) > len(moves) / 2:
                remedy = f"put the oldest row first; or, if this order is meant, delete `{name}` from the table"
                raise DataError(
                    f"the rows of `{table.name}` are steps in time, but `{name}` runs backwards", help=remedy
                )


def step_numbers(lengths: NDArray[Any]) -> NDArray[Any]:
    """How far each row is from the start of its sequence."""
    return np.asarray(np.arange(lengths.sum()) - np.repeat(lengths.cumsum() - lengths, lengths))


def look_ahead(values: NDArray[Any], lengths: NDArray[Any], ahead: int) -> NDArray[Any]:
    """Row t takes the values of row t + ahead, or NaN where that is past the end of its sequence."""
    later = np.full_like(values, np.nan)
    sources = np.flatnonzero(step_numbers(lengths) >= ahead)
    later[sources - ahead] = values[sources]
    return later
