"""Running a `data` statement."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import DTypeLike

from netdsl.data.encoding.encoder import Encoding
from netdsl.data.examples import Examples
from netdsl.data.inline import fit_rows, from_rows
from netdsl.data.splitting.rule import with_validation_learnt
from netdsl.data.splitting.split import describe_split
from netdsl.data.tabular import Tabular
from netdsl.data.text import TextCoding, fitted_to_text, read_text
from netdsl.errors import DataError
from netdsl.graph.steps import Data
from netdsl.reading.table import Split, Table
from netdsl.wording import counted

if TYPE_CHECKING:
    from netdsl.graph import Network


@dataclass(frozen=True, eq=False)
class Prepared:
    network: Network  # sized, with its output activations chosen and its `column` statements
    encoding: Encoding
    train: Examples
    validation: Examples | None = None
    test: Examples | None = None
    choices: list[str] = field(default_factory=list)  # what was chosen for the user, as sentences
    files: list[Path] = field(default_factory=list)  # that were read
    split: Split | None = None
    table: Table | None = None  # whose rows `split` numbers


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
    if step.options.get("characters"):
        return _prepare_text(network, step, source_of(step, source), dtype)
    if "stride" in step.options:
        raise DataError("`stride` is for text", step.span, "add `characters`, or leave it out")
    if source is None and step.rows:
        network, choices = fit_rows(network, step)
        encoding = Encoding.of(network)
        return Prepared(network, encoding, from_rows(step.rows, encoding, dtype), choices=choices)
    tabular = Tabular(network, step, source_of(step, source), seed)
    splitter, is_given = tabular.splitter, split is not None
    stated = None if "split" in step.options else tabular.table.split
    split = split or stated or splitter.split()
    network = tabular.fitted(split)
    if not stated and network.columns:
        network.columns = splitter.rule.stored_in(network.columns)
        if is_given:  # a fold trains on the rule's validation rows
            network.columns = with_validation_learnt(network.columns)
    encoding = Encoding.of(network)
    train, validation, test = tabular.parts(encoding, split, dtype)
    assert train is not None
    choices = tabular.choices + (
        describe_split(split, "as given" if is_given else "as the file states")
        if is_given or stated
        else splitter.describe(split)
    )
    if isinstance(step.options.get("test"), str):
        choices.append(f"The test rows are those of `{step.options['test']}`.")
    choices = list(dict.fromkeys(choices))
    return Prepared(network, encoding, train, validation, test, choices, tabular.files, split, tabular.table)


def _prepare_text(network: Network, step: Data, source: Any, dtype: DTypeLike) -> Prepared:
    text = read_text(source)
    network = fitted_to_text(network, text, step.options, step.span)
    coding = TextCoding.of(network, step.span)
    assert coding is not None
    train, validation, test = coding.parts(text, dtype, step.options.get("stride"))
    assert train is not None
    choices = [f"The text has {len(text):,} characters, from an alphabet of {len(coding.alphabet)}."]
    if validation or test:
        shares = "{:.0%} for training, {:.0%} for validation, {:.0%} for test".format(*coding.shares)
        choices.append(f"Split the text in order: {shares}.")
    files = [] if source is text else [Path(source)]
    return Prepared(network, Encoding.of(network), train, validation, test, choices, files)


def rows_by_part(encoding: Encoding, source: Any) -> Split:
    """The rows of a table in each part of a model's own split. It can have learnt only those of the training part."""
    table = encoding.read(source, targets=encoding.states("target"))
    timeline, rule = encoding.timeline(table), encoding.split
    rows = timeline.steps(table)[0] if timeline.is_series else np.arange(len(table))
    if not timeline.is_series and encoding.states("target"):
        rows = np.flatnonzero(~np.all([table.columns[coding.name].is_missing for coding in encoding.targets], axis=0))
    if not (rule and rule.applies_to(table, timeline) and len(rows)):
        return Split(rows, rows[:0], rows[:0])
    return rule.split(rule.place(table, rows, timeline))


def folds(network: Network, step: Data | None, source: Any, count: int, seed: int = 0) -> list[Split]:
    """Splits for cross-validation, to pass to `prepare`. They share the test part that `prepare` would have made."""
    step = step or Data()
    tabular = Tabular(network, step, source_of(step, source), seed)
    stated = None if "split" in step.options else tabular.table.split
    splits = tabular.splitter.folds(count, (stated or tabular.splitter.split()).test)
    if count < 2 or not all(len(split.train) and len(split.validation) for split in splits):
        raise DataError(
            f"cannot make {counted(count, 'fold')} of these rows", step.span, "use at least 2, and at most one a row"
        )
    return splits


def source_of(step: Data, source: Any) -> Any:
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
