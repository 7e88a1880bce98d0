"""Everything round dense arithmetic: sparse links, reservoirs, planning, compiling, and trials on several cores.

    python -m benchmarks.overheads [sparse] [compiling] [fits]

Both sides have the same weights and data. The gap is the largest difference between their results, as a share of the
largest result.
"""

import os
import sys
import tempfile
from functools import partial
from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np
import scipy.linalg
import scipy.sparse

import netdsl
from benchmarks.timing import heading, row, seconds

RANDOM = np.random.default_rng(0)
RATE = 0.01


def normal(*shape):
    return RANDOM.standard_normal(shape, "float32")


def model_of(*lines):
    return netdsl.Model(netdsl.parse("\n".join(lines)))


def csr(model, *link):
    """SciPy's quickest form, with 32-bit indexes."""
    matrix = model.weights(*link, sparse=True).tocsr()
    return scipy.sparse.csr_array(
        (matrix.data, matrix.indices.astype("int32"), matrix.indptr.astype("int32")), matrix.shape
    )


def compare(name, ours, peers, repeats=3):
    """A row of the table. Each side gives its result, and the first call of each is not timed."""
    result, expected = ours(), np.array([work() for work in peers.values()])
    gap = abs(result - expected).max() / abs(expected).max()
    own, (best, peer) = seconds(ours, repeats), min((seconds(work, repeats), peer) for peer, work in peers.items())
    row(name, f"{1e3 * own:,.1f}", f"{peer}, {1e3 * best:,.1f}", f"**{best / own:.1f}×**", f"{gap:.0e}")


# ---- Sparse links and reservoirs


def recurrent(units, edges, more=""):
    return model_of(
        f"input x[4]\nhidden h[{units}]: tanh, bias=none\noutput y[2]: linear, bias=none\nx -> h{more}\nh -> y",
        f"h -> h: delay=1, random({edges / units**2}), init=normal(0, {0.9 * (units / edges) ** 0.5})",
    )


def states(into, within, inputs):
    """Every step's input is multiplied at once, and each state is written in place."""
    values, last = inputs @ into.T, np.zeros(len(into), "float32")
    for value in values:
        value += within @ last
        last = np.tanh(value, out=value)
    return values


def one_sequence(units, edges, steps):
    model, inputs = recurrent(units, edges), normal(steps, 4)
    into, within, out = model.weights("x", "h"), csr(model, "h", "h"), model.weights("h", "y")
    peers = {"SciPy": lambda: states(into, within, inputs) @ out.T}
    compare(f"sparse recurrent, {edges:,} edges, {steps:,} steps", partial(model.predict, inputs), peers)


def feed_forward(units, edges):
    model = model_of(f"input x[{units}]\noutput y[{units}]: tanh, bias=none\nx -> y: random({edges / units**2})")
    inputs, matrix = normal(units), csr(model, "x", "y")
    peers = {"SciPy": lambda: np.tanh(matrix @ inputs)}
    compare(f"sparse feed-forward, {edges:,} edges, one row", partial(model.predict, inputs), peers, repeats=10)


def reservoir(units, steps, decay=1e-4):
    model = model_of(f"input x[4]\nhidden h = reservoir(x, {units})\noutput y[2]: linear, bias=none\nh -> y")
    inputs, out = normal(steps, 4), model.weights("h", "y")
    targets, with_ones = np.roll(inputs[:, :2], 3, 0), np.pad(inputs, [(0, 0), (0, 1)], constant_values=1)
    into, within = np.c_[model.weights("h.into"), model.bias("h.drive")], csr(model, "h.within")
    forms = {"SciPy": within, "NumPy": within.toarray()}
    peers = {peer: lambda form=form: states(into, form, with_ones) @ out.T for peer, form in forms.items()}
    compare(f"a reservoir of {units:,} units, {steps:,} steps", partial(model.predict, inputs), peers)

    def ours():
        model.fit(inputs, targets, "least_squares", weight_decay=decay)
        return model.weights("h", "y")

    def by_cholesky():
        values = states(into, within, with_ones).astype(float)
        square = scipy.linalg.blas.dsyrk(1.0, values.T, lower=True)
        square[np.diag_indices(units)] += decay * steps
        factor = scipy.linalg.cho_factor(square, lower=True, overwrite_a=True, check_finite=False)
        return scipy.linalg.cho_solve(factor, scipy.linalg.blas.dgemm(1.0, values.T, targets), check_finite=False).T

    compare("the same, and its ridge readout", ours, {"SciPy": by_cholesky})


