"""`lookup` links, against NumPy's indexing and finite differences."""

import networkx as nx
import numpy as np
import pytest
from exports import compiled, in_onnxruntime
from scipy.special import softmax

import netdsl
from netdsl.errors import DataError, SpecError, TrainingError
from netdsl.formats.c_file.program import BAD_INPUT

EMBEDDING = """
input x[3]
hidden e[_, 4]: linear, bias=none
output y[2]: linear
x -> e: lookup(7)
e -> y
"""
# Two inputs that share a table, one of them through delays; and a table that a hidden layer indexes with any number.
TANGLE = """
input  a[2, 2], b[2], u
hidden e[_, _, 3], f[2, 3]: tanh
hidden k[2] = floor(3 * u) + arange(2) * u
hidden g[2, 2]: linear
output y[2]: linear
a -> e: lookup(5), name=table
a[1] -> f: tie=table
b -> f: lookup(4, blanks=true), delay=[0, 2]
k -> g: lookup(3)
{e, f, g} -> y
y -> f: delay=1
"""
X = np.random.default_rng(0).integers(7, size=(40, 3))
Y = np.stack([X[:, 0] % 2, X[:, 1] > 3], axis=1).astype(float)


def built(spec=EMBEDDING, **options):
    return netdsl.Model(netdsl.parse(spec), **options)


def tangle_inputs():
    random = np.random.default_rng(1)
    u = random.choice([-9.5, 0, 0.5, 0.7, 1, 1e30], (3, 5, 1))
    return np.concatenate([random.integers(5, size=(3, 5, 4)), random.integers(-1, 4, (3, 5, 2)), u], axis=2)


def tangle_by_numpy(model, sequence):
    def rows(table, values):
        return np.array([table[int(v)] if v in range(len(table)) else 0 * table[0] for v in values])

    w, y, answers = model.weights, np.zeros(2), []
    for t, row in enumerate(sequence):
        e = np.tanh(rows(w("table"), row[:4]) + model.bias("e"))
        f = rows(w("table"), row[2:4]) + (w("y", "f") @ y).reshape(2, 3) + model.bias("f")
        f = np.tanh(f + rows(w("b", "f")[0], row[4:6]) + rows(w("b", "f")[1], sequence[t - 2, 4:6] * (t >= 2)))
        g = rows(w("k", "g"), np.floor(3 * row[6]) + np.arange(2) * row[6]) + model.bias("g")
        y = w("e", "y") @ e.ravel() + w("f", "y") @ f.ravel() + w("g", "y") @ g.ravel() + model.bias("y")
        answers.append(y)
    return answers


@pytest.mark.parametrize("engine", ["native", "numpy"])
def test_outputs_and_gradients(engine):
    model, inputs = built(TANGLE, engine=engine, precision="float64"), tangle_inputs()
    model.parameters = np.random.default_rng(2).normal(0, 0.5, model.size)
    wanted = [tangle_by_numpy(model, sequence) for sequence in inputs]
    np.testing.assert_allclose(model.predict(inputs), wanted, atol=1e-10)
    stream = model.stream()
    np.testing.assert_allclose([stream.step(row) for row in inputs[0]], wanted[0], atol=1e-10)

    start, gradient = model.parameters.copy(), model.gradient(inputs, np.zeros((3, 5, 2)))[1]
    for direction in np.random.default_rng(3).normal(size=(4, model.size)):
        losses = []
        for step in 1e-6, -1e-6:
            model.parameters = start + step * direction
            losses.append(np.square([tangle_by_numpy(model, sequence) for sequence in inputs]).sum() / 2 / 15)
        assert gradient @ direction == pytest.approx((losses[0] - losses[1]) / 2e-6, rel=1e-5)


def test_exports_agree_and_refuse_a_bad_index(tmp_path):
    model, inputs = built(TANGLE), tangle_inputs().astype(np.float32)
    wanted = model.predict(inputs)
    inputs[0, 4, 0], inputs[1, 4, 5], inputs[2, 4, 1] = 5, -2, 0.5
    wanted[:, 4] = np.nan
    np.testing.assert_allclose(in_onnxruntime(model, tmp_path)[1](inputs), wanted, atol=1e-5)
    program = compiled(tmp_path, {"tangle": model})["tangle"]
    for sequence, answers in zip(inputs, wanted, strict=True):
        np.testing.assert_allclose(program.run(sequence), answers, atol=1e-5)
        assert program.status == BAD_INPUT


@pytest.mark.parametrize("value", [7, -1, 2.5, 3e9])
def test_a_bad_index_is_refused_with_its_place(value):
    model, inputs = built(), X.astype(type(value))
    inputs[17, 2] = value
    for call in model.predict, lambda x: model.fit(x, Y), lambda x: model.evaluate(x, Y):
        with pytest.raises(DataError, match=r"`x\[2\]` is .* at row 17, .* from 0 to 6"):
            call(inputs)
    for call in model.predict, model.stream().step:
        with pytest.raises(DataError, match=r"`x\[2\]` is .* from 0 to 6"):
            call(inputs[17])


