"""How a forecast would have done, if it had been made at each step of the test part."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from netdsl.data.encoding.coding import Coding
from netdsl.data.examples import Examples
from netdsl.data.series.sequences import step_numbers
from netdsl.data.tabular import LEAD_IN
from netdsl.model.state import ModelState

Array = NDArray[Any]
HORIZON = 12  # steps, or a whole season if that is longer
MOST_ORIGINS = 300


class Backtest(NamedTuple):
    """Each array is [origins, steps ahead, output units], with NaN where the truth is unknown."""

    forecasts: Array
    truth: Array
    origins: Array  # the last row of the test examples that each forecast knew


def run(state: ModelState) -> Backtest | None:
    """None unless the model forecasts quantities from their own past, and has a test part."""
    test, encoding = state.parts.get("test"), state.encoding
    if not (test and test.lengths is not None and test.targets is not None and encoding.feedback):
        return None
    if any(coding.coding != "number" for coding in encoding.targets):
        return None
    ahead, steps = encoding.ahead, step_numbers(test.lengths)
    left = test.lengths.repeat(test.lengths) - steps  # rows from each one to the end of its sequence
    firsts = np.flatnonzero(test.has_target)  # the row that gives each forecast's first step
    firsts = firsts[np.unique(np.linspace(0, len(firsts) - 1, MOST_ORIGINS).astype(int))]
    horizon = min(max(HORIZON, *(coding.season for coding in encoding.targets)), int(left[firsts].max()) - ahead)
    before = np.minimum(steps[firsts], LEAD_IN + 2 * encoding.interface.memory)
    lengths = (before + np.minimum(left[firsts], horizon)).astype(np.int32)
    offsets = step_numbers(lengths) - before.repeat(lengths)
    rows = firsts.repeat(lengths) + offsets
    inputs = test.inputs[rows]
    inputs[offsets >= ahead] = _unknown(state, inputs[offsets >= ahead])
    outputs = state.machine.predict(Examples(inputs, None, lengths), None, encoding.feedback)
    forecasts, truth = np.full((2, len(firsts), horizon, outputs.shape[1]), np.nan)
    later = offsets >= 0
    places = np.arange(len(firsts)).repeat(lengths)[later], offsets[later]
    forecasts[places], truth[places] = outputs[later], test.targets[rows[later]]
    return Backtest(forecasts, truth, firsts + ahead - 1)


def _unknown(state: ModelState, inputs: Array) -> Array:
    """Rows of the future: their dates are known, the network's own forecasts are fed back, and the rest is missing."""
    encoding = state.encoding
    times = {coding.name for coding in encoding.columns if coding.role == "time"}
    for coding in encoding.inputs:
        if coding.name not in times:
            inputs[:, encoding.units(coding)] = coding.missing_units
    inputs[:, [unit for unit, *_ in encoding.feedback]] = np.nan
    return inputs


def scores(state: ModelState, backtest: Backtest) -> list[dict[str, Any]]:
    """For each target, the RMSE of the model and of the naive forecasts: as it was trained, and over the horizon."""
    test, ahead = state.parts["test"], state.encoding.ahead
    assert test and test.targets is not None
    outputs, rows = state.machine.predict(test), np.arange(len(test.inputs))
    steps = np.arange(1, backtest.truth.shape[1] + 1)
    cases = [(str(ahead), outputs, test.targets, rows, np.array(ahead))]
    if len(steps) > 1:
        cases.append((f"1 to {len(steps)}", backtest.forecasts, backtest.truth, backtest.origins[:, None], steps))
    found = []
    for coding in state.encoding.targets:
        unit = state.encoding.units(coding).start
        for label, forecasts, truth, origins, leads in cases:
            guesses = {"rmse": forecasts[..., unit], "last value": _naive(test, unit, origins, leads, 1)}
            if coding.season:
                guesses["seasonal naive"] = _naive(test, unit, origins, leads, coding.season)
            errors = {name: _rmse(coding, guess, truth[..., unit]) for name, guess in guesses.items()}
            found.append({"target": coding.name, "steps ahead": label} | errors)
    return found


def _naive(test: Examples, unit: int, origins: Array, leads: Array, season: int) -> Array:
    """The latest known value at the same point of the season; or the last value, where the past is too short."""
    assert test.previous is not None and test.lengths is not None
    back = -leads % season
    guess = test.previous[origins - np.where(back <= step_numbers(test.lengths)[origins], back, 0), unit]
    return np.asarray(np.where(np.isnan(guess), test.previous[origins, unit], guess))


def _rmse(coding: Coding, guess: Array, truth: Array) -> float | None:
    """With no value to go by, a naive forecast is the training mean."""
    known = ~np.isnan(truth)
    guessed, actual = (coding.values(each[known][:, None]) for each in (guess, truth))
    errors = np.where(np.isnan(guessed), coding.fill or 0.0, guessed) - actual
    return float(np.sqrt(np.mean(errors**2))) if len(errors) else None
