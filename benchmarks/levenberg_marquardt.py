"""Levenberg-Marquardt beside SciPy's `least_squares` on a NumPy network, to the same error from the same weights.

    python -m benchmarks.levenberg_marquardt [--quick]

Both sides use float64. SciPy gets an exact, vectorised Jacobian, and is credited with the faster of its `lm` and `trf`.
The goal is the error that netdsl and one of those both reach in the workload's number of steps, and each side is timed
to the step at which it first gets there. netdsl's time is all of `fit`, with its machine code already cached.
"""

import argparse
import time
from contextlib import suppress

import numpy as np
from scipy.optimize import least_squares

import netdsl
from benchmarks.timing import heading, row, seconds

# inputs, hidden units, outputs, rows, steps
WORKLOADS = [(1, 9, 1, 400, 200), (4, 12, 1, 1000, 60), (6, 15, 3, 700, 30), (10, 24, 1, 3000, 15)]


class Reached(Exception):
    pass


class NumpyNetwork:
    """tanh units and linear outputs, with its weights in the order of `model.parameters`."""

    def __init__(self, X, Y, hidden):
        self.X, self.Y, self.hidden = X, Y, hidden
        self.ends = np.cumsum([X.shape[1] * hidden, Y.shape[1] * hidden, hidden])

    def forward(self, weights):
        first, second, bias, offset = np.split(weights, self.ends)
        second = second.reshape(-1, self.hidden)
        units = np.tanh(self.X @ first.reshape(self.hidden, -1).T + bias)
        return units, second, (units @ second.T + offset - self.Y).ravel()

    def jacobian(self, weights):
        units, second, _ = self.forward(weights)
        (rows, outputs), one = self.Y.shape, np.eye(self.Y.shape[1])
        slopes = second * (1 - units * units)[:, None]
        parts = slopes[..., None] * self.X[:, None, None], one[..., None] * units[:, None, None], slopes
        parts = [part.reshape(rows * outputs, -1) for part in parts]
        return np.hstack([*parts, np.tile(one, (rows, 1))])

    def fit(self, start, method, steps):
        """The seconds gone and the loss, at each evaluation."""
        trace, began, jacobians = [], time.perf_counter(), iter(range(steps))

        def errors(weights):
            found = self.forward(weights)[2]
            trace.append((time.perf_counter() - began, found @ found / 2 / len(self.X)))
            return found

        def jacobian(weights):
            if next(jacobians, None) is None:
                raise Reached
            return self.jacobian(weights)

        with suppress(Reached):
            least_squares(errors, start, jacobian, method=method, x_scale=1.0, ftol=1e-15, xtol=1e-15, gtol=1e-15)
        return np.array(trace)


def compare(inputs, hidden, outputs, rows, steps):
    random = np.random.default_rng(0)
    X = random.uniform(-2, 2, (rows, inputs))
    Y = np.sin(3 * X @ random.normal(size=(inputs, outputs)) / inputs) + np.cos(2 * X[:, :1]) * X[:, -1:]
    network = netdsl.parse(f"network fit = {inputs}-{hidden}-{outputs}: hidden=tanh, output=linear")

    def fit(epochs):
        return netdsl.Model(network, precision="float64").fit(X, Y, "levenberg_marquardt", epochs=epochs)

    start, ours = netdsl.Model(network, precision="float64").parameters, fit(steps + 1).loss  # each before its step
    traces = [NumpyNetwork(X, Y, hidden).fit(start.copy(), method, steps) for method in ("lm", "trf")]
    np.testing.assert_allclose(traces[0][0, 1], ours[0])
    goal = max(ours[-1], min(trace[:, 1].min() for trace in traces))
    theirs = min(when for trace in traces for when, loss in trace if loss <= goal)
    mine = seconds(lambda: fit(int(np.argmax(ours <= goal))))
    name = f"{inputs}-{hidden}-{outputs}, {rows:,} rows, to a loss of {goal:.1e}"
    row(name, f"{mine * 1e3:.0f} ms", f"{theirs * 1e3:.0f} ms", f"{theirs / mine:.1f}", 4)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--quick", action="store_true", help="only the smallest workload")
    workloads = WORKLOADS[:1] if parser.parse_args().quick else WORKLOADS
    heading("workload", "netdsl", "SciPy", "ratio", "target")
    for workload in workloads:
        compare(*workload)


if __name__ == "__main__":
    main()
