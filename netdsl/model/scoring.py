"""A model's scores on some examples, on the parts of its table, and on new data."""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray

from netdsl import data
from netdsl.data.examples import Examples
from netdsl.data.text import TextCoding
from netdsl.errors import DataError
from netdsl.model import backtest, given, intervals, screening, text, unsupervised
from netdsl.model.record import PYTHON_LOSS
from netdsl.model.state import ModelState

Scores = dict[str, Any]


def score(state: ModelState, examples: Examples) -> Scores:
    """Empty if the examples have no targets and the network needs them."""
    with before_learning(state, examples):
        untaught = unsupervised.scores(state, examples)
        if examples.targets is None:
            return untaught
        outputs, coding = state.machine.predict(examples), TextCoding.of(state.structure)
        scores = (coding.scores if coding else partial(data.scores, state.encoding))(outputs, examples.as_given())
        return {"loss": state.machine.loss(examples, training_loss(state))} | untaught | scores if scores else {}


def score_parts(state: ModelState, parts: Mapping[str, Examples | None]) -> dict[str, Scores]:
    return {name: scores for name, part in parts.items() if part is not None and (scores := score(state, part))}


def record_results(state: ModelState) -> None:
    """After training: keep the scores of each part, and the errors that intervals are made from."""
    state.record.scores, state.record.calibration = score_parts(state, state.parts), intervals.calibration(state)
    if forecasts := backtest.run(state):
        state.record.scores["test"]["forecasts"] = backtest.scores(state, forecasts)
        state.record.calibration["forecasts"] = intervals.by_horizon(forecasts.forecasts - forecasts.truth)


def evaluate(state: ModelState, X: Any, Y: Any, warmup: int = 0) -> Scores:
    if not isinstance(warmup, Integral) or warmup < 0:
        raise DataError(f"`warmup` cannot be `{warmup}`", help="give a whole number of steps, 0 or more")
    if warmup and data.is_table(X):
        raise DataError("a table is scored with the `warmup` that the model was trained with", help="leave it out")
    if data.is_table(X) and (coding := TextCoding.of(state.structure)):
        parts = score_parts(state, text.examples(state, coding, X))
        return parts.pop("all") | ({"parts": parts} if parts else {})
    if Y is None and (examples := unsupervised.unlabelled(state, X)) is not None:
        return score(state, data.after_warmup(examples, warmup))
    if data.is_table(X):
        X, Y = _with_targets(state, X, Y), None
        screening.screen(state, X)
    if not (scores := score(state, data.after_warmup(labelled(state, X, Y), warmup))):
        raise DataError("no row has a target, so there is nothing to score", help="fill in the targets")
    with warnings.catch_warnings(action="ignore"):  # they were all given for the whole table
        parts = score_parts(state, parts_of(state, X)) if data.is_table(X) else {}
    return scores | ({"parts": parts} if parts else {})


def parts_of(state: ModelState, table: data.Table) -> dict[str, Examples]:
    """A table that the encoding has read, in the parts of the model's split. Empty unless it was trained on that."""
    if not screening.was_trained_on(state, table):
        return {}
    encoding, parts = state.encoding, {}
    split = table.split if table.split and not encoding.split else data.rows_by_part(encoding, table)
    for name, rows in split._asdict().items():
        if len(rows) and encoding.is_series:  # every step is run, since later ones depend on it
            steps, lengths = encoding.timeline(table).steps(table)
            parts[name] = encoding.examples(table, steps, lengths, state.precision, True, ~np.isin(steps, rows))
        elif len(rows):
            parts[name] = encoding.examples(table, rows, None, state.precision, True)
    return parts


def gradient(state: ModelState, X: Any, Y: Any, loss: str | None) -> tuple[float, NDArray[Any]]:
    return state.machine.gradient(labelled(state, X, Y), _parsed_loss(state, loss))


def labelled(state: ModelState, X: Any, Y: Any) -> Examples:
    """A table or some arrays as examples with targets."""
    if data.is_table(X):
        return state.encoding.encode_read(_with_targets(state, X, Y), state.precision, targets=True)[0]
    if Y is None:
        raise DataError("arrays need their targets", help="give `Y` too")
    return state.examples(X, Y)[0]


def _with_targets(state: ModelState, X: Any, Y: Any) -> data.Table:
    table = X if Y is None else given.joined(X, Y, [coding.name for coding in state.encoding.targets])[0]
    return state.encoding.read(table, targets=True)


@contextmanager
def before_learning(state: ModelState, examples: Examples) -> Iterator[None]:
    """Held-out rows that the model went on to learn are judged with the weights that it had before."""
    if examples.unseen_by is None:
        yield
        return
    parameters = state.machine.parameters
    current, parameters[:] = parameters.copy(), examples.unseen_by
    try:
        yield
    finally:
        parameters[:] = current


def training_loss(state: ModelState) -> Any:
    """The loss that the model was last trained by, or None for the network's own."""
    stated = state.record.histories[-1].options.get("loss") if state.record.histories else None
    return _parsed_loss(state, None if stated == PYTHON_LOSS else stated)


def _parsed_loss(state: ModelState, stated: Any) -> Any:
    return state.structure.training(loss=stated).options.get("loss")
