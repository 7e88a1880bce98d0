"""Models to export, and ways to run what comes out."""

import csv
import ctypes
import random
import shutil
import subprocess
import warnings
from dataclasses import replace
from functools import cache, partial
from textwrap import dedent

import networkx as nx
import numpy as np
import onnx
import onnxruntime
import pytest
from axes import FORMULAS
from random_networks import random_network

import netdsl
from netdsl.files import shipped

# The tagger reads later steps, so it has no stream and no C. It is held to ONNX with the other reversals.
SPECS = sorted(spec for spec in shipped("specs").glob("*.net") if spec.stem != "tagger")
# What the random networks leave out.
CORNERS = {
    "states": """
        input u[2]
        hidden v[3]: derivative=(net - v - slow) / softplus(learn(1)), start=0.1, off=[1]
        hidden slow[3]: derivative=0.5 * (r - slow)
        hidden r = tanh(v)
        hidden fast[2]: derivative=5 * (tanh(net) - fast)
        hidden closed = cfc(fast, 2, dt=0.5)
        output y[2]: linear
        {u, r} -> v
        v <-> v: diffusive, init=uniform(0.1, 0.5)
        {u, r} -> fast: diffusive
        closed -> y
        y -> y: diffusive, delay=[1, 2], init=uniform(0, 0.2)
        integrate v, slow: dt=0.3, steps=2, by=rk4
        integrate fast: steps=3, by=exponential""",
    "edge_lists": """
        network n {
          input x[_]: names=["*/ a", b, c]
          hidden h[_]: tanh, names=[p, q, r, s]
          output y = h["s", "p"]
          x["c", "b"] -> h["r", "p", "q"]
          h -> h: sparse([0, 1, 2, 3, 0], [3, 0, 3, 1, 3], delay=[0, 1, 3, 1, 2], weight=[1, -2, 1, 0.5, 1],
                         tie_by=[0, 1, 1, 2, 0])
          h <-> h: sparse([0, 1], [2, 3]), delay=1
        }""",
    "competing": """
        network n {
          input x[3]
          hidden a[5]: winner
          hidden b[2, 3]: nearest
          output y[2]: linear
          x -> a -> y
          x -> b: distance, mask=[[1, 0, 1], [1, 1, 1], [0, 1, 1], [1, 1, 0], [0, 1, 0], [1, 1, 1]]
          b -> y
        }""",
    "thresholds": """
        network n {
          input x[3]
          hidden a[5]: step
          hidden b[5]: sign
          hidden alone[5]: tanh
          output y[5] = where(a, b, alone) - (a == b) * cos(x[0]) + sqrt(abs(x[1])) ^ 3 / -(2 + min(a, x[2] > 1))
          x -> {a, b}
        }""",
    "remainders": """
        network n {
          input x[3]
          output y[3] = mod(floor(4 * x) * 2 ^ 28, 3) + mod(x, -0.75)
        }""",
    "broadcasting": """
        network n {
          input rows[3, 1], across[4]
          hidden grid[3, 4] = rows * across - mean(across) + learn(0.5)
          output y[3, 4] = softmax(grid) + grid[1, :]@2
          output z[2] = sum(grid)
        }""",
    "fields": """
        network n {
          input x[3, 3, 3, 3, 2]
          hidden a[_, _, _, _, _]
          hidden b[_, _, 2]: radial(width=8)
          hidden c[_, _, _, _, _]: tanh
          output y[2]: linear
          x -> a: pool(2, 2, 2, 2, by=max, stride=1)
          x -> b: window(2, 2, pad=same), distance
          x -> c: one_to_one, distance
          {a, b, c} -> y
        }""",
    "unit_by_unit": """
        network n {
          input x[2]
          hidden a[4]: tanh, start=[1, 2, 3, 4]
          hidden s[3]: softmax
          hidden f = a[1] * a[0] + f@1
          output y: linear
          x -> a -> y
          a[0] -> s -> a[1]
          f -> a[2:]
          a -> a: delay=2
        }
        set a[2]: off""",
    "outside_a_domain": """
        network n {
          input x[5]
          output y[5] = max(log(x), -3) + min(sqrt(x), 1) + where(x > 0, x ^ 0.5, 0)
        }""",
    "noise": """
        network n {
          input x[6]
          hidden h[6]: net + random() - random()
          output y[6] = h * random() - random() + mean(random() * x)
          x -> h
        }""",
    "no_inputs": """
        network n {
          output y[2]: tanh, start=0.5
          y -> y: delay=1
        }""",
    "narrow_and_sparse": f"""
        network n {{
          input x[101]
          hidden one: tanh
          hidden h[7]: satlins
          output y[15] = x[3:18] * one + sum(h)
          x -> one
          x -> h: pairs({[3 * k % 101 for k in range(40)]}, {[k * k % 7 for k in range(40)]}), delay=[0, 2]
        }}""",
    "awkward_names": """
        network n {
          input int, "in"[2], "*/ NAN /*"
          hidden state[2], "a b", "a-b", "??/", "\u03b1\u00e9", linux, status, missing: tanh
          output out, class: linear
          {int, "in", "*/ NAN /*"} -> {state, "a b", "a-b", "??/", "\u03b1\u00e9", linux, status, missing}
          {"\u03b1\u00e9", state} -> {out, class}
          {state, "a b", "a-b", "??/", linux, status, missing} -> out: delay=1
        }""",
}
STRICT = ["-Wall", "-Wextra", "-pedantic", "-Wshadow", "-Wdouble-promotion", "-Werror"]


