import copy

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
    direction = np.random.default_rng(seed).normal(size=model.size)

    def moved(step):
        twin = copy.deepcopy(model)  # each makes the same first draw of its dropout
        twin.parameters += step * direction
        return twin.gradient(X[:5], Y[:5])

    assert moved(0)[1] @ direction == pytest.approx((moved(1e-6)[0] - moved(-1e-6)[0]) / 2e-6, rel=1e-5, abs=1e-7)


@pytest.mark.parametrize("seed", range(3000, 3020))
def test_the_jacobian_of_a_batch_matches_finite_differences_of_each_example_alone(seed):
    model = netdsl.Model(random_network(seed), precision="float64", engine="numpy")
    X, has_memory = random_data(model, seed)[0][:3], model.state.machine.wiring.memory
    for x, slopes in zip(X, model.jacobian(X, output=-1), strict=True):
        nudge = 1e-6 * np.random.default_rng(seed).normal(size=x.shape)
        change = model.predict(x + nudge) - model.predict(x - nudge)
        assert np.sum(slopes * nudge) == pytest.approx(
            change[-1, -1] / 2 if has_memory else change[-1] / 2, rel=1e-4, abs=1e-12
        )


@pytest.mark.parametrize("seed", range(2000, 2012))
def test_steps_of_a_stream_equal_one_long_sequence(seed):
    network = random_network(
        seed,
        features={"delays", "taps", "formulas", "windows", "inner", "settle", "blocks", "axes", "lookups", "dropout"},
    )
    model = netdsl.Model(network, precision="float64")
    X = np.random.default_rng(seed).normal(size=(70, sum(layer.size for layer in model.state.machine.wiring.inputs)))
    stream = model.stream()
    for _ in range(2):
        np.testing.assert_allclose([stream.step(x) for x in X], model.predict(X), rtol=1e-7, atol=1e-9)
        stream.reset()
