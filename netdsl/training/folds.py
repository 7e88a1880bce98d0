"""The pieces of the data that cross-validation holds out in turn."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from netdsl.data import Examples
from netdsl.data.splitting.order import shuffled_ranks
from netdsl.training.task import Task

PIECES = 6  # or more, for more folds. A sixth is about what the usual split gives to validation


class Folds:
    """`examples` are the training and validation parts together. The validation part is the first piece."""

    def __init__(self, task: Task) -> None:
        self.count, examples = task.options["cross_validate"], task.examples
        if examples is None or examples.targets is None or not len(examples) or task.has_python_loss:
            raise task.fault("`cross_validate` needs examples with targets, and a formula as the loss", "leave it out")
        if "tolerance" in task.options:
            remedy = "leave one out: `tolerance` asks for a close fit, and `cross_validate` for one that generalises"
            raise task.fault("`cross_validate` does not go with `tolerance`", remedy)
        cards, given = _cards(task, examples), int(task.is_validated)
        size = int(cards.max()) + 1
        if self.count > (most := _most(size, given)):
            remedy = f"give `cross_validate={most}` or less" if most else "leave it out, or give more of them"
            kinds = "rows or groups" if examples.lengths is None else "sequences, which are held out whole,"
            raise task.fault(f"there are too few {kinds} for `cross_validate={self.count}`", remedy)
        pieces = min(max(self.count, PIECES) - given, size)
        # From the bottom of the deck, since its top has the first row of each class, however rare.
        self.pieces = given + (size - 1 - cards) * pieces // size
        if given and task.validation:
            examples, self.pieces = examples + task.validation, np.pad(self.pieces, (0, len(task.validation)))
        self.examples, self.sizes = examples, np.bincount(self.pieces)[: self.count]

    def held_out(self, fold: int | None) -> NDArray[np.bool_]:
        return np.zeros(len(self.pieces), bool) if fold is None else np.asarray(self.pieces == fold)


def most_folds(task: Task, examples: Examples) -> int:
    return _most(int(_cards(task, examples).max()) + 1, int(task.is_validated))


def _most(cards: int, given: int) -> int:
    """Each fold must leave some of the training part to train on."""
    return given + (cards if cards > 1 else 0)


def _cards(task: Task, examples: Examples) -> NDArray[Any]:
    """Each example's place in a deck, from 0 and with no gaps. A table's own deck knows its groups and its order."""
    if examples.ranks is not None:
        firsts = slice(None) if examples.lengths is None else examples.lengths.cumsum() - examples.lengths
        return np.unique(examples.ranks[firsts], return_inverse=True)[1]
    targets, classes = examples.targets, None
    if targets is not None and examples.lengths is None and np.isin(targets, (0, 1)).all():
        classes = np.where(targets.any(axis=1), targets.argmax(axis=1) + 1, 0)
    return shuffled_ranks(len(examples), classes, np.random.default_rng(task.machine.seed))
