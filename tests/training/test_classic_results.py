"""The textbook experiments on training procedures, against figures computed independently in float64."""

import numpy as np
import pytest

import netdsl

XOR = np.array([[1, 0], [0, 0], [0, 1], [1, 1.0]]), np.array([[1], [0], [1], [0.0]])


def model(text, seed=0, engine="native"):
    return netdsl.Model(netdsl.parse(text), seed=seed, precision="float64", engine=engine)


def starts(text, reach, count=20):
    """The same model again and again, with every weight and bias drawn afresh from ±reach."""
    each = model(text)
    for seed in range(count):
        each = netdsl.Model(each.state.structure, seed=seed, precision="float64")
        each.parameters = np.random.default_rng(seed).uniform(-reach, reach, each.size)
        yield each


def sine(frequency, points):
    p = np.linspace(-2, 2, points)[:, None]
    return p, 1 + np.sin(frequency * np.pi / 4 * p)


def mse(fitted, X, Y):
    return float(np.mean((fitted.predict(X) - Y) ** 2))


@pytest.mark.parametrize(("loss", "signal"), [("sse", 0.016), ("cross_entropy", 0.1)])
def test_error_signal_of_an_output(loss, signal, engine):
    unit = model(f"input x\noutput y: sigmoid, bias={np.log(4)}\nx -> y: weights=0", engine=engine)
    unit.fit([[1.0]], [[0.9]], "sgd", rate=1, epochs=1, loss=loss)
    assert unit.weights("x", "y").item() == pytest.approx(signal, abs=1e-12)


def test_error_signal_of_softmax(engine):
    net = model("input x\noutput y[3]: softmax, bias=[1, 2, 3]\nx -> y: weights=0", engine=engine)
    net.fit([[1.0]], [[0, 1.0, 0]], "sgd", rate=1, epochs=1)
    assert net.weights("x", "y").ravel() == pytest.approx([-0.090031, 1 - 0.244728, -0.665241], abs=1e-6)


@pytest.mark.parametrize(("momentum", "epochs"), [(0, 3139), (0.5, 1753), (0.9, 380)])
def test_momentum_shortens_xor(momentum, epochs):
    xor = model("network xor = 2-1-1x: init=0")
    history = xor.fit(*XOR, "sgd", rate=0.5, momentum=momentum, shuffle=False, tolerance=0.1, epochs=9000)
    assert (history.epochs, history.met) == (epochs, True)


def test_a_network_trained_with_sigmoids_runs_with_steps():
    xor = model("network xor = 2-1-1x: init=0")
    xor.fit(*XOR, "sgd", rate=0.5, shuffle=False, tolerance=0.1, epochs=9000)
    hard = netdsl.Model(xor.network.set("h1", "step").set("y", "step"))
    assert hard.predict(XOR[0]).tolist() == XOR[1].tolist()


def test_a_restart_at_a_lower_rate_begins_from_the_first_weights():
    options = {"shuffle": False, "tolerance": 0.1, "epochs": 3000}
    assert not model("network xor = 2-1-1x: init=0").fit(*XOR, "sgd", rate=200, **options).met
    history = model("network xor = 2-1-1x: init=0").fit(*XOR, "sgd", rate=200, restarts=3, backoff=0.01, **options)
    assert (history.met, history.restarts, history.epochs) == (True, 2, 584)  # as a first run at rate 2


def test_the_adaptive_rate_step_by_step(engine):
    bowl = model("input x\noutput y: linear, bias=none\nx -> y: weights=1", engine=engine)
    for weight, rate in (1, 1.75), (-0.75, 1.8375), (0.628125, 1.929375):
        history = bowl.fit([[1.0]], [[0.0]], "adaptive", rate=2.5, epochs=1)
        assert bowl.parameters.item() == pytest.approx(weight, abs=1e-12)
        assert f"{rate / 2.5:.7g} times" in history.notes[0]


