"""Training jobs, described so that netdsl and each peer can run exactly the same one."""

import itertools
import math
import re
from dataclasses import dataclass
from functools import cached_property

import numpy as np

import netdsl

RATES = {"sgd": 0.05, "adam": 0.001, "rprop": 0.1}
SOLVER_STEPS, HEADS, DEPTH = 2, 4, 2  # in each row of continuous time; and a transformer's heads and layers

# Networks over sequences, whose sizes are those of the input, the state and the output: a title, and the state `h`.
CELLS = {
    "elman": ("Elman", "hidden h[{1}]: {hidden}\n x -> h\n h -> h: delay=1"),
    "lstm": ("LSTM", "hidden h = lstm(x, {1})"),
    "gru": ("GRU", "hidden h = gru(x, {1})"),
    "ctrnn": ("CT-RNN by RK4", f"hidden h = ctrnn(x, {{1}}, steps={SOLVER_STEPS}, by=rk4)"),
    "ltc": ("LTC", f"hidden h = ltc(x, {{1}}, steps={SOLVER_STEPS})"),
    "cfc": ("CfC", "hidden h = cfc(x, {1})"),
    "spiking": ("spiking", "hidden h = lif(x, {1}, threshold=0.5)"),
}
# The title and the spec of each kind of network, with its sizes as {0}, {1} and so on.
KINDS = {
    kind: (
        title + " {0}-{1}-{2}, {steps} steps",
        "input x[{0}]\n" + state + "\n output y[{2}]: {output}\n h -> y",
    )
    for kind, (title, state) in CELLS.items()
} | {
    "tdnn": (
        "TDNN {steps}×{0}-{1}-{2}",
        """input x[{steps}, {0}]
        hidden h1[_, {1}], h2[_, {2}]: {hidden}
        output y[{2}]: {output}
        x -> h1: window(3)
        h1 -> h2: window(5)
        h2 -> y: pool(all, gain=true)""",
    ),
    "convolution": (
        "convolutions {steps}×{steps}×{0}-{1}-{2}-{3}",
        """input x[{steps}, {steps}, {0}]
        hidden h1[_, _, {1}], h2[_, _, {2}]: {hidden}
        hidden p1[_, _, {1}], p2[_, _, {2}]: linear, bias=none
        output y[{3}]: {output}
        x -> h1: window(5, 5)
        h1 -> p1: pool(2, 2, by=max)
        p1 -> h2: window(5, 5)
        h2 -> p2: pool(2, 2, by=max)
        p2 -> y""",
    ),
    "embedding": (
        "embedding of {steps} in {0:,}, {1}-{2}-{3}",
        """input x[{steps}]
        hidden e[_, {1}]: linear, bias=none
        hidden h[{2}]: {hidden}
        output y[{3}]: {output}
        x -> e: lookup({0})
        e -> h -> y""",
    ),
    "transformer": (
        "transformer of {steps} in {0}, {1}-{2}",
        f"""input x[{{steps}}]
        hidden e[_, {{1}}]: linear, bias=none
        hidden placed = e + learn(0)
        hidden h = transformer(placed, {HEADS}, {{2}}, causal=true): repeat={DEPTH}
        output y[_, {{0}}]: softmax(axis=-1)
        x -> e: lookup({{0}})
        h -> y: window(1)""",
    ),
}


