"""JAX at its best: all the epochs in one compiled call, with the batches under `lax.scan`."""

from functools import partial

import jax
import jax.numpy as jnp
from jax import lax

from benchmarks.peers.jax_networks import ACTIVATIONS, NETWORKS, parameters


def outputs(workload, p, x):
    return ACTIVATIONS[workload.output](NETWORKS[workload.kind](workload, p, x))


def loss(workload, p, x, y):
    """Summed over a row's units and positions, and averaged over rows and time steps."""
    if workload.output != "softmax":
        return 0.5 * ((outputs(workload, p, x) - y) ** 2).sum(-1).mean()
    logs = jax.nn.log_softmax(NETWORKS[workload.kind](workload, p, x))
    if workload.kind == "transformer":
        return -jnp.take_along_axis(logs, y[..., None], -1).sum() / len(y)
    return -(y * logs).sum(-1).mean()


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
    start = parameters(workload)
    batches = [jnp.asarray(array.reshape(-1, workload.batch, *array.shape[1:])) for array in workload.data]

    def step(state, batch):
        count, p, a, b = state
        g = jax.grad(partial(loss, workload))(p, *batch)
        moved = {key: update(workload, count, p[key], g[key], a[key], b[key]) for key in p}
        return (count + 1, *({key: moved[key][part] for key in p} for part in range(3))), None

    def first_state(p):
        first = workload.rate if workload.method == "rprop" else 0.0
        return 1.0, p, *({key: jnp.full_like(p[key], value) for key in p} for value in (first, 0.0))

    @jax.jit
    def fit_in_one_call(p, batches, epochs):
        return lax.fori_loop(0, epochs, lambda _, state: lax.scan(step, state, batches)[0], first_state(p))[1]

    def fit_by_steps(p, batches, epochs):
        state, each = first_state(p), list(zip(*batches, strict=True))
        for batch in each * epochs:
            state, _ = compiled_step(state, batch)
        return state[1]

    # Inside a loop, XLA's convolutions are many times slower.
    compiled_step, fit = jax.jit(step), fit_by_steps if workload.kind == "convolution" else fit_in_one_call
    if restarts > 1:
        fit = jax.jit(jax.vmap(fit, (0, None, None)))
        start = {key: jnp.stack([value + n / 100 for n in range(restarts)]) for key, value in start.items()}

    def train(epochs):
        p = jax.block_until_ready(fit(start, batches, epochs))
        return lambda: jax.jit(partial(outputs, workload))(p, workload.data[0])

    return train


def predictor(workload):
    p = parameters(workload)
    compiled = jax.jit(partial(outputs, workload, p))
    return lambda x: compiled(x).block_until_ready()
