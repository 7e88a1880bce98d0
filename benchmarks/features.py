"""Every feature, small and large, through Python and as a whole command, beside a peer or a baseline; worst first.

    python -m benchmarks.features [--only WORD…]

A ratio above 1 means that netdsl is the quicker. A baseline does less than the feature: it is a floor, not a rival.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from ctypes import c_void_p
from pathlib import Path

import networkx as nx
import numpy as np

import netdsl
from benchmarks.peers import fann
from benchmarks.timing import heading, row, seconds
from netdsl.files import shipped

JAX_XOR = """
import jax, jax.numpy as jnp
X, Y = jnp.array([[1., 0], [0, 0], [0, 1], [1, 1]]), jnp.array([1., 0, 1, 0])
def out(w): return jax.nn.sigmoid(X @ w[3:5] + w[5] * jax.nn.sigmoid(X @ w[:2] + w[2]) + w[6])
def step(state):
    w, size, last, epoch = state
    sign = jnp.sign(jax.grad(lambda w: ((out(w) - Y) ** 2).sum())(w))
    size = jnp.clip(size * jnp.where(sign * last > 0, 1.2, jnp.where(sign * last < 0, 0.5, 1)), 1e-6, 50)
    sign = jnp.where(sign * last < 0, 0, sign)
    return w - size * sign, size, sign, epoch + 1
