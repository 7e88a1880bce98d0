"""Scores laid out for a person."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Any

from netdsl.cli import terminal
from netdsl.syntax.metrics import METRICS

Scores = Mapping[str, Any]
WIDEST_MATRIX = 26  # classes
DETAILS = ("balanced_accuracy", "auc")  # shown by `eval`, and left out of summaries


def score_table(scores: Mapping[str, Scores], omit: Collection[str] = DETAILS) -> str:
    """A row for each part or target, with the baseline's score at its end."""
    metrics = [name for name in METRICS if name not in omit and any(name in each for each in scores.values())]
    baselines = dict.fromkeys(key for each in scores.values() for key in _baselines(each))
    rows = [[label, *map(each.get, metrics), *map(_baselines(each).get, baselines)] for label, each in scores.items()]
    return terminal.table([["", *metrics, *baselines], *rows])


def forecast_table(rows: list[Scores]) -> str:
    """The test part's errors by how far ahead they are, beside those of the naive forecasts."""
    names = list(dict.fromkeys(name for row in rows for name in row))
    header = [f"rmse of {name}" if name in ("last value", "seasonal naive") else name for name in names]
    return terminal.table([["test forecasts", *header[1:]], *([row.get(name) for name in names] for row in rows)])


def _baselines(scores: Scores) -> dict[str, float]:
    baseline = scores.get("baseline", {})
    # With both metrics, the name is that of the accuracy's baseline.
    names = {"accuracy": baseline.get("name"), "rmse": baseline.get("name", "").replace("majority class", "mean")}
    return {f"{metric} of {name}": baseline[metric] for metric, name in names.items() if metric in baseline}


def confusion_table(confusion: Scores) -> str:
    """Rows are the actual classes. Past a width that can be read, only precision and recall are shown."""
    labels = [str(label) for label in confusion["labels"]]
    shown = len(labels) if len(labels) <= WIDEST_MATRIX else 0
    header = ["actual \\ predicted" if shown else "class", *labels[:shown], "examples", "precision", "recall"]
    columns = labels, confusion["counts"], confusion["precision"], confusion["recall"]
    rows = [
        [label, *counts[:shown], sum(counts), *(float("nan") if share is None else share for share in shares)]
        for label, counts, *shares in zip(*columns, strict=True)
    ]
    return terminal.table([header, *rows])
