"""Ten times the rows, steps, weights or edges should take at most twelve times the time and memory.

    python -m benchmarks.growth_with_size

Time is for the whole job once its code is compiled. Memory is the peak that Python and NumPy allocate for it.
"""

import tracemalloc

import numpy as np

import netdsl
from benchmarks.features import first_prediction, graph_of, irregular_edges
from benchmarks.timing import heading, row, seconds

ELMAN = "network e {\n input x[8]\n hidden h[32]: tanh\n output y[4]: linear\n x -> h -> y\n h -> h: delay=1\n}"


def training(spec, rows, inputs, outputs):
    X, Y = (np.random.default_rng(0).random((rows, width), "float32") for width in (inputs, outputs))
    return lambda: netdsl.Model(netdsl.parse(spec)).fit(X, Y, "adam", epochs=3)


def irregular(edges):
    graph = graph_of(irregular_edges(edges))
    return lambda: first_prediction(graph)


JOBS = {
    "rows": (100_000, lambda n: training("network n = 20-32-1", n, 20, 1)),
    "steps in one sequence": (20_000, lambda n: training(ELMAN, n, 8, 4)),
    "weights": (200_000, lambda n: training(f"network n = 200-{n // 210}-10", 2048, 200, 10)),
    "irregular edges": (50_000, irregular),
}


def measured(work):
    taken = seconds(work)
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return np.array([taken, peak])


def main():
    heading("ten times the", "from", "times the time", "times the memory")
    for name, (size, job) in JOBS.items():
        row(name, f"{size:,}", *(f"{ratio:.1f}" for ratio in measured(job(10 * size)) / measured(job(size))))


if __name__ == "__main__":
    main()
