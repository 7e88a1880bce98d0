"""Sharing rows out between training, validation and test."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from netdsl.data.reading.table import Split

SHARES = (0.7, 0.15, 0.15)


@dataclass(frozen=True)
class Deck:
    """Rows in the order in which they are dealt. A card is a row, or a group of rows that must stay together."""

    rows: NDArray[Any]
    cards: NDArray[Any]  # for each of those rows, its card's place in the deck
    size: int

    @classmethod
    def of(
        cls,
        rows: NDArray[Any],
        groups: NDArray[Any] | None,
        classes: NDArray[Any] | None,
        random: np.random.Generator | None,
    ) -> Deck:
        """In file order with no `random`. Otherwise shuffled, with each class spread evenly from top to bottom."""
        cards = np.arange(len(rows)) if groups is None else np.unique(groups[rows], return_inverse=True)[1]
        size = int(cards.max()) + 1
        if random is None:
            return cls(rows, cards, size)
        order = random.permutation(size)
        if classes is not None:
            kinds, known = np.zeros(size, np.min_scalar_type(classes.max() + 1)), classes[rows] >= 0
            kinds[cards[known]] = classes[rows][known] + 1  # a group has the class of its last row
            order = order[kinds[order].argsort(kind="stable")]
            counts = np.bincount(kinds)
            ranks = np.arange(size) - np.repeat(counts.cumsum() - counts, counts)
            # The first of each class goes on top, so that training meets every class.
            depths = np.where(ranks == 0, 0, (ranks + 0.5) / np.repeat(counts, counts))
            order = order[depths.argsort(kind="stable")]
        places = np.empty(size, int)
        places[order] = np.arange(size)
        return cls(rows, places[cards], size)

    def places(self, rows: NDArray[Any]) -> NDArray[Any]:
        """Of those rows' cards."""
        by_row = np.zeros(max(self.rows.max(), rows.max()) + 1, np.int32)
        by_row[self.rows] = self.cards
        return np.asarray(by_row[rows])

    def cut(self, shares: Sequence[float]) -> Split:
        """Each part with a share gets a card, as long as training keeps one."""
        counts, left = [], self.size
        for share in shares[:0:-1]:
            counts.append(min(max(round(self.size * share / sum(shares)), share > 0), left - 1))
            left -= counts[-1]
        parts = (self.cards >= left).astype(np.int8) + (self.cards >= self.size - counts[0])
        return Split(*(self.rows[parts == part] for part in range(3)))

    def folds(self, count: int, test_share: float, forward: bool) -> list[Split]:
        """Each piece of what the test share leaves serves once for validation, and the others train.

        Going `forward`, as a time series must, only the earlier pieces train, so there is one more piece.
        """
        held = self.cut((1 - test_share, 0, test_share))
        rows, cards = held.train, self.places(held.train)
        pieces = cards * (count + forward) // (cards.max() + 1) - forward
        return [
            Split(rows[pieces < index if forward else pieces != index], rows[pieces == index], held.test)
            for index in range(min(count, self.size + 1))
        ]

    @property
    def grouped(self) -> bool:
        return self.size < len(self.rows)
