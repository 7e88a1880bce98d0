"""`keep_sign` and `bounds`, under every training method."""

import numpy as np
import pytest
from scipy.optimize import lsq_linear

import netdsl
from netdsl.syntax.options import METHODS

X = np.random.default_rng(0).normal(size=(40, 4))
Y = X @ [[-2.0], [3.0], [0.4], [-0.3]]
LINEAR = "input x[4]\noutput y: linear, bias=none\nx -> y: weights=[0.5, 0.5, 0.5, -0.5], keep_sign, bounds=[-1, 1]"
BEST = lsq_linear(X, Y[:, 0], ([0, 0, 0, -1], [1, 1, 1, 0])).x

# For each method that can train the linear network: its options, and how near it must come to the best weights.
STEPPING = {
    "sgd": ({"epochs": 200, "batch": "all", "momentum": 0.5, "average": 0.5}, 1e-4),
    "adam": ({"epochs": 400, "batch": "all"}, 1e-3),
    "rprop": ({"epochs": 100}, 1e-3),
    "quickprop": ({"epochs": 100, "rate": 0.3}, 1e-3),
    "adaptive": ({"epochs": 100}, 1e-3),
    "lbfgs": ({"epochs": 15}, 1e-3),
    "levenberg_marquardt": ({"epochs": 10}, 1e-3),
    "least_squares": ({}, 1e-5),
    "alopex": ({"epochs": 3000, "rate": 0.02}, 0.1),
    "evolve": ({"epochs": 60, "rate": 0.1}, 0.05),
    "reinforce": ({"epochs": 2000, "rate": 0.1}, 0.05),
    "exhaustive": ({"grid": [n / 5 for n in range(-6, 7)]}, 0.15),
}
HIDDEN = "input x[4]\nhidden h[3]: tanh\noutput y: linear\nx -> h: {0}\nh -> y: {0}"
MAP = "input x[4]\nhidden h[3]: nearest\noutput y: linear\nx -> h: distance, {0}\nh -> y: {0}"
OTHERS = {
    "rules": ("input x[4]\noutput y: linear\nx -> y: rule=delta, {0}", (X, Y), {"epochs": 5, "batch": "all"}),
    "boltzmann": ("visible x[4]: stochastic\nx <-> x: {0}", (X > 0,), {"epochs": 30, "rate": 5}),
    "grow": (HIDDEN, (X, Y), {"epochs": 30, "limit": 4, "tolerance": 0.01}),
    "prune": (HIDDEN, (X, Y), {"epochs": 30, "share": 0.3, "rounds": 1}),
}
REFUSING = {"kmeans": MAP, "label": MAP, "cascade": HIDDEN, "rce": HIDDEN, "art": HIDDEN}


def test_every_method_is_covered():
    assert {*STEPPING, *OTHERS, *REFUSING} == {*METHODS}


@pytest.mark.parametrize("method", STEPPING)
def test_a_method_finds_the_best_weights_within_the_limits(method):
    model, (options, within) = netdsl.Model(netdsl.parse(LINEAR)), STEPPING[method]
    model.fit(X, Y, method, **options)
    weights = model.weights("x", "y")[0]
    assert np.array_equal(np.sign(weights), [1, 1, 1, -1]) and abs(weights).max() <= 1
    assert np.allclose(weights, BEST, atol=within) and BEST[0] < 1e-6 and BEST[1] > 1 - 1e-6


@pytest.mark.parametrize("method", OTHERS)
def test_rules_and_changes_of_structure_keep_to_the_limits(method):
    spec, data, options = OTHERS[method]
    model = netdsl.Model(netdsl.parse(spec.format("init=0.1, keep_sign, bounds=[-0.3, 0.3]")))
    model.fit(*data, method=method, **options)
    weights = np.hstack([model.weights(link.source.layer, link.target.layer).ravel() for link in model.network.links])
    assert weights.min() >= 0 and weights.max() == np.float32(0.3)


@pytest.mark.parametrize("method", REFUSING)
def test_a_method_that_takes_no_steps_refuses(method):
    with pytest.raises(netdsl.TrainingError, match="`keep_sign` has no meaning"):
        netdsl.Model(netdsl.parse(REFUSING[method].format("keep_sign"))).fit(X, Y, method)


def test_a_sign_outlasts_a_file_and_masked_weights_stay_absent(tmp_path):
    spec = "input x[4]\noutput y: linear\nx -> y: weights=[1, -1, 1, 1], mask=[1, 1, 1, 0], keep_sign"
    model = netdsl.Model(netdsl.parse(spec))
    model.fit(X, Y, "sgd", epochs=20, batch="all")
    model.export(tmp_path / "m.net")
    again = netdsl.load(tmp_path / "m.net")
    again.fit(X, -Y, "rprop", epochs=50)
    assert abs(model.weights("x", "y")[0, :2]).max() < 1e-6
    assert np.array_equal(np.sign(again.weights("x", "y")[0].round(3)), [1, -1, 0, 0])
    assert netdsl.Model(model.network.set("x -> y", bounds=[1, 2])).weights("x", "y").tolist() == [[1, 1, 1, 0]]


def test_bounds_hold_the_weights_that_share_a_gain():
    link = "x -> y: sparse([0, 1, 2], [0, 0, 0], weight=[-0.1, 0.2, 0.1], tie_by=[0, 0, 1]), bounds=[-1, 1]"
    model = netdsl.Model(netdsl.parse(f"input x[4]\noutput y: linear\n{link}"))
    model.fit(X, Y)
    model.fit(X, Y, "lbfgs", restarts=2)
    assert np.allclose(model.weights("x", "y")[0, :2], [-0.5, 1])
