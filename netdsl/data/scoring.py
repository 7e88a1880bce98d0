"""How good the outputs are, in the user's units and beside a baseline that takes no learning."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from netdsl.data.encoding.coding import ABSTENTIONS, Coding, voted
from netdsl.data.encoding.encoder import Encoding
from netdsl.data.encoding.interface import is_one_hot
from netdsl.data.examples import Examples

Scores = dict[str, Any]
UNSEEN = "(unseen)"
_MOST_CLASSES = 1000  # in a confusion matrix


def scores(encoding: Encoding, outputs: NDArray[Any], examples: Examples) -> Scores:
    """Scores of classes are means over the class targets, and the errors are pooled over the numeric ones."""
    found = _step_scores(encoding, outputs, examples)
    if "accuracy" in found and (last := _verdict_rows(examples)) is not None:
        assert examples.targets is not None
        verdicts = _step_scores(encoding, outputs[last], Examples(examples.inputs[last], examples.targets[last]))
        found["sequence_accuracy"] = verdicts["accuracy"]
    return found


def _verdict_rows(examples: Examples) -> NDArray[np.intp] | None:
    """Each sequence's last step with a target, if there are several sequences and each keeps one target throughout."""
    if examples.lengths is None or examples.targets is None or len(examples) < 2:
        return None
    rows = np.flatnonzero(examples.has_target)
    goes_on = np.diff(np.searchsorted(np.cumsum(examples.lengths), rows, side="right")) == 0
    steady = np.array_equal(examples.targets[rows[:-1][goes_on]], examples.targets[rows[1:][goes_on]], equal_nan=True)
    return rows[np.append(~goes_on, True)] if steady else None


