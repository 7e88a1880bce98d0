"""Models to export, and ways to run what comes out."""

import ctypes
import shutil
import subprocess
import warnings
from functools import cache

import numpy as np
import pytest

import netdsl
from netdsl.files import shipped

SPECS = sorted(shipped("specs").glob("*.net"))
STRICT = ["-Wall", "-Wextra", "-pedantic", "-Wshadow", "-Wdouble-promotion", "-Werror"]


def untrained(network, precision=None):
    """On the reference engine, which compiles nothing. Every value is moved, so that no bias is 0."""
    model = netdsl.Model(network, precision=precision, engine="numpy")
    model.parameters += np.random.default_rng(0).normal(0, 0.05, model.size)
    return model


@cache
def gallery_network(spec):
    """Sized and scaled by its data."""
    model = netdsl.load(spec, engine="numpy")
    return model.prepared().network if model.has_data else model.structure


def sequences(model, count=2, steps=6):
    """Inputs in the user's units, as [count, steps, inputs]."""
    centres, scales = model.encoding.scaling("input")
    return (np.random.default_rng(1).normal(0, 1, (count, steps, len(scales))) * scales + centres).astype(np.float32)


def streamed(model, batch):
    """What the engine answers, a step at a time."""
    stream, answers = model.stream(), []
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "settling found no fixed point")
        for sequence in batch:
            stream.reset()
            answers.append([stream.step(row) for row in sequence])
    return np.array(answers)


def assert_same(model, found, wanted):
    """To 1e-5 in the network's own units, and relatively for values above 1."""
    centres, scales = model.encoding.scaling("target")
    assert np.isfinite(wanted).all()
    np.testing.assert_allclose((found - centres) / scales, (wanted - centres) / scales, rtol=1e-5, atol=1e-5)


def compiler(name, folder, *arguments):
    if not shutil.which(name):
        pytest.skip(f"needs {name}")
    done = subprocess.run([name, *STRICT, *map(str, arguments)], cwd=folder, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, ""), done.stderr[:3000]


class Compiled:
    """One network in a shared library of exports."""

    def __init__(self, library, name, model):
        self.library, self.name = library, name
        self.width = len(model.encoding.scaling("target")[0])
        size = ctypes.c_size_t.in_dll(library, f"{name}_size").value
        self.state = ctypes.create_string_buffer(b"\xff" * size)  # NaN, wherever `reset` misses something
        self.reset()

    def __getattr__(self, word):
        return self.library[f"{self.name}_{word}"]

    def reset(self):
        self.library[f"{self.name}_reset"](self.state)

    def step(self, row):
        row, out = np.array(row, np.float32), np.zeros(self.width, np.float32)
        self.status = self.library[f"{self.name}_step"](self.state, row.ctypes, out.ctypes)
        return out

    def run(self, sequence):
        self.reset()
        return np.array([self.step(row) for row in sequence])


def compiled(folder, models, *flags):
    """Export the models, each under its key as its name, and build them into one library with one call of gcc."""
    for name, model in models.items():
        model.machine.wiring = type(model.machine.wiring)(**vars(model.machine.wiring) | {"name": name})
        model.export(folder / f"{name}.c")
    sizes = [f'#include "{name}.h"\nconst size_t {name}_size = sizeof({name}_state);\n' for name in models]
    (folder / "sizes.c").write_text("#include <stddef.h>\n" + "".join(sizes))
    sources = [f"{name}.c" for name in (*models, "sizes")]
    compiler(
        "gcc", folder, "-std=c99", "-Wstack-usage=2048", *flags, "-fPIC", "-shared", *sources, "-lm", "-o", "all.so"
    )
    library = ctypes.CDLL(str(folder / "all.so"))
    return {name: Compiled(library, name, model) for name, model in models.items()}
