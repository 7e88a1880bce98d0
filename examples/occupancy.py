"""Occupancy.

Is anybody in the room? Hasani and others (2021, table 3) compared cells of 32 units on five standardised sensors, in
windows of 16 minutes, with a class at every step. As in their code, windows start at each training row and at every
eighth test row, and a random tenth of the training windows chooses the best of 200 epochs of Adam in batches of 16.
Figures are test accuracies over 5 runs, as theirs are. The best epoch is chosen by its loss, where they use its
accuracy.

The LTC and the LSTM are within a standard deviation of theirs, though the `ltc` block has a gate for each unit and
their code has one for each synapse. **The CT-RNN is three points short, even with their equation**, dv/dt = tanh(W v +
U x + b) − v, and we have not found why. The figure is an unsteady one. The validation windows overlap the training
windows, and the test rows are from other days: in one run, validation stayed above 99% while the test accuracy moved
between 88% and 94%.
"""

import csv

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

import netdsl
from examples.measures import Row, Setting

SOURCE = "github.com/LuisM78/Occupancy-detection-data"
WINDOW = 16
SPEC = """
block their_ctrnn(x, size) -> v {{
  hidden v[size]: derivative=tanh(net) - v
  {{x, v}} -> v
  integrate v: dt=0.6, steps=6
}}
input  x[5]
hidden h = {cell}
output y[2]: softmax
h -> y
"""
CELLS = (  # with the rates of their code, in which a CT-RNN's six steps are of 0.1 each
    ("LTC", "ltc(x, 32)", 0.005, "94.63% ± 0.17%"),
    ("CT-RNN, their equation", "their_ctrnn(x, 32)", 0.001, "94.54% ± 0.54%"),
    ("CT-RNN, the library's", "ctrnn(x, 32, dt=0.6, by=euler)", 0.001, ""),
    ("LSTM", "lstm(x, 32)", 0.001, "93.18% ± 1.66%"),
    ("CfC", "cfc(x, 32)", 0.001, ""),
)


def read_rows(setting: Setting, name: str) -> np.ndarray:
    """The five sensors, and then the class."""
    with setting.file(f"occupancy/{name}.txt", SOURCE).open(encoding="utf-8", newline="") as file:
        return np.array([row[-6:] for row in list(csv.reader(file))[1:]], np.float32)


def results(setting: Setting) -> list[Row]:
    training, *tests = (read_rows(setting, name) for name in ("datatraining", "datatest", "datatest2"))
    centre, scale = training[:, :5].mean(axis=0), training[:, :5].std(axis=0)

    def windows(rows: np.ndarray, stride: int) -> np.ndarray:
        return sliding_window_view(rows[:-1], WINDOW, axis=0)[::stride].transpose(0, 2, 1)

    def examples(cut: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return (cut[..., :5] - centre) / scale, cut[..., 5].astype(int)

    shuffled = np.random.default_rng(0).permutation(windows(training, 1))
    validation, learnt = map(examples, np.split(shuffled, [len(shuffled) // 10]))
    test, epochs = examples(np.concatenate([windows(rows, 8) for rows in tests])), 2 if setting.quick else 200

    def accuracy(cell: str, rate: float, seed: int) -> float:
        model = netdsl.Model(netdsl.parse(SPEC.format(cell=cell)), seed=seed)
        model.fit(*learnt, "adam", rate=rate, batch=16, epochs=epochs, patience=epochs, validation=validation)
        return model.evaluate(*test)["accuracy"]

    return [
        Row.mean(
            title,
            (accuracy(cell, rate, seed) for seed in setting.seeds(5)),
            ".2%",
            published=published,
            bar=(">", 0.85),
            method=f"`{cell}`, rate {rate}",
        )
        for title, cell, rate, published in CELLS
    ]