def _step_scores(encoding: Encoding, outputs: NDArray[Any], examples: Examples) -> Scores:
    targets = examples.targets
    if targets is None or not (count := int(examples.has_target.sum())):
        return {}
    layer, *others = encoding.interface.outputs
    labels = range(layer.units // layer.positions)
    if layer.positions > 1 and not others and (by_position := position_scores(outputs, targets, labels)):
        return {"examples": count} | by_position
    if not encoding.states("target"):
        pooled = _errors(outputs.astype(float), targets.astype(float))
        return {"examples": count} | _merged(pooled, _unit_accuracy(encoding, outputs, targets))

    each: dict[str, Scores] = {}
    numeric: list[tuple[NDArray[Any], ...]] = []
    for coding in encoding.targets:
        units = encoding.units(coding)
        if np.isnan(targets[:, units]).all():
            continue
        previous = None if examples.previous is None else examples.previous[:, units]
        if coding.is_classes:
            each[coding.name] = _class_scores(encoding, coding, outputs[:, units], targets[:, units], previous)
            continue
        actual = coding.values(targets[:, units])[:, None]
        guess = np.full_like(actual, np.nanmean(actual) if coding.fill is None else coding.fill)
        if previous is not None:
            guess = np.where(np.isnan(previous[:, :1]), guess, coding.values(previous)[:, None])
        predicted = coding.values(outputs[:, units])[:, None]
        numeric.append((predicted, actual, guess))
        each[coding.name] = _errors(predicted, actual, guess, "mean" if previous is None else "last value")

    classes = [one for one in each.values() if "accuracy" in one]
    total = classes[0] if len(classes) == 1 else {}
    if len(classes) > 1:
        baseline = classes[0]["baseline"] | {"accuracy": _mean([one["baseline"]["accuracy"] for one in classes])}
        shared = [name for name in ("accuracy", "balanced_accuracy", "auc") if all(name in one for one in classes)]
        total = {name: _mean([one[name] for one in classes]) for name in shared} | {"baseline": baseline}
    elif all(c.coding == "number" and (c.centre, c.scale) == (0, 1) for c in encoding.targets):
        total = _unit_accuracy(encoding, outputs, targets)
    if numeric:
        predicted, actual, guess = map(np.hstack, zip(*numeric, strict=True))
        total = _merged(_errors(predicted, actual, guess, "mean" if examples.previous is None else "last value"), total)
    return {"examples": count} | total | ({"targets": each} if len(each) > 1 else {})


def position_scores(outputs: NDArray[Any], targets: NDArray[Any], labels: Sequence[Any]) -> Scores:
    """Each position of each row counts as one answer. Empty if the targets are not classes."""
    outputs, targets = outputs.reshape(-1, len(labels)), targets.reshape(-1, len(labels))
    actual = targets.argmax(axis=1)
    peaks = targets[np.arange(len(targets)), actual]
    if not (peaks[known := ~np.isnan(peaks)] > 0.5).all():
        return {}
    actual = actual[known]
    baseline = {"name": "majority class", "accuracy": int(np.bincount(actual).max()) / len(actual)}
    return _classified(outputs.argmax(axis=1)[known], actual, labels) | {"baseline": baseline}


def _mean(values: Any) -> float:
    return float(np.mean(values))


def _merged(errors: Scores, classes: Scores) -> Scores:
    return errors | classes | {"baseline": errors["baseline"] | classes.get("baseline", {})}


def _errors(
    predicted: NDArray[Any], actual: NDArray[Any], guess: NDArray[Any] | None = None, name: str = "mean"
) -> Scores:
    known = ~np.isnan(actual)
    means = np.where(known, actual, 0).sum(axis=0) / np.maximum(known.sum(axis=0), 1)
    with np.errstate(over="ignore", invalid="ignore"):
        errors = (predicted - actual)[known]
        square, spread = _mean(errors**2), _mean((actual - means)[known] ** 2)
        plain = spread if guess is None else _mean((actual - guess)[known] ** 2)
    varies = (np.fmax.reduce(actual) > np.fmin.reduce(actual)).any() and spread > 0
    return {
        "rmse": square**0.5,
        "mae": _mean(abs(errors)),
        "r2": 1 - square / spread if varies else None,
        "baseline": {"name": name, "rmse": plain**0.5},
    }


def _class_scores(
    encoding: Encoding, coding: Coding, outputs: NDArray[Any], targets: NDArray[Any], previous: NDArray[Any] | None
) -> Scores:
    labels = coding.labels.tolist() + encoding.abstentions(coding)

    def places(units: NDArray[Any]) -> NDArray[Any]:
        """A class that training never met has no unit at its level, and comes after the rest."""
        found, (low, high) = coding.places(units), coding.levels
        if coding.coding == "flag":
            seen = abs(units[:, 0] - (low + high) / 2) > (high - low) / 4
        else:
            seen = units[np.arange(len(units)), found] > (low + high) / 2
        return np.where(seen, found, len(labels))

    known = ~np.isnan(targets[:, 0])
    actual = places(targets[known])
    usual = coding.categories.index(coding.fill) if coding.fill in coding.categories else np.bincount(actual).argmax()
    baseline = {"name": "majority class", "accuracy": _mean(actual == usual)}
    if previous is not None:
        last = np.where(np.isnan(previous[known, 0]), usual, places(previous[known]))
        baseline = {"name": "last value", "accuracy": _mean(actual == last)}
    labels += [UNSEEN] if actual.max() == len(labels) else []
    found = _classified(encoding.places(coding, outputs[known]), actual, labels)
    return found | _auc(coding.probabilities(outputs[known]), actual) | {"baseline": baseline}


def _auc(chances: NDArray[Any], actual: NDArray[Any]) -> Scores:
    """The area under the ROC curve of each class against the rest, averaged. A tie counts as half."""
    areas = []
    for label, column in enumerate(chances.T):
        if 0 < (members := actual == label).sum() < len(actual):
            own, others = np.sort(column[members]), np.sort(column[~members])
            beaten = others.searchsorted(own, "left") + others.searchsorted(own, "right")
            areas.append(_mean(beaten) / (2 * len(others)))
    return {"auc": _mean(areas)} if areas and not np.isnan(chances).any() else {}


def _classified(predicted: NDArray[Any], actual: NDArray[Any], labels: Sequence[Any]) -> Scores:
    sizes, hits = np.bincount(actual), np.bincount(actual, predicted == actual)
    result: Scores = {
        "accuracy": _mean(predicted == actual),
        "balanced_accuracy": _mean(hits[sizes > 0] / sizes[sizes > 0]),
    }
    if (size := len(labels)) <= _MOST_CLASSES:
        counts = np.bincount(actual * size + predicted, minlength=size * size).reshape(size, size)
        precision, recall = (
            [right / total if total else None for right, total in zip(counts.diagonal().tolist(), totals, strict=True)]
            for totals in (counts.sum(axis=0).tolist(), counts.sum(axis=1).tolist())
        )
        result["confusion"] = {
            "labels": list(labels),
            "counts": counts.tolist(),
            "precision": precision,
            "recall": recall,
        }
    return result


def two_levels(targets: NDArray[Any]) -> tuple[float, float] | None:
    """The off and on values of targets that are classes in all but name, such as 0 and 1, ±1 or 0.1 and 0.9."""
    low, high = np.fmin.reduce(targets, axis=None), np.fmax.reduce(targets, axis=None)
    if low == high:
        return (-1.0, 1.0) if low == -1 else (0.0, 1.0) if low in (0, 1) else None
    two = -1 <= low < 0.5 <= high <= 1 and ((targets == low) | (targets == high) | np.isnan(targets)).all()
    return (float(low), float(high)) if two else None


def _unit_accuracy(encoding: Encoding, outputs: NDArray[Any], targets: NDArray[Any]) -> Scores:
    """The largest output names the class where just one is meant to be on; otherwise every unit must be right."""
    if (levels := two_levels(targets)) is None:
        return {}
    rows = ~np.isnan(targets).all(axis=1)
    outputs, targets, middle = outputs[rows], targets[rows], sum(levels) / 2
    on = targets > middle
    if is_one_hot(on):
        actual = on.argmax(axis=1)
        if all(port.abstains for port in encoding.interface.outputs):
            result = _classified(voted(outputs), actual, [*range(on.shape[1]), *ABSTENTIONS])
        else:
            result = _classified(outputs.argmax(axis=1), actual, range(on.shape[1])) | _auc(outputs, actual)
    elif on.shape[1] == 1:
        actual = on[:, 0].astype(int)
        result = _classified((outputs[:, 0] >= middle).astype(int), actual, [float(f"{x:.6g}") for x in levels])
        result |= _auc(np.hstack([-outputs, outputs]), actual)
    else:
        actual = np.unique(np.packbits(on, axis=1), axis=0, return_inverse=True)[1].ravel()
        result = {"accuracy": _mean((((outputs >= middle) == on) | np.isnan(targets)).all(axis=1))}
    return result | {"baseline": {"name": "majority class", "accuracy": int(np.bincount(actual).max()) / len(actual)}}
