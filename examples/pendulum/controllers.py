"""Three ways to a controller: learn the plant and look ahead, copy a teacher, or evolve with neither."""

import numpy as np

import netdsl
from examples.measures import SPECS
from examples.pendulum import plant
from examples.pendulum.plant import PUSH, Array, Controller

RANGES = np.array([2.4, 2, 0.21, 2, PUSH])  # the largest x, v, angle, spin and force
HORIZON = 10  # a push has no effect on the very next angle, so the network must look further


def coded(values: Array) -> Array:
    """States, with or without a force, from 0 to 1."""
    return values / (2 * RANGES[: values.shape[-1]]) + 0.5


def trained(spec: str, seed: int) -> netdsl.Model:
    model = netdsl.load(SPECS / spec, seed=seed)
    model.fit()
    return model


# ---- Looking ahead


def train_predictor(seed: int) -> netdsl.Model:
    """From a state and one tick's push, the angle `HORIZON` ticks later."""
    samples = np.random.default_rng(seed).uniform(-RANGES, RANGES, (500, 5))
    states = plant.step(samples[:, :4], samples[:, 4])
    for _ in range(HORIZON - 1):
        states = plant.step(states, 0)
    model = netdsl.Model(netdsl.parse("network ahead = 5-20-1: output=sigmoid, init=uniform(-0.5, 0.5)"), seed=seed)
    model.fit(coded(samples), states[:, [2]] / 2 + 0.5, method="rprop", epochs=2000)
    return model


def lean(predictor: netdsl.Model, states: Array, force: float) -> Array:
    """The coming angle, less the one that would bring the cart home. By the angle alone, it drifts off the track."""
    angle = 2 * predictor.predict(coded(np.c_[states, np.full(len(states), force)]))[:, 0] - 1
    return angle + 0.03 * states[:, 0] + 0.06 * states[:, 1]


def zero_force_rule(predictor: netdsl.Model) -> Controller:
    """Ask where the pole would go if left alone, and push the cart under it."""

    def control(states: Array) -> Array:
        signal = lean(predictor, states, 0)
        return PUSH * np.sign(signal) * (abs(signal) >= 0.001)

    return control


def three_force_rule(predictor: netdsl.Model) -> Controller:
    """Try no push and each full one, and take whichever leaves the least lean."""
    forces = np.array([0, PUSH, -PUSH])
    return lambda states: forces[np.argmin([abs(lean(predictor, states, force)) for force in forces], axis=0)]


# ---- Copying a teacher


def train_direct(seed: int) -> netdsl.Model:
    return trained("pendulum.net", seed)


def direct(model: netdsl.Model) -> Controller:
    def control(states: Array) -> Array:
        size, right = model.predict(coded(states)).T
        return np.clip((size - 0.1) / 0.08, 0, PUSH) * np.where(right > 0.5, 1, -1)

    return control


# ---- Evolving


def evolve(seed: int) -> netdsl.Model:
    """The spec holds the plant as well as the controller, so whole trials run as machine code."""
    return trained("balance.net", seed)


def evolved(model: netdsl.Model) -> Controller:
    """Each state is the start of a trial of one step, which leaves the spec's own plant nothing to do."""
    return lambda states: PUSH * model.predict(states[:, None], layer="push").ravel()
