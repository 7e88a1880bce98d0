import numpy as np
import pytest

import netdsl
from netdsl.files import shipped

STEP = np.arange(97)
ARM = (6.5 * (104 - STEP) / 104)[:, None] * np.stack([np.sin(STEP * np.pi / 16), np.cos(STEP * np.pi / 16)], axis=1)
X, Y = np.vstack([ARM, -ARM]), np.repeat([[1.0], [0.0]], 97, axis=0)
PLAIN = "network spirals = 2-1: output=sigmoid"


def test_two_spirals_take_few_units(model_of):
    sizes = []
    for seed in range(10):
        model = model_of(PLAIN, seed=seed, precision="float32")
        assert model.fit(X, Y, method="cascade", tolerance=0.4, limit=41).met
        assert (model.predict(X).round() == Y).all()
        sizes.append(model.layer("h").size)
    assert np.median(sizes) <= 19


def test_engines_grow_the_same_cascade(model_of):
    models = [model_of(PLAIN, engine) for engine in ("native", "numpy")]
    for model in models:
        model.fit(X[:150], Y[:150], method="cascade", limit=3, epochs=12, candidate_epochs=12)
    assert models[0].layer("h").size == 3
    assert models[0].predict(X) == pytest.approx(models[1].predict(X), abs=1e-8)


def test_units_read_only_earlier_ones_and_stay_frozen_as_growth_goes_on(model_of):
    model = model_of(PLAIN)
    history = model.fit(X, Y, method="cascade", limit=4, tolerance=0.4)
    assert history.met is False and history.reason == "limit"
    assert history.loss[-1] == pytest.approx(model.evaluate(X, Y)["loss"])
    first = model.weights("x", "h"), model.weights("h", "h"), model.bias("h")
    assert ((first[1] != 0) == np.tri(4, k=-1)).all()
    model.fit(X, Y, method="rprop", epochs=5)
    assert model.fit(X, Y, method="cascade", tolerance=0.4).met
    later = model.weights("x", "h")[:4], model.weights("h", "h")[:4, :4], model.bias("h")[:4]
    assert all(np.array_equal(a, b) for a, b in zip(first, later, strict=True))


def test_growth_goes_past_the_room_that_was_compiled_for(model_of):
    random = np.random.default_rng(0)
    noise, model = random.normal(size=(194, 3)), model_of("network n = 2-1: output=linear")
    history = model.fit(noise[:, :2], noise[:, 2:], method="cascade", limit=66, tolerance=1e-9, candidate_epochs=5)
    assert model.layer("h").size > 64
    assert history.loss.min() == pytest.approx(model.evaluate(noise[:, :2], noise[:, 2:])["loss"], rel=0.01)


def test_a_linear_task_needs_no_hidden_unit(model_of):
    model = model_of("network n = 2-5-1x: output=sigmoid")
    assert model.fit([[0, 0], [0, 1], [1, 0], [1, 1]], [0, 0, 0, 1], method="cascade").met
    assert list(model.network.layers) == ["x", "y"]


def test_a_table_keeps_the_size_with_the_least_validation_loss(model_of):
    model = model_of("network n = _-_", precision="float32")
    history = model.fit(shipped("specs") / "penguins.csv", target="species", method="cascade")
    assert model.scores["test"]["accuracy"] > 0.94
    assert np.isclose(history.validation, model.scores["validation"]["loss"], atol=1e-5).any()


def test_missing_targets_are_left_out(model_of):
    gappy, model = np.hstack([Y, 1 - Y]), model_of("network n = 2-2: output=sigmoid")
    gappy[::3, 0], gappy[::5, 1] = np.nan, np.nan
    assert model.fit(X, gappy, method="cascade", tolerance=0.4).met
    assert np.nanmax(abs(model.predict(X) - gappy)) <= 0.4


def test_units_with_no_slope_are_refused(model_of):
    with pytest.raises(netdsl.Error, match="no gradient can pass through the layer `h1`"):
        model_of("network n = 2-1-1x: hidden=step").fit(X, Y, method="cascade")
