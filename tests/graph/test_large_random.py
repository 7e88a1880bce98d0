"""A large `random` link costs what its edges do."""

import tracemalloc

import numpy as np
import pytest
from scipy.sparse.linalg import eigs
from scipy.stats import chisquare

import netdsl

SPEC = "input u\nhidden h[{}]: tanh\noutput y: linear\nu -> h -> y\n{}"
X = np.random.default_rng(0).normal(size=(1, 4, 1))


def test_it_builds_trains_saves_and_plots_in_the_memory_of_its_edges(tmp_path):
    network = netdsl.parse(SPEC.format(30_000, "h -> h: random(0.00005), delay=1"))
    tracemalloc.start()
    model = netdsl.Model(network, engine="numpy")
    model.fit(X, X, "sgd", epochs=1, rate=1e-4)
    model.save(tmp_path / "m")
    again = netdsl.load(tmp_path / "m", engine="numpy", seed=5)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100e6  # even a mask of the matrix would take 900 MB
    weights = again.weights("h", "h", sparse=True)
    assert weights.nnz == 45_000 and (weights != model.weights("h", "h", sparse=True)).nnz == 0
    assert all(chisquare(np.bincount(side // 1000)).pvalue > 1e-3 for side in weights.nonzero())
    states, drive = again.predict(X, layer="h")[0], again.weights("u", "h")[:, 0]
    assert np.allclose(states[1], np.tanh(weights @ states[0] + drive * X[0, 1] + again.bias("h")), atol=1e-6)
    assert len(model.plot("hinton", layer="h").axes[1].collections[0].get_paths()) > 45_000


def test_checking_draws_nothing():
    wiring = netdsl.parse(SPEC.format(10**7, "h -> h: random(0.01), delay=1")).wire()
    assert wiring.links[-1].tensor.count == 10**12
    with pytest.raises(netdsl.Error, match="weights"):
        netdsl.Model(netdsl.parse(SPEC.format(10**7, "h -> h: random(0.01), delay=1")))


def test_spectral_scales_it():
    model = netdsl.Model(netdsl.parse(SPEC.format(11_000, "h -> h: random(0.001), delay=1, init=spectral(0.9)")))
    found = eigs(model.weights("h", "h", sparse=True), 6, ncv=80, tol=1e-3, v0=np.ones(11_000, "f4"))[0]
    assert abs(found).max() == pytest.approx(0.9, rel=0.01)


def test_it_may_be_symmetric_tied_or_pruned():
    links = "h <-> h: random(0.001), delay=1, name=w\nh -> h: tie=w, delay=2"
    with pytest.raises(netdsl.SpecError, match="both ways"):
        netdsl.parse(SPEC.format(2100, links))
    model = netdsl.Model(netdsl.parse(SPEC.format(2100, links.partition("\n")[0])), engine="numpy")
    weights = model.weights("h", "h")
    assert np.array_equal(weights, weights.T) and np.count_nonzero(weights) == 2 * 2204 and not weights.diagonal().any()
    links = "h -> h: random(0.001), delay=1, name=w\nh -> h: tie=w, transposed, delay=2"
    model = netdsl.Model(netdsl.parse(SPEC.format(2100, links)), engine="numpy")
    model.fit(X, X, "prune", share=0.5, rounds=1, epochs=1, using="sgd", rate=1e-4)
    weights = netdsl.Model(model.network).weights("h", "h", 1)
    assert np.array_equal(weights, model.weights("h", "h", 2).T) and 0 < np.count_nonzero(weights) < 4410


def test_a_given_mask_keeps_its_shape():
    network = netdsl.Network().input("x", 2100).output("y", 2100, "linear")
    model = netdsl.Model(network.link("x", "y", "random(0.001)", mask=np.eye(2100, dtype=bool), weights=2))
    assert np.array_equal(model.weights("x", "y"), 2 * np.eye(2100))
