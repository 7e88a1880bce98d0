"""A table's categories through lookups, which must compute what one-hot units would."""

import ctypes

import numpy as np
import pandas as pd
import pytest
from exports import compiled, in_onnxruntime

import netdsl

RANDOM = np.random.default_rng(0)
SHOP, SIZE = RANDOM.integers(150, size=3000), RANDOM.normal(size=3000)
TABLE = pd.DataFrame({"shop": [f"s{n:03}" for n in SHOP], "size": SIZE, "sales": np.sin(SHOP) + SIZE})


def fitted(spec="network n = _-6-_: hidden=tanh", table=TABLE, **options):
    model = netdsl.Model(netdsl.parse(spec))
    model.fit(table, method="adam", **{"target": "sales", "epochs": 30} | options)
    return model


def test_it_computes_what_one_hot_units_would(tmp_path):
    model = fitted(scale="none")
    assert model.state.parts["train"].inputs.shape[1] == 2 and model.scores["test"]["rmse"] < 0.1
    new = {"shop": ["s007", "s149", "unseen", None], "size": [0.5, -1, 2, 0]}
    one_hot = np.eye(151)[[7, 149, 150, 150], :150]
    net = one_hot @ model.weights("shop", "h1") + np.outer(new["size"], model.weights("x", "h1")) + model.bias("h1")
    wanted = np.tanh(net) @ model.weights("h1", "y")[0] + model.bias("y")

    model.save(tmp_path / "m.model")
    with pytest.warns(match="training rows did not"):
        np.testing.assert_allclose(netdsl.load(tmp_path / "m.model").predict(new), wanted, atol=1e-5)
    vectors = np.array([new["size"], [7, 149, -1, np.nan]]).T
    np.testing.assert_allclose(in_onnxruntime(model, tmp_path)[1](vectors)[:, 0], wanted, atol=1e-5)
    program = compiled(tmp_path, {"n": model})["n"]
    for label, size, answer in zip(*new.values(), wanted, strict=True):
        row = np.float32([size, 0])
        assert program.set_shop(row.ctypes, ctypes.c_char_p(label and label.encode())) == (label != "unseen")
        assert program.step(row)[0] == pytest.approx(answer, abs=1e-5)


@pytest.mark.parametrize(
    ("spec", "options", "width"),
    [
        ("network n = _-6-_", {"inputs": "shop"}, 1),
        ("input x[_]\nhidden h = lstm(x, 3)\noutput y\nh -> y\nx -> y: delay=1", {}, 2),
        ("input x[_]\nhidden h = gru(x, 3)\noutput y\nh -> y", {"inputs": "shop"}, 1),
        ("input x[_]\nhidden h[2]\nhidden g = h * [1, 2]\noutput y\nx -> h\ng -> y", {}, 2),
        ("network n = 151-6-_", {}, 151),
        ("network n = _-6-_", {"noise": "normal(0.1)"}, 151),
        ("input x[_]\nhidden h = sum(x)\noutput y\n{x, h} -> y", {}, 151),
    ],
)
def test_units_stay_where_the_spec_could_tell(spec, options, width):
    model = fitted(spec, epochs=1, **options)
    assert model.state.parts["train"].inputs.shape[1] == width
    assert netdsl.parse(model.network.to_spec()) == model.network


def test_auto_looks_them_up_too():
    model = netdsl.load("auto", set={"members": 2, "width": 8})
    model.fit(TABLE, target="sales", epochs=10)
    assert model.weights("categories", "first").shape[0] == 150 and model.scores["test"]["r2"] > 0.9


def test_a_lookup_that_the_user_wrote():
    spec = "input s: columns=shop\ninput x[_]\nhidden e[4]: linear\noutput y\ns -> e: lookup(_)\n{e, x} -> y"
    for table in TABLE, TABLE.assign(shop=SHOP):
        model = fitted(spec, table)
        assert model.weights("s", "e").shape == (150, 4) and model.scores["test"]["rmse"] < 0.05
    with pytest.raises(netdsl.Error, match=r"`shop` holds 150, but its lookup takes 0 to 149"):
        model.predict({"shop": [3, 150], "size": [0, 0]})


def test_resizing_keeps_the_rows():
    model = fitted(epochs=1)
    wider = netdsl.Model(model.network.resize("h1", 8))
    np.testing.assert_array_equal(wider.weights("shop", "h1")[:, :6], model.weights("shop", "h1"))