@pytest.mark.parametrize(
    ("method", "options", "median"),
    [
        ("sgd", {"batch": "all", "rate": 2}, 1302),
        ("adaptive", {"rate": 2}, 146),
        ("alopex", {}, 1113),
        ("reinforce", {}, 345),
        ("evolve", {"epochs": 500}, 37),
    ],
)
def test_five_ways_to_learn_xor(method, options, median):
    options = {"epochs": 20_000, "tolerance": 0.1} | options
    runs = [each.fit(*XOR, method, **options) for each in starts("network xor = 2-3-1", 1)]
    assert sum(run.met for run in runs) >= 14
    assert median / 2 < np.median([run.epochs for run in runs]) < median * 2


@pytest.mark.parametrize(
    ("method", "options", "least", "most"),
    [
        ("sgd", {"batch": "all", "rate": 19}, 90, 160),
        ("rprop", {"flat_spot": 0.1}, 1, 35),
        ("quickprop", {"rate": 15, "flat_spot": 0.1}, 1, 35),
    ],
)
def test_the_10_5_10_encoder(method, options, least, most):
    nets = starts("network encoder = 10-5-10: output=sigmoid", 1, 10)
    runs = [each.fit(np.eye(10), np.eye(10), method, tolerance=0.4, epochs=2000, **options) for each in nets]
    assert least < np.mean([run.epochs for run in runs]) < most


@pytest.mark.parametrize(("targets", "solutions"), [([0, 1, 1, 1], 1), ([0, 0, 0, 1], 0), ([0, 1, 1, 0], 0)])
def test_trying_all_weights_solves_only_or(targets, solutions, engine):
    unit = model("network unit = 2-1: output=step", engine=engine)
    history = unit.fit([[0, 0], [0, 1], [1, 0], [1, 1]], np.c_[targets] * 1.0, "exhaustive", tolerance=0.1)
    assert history.met == bool(solutions)
    assert "27 of 27 settings" in history.notes[0]
    if solutions:
        assert unit.parameters.tolist() == [1, 1, -1] and "; 1 had the lowest" in history.notes[0]


def fits(hidden, frequency, reach=3, points=41):
    for each in starts(f"network wave = 1-{hidden}-1: output=linear", reach):
        each.fit(*sine(frequency, points), "levenberg_marquardt", epochs=150)
        yield each


@pytest.mark.parametrize(
    ("hidden", "frequency", "least", "most"),
    [
        (3, 1, 0, 1e-3),
        (3, 2, 0, 1e-3),
        (3, 4, 0, 1e-3),
        (3, 8, 0.1, 1),
        (2, 6, 0.05, 1),
        (3, 6, 0.05, 1),
        (5, 6, 0, 1e-3),
    ],
)
def test_hidden_units_limit_the_waves_that_can_be_fitted(hidden, frequency, least, most):
    errors = []
    for each in fits(hidden, frequency):
        errors.append(mse(each, *sine(frequency, 41)))
        if not least and errors[-1] < most:
            break
    assert least <= min(errors) < most


def test_too_many_weights_generalise_worse():
    small, large = (np.median([mse(each, *sine(1, 401)) for each in fits(n, 1, 10, 11)]) for n in (2, 9))
    assert large > 10 * small


def test_the_weights_with_least_validation_error_test_better_than_the_last():
    errors = []
    for seed, each in enumerate(starts("network wave = 1-20-1: output=linear", 0.5, 10)):
        random = np.random.default_rng(100 + seed)
        p = random.uniform(-2, 2, (230, 1))
        t = 1 + np.sin(np.pi / 2 * p) + random.normal(0, 0.3, p.shape)
        twin = netdsl.Model(each.network, precision="float64")
        each.fit(p[:15], t[:15], "rprop", epochs=2000, validation=(p[15:30], t[15:30]), patience=2000)
        twin.fit(p[:15], t[:15], "rprop", epochs=2000)
        errors.append([mse(fitted, p[30:], t[30:]) for fitted in (each, twin)])
    kept, last = np.median(errors, axis=0)
    assert kept < last
