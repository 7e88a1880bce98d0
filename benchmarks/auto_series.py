"""The series that `auto` is compared on, and a linear autoregression to compare it with."""

import os
from pathlib import Path

import numpy as np
import pandas as pd

import netdsl

# name: its target, the column that tells several series apart, and the steps in a season
SERIES = {
    "air_passengers": ("value", None, 12),
    "chicago_riders": ("value", None, 7),
    "sunspots_yearly": ("SUNACTIVITY", None, 11),
    "drug_sales": ("value", None, 12),
    "santafe_laser": ("intensity", None, 8),
    "texas_housing": ("sales", "city", 12),
}
TUNED = list(SERIES)[:3]  # on their first 68%, which lies before every test part
ENDS = (1.0, 0.9, 0.8)  # each split keeps so much of a series, and tests on the last 15% of that


def errors(name, end):
    """The one-step RMSE of `auto`, the seasonal naive forecast and an autoregression, on the same test rows."""
    target, key, season = SERIES[name]
    frame = pd.read_csv(Path(os.environ["NETDSL_TEST_DATA"], "series", f"{name}.csv"))
    groups = [group for _, group in frame.groupby(key, sort=False)] if key else [frame]
    groups = [group[: round(end * len(group))] for group in groups]
    frame, cut = pd.concat(groups), round(0.85 * len(groups[0]))
    model = netdsl.load("auto")
    past = pd.concat([group[:cut] for group in groups])
    model.fit(past, target=target, ahead=1, split=[70 / 85, 15 / 85, 0], **{"sequence": key} if key else {})

    values = frame[target].to_numpy(float).reshape(len(groups), -1)
    ours = model.predict(frame).reshape(values.shape)[:, cut - 1 : -1]
    filled = pd.DataFrame(values.T).ffill().to_numpy().T
    guesses = np.array([ours, filled[:, cut - season : -season], autoregression(filled, cut, max(2 * season + 1, 30))])
    misses = guesses - values[:, cut:]
    return np.sqrt(np.mean(misses[:, ~np.isnan(misses).any(axis=0)] ** 2, axis=1))


def autoregression(values, cut, most):
    """Forecasts of the steps from `cut` on, by least squares on all before it. Akaike's criterion picks the order."""
    most = min(most, cut // 4)

    def fitted(order, first):
        windows = np.lib.stride_tricks.sliding_window_view(values, order + 1, axis=1)
        rows = np.concatenate([np.ones((*windows.shape[:2], 1)), windows], axis=2)
        known = rows[:, first - order : cut - order].reshape(-1, order + 2)
        known = known[~np.isnan(known).any(axis=1)]
        weights = np.linalg.lstsq(known[:, :-1], known[:, -1])[0]
        criterion = np.log(np.mean((known[:, :-1] @ weights - known[:, -1]) ** 2)) + 2 * order / len(known)
        return criterion, rows[:, cut - order :, :-1] @ weights

    order = min(range(1, most + 1), key=lambda order: fitted(order, most)[0])
    return fitted(order, order)[1]
