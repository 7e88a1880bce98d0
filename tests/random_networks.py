"""Seeded random networks that use every part of the language, for property tests."""

import random

import numpy as np

import netdsl
from netdsl.graph.initial import initial_values

FEATURES = frozenset(
    "skips delays taps ties windows pools masks pairs selections one_to_one distance formulas inner settle "  # noqa: SIM905
    "learn softmax frozen lesions weights blocks axes dropout penalties reversed lookups states".split()
)
SMOOTH = ("tanh", "sigmoid", "linear", "softplus", "softsign", "sine", "gaussian")
KINKED = ("relu", "leaky_relu", "satlin", "satlins")
FORMULAS = (
    "{a} * {b}",
    "tanh({a}) - 0.5 * {b}",
    "{a} / (1 + {b}^2)",
    "{a} - mean({b})",
    "sin({a}) + sum({b} * {b}) / 9",
)
# For `a` and `b` of one shape, with two axes.
OVER_AXES = (
    "{a} - mean({b}, axis=-1, keepdims=true)",
    "sum({a} * {b}, axis=0) / size({a}, 0)",
    "softmax({a}, axis=0) * {b}",
    'einsum("id,jd->ij", {a}, {b}) / size({a}, 1)',
    'einsum("ij,ik,ij->kj", {b}, tanh({a}), {b}) / 3',
    "concat({a}, {b}[:, ::-1], axis=-1) * sin(arange(2 * size({a}, 1)))",
    "reshape({a} * {b}, [size({a}, 1), _]) + learn(0.5, axis=0)",
)
KINKED_OVER_AXES = ("max({a}, axis=1) - min({b}, axis=1)", "surrogate({a} > {b}, tanh({a} - {b})) * stop_gradient({b})")


def random_network(seed, features=FEATURES, without=(), smooth=True, widest=7):
    """A valid, sized, differentiable network.

    `features` and `without` choose among FEATURES. With `smooth=False` it may also use activations and pools
    that have kinks, which finite differences can trip over.
    """
    unknown = {*features, *without} - FEATURES
    assert not unknown, unknown
    return _Builder(seed, set(features) - set(without), smooth, widest).build()