@pytest.mark.parametrize("method", [None, "sgd", "rprop", "lbfgs", "levenberg_marquardt", "evolve"])
def test_it_learns(method):
    model = built(EMBEDDING.replace("7", "_"))
    model.fit(X, Y, method, epochs=150, **{"rate": 0.02} if method == "evolve" else {})
    assert model.weights("x", "e").shape == (7, 4)
    assert model.evaluate(X, Y)["rmse"] < 0.1


@pytest.mark.parametrize("engine", ["native", "numpy"])
def test_a_step_of_sgd_is_the_gradient_where_rows_repeat(engine):
    for spec, x, y in (EMBEDDING, X, Y), (TANGLE, tangle_inputs(), np.ones((3, 5, 2))):
        model = built(spec, engine=engine, precision="float64")
        wanted = model.parameters - 0.01 * model.gradient(x, y)[1]
        model.fit(x, y, "sgd", epochs=1, batch=len(x), rate=0.01)
        np.testing.assert_allclose(model.parameters, wanted, atol=1e-12)


def test_least_squares_finds_the_mean_of_each_number():
    model = built("input x\noutput y[2]: linear, bias=none\nx -> y: lookup(7)")
    model.fit(X[:, 2], Y, "least_squares")
    np.testing.assert_allclose(model.weights("x", "y"), [Y[X[:, 2] == n].mean(axis=0) for n in range(7)], atol=1e-5)


def test_a_rule_changes_only_the_row_that_is_picked():
    model = built("input x\noutput y: linear, bias=none\nx -> y: lookup(3), weights=1, rule=grossberg(0.5)")
    model.fit([2, 0, 2], [5.0, 3.0, 5.0], "rules", epochs=1)
    assert model.weights("x", "y").ravel().tolist() == [2, 1, 4]


def test_classes_at_each_position():
    model = built("input x[3]\noutput y[3, _]: softmax(axis=-1)\nx -> y: lookup(_)")
    classes = (X + 1) % 5
    model.fit(X, classes, "adam", epochs=2)
    chances = softmax(model.weights("x", "y")[X] + model.bias("y"), axis=-1)
    scores = model.evaluate(X, classes)
    assert 0 < scores["accuracy"] == (chances.argmax(axis=-1) == classes).mean() < 1
    assert scores["loss"] == pytest.approx(-np.log(np.take_along_axis(chances, classes[..., None], -1)).sum() / 40)
    classes[9, 1] = 5
    with pytest.raises(DataError, match="holds 5 at row 9, position 1"):
        model.evaluate(X, classes)


def test_it_is_saved_written_drawn_and_explained(tmp_path):
    model = built()
    model.fit(X, Y, "sgd", epochs=1)
    for name in "m.model", "m.graphml":
        (model.save if name == "m.model" else model.export)(tmp_path / name)
        np.testing.assert_array_equal(netdsl.load(tmp_path / name).predict(X), model.predict(X))
    assert netdsl.parse(model.network.to_spec()) == model.network
    assert "lookup 7" in model.draw(view="layers").svg()
    assert model.draw(view="units").svg() and model.plot("hinton").svg()
    units = model.network.unit_graph()
    assert nx.get_edge_attributes(units, "lookup") == {
        (f"x[{i}]", f"e[{i}, {j}]", 0): 7 for i in range(3) for j in range(4)
    }
    assert "net(e[1, 2]) = w(x→e)[6, 2]" in " ".join(str(model.explain([0, 6, 0], [1, 0])).split())


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("e[_, 4]", "e[4]", r"its source's axes and one more"),
        ("x[3]", "x[3]: dropout=0.1", "would change the whole numbers"),
        ("lookup(7)", "lookup(7), distance", "does not apply"),
        ("lookup(7)", "lookup(0)", "cannot take these arguments"),
    ],
)
def test_mistakes_in_a_spec(old, new, message):
    with pytest.raises(SpecError, match=message):
        built(EMBEDDING.replace(old, new))


def test_training_that_cannot_work_is_refused():
    with pytest.raises(TrainingError, match="would change the whole numbers"):
        built().fit(X, Y, "sgd", noise="normal(0.1)")
    with pytest.raises(TrainingError, match="a lookup reads it"):
        built("input x[3]\nhidden k: linear\noutput y[2]: linear\nx -> k\nk -> y: lookup(3)").fit(X, Y, "sgd")


@pytest.mark.parametrize(("written", "shape"), [("[_, 16]", (1, 16)), ("[16]", (16,)), ("[2, 8]", (2, 8))])
def test_a_lone_source_may_have_an_axis_of_positions_or_none(written, shape):
    spec = f"input x[1]\noutput e{written}: linear\nx -> e: lookup(3)"
    assert netdsl.Model(netdsl.parse(spec), engine="numpy").layer("e").shape == shape
