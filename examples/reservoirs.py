"""Reservoirs.

Both tasks use the library's `reservoir` in double precision, with ReservoirPy's settings and no tuning, over 10 seeds.
The block differs from ReservoirPy's default in two ways: its input reaches every unit, by uniform weights, where theirs
reaches a tenth by weights of ±1; and its units have random biases. The rows marked "their input" take both away.

Mackey-Glass (delay 17, steps of 1) is forecast one step ahead over 2,000 steps, of which the last 20% are tested.
NARMA10 is y(t+1) = 0.3 y(t) + 0.05 y(t) (y(t) + … + y(t−9)) + 1.5 u(t−9) u(t) + 0.1, for u uniform from 0 to 0.5. It is
learnt on 2,000 steps and tested on the next 2,000, and NMSE is the mean squared error over the variance of the targets.
Each seed has its own series, which matters more than the reservoir: on six of them ReservoirPy 0.4.3 itself gives from
0.10 to 0.16 with 100 units, and from 0.02 to 0.06 with 400.
"""

import numpy as np

import netdsl
from examples.measures import Row, Setting

WARMUP = 100
# The delayed value is held through each step, and `@18` is 17 steps before that step begins.
MACKEY_GLASS = """
input  tick
output x: derivative=0.2 * x@18 / (1 + x@18^10) - 0.1 * x, start=1.2
integrate x: by=rk4
"""


def mackey_glass(steps: int) -> np.ndarray:
    return netdsl.Model(netdsl.parse(MACKEY_GLASS), precision="float64").predict(np.zeros((steps, 1)))


def narma(steps: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """The inputs u(t), and the targets y(t + 1)."""
    u, y = np.random.default_rng(seed).uniform(0, 0.5, steps), np.zeros(steps + 1)
    for t in range(9, steps):
        y[t + 1] = 0.3 * y[t] + 0.05 * y[t] * y[t - 9 : t + 1].sum() + 1.5 * u[t - 9] * u[t] + 0.1
    return u[:, None], y[1:, None]


def held_out_errors(data, learnt: int, ridge: float, seed: int, as_theirs: bool, size: int, **settings) -> np.ndarray:
    arguments = "".join(f", {name}={value}" for name, value in settings.items())
    network = netdsl.parse(
        f"input x\nhidden r = reservoir(x, {size}, density=0.1{arguments})\noutput y: linear\nr -> y"
    )
    if as_theirs:
        signs = np.resize([1.0, -1.0], size) * (np.arange(size) < size / 10)
        network.set("r.into", weights=settings.get("input_scale", 1) * signs).set("r.drive", bias=0)
    (inputs, targets), model = data, netdsl.Model(network, seed=seed, precision="float64")
    # A ridge is on the sum of the squared errors, and `weight_decay` is on their mean.
    model.fit(inputs[:learnt], targets[:learnt], "least_squares", warmup=WARMUP, weight_decay=ridge / (learnt - WARMUP))
    return (model.predict(inputs) - targets)[learnt:]


def narma_score(size: int, seed: int, as_theirs: bool) -> float:
    data = narma(4000, seed)
    return (
        np.mean(held_out_errors(data, 2000, 1e-8, seed, as_theirs, size, input_scale=0.2) ** 2) / data[1][2000:].var()
    )


def results(setting: Setting) -> list[Row]:
    series, seeds, rows = mackey_glass(2001), setting.seeds(10), []
    for as_theirs, note in (False, ""), (True, ", their input"):
        data, settings = (series[:-1], series[1:]), {"leak": 0.3, "radius": 1.25}
        runs = (held_out_errors(data, 1600, 1e-5, seed, as_theirs, 100, **settings) for seed in seeds)
        about = {"published": "0.0020", "method": "100 units, radius 1.25, leak 0.3, ridge 1e-5", "bar": ("<", 0.004)}
        rows.append(Row.mean(f"Mackey-Glass: RMSE{note}", (np.sqrt(np.mean(e**2)) for e in runs), ".4f", **about))
        for size, published in (100, 0.096), (400, 0.034):
            scores = (narma_score(size, seed, as_theirs) for seed in seeds)
            about = {"published": f"{published}", "method": f"{size} units, radius 0.9, input scale 0.2, ridge 1e-8"}
            rows.append(Row.mean(f"NARMA10: NMSE{note}", scores, ".3f", bar=("<", 2 * published), **about))
    return rows
