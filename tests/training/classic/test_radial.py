"""Radial basis functions, and the k-means that places them."""

import numpy as np
import pytest
from numpy.testing import assert_allclose


def test_xor_with_two_centres(build, engine):
    body = "input x[2]; hidden h[2]: radial; output y: linear; x -> h: distance, weights=[[0, 0], [1, 1]]; h -> y"
    model, X, Y = build(body, engine), [[0, 0], [0, 1], [1, 0], [1, 1]], [[0], [1], [1], [0]]
    model.fit(X, Y, method="least_squares", only=["y"])
    assert_allclose([*model.weights("h", "y")[0], *model.bias("y")], [-2.502650, -2.502650, 2.841347], atol=5e-7)
    assert_allclose(model.predict(X), Y, atol=1e-7)


def test_a_sine_from_five_centres(build, engine):
    body = "input x; hidden h[5]: radial; output y: linear; x -> h: distance, weights=[-2, -1, 0, 1, 2]; h -> y"
    model, X = build(body, engine), np.linspace(-2, 2, 40)[:, None]
    Y = 1 + np.sin(np.pi * X / 2)
    # The points at ±0.46 and ±1.28 come to lie exactly between two centres. Rounding must not decide for them.
    X[[7, 15, 24, 32], 0] += [1e-9, -1e-9, 1e-9, -1e-9]
    assert model.fit(X, Y, method="kmeans").reason == "converged"
    assert_allclose(model.weights("x", "h").ravel(), [-1.692308, -0.871795, 0, 0.871795, 1.692308], atol=5e-7)
    model.fit(X, Y, method="least_squares", only=["y"])
    assert_allclose(model.weights("h", "y")[0], [0.125762, -1.111790, 0, 1.111790, -0.125762], atol=5e-7)
    assert np.mean((model.predict(X) - Y) ** 2) == pytest.approx(0.00504654, abs=5e-9)


def test_kmeans_takes_the_same_steps_as_scikit_learn(build, engine):
    from sklearn.cluster import KMeans

    X = np.random.default_rng(0).normal(size=(300, 3))
    model = build(f"input x[3]; output c[7]: nearest; x -> c: distance, weights={X[:7].tolist()}", engine)
    history, peer = model.fit(X, method="kmeans"), KMeans(7, init=X[:7], n_init=1, tol=0).fit(X)
    assert_allclose(model.weights("x", "c"), peer.cluster_centers_)
    assert history.epochs == peer.n_iter_
    assert history.loss[-1] == pytest.approx(peer.transform(X).min(axis=1).mean())


def test_seeding_finds_far_apart_clusters_and_widths_follow_their_spacing(build):
    generator, places = np.random.default_rng(0), np.array([100, 110, 130, 170, 250.0])
    X = generator.normal(places.repeat([400, 20, 20, 20, 20]), 0.1)
    for seed in range(3):
        model = build("input x; output h[5]: radial(width=learn(1)); x -> h: distance", "numpy", seed)
        model.fit(X, method="kmeans", overlap=1)
        centres, widths = model.parameters.reshape(2, 5)
        assert_allclose(np.sort(centres), places, atol=0.1)
        neighbours = np.array([[10, 30], [10, 20], [20, 30], [40, 60], [80, 120]])
        assert_allclose(widths[centres.argsort()], np.sqrt((neighbours**2).mean(axis=1)), atol=0.2)


@pytest.mark.parametrize("X", [[[3.0]], [[1.0], [1.0], [2.0]]])
def test_more_centres_than_distinct_rows(build, X):
    model = build("input x; output h[4]: radial(width=learn(1)); x -> h: distance", "numpy")
    model.fit(X, method="kmeans")
    assert np.isfinite(model.parameters).all() and (model.parameters[4:] > 0).all()
    assert_allclose(model.predict(X).max(axis=1), 1)


def test_centres_of_a_tapped_delay_line(build, engine):
    model = build("input x: start=3; output c[3]: nearest; x -> c: distance, delay=0..1", engine)
    model.fit(np.tile([1.0, 2, 3], 10)[:, None], method="kmeans")
    assert sorted(model.weights("x", "c")[..., 0].T.tolist()) == [[1, 3], [2, 1], [3, 2]]


def test_the_gradient_then_tunes_centres_and_widths(build):
    X = np.linspace(-2, 2, 40)[:, None]
    Y = np.exp(-((X - 0.4) ** 2) * 9) - np.exp(-((X + 1) ** 2))
    model = build("input x; hidden h[6]: radial(width=learn(1)); output y: linear; x -> h: distance; h -> y")
    model.fit(X, method="kmeans")
    model.fit(X, Y, method="least_squares", only=["y"])
    before = model.evaluate(X, Y)["rmse"]
    model.fit(X, Y, method="levenberg_marquardt", epochs=100)
    assert model.evaluate(X, Y)["rmse"] < before / 10
