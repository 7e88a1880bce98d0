"""Rows grouped into sequences, and arrays that hold the steps of several sequences end to end."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from netdsl.errors import DataError
from netdsl.reading.cells import ALL
from netdsl.reading.table import Table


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
