"""Electronic nose.

`specs/nose.net` simulates 16 polymer films and five vapours. The real recordings are the first batch of Vergara and
others (2012): 445 exposures to six gases, with eight features from each of 16 sensors. Each run has its own random
split, 70 to 15 to 15, and netdsl's default scaling and training. One batch says nothing of the sensors' drift over
months, which is what the later batches are for.
"""

import numpy as np

import netdsl
from examples.measures import SPECS, Row, Setting

SOURCE = "the UCI repository's Gas Sensor Array Drift Dataset"


def results(setting: Setting) -> list[Row]:
    # Each line is the gas, and then `number:value` for every feature.
    batch = np.loadtxt(setting.file("gas/batch1.dat", SOURCE), converters=lambda cell: float(cell.rpartition(":")[2]))
    table = {"gas": batch[:, 0]} | {f"feature{number}": column for number, column in enumerate(batch.T[1:], 1)}

    simulated, real = [], []
    for seed in setting.seeds(20, quick=5):
        films, sensors = netdsl.load(SPECS / "nose.net", seed=seed), netdsl.load("_-16-_", seed=seed)
        films.fit()
        sensors.fit(table, target="gas")
        simulated.append(films.scores["test"]["accuracy"])
        real.append(sensors.scores["test"]["accuracy"])
    runs = f"{len(real)} runs"
    return [
        Row.mean("16 films, test accuracy", simulated, bar=("≥", 0.95), method=f"16-8-5, Rprop; {runs}"),
        Row.mean("gas sensors, test accuracy", real, bar=(">", 0.97), method=f"128-16-6; {runs}"),
    ]
