"""Training with no method named."""

import numpy as np
import pytest

import netdsl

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


def test_a_few_validation_rows_choose_the_decay_and_not_the_epoch():
    train, few = table(100, 1, 0), table(30, 1, 1)
    history = regressor().fit(*train, validation=few)
    decays = history.options["weight_decay"]
    whole = [regressor().fit(*train, validation=few, weight_decay=decay, epochs=500).validation[-1] for decay in decays]
    assert (history.epochs, history.validation[-1]) == (500, min(whole))
    # With no choice of decay, nothing else would guard against learning the noise.
    assert regressor().fit(*train, validation=few, weight_decay=0).epochs < 500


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


def test_a_long_truth_table_is_learned_exactly():
    X = np.indices([2] * 8).reshape(8, -1).T
    model = netdsl.Model(netdsl.parse("network n = 8-24-1: hidden=tanh"))
    assert model.fit(X, X.sum(axis=1, keepdims=True) % 2).met


@pytest.mark.parametrize("rows", [40, 100])
def test_a_short_table_with_no_noise_is_followed_closely(rows):
    x, between = np.linspace(-3, 3, rows), np.linspace(-2.9, 2.9, 77)
    model = netdsl.Model(netdsl.parse("network n = _-32-_: hidden=tanh"))
    model.fit({"x": x, "y": np.sin(2 * x)}, target="y")
    assert model.evaluate({"x": between, "y": np.sin(2 * between)})["r2"] > 0.95
