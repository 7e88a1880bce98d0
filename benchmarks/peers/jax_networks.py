"""Each kind of network in JAX, written by hand: a function from the weights and a batch to the outputs' net input."""

import math
from functools import partial

import jax
import jax.numpy as jnp
from jax import lax, nn

from benchmarks.workloads import DEPTH, HEADS, SOLVER_STEPS

ACTIVATIONS = {"sigmoid": nn.sigmoid, "tanh": jnp.tanh, "relu": nn.relu, "softmax": nn.softmax, "linear": lambda x: x}


def parameters(workload):
    """Matrices become [from, to], which XLA multiplies without transposing. A lookup's table is that already."""
    return {
        key: jnp.asarray(value) if key == "x->e" or ".learn" in key else jnp.moveaxis(value, 0, -1)
        for key, value in workload.start.items()
    }


def linear(p, source, target, x):
    weights = p[f"{source}->{target}"]
    return x @ weights.reshape(-1, weights.shape[-1]) + p[f"{target}.bias"]


def layered(workload, p, x):
    values = {"x": x}
    for name in workload.names[1:]:
        sources = [source for source, target in workload.links if target == name]
        net = p[f"{name}.bias"] + sum(values[source] @ p[f"{source}->{name}"] for source in sources)
        values[name] = ACTIVATIONS[workload.hidden](net)
    return net


def tdnn(workload, p, x):
    h = x.reshape(len(x), workload.steps, -1)
    for source, layer in ("x", "h1"), ("h1", "h2"):  # slices and one product beat `lax.conv` at these sizes
        weights = p[f"{source}->{layer}"]
        patches = jnp.stack([h[:, k : h.shape[1] - len(weights) + 1 + k] for k in range(len(weights))], axis=2)
        h = ACTIVATIONS[workload.hidden](jnp.einsum("btkc,kco->bto", patches, weights) + p[f"{layer}.bias"])
    return h.mean(1) * p["h2->y"] + p["y.bias"]


def convolution(workload, p, x):
    h = x.reshape(len(x), workload.steps, workload.steps, -1)
    for source, layer in ("x", "h1"), ("p1", "h2"):
        net = lax.conv_general_dilated(
            h, p[f"{source}->{layer}"], (1, 1), "VALID", None, None, ("NHWC", "HWIO", "NHWC")
        )
        h, side = ACTIVATIONS[workload.hidden](net + p[f"{layer}.bias"]), net.shape[1] // 2
        h = h.reshape(len(x), side, 2, side, 2, -1).max((2, 4))
    return linear(p, "p2", "y", h.reshape(len(x), -1))


def embedding(workload, p, x):
    h = linear(p, "e", "h", p["x->e"][x].reshape(len(x), -1))
    return linear(p, "h", "y", ACTIVATIONS[workload.hidden](h))


def transformer(workload, p, x):
    def normalised(name, h):
        return nn.standardize(h, epsilon=1e-5) * p[f"{name}.learn0"] + p[f"{name}.learn1"]

    source, h = "placed", p["x->e"][x] + p["placed.learn0"]
    for n in range(DEPTH):
        use, name = f"h.{n}", f"h.{n}" if n < DEPTH - 1 else "h"
        parts = (linear(p, source, f"{use}.attend.{part}", h) for part in ("query", "key", "value"))
        mixed = nn.dot_product_attention(*(part.reshape(*x.shape, HEADS, -1) for part in parts), is_causal=True)
        h = normalised(f"{use}.middle", h + linear(p, f"{use}.attend.mixed", f"{use}.attend", mixed.reshape(h.shape)))
        inner = nn.relu(linear(p, f"{use}.middle", f"{use}.inner", h))
        source, h = name, normalised(name, h + linear(p, f"{use}.inner", f"{use}.change", inner))
    return linear(p, "h", "y", h)


# A cell gives the input's part in every step, which is one product outside the loop; the number of arrays in its
# state, of which the first is its output; and its step.
def elman(workload, p, x):
    return linear(p, "x", "h", x), 1, lambda drive, h: [ACTIVATIONS[workload.hidden](drive + h @ p["h->h"])]


