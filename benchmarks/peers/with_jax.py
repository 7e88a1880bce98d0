"""JAX at its best: all the epochs in one compiled call, with the batches under `lax.scan`."""

from functools import partial

import jax
import jax.numpy as jnp
from jax import lax

ACTIVATIONS = {"sigmoid": jax.nn.sigmoid, "tanh": jnp.tanh, "relu": jax.nn.relu, "softmax": jax.nn.softmax}


def activation(name):
    return ACTIVATIONS.get(name, lambda net: net)


def output_net(workload, p, x):
    """Matrices in `p` are [from, to], which XLA multiplies without transposing."""
    hidden = activation(workload.hidden)
    if workload.kind == "tdnn":
        h = x.reshape(len(x), workload.steps, -1)
        for key, layer in ("x-h1", "h1"), ("h1-h2", "h2"):  # slices and one product beat `lax.conv` at these sizes
            size = p[key].shape[1]
            patches = jnp.stack([h[:, k : h.shape[1] - size + 1 + k] for k in range(size)], axis=2)
            h = hidden(jnp.einsum("btkc,cko->bto", patches, p[key]) + p[layer])
        return h.mean(1) * p["h2-y"] + p["y"]
    if workload.kind == "elman":

        def step(h, drive):
            h = hidden(drive + h @ p["h1-h1"])
            return h, h

        drives = x.swapaxes(0, 1) @ p["x-h1"] + p["h1"]
        return lax.scan(step, jnp.zeros_like(drives[0]), drives)[1].swapaxes(0, 1) @ p["h1-y"] + p["y"]
    values = {"x": x}
    for name in workload.names[1:]:
        net = p[name] + sum(
            values[source] @ p[f"{source}-{name}"] for source, target in workload.links if target == name
        )
        values[name] = hidden(net)
    return net


def loss(workload, p, x, y):
    net = output_net(workload, p, x)
    if workload.output == "softmax":
        return -(y * jax.nn.log_softmax(net)).sum(-1).mean()
    return 0.5 * ((activation(workload.output)(net) - y) ** 2).sum(-1).mean()


def update(workload, count, w, g, a, b):
    if workload.method == "sgd":
        return w - workload.rate * g, a, b
    if workload.method == "adam":
        a, b = 0.9 * a + 0.1 * g, 0.999 * b + 0.001 * g * g
        return w - workload.rate * (a / (1 - 0.9**count)) / (jnp.sqrt(b / (1 - 0.999**count)) + 1e-8), a, b
    agreement = jnp.sign(g) * b
    a = jnp.clip(a * jnp.where(agreement > 0, 1.2, jnp.where(agreement < 0, 0.5, 1)), 1e-6, 50)
    b = jnp.where(agreement < 0, 0, jnp.sign(g))
    return w - a * b, a, b


def runner(workload, restarts=1):
    """Restarts run side by side under `vmap`."""
    start = {key: jnp.asarray(value.T) for key, value in workload.start.items()}
    batches = [jnp.asarray(array.reshape(-1, workload.batch, *array.shape[1:])) for array in workload.data]

    def step(state, batch):
        count, p, a, b = state
        g = jax.grad(partial(loss, workload))(p, *batch)
        moved = {key: update(workload, count, p[key], g[key], a[key], b[key]) for key in p}
        return (count + 1, *({key: moved[key][part] for key in p} for part in range(3))), None

    @jax.jit
    def fit(p, batches, epochs):
        first = workload.rate if workload.method == "rprop" else 0.0
        a, b = ({key: jnp.full_like(p[key], value) for key in p} for value in (first, 0.0))
        return lax.fori_loop(0, epochs, lambda _, state: lax.scan(step, state, batches)[0], (1.0, p, a, b))[1]

    if restarts > 1:
        fit = jax.jit(jax.vmap(fit, (0, None, None)))
        start = {key: jnp.stack([value + n / 100 for n in range(restarts)]) for key, value in start.items()}

    def train(epochs):
        p = jax.block_until_ready(fit(start, batches, epochs))
        return lambda: activation(workload.output)(output_net(workload, p, workload.data[0]))

    return train


def predictor(workload):
    p = {key: jnp.asarray(value.T) for key, value in workload.start.items()}
    compiled = jax.jit(lambda x: activation(workload.output)(output_net(workload, p, x)))
    return lambda x: compiled(x).block_until_ready()
