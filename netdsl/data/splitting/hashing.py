"""A number for each row that depends on its cells alone, and so survives sorting the table or adding to it.

Saved models hold cut points among these numbers, so the way that they are made must never change.
"""

from __future__ import annotations

from collections.abc import Sequence
from hashlib import blake2b
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from netdsl.reading.cells import Cells

MOST_CHANCE_TWINS = 0.05  # for each row: with fewer, keeping them together can hardly move a score


def row_hashes(columns: Sequence[Cells], seed: int, precision: DTypeLike = np.float32) -> NDArray[np.uint64]:
    """Numbers are rounded to `precision` first, since programs that save a table again change their last digits."""
    hashes = _mixed(np.full(len(columns[0].numbers), seed % 2**64, np.uint64), np.uint64(1))
    for cells in columns:
        with np.errstate(over="ignore"):
            bits = (cells.numbers.astype(precision).astype(float) + 0.0).view(np.uint64)  # -0.0 + 0.0 is 0.0
        no_number = np.isnan(cells.numbers)
        if cells.codes is None:
            bits[no_number] = 1
        else:
            words = b"".join(blake2b(word.encode(errors="replace"), digest_size=8).digest() for word in cells.words)
            bits[no_number] = np.append(np.frombuffer(words, "<u8"), np.uint64(1))[cells.codes[no_number]]
        hashes = _mixed(hashes, bits)
    return hashes


def with_copies_apart(hashes: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """The second copy of a row takes another hash than the first, the third another, and so on."""
    order = hashes.argsort(kind="stable")
    copies = np.empty(len(hashes), np.uint64)
    copies[order] = np.arange(len(hashes)) - hashes[order].searchsorted(hashes[order])
    return _mixed(hashes, copies)


def fractions(hashes: NDArray[np.uint64]) -> NDArray[Any]:
    """Numbers that are spread evenly from 0 up to 1."""
    return (hashes >> np.uint64(11)) / 2.0**53


def recur_by_chance(columns: Sequence[Cells]) -> bool:
    """Whether the columns have so few values that separate cases often agree in all of them, as in a short survey."""
    rows = len(columns[0].numbers)
    twins = float(rows)
    for cells in columns:
        twins *= float(np.square(cells.counts / rows).sum())
        if twins < MOST_CHANCE_TWINS:
            return False
    return True


def _mixed(hashes: NDArray[Any], bits: Any) -> NDArray[np.uint64]:
    """Two rounds, so that every bit of a cell reaches the high bits, which decide the row's part."""
    mixed = hashes ^ bits
    for _ in range(2):
        mixed ^= mixed >> np.uint64(32)
        mixed *= np.uint64(0x9E3779B97F4A7C15)
    return np.asarray(mixed)
