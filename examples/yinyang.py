"""Yin-Yang.

Kriener, Göltz and Petrovici made this task to test spiking networks: a point of the symbol is yin, yang or a dot. There
are 5,000 training, 1,000 validation and 1,000 test points, each given as x, y, 1 − x and 1 − y. The first two rows
follow their set-up. The spiking networks are `lif` units trained by a surrogate gradient, with a softmax over their
spike counts. Their settings are ours; those for spike times were chosen on the validation points. Figures are test
accuracies.
"""

import csv
import time

import numpy as np

import netdsl
from examples.measures import Row, Setting

SOURCE = "github.com/lkriener/yin_yang_data_set, and write it with the columns `x1,y1,x2,y2,label`"
CLASSES = ("yin", "yang", "dot")
SPIKING = """
input  x[{inputs}]
hidden h = lif(x, 64, tau={tau}, tau_synapse={tau} / 2, refractory=1)
hidden count[size(h)] = count@1 + h / 10
output y[3]: softmax
count -> y
"""


def read_points(setting: Setting, part: str) -> tuple[np.ndarray, np.ndarray]:
    with setting.file(f"yinyang/{part}.csv", SOURCE).open(encoding="utf-8", newline="") as file:
        _, *rows = csv.reader(file)
    return np.array([row[:4] for row in rows], np.float32), np.array([CLASSES.index(row[4]) for row in rows])


def as_currents(points: np.ndarray) -> np.ndarray:
    return np.repeat(points[:, None], 20, axis=1)


def as_spike_times(points: np.ndarray) -> np.ndarray:
    """One spike for each coordinate, at a step from 0 to 99 of 120, and a fifth at step 0 to time them by."""
    times = np.floor(100 * np.pad(points, [(0, 0), (0, 1)]))
    return (np.arange(120)[:, None] == times[:, None]).astype(np.float32)


def results(setting: Setting) -> list[Row]:
    (points, classes), (test_points, test_classes) = read_points(setting, "train"), read_points(setting, "test")

    def accuracy(spec: str, seed: int, coded=np.asarray, **options) -> float:
        model = netdsl.Model(netdsl.parse(spec), seed=seed)
        model.fit(coded(points), classes, "adam", **options)
        return model.evaluate(coded(test_points), test_classes)["accuracy"]

    rows = []
    for sizes, published, least in ("4-30-3", "97.6% ± 1.5%", 0.94), ("4-3", "63.8%", 0.6):
        spec = f"network n = {sizes}: output=softmax" + ", hidden=relu" * (sizes != "4-3")
        runs = [accuracy(spec, seed, rate=0.01, batch=20, epochs=300) for seed in setting.seeds(20)]
        method = "Adam at 0.01, batch 20, 300 epochs; 20 runs"
        rows.append(Row.mean(sizes, runs, published=published, bar=(">", least), method=method))
    for title, coded, tau, rate in (
        ("spiking, from steady currents", as_currents, 5, 0.05),
        ("spiking, from spike times", as_spike_times, 60, 0.2),
    ):
        steps, inputs = coded(points[:1]).shape[1:]
        spec, seeds, started = SPIKING.format(inputs=inputs, tau=tau), setting.seeds(5), time.perf_counter()
        runs = [accuracy(spec, seed, coded, rate=f"decay({rate}, 0.001)", batch=32, epochs=40) for seed in seeds]
        method = f"64 units, {steps} steps, τ of {tau} steps, 40 epochs; 5 runs"
        more = {"a run": f"{(time.perf_counter() - started) / len(seeds):.0f} s"}
        rows.append(Row.mean(title, runs, bar=(">", 0.96), method=method, more=more))
    return rows
