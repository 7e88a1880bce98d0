"""The folds of the data that cross-validation holds out in turn."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from netdsl.data import Examples
from netdsl.data.splitting.order import shuffled_ranks
from netdsl.training.task import Task

FOLDS = 6  # the data is cut into at least so many, even if fewer are used: a sixth is about a usual validation part


class Folds:
    """`examples` are the training and validation parts together, and `fold_of` gives each one's fold.

    The validation part, if there is one, is fold 0. Only the first `count` folds are ever held out.
    """

    def __init__(self, task: Task) -> None:
        self.count, examples = task.options["cross_validate"], task.examples
        if examples is None or examples.targets is None or not len(examples) or task.has_python_loss:
            raise task.fault("`cross_validate` needs examples with targets, and a formula as the loss", "leave it out")
        if "tolerance" in task.options:
            remedy = "leave one out: `tolerance` asks for a close fit, and `cross_validate` for one that generalises"
            raise task.fault("`cross_validate` does not go with `tolerance`", remedy)
        ranks, given = _ranks(task, examples), int(task.is_validated)
        size = int(ranks.max()) + 1
        if self.count > (most := _most(size, given)):
            remedy = f"give `cross_validate={most}` or less" if most else "leave it out, or give more of them"
            kinds = "rows or groups" if examples.lengths is None else "sequences, which are held out whole,"
            raise task.fault(f"there are too few {kinds} for `cross_validate={self.count}`", remedy)
        cuts = min(max(self.count, FOLDS) - given, size)
        # The first folds take the last ranks, since the first ranks hold a row of each class, however rare.
        self.fold_of = given + (size - 1 - ranks) * cuts // size
        if given and task.validation:
            examples, self.fold_of = examples + task.validation, np.pad(self.fold_of, (0, len(task.validation)))
        self.examples, self.sizes = examples, np.bincount(self.fold_of)[: self.count]

    def held_out(self, fold: int | None) -> NDArray[np.bool_]:
        return np.zeros(len(self.fold_of), bool) if fold is None else np.asarray(self.fold_of == fold)


def most_folds(task: Task, examples: Examples) -> int:
    return _most(int(_ranks(task, examples).max()) + 1, int(task.is_validated))


def _most(groups: int, given: int) -> int:
    """Each fold must leave some of the training part to train on."""
    return given + (groups if groups > 1 else 0)


def _ranks(task: Task, examples: Examples) -> NDArray[Any]:
    """Each example's place in a shuffled order, from 0 and with no gaps. The rows of a table's group share one."""
    if examples.ranks is not None:
        firsts = slice(None) if examples.lengths is None else examples.lengths.cumsum() - examples.lengths
        return np.unique(examples.ranks[firsts], return_inverse=True)[1]
    targets, classes = examples.targets, None
    if targets is not None and examples.lengths is None and np.isin(targets, (0, 1)).all():
        classes = np.where(targets.any(axis=1), targets.argmax(axis=1) + 1, 0)
    return shuffled_ranks(len(examples), classes, np.random.default_rng(task.machine.seed))
