"""Comparing the native engine with the reference on random networks.

`python tests/engines.py FIRST LAST` runs any range of seeds; the tests run the first few hundred.
"""

import contextlib
import dataclasses
import gc
import random
import sys
import warnings
from unittest import mock

import numpy as np
from random_networks import random_network

import netdsl
from netdsl import ir
from netdsl.backends import Kernel
from netdsl.backends.native import NativeKernel, codegen, compiler, packing, prefetching, target, tiling
from netdsl.plan import events, passes, shards, sparse
from netdsl.runtime import prediction

GUARD = 0xA5
HOST = target.host()
WIDTHS = [width for width in (16, 32, 64) if width <= HOST.vector_bytes]


def random_data(model, seed):
    """Inputs and targets: one row or many, even or uneven sequences, with or without missing targets."""
    rng, wiring = np.random.default_rng(seed), model.state.machine.wiring
    inputs, outputs = (sum(layer.size for layer in side) for side in (wiring.inputs, wiring.outputs))
    count = rng.choice([1, 3, 9, 37] if wiring.memory else [1, 3, 9, 37, 300])

    def block(rows):
        targets = rng.dirichlet(np.ones(outputs + 1), rows)[:, 1:]
        targets[1:][rng.random((rows - 1, outputs)) < 0.3 * (seed % 3 == 0)] = np.nan
        return rng.normal(size=(rows, inputs)), targets

    if not wiring.memory:
        return block(count)
    sequences = [block(rng.integers(1, 5) if seed % 2 else 3) for _ in range(count)]
    return [x for x, _ in sequences], [y for _, y in sequences]


def verifying():
    """Prove that the indexes of every program are in range, as it is made."""
    plain_init = ir.Program.__init__

    def init(program, body):
        plain_init(program, body)
        ir.verify(program)

    return mock.patch.object(ir.Program, "__init__", init)


@contextlib.contextmanager
def guarded(vector_bytes=HOST.vector_bytes):
    """Compile for that width of vector, and fail if a run writes in the gap after any buffer."""
    plain_run = NativeKernel.run

    def run(kernel):
        gaps = [kernel.memory[place.offset + place.span :][:64] for place in kernel.code.places]
        for gap in gaps:
            gap[:] = GUARD
        plain_run(kernel)
        assert all((gap == GUARD).all() for gap in gaps), "a write went out of bounds"

    registers = HOST.registers if vector_bytes == HOST.vector_bytes else 16
    narrowed = dataclasses.replace(HOST, vector_bytes=vector_bytes, registers=registers)
    with (
        mock.patch.object(target, "host", lambda: narrowed),
        mock.patch.multiple(NativeKernel, run=run, runner=Kernel.runner),
    ):
        yield


@contextlib.contextmanager
def threaded():
    """Treat a small job as a large one: several tiles to a batch, and threads wherever they can work."""
    with (
        mock.patch.object(passes, "tile_rows", lambda wiring, count, steps: min(count, 3)),
        mock.patch.object(shards, "LEAST_WORK", 0),
        mock.patch.object(codegen, "LARGE", 0),
        mock.patch.object(prediction, "SECONDS_FOR_A_THREAD", 1e-9),
        mock.patch.object(
            compiler, "_generator_version", return_value=compiler._generator_version() + " threaded"
        ),  # cached apart
    ):
        yield


@contextlib.contextmanager
def as_if_large():
    """As `threaded`, and with the other sizes at which a plan or its code changes form brought within reach."""
    version = compiler._generator_version() + " large"
    with (
        threaded(),
        mock.patch.multiple(shards, LEAST_USES=1, LEAST_USES_IN_STEP=1),
        mock.patch.multiple(sparse, LEAST_EDGES=1, MOST_SHARE=0.5, TOGETHER=4),
        mock.patch.multiple(tiling, FIRST_CACHE=512, SECOND_CACHE=4096),
        mock.patch.object(events, "SPAN", 4),
        mock.patch.object(codegen, "SECOND_CACHE", 4096),
        mock.patch.object(prefetching, "SECOND_CACHE", 4096),
        mock.patch.object(passes, "RUN", 3),
        mock.patch("netdsl.plan.prediction.RUN", 3),
        mock.patch.object(packing, "LEAST_REUSE", 2),
        mock.patch.object(compiler, "_generator_version", lambda: version),
    ):
        yield


@contextlib.contextmanager
def sharing_code():
    """Treat a short program as a long one, in which nests of the same form call one function."""
    version = compiler._generator_version() + " shared"
    with (
        mock.patch.object(codegen, "MANY_NESTS", 0),
        mock.patch.object(compiler, "_generator_version", lambda: version),
    ):
        yield


def compare(seed):
    """Each seed tries one of prediction, the Jacobian, the gradient and training: each is a program of its own."""
    choose = random.Random(seed).choice
    network = random_network(seed, widest=choose([7, 7, 21, 40]), smooth=choose([True, False]))
    task = choose(["predict", "gradient", "fit"] * 3 + ["jacobian"])
    precision = "float64" if task == "fit" else choose(["float32", "float64"])
    models = [netdsl.Model(network, precision=precision, engine=engine) for engine in ("numpy", "native")]
    X, Y = random_data(models[0], seed)
    batch = choose([1, 2, 5, 16, 32] if len(X) < 20 else [16, 32, 280])
    options = {"method": choose(["sgd", "adam"]), "batch": batch, "epochs": 2, "rate": 0.01, "momentum": 0.5}
    options |= choose([{}, {}, {"clip": 0.1}])

    def outcome(model):
        if task == "predict" or not model.size:
            return np.vstack([*model.predict(X), model.predict(X[0])])
        if task == "jacobian":
            return np.vstack(model.jacobian(X, output=0))
        if task == "gradient":
            return np.hstack(model.gradient(X, Y))
        return np.hstack([model.fit(X, Y, **options).loss, model.parameters])

    with guarded(choose(WIDTHS)), warnings.catch_warnings(action="ignore", category=netdsl.Warning):
        expected = outcome(models[0])
        with (
            threaded() if seed % 5 == 4 else contextlib.nullcontext(),
            sharing_code() if seed % 4 == 3 else contextlib.nullcontext(),
        ):
            actual = outcome(models[1])
    scale = max(1, np.abs(expected).max())
    np.testing.assert_allclose(actual, expected, rtol=0, atol=scale * (2e-4 if precision == "float32" else 1e-7))


def run_seeds(check):
    """Check the range of seeds that the command line gives, and exit."""
    failures = 0
    gc.set_threshold(100_000)  # compiling makes so many small objects that collecting would take a sixth of the time
    for number in range(*map(int, sys.argv[1:])):
        try:
            with verifying():
                check(number)
        except Exception as failure:
            failures += 1
            print(f"seed {number}: {failure!r:.300}", flush=True)
    print(f"{failures} failed")
    sys.exit(failures > 0)


if __name__ == "__main__":
    run_seeds(compare)
