"""Comparing both engines with the oracle on random specs that combine the language's features.

`python tests/whole_networks.py FIRST LAST` runs any range of seeds; the tests run the first few dozen.
"""

import contextlib
import os
import random
import tempfile
import warnings
from pathlib import Path
from unittest import mock

import numpy as np
from engines import WIDTHS, as_if_large, guarded, run_seeds, sharing_code, threaded
from oracle import training
from oracle.network import Run
from oracle.values import near_misses
from random_specs import random_spec

import netdsl

TOLERANCES = {"float64": 1e-9, "float32": 2e-4}  # as shares of the largest value


def write_files(spec, folder):
    for name, contents in spec.files.items():
        if isinstance(contents, str):
            Path(folder, name).write_text(contents)
        else:
            np.save(Path(folder, name), contents)
    return Path(folder, "main.net")


def normal(rng, shape):
    return rng.normal(size=shape)


class Case:
    """A random spec and data for it. Each task gives what the oracle expects, and a function that asks a model."""

    def __init__(self, seed, folder):
        self.spec, self.pick = random_spec(seed), random.Random(f"case {seed}").choice
        self.network, rng = self.spec.meaning, np.random.default_rng([seed, 1])
        self.parsed = netdsl.load(write_files(self.spec, folder), precision="float64", engine="numpy")
        self.has_memory = self.parsed.state.machine.wiring.memory
        count = self.pick([1, 2, 3, 9, 17, 37, 53] if self.has_memory else [1, 3, 9, 16, 37, 67, 130, 277])
        longest, is_even = self.pick([2, 4, 6]) if self.has_memory else 1, self.pick([True, False])
        lengths = [longest if is_even else rng.integers(1, longest + 1) for _ in range(count)]
        missing = self.pick([0, 0, 0.3])
        self.X = [self.inputs(rng, length) for length in lengths]
        self.Y = [self.targets(rng, length, missing) for length in lengths]
        self.order = self.order_of_parameters()

    def inputs(self, rng, steps):
        shapes = {name: (steps, self.network.layers[name].size) for name in self.network.named("input")}
        return np.hstack(
            [self.spec.inputs.get(name, normal)(rng, shape) for name, shape in shapes.items()], dtype=float
        )

    def targets(self, rng, steps, missing):
        parts = [rng.dirichlet(np.ones(self.network.layers[name].size), steps) for name in self.network.named("output")]
        for part in parts:
            part[1:][rng.random(steps - 1) < missing] = np.nan
        return np.hstack(parts)

    def order_of_parameters(self):
        """Where each of the oracle's parameters is in the model's. No two are equal, so their values tell."""
        ours, theirs = training.parameters(self.network), self.parsed.parameters
        np.testing.assert_allclose(np.sort(theirs), np.sort(ours), rtol=1e-14, err_msg="the parameters")
        return np.argsort(theirs)[np.argsort(np.argsort(ours))]

    def given(self, sequences):
        return sequences if self.has_memory else np.vstack(sequences)

    def predict(self):
        expected = np.vstack(Run(self.network, self.X).outputs())
        return [expected], lambda model: [np.vstack(model.predict(self.given(self.X)))]

    def stream(self):
        if not self.has_memory or any("reverse" in text for text in self.spec.files.values() if isinstance(text, str)):
            return self.predict()
        steps = np.vstack(self.X)[:12]
        return Run(self.network, [steps]).outputs(), lambda model: [np.array([*map(model.stream().step, steps)])]

    def jacobian(self):
        expected = np.vstack(training.jacobian(self.network, self.X))
        return [expected], lambda model: [np.vstack(model.jacobian(self.given(self.X), output=0))]

    def gradient(self):
        def ask(model):
            loss, gradient = model.gradient(self.given(self.X), self.given(self.Y))
            return loss, gradient[self.order]

        return training.loss_and_gradient(self.network, self.X, self.Y), ask

    def fit(self):
        least = len(self.X) / (3 if self.has_memory else 9)  # so that there are few steps
        batch = self.pick([size for size in (1, 2, 5, 8, 16, 32, 130, 277) if size >= least][:4])
        options = {"method": self.pick(["sgd", "adam"]), "rate": 0.02, "momentum": self.pick([0, 0.5])}
        options |= {"batch": batch, "epochs": 2 if batch >= len(self.X) else 1}
        options |= self.pick([{}, {}, {"clip": 0.3}, {"weight_decay": 0.1}])

        def ask(model):
            history = model.fit(self.given(self.X), self.given(self.Y), shuffle=False, **options)
            return history.loss, model.parameters[self.order]

        return (training.fit(self.network, self.X, self.Y, **options), training.parameters(self.network)), ask


def as_it_is(model, folder):
    return model.network


def saved(model, folder):
    model.save(folder / "model.safetensors")
    return netdsl.load(folder / "model.safetensors", engine="numpy").network


def written(model, folder):
    return netdsl.parse(model.network.to_spec(), folder=folder) if model.size < 3000 else saved(model, folder)


def assert_agree(expected, actual, precision, label):
    for ours, theirs in zip(expected, actual, strict=True):
        assert np.isfinite(ours).all(), f"{label}: the oracle's answer is not finite"
        error = np.abs(ours - np.reshape(theirs, np.shape(ours))).max() / max(1, np.abs(ours).max())
        assert error <= TOLERANCES[precision], f"{label}: off by {error:.2g}"


def compare_native(network, expected, ask, precision, pick):
    vector_bytes, threads = pick(WIDTHS), pick([1, 2])
    with (
        guarded(vector_bytes),
        mock.patch.dict(os.environ, NETDSL_THREADS=str(threads)),
        pick([threaded, as_if_large, as_if_large, contextlib.nullcontext, contextlib.nullcontext])(),
        pick([sharing_code, *[contextlib.nullcontext] * 3])(),
    ):
        actual = ask(netdsl.Model(network, precision=precision, engine="native"))
    assert_agree(expected, actual, precision, f"{precision} in {vector_bytes}-byte vectors on {threads} threads")


def compare(seed):
    """Each seed tries one task, since each is a program of its own, and most of the time goes in compiling."""
    with warnings.catch_warnings(action="ignore", category=netdsl.Warning), tempfile.TemporaryDirectory() as folder:
        case = Case(seed, folder)
        task = case.pick(["predict", "predict", "stream", "jacobian", "gradient", "gradient", "fit", "fit", "fit"])
        near_misses.closest = np.inf
        expected, ask = getattr(case, task)()
        network = case.pick([as_it_is, as_it_is, saved, written])(case.parsed, Path(folder))
        assert_agree(expected, ask(case.parsed), "float64", f"{task} on numpy")
        # Adam's steps, and comparisons that nearly tie, would magnify the rounding of float32 without bound.
        is_touchy = task == "fit" or near_misses.closest < 1e-4
        precision = "float64" if is_touchy else case.pick(["float32", "float32", "float64"])
        compare_native(network, expected, ask, precision, case.pick)


if __name__ == "__main__":
    run_seeds(compare)
