"""Training with no method named."""

import numpy as np
import pytest

import netdsl
from netdsl.sklearn import NetRegressor

XOR = "data {\n0 0 -> 0\n0 1 -> 1\n1 0 -> 1\n1 1 -> 0\n}"


def table(rows, spread, seed):
    random = np.random.default_rng(seed)
    X = random.normal(size=(rows, 6))
    return X, np.tanh(X[:, :1] * X[:, 1:2]) + random.normal(0, spread, (rows, 1))


def regressor():
    return netdsl.Model(netdsl.parse("network n = 6-16-1: hidden=tanh, output=linear"))


@pytest.mark.parametrize("shape", ["2-1-1x", "2-2-1"])
def test_xor_is_solved_from_every_seed(shape):
    network = netdsl.parse(f"network xor = {shape}\n{XOR}")
    for seed in range(5):
        model = netdsl.Model(network, seed=seed)
        model.fit()
        assert model.predict([[0, 0], [0, 1], [1, 0], [1, 1]]).ravel() == pytest.approx([0, 1, 1, 0], abs=0.051)


def test_the_validation_loss_chooses_more_decay_for_noisier_data():
    chosen = []
    for spread in 0.01, 1:
        train, held_out = table(200, spread, 0), table(200, spread, 1)
        history = regressor().fit(*train, validation=held_out)
        decays = history.options["weight_decay"]
        alone = [regressor().fit(*train, validation=held_out, weight_decay=decay).validation.min() for decay in decays]
        assert history.validation.min() == min(alone)
        chosen.append(decays[np.argmin(alone)])
        assert f"weight_decay={chosen[-1]:g}" in history.notes[0]
    assert chosen[0] < chosen[1]


