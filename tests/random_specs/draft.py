"""Writing a spec and its meaning side by side: each call adds a statement to one, and the same thing to the other."""

import random
from dataclasses import dataclass, field

import numpy as np
from oracle import patterns
from oracle.formulas import ACTIVATIONS, LEARN, Formula
from oracle.network import Integration, Layer, Link, Network, Weights
from oracle.training import LOSSES
from oracle.values import constant


@dataclass
class Spec:
    """What the top level and all uses of blocks add to."""

    numbers: np.random.Generator  # draws weights, so that no two are equal
    widest: int
    has_time: bool  # whether it may look at other steps
    meaning: Network = field(default_factory=Network)
    files: dict = field(default_factory=dict)  # text or an array, by file name
    declarations: list = field(default_factory=list)
    settings: list = field(default_factory=list)
    weights: dict = field(default_factory=dict)  # by a name that tied uses of a block have in common
    inputs: dict = field(default_factory=dict)  # for an input that is not normal, a function from a shape to its data

    def file(self, suffix, contents):
        name = f"file{len(self.files)}.{suffix}"
        self.files[name] = contents
        return f'"{name}"'

    def written(self, array):
        return str(array.tolist()) if array.size < 9 else self.file("npy", array.copy())


def statement(subject, *bare, **options):
    listed = [*filter(None, bare), *(f"{name}={value}" for name, value in options.items() if value is not None)]
    return f"{subject}: {', '.join(listed)}" if listed else subject