def untrained(network, precision=None):
    """On the reference engine, which compiles nothing. Every value is moved, so that no bias is 0."""
    model = netdsl.Model(network, precision=precision, engine="numpy")
    model.parameters += np.random.default_rng(0).normal(0, 0.05, model.size)
    return model


def gallery_network(spec):
    """Sized and scaled by its data."""
    model = netdsl.load(spec, engine="numpy")
    return model.state.prepared().network if model.state.has_data else model.state.structure


def model_of(text, precision=None):
    return untrained(netdsl.parse(dedent(text)), precision)


def irregular_network(seed, units=30, delay=None):
    """A random graph of units, of many levels."""
    numbers, graph = np.random.default_rng(seed), nx.DiGraph()
    for target in range(3, units):
        graph.add_node(target, activation=str(numbers.choice(["tanh", "sigmoid", "relu"])))
        sources = {target - 1, *numbers.integers(0, units if delay else target, 12).tolist()}
        graph.add_weighted_edges_from((source, target, numbers.normal(0, 0.3)) for source in sorted(sources))
    return netdsl.from_networkx(graph, inputs=[0, 1, 2], outputs=[units - 2, units - 1], delay=delay)


# Patterns from a source of shape [4, 5, 2], each with the shape of its target.
PATTERNS = {
    "full": (3, 2),
    "random(0.5)": (3,),
    "one_to_one": (4, 5, 2),
    "pairs([0, 7, 7, 39, 12], [2, 0, 1, 1, 1])": (3,),
    "window(2)": (3, 2),
    "window(2, 3, stride=2, pad=1)": (3, 3, 2),
    "window(2, 2, dilation=2, pad=same)": (4, 5, 3),
    "window(3, 2, stride=2, pad=same, shared=false)": (2, 3, 2),
    "pool(2, 2)": (2, 2, 2),
    "pool(2, 2, stride=1, by=max, gain=true)": (3, 4, 2),
    "pool(all, gain=true)": (2,),
}
LINK_OPTIONS = {
    "mask": (False, True),
    "distance": (False, True),
    "delay": (0, 2, [0, 1], [3, 1]),
    "tie": (None, "plain", "transposed"),
    "selected": (False, True),
    "in_cycle": (False, True),  # the target also feeds the source, so that they run unit by unit
}


def linked_network(seed):
    """A link of every second pattern, each with its own draw of all the other options."""
    choose, numbers, network = random.Random(seed).choice, np.random.default_rng(seed), netdsl.Network(seed=seed)
    network.input("x", (4, 5, 2))
    for number, (pattern, shape) in enumerate(list(PATTERNS.items())[seed % 2 :: 2]):
        drawn = {option: choose(values) for option, values in LINK_OPTIONS.items()}
        kind, source, target, name = pattern.partition("(")[0], f"a{number}", f"y{number}", f"link{number}"
        has_weights, is_selected = kind != "pool" or "gain" in pattern, drawn["selected"]
        is_larger = is_selected or drawn["in_cycle"]
        network.hidden(source, (4 + is_larger, 5, 2), "tanh").link("x", f"{source}[:4]", "one_to_one")
        network.output(target, (shape[0] + is_selected, *shape[1:]), "linear")
        ends = [source + ("[3::-1]" if is_selected else "[:4]" * is_larger), target + "[:0:-1]" * is_selected]
        options = {"delay": drawn["delay"], "distance": drawn["distance"] and kind != "pool"}
        options = {option: value for option, value in options.items() if value}
        own = {"name": name, "init": "uniform(-0.4, 0.4)"} if has_weights else {}
        if drawn["mask"] and has_weights and kind != "random":
            trial = network.copy().link(*ends, pattern, **options).wire().links[-1]
            own["mask"] = numbers.random(trial.tensor.shape) < 0.6
        network.link(*ends, pattern, **options, **own)
        if drawn["in_cycle"]:
            network.link(target, f"{source}[4]", init="uniform(-0.01, 0.01)")
            network.output(f"z{number}", 1, "linear").link(source, f"z{number}")
        if drawn["tie"] == "transposed" and kind not in ("window", "pool"):
            network.output(f"twin{number}", (4, 5, 2), "linear")
            network.link(ends[1], f"twin{number}", "transposed", tie=name, **options)
        elif drawn["tie"] and has_weights:
            network.output(f"twin{number}", shape, "linear").link("x", f"twin{number}", tie=name, **options)
    return network


