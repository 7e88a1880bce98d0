"""`reversed`, against NumPy."""

import numpy as np
import pytest
from exports import in_onnxruntime

import netdsl

BOTH_WAYS = """input x[2]
hidden back[2] = reversed(x)
hidden f[3], b[3]: tanh, start=0.25
hidden lined_up[3] = reversed(b)
hidden late[2] = reversed(f[1:]@1 * reversed(x))
output y[2]: linear
x -> f
back -> b
f -> f: delay=1
b -> b: delay=1
{f, lined_up, late} -> y
"""
NUMBERS = np.random.default_rng(0)


def model_of(spec=BOTH_WAYS, **options):
    return netdsl.Model(netdsl.parse(spec), **{"precision": "float64", "engine": "numpy"} | options)


def by_hand(model, x):
    def run(name, source, rows):
        states = [np.full(3, 0.25)]
        for row in rows:
            net = model.weights(source, name) @ row + model.weights(name, name) @ states[-1] + model.bias(name)
            states.append(np.tanh(net))
        return np.array(states)

    f, b = run("f", "x", x), run("b", "back", x[::-1])
    parts = {"f": f[1:], "lined_up": b[1:][::-1], "late": f[:-1, 1:][::-1] * x}
    return sum(values @ model.weights(name, "y").T for name, values in parts.items()) + model.bias("y")


@pytest.mark.parametrize("lengths", [[1], [5, 5, 5], [3, 70, 1, 16, 17], [*range(1, 41)]], ids=len)
def test_each_sequence_is_reversed_over_its_own_length(lengths, engine):
    model, X = model_of(engine=engine), [NUMBERS.normal(size=(length, 2)) for length in lengths]
    np.testing.assert_allclose(np.vstack(model.predict(X)), np.vstack([by_hand(model, x) for x in X]), atol=1e-12)

    def loss(parameters):
        model.parameters = parameters
        return sum(0.5 * ((by_hand(model, x) - x) ** 2).sum() for x in X) / sum(lengths)

    start, direction = model.parameters.copy(), NUMBERS.normal(size=model.size)
    found, gradient = model.gradient(X, X)
    assert found == pytest.approx(loss(start)) == model.evaluate(X, X)["loss"]
    slope = (loss(start + 1e-6 * direction) - loss(start - 1e-6 * direction)) / 2e-6
    assert gradient @ direction == pytest.approx(slope, rel=1e-6)


def test_rows_are_steps_even_with_no_delay():
    assert model_of("input x\noutput y = reversed(x)").predict([[1], [2], [3]]).tolist() == [[3], [2], [1]]


@pytest.mark.parametrize("method", ["lbfgs", "levenberg_marquardt", "least_squares", "rules"])
def test_a_weight_learns_from_far_later_steps(method):
    rule = ": rule=widrow_hoff(0.5)" * (method == "rules")
    model = model_of(f"input x\nhidden back = reversed(x)\noutput y: linear, bias=none\nback -> y{rule}")
    X = [NUMBERS.normal(size=(length, 1)) for length in (70, 90)]
    model.fit(X, [2 * x[::-1] for x in X], method, **({} if method == "least_squares" else {"epochs": 20}))
    assert model.weights("back", "y") == pytest.approx(2, abs=1e-4)


def test_levenberg_marquardt_follows_a_weight_through_the_reversal():
    model = model_of("input x\nhidden h: linear, bias=none\noutput y = reversed(h)\nx -> h")
    X = [NUMBERS.normal(size=(length, 1)) for length in (4, 7)]
    model.fit(X, [2 * x[::-1] for x in X], "levenberg_marquardt", epochs=5)
    assert model.weights("x", "h") == pytest.approx(2, abs=1e-4)


def test_default_training_keeps_a_long_series_whole():
    x = NUMBERS.normal(size=(100, 2))
    assert "truncate" not in model_of().fit(x, x, epochs=1).options


def test_onnx_agrees(tmp_path):
    model, X = model_of(), NUMBERS.normal(size=(3, 6, 2))
    np.testing.assert_allclose(in_onnxruntime(model, tmp_path)[1](X), [by_hand(model, x) for x in X], atol=1e-6)


@pytest.mark.parametrize(
    "attempt",
    [
        lambda model, path: model.stream(),
        lambda model, path: model.export(path / "m.c"),
        lambda model, path: model.fit(np.ones((9, 2)), np.ones((9, 2)), "adam", truncate=4),
        lambda model, path: model.fit({"a": np.arange(40.0), "b": np.arange(40.0) % 7}, target=["a", "b"], ahead=1),
    ],
)
def test_what_has_only_a_part_of_a_sequence_refuses_it(attempt, tmp_path):
    with pytest.raises(netdsl.SpecError, match="`late` runs in `reverse`"):
        attempt(model_of(), tmp_path)


def test_a_series_is_learnt_without_a_glimpse_of_its_held_out_steps():
    def learnt(last):
        x = np.append(np.sin(np.arange(70.0)), last + np.arange(30.0))
        model = model_of("input x\nhidden back = reversed(x)\noutput y: linear\nback -> y")
        model.fit({"x": x, "y": np.cos(np.arange(100.0))}, method="sgd", target="y", epochs=2)
        assert any("whole sequences" in choice for choice in model.choices)
        return model.parameters.tolist()

    assert learnt(0) == learnt(5)


@pytest.mark.parametrize(
    "lines",
    ["hidden r = reversed(r@1)", "hidden r = reversed(y)\nr -> y: delay=2", "hidden r = reversed(y)\nsettle r, y"],
)
def test_it_cannot_lie_on_a_cycle(lines):
    with pytest.raises(netdsl.SpecError, match="`r` runs in `reverse`, and so cannot lie on a cycle") as caught:
        model_of(f"input x\noutput y\n{lines}\nx -> y")
    assert caught.value.span.line == 3


def test_it_stands_only_in_a_layers_formula():
    with pytest.raises(netdsl.SpecError, match="`reversed` cannot stand in this activation"):
        model_of("input x\noutput y: reversed(net)\nx -> y")