start = jnp.array([0.5, 0.7, 0, -0.3, -0.6, 0.9, 0]), jnp.full(7, 0.1), jnp.zeros(7), 0
print(out(jax.lax.while_loop(lambda s: (abs(out(s[0]) - Y).max() > 0.1) & (s[3] < 1000), step, start)[0]))
"""
RNG = np.random.default_rng(0)


def process(*arguments, cold=False):
    def run():
        with tempfile.TemporaryDirectory() as empty:
            environment = os.environ | ({"NETDSL_CACHE": empty} if cold else {})
            subprocess.run([sys.executable, *map(str, arguments)], env=environment, check=True, capture_output=True)

    return run


def command(*arguments, cold=False):
    return process("-m", "netdsl", *arguments, cold=cold)


def repeated(work, times):
    return lambda: [work() for _ in range(times)]


def by_hand(model):
    """The same layered sigmoid network in NumPy."""
    layers = [
        (model.weights(link.source.layer, link.target.layer).T.copy(), model.bias(link.target.layer))
        for link in model.state.machine.wiring.links
    ]

    def predict(values):
        for weights, bias in layers:
            values = 1 / (1 + np.exp(-(values @ weights + bias)))
        return values

    return predict


def irregular_edges(count):
    targets = RNG.integers(20, count // 5, count)
    sources = targets - 1 - RNG.integers(np.minimum(targets, 50))
    return list(zip(sources.tolist(), targets.tolist(), RNG.normal(0, 0.3, count).tolist(), strict=True))


def graph_of(edges):
    graph = nx.DiGraph()
    graph.add_nodes_from(range(len(edges) // 5))
    graph.add_weighted_edges_from(edges)
    return graph


def first_prediction(graph):
    network = netdsl.from_networkx(graph, inputs=range(20), outputs=[len(graph) - 1], activation="tanh")
    return netdsl.Model(network).predict(np.ones(20))


# Each group yields: what is timed, netdsl's way, what it is set against, that way, and any target for the ratio.


def starting():
    xor = shipped("specs") / "xor.net"
    yield "`check`, a small spec", command("check", xor), "`import jax`", process("-c", "import jax"), 4
    yield "`train` XOR, nothing cached", command("train", xor, cold=True), "a JAX script", process("-c", JAX_XOR), 2


def building():
    numbers = json.dumps(RNG.normal(size=(1000, 1000)).round(6).tolist())
    spec = f"network big {{\n input x[1000]\n output y[1000]: linear\n x -> y: weights={numbers}\n}}"
    yield "parse a million inline weights", lambda: netdsl.parse(spec), "`json.loads`", lambda: json.loads(numbers), 0.1
    edges = irregular_edges(100_000)
    graph = graph_of(edges)
    name = "100,000 irregular edges to the first prediction"
    yield name, lambda: first_prediction(graph), "networkx building them", lambda: graph_of(edges), 0.1


def predicting():
    for shape, rows in ("5-20-1", 1), ("5-20-1", 1000), ("5-20-1", 10**6), ("784-300-10", 1), ("784-300-10", 20_000):
        model = netdsl.load(shape)
        X = RNG.normal(size=(rows, int(shape.partition("-")[0]))).astype("float32").squeeze()
        times, plain = max(1, 2000 // rows), by_hand(model)
        ours, theirs = (repeated(lambda f=f, X=X: f(X), times) for f in (model.predict, plain))
        yield f"predict {rows:,} × {shape}" + f", {times:,} times" * (times > 1), ours, "NumPy by hand", theirs, None
    network = netdsl.parse(
        "network e {\n input x[8]\n hidden h[32]: tanh\n output y[4]\n x -> h -> y\n h -> h: delay=1\n}"
    )
    model, X = netdsl.Model(network), RNG.normal(size=(10_000, 8)).astype("float32")
    into, within, out = (model.weights(*ends) for ends in ("xh", "hh", "hy"))

    def stepwise():
        h = np.zeros(32, "float32")
        for x in X:
            h = np.tanh(into @ x + within @ h)
            np.reciprocal(1 + np.exp(-(out @ h)))

    stream = model.stream()
    yield (
        "stream 10,000 steps of an Elman network",
        lambda: [stream.step(x) for x in X],
        "NumPy by hand",
        stepwise,
        None,
    )
    yield "predict 10,000 Elman steps as one sequence", lambda: model.predict(X), "NumPy by hand", stepwise, None


def methods():
    X = RNG.normal(size=(2000, 10)).astype("float32")
    Y = np.tanh(X[:, :2] * X[:, 2:4])
    network = netdsl.parse("network n = 10-12-2: output=linear")
    plain = by_hand(netdsl.Model(network))
    searching = {"alopex": 1, "reinforce": 1, "evolve": 40}
    descending = dict.fromkeys(("sgd", "adam", "rprop", "quickprop", "adaptive", "lbfgs"), 3)
    for method, passes in (descending | searching).items():
        epochs = 6000 // passes

        def fit(method=method, epochs=epochs):
            batch = {"batch": 32} if method in ("sgd", "adam") else {}
            assert netdsl.Model(network).fit(X, Y, method, epochs=epochs, **batch).epochs == epochs

        baseline = f"{passes} NumPy forward pass{'es' * (passes > 1)} an epoch"
        yield f"`{method}`, {epochs:,} epochs of 2,000 rows", fit, baseline, repeated(lambda: plain(X), 6000), None
    model = netdsl.Model(network)
    gradients = repeated(lambda: model.gradient(X, Y), 300)
    yield (
        "`gradient` of 2,000 rows, 300 times",
        gradients,
        "3 NumPy forward passes",
        repeated(lambda: plain(X), 900),
        None,
    )


def files():
    model = netdsl.load("1000-1000-10")
    values = model.parameters.copy()

    def save_plainly():
        with open("plain.npy", "wb") as file:
            np.save(file, values)
            os.fsync(file.fileno())

    yield "save a million weights", lambda: model.save("m.safetensors"), "`numpy.save`, synced", save_plainly, None
    yield (
        "load a million weights",
        lambda: netdsl.load("m.safetensors"),
        "`numpy.load`",
        lambda: np.load("plain.npy"),
        None,
    )
    as_text = "`json.dumps` of the weights", lambda: json.dumps(values.tolist()), None
    for kind in "net", "c", "onnx":
        yield f"export a million weights as `.{kind}`", lambda kind=kind: model.export(f"m.{kind}"), *as_text
    sizes = np.array([500, 500, 10], np.uint32)
    fann.call("save", fann.call("create_standard_array", 3, sizes, result=c_void_p), b"fann.net")
    theirs = "FANN", lambda: fann.call("create_from_file", b"fann.net"), None
    yield "import a FANN network of 255,000 weights", lambda: netdsl.load("fann.net"), *theirs


def commands():
    penguins, table = shipped("specs") / "penguins.net", shipped("specs") / "penguins.csv"
    lines = table.read_text().splitlines()
    Path("many.csv").write_text("\n".join([lines[0], *lines[1:] * 1000]))
    floor = "`import numpy`", process("-c", "import numpy"), None
    plotting = "`import matplotlib.pyplot`", process("-c", "import matplotlib.pyplot"), None
    reading = "pandas reading and writing it", process("-c", "import pandas; pandas.read_csv('many.csv').to_csv('o')")
    yield "`train` penguins", command("train", penguins, "-o", "p.safetensors"), *floor
    yield "`predict` penguins", command("predict", "p.safetensors", table), *floor
    yield "`predict` 344,000 rows", command("predict", "p.safetensors", "many.csv", "-o", "o.csv"), *reading, None
    yield "`eval` 344,000 rows", command("eval", "p.safetensors", "many.csv"), *reading, None
    yield "`explain` XOR", command("explain", "2-1-1x", "--input", "1 0", "--target", "1"), *floor
    yield "`export` to C", command("export", "p.safetensors", "-o", "p.c"), *floor
    yield "`draw` a small network", command("draw", "2-3-1", "-o", "a.svg"), *floor
    yield "`draw` 784-500-300-10x", command("draw", "784-500-300-10x", "-o", "a.svg"), *floor
    yield "`draw` 2,000 links by units", command("draw", "20-40-30", "--units", "-o", "a.svg"), *floor
    yield "`plot` a learning curve", command("plot", "p.safetensors", "-o", "a.png"), *plotting
    yield "`report` penguins", command("report", "p.safetensors", "-o", "a.html"), *plotting


GROUPS = {group.__name__: group for group in (starting, building, predicting, methods, files, commands)}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--only", nargs="+", choices=GROUPS, default=GROUPS)
    chosen, results = parser.parse_args().only, []
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for name, ours, baseline, theirs, target in (case for group in chosen for case in GROUPS[group]()):
            results.append((name, seconds(ours), baseline, seconds(theirs), target))
    heading("feature", "netdsl, ms", "against", "ms", "ratio", "target")
    for name, ours, baseline, theirs, target in sorted(results, key=lambda result: result[3] / result[1]):
        row(name, f"{ours * 1e3:,.1f}", baseline, f"{theirs * 1e3:,.1f}", f"{theirs / ours:.2f}", target or "")


if __name__ == "__main__":
    main()