class Draft:
    """The top level of a spec, or one use of a block. Names are those that a statement here would write."""

    def __init__(self, spec, seed, prefix="", owner="", is_frozen=False):
        self.spec, self.random = spec, random.Random(seed)
        self.prefix, self.owner, self.is_frozen = prefix, owner, is_frozen  # `owner` is the use whose weights it has
        self.lines, self.full_names, self.link_count = [], {}, 0
        self.sources, self.targets = [], []  # the layers that later parts may read, and those that may take more links

    def __getitem__(self, name):
        return self.spec.meaning.layers[self.full_names[name]]

    def new_name(self):
        return f"n{len(self.full_names)}"

    def units(self, end):
        """The numbers of the units of a layer, or of a selection such as `h[1:3]`."""
        name, bracket, selection = end.partition("[")
        return np.atleast_1d(eval(f"units{bracket}{selection}", {"units": patterns.numbered(*self[name].shape)}))

    def formula(self, text):
        return Formula(text, self.full_names)

    def declare(self, name, shape, role="hidden"):
        """Make a name known, so that formulas can read the layer before `layer` has described it."""
        self.full_names[name] = self.prefix + name
        return self.spec.meaning.layers.setdefault(self.prefix + name, Layer(role, tuple(shape)))

    def draw(self, key, shape, spread, learns=True, **traits):
        """New weights and True, or those of the use that this one is tied to and False."""
        if self.owner + key in self.spec.weights:
            return self.spec.weights[self.owner + key], False
        learns = np.broadcast_to(learns, shape) & (not self.is_frozen)
        weights = Weights(self.spec.numbers.normal(0, spread, shape), learns, **traits)
        self.spec.weights[self.owner + key] = weights
        self.spec.meaning.weights.append(weights)
        return weights, True

    def given(self, subject, values):
        """The options that state these weights. Each use of a block has its own, so there they go in a `set`."""
        if self.prefix and values:
            self.spec.settings.append(statement(f'set "{self.prefix}{subject}"', **values))
        return {} if self.prefix else values

    def layer(self, name, shape, activation=None, *, formula=None, derivative=None, role="hidden", **options):
        """`bias` is the shape of the biases, or None. `loss`, `off` and `start` have a meaning, and others none."""
        layer = self.declare(name, shape or self.shape_of(formula), role)
        text = formula or derivative or (f"{activation}(net)" if activation in ACTIVATIONS else activation)
        layer.formula = text and self.formula(text)
        values = self.layer_weights(name, text or "", options.pop("bias", layer.shape), "frozen" not in options)
        if "loss" in options:
            layer.loss = self.formula(LOSSES[options["loss"]])
        if "off" in options:
            layer.is_on = ~np.isin(self.units(name), options["off"])
        if "start" in options:
            layer.start = np.array(options["start"])
        if layer.bias is None and "net" in (text or ""):
            options["bias"] = "none"
        subject = f"{role} {name}{list(shape) if shape else ''}" + (f" = {formula}" if formula else "")
        options |= self.given(name, values)
        self.lines.append(statement(subject, activation=activation, derivative=derivative, **options))
        return name

    def layer_weights(self, name, text, bias_shape, learns):
        layer, values = self[name], {}
        if "net" in text and bias_shape:
            layer.bias, is_new = self.draw(f"{name} bias", bias_shape, 0.4, learns)
            if is_new:
                values["bias"] = self.spec.written(layer.bias.values)
        for number, axis in enumerate(LEARN.findall(text)):
            sizes = [n if not axis or at == int(axis) % len(layer.shape) else 1 for at, n in enumerate(layer.shape)]
            learned, is_new = self.draw(f"{name} learned {number}", sizes, 0.4, learns)
            layer.learned.append(learned)
            if is_new:
                values["learned"] = [np.squeeze(each.values).tolist() for each in layer.learned]
        return values

    def shape_of(self, formula):
        return self.formula(formula)(Shapes(self.spec.meaning), learned=[1] * 9).shape or (1,)

    def link(self, source, target, pattern=None, written=None, *, delay=0, gain=1, mask=None, **options):
        """`pattern` is the meaning of the text `written`. Any `kind` and `prepare` are those of the `Link`."""
        pattern = pattern or patterns.full(self.units(source), self.units(target))
        connections, shape = patterns.tapped(pattern, np.atleast_1d(delay))
        if mask is not None:
            connections = connections.where(np.broadcast_to(mask, shape).ravel()[connections.weight])
            options["mask"] = self.spec.written(1 * np.broadcast_to(mask, shape))
        spread = gain * (len(set(connections.target)) / len(connections.target)) ** 0.5
        learns = (True if mask is None else mask) & ("frozen" not in options)
        key = options.get("name", f"#{self.link_count}")
        weights, is_new = self.draw(key, shape, spread, learns, decays=True, rate=options.get("rate", 1))
        if "keep_sign" in options:
            weights.bounds = np.where(weights.values > 0, 1e-12, -np.inf), np.where(weights.values > 0, np.inf, -1e-12)
        options |= self.given(key, {"weights": self.spec.written(weights.values)} if is_new else {})
        return self.connect(source, target, connections, weights, written, delay=delay or None, **options)

    def connect(
        self, source, target, connections, weights, /, written=None, arrow="->", kind=None, prepare=None, **options
    ):
        """A link whose weights have been made."""
        ends = [end.partition("[")[0] for end in (source, target)]
        link = Link(self.full_names[ends[0]], connections, weights, kind or "product", prepare or Link.prepare)
        self[ends[1]].links.append(link)
        if arrow == "<->":
            self[ends[0]].links.append(Link(self.full_names[ends[1]], connections.transposed(), weights, link.kind))
        self.lines.append(statement(f"{source} {arrow} {target}", written, kind, **options))
        self.link_count += 1
        return link

    def integrate(self, states, dt, steps, by):
        integration = Integration([self.full_names[name] for name in states], self.formula(str(dt)), steps, by)
        for name in states:
            self[name].integration = integration
        self.lines.append(statement(f"integrate {', '.join(states)}", dt=dt, steps=steps, by=by))

    def penalty(self, formula):
        self.spec.meaning.penalties.append(self.formula(formula))
        self.lines.append(f"penalty {formula}")

    def unwritten(self, name, formula):
        """A layer that the meaning needs and the spec does not name."""
        self.layer(name, None, formula=formula)
        self.lines.pop()
        return name

    def use(self, name, block, body, argument, more="", seed=0, **options):
        """Use a block on an argument and `more`, and return the statements of its body.

        `body(draft)` drafts the block, with the argument as `x`, and returns the name of its result.
        """
        self.lines.append(statement(f"hidden {name} = {block}({argument}{more})", **options))
        if "reverse" in options:
            argument = f"reversed({argument})"
        latest = self.full_names[argument if argument in self.full_names else self.unwritten(f"{name}_in", argument)]
        for copy in range(options.get("repeat", 1)):
            part, shared_part = (f".{copy}.", ".0.") if "repeat" in options else (".", ".")
            owner = self.owner + options.get("tie", name) + (shared_part if "shared" in options else part)
            inner = Draft(self.spec, seed, self.prefix + name + part, owner, self.is_frozen or "frozen" in options)
            inner.full_names, inner.sources = {"x": latest, "gap": "gap"}, ["x"]
            latest = inner.full_names[body(inner)]
            self.link_count += inner.link_count
            self.full_names |= {name + part + short: full for short, full in inner.full_names.items()}
        self.full_names[name] = latest
        if "reverse" in options:
            self.full_names[name] = self.full_names[self.unwritten(f"{name}_out", f"reversed({name})")]
        return inner.lines


class Shapes:
    """A moment at which every unit is 1, to find the shape of a formula."""

    is_training = 1

    def __init__(self, network):
        self.layers = network.layers

    def read(self, name, delay):
        return constant(np.ones(self.layers[name].shape))

    def reversed(self, formula):
        return formula(self)
