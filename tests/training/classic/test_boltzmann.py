"""Boltzmann machines, against exact sums over all of their states."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose

import netdsl


def states(units):
    return np.array(list(itertools.product([0.0, 1], repeat=units)))


def distribution(weights, bias, temperature=1):
    every = states(len(bias))
    odds = np.exp((0.5 * (every @ weights * every).sum(axis=1) + every @ bias) / temperature)
    return odds / odds.sum()


def shares(samples):
    units = samples.shape[1]
    return np.bincount((samples @ 2 ** np.arange(units)[::-1]).astype(int), minlength=2**units) / len(samples)


WEIGHTS, BIAS = np.array([[0, 1, -2], [1, 0, 0.5], [-2, 0.5, 0]]), np.array([0.5, -0.5, 0])
THREE = f"visible s[3]: stochastic, bias={BIAS.tolist()}; s <-> s: weights={WEIGHTS.tolist()}; settle s: "
EXACT = np.array([0.113595, 0.113595, 0.068899, 0.113595, 0.187287, 0.025346, 0.308784, 0.068899])


def test_samples_follow_the_boltzmann_distribution_and_both_engines_draw_the_same(build):
    unknown = np.full((100_000, 3), np.nan)
    samples = build(THREE + "steps=8").predict(unknown)
    assert_allclose(shares(samples), EXACT, atol=0.01)
    assert (build(THREE + "steps=8", "numpy").predict(unknown[:1000]) == samples[:1000]).all()


def test_clamping_samples_the_conditional_distribution_at_any_temperature(build):
    samples = build(THREE + "steps=8, clamp=true, temperature=2, order=random").predict([[1, np.nan, np.nan]] * 50_000)
    given = distribution(WEIGHTS, BIAS, 2) * states(3)[:, 0]
    assert_allclose(shares(samples), given / given.sum(), atol=0.01)


def test_annealing_finds_the_lowest_energy(build):
    model = build(THREE + "steps=200, temperature=decay(4, 0.02)")
    assert shares(model.predict(np.full((1000, 3), np.nan)))[EXACT.argmax()] > 0.99
    trace = model.settling([0, 0, 0])
    assert trace.settled is None and trace.energy[-1] == -1 and trace.energy.max() > 0


def joint(model, layers):
    """The probability of each state of the layers, in the order given."""
    linked = {(link.source.layer, link.target.layer) for link in model.state.machine.wiring.links}
    sizes = {name: model.layer(name).size for name in layers}
    blocks = [
        [model.weights(a, b) if (a, b) in linked else np.zeros((sizes[b], sizes[a])) for a in layers] for b in layers
    ]
    return distribution(np.block(blocks), np.concatenate([model.bias(name) for name in layers]))


@pytest.mark.parametrize("links", ["v <-> h", "v <-> h; v <-> v; h <-> h"])
def test_a_step_is_the_gradient_of_the_likelihood(build, links):
    model = build(f"visible v[3]: stochastic; hidden h[2]: stochastic; {links}; settle v, h: steps=20")
    model.parameters = np.random.default_rng(0).normal(0, 0.7, model.size)
    X, start, slopes = np.array([[1, 0, 1], [1, 1, 0], [0, 0, 1.0]]), model.parameters.copy(), []
    for nudge in 1e-5 * np.eye(model.size):
        sides = []
        for model.parameters in start + nudge, start - nudge:
            sides.append(np.log(joint(model, "vh").reshape(8, 4).sum(axis=1)[[5, 6, 1]]).mean())
        slopes.append((sides[0] - sides[1]) / 2e-5)
    model.parameters = start
    model.fit(np.tile(X, (20_000, 1)), method="boltzmann", epochs=1, batch="all", rate=1, free="fresh")
    assert_allclose(model.parameters - start, slopes, atol=0.01)


def test_the_four_two_four_encoder(build):
    body = "visible a[4], b[4]: stochastic; hidden h[2]: stochastic; "
    body += "; ".join(f"{pair}: init=uniform(-0.5, 0.5)" for pair in ("a <-> a", "b <-> b", "a <-> h", "b <-> h"))
    one_hot, results = [8, 4, 2, 1], []
    for seed in range(10):
        model = build(body + "; settle a, b, h: steps=10", seed=seed)
        model.fit(np.hstack([np.eye(4)] * 2), method="boltzmann", epochs=50_000, rate="decay(0.1, 0.005)")
        p = joint(model, "abh").reshape(16, 16, 4)
        right = p[one_hot, one_hot]
        completion = (right.sum(axis=1) / p[one_hot].sum(axis=(1, 2))).min()
        results.append((np.log(0.25 / right.sum(axis=1)).mean(), len(set(right.argmax(axis=1))), completion))
    divergence, codes, completion = min(results)
    assert model.size == 38 and divergence < 0.1 and codes == 4 and completion > 0.9


RESTRICTED = "visible v[6]: stochastic; hidden h[3]: stochastic; v <-> h; settle v, h: steps=3"
PAIRS = np.repeat(np.eye(3), 2, axis=1)


def test_contrastive_divergence_raises_the_likelihood(build):
    model = build(RESTRICTED)
    history = model.fit(np.tile(PAIRS, (7, 1)), epochs=3000, momentum=0.5)
    assert (history.method, history.options["free"], history.options["sweeps"]) == ("boltzmann", "data", 1)
    assert joint(model, "vh").reshape(64, 8).sum(axis=1)[[48, 12, 3]].sum() > 0.95
    assert history.loss[0] > 0.2 and history.loss[-1] < 0.01


@pytest.mark.parametrize("free", ["data", "persistent"])
def test_the_engines_agree_and_training_goes_on_exactly(build, free):
    X = np.tile(PAIRS, (3, 1))
    X[0, 0] = np.nan
    options = {"method": "boltzmann", "free": free, "batch": 4, "sweeps": 2, "momentum": 0.5, "weight_decay": 0.01}
    whole, halves = build(RESTRICTED, "numpy"), build(RESTRICTED)
    whole.fit(X, epochs=6, **options)
    for _ in range(2):
        halves.fit(X, epochs=3, **options)
    assert_allclose(halves.parameters, whole.parameters)


def test_patterns_of_minus_one_are_refused(build):
    with pytest.raises(netdsl.Error, match="are 0 or 1, and the data holds -1"):
        build(RESTRICTED).fit(2 * PAIRS - 1, method="boltzmann")
