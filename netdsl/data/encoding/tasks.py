"""Whether a target is classes or a quantity."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from netdsl.data.encoding.interface import MOST_WHOLE_CLASSES, DataLayer, Interface
from netdsl.data.encoding.roles import Roles
from netdsl.reading.cells import Cells
from netdsl.reading.table import Table

_CLASS_WORDS = {"class", "label", "category", "type", "kind", "digit", "cluster", "group", "code", "id", "status"}
_QUANTITY_WORDS = {"count", "rating", "stars", "score", "price", "cost", "amount", "quantity", "total", "age"}
_SAMPLE, _MOST_INPUTS = 4000, 200  # the rows and columns that are enough to judge by
ORDER_EXPLAINS = 0.75  # the share of what the inputs say about a target that its order must explain, in a quantity


def class_targets(table: Table, interface: Interface, roles: Roles, task: str | None, inputs: list[str]) -> list[str]:
    """The targets that are classes rather than quantities."""
    found = []
    for layer in interface.outputs:
        names = roles.targets.get(layer.name, [])
        # Whole numbers are classes only if every number in the layer can be: one activation serves them all.
        whole = task is None and all(
            _numbers_classes(table, name, layer, len(names), inputs)
            for name in names
            if not table.columns[name].is_text and name not in roles.categorical + roles.binary
        )
        for name in names:
            stated = task == "classification" or name in roles.categorical
            if name not in roles.binary and (stated or task is None and (table.columns[name].is_text or whole)):
                found.append(name)
    return found


def _numbers_classes(table: Table, name: str, layer: DataLayer, columns: int, inputs: list[str]) -> bool:
    """Whether a column's numbers stand for classes: by the output layer, else by its name, else by its cells."""
    cells = table.columns[name]
    if not cells.is_whole:
        return False
    if layer.traits.is_distribution:
        return columns == 1  # several are already a column for each class
    if layer.units > columns:
        return True
    values, known = cells.distinct_count, cells.numbers[~cells.is_missing]
    if layer.is_unbounded or values > (2 if layer.units else MOST_WHOLE_CLASSES):
        return False
    last_word = "".join(re.findall(r"[A-Z]?[a-z]+|[A-Z]+", name)[-1:]).lower()
    if values <= 2 or last_word in _CLASS_WORDS:
        return True
    # In a short table even prices have few values, but unlike class numbers they lie far apart and seldom recur.
    if last_word in _QUANTITY_WORDS or values > len(known) / 2 and np.ptp(known) > MOST_WHOLE_CLASSES:
        return False
    # Any three classes lie near a line too often for their order to mean anything.
    return values == 3 or not _is_ordered(table, name, inputs)


def _is_ordered(table: Table, name: str, inputs: Sequence[str]) -> bool:
    """Whether the inputs change steadily from each of a target's values to the next, as for a count or a rating.

    It is an analysis of variance: how much of the inputs' variance between the values is a straight line in their rank.
    """
    rows = np.flatnonzero(~table.columns[name].is_missing)
    rows = rows[:: len(rows) // _SAMPLE + 1]
    labels, places = table.columns[name][rows].factors()
    # A forecast has the target among its inputs, but only as it was before.
    columns = [table.columns[each][rows - (each == name)] for each in inputs[:_MOST_INPUTS]]
    counts, ranks = np.bincount(places), places - places.mean()
    between = along = 0.0
    for feature in (feature for cells in columns for feature in _features(cells)):
        means = np.bincount(places, feature) / counts
        # By chance alone, each degree of freedom would take up about the variance within a value.
        chance = float(np.square(feature - means[places]).sum()) / max(len(rows) - len(labels), 1)
        if (spread := float(counts @ means**2)) > 3 * (len(labels) - 1) * chance:
            between += spread - (len(labels) - 1) * chance
            along += (feature @ ranks) ** 2 / (ranks @ ranks) - chance
    if _tails_off(counts):  # which is evidence in itself, so the inputs need only not gainsay it
        return bool(along >= ORDER_EXPLAINS / 3 * between or not between)
    return bool(along > ORDER_EXPLAINS * between > 0)


def _tails_off(counts: NDArray[Any]) -> bool:
    """Whether the frequencies have one peak and a thin tail, give or take chance, as counts and ratings do."""
    envelope = np.minimum(np.maximum.accumulate(counts), np.maximum.accumulate(counts[::-1])[::-1])
    return bool((envelope - counts <= 3 * np.sqrt(envelope)).all() and 4 * min(counts[0], counts[-1]) < counts.max())


def _features(cells: Cells) -> Iterator[NDArray[Any]]:
    """A column as numbers of mean 0 and deviation 1: itself, or an indicator of each of its commonest words."""
    columns = [cells.numbers]
    if cells.is_text:
        places = cells.factors()[1] + 1
        columns = [(places == place).astype(float) for place in np.bincount(places).argsort()[-MOST_WHOLE_CLASSES:]]
    for column in columns:
        known = abs(column) < 1e150
        if known.any() and (deviation := column[known].std()):
            yield np.where(known, column - column[known].mean(), 0) / deviation
