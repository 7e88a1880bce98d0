"""Ten times the rows, steps, weights, edges or columns should take at most twelve times the time and memory.

    python -m benchmarks.growth_with_size

Time is for the whole job once its code is compiled. Memory is the peak that Python and NumPy allocate for it.
"""

import tempfile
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


def wide_table(columns):
    """Train on a table of 100 rows, save the model, load it and predict."""
    table = {f"c{n}": column for n, column in enumerate(np.random.default_rng(0).random((columns + 1, 100)))}

    def work():
        model = netdsl.Model(netdsl.parse("network n = _-8-_"))
        model.fit(table, target="c0", method="adam", epochs=3)
        with tempfile.TemporaryDirectory() as folder:
            model.save(f"{folder}/model.safetensors")
            netdsl.load(f"{folder}/model.safetensors").predict(table)

    return work


JOBS = {
    "rows": (100_000, lambda n: training("network n = 20-32-1", n, 20, 1)),
    "steps in one sequence": (20_000, lambda n: training(ELMAN, n, 8, 4)),
    "weights": (200_000, lambda n: training(f"network n = 200-{n // 210}-10", 2048, 200, 10)),
    "irregular edges": (50_000, irregular),
    "columns": (200, wide_table),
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