@dataclass
class Workload:
    """`sizes` are the layers' widths. `steps` counts a sequence's steps, frames or symbols, or an image's rows."""

    sizes: tuple[int, ...]
    method: str = "sgd"
    batch: int = 1
    rows: int = 1024
    hidden: str = "sigmoid"
    output: str = "sigmoid"
    kind: str = "layered"  # or skips, or one of KINDS
    steps: int = 1

    def __str__(self):
        plain = "-".join(map(str, self.sizes)) + " with skips" * (self.kind == "skips")
        title = self._filled(KINDS[self.kind][0]) if self.kind in KINDS else plain
        batch = (
            "online" if self.batch == 1 else f"{self.rows:,} rows" if self.batch == self.rows else f"batch {self.batch}"
        )
        return f"{title}, {self.method}, {batch}"

    def _filled(self, template):
        return template.format(*self.sizes, steps=self.steps, hidden=self.hidden, output=self.output)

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
        if self.kind in KINDS:
            return netdsl.Model(netdsl.parse(self._filled(KINDS[self.kind][1])))
        net = netdsl.Network("benchmark").input("x", self.sizes[0])
        for name, size in zip(self.names[1:-1], self.sizes[1:-1], strict=True):
            net.hidden(name, size, self.hidden)
        net.output("y", self.sizes[-1], self.output)
        for source, target in self.links:
            net.link(source, target)
        return netdsl.Model(net)

    @cached_property
    def start(self):
        """The starting values, under names such as `x->h`, `h.bias` and `h.learn0`. Weights are [to, ..., from]."""
        return {re.sub('"|@1', "", key): value.copy() for key, value in self.model().state.values().items()}

    @cached_property
    def data(self):
        """Inputs, and targets that a random teacher gives them. Symbols are whole numbers."""
        rng = np.random.default_rng(0)
        if self.kind == "transformer":
            symbols = rng.integers(self.sizes[0], size=(self.rows, self.steps))
            return symbols, (symbols + np.roll(symbols, 1, axis=1)) % self.sizes[0]
        if self.kind == "embedding":
            inputs = rng.integers(self.sizes[0], size=(self.rows, self.steps))
            features = rng.normal(size=self.sizes[0])[inputs]
        else:
            lead = (self.rows, self.steps) if self.kind in CELLS else (self.rows,)
            positions = {"tdnn": self.steps, "convolution": self.steps**2}.get(self.kind, 1)
            inputs = features = rng.normal(size=(*lead, positions * self.sizes[0])).astype(np.float32)
        scores = features @ rng.normal(size=(features.shape[-1], self.sizes[-1])) / math.sqrt(features.shape[-1])
        targets = scores == scores.max(-1, keepdims=True) if self.output == "softmax" else 0.5 + 0.4 * np.tanh(scores)
        return inputs, targets.astype(np.float32)

    def loss(self, outputs):
        targets = np.eye(self.sizes[0])[self.data[1]] if self.kind == "transformer" else self.data[1]
        outputs = np.asarray(outputs, float).reshape(targets.shape)
        terms = -targets * np.log(outputs + 1e-30) if self.output == "softmax" else (outputs - targets) ** 2 / 2
        return terms.sum(-1).mean()

    @property
    def flops(self):
        """Of the links, for one example: two a connection forwards, two for its gradient, and two to pass that back."""
        total = 0
        for link in self.model().state.machine.wiring.links:
            connections = math.prod(counter.value.extent for counter in link.index_map.counters)
            if link.tensor and not link.index_map.choice:
                total += connections * (4 if link.source.layer == "x" else 6)
        return total * (self.steps if self.kind in CELLS else 1)


def with_netdsl(workload, restarts=1):
    """Each runner gives `train(epochs)`, which starts afresh and returns a function for the outputs."""
    model = workload.model()
    start = model.parameters.copy()

    def train(epochs):
        model.parameters = start
        model.state.machine.memory = {}
        options = {"rate": workload.rate, "batch": "all" if workload.method == "rprop" else workload.batch}
        model.fit(*workload.data, method=workload.method, epochs=epochs, shuffle=False, restarts=restarts, **options)
        return lambda: model.predict(workload.data[0])

    return train


