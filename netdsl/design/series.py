"""The spec for a forecast: an autoregression, and beside it a network that corrects it where that helps."""

from __future__ import annotations

from itertools import product
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from netdsl.data.encoding.coding import Coding
from netdsl.data.encoding.numbers import logarithmic, scaled
from netdsl.data.encoding.trends import change_gain, drifts
from netdsl.data.series import seasons
from netdsl.data.series.sequences import carried_forward, in_sequences, look_ahead, step_numbers
from netdsl.data.series.timeline import TIME_NAME
from netdsl.design.survey import Survey, columns
from netdsl.syntax.writer import quote

Array = NDArray[Any]
MOST_RECENT = 30  # lags in a row
SAMPLE = 20_000  # steps: enough to choose the lags
MANY_STEPS = 50_000  # beyond these an epoch is long, and neither a ridge nor the validation rows would change much
RIDGES = (0.01, 1, 4, 16)  # weight decays, times the rows
CORRECTION_DECAY = 100  # times the rows squared: a short series can bear out only a slight correction


class Lags(NamedTuple):
    score: float  # Akaike's criterion for each row, with the correction for few rows; lower is better
    delays: list[int]


def spec(survey: Survey) -> tuple[str, list[str]]:
    """The text, and what was chosen."""
    targets, timeline = survey.encoding.targets, survey.tabular.timeline
    notes: list[str] = []
    own = [coding for coding in survey.encoding.inputs if coding.name in {target.name for target in targets}]
    if len(own) < len(targets) or any(coding.coding != "number" for coding in (*own, *targets)):
        return _without_autoregression(survey), notes

    fitter, ahead, first = survey.fitter, survey.options["ahead"], targets[0]
    values, lengths = fitter.series(first.name)
    trend = survey.options.get("trend", all(drifts(*fitter.series(target.name)) for target in targets))
    periods = [first.season] if first.season else []
    periods += [] if "season" in survey.options else seasons.from_dates(survey.table, timeline)[1:]
    lags, logged = _best_lags(first.logged(values), lengths, ahead, trend, periods), []
    if trend and "log" not in survey.options and all(survey.known(target.name).min() >= 0 for target in targets):
        other = _best_lags(values, lengths, ahead, trend, periods, logarithmic(first, survey.known(first.name)))
        if other.score < lags.score:  # the errors grow with the level
            lags, logged = other, [target.name for target in targets]
    width, delays = survey.settings(width=32, lags=lags.delays)
    warmup = min(max(delays) + trend, int(np.median(lengths)) // 2)
    others = _other_inputs(survey, own, notes)

    past, rows = "change" if trend else "x", max(len(survey.split.train) - warmup * len(lengths), 1)
    gains = [_gain(survey, coding, bool(logged)) for coding in own] if trend else []
    lines = [
        f"input x[_]: {columns(coding.name for coding in own)}",
        *[f"input others[_]: {columns(others)}"] * bool(others),
        *[f"hidden change = difference(x, {gains})"] * trend,
        f"hidden clipped = soft_clip({past})",
        f"hidden first[{width}], second[{width}]: tanh",
        f"hidden correction[{len(targets)}]: linear",
        f"output y[{len(targets)}]: linear",
        f"{past} -> y: delay={delays}",
        f"clipped -> first: delay={delays}",
        *["others -> {first, y}"] * bool(others),
        "first -> second",
        "second -> correction: init=0",
        "correction -> y: one_to_one, init=1, frozen",
        f"data: trend={str(trend).lower()}, warmup={warmup}"
        + f", log=[{', '.join(map(quote, logged))}]" * bool(logged),
        *_training(rows, is_validated=len(survey.split.validation) > ahead),
    ]
    season = f"a season of {first.season} steps" if first.season else "no season"
    read = f"{'the change in ' * trend}the series at the delays {_as_ranges(delays)}"
    notes.append(f"`auto` found {season}, and reads {read}.")
    return "\n".join(lines), notes


def _as_ranges(numbers: list[int]) -> str:
    """Such as `0 to 11, 23`."""
    runs = np.split(numbers, np.flatnonzero(np.diff(numbers) != 1) + 1)
    return ", ".join(f"{run[0]} to {run[-1]}" if len(run) > 1 else f"{run[0]}" for run in runs)


def _training(rows: int, is_validated: bool) -> list[str]:
    """The linear path, then its correction, and then the linear path again, with the validation rows."""
    ridges = [f"{ridge / rows:.2g}" for ridge in RIDGES]
    linear = f"train least_squares: weight_decay={ridges[0]}"
    correction = f"train: only=[first, second, correction], weight_decay={CORRECTION_DECAY / rows**2:.2g}"
    if not is_validated:  # nothing could show that a correction helps
        return [linear]
    if rows > MANY_STEPS:
        return [linear, f"{correction}, patience=2, check_every=1"]
    return [linear, correction, f"train least_squares: weight_decay=[{', '.join(ridges)}], cross_validate=1"]


def _without_autoregression(survey: Survey) -> str:
    """For classes, or for a target whose own past is not an input: a window over all of the inputs."""
    lengths = in_sequences(survey.table, survey.encoding.sequence, survey.split.train)[1]
    recent = int(np.clip(np.median(lengths) // 10, 1, 12))
    width, delays = survey.settings(width=32, lags=list(range(recent + 1)))
    return f"input x[_]\nhidden first[{width}]: tanh\noutput y[_]\nx -> {{first, y}}: delay={delays}\nfirst -> y"


def _gain(survey: Survey, coding: Coding, is_logged: bool) -> float:
    if is_logged:
        values = survey.known(coding.name)
        coding = scaled(logarithmic(coding, values), values, "standard")
    return change_gain(survey.fitter, coding, always=True) or 1.0


def _other_inputs(survey: Survey, own: list[Coding], notes: list[str]) -> list[str]:
    """The other columns, less those that would mislead a forecast; or all, if the user has named them."""
    others, reasons = [coding for coding in survey.encoding.inputs if coding not in own], dict(survey.tabular.left_out)
    for coding in others if "inputs" not in survey.options else ():
        if coding.coding != "date" and TIME_NAME.fullmatch(coding.name):
            reasons[coding.name] = "it only names the time, which the lags stand in for"
        elif change_gain(survey.fitter, coding):
            reasons[coding.name] = "its level drifts, and its future is not known"
    notes += [f"Left out `{name}`: {reason}." for name, reason in reasons.items()]
    return [coding.name for coding in others if coding.name not in reasons]


def _best_lags(
    values: Array, lengths: Array, ahead: int, trend: bool, periods: list[int], log: Coding | None = None
) -> Lags:
    """The best of: some recent steps, and some steps round the same point of earlier seasons."""
    series = values if log is None else log.logged(values)
    known, steps, room = carried_forward(series, lengths), step_numbers(lengths), int(np.median(lengths)) // 3
    wanted = look_ahead(series, lengths, ahead) - (known if trend else 0)
    past = np.diff(known, prepend=np.nan) if trend else known
    candidates = _candidates(ahead, periods, room)
    every = sorted({delay for delays in candidates for delay in delays})
    rows = np.flatnonzero(steps >= every[-1] + trend)
    rows = rows[:: len(rows) // SAMPLE + 1]
    table = np.column_stack([wanted[rows], past[rows[:, None] - every]])
    rows, table = (each[~np.isnan(table).any(axis=1)] for each in (rows, table))
    if (count := len(rows)) < 6:
        return Lags(np.inf, [0])
    products, places = np.cov(table.T, bias=True), {delay: place + 1 for place, delay in enumerate(every)}
    # A logarithm shrinks each error by about the value, which has to be paid back before the two can be compared.
    stretch = 0 if log is None else 2 * float(np.log(abs(values[rows + ahead]) + log.log).mean())

    def judged(delays: list[int]) -> Lags:
        used, size = [places[delay] for delay in delays], len(delays) + 2
        inner, cross = products[np.ix_(used, used)], products[0, used]
        weights = np.linalg.solve(inner + np.eye(len(used)) * (1e-10 * inner[0, 0] + 1e-300), cross)
        error = max(products[0, 0] - cross @ weights, 1e-9 * products[0, 0], 1e-300)
        return Lags(np.log(error) + stretch + 2 * size / (count - size - 1) if count > size + 1 else np.inf, delays)

    return min(map(judged, candidates))


def _candidates(ahead: int, periods: list[int], room: int) -> list[list[int]]:
    """Sets of delays, none longer than `room`. Delay `period - ahead` reads one period before the target."""
    counts = [range(5 if period == periods[0] else 2) for period in periods]
    found = set()
    for recent, spread, *repeats in product(range(1, MOST_RECENT + 1), (1, 2, 3), *counts):
        delays = set(range(recent))
        for period, count in zip(periods, repeats, strict=True):
            start = -ahead % period
            delays |= {start + period * turn + step for turn in range(count) for step in range(spread + ahead - 1)}
        found.add(tuple(sorted(delay for delay in delays if delay <= room)))
    return [list(delays) for delays in sorted(found)]