def joined(p, pattern, names):
    return jnp.concatenate([p[pattern.format(name)] for name in names], axis=-1)


def lstm(workload, p, x):
    recurrent = joined(p, "h->h.{}", "ifog")

    def step(drive, h, c):
        i, f, o, g = jnp.split(drive + h @ recurrent, 4, axis=-1)
        c = nn.sigmoid(f) * c + nn.sigmoid(i) * jnp.tanh(g)
        return [nn.sigmoid(o) * jnp.tanh(c), c]

    return x @ joined(p, "x->h.{}", "ifog") + joined(p, "h.{}.bias", "ifog"), 2, step


def gru(workload, p, x):
    recurrent, gates = joined(p, "h->h.{}", ["reset", "update", "recalled"]), ["reset", "update", "given"]

    def step(drive, h):
        (reset, update, given), past = jnp.split(drive, 3, axis=-1), jnp.split(h @ recurrent, 3, axis=-1)
        reset, update = nn.sigmoid(reset + past[0]), nn.sigmoid(update + past[1])
        return [update * h + (1 - update) * jnp.tanh(given + reset * (past[2] + p["h.recalled.bias"]))]

    return x @ joined(p, "x->h.{}", gates) + joined(p, "h.{}.bias", gates), 1, step


def ctrnn(workload, p, x):
    rate = jnp.exp(-p["h.v.learn0"]) / SOLVER_STEPS

    def step(drive, _, v):
        def change(v):
            return (drive + jnp.tanh(v) @ p["h->h.v"] - v) * rate

        for _ in range(SOLVER_STEPS):
            second = change(v + (first := change(v)) / 2)
            third = change(v + second / 2)
            v = v + (first + 2 * second + 2 * third + change(v + third)) / 6
        return [jnp.tanh(v), v]

    return x @ p["x->h.v"] + p["h.v.bias"], 2, step


def ltc(workload, p, x):
    leak = jnp.exp(-p["h.learn0"])

    def step(drive, v):
        for _ in range(SOLVER_STEPS):
            gate = nn.sigmoid(drive + v @ p["h->h.f"])
            rate = leak + gate
            v = v + (gate * p["h.learn1"] - rate * v) * (1 - jnp.exp(-rate / SOLVER_STEPS)) / rate
        return [v]

    return x @ p["x->h.f"] + p["h.f.bias"], 1, step


def cfc(workload, p, x):
    heads, biases = joined(p, "h.shared->h.{}", "fgh"), joined(p, "h.{}.bias", "fgh")

    def step(drive, y):
        f, g, h = jnp.split(jnp.tanh(drive + y @ p["h->h.shared"]) @ heads + biases, 3, axis=-1)
        return [jnp.tanh(h) + nn.sigmoid(-f) * (jnp.tanh(g) - jnp.tanh(h))]

    return x @ p["x->h.shared"] + p["h.shared.bias"], 1, step


@jax.custom_jvp
def fires(v):
    return (v > 0.5).astype(v.dtype)


@fires.defjvp
def _(values, tangents):
    return fires(*values), jax.jvp(lambda v: nn.sigmoid(4 * (v / 0.5 - 1)), values, tangents)[1]


def spiking(workload, p, x):
    def step(drive, spike, current, v):
        current = math.exp(-1 / 5) * current + drive
        v = jnp.where(spike > 0, 0, math.exp(-1 / 10) * v) + (1 - math.exp(-1 / 10)) * current
        return [fires(v), current, v]

    return x @ p["x->h.drive"], 3, step


def through_time(cell, workload, p, x):
    drives, count, step = cell(workload, p, x.swapaxes(0, 1))

    def advance(state, drive):
        state = step(drive, *state)
        return state, state[0]

    states = lax.scan(advance, [jnp.zeros((len(x), workload.sizes[1]))] * count, drives)[1]
    return linear(p, "h", "y", states).swapaxes(0, 1)


NETWORKS = {network.__name__: network for network in (layered, tdnn, convolution, embedding, transformer)}
NETWORKS["skips"] = layered
NETWORKS |= {cell.__name__: partial(through_time, cell) for cell in (elman, lstm, gru, ctrnn, ltc, cfc, spiking)}