ADAM = {"method": "adam", "hidden": "relu", "output": "softmax"}
SEQUENCES = {"method": "adam", "hidden": "tanh", "output": "linear", "steps": 50}
XOR = Workload((2, 1, 1), kind="skips")
STANDARD = {
    "xor": XOR,
    "dense-20": Workload((5, 20, 1)),
    "dense-16": Workload((100, 16, 5)),
    "dense-80": Workload((203, 80, 26)),
    "skips": Workload((21, 16, 8, 3), "rprop", batch=3584, rows=3584, kind="skips"),
    "dense-64": Workload((64, 64, 10), batch=32, rows=2048, **ADAM),
    "dense-200": Workload((180, 200, 200, 10), batch=256, rows=4096, **ADAM),
    "dense-256": Workload((784, 256, 10), batch=64, rows=4096, **ADAM),
    "dense-1024": Workload((784, 1024, 1024, 10), batch=256, rows=2048, **ADAM),
    "tdnn-online": Workload((16, 8, 3), kind="tdnn", steps=15),
    "tdnn-batch": Workload((16, 8, 3), batch=32, kind="tdnn", steps=15),
    "convolution-10": Workload((1, 8, 12, 10), batch=32, rows=512, kind="convolution", steps=28, **ADAM),
    "convolution-50": Workload((1, 25, 50, 10), batch=64, rows=512, kind="convolution", steps=28, **ADAM),
    "elman-online": Workload((8, 32, 4), batch=1, rows=256, kind="elman", **SEQUENCES),
    "elman-batch": Workload((8, 32, 4), batch=32, rows=256, kind="elman", **SEQUENCES),
    "lstm-25": Workload((8, 25, 4), batch=1, rows=256, kind="lstm", **SEQUENCES),
    "lstm-50": Workload((12, 50, 4), batch=16, rows=256, kind="lstm", **SEQUENCES),
    "lstm-150": Workload((30, 150, 10), batch=50, rows=200, kind="lstm", **SEQUENCES),
    "gru": Workload((16, 80, 6), batch=32, rows=256, kind="gru", **SEQUENCES),
    "embedding": Workload((5000, 24, 64, 10), batch=32, rows=2048, kind="embedding", steps=12, **ADAM),
    "transformer": Workload((60, 64, 128), batch=16, rows=128, kind="transformer", steps=32, **ADAM),
    "ctrnn": Workload((6, 32, 3), batch=16, rows=128, kind="ctrnn", **SEQUENCES),
    "ltc": Workload((6, 32, 3), batch=16, rows=128, kind="ltc", **SEQUENCES),
    "cfc": Workload((6, 48, 3), batch=32, rows=256, kind="cfc", **SEQUENCES),
    "spiking": Workload((40, 100, 10), batch=32, rows=256, kind="spiking", **SEQUENCES),
}


def drawn(rng):
    """A workload of random shape, topology, optimiser and batch."""

    def size(least, most):
        return round(least * (most / least) ** rng.random())

    kind = rng.choice(["layered", "layered", "layered", "skips", *KINDS])
    method = rng.choice(["sgd", "sgd", "adam", "adam", "rprop"])
    hidden, output = rng.choice(["sigmoid", "tanh", "relu"]), rng.choice(["sigmoid", "linear", "softmax"])
    batch, outputs, steps, rows = rng.choice([1, 1, 4, 10, 16, 32, 50, 128]), rng.randint(2, 12), size(9, 40), 200
    if kind == "transformer":
        sizes, output = [size(10, 100), HEADS * size(4, 24), size(16, 200)], "softmax"
    elif kind == "convolution":
        sizes, steps = [rng.choice([1, 3]), size(4, 32), size(4, 64), outputs], 4 * rng.randint(4, 8)
    elif kind == "embedding":
        sizes, rows = [size(50, 20_000), size(4, 64), size(8, 200), outputs], 1000
    elif kind in CELLS:
        sizes = [size(3, 64), size(8, 160), outputs]
    elif kind == "tdnn":
        sizes, rows = [size(3, 24), size(3, 24), outputs], 1000
    else:
        sizes, rows = [*(size(3, 200) for _ in range(rng.randint(2, 4))), outputs], 1000
    rows = batch * max(2, rows // batch)
    return Workload(tuple(sizes), method, rows if method == "rprop" else batch, rows, hidden, output, kind, steps)
