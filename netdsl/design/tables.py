"""The spec for a table: embedded numbers, and an ensemble of networks with two hidden layers."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from netdsl.data.encoding.coding import Coding
from netdsl.design.survey import Survey, columns
from netdsl.training.folds import FOLDS
from netdsl.wording import counted

BINS, MOST_BINS = 64, 2000  # the most for each number, and for all together
LIMIT = 3  # deviations: where `soft_clip` flattens out
SAMPLE = 20_000  # rows: enough to place the bins
MANY_ROWS = 5000  # from here on, the validation rows would add too little to pay for a last run that learns them


def spec(survey: Survey) -> tuple[str, list[str]]:
    """The text, and what was chosen."""
    rows, inputs = len(survey.split.train), survey.encoding.inputs
    categories = [coding for coding in inputs if coding.coding not in ("number", "date")]
    numbers = [coding for coding in inputs if coding not in categories]
    units = sum(coding.size for coding in numbers)
    is_small = rows < MANY_ROWS
    members, width, bins, dropout = survey.settings(
        members=4,
        width=64 if is_small else 96,
        bins=min(math.isqrt(rows) // 2, BINS, MOST_BINS // max(units, 1)),
        dropout=0 if is_small else 0.1,
    )

    lines, sources = [], []
    if numbers:
        lines += [f"input numbers[{units if categories else '_'}]", f"hidden clipped = soft_clip(numbers, {LIMIT})"]
        sources.append("clipped")
    if numbers and bins > 1:
        starts, widths = _bins(survey, numbers, bins)
        embedding = f"embedding(clipped, 8, {bins}, {starts}, {widths}, rate=3)"
        lines.append(f"hidden embedded = {embedding}: dropout={0.3 if is_small else 0.1}")
        sources.append("embedded")
    if any(len(survey.known(coding.name)) < rows for coding in numbers if coding.coding == "number"):
        # A missing cell takes the mean, which is scaled to 0. A flag that training never raises keeps no weight.
        lines += ["hidden missing = abs(numbers) < 1e-6", "missing -> first: init=0"]
    if categories:
        lines.append("input categories[_]" + f": {columns(coding.name for coding in categories)}" * bool(numbers))
        sources.append("categories")
    activation = survey.activation.replace("softmax", "softmax(axis=-1)")
    lines += [
        f"hidden first[{members}, {width}]: relu, dropout={dropout}",
        f"hidden second = members(first, {width}): dropout={dropout}",
        f"output y = ensemble(second, {survey.outputs}, {activation})"
        + ": loss=cross_entropy" * (activation == "sigmoid"),
        f"{{{', '.join(sources)}}} -> first",
        _training(survey, rows),
    ]
    embedded = f", on an embedding of each number over {bins} bins" * ("embedded" in sources)
    note = f"`auto` chose {counted(members, 'network')} of two layers of {width} units{embedded}."
    return "\n".join(lines), [note]


def _bins(survey: Survey, numbers: list[Coding], bins: int) -> tuple[Any, Any]:
    """The starts and the widths of bins that hold about as many training rows each, for every unit."""
    rows = survey.split.train[:: len(survey.split.train) // SAMPLE + 1]
    edges = []
    for coding in numbers:
        coding.encode(survey.table, rows, units := np.empty((len(rows), coding.size)))
        edges += [_edges(unit / np.sqrt(1 + (unit / LIMIT) ** 2), bins) for unit in units.T]
    starts = np.round(edges, 4)
    return starts[:, :-1].tolist(), np.maximum(np.diff(starts), 1e-3).round(4).tolist()


def _edges(values: NDArray[Any], bins: int) -> NDArray[Any]:
    """Where many rows share a value, the bins that would be empty are spent on the rest."""
    distinct = np.unique(np.quantile(values, np.linspace(0, 1, bins + 1)))
    if len(distinct) == 1:
        return np.asarray(distinct[0] + np.arange(bins + 1.0))
    return np.asarray(np.interp(np.linspace(0, len(distinct) - 1, bins + 1), np.arange(len(distinct)), distinct))


def _training(survey: Survey, rows: int) -> str:
    """Held-out rows say when to stop. The fewer the rows, the more folds there is time for."""
    groups = len(np.unique(survey.tabular.splitter.placed.ranks_of(survey.split.train)))
    folds = min(max(2000 // rows, 1), FOLDS, groups - 1) if rows < MANY_ROWS or not len(survey.split.validation) else 0
    epochs = int(np.clip(1e6 // rows, 10, 200))
    largest = 32 if rows < MANY_ROWS else np.clip(rows // 128, 64, 512)
    batch = math.ceil(rows / math.ceil(rows / largest))  # leaves no tiny last batch
    average = np.clip(1 - 14 / epochs, 0, 0.85)
    options = f"train adam: epochs={epochs}, batch={batch}, average={average:.2g}, random_biases"
    if folds:  # the last run has more rows, and does better for going on past the folds' lowest loss
        return f"{options}, rate=0.003, patience=15, cross_validate={folds}, last_run=1.5"
    return f"{options}, rate=decay(0.006, 0.0006), patience=20, weight_decay={0.3 / rows:.2g}"
