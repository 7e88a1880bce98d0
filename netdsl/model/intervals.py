"""Prediction intervals, and sets of classes, by split conformal prediction (Lei et al. 2018; Sadinle et al. 2019).

The errors on n held-out rows are kept. A new row like them has an error no larger than the ⌈(n + 1) × level⌉th
smallest with a chance of at least `level`, whatever the model and the distribution.
"""

from __future__ import annotations

import math
import zlib
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from netdsl.data.encoding.coding import Coding
from netdsl.data.text import TextCoding
from netdsl.errors import DataError
from netdsl.model.state import ModelState
from netdsl.reading.cells import show
from netdsl.wording import counted

Array = NDArray[Any]
FORECAST_LEVEL = 0.9
MOST_KEPT = 2000  # errors for each target: enough for a level of 0.999


def calibration(state: ModelState) -> dict[str, Any]:
    """What the record keeps: each target's errors on the test part, or else on a validation part that is unlearned."""
    held_out = state.parts.get("test") or state.parts.get("validation")
    held_out = held_out and held_out.as_given()
    if held_out is None or held_out.targets is None or held_out.unseen_by is not None:
        return {}
    if TextCoding.of(state.structure):  # its outputs are no table's columns, so they have no intervals
        return {}
    encoding, outputs, errors = state.encoding, state.machine.predict(held_out), []
    for coding in encoding.targets:
        units = encoding.units(coding)
        known = np.flatnonzero(~np.isnan(held_out.targets[:, units.start]))
        rows = np.random.default_rng(0).permutation(known)[:MOST_KEPT]
        errors.append(np.sort(_errors(coding, outputs[rows, units], held_out.targets[rows, units])))
    return {"weights": _checksum(state), "errors": errors}


def by_horizon(errors: Array) -> list[dict[str, Array]]:
    """What the record keeps of a backtest's errors, which are [origins, steps ahead, units].

    Few origins reach the later steps. So the errors of all steps are pooled, each as a multiple of its step's spread.
    """
    kept = []
    for own in np.moveaxis(abs(errors), -1, 0):
        known = ~np.isnan(own)
        spread = np.sqrt(np.nansum(own**2, axis=0) / np.maximum(known.sum(axis=0), 1))
        spread = np.maximum.accumulate(np.maximum(spread, 1e-12))
        pooled = np.random.default_rng(0).permutation((own / spread)[known])[:MOST_KEPT]
        kept.append({"spread": spread, "errors": np.sort(pooled)})
    return kept


def forecast_bounds(state: ModelState, outputs: Array, steps: Array, level: float | None) -> dict[str, Array]:
    """A low and a high value for each target, so many `steps` ahead. With no level: 0.9, if the model can give it."""
    if level is None:
        try:
            return forecast_bounds(state, outputs, steps, FORECAST_LEVEL)
        except DataError:
            return {}
    if not (kept := _calibration(state, level).get("forecasts")):
        raise DataError(
            "this model's forecasts were never tested, so they have no intervals",
            help="train a network with delays, such as `auto`, to forecast quantities, and keep a test part",
        )
    columns = {}
    for coding, own in zip(state.encoding.targets, kept, strict=True):
        tested = np.minimum(steps, len(own["spread"]))
        # Beyond the steps that were tested, it widens as a random walk's would.
        margin = _margin(own["errors"], level) * own["spread"][tested - 1] * np.sqrt(steps / tested)
        ends = [coding.values(outputs[:, state.encoding.units(coding)] + sign * margin[:, None]) for sign in (-1, 1)]
        dtype = _dtype(ends[1], float(abs(ends[1] - ends[0]).min()), outputs)
        columns[f"{coding.name}.low"], columns[f"{coding.name}.high"] = np.sort(ends, axis=0).astype(dtype)
    return columns


def _calibration(state: ModelState, level: float) -> dict[str, Any]:
    if not (isinstance(level, Real) and 0 < level < 1):
        raise DataError(
            f"an interval cannot have the level {level!r}", help="give a share between 0 and 1, such as 0.9"
        )
    if state.record.calibration.get("weights") != _checksum(state):
        raise DataError(
            "an interval needs the errors of these weights on held-out rows, and the model has none",
            help="train it on a table with a test part, and keep it as a model file",
        )
    return state.record.calibration


def bounds(state: ModelState, outputs: Array, level: float) -> dict[str, Array]:
    """Named columns: a low and a high value for each quantity, and the plausible classes of each class target."""
    kept, encoding, columns = _calibration(state, level), state.encoding, {}
    for coding, errors in zip(encoding.targets, kept["errors"], strict=True):
        units, margin = outputs[:, encoding.units(coding)], _margin(errors, level)
        if coding.is_classes:
            columns[f"{coding.name}.set"] = _class_sets(coding, coding.probabilities(units), margin)
        else:
            dtype = _dtype(values := coding.values(units), margin, outputs)
            columns[f"{coding.name}.low"] = (values - margin).astype(dtype)
            columns[f"{coding.name}.high"] = (values + margin).astype(dtype)
    return columns


def _errors(coding: Coding, outputs: Array, targets: Array) -> Array:
    """The distance from the true value, or the probability that was given to the wrong classes."""
    if not coding.is_classes:
        return np.asarray(abs(coding.values(outputs) - coding.values(targets)))
    truth = coding.probabilities(targets) > 0.75  # a class that training never met marks none
    return np.asarray(1 - (coding.probabilities(outputs).astype(float) * truth).sum(axis=1))


def _margin(errors: Array, level: float) -> float:
    rank = math.ceil(round((len(errors) + 1) * level, 9))
    if rank > len(errors):
        needed = math.ceil(round(level / (1 - level), 6))
        raise DataError(
            f"an interval of {level} needs {counted(needed, 'held-out row')}, and the model has {len(errors):,}",
            help="ask for a lower level" + ", or train with a larger test part" * (needed <= MOST_KEPT),
        )
    return float(errors[max(rank, 1) - 1])


def _class_sets(coding: Coding, chances: Array, margin: float) -> Array:
    """Each row's labels, joined by `|`. The likeliest class is always among them."""
    members = (1 - chances.astype(float) <= margin) | (chances == chances.max(axis=1, keepdims=True))
    packed = np.ascontiguousarray(np.packbits(members, axis=1))
    _, firsts, places = np.unique(packed.view(f"V{packed.shape[1]}").ravel(), return_index=True, return_inverse=True)
    labels = np.array(list(map(show, coding.categories)), object)
    return np.asarray(np.array(["|".join(labels[members[row]]) for row in firsts], object)[places])


def _dtype(values: Array, margin: float, outputs: Array) -> Any:
    """The network's own precision, unless that would round the interval away."""
    return outputs.dtype if 1e-4 * abs(values).max(initial=0) < margin < 1e30 else float


def _checksum(state: ModelState) -> int:
    """Errors say nothing about other weights. It is the same in either precision."""
    with np.errstate(over="ignore"):
        return zlib.crc32(state.machine.vector.values.astype("<f4").tobytes())
