"""Sonar.

Mines against rocks, from 60 bands of a sonar echo (Gorman and Sejnowski, 1988).
"""

import numpy as np

import netdsl
from examples.measures import Row, Setting

SOURCE = "the UCI repository's Connectionist Bench (Sonar, Mines vs. Rocks)"


def results(setting: Setting) -> list[Row]:
    train, test = (setting.file(f"sonar/sonar_{part}.csv", SOURCE) for part in ("train", "test"))
    accuracies = []
    for seed in setting.seeds(10):
        model = netdsl.load("60-12-2", seed=seed)
        model.fit(train, target="label", split="none")
        accuracies.append(model.evaluate(test)["accuracy"])
    mean, spread = np.mean(accuracies), np.std(accuracies)
    return [Row("12 hidden units", mean, spread=spread, published="90.4% ± 1.8%", bar=("≥", 0.9), method="defaults")]
