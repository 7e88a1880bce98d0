"""Putting rows in one order, in which the training part comes first and the test part last."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray


def ranks(positions: NDArray[Any], classes: NDArray[Any] | None = None) -> NDArray[Any]:
    """Each row's rank by position, from 0 and with no gaps. Rows at one position share a rank.

    With `classes`, each class keeps its order but is spread evenly from first to last, so that any cut is stratified.
    """
    distinct, places = np.unique(positions, return_inverse=True)
    if classes is None:
        return places
    kinds = np.zeros(len(distinct), np.min_scalar_type(classes.max() + 1))
    kinds[places] = classes + 1
    order, counts = kinds.argsort(kind="stable"), np.bincount(kinds)
    within = np.arange(len(kinds)) - np.repeat(counts.cumsum() - counts, counts)
    # The first row of each class goes to the front, so that training meets every class.
    depths = np.where(within == 0, 0, (within + 0.5) / np.repeat(counts, counts))
    spread = np.empty(len(kinds), int)
    spread[order[depths.argsort(kind="stable")]] = np.arange(len(kinds))
    return np.asarray(spread[places])


def shuffled_ranks(count: int, classes: NDArray[Any] | None, random: np.random.Generator) -> NDArray[Any]:
    """Ranks for examples that come from no table."""
    return ranks(random.permutation(count).argsort(), classes)


def first_ranks(sizes: NDArray[Any], shares: Sequence[float]) -> tuple[int, int]:
    """Where the validation part and the test part begin, given how much each rank counts for.

    A part with a share gets at least one rank, as long as training keeps one.
    """
    before = np.append(0, sizes.cumsum())
    starts = [len(sizes)]
    for share in shares[:0:-1]:
        wanted = before[starts[0]] - round(before[-1] * share / sum(shares))
        starts.insert(0, max(min(int(abs(before - wanted).argmin()), starts[0] - (share > 0)), 1))
    return starts[0], starts[1]