def sparse_training(units, edges, batches, batch=16, steps=20):
    """An epoch of `sgd`, against JAX with a masked matrix and with a list of edges."""
    model = recurrent(units, edges)
    inputs, targets, start = (
        normal(batches * batch, steps, 4),
        normal(batches * batch, steps, 2),
        model.parameters.copy(),
    )
    within = csr(model, "h", "h").tocoo()
    mask = jnp.asarray(within.toarray() != 0)
    data = [jnp.asarray(array.reshape(batches, batch, steps, -1).transpose(0, 2, 3, 1)) for array in (inputs, targets)]

    def in_jax(product, values):
        def loss(weights, x, y):
            into, values, out = weights
            times = product(values)
            step = lambda h, drive: (jnp.tanh(drive + times(h)),) * 2  # noqa: E731
            return 0.5 * ((out @ jax.lax.scan(step, jnp.zeros((units, batch)), into @ x)[1] - y) ** 2).sum(1).mean()

        def descend(weights, examples):
            return jax.tree.map(lambda w, slope: w - RATE * slope, weights, jax.grad(loss)(weights, *examples)), None

        epoch = jax.jit(lambda weights, data: jax.lax.scan(descend, weights, data)[0])
        weights = jax.device_put((model.weights("x", "h"), values, model.weights("h", "y")))
        return lambda: np.asarray(epoch(weights, data)[2])

    def gathered(values):
        return lambda h: jax.ops.segment_sum(values[:, None] * h[within.col], within.row, units, True)

    def ours():
        model.parameters = start
        model.fit(inputs, targets, "sgd", rate=RATE, batch=batch, epochs=1, shuffle=False)
        return model.weights("h", "y")

    peers = {
        "JAX masked": in_jax(lambda values: partial(jnp.matmul, values * mask), within.toarray()),
        "JAX gathered": in_jax(gathered, within.data),
    }
    compare(f"sparse recurrent, {edges:,} edges, training", ours, peers)


def sparse():
    heading("workload", "netdsl, ms", "best peer, ms", "ratio", "gap")
    one_sequence(1000, 30_000, 2000)
    one_sequence(20_000, 2_000_000, 100)
    feed_forward(20_000, 10_000_000)
    reservoir(1000, 3000)
    sparse_training(250, 3000, batches=32)
    sparse_training(2500, 100_000, batches=4)


# ---- Planning and compiling


def first_fit(layers, width=16, batch=32):
    """From the text of the spec, or JAX's function, to the end of an epoch of Adam."""
    inputs, targets = np.tanh(normal(2, 2 * batch, width))
    spec = [f"input h0[{width}]"]
    for n in range(1, layers + 1):
        spec += [f"{'output' if n == layers else 'hidden'} h{n}[{width}]: tanh", f"h{n - 1} -> h{n}"]

    def loss(weights, x, y):
        for matrix, bias in weights:
            x = jnp.tanh(x @ matrix + bias)
        return 0.5 * ((x - y) ** 2).sum(1).mean()

    def step(state, examples):
        weights, first, second = state
        slopes = jax.grad(loss)(weights, *examples)
        first = jax.tree.map(lambda a, g: 0.9 * a + 0.1 * g, first, slopes)
        second = jax.tree.map(lambda b, g: 0.999 * b + 0.001 * g * g, second, slopes)
        return (jax.tree.map(lambda w, a, b: w - RATE * a / (b**0.5 + 1e-8), weights, first, second), first, second), 0

    weights = [(normal(width, width) / 4, normal(width)) for _ in range(layers)]
    state = weights, *[jax.tree.map(np.zeros_like, weights)] * 2
    epoch = jax.jit(partial(jax.lax.scan, step))
    data = [array.reshape(2, batch, width) for array in (inputs, targets)]
    own = seconds(lambda: model_of(*spec).fit(inputs, targets, "adam", epochs=1, batch=batch), 1)
    peer = seconds(lambda: jax.block_until_ready(epoch(state, data)), 1)
    row(f"{layers} layers of {width}", f"{own:.1f}", f"{peer:.1f}", f"**{peer / own:.1f}×**")


def compiling():
    netdsl.load("2-1").fit(normal(4, 2), normal(4, 1), "sgd", epochs=1)  # so that neither side is timed starting up
    jax.jit(jnp.tanh)(1.0).block_until_ready()
    heading("the first `fit`, with nothing cached", "netdsl, s", "JAX's first call, s", "ratio")
    first_fit(200)
    first_fit(500)


def second_fit(name, model, rows):
    fit = partial(model.fit, normal(rows, 5), normal(rows, 1), "adam", rate=1e-4)
    one, many = (seconds(partial(fit, epochs=epochs), 10) for epochs in (1, 21))
    arithmetic = (many - one) / 20
    row(f"{name}, {rows:,} rows", f"{1e3 * one:.2f}", f"{1e3 * arithmetic:.3f}", f"{one / arithmetic:.1f}")


def fits():
    heading("a later `fit` of one epoch", "the call, ms", "its arithmetic, ms", "times as long")
    second_fit("5-20-1", netdsl.load("5-20-1"), 64)
    layers = "input h0[5]", *(f"hidden h{n}[4]: tanh" for n in range(1, 45)), "output h45: linear"
    tangle = model_of(*layers, *(f"h{source} -> h{target}" for target in range(46) for source in range(target)))
    for rows in 64, 4096:
        second_fit("1,035 layer links", tangle, rows)

    print()
    heading("trials", "one thread, ms", f"all {os.cpu_count()} cores, ms", "ratio")
    inputs, targets = normal(2000, 10), normal(2000, 1)
    options = {"epochs": 500, "cross_validate": 6, "weight_decay": [0, 0.01, 0.1]}
    work = lambda: netdsl.load("10-32-1").fit(inputs, targets, "adam", **options)  # noqa: E731
    with mock.patch.dict(os.environ, NETDSL_THREADS="1"):
        alone = seconds(work)
    together = seconds(work)
    row("6 folds of 3 settings", f"{1e3 * alone:,.0f}", f"{1e3 * together:,.0f}", f"**{alone / together:.1f}×**")


def main():
    tables = {table.__name__: table for table in (sparse, compiling, fits)}
    with tempfile.TemporaryDirectory() as os.environ["NETDSL_CACHE"]:
        for name in sys.argv[1:] or tables:
            tables[name]()
            print()


if __name__ == "__main__":
    main()
