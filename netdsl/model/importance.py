"""Which inputs a model relies on: how much worse it does when each column is shuffled (Breiman 2001)."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from netdsl.data.examples import Examples
from netdsl.errors import DataError
from netdsl.model.scoring import before_learning, training_loss
from netdsl.model.state import ModelState

MOST_ROWS = 2000  # more would take longer without changing the picture


@dataclass(frozen=True, eq=False)
class Importance:
    metric: str
    names: list[str]  # of the input columns, the most important first
    means: NDArray[Any]  # how far the metric rises when that column is shuffled
    deviations: NDArray[Any]  # of that rise, from one shuffle to another


def permutation_importance(state: ModelState, examples: Examples, repeats: int = 5) -> Importance:
    """Give it held-out examples. The units of one column, such as a category's, are shuffled together."""
    if examples.targets is None:
        raise DataError("importance needs targets, and the data has none", help="give data that has the targets too")
    machine, encoding, loss = state.machine, state.encoding, training_loss(state)
    random = np.random.default_rng(state.seed)
    columns: dict[str, list[int]] = {}
    for coding in encoding.inputs:
        units = encoding.units(coding)
        columns.setdefault(coding.name, []).extend(range(units.start, units.stop))
    with before_learning(state, examples):
        sample = _sample(examples, random)
        given, shuffled = sample.inputs, replace(sample, inputs=sample.inputs.copy())
        losses = np.empty((len(columns), repeats))
        for found, chosen in zip(losses, columns.values(), strict=True):
            for repeat in range(repeats):
                shuffled.inputs[:, chosen] = random.permutation(given[:, chosen])
                found[repeat] = machine.loss(shuffled, loss)
            shuffled.inputs[:, chosen] = given[:, chosen]
        rises = losses - machine.loss(sample, loss)
    order, names = np.argsort(-rises.mean(axis=1), kind="stable"), list(columns)
    return Importance("loss", [names[place] for place in order], rises.mean(axis=1)[order], rises.std(axis=1)[order])


def _sample(examples: Examples, random: np.random.Generator) -> Examples:
    """About `MOST_ROWS` rows, in whole sequences."""
    count = -(-len(examples) * MOST_ROWS // len(examples.inputs))
    return examples.where(random.permutation(len(examples)) < count)
