"""A network of layers and links, and a run of it over a batch of sequences.

There is no schedule: a layer's value at a step is computed when it is first asked for.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from oracle.formulas import Formula, where
from oracle.integrators import INTEGRATORS
from oracle.patterns import Connections
from oracle.values import Value, constant, product, reshape, scatter, total


@dataclass(eq=False)
class Weights:
    """A link's weights, a layer's biases, or the values of one `learn`."""

    values: np.ndarray
    learns: np.ndarray  # for each value; one that is frozen or masked out does not
    decays: bool = False
    rate: float = 1
    bounds: tuple = (-np.inf, np.inf)


@dataclass(eq=False)
class Link:
    source: str
    connections: Connections
    weights: Weights
    kind: str = "product"  # or "distance" or "diffusive"
    prepare: Callable = lambda source: source  # what a lookup or a pool does to the source before the weights


@dataclass(eq=False)
class Integration:
    states: list
    dt: Formula
    steps: int
    by: str


@dataclass(eq=False)
class Layer:
    role: str
    shape: tuple
    formula: Formula | None = None  # its value or, in a state, its derivative; `net` is the bias plus the links
    bias: Weights | None = None
    learned: list = field(default_factory=list)
    links: list = field(default_factory=list)
    start: np.ndarray | float = 0.0
    is_on: np.ndarray | float = 1.0
    integration: Integration | None = None
    loss: Formula | None = None

    @property
    def size(self):
        return math.prod(self.shape)

    @property
    def reads(self):
        """The layers whose present values it needs."""
        linked = {link.source for link in self.links if 0 in link.connections.delay}
        return linked | (self.formula.reads if self.formula else set())


@dataclass
class Network:
    layers: dict = field(default_factory=dict)
    weights: list = field(default_factory=list)
    penalties: list = field(default_factory=list)

    def named(self, role):
        return [name for name, layer in self.layers.items() if layer.role == role]

    def split(self, role, vectors):
        """Each input or output layer's part of the last axis."""
        ends = np.cumsum([self.layers[name].size for name in self.named(role)])
        return dict(zip(self.named(role), np.split(vectors, ends[:-1], axis=-1), strict=True))

    def downstream(self, names):
        """Those layers, and all that follow from them within one step."""
        more = {name for name, layer in self.layers.items() if layer.reads & names} - names
        return self.downstream(names | more) if more else names


def padded(sequences):
    """As [step, sequence, unit]. A short sequence repeats its last step, which nothing that counts will read."""
    return np.array(
        [[each[min(step, len(each) - 1)] for each in sequences] for step in range(max(map(len, sequences)))]
    )


class Run:
    def __init__(self, network, sequences, is_training=False):
        self.network, self.is_training = network, is_training
        self.lengths = np.array([len(sequence) for sequence in sequences])
        self.variables = {each: Value(each.values[None], is_variable=True) for each in network.weights}
        self.inputs = [Value(step, is_variable=True) for step in padded(sequences)]
        self.moments = [Moment(self, step) for step in range(len(self.inputs))]
        self.matrices = {}

    def outputs(self):
        """For each sequence, an array of [step, unit]."""
        names, rows = self.network.named("output"), np.ones((len(self.lengths), 1))
        steps = np.array([np.hstack([rows * flat(now.read(name)).data for name in names]) for now in self.moments])
        return [steps[:length, row] for row, length in enumerate(self.lengths)]

    def matrix(self, link, delay, shape):
        """The link's weights at one delay, as [to, from], and where it has any."""
        if (link, delay) not in self.matrices:
            tap = link.connections.where(link.connections.delay == delay)
            places, size = np.ravel_multi_index((tap.target, tap.source), shape), math.prod(shape)
            weights = scatter(self.variables[link.weights].take(tap.weight) * tap.factor, places, size)
            self.matrices[link, delay] = reshape(weights, shape), np.bincount(places, minlength=size).reshape(shape)
        return self.matrices[link, delay]


def flat(x):
    return reshape(x, -1)


class Moment:
    """The values of the layers at one step."""

    def __init__(self, run, step):
        self.run, self.step, self.is_training = run, step, run.is_training
        self.layers, self.known = run.network.layers, {}

    def read(self, name, delay=0):
        layer = self.layers[name]
        if delay > self.step:
            return self.shaped(layer, layer.start)
        if delay:
            return self.run.moments[self.step - delay].read(name)
        if name not in self.known:
            self.known[name] = self.compute(name, layer)
        return self.known[name]

    def reversed(self, formula):
        mirrors = self.run.lengths - 1 - self.step
        return sum(Value(1.0 * (mirrors == now.step)) * formula(now) for now in self.run.moments)

    def compute(self, name, layer):
        if layer.role == "input":
            units = self.run.network.split("input", np.arange(*self.run.inputs[0].shape))[name]
            return self.shaped(layer, self.run.inputs[self.step].take(units.reshape(layer.shape)))
        if layer.integration:
            self.known |= self.advance(layer.integration)
            return self.known[name]
        return self.shaped(layer, self.evaluate(name))

    def shaped(self, layer, value):
        return where(np.broadcast_to(layer.is_on, layer.shape), value, 0)

    def evaluate(self, name):
        layer = self.layers[name]
        net = constant(np.zeros(layer.size))
        for link in layer.links:
            for delay in np.unique(link.connections.delay):
                net += self.carried(link, delay, name)
        net = reshape(net, layer.shape) + (self.run.variables[layer.bias] if layer.bias else 0)
        return layer.formula(self, net=net, learned=[self.run.variables[each] for each in layer.learned])

    def carried(self, link, delay, target):
        x = flat(link.prepare(self.read(link.source, delay)))
        weights, is_there = self.run.matrix(link, delay, (self.layers[target].size, *x.shape))
        if link.kind == "distance":
            return total(is_there * (weights - x) ** 2, axis=1)
        if link.kind == "diffusive":
            return product(weights, x) - total(weights, axis=1) * flat(self.read(target, delay))
        return product(weights, x)

    def advance(self, integration):
        moving = self.run.network.downstream(set(integration.states))
        states = {name: self.read(name, 1) for name in integration.states}
        dt = integration.dt(self) / integration.steps
        for _ in range(integration.steps):
            states = INTEGRATORS[integration.by](lambda values: Stage(self, moving, values), states, dt)
        return states


class Stage(Moment):
    """A moment within a step, at which some states have the given values and the layers in `moving` follow them."""

    def __init__(self, held, moving, states):
        super().__init__(held.run, held.step)
        self.held, self.moving, self.known = held, moving, dict(states)

    def compute(self, name, layer):
        return super().compute(name, layer) if name in self.moving else self.held.read(name)

    def derivative(self, name):
        return self.shaped(self.layers[name], self.evaluate(name))

    def own_slope(self, name):
        """How a derivative that is linear in its own state changes with it, with all else held."""
        layer = self.layers[name]
        learned = [self.run.variables[each] for each in layer.learned]
        nudged = Stage(self, {name}, {name: self.read(name) + 1})
        return layer.formula(nudged, net=0, learned=learned) - layer.formula(self, net=0, learned=learned)
