import numpy as np
import pytest
from engines import compare, random_data
from random_networks import random_network

import netdsl

pytestmark = pytest.mark.filterwarnings("ignore:settling found no fixed point")


@pytest.mark.parametrize("seed", range(200))
def test_the_engines_agree(seed):
    compare(seed)


@pytest.mark.parametrize("seed", range(1000, 1060))
def test_the_gradient_matches_finite_differences(seed):
    model = netdsl.Model(random_network(seed), precision="float64", engine="numpy")
    X, Y = random_data(model, seed)
    X, Y = X[:5], Y[:5]
    _, gradient = model.gradient(X, Y)
    start, direction = model.parameters.copy(), np.random.default_rng(seed).normal(size=model.size)

    def loss(step):
        model.parameters = start + step * direction
        return model.gradient(X, Y)[0]

    assert gradient @ direction == pytest.approx((loss(1e-6) - loss(-1e-6)) / 2e-6, rel=1e-5, abs=1e-7)


@pytest.mark.parametrize("seed", range(2000, 2012))
def test_steps_of_a_stream_equal_one_long_sequence(seed):
    network = random_network(seed, features={"delays", "taps", "formulas", "windows", "inner", "settle"})
    model = netdsl.Model(network, precision="float64")
    X = np.random.default_rng(seed).normal(size=(70, sum(layer.size for layer in model.state.machine.wiring.inputs)))
    stream = model.stream()
    for _ in range(2):
        np.testing.assert_allclose([stream.step(x) for x in X], model.predict(X), rtol=1e-7, atol=1e-9)
        stream.reset()
