"""Several layers at once, the Jacobian, learned values and a stream's state."""

import numpy as np
import pandas as pd
import pytest

import netdsl

NUMBERS = np.random.default_rng(0)
CELL = "input x[2]\nhidden a = gru(x, 3){}\noutput y[2]: tanh\na -> y\nx -> y: delay=2"


def model_of(spec, engine="numpy"):
    return netdsl.Model(netdsl.parse(spec), precision="float64", engine=engine)


def differences(function, x, step=1e-6):
    """[…, outputs, inputs] for an input of the shape […, inputs]."""
    nudges = step * np.eye(x.size).reshape(-1, *x.shape)
    slopes = np.array([(function(x + nudge) - function(x - nudge)) / (2 * step) for nudge in nudges])
    return slopes.reshape(*x.shape, -1).swapaxes(-1, -2)


def test_several_layers_come_from_one_run():
    model = model_of("input x[2]\nhidden r[2] = x + normal()\nhidden v = sum(r)\noutput y = v")
    found = model.predict(np.ones((5, 2)), layer=["v", "r"])
    assert list(found) == ["v", "r"] and found["r"].std() > 0
    np.testing.assert_allclose(found["v"][:, 0], found["r"].sum(axis=1))


def test_layers_inside_a_block_keep_the_form_of_the_sequences():
    model, X = model_of(CELL.format("")), [np.ones((2, 2)), np.ones((4, 2))]
    found = model.predict(X, layer=("a.update", "a.h"))
    assert [each.shape for each in found["a.update"]] == [(2, 3), (4, 3)]
    np.testing.assert_equal(found["a.h"], model.predict(X, layer="a"))
    with pytest.raises(netdsl.Error, match="a.update"):
        model.predict(X, layer=["a", "a.updat"])


def test_the_jacobian_is_that_of_predict(engine):
    spec = (
        "input a[2]: dropout=0.5\ninput unused, b\nhidden h[4]: tanh\noutput y[3]: softmax\noutput z = b^2 + training"
    )
    model, X = model_of(spec + "\n{a, b} -> h -> y", engine), NUMBERS.normal(size=(70, 4))
    found = model.jacobian(X)
    np.testing.assert_allclose(found[[0, -1]], [differences(model.predict, x) for x in X[[0, -1]]], atol=1e-8)
    np.testing.assert_equal(model.jacobian(X, output=1), found[:, 1])
    np.testing.assert_allclose(model.jacobian(X[3]), found[3])


@pytest.mark.parametrize(("option", "step"), [("", None), ("", 1), (": reverse", 0), (": reverse", -2)])
def test_with_delays_it_is_of_one_steps_outputs_at_every_steps_inputs(option, step, engine):
    model, X = model_of(CELL.format(option), engine), [NUMBERS.normal(size=(length, 2)) for length in (5, 2, 3)]
    for x, found in zip(X, model.jacobian(X, step=step), strict=True):
        wanted = differences(lambda x: model.predict(x)[-1 if step is None else step], x)
        np.testing.assert_allclose(found, wanted, atol=1e-8)
    assert model.jacobian(np.ones((4, 6, 2)), output=0).shape == (4, 6, 2)


def test_the_jacobian_is_in_the_tables_units():
    table = pd.DataFrame({"mass": NUMBERS.normal(4000, 800, 60), "age": NUMBERS.normal(3, 0.01, 60)})
    model = model_of("network n = _-3-_: hidden=tanh")
    model.fit(table.assign(price=50 * table.mass + 1e6 * table.age), method="adam", target="price", epochs=2)
    rows = table.to_numpy()[:3]
    np.testing.assert_allclose(model.jacobian(rows), [differences(model.predict, x, 1e-5) for x in rows], rtol=1e-5)
    np.testing.assert_allclose(model.jacobian(table[["age", "mass"]][:3]), model.jacobian(rows))
    found = model.predict(table, layer=["x", "h1"])
    np.testing.assert_allclose(np.tanh(found["x"] @ model.weights("x", "h1").T + model.bias("h1")), found["h1"])


@pytest.mark.parametrize("asked", [{"output": 2}, {"output": "y"}, {"step": 3}, {"step": -4}, {"step": 0.5}])
def test_an_output_or_a_step_that_is_not_there_is_refused(asked):
    with pytest.raises(netdsl.DataError, match=[*asked][0]):
        model_of(CELL.format("")).jacobian(np.ones((3, 2)), **asked)


def test_learned_values_come_in_the_order_written():
    model = model_of(
        "input x[2]\nhidden n = layer_norm(x)\nhidden v = learn([3, 4]) * n\noutput y = learn(1) > learn(2) * v"
    )
    assert model.learned("v").tolist() == [3, 4]
    assert np.array(model.learned("y")).tolist() == [[1, 1], [2, 2]]
    assert np.array(model.learned("n.y")).tolist() == [[1, 1], [0, 0]]
    with pytest.raises(netdsl.Error, match="`x` has no `learn`"):
        model.learned("x")


def test_a_streams_state_is_each_layers_latest_values(engine):
    model, X = model_of(CELL.format(""), engine), NUMBERS.normal(size=(4, 2))
    stream, seen = model.stream(), []
    for x in X:
        stream.step(x)
        seen.append(dict(stream.state) | {"a.h": stream.state["a.h"]})
    for name, values in model.predict(X, layer=list(seen[0])).items():
        np.testing.assert_allclose([each[name] for each in seen], values, atol=1e-12)


def test_a_streams_state_can_be_written(engine):
    stream = model_of("input x\nhidden v[2] = x + v@1 + 10 * v@2: start=1\noutput y = sum(v)", engine).stream()
    before = stream.state["v"]
    stream.state["v"] = [2, 3]
    assert before.tolist() == [1, 1] and stream.step([0]) == 12 + 13
    stream.state["v"][1] += 100
    assert stream.step([0]) == (12 + 20) + (113 + 30)
    stream.state["v"] = 7
    stream.reset()
    assert stream.step([0]) == 22
    for name, values, message in ("y", 1, "change nothing"), ("v", [1, 2, 3], "2 finite"), ("v", np.nan, "2 finite"):
        with pytest.raises(netdsl.Error, match=message):
            stream.state[name] = values
    with pytest.raises(netdsl.Error, match="no layer is named `w`"):
        stream.state["w"]
    assert stream.state["v"].tolist() == [11, 11] and stream.state.get("w") is None
