"""The meaning of the library's blocks, from the equations in the manual and those of PyTorch's modules.

Only the names of layers that have weights, and the names or order of links, follow the library: `set` needs them.
Each function drafts a block whose argument is `x`, and returns the name of its result.
"""

import math
from functools import partial

import numpy as np
from oracle import patterns


def layers(draft, size, activation, *names):
    for name in names:
        draft.layer(name, (size,), activation)


def lstm(draft, size):
    layers(draft, size, "sigmoid", "i", "f", "o")
    layers(draft, size, "tanh", "g")
    draft.layer("c", (size,), formula="i * g + f * c@1")
    draft.layer("h", (size,), formula="tanh(c) * o")
    for source, delay in ("x", 0), ("h", 1):
        for gate in "ifog":
            draft.link(source, gate, delay=delay)
    return "h"


def gru(draft, size):
    layers(draft, size, "sigmoid", "reset", "update")
    layers(draft, size, "linear", "given", "recalled")
    draft.layer("new", (size,), formula="tanh(given + reset * recalled)")
    draft.layer("h", (size,), formula="new + update * (h@1 - new)")
    for source, last, delay in ("x", "given", 0), ("h", "recalled", 1):
        for target in "reset", "update", last:
            draft.link(source, target, delay=delay)
    return "h"


def reservoir(draft, size, leak, density):
    draft.is_frozen = True
    layers(draft, size, "tanh", "drive")
    draft.layer("h", (size,), formula=f"h@1 + {leak} * (drive - h@1)")
    draft.link("x", "drive", name="into")
    draft.link("h", "drive", delay=1, name="within")
    return "h"


def ctrnn(draft, size, tau, dt, steps, by):
    draft.layer("v", (size,), derivative=f"(-v + net) / ({tau} * exp(learn(0)))")
    draft.layer("h", (size,), formula="tanh(v)")
    draft.link("x", "v", name="into")
    draft.link("h", "v", name="within")
    draft.integrate(["v"], dt, steps, by)
    return "h"


def ltc(draft, size, tau, dt, steps, by):
    layers(draft, size, "sigmoid", "f")
    draft.layer("v", (size,), derivative=f"-v / ({tau} * exp(learn(0))) + f * (learn(0) - v)")
    draft.link("x", "f", name="into")
    draft.link("v", "f", name="within")
    draft.integrate(["v"], dt, steps, by)
    return "v"


def cfc(draft, size, dt, backbone):
    layers(draft, backbone, "tanh", "shared")
    layers(draft, size, "tanh", "g", "h")
    layers(draft, size, "linear", "f")
    draft.layer("y", (size,), formula=f"sigmoid(-f * {dt}) * g + (1 - sigmoid(-f * {dt})) * h")
    draft.link("x", "shared", name="into")
    draft.link("y", "shared", delay=1, name="within")
    for head in "fgh":
        draft.link("shared", head)
    return "y"


def lif(draft, size, tau, tau_synapse, threshold, refractory, delay, dt, slope):
    kept = math.exp(-dt / tau)
    is_awake = "".join(f"(1 - fired@{ago}) * " for ago in range(1, 1 + round(refractory / dt)))
    draft.layer("drive", (size,), "linear", bias=None)
    draft.layer("current", (size,), formula=f"drive + {math.exp(-dt / tau_synapse)} * current@1")
    draft.declare("fired", (size,))
    draft.layer("v", (size,), formula=f"{is_awake}({kept} * v@1 * (1 - fired@1) + {1 - kept} * current)")
    draft.layer("fired", (size,), formula=f"v > {threshold}")
    draft.layer("spike", (size,), formula=f"surrogate(fired, sigmoid({slope} * (v / {threshold} - 1)))")
    draft.link("x", "drive", delay=round(delay / dt), gain=3, name="into")
    return "spike"


def residual(draft, size, activation):
    layers(draft, size, activation, "inner")
    layers(draft, draft["x"].size, "linear", "change")
    draft.link("x", "inner")
    draft.link("inner", "change")
    return draft.layer("y", None, formula="change + reshape(x, [_])")


def layer_norm(draft, epsilon=1e-5):
    draft.layer("gap_to_mean", None, formula="x - mean(x, axis=-1, keepdims=true)")
    variance = "mean(gap_to_mean^2, axis=-1, keepdims=true)"
    normal = f"gap_to_mean / sqrt({variance} + {epsilon})"
    return draft.layer("y", None, formula=f"learn(0, axis=-1) * {normal} + learn(0, axis=-1)")


def soft_clip(draft, limit):
    return draft.layer("y", None, formula=f"{limit} * x / sqrt({limit}^2 + x^2)")


def at_each_position(draft, source, name, size, activation="linear", shared=True):
    """A dense layer that is applied to each row of the source."""
    count = draft[source].shape[0]
    draft.layer(name, (count, size), activation, bias=(size,) if shared else (count, size))
    draft.link(
        source, name, patterns.window(draft.units(source), draft.units(name), [np.arange(count)[:, None]], shared)
    )
    return name


def members(draft, size, activation):
    return at_each_position(draft, "x", "y", size, activation, shared=False)


def attention(draft, heads, causal):
    count, size = draft["x"].shape
    for name in "query", "key", "value":
        at_each_position(draft, "x", name, size)
    hidden = np.triu(np.full((count, count), -1e9 * (causal == "true")), 1).tolist()
    depth = size // heads
    for head in range(heads):
        q, k, v = (f"{name}[:, {head * depth}:{(head + 1) * depth}]" for name in ("query", "key", "value"))
        look = f'softmax(einsum("ad,bd->ab", {q}, {k}) / {depth**0.5} + {hidden}, axis=1)'
        mixed = f'einsum("ab,bd->ad", {look}, {v})'
        draft.layer(f"heads{head}", None, formula=f"concat(heads{head - 1}, {mixed}, axis=1)" if head else mixed)
    return at_each_position(draft, f"heads{heads - 1}", "y", size)


def transformer(draft, heads, size, causal, activation):
    draft.use("attend", "attention", partial(attention, heads=heads, causal=causal), "x")
    draft.use("middle", "layer_norm", layer_norm, "x + attend")
    at_each_position(draft, "middle", "inner", size, activation)
    at_each_position(draft, "inner", "change", draft["x"].shape[1])
    draft.use("y", "layer_norm", layer_norm, "middle + change")
    return "y"