def test_it_stops_when_the_loss_stops_improving_and_within_a_budget_of_steps():
    for rows in 64, 65, 1000:
        history = regressor().fit(*table(rows, 1, 0), validation=table(100, 1, 1))
        steps_per_epoch = -(-rows // history.options["batch"])
        assert history.reason == "patience"
        assert 15_000 < history.options["epochs"] * steps_per_epoch < 25_000


def test_a_list_of_decays_needs_validation_data():
    with pytest.raises(netdsl.Error, match="needs validation data"):
        regressor().fit(*table(9, 0, 0), weight_decay="[0, 0.1]")


@pytest.mark.parametrize("rows", [10, 200])
def test_epochs_that_are_asked_for_run_in_full_and_add_up(rows):
    whole, halves, data = regressor(), regressor(), table(rows, 1, 0)
    assert whole.fit(*data, epochs=400, validation=table(50, 1, 1)).epochs == 400
    for _ in range(2):
        halves.fit(*data, epochs=200, validation=table(50, 1, 1))
    assert halves.parameters.tolist() == whole.parameters.tolist()


def test_one_long_series_is_learned_by_a_recurrent_network():
    x = np.random.default_rng(0).normal(size=(1000, 1))
    y = np.roll(x, 2) * 0.5 - np.roll(x, 1) * 0.3
    model = netdsl.Model(netdsl.parse("input x\nhidden h[6]: tanh\noutput y: linear\nx -> h -> y\nh -> h: delay=1"))
    model.fit(x[:700], y[:700])
    assert model.evaluate(x[700:], y[700:])["r2"] > 0.98


def test_an_option_picks_a_method_that_takes_it():
    assert regressor().fit(*table(9, 0, 0), population=4, epochs=1).method == "evolve"


def test_rare_classes_given_as_zeros_and_ones_are_learned_too():
    random = np.random.default_rng(0)
    classes = np.repeat(range(30), [40] * 5 + [4] * 25)
    X, Y = random.random((30, 40))[classes] + random.normal(0, 0.1, (300, 40)), np.eye(30)[classes]
    model = netdsl.load("_-16-8-_")
    model.fit(X, Y)
    assert model.evaluate(X, Y)["accuracy"] > 0.98


@pytest.mark.parametrize("seed", range(3))
def test_a_long_truth_table_is_learned_exactly(seed):
    X = np.indices([2] * 8).reshape(8, -1).T
    model = netdsl.Model(netdsl.parse("network n = 8-24-1: hidden=tanh"), seed=seed)
    assert model.fit(X, X.sum(axis=1, keepdims=True) % 2).met


@pytest.mark.parametrize("rows", [40, 100])
def test_a_short_table_with_no_noise_is_followed_closely(rows):
    x, between = np.linspace(-3, 3, rows), np.linspace(-2.9, 2.9, 77)
    model = netdsl.Model(netdsl.parse("network n = _-32-_: hidden=tanh"))
    model.fit({"x": x, "y": np.sin(2 * x)}, target="y")
    assert model.evaluate({"x": between, "y": np.sin(2 * between)})["r2"] > 0.95


def curve(rows, function=np.sin, end=6 * np.pi):
    """Points to learn, and others that lie between them."""
    x, between = np.linspace(0, end, rows)[:, None], np.linspace(0, end, 211)[:, None]
    return (x, function(x)), (between, function(between))


def r2(predicted, true):
    return 1 - np.mean((predicted - true) ** 2) / np.var(true)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("rows", [64, 65, 300])
def test_three_periods_of_a_sine_are_learnt_from_any_number_of_rows(rows, seed):
    (X, Y), (between, true) = curve(rows)
    model = netdsl.load("1-16-1", seed=seed)
    model.fit(X, Y)
    assert r2(model.predict(between), true) > 0.98
    assert NetRegressor(random_state=seed).fit(X, Y.ravel()).score(between, true.ravel()) > 0.98


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(
    ("points", "x_offset", "y_offset", "factor"),
    [
        (curve(100), 17_000, 0, 1),
        (curve(100), 0, 17_000, 1),
        (curve(100, np.square, 10), 0, 0, 1),
        (curve(100), 0, 0, 1e-6),
    ],
)
def test_arrays_are_learnt_in_any_units_and_answered_in_them(points, x_offset, y_offset, factor, seed, tmp_path):
    (X, Y), (between, true) = ((x * factor + x_offset, y * factor + y_offset) for x, y in points)
    model = netdsl.load("1-16-1", seed=seed)
    model.fit(X, Y)
    assert r2(model.predict(between), true) > 0.99
    assert model.evaluate(between, true)["r2"] == pytest.approx(r2(model.predict(between), true), abs=1e-4)
    model.save(tmp_path / "model")
    assert netdsl.load(tmp_path / "model").predict(between[5]) == model.predict(between[5])


def test_scaled_arrays_still_take_class_indices_and_tables_by_position(tmp_path):
    X = np.random.default_rng(0).normal(1000, 50, (90, 2))
    classes = np.digitize(X[:, 0], [975, 1025])
    model = netdsl.load("_-8-_")
    model.fit(X, classes)
    np.savetxt(tmp_path / "rows.csv", np.c_[X, classes], delimiter=",")
    assert model.evaluate(tmp_path / "rows.csv")["accuracy"] == model.evaluate(X, classes)["accuracy"] > 0.95


@pytest.mark.parametrize(
    ("spec", "options"),
    [
        ("input x\noutput y: linear\nx -> y", {"method": "adam"}),
        ("input x\noutput y: linear\nx -> y: weights=1", {}),
        ("input x\noutput y: linear, bias=none\nx -> y", {}),
        ("input x\noutput y = learn(1) * log(x)", {}),
    ],
)
def test_arrays_stay_as_given_where_scaling_would_change_the_method_or_the_model(spec, options):
    model, X = netdsl.Model(netdsl.parse(spec)), np.linspace(5, 9, 20)[:, None]
    model.fit(X, 2 * X, epochs=1, **options)
    assert "column" not in model.network.to_spec()


@pytest.mark.parametrize("rows", [40, 200])
def test_noisy_arrays_are_not_learnt_by_heart(rows):
    model, (fresh, true) = regressor(), table(1000, 1, 1)
    model.fit(*table(rows, 1, 0))
    assert r2(model.predict(fresh), true) > -0.15  # a close fit scores below -1


@pytest.mark.parametrize("as_table", [False, True])
def test_a_few_new_rows_never_make_a_model_worse_and_enough_of_them_teach_it(as_table):
    def fit(X, Y):
        return model.fit(dict(zip("abcdefy", np.c_[X, Y].T, strict=True)), target="y") if as_table else model.fit(X, Y)

    model, (fresh, true) = regressor(), table(1000, 0.3, 1)
    fit(*table(600, 0.3, 0))
    before = r2(model.predict(fresh), true)
    for seed, rows in enumerate([3 if as_table else 1, 9, 9, 20, 40], 2):
        assert fit(*table(rows, 0.3, seed)).reason == "no_gain"
        assert r2(model.predict(fresh), true) == before
    X, Y = table(100, 0.3, 9)
    fit(X, Y + X[:, 2:3])
    assert r2(model.predict(fresh), true + fresh[:, 2:3]) > 0.7


def test_given_weights_that_new_rows_do_not_improve_keep_their_zero_biases():
    spec = "input x\nhidden h[2]: tanh\noutput y: linear\nx -> h: weights=[[1], [2]]\nh -> y: weights=[[1, 1]]"
    model, (X, noise) = netdsl.Model(netdsl.parse(spec)), np.random.default_rng(0).normal(size=(2, 15, 1))
    assert model.fit(X, model.predict(X) + noise).reason == "no_gain"
    assert model.parameters.tolist() == [1, 2, 1, 1, 0, 0, 0]


def test_a_trained_model_goes_on_learning_when_folds_are_turned_off():
    model, (X, Y) = regressor(), table(200, 0, 0)
    model.fit(X, Y)
    model.fit(X, -Y, cross_validate=0)
    assert r2(model.predict(X), -Y) > 0.9


def test_weights_that_an_earlier_stage_left_untrained_need_no_proof():
    model, (X, Y) = regressor(), table(10, 1, 0)
    model.fit(X, Y, "sgd", epochs=1, only=["h1"])
    assert model.fit(X, Y).reason != "no_gain"