class _Builder:
    def __init__(self, seed, features, smooth, widest):
        self.random, self.numbers = random.Random(seed), np.random.default_rng(seed)
        self.features, self.smooth, self.widest = features, smooth, widest
        self.net = netdsl.Network(f"random{seed}", seed=seed)
        self.linkable = []  # layers that may take more links
        self.names = []  # those that the builder has given, without the layers inside blocks

    def build(self):
        for _ in range(self.random.choice((1, 1, 2))):
            shapes = [(self.width(),), (self.random.randint(4, 7), 2), (4, 5), (5, 4, 2)]
            shape = self.random.choice(shapes[: 4 if self.features & {"windows", "pools"} else 2])
            self.net.input(self.named("x"), shape, **self.dropout())
        parts = {"windows": self.window, "pools": self.pool, "formulas": self.formula, "ties": self.tie}
        parts |= {"distance": self.distance, "inner": self.inner, "settle": self.settle, "one_to_one": self.one_to_one}
        parts |= {"blocks": self.block, "axes": self.over_axes, "reversed": self.reversal, "lookups": self.lookup}
        parts |= {"states": self.state}
        chosen = [self.dense, self.dense, *(part for feature, part in parts.items() if feature in self.features)]
        for _ in range(self.random.randint(1, 4)):
            self.random.choice(chosen)(self.last())
        source = self.last()
        for number in range(self.random.choice((1, 1, 2))):
            softmax = self.maybe("softmax", 0.2)
            self.net.output(f"y{number}", self.width() + softmax, "softmax" if softmax else self.activation())
            self.join(source, f"y{number}")
            self.linkable.append(f"y{number}")
        for name in self.names:  # nothing is left dangling
            if not any(link.source.layer == name for link in self.net.links) and name != source:
                self.join(name, "y0")
        for _ in range(2):
            if self.maybe("delays", 0.35):
                self.join(self.random.choice(list(self.net.layers)), self.random.choice(self.linkable), back=True)
        if self.maybe("penalties", 0.25):
            layer = self.random.choice(list(self.net.layers))
            self.net.penalty(self.random.choice(("0.1 * mean({}^2)", "0.03 * sin({})")).format(layer))
        self.net.check()
        return self.with_weights() if self.maybe("weights", 0.3) else self.net

    def with_weights(self):
        wiring = self.net.wire()
        values = {tensor.key: initial_values(tensor, 1) for tensor in wiring.tensors}
        values |= {t.bias.key: self.numbers.normal(0, 0.3, t.bias.shape) for t in wiring.layers.values() if t.bias}
        return self.net.with_values(values)

    def maybe(self, feature, chance):
        return self.random.random() < chance and feature in self.features

    def width(self):
        return self.random.randint(1, self.widest)

    def last(self):
        return self.names[-1]

    def named(self, letter="h"):
        self.names.append(f"{letter}{len(self.names)}")
        return self.names[-1]

    def dropout(self):
        return {"dropout": 0.25} if self.maybe("dropout", 0.1) else {}

    def shape(self, name):
        return self.net.shapes[name]

    def size(self, name):
        return int(np.prod(self.shape(name)))

    def activation(self):
        if self.maybe("learn", 0.1):
            return "tanh(learn(0.8) * net)"
        return self.random.choice(SMOOTH if self.smooth else SMOOTH + KINKED)

    def hidden(self, shape, activation=None, **options):
        name, options = self.named(), options | self.dropout()
        if self.maybe("delays", 0.15):
            options["start"] = 0.25
        self.net.hidden(name, shape, activation=activation or self.activation(), **options)
        return name

    def selection(self, name):
        """The text of a link's end, and how many units it has."""
        if not self.maybe("selections", 0.25):
            return name, self.size(name)
        picks = [self.random.choice(("0", "-1", "::2", "::-1", f"{size // 2}:", ":")) for size in self.shape(name)]
        text = f"[{', '.join(picks)}]"
        kept = [
            1 if ":" not in p else len(range(n)[slice(*(int(b) if b else None for b in p.split(":")))])
            for p, n in zip(picks, self.shape(name), strict=True)
        ]
        return name + text, int(np.prod(kept))

    def delay(self, back=False):
        if self.maybe("taps", 0.15) and "delays" in self.features:
            return self.random.choice(([1, 2], [3, 1]) if back else ([0, 1, 2], [0, 3]))
        return self.random.choice((1, 1, 2)) if back or self.maybe("delays", 0.1) else 0

    def join(self, source, target, back=False):
        (a, sources), (b, targets) = self.selection(source), self.selection(target)
        options = {
            "delay": self.delay(back),
            "frozen": self.maybe("frozen", 0.08),
            "name": f"link{len(self.net.links)}",
        }
        taps = (len(options["delay"]),) if isinstance(options["delay"], list) else ()
        if self.maybe("masks", 0.12):
            options["mask"] = self.numbers.random((*taps, targets, sources)) < 0.7
        elif self.maybe("masks", 0.1):
            options["random"] = 0.6
        elif self.maybe("pairs", 0.15):
            flat = self.numbers.permutation(sources * targets)[: sources + targets]
            options["pairs"] = (flat % sources, flat // sources)
        self.net.link(a, b, **options)

    # ---- Parts: each adds a layer or two after `source`.

    def dense(self, source):
        earlier = list(self.net.layers)
        name = self.hidden(self.width(), **{"bias": None} if self.random.random() < 0.1 else {})
        self.join(source, name)
        if self.maybe("skips", 0.5):
            self.join(self.random.choice(earlier), name)
        if self.maybe("lesions", 0.1):
            self.net.set(f"{name}[0]", "off")
        self.linkable.append(name)
        return name

    def field(self, source):
        shape = self.shape(source)
        return [self.random.randint(1, min(3, size)) for size in shape[: self.random.randint(1, min(2, len(shape)))]]

    def window(self, source):
        size = self.field(source)
        extras = [
            "",
            ", stride=2",
            ", pad=same",
            ", pad=1",
            ", pad=same, stride=2",
            ", pad=same, dilation=2",
            ", shared=false",
        ]
        name = self.hidden((*["_"] * len(size), *self.random.choice(([], [1], [2], [3]))))
        self.net.link(source, name, f"window({str(size)[1:-1]}{self.random.choice(extras)})", delay=self.delay())
        self.linkable.append(name)

    def pool(self, source):
        everything = self.random.random() < 0.3
        extras = ["", ", gain=true", *[", stride=1"] * (not everything), *[", by=max"] * (not self.smooth)]
        name = self.hidden(["_"] * (1 if everything else len(self.shape(source))))
        size = "all" if everything else str(self.field(source))[1:-1]
        self.net.link(source, name, f"pool({size}{self.random.choice(extras)})")

    def one_to_one(self, source):
        name = self.hidden(["_"] * len(self.shape(source)))
        self.net.link(source, name, "one_to_one", delay=self.delay())
        self.linkable.append(name)

    def distance(self, source):
        name = self.hidden(self.width(), "radial(width=learn(3))" if "learn" in self.features else "radial(width=3)")
        self.net.link(source, name, "distance")

    def formula(self, source):
        gate = self.hidden(self.shape(source), "sigmoid")
        self.join(source, gate)
        name = self.named()
        text = self.random.choice(FORMULAS).format(a=source, b=gate) + " + training * normal() / 4" * self.maybe(
            "dropout", 0.2
        )
        text += f" + {gate} * {name}@1" * self.maybe("delays", 0.4) + f" + learn(0.5) * {gate}" * self.maybe(
            "learn", 0.3
        )
        self.net.hidden(name, self.shape(source), formula=text)
        self.linkable.append(gate)

    def grid(self, source, columns):
        """A new layer with two axes."""
        name = self.hidden((self.random.randint(1, 4), columns), "tanh")
        self.join(source, name)
        self.linkable.append(name)
        return name

    def over_axes(self, source):
        a = source if len(self.shape(source)) == 2 and self.size(source) < 50 else self.grid(source, self.width())
        b = self.hidden(self.shape(a), "sigmoid")
        self.join(source, b)
        self.linkable.append(b)
        text = self.random.choice(OVER_AXES + KINKED_OVER_AXES * (not self.smooth)).format(a=a, b=b)
        self.net.hidden(self.named(), formula=text, **self.dropout())

    def block(self, source):
        cells = ("gru({}, 3)", "lstm({}, 2)") * ("delays" in self.features)
        call = self.random.choice((*cells, "residual({}, 3, tanh)", "layer_norm({}, 0.1)", "attention({}, 2, true)"))
        source = self.grid(source, self.random.choice((2, 4))) if "attention" in call else source
        options = self.random.choice(({}, {}, {"repeat": 2}, {"repeat": 2, "shared": True}))
        options = options | self.dropout() if call not in cells else {"repeat": 2} if options else {}
        if self.maybe("reversed", 0.3):
            options["reverse"], self.linkable = True, []  # a link back would put it on a cycle
        self.net.hidden(first := self.named(), formula=call.format(source), **options)
        if self.maybe("ties", 0.3) and not options:
            self.net.hidden(self.named(), formula=call.format(source), tie=first)

    def reversal(self, source):
        text = self.random.choice(("reversed({0})", "{0} * tanh(reversed({0}@1))", "reversed(sin({0})) + {1}@1 / 2"))
        self.net.hidden(name := self.named(), self.shape(source), formula=text.format(source, name))
        self.linkable = []

    def state(self, source):
        """A leaky state with gap junctions, and a layer between it and itself; or else one of the library's cells."""
        by, steps = self.random.choice(("euler", "exponential", "rk4")), self.random.randint(1, 2)
        if self.maybe("blocks", 0.3):
            call = f"{self.random.choice(('ctrnn', 'ltc'))}({source}, {self.width()}, dt=0.3, steps={steps}, by={by})"
            self.net.hidden(self.named(), formula=call)
            return
        state, size = self.named(), self.width() + 1
        rate = "exp(learn(-0.5))" if "learn" in self.features else "0.6"
        self.net.hidden(state, size, derivative=f"{rate} * (tanh(net) - {state})", start=0.1)
        self.join(source, state)
        self.net.link(state, state, "diffusive", symmetric=self.random.random() < 0.5, delay=self.random.randint(0, 1))
        if self.maybe("lesions", 0.2):
            self.net.set(f"{state}[0]", "off")
        self.net.link(state, between := self.hidden(self.width(), "tanh")).link(between, state)
        self.net.integrate(state, dt=0.4, steps=steps, by=by)
        self.linkable.append(state)

    def lookup(self, source):
        """Its numbers come from an input, which needs no gradient. The largest of them picks no row."""
        self.net.hidden(numbers := self.named(), formula="floor(min(abs(2 * x0), 3))")
        name = self.hidden((*self.shape(numbers), self.random.randint(1, 3)))
        self.net.link(numbers, name, "lookup(3)", delay=self.delay())
        self.join(source, name)
        self.linkable.append(name)

    def tie(self, source):
        code = self.hidden(self.width())
        self.net.link(source, code, name=f"to_{code}")
        if self.random.random() < 0.5:
            self.net.link(code, self.hidden(self.shape(source)), "transposed", tie=f"to_{code}")
            return
        twin = self.hidden(self.shape(code), self.net.layers[code].options["activation"], tie=code)
        self.net.link(source, twin, tie=f"to_{code}", delay=int(self.maybe("delays", 0.5)))

    def inner(self, source):
        size = self.width() + 2
        name = self.hidden(size)
        self.join(source, name)
        order = self.numbers.permutation(size)
        below = np.tri(size, k=-1, dtype=bool)[order][:, order]
        form = self.random.choice(["chain", *sorted(self.features & {"masks", "pairs"})])
        if form == "chain":
            self.net.link(f"{name}[0]", f"{name}[1:]").link(f"{name}[1]", f"{name}[-1]")
        elif form == "masks":
            self.net.link(name, name, mask=below)
        else:
            self.net.link(name, name, pairs=np.nonzero(below)[::-1])

    def settle(self, source):
        first = self.hidden(self.width() + 1, "tanh")
        self.join(source, first)
        layers = [first, self.hidden(self.width(), "sigmoid")][: self.random.randint(1, 2)]
        if len(layers) == 1:
            self.net.link(first, self.last())
        self.net.link(first, layers[-1], symmetric=True, init="uniform(-0.3, 0.3)")
        self.net.settle(layers, update=self.random.choice(("async", "layers", "sync")), steps=self.random.randint(1, 4))
