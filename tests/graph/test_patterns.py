"""A connection pattern is one class. These tests add two, and check that everything else follows."""

import numpy as np
import pytest
from exports import compiled, in_onnxruntime
from pictures import tips

import netdsl
from netdsl.editor.reference import table
from netdsl.graph.index_map import IndexMap, counter, listed
from netdsl.graph.patterns import PATTERNS, Pattern
from netdsl.syntax.options.kinds import INDEX


@pytest.fixture(autouse=True)
def toy_patterns():
    class Band(Pattern):
        example = "band(1)"
        help = "each unit to those at most so many places away"
        arguments = (INDEX,)

        def target_shape(self, declared):
            return self.source.shape

        def index_map(self, target):
            reach = self.args[0]
            unit, offset = counter(self.source.size), counter(2 * reach + 1)
            return IndexMap(target=(unit,), source=(unit + offset - reach,), weight=(unit, offset))

    class Ring(Pattern):
        example = "ring"
        help = "each unit to itself and the next, round a circle, with two shared weights"
        reversible = True

        def index_map(self, target):
            size = self.source.size
            unit, offset = counter(size), counter(2)
            following = listed(np.arange(size + 1) % size, unit + offset)
            return IndexMap(target=(following,), source=(unit,), weight=(offset,))

    yield
    del PATTERNS["band"], PATTERNS["ring"]


def band_matrix(weights):
    return sum(np.diag(weights[max(0, -k) : 5 - max(0, k), k + 1], k) for k in (-1, 0, 1))


def ring_matrix(weights):
    return weights[0] * np.eye(5) + weights[1] * np.roll(np.eye(5), 1, axis=0)


SPEC = """
input  x[5]
hidden h[_]: tanh, bias=none
output y[5]: linear, bias=none
x -> h: band(1)
h -> y: ring
"""
X = np.random.default_rng(0).normal(size=(40, 5))


def by_hand(model):
    return np.tanh(X @ band_matrix(model.weights("x", "h")).T) @ ring_matrix(model.weights("h", "y")).T


def test_it_parses_and_sizes_its_target():
    network = netdsl.parse(SPEC)
    assert network.shapes["h"] == (5,)
    assert netdsl.parse(network.to_spec()) == network
    assert network.unit_graph().number_of_edges() == 13 + 10
    assert "| `band(1)` | each unit to those at most so many places away |" in table("patterns")


@pytest.mark.parametrize(
    ("wrong", "right", "message"),
    [
        ("band(1, 2)", "band(1)", r"write it like `band\(1\)`"),
        ("bnd(1)", "band(1)", "did you mean `band`"),
        ("h[4]", "h[_]", r"this band gives \[5\], and `h` is \[4\]"),
        ("y[4]", "y[5]", r"this ring gives \[5\], and `y` is \[4\]"),
    ],
)
def test_its_mistakes_are_explained(wrong, right, message):
    with pytest.raises(netdsl.SpecError, match=message):
        netdsl.parse(SPEC.replace(right, wrong))


@pytest.mark.parametrize("engine", ["native", "numpy"])
def test_it_predicts_and_trains(engine):
    teacher, model = (netdsl.Model(netdsl.parse(SPEC), seed=seed, engine=engine) for seed in (1, 2))
    assert model.predict(X) == pytest.approx(by_hand(model), abs=1e-5)
    model.parameters = teacher.parameters + 0.2 * model.parameters
    Y = by_hand(teacher)
    before = np.abs(model.predict(X) - Y).max()
    model.fit(X, Y, method="adam", rate=0.01, epochs=200)
    assert np.abs(by_hand(model) - Y).max() < before / 20


def test_it_can_be_tied_and_transposed():
    spec = "input x[5]\noutput a[5], b[5]: linear, bias=none\nx -> a: ring, name=w\nx -> b: tie=w, transposed"
    model = netdsl.Model(netdsl.parse(spec), engine="numpy")
    matrix = ring_matrix(model.weights("w"))
    assert model.predict(X) == pytest.approx(np.hstack([X @ matrix.T, X @ matrix]), abs=1e-5)


def test_it_draws_and_explains():
    model = netdsl.Model(netdsl.parse(SPEC), engine="numpy")
    assert "band(1)" in model.draw(view="layers").svg()
    assert sum("→" in tip for tip in tips(model.draw(view="units", tooltips=True))) == 13 + 10
    assert f"{by_hand(model)[0, 0]:.3f}"[:-1].lstrip("-") in str(model.explain(X[0]))


def test_it_exports_to_onnx(tmp_path):
    model = netdsl.Model(netdsl.parse(SPEC), engine="numpy")
    run = in_onnxruntime(model, tmp_path)[1]
    assert run(X.astype(np.float32)) == pytest.approx(by_hand(model), abs=1e-5)


def test_it_exports_to_c(tmp_path):
    model = netdsl.Model(netdsl.parse(SPEC), engine="numpy")
    assert compiled(tmp_path, {"toy": model})["toy"].run(X) == pytest.approx(by_hand(model), abs=1e-5)
