"""Seeded random specs that combine the language's features, each with its meaning for the oracle.

To cover a new feature, give its meaning in `oracle/`, and add a function that drafts it to one of the lists below.
"""

import random

import numpy as np

from random_specs import blocks, choices, formulas, links
from random_specs.choices import chance, width
from random_specs.draft import Draft, Spec


def own_block(draft):
    """A block of random parts, which is declared in the spec or in a file that it uses."""
    source, block = choices.source(draft), f"block{draft.random.getrandbits(24)}"

    def body(inner):
        add_parts(inner, inner.random.choice([1, 1, 2]))
        inner.layer("y", inner["x"].shape, "tanh")
        inner.link(inner.sources[-1], "y")
        return "y"

    name, lines = blocks.use(draft, block, body, source, seed=draft.random.getrandbits(32))
    text = "\n  ".join([f"block {block}(x) -> y {{", *lines]) + "\n}"
    draft.spec.declarations.append(f"use {draft.spec.file('net', text)}" if chance(draft, 0.4) else text)
    draft.targets.clear()  # the block may hold a `reversed`
    return name


ANYWHERE = [links.dense, links.distance, links.tied, links.window, links.window, links.pool]
ANYWHERE += [formulas.elementwise, formulas.over_axes, blocks.feedforward, blocks.attending]
AT_TOP_LEVEL = [links.lookup, own_block]
IN_TIME = [links.feedback, links.feedback, formulas.backwards, formulas.states, formulas.states]
IN_TIME += [blocks.recurrent, blocks.recurrent, blocks.reservoir, blocks.continuous, blocks.continuous]
IN_TIME += [blocks.spiking, blocks.spiking]


def add_parts(draft, count):
    parts = ANYWHERE + AT_TOP_LEVEL * (not draft.prefix) + IN_TIME * draft.spec.has_time
    for part in draft.random.choices(parts, k=count):
        draft.sources.append(part(draft))
        if len(draft.full_names) > 18:  # each costs time to compile
            break


def add_output(draft, sources):
    activation = draft.random.choice(["linear", "linear", "sigmoid", "tanh", "softmax"])
    loss = "cross_entropy" if activation == "softmax" else draft.random.choice(["sse", "sse", "mse", "mae", "huber"])
    name = draft.layer(draft.new_name(), (width(draft, 2, 19),), activation, role="output", loss=loss)
    for source in sources:
        draft.link(source, name, gain=len(sources) ** -0.5)


def random_spec(seed):
    """A `Spec`, whose own text is the file `main.net`."""
    pick = random.Random(f"spec {seed}").choice
    spec = Spec(np.random.default_rng(seed), widest=pick([5, 9, 9, 21, 21, 40, 70]), has_time=pick([True, True, False]))
    draft = Draft(spec, seed)
    shape = pick([(width(draft),), (width(draft),), (width(draft, 2, 9), width(draft, most=18)), (5, 6, pick([1, 3]))])
    draft.sources.append(draft.layer("u", shape, role="input"))
    add_parts(draft, pick([1, 2, 2, 3]))
    read = {name for layer in spec.meaning.layers.values() for name in layer.reads}
    add_output(draft, [name for name in draft.sources[:-1] if draft.full_names[name] not in read] + draft.sources[-1:])
    if chance(draft, 0.15):
        add_output(draft, [draft.random.choice(draft.sources)])
    spec.files["main.net"] = "\n".join([*spec.declarations, *draft.lines, *spec.settings, ""])
    return spec
