"""Fitting the coding of a column of numbers or dates."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from netdsl.data.encoding.coding import CYCLES, Coding
from netdsl.errors import DataError

FEWEST_TO_JUDGE = 20  # values: among fewer, none can be called an outlier
FAR_OUT = 3  # an outlier lies further outside the middle 98% of the values than so many times their spread
TRENDING = 0.5  # the share of its variance that a straight line in time explains, in a target that trends
COPY = 0.99998  # the share that one column explains of another that is the same in other units, give or take rounding


def scaled(coding: Coding, values: NDArray[Any], how: str, held_out: NDArray[Any] | None = None) -> Coding:
    """With a centre and a scale that suit these values, none of which is NaN. `how` is the `scale=` option.

    Outliers play no part in them, and are clipped to the range of the rest. So are any among the `held_out` values,
    which training may go on to learn.
    """
    if coding.log:
        held_out = None if held_out is None else coding.logged(held_out)
        plain = scaled(replace(coding, log=0.0), coding.logged(values), how, held_out)
        fill, clip = float(coding.unlogged(plain.fill)), tuple(coding.unlogged(plain.clip).tolist())
        return replace(plain, log=coding.log, fill=fill, clip=clip)
    if how in ("standard", "range") and (fences := _fences(values)):
        low, high = fences
        every = values if held_out is None else np.append(values, held_out)
        below, above = (every < low).any(), (every > high).any()
        if below or above:
            values = values[(low <= values) & (values <= high)]
            coding = replace(
                coding, clip=(float(values.min()) if below else low, float(values.max()) if above else high)
            )
    least, most = float(values.min()), float(values.max())
    if (peak := max(-least, most)) > 1e150:
        raise DataError(f"column `{coding.name}` holds {peak:g}, too large to scale", help="correct the cell")
    mean = least if least == most else float(values.mean())
    coding = replace(coding, fill=mean, levels=(0.0, 1.0))
    match how:
        case "standard" | "shared":
            return replace(coding, centre=mean, scale=(float(values.std()) if least < most else 0.0) or 1.0)
        case "range":
            return replace(coding, centre=least, scale=most - least or 1.0)
    return coding


def logarithmic(coding: Coding, values: NDArray[Any]) -> Coding:
    """On a scale that is logarithmic over all of these values, and that leaves a 0 next to the smallest of the rest."""
    least = float(abs(values[values != 0]).min()) if values.any() else 1.0
    return replace(coding, log=float(f"{least / 100 if values.min() > 0 else least:.2g}"))


def _fences(values: NDArray[Any]) -> tuple[float, float] | None:
    """The bounds beyond which a value is an outlier."""
    if len(values) < FEWEST_TO_JUDGE:
        return None
    ordered = np.sort(values)
    # The distinct values count too, or the few nonzero cells of a sparse column would all be outliers.
    distinct = ordered[np.append(True, ordered[1:] != ordered[:-1])]
    middles = [each[trim:-trim] for each in (ordered, distinct) for trim in [len(each) // 100 + 1]]
    low, high = (float(end(each[at] for each in middles if len(each))) for end, at in ((min, 0), (max, -1)))
    return (low - FAR_OUT * (high - low), high + FAR_OUT * (high - low)) if low < high else None


def calendar(coding: Coding, seconds: NDArray[Any], how: str, trend: bool) -> Coding:
    """A date's coding: the time itself if `trend`, and each cycle that the dates are fine and long enough to show."""
    distinct = np.unique(seconds)
    gap, span = np.median(np.diff(distinct)) if len(distinct) > 1 else np.inf, distinct[-1] - distinct[0]
    cycles = [name for name, period in CYCLES.items() if gap < period / 2 < span]
    coding = scaled(coding, seconds, "range" if how == "range" else "standard")
    scale = coding.scale if span else CYCLES["year"]  # a second would put any later date far out of range
    return replace(coding, coding="date", scale=scale, calendar=("trend",) * bool(trend and span) + tuple(cycles))


def linear_share(first: NDArray[Any], second: NDArray[Any]) -> float:
    """The share of one column's variance that a straight line in the other explains; 0 if there are too few rows."""
    both = ~np.isnan(first + second)
    if np.count_nonzero(both) < 10:
        return 0.0
    with np.errstate(all="ignore"):
        return float(np.nan_to_num(np.corrcoef(first[both], second[both])[0, 1] ** 2))


def shows_trend(values: NDArray[Any], seconds: NDArray[Any]) -> bool:
    """Whether a straight line in time explains most of the values, or most of what a yearly wave leaves of them."""
    both = np.column_stack([values, seconds])[~np.isnan(values + seconds)]
    angles = both[:, 1] * (2 * np.pi / CYCLES["year"])
    wave = np.column_stack([np.ones(len(both)), np.sin(angles), np.cos(angles)])
    rest = both - wave @ np.linalg.lstsq(wave, both)[0]
    return max(linear_share(*both.T), linear_share(*rest.T)) > TRENDING
