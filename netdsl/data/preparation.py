"""Running a `data` statement."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import DTypeLike

from netdsl.data.encoding.choices import describe_split
from netdsl.data.encoding.encoder import Encoding
from netdsl.data.examples import Examples
from netdsl.data.inline import fit_rows, from_rows
from netdsl.data.reading.table import Split, counted
from netdsl.data.splitting.learnt import JOINED, as_learnt, has_learnt
from netdsl.data.tabular import Tabular
from netdsl.errors import DataError, warn
from netdsl.graph.steps import Data

if TYPE_CHECKING:
    from netdsl.graph import Network


@dataclass(frozen=True, eq=False)
class Prepared:
    network: Network  # sized, with its output activations settled and its `column` statements
    encoding: Encoding
    train: Examples
    validation: Examples | None = None
    test: Examples | None = None
    choices: list[str] = field(default_factory=list)  # what was chosen for the user, as sentences
    files: list[Path] = field(default_factory=list)  # that were read
    split: Split | None = None
    is_sample: bool = False  # whether the aim is to do well on other rows, and not to learn these by heart


def prepare(
    network: Network,
    step: Data | None = None,
    source: Any = None,
    seed: int = 0,
    dtype: DTypeLike = "float32",
    split: Split | None = None,
) -> Prepared:
    """`source` takes the place of the statement's file or rows, and `split` that of its split."""
    step = step or Data()
    if source is None and step.rows:
        network, choices = fit_rows(network, step)
        encoding = Encoding.of(network)
        return Prepared(network, encoding, from_rows(step.rows, encoding, dtype), choices=choices)
    tabular = Tabular(network, step, _source(step, source), seed)
    split, how = tabular.split() if split is None else (split, "as given")
    network = tabular.fitted(split.train, at_random=how.startswith("at random") or how == "as given")
    encoding = Encoding.of(network)
    train, validation, test = tabular.parts(encoding, split, dtype)
    assert train is not None
    choices = tabular.choices + describe_split(split, how, step.options.get("test"))
    is_sample = bool(validation or test or tabular.options.get("is_sample"))
    if has_learnt(network, test):
        warn("the model has learnt rows that are now in the test part, so the test score flatters it")
    parts = as_learnt(network, {"train": train, "validation": validation, "test": test})
    choices = list(dict.fromkeys(choices)) + [JOINED] * (parts["validation"] is not validation)
    return Prepared(network, encoding, **parts, choices=choices, files=tabular.files, split=split, is_sample=is_sample)


def folds(network: Network, step: Data | None, source: Any, count: int, seed: int = 0) -> list[Split]:
    """Splits for cross-validation, to pass to `prepare`. They share the test part that `prepare` would have made."""
    step = step or Data()
    tabular = Tabular(network, step, _source(step, source), seed)
    stated = None if "split" in step.options else tabular.table.split
    if stated:  # the file's own test part stays the test part
        tabular.rows = np.setdiff1d(tabular.rows, stated.test)
    deck, shares = tabular.deck[0], (1, 0, 0) if stated else tabular.shares()
    splits = deck.folds(count, shares[2] / sum(shares), forward=tabular.in_time and not deck.grouped)
    splits = [split._replace(test=stated.test) for split in splits] if stated else splits
    if count < 2 or not all(len(split.train) and len(split.validation) for split in splits):
        raise DataError(
            f"cannot make {counted(count, 'fold')} of these rows", step.span, "use at least 2, and at most one a row"
        )
    return splits


def _source(step: Data, source: Any) -> Any:
    if source is not None:
        return source
    if step.path is not None:
        if step.options.get("rows"):
            raise DataError("`rows` is for data that is all computed", step.span, "leave it out: the file has its own")
        return step.locate(step.path)
    if not (step.computed and step.options.get("rows")):
        remedy = "say how many with `rows=`" if step.computed else "give a file, or rows in a `data { … }` statement"
        raise DataError("there are no rows to learn from", step.span, remedy)
    return None
