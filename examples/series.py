"""Time series.

Forecasts are one step ahead, and each network stands beside a linear autoregression on the same twelve lags, fitted by
least squares to the same rows. The sunspots are trained to 1920, validated to 1955 and tested to 2008. The Santa Fe
laser is trained on 4,000 steps, validated on 1,000 and tested on 5,093. Sizes and weight decay were chosen on the
validation parts.

**On the sunspots' test years the networks lose to the autoregression**, though they win on validation. No training year
is above 155, the test years reach 190, and after the highest peaks the networks forecast far too steep a fall. The
softplus network is the best of 18 over four validation periods between 1826 and 1955. It was chosen with the tanh
network's test score known, so its own test score is not fully independent.

The NARX network learns the plant y(t) = y(t−1) / (1 + y(t−1)²) + u(t−1)³ from 1,000 random inputs, with the true
outputs fed back. It is then tested on a sum of two sines, with its own outputs fed back throughout.
"""

import math
from pathlib import Path
from typing import Any

import numpy as np

import netdsl
from examples.measures import SPECS, Row, Setting

SOURCE = "`santafe_laser.npy` in github.com/reservoirpy/reservoirpy, and write it as a column headed `intensity`"
LINEAR = """
input  x
output y: linear
x -> y: delay=0..11
train least_squares
"""
SUNSPOTS = """
input  x
hidden h[{units}]: {activation}
output y: linear
x -> h: delay=0..11
h -> y
train lbfgs: epochs=300, weight_decay=0.01
"""
LASER = """
input  x
hidden h[12]: tanh
output y: linear
x -> {h, y}: delay=0..11
h -> y
train levenberg_marquardt: epochs=60, weight_decay=1e-5
"""
ECHO_STATE = """
input  x
hidden reservoir[200]: tanh, frozen
output y: linear
x -> reservoir: init=uniform(-0.5, 0.5), frozen
reservoir -> reservoir: delay=1, random(0.1), init=spectral(0.7), frozen
{x, reservoir} -> y
train least_squares: weight_decay=1e-8
"""
PLANT = """
input  u
output y = y@1 / (1 + y@1 ^ 2) + u@1 ^ 3
"""
NARX = """
input  u
hidden h[12]: tanh
output y: linear
{u, y} -> h: delay=1..2
h -> y
train levenberg_marquardt: epochs=100, feedback=target
"""
LINEAR_ARX = """
input  u
output y: linear
{u, y} -> y: delay=1..2
train lbfgs: feedback=target
"""


def forecasts(setting: Setting, name: str, file: Path, specs: dict[str, str], **data: Any) -> list[Row]:
    def row(method: str, spec: str, seeds: range, bar: tuple[str, float] | None = None) -> Row:
        errors = []
        for seed in seeds:
            model = netdsl.Model(netdsl.parse(spec), seed=seed)
            model.fit(file, inputs=data["target"], ahead=1, ordered=True, **data)
            errors.append([model.scores[part]["rmse"] for part in ("validation", "test")])
        validation, test = np.transpose(errors)
        more = {"on validation": f"{validation.mean():.2f}"}
        return Row.mean(f"{name}: test RMSE", test, ".2f", bar=bar, method=method, more=more)

    linear, seeds = row("linear autoregression", LINEAR, range(1)), setting.seeds(10)
    return [
        linear,
        *(row(f"{how}; {len(seeds)} runs", spec, seeds, ("<", linear.value)) for how, spec in specs.items()),
    ]


def identification(setting: Setting) -> list[Row]:
    plant, steps = netdsl.Model(netdsl.parse(PLANT)), np.arange(200)[:, None]
    sines = np.sin(2 * np.pi * steps / 25) + np.sin(2 * np.pi * steps / 10)

    def free_running_error(spec: str, seed: int) -> float:
        model = netdsl.Model(netdsl.parse(spec), seed=seed)
        pushes = np.random.default_rng(seed).uniform(-2, 2, (1000, 1))
        model.fit(pushes, plant.predict(pushes))
        return float(model.evaluate(sines, plant.predict(sines))["rmse"])

    seeds, measure = setting.seeds(10), "plant: free-running RMSE"
    linear = Row.mean(measure, (free_running_error(LINEAR_ARX, seed) for seed in seeds), ".3f", method="linear ARX")
    errors, method = [free_running_error(NARX, seed) for seed in seeds], f"NARX, 12 tanh units; {len(seeds)} runs"
    return [linear, Row.mean(measure, errors, ".3f", bar=("<", linear.value), method=method)]


def hum_removed() -> Row:
    """What the filter leaves of the hum, which it has only ever heard mixed with the signal."""
    canceller = netdsl.load(SPECS / "noise_filter.net")
    canceller.fit()
    phase = 2 * np.pi / 3 * np.arange(300)[:, None]
    hum = 0.9 * np.sin(phase + np.pi / 2)
    left = (hum - canceller.predict(1.2 * np.sin(phase)))[1:]  # the first step has no step before it
    decibels = 20 * math.log10(hum.std() / left.std())
    return Row("adaptive filter: hum removed, dB", decibels, ".0f", method="`specs/noise_filter.net`")


def kicked(model: netdsl.Model, kick: float, steps: int) -> Any:
    return model.predict(kick * np.eye(steps, 1))[:, 0]


def period() -> Row:
    oscillator = netdsl.load(SPECS / "oscillator.net")
    oscillator.fit()
    spectrum = abs(np.fft.rfft(kicked(oscillator, 1, 2000)))
    method = "`specs/oscillator.net`, taught three cycles and run alone for a hundred"
    return Row("oscillator: period, steps", 2000 / spectrum.argmax(), ".1f", bar=("=", 20), method=method)


def chaos() -> Row:
    tent, gap, steps = netdsl.load(SPECS / "chaos.net"), 1e-12, 30
    apart = abs(kicked(tent, 0.3 + gap, steps + 1) - kicked(tent, 0.3, steps + 1))[-1]
    method = f"`specs/chaos.net`, from two starts {gap:g} apart; in theory ln 1.9 = {math.log(1.9):.3f}"
    return Row("chaos: Lyapunov exponent", math.log(apart / gap) / steps, ".3f", bar=(">", 0), method=method)


def results(setting: Setting) -> list[Row]:
    sun, laser = SPECS / "sunspots_yearly.csv", setting.file("series/santafe_laser.csv", SOURCE)
    for_sun = {
        "4 tanh units, L-BFGS": SUNSPOTS.format(units=4, activation="tanh"),
        "6 softplus units, L-BFGS": SUNSPOTS.format(units=6, activation="softplus"),
    }
    for_laser = {"12 tanh units, Levenberg–Marquardt": LASER, "echo-state network of 200 units": ECHO_STATE}
    return [
        *forecasts(setting, "sunspots", sun, for_sun, target="SUNACTIVITY", split=[221, 35, 53], warmup=11),
        *forecasts(setting, "laser", laser, for_laser, target="intensity", split=[4000, 1000, 5093], warmup=100),
        *identification(setting),
        hum_removed(),
        period(),
        chaos(),
    ]
