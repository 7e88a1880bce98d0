"""Two local workers against one, on a sweep of runs that take about a second each."""

import os
import sys

os.environ["NETDSL_THREADS"] = "1"  # one worker means one core

import numpy as np  # noqa: E402
import pandas as pd  # noqa: E402

import netdsl  # noqa: E402
from benchmarks.timing import heading, row, seconds  # noqa: E402

SPEC = "network net = _-64-_: hidden=tanh\ndata: target=t\ntrain adam: batch=32, rate=0.001\n"


def main(quick):
    runs, each = (2, 0.05) if quick else (32, 1.0)
    inputs = np.random.default_rng(0).normal(size=(4000, 16))
    table = pd.DataFrame(inputs).add_prefix("x").assign(t=np.sin(inputs).sum(axis=1))

    def sweep(jobs, seeds, epochs):
        return netdsl.sweep(SPEC, table, seeds=seeds, jobs=jobs, epochs=epochs)

    sweep(1, 1, 20)  # compiles
    epochs = 100
    for _ in range(3):  # a short run is mostly fixed costs, so close in
        epochs = max(1, round(epochs * each / sweep(1, 1, epochs).settings[0].runs[0]["seconds"]))
    # Each time includes starting the workers, and training the winner again.
    one, two = (seconds(lambda jobs=jobs: sweep(jobs, runs, epochs), repeats=1) for jobs in (1, 2))
    heading("workload", "two workers", "one worker", "ratio", "target")
    row(f"{runs} runs of {one / (runs + 1):.2f} s", f"{two:.1f} s", f"{one:.1f} s", f"{one / two:.2f}×", "1.7×")


if __name__ == "__main__":
    main("--quick" in sys.argv)
