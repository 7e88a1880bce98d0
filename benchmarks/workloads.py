"""Training jobs, described so that netdsl and each peer can run exactly the same one."""

import itertools
import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

import netdsl

RATES = {"sgd": 0.05, "adam": 0.001, "rprop": 0.1}


@dataclass
class Workload:
    """`sizes` are the layers' widths. `steps` counts an `elman`'s steps, or the frames under a `tdnn`'s windows."""

    sizes: tuple[int, ...]
    method: str = "sgd"
    batch: int = 1
    rows: int = 1024
    hidden: str = "sigmoid"
    output: str = "sigmoid"
    kind: str = "layered"  # or skips, tdnn, elman
    steps: int = 1

    def __str__(self):
        shape = "-".join(map(str, self.sizes))
        prefix = {"tdnn": f"TDNN {self.steps}×", "elman": "Elman "}.get(self.kind, "")
        suffix = {"skips": " with skips", "elman": f", {self.steps} steps"}.get(self.kind, "")
        batch = (
            "online" if self.batch == 1 else f"{self.rows:,} rows" if self.batch == self.rows else f"batch {self.batch}"
        )
        return f"{prefix}{shape}{suffix}, {self.method}, {batch}"

    @property
    def rate(self):
        is_bounded = self.hidden == self.output == "sigmoid"
        return RATES[self.method] / (10 if self.method == "sgd" and not is_bounded else 1)  # or it may diverge

    @property
    def names(self):
        return ["x", *(f"h{n}" for n in range(1, len(self.sizes) - 1)), "y"]

    @property
    def links(self):
        return list(itertools.combinations(self.names, 2) if self.kind == "skips" else itertools.pairwise(self.names))

    def model(self):
        net, names = netdsl.Network("benchmark"), self.names
        if self.kind == "tdnn":
            bands, first, second = self.sizes
            net.input("x", (self.steps, bands)).hidden("h1", ("_", first), self.hidden)
            net.hidden("h2", ("_", second), self.hidden).output("y", second, self.output)
            net.link("x", "h1", "window(3)").link("h1", "h2", "window(5)").link("h2", "y", "pool(all, gain=true)")
            return netdsl.Model(net)
        net.input("x", self.sizes[0])
        for name, size in zip(names[1:-1], self.sizes[1:-1], strict=True):
            net.hidden(name, size, self.hidden)
        net.output("y", self.sizes[-1], self.output)
        for source, target in self.links:
            net.link(source, target)
        if self.kind == "elman":
            net.link("h1", "h1", delay=1)
        return netdsl.Model(net)

    @cached_property
    def start(self):
        """The starting weights, [to, from] by (source, target), and the biases by layer."""
        model = self.model()
        weights = {(link.source.layer, link.target.layer): None for link in model.state.machine.wiring.links}
        values = {"-".join(ends): model.weights(*ends) for ends in weights}
        return values | {name: model.bias(name).ravel() for name in list(model.network.layers)[1:]}

    @cached_property
    def data(self):
        """Inputs, and targets that a random teacher gives them."""
        rng = np.random.default_rng(0)
        lead = (self.rows, self.steps) if self.kind == "elman" else (self.rows,)
        inputs = rng.normal(size=(*lead, self.sizes[0] * (self.steps if self.kind == "tdnn" else 1)))
        scores = inputs @ rng.normal(size=(inputs.shape[-1], self.sizes[-1])) / math.sqrt(inputs.shape[-1])
        targets = scores == scores.max(-1, keepdims=True) if self.output == "softmax" else 0.5 + 0.4 * np.tanh(scores)
        return inputs.astype(np.float32), targets.astype(np.float32)

    def loss(self, outputs):
        outputs, targets = np.asarray(outputs, float).reshape(self.data[1].shape), self.data[1]
        terms = -targets * np.log(outputs + 1e-30) if self.output == "softmax" else (outputs - targets) ** 2 / 2
        return terms.sum(-1).mean()

    @property
    def flops(self):
        """For one example: two for each weight forwards, two for its gradient, and two more to pass that back."""
        return self.steps * sum(
            w.size * (4 if key.startswith("x-") else 6) for key, w in self.start.items() if "-" in key
        )


def with_netdsl(workload, restarts=1):
    """Each runner gives `train(epochs)`, which starts afresh and returns a function for the outputs."""
    model = workload.model()
    start = model.parameters.copy()

    def train(epochs):
        model.parameters = start
        model.state.machine.memory.clear()
        options = {"rate": workload.rate, "batch": "all" if workload.method == "rprop" else workload.batch}
        model.fit(*workload.data, method=workload.method, epochs=epochs, shuffle=False, restarts=restarts, **options)
        return lambda: model.predict(workload.data[0])

    return train


ADAM = {"method": "adam", "hidden": "relu", "output": "softmax"}
ELMAN = {"method": "adam", "hidden": "tanh", "output": "linear", "kind": "elman", "steps": 50, "rows": 256}
XOR = Workload((2, 1, 1), kind="skips")
WIDE = Workload((784, 256, 10), batch=64, rows=4096, **ADAM)
WIDEST = Workload((784, 1024, 1024, 10), batch=256, rows=4096, **ADAM)
STANDARD = [
    XOR,
    Workload((5, 20, 1)),
    Workload((100, 16, 5)),
    Workload((203, 80, 26)),
    Workload((21, 16, 8, 3), "rprop", batch=3584, rows=3584, kind="skips"),
    Workload((64, 64, 10), batch=32, rows=2048, **ADAM),
    WIDE,
    WIDEST,
    Workload((16, 8, 3), kind="tdnn", steps=15),
    Workload((16, 8, 3), batch=32, kind="tdnn", steps=15),
    Workload((8, 32, 4), batch=1, **ELMAN),
    Workload((8, 32, 4), batch=32, **ELMAN),
]


def drawn(rng):
    """A workload of random shape, topology, optimiser and batch."""
    kind = rng.choice(["layered", "layered", "layered", "skips", "tdnn", "elman"])
    method = rng.choice(["sgd", "sgd", "adam", "adam", "rprop"])
    depth = 3 if kind in ("tdnn", "elman") else rng.randint(3, 5)
    widest = {"tdnn": 24, "elman": 64}.get(kind, 200)
    sizes = [round(3 * (widest / 3) ** rng.random()) for _ in range(depth - 1)] + [rng.randint(2, 12)]
    batch = rng.choice([1, 1, 4, 10, 16, 32, 50, 128])
    rows = batch * max(2, (200 if kind == "elman" else 1000) // batch)
    hidden, output = rng.choice(["sigmoid", "tanh", "relu"]), rng.choice(["sigmoid", "linear", "softmax"])
    steps = rng.randint(9, 40) if kind in ("tdnn", "elman") else 1
    return Workload(tuple(sizes), method, rows if method == "rprop" else batch, rows, hidden, output, kind, steps)