def every_formula_over_axes():
    outputs = "".join(f"output y{number}[_] = reshape({formula}, [_])\n" for number, formula in enumerate(FORMULAS))
    return netdsl.parse(f"input x[2]\nhidden a[3, 4], b[3, 4], c[4]: linear\nx -> {{a, b, c}}\n{outputs}")


# How to make each network that both formats are held to.
CASES = {f"gallery_{spec.stem}".replace("-", "_"): partial(gallery_network, spec) for spec in SPECS}
CASES |= {
    f"random_{seed}": partial(random_network, seed, without={"reversed"}, smooth=False, widest=7 + seed % 3 * 6)
    for seed in range(24)
}
CASES |= {f"links_{seed}": partial(linked_network, seed) for seed in range(12)}
CASES |= {"irregular": partial(irregular_network, 0), "irregular_cycles": partial(irregular_network, 1, delay="cycles")}
CASES |= {name: partial(netdsl.parse, dedent(text)) for name, text in CORNERS.items()}
CASES |= {"axes": every_formula_over_axes}


@cache
def case(name):
    return CASES[name]()


def sequences(model, count=2, steps=6):
    """Inputs in the user's units, as [count, steps, inputs]."""
    centres, scales = model.state.encoding.scaling("input")
    numbers, wiring = np.random.default_rng(1), model.state.machine.wiring
    inputs = numbers.normal(0, 1, (count, steps, len(scales))) * scales + centres
    gaps = [*wiring.time_steps.values()]
    inputs[..., gaps] = abs(inputs[..., gaps])
    for indices in wiring.index_inputs:
        inputs[..., indices.places] = numbers.integers(0, indices.highest + 1, (count, steps, len(indices.places)))
    return inputs.astype(np.float32)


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
    centres, scales = model.state.encoding.scaling("target")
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
        self.width, self.types = model.state.encoding.output_values.size, []
        for word in "input", "output":
            self.types.append(np.dtype(f"f{ctypes.c_size_t.in_dll(library, f'{name}_{word}_size').value}"))
        size = ctypes.c_size_t.in_dll(library, f"{name}_state_size").value
        self.state = ctypes.create_string_buffer(b"\xff" * size)  # NaN, wherever `reset` misses something
        self.reset()

    def __getattr__(self, word):
        return self.library[f"{self.name}_{word}"]

    def reset(self):
        self.library[f"{self.name}_reset"](self.state)

    def step(self, row):
        row, out = np.array(row, self.types[0]), np.zeros(self.width, self.types[1])
        self.status = self.library[f"{self.name}_step"](self.state, row.ctypes, out.ctypes)
        return out

    def run(self, sequence):
        self.reset()
        return np.array([self.step(row) for row in sequence])


def compiled(folder, models, *flags):
    """Export the models, each under its key as its name, and build them into one library with one call of gcc."""
    for name, model in models.items():
        model.state.machine.wiring = replace(model.state.machine.wiring, name=name)
        model.export(folder / f"{name}.c")
    types = [f"{name}_{word}" for name in models for word in ("state", "input", "output")]
    sizes = [f'#include "{name}.h"\n' for name in models] + [f"const size_t {t}_size = sizeof({t});\n" for t in types]
    (folder / "sizes.c").write_text("#include <stddef.h>\n" + "".join(sizes))
    sources = [f"{name}.c" for name in (*models, "sizes")]
    compiler(
        "gcc", folder, "-std=c99", "-Wstack-usage=2048", *flags, "-fPIC", "-shared", *sources, "-lm", "-o", "all.so"
    )
    library = ctypes.CDLL(str(folder / "all.so"))
    return {name: Compiled(library, name, model) for name, model in models.items()}


def in_onnxruntime(model, folder):
    """The ONNX file, once the checker has passed it, and a function that runs it."""
    model.export(path := folder / "net.onnx")
    onnx.checker.check_model(path, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options)
    dtype = {"tensor(float)": np.float32, "tensor(double)": np.float64}[session.get_inputs()[0].type]
    return onnx.load(path), lambda inputs: session.run(["output"], {"input": np.asarray(inputs, dtype)})[0]


ODD_LABELS = ['say "hi"', "*/ a\\b /*", "what??/", "größe %s"]


def table_model(folder):
    """A model of a table with every kind of column, and that table with some cells missing."""
    rows, numbers = [["year", "colour", "lit", "count", "kind", "price"]], np.random.default_rng(2)
    for row in range(40):
        colour = ["red", "green", *ODD_LABELS, ""][row % 7]
        year, price = 2000 + numbers.integers(3), round(17000 + numbers.normal(0, 900))
        rows.append([year if row % 9 else "", colour, ["no", "yes"][row % 2], row % 13, ODD_LABELS[row % 3], price])
    with open(path := folder / "table.csv", "w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(rows)
    network = netdsl.parse("network shop = _-5-_: hidden=tanh, output=linear")
    network.data(str(path), target=["kind", "price"])
    return untrained(netdsl.Model(network, engine="numpy").state.prepared().network), path, rows
