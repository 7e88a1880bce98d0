"""The library's reservoirs, continuous-time cells and spiking units, against their equations in NumPy and SciPy."""

import numpy as np
import pytest
from scipy.integrate import solve_ivp
from scipy.special import expit

import netdsl

RANDOM = np.random.default_rng(0)
X, GAPS = RANDOM.normal(size=(12, 2)), RANDOM.uniform(0.1, 0.6, 12)


def model_of(use, engine="numpy", more=""):
    """With every trainable value moved, so that no term of an equation is hidden by a 0."""
    model = netdsl.Model(netdsl.parse(f"input x[2]{more}\noutput a = {use}"), precision="float64", engine=engine)
    model.parameters = model.parameters + np.random.default_rng(1).normal(0, 0.2, model.size)
    return model


def solved(rates):
    states = [np.zeros(3)]
    for x, gap in zip(X, GAPS, strict=True):
        states.append(solve_ivp(lambda _, v, x=x: rates(v, x), (0, gap), states[-1], rtol=1e-11, atol=1e-12).y[:, -1])
    return np.array(states[1:])


def test_a_reservoir_is_a_leaky_echo_state_network_that_never_learns():
    model = model_of("reservoir(x, 40, leak=0.3, input_scale=0.2, radius=1.25)")
    into, within, states = model.weights("a.into"), model.weights("a.within"), [np.zeros(40)]
    for x in X:
        states.append(0.7 * states[-1] + 0.3 * np.tanh(into @ x + within @ states[-1] + model.bias("a.drive")))
    np.testing.assert_allclose(model.predict(X), states[1:], atol=1e-12)
    assert abs(np.linalg.eigvals(within)).max() == pytest.approx(1.25) and 0.19 < abs(into).max() <= 0.2
    assert model.size == 0 and np.count_nonzero(within) == 400


def test_ctrnn():
    model = model_of("ctrnn(x, 3, tau=2, dt=gap, by=rk4)", more=", gap")
    into, within, tau = model.weights("a.into"), model.weights("a.within"), 2 * np.exp(model.learned("a.v"))
    states = solved(lambda v, x: (-v + within @ np.tanh(v) + into @ x + model.bias("a.v")) / tau)
    np.testing.assert_allclose(model.predict(np.c_[X, GAPS]), np.tanh(states), atol=1e-6)


def test_ltc():
    model = model_of("ltc(x, 3, tau=2, dt=gap, by=rk4)", more=", gap")
    (log_tau, reversal), into, within = model.learned("a"), model.weights("a.into"), model.weights("a.within")

    def rates(v, x):  # equation 1 of Hasani and others (2021)
        f = expit(within @ v + into @ x + model.bias("a.f"))
        return -(1 / (2 * np.exp(log_tau)) + f) * v + f * reversal

    np.testing.assert_allclose(model.predict(np.c_[X, GAPS]), solved(rates), atol=1e-5)


def test_cfc():
    model, states = model_of("cfc(x, 3, dt=gap, backbone=4)", more=", gap"), [np.zeros(3)]
    for x, gap in zip(X, GAPS, strict=True):
        shared = np.tanh(model.weights("a.into") @ x + model.weights("a.within") @ states[-1] + model.bias("a.shared"))
        f, g, h = (model.weights("a.shared", f"a.{head}") @ shared + model.bias(f"a.{head}") for head in "fgh")
        states.append(expit(-f * gap) * np.tanh(g) + (1 - expit(-f * gap)) * np.tanh(h))
    np.testing.assert_allclose(model.predict(np.c_[X, GAPS]), states[1:], atol=1e-12)


@pytest.mark.parametrize("refractory", [0, 2.2])
def test_lif_fires_at_the_textbook_rate_after_its_delay(refractory):
    use = f"lif(x, 1, tau=20, tau_synapse=1e-9, refractory={refractory}, delay=1.8, dt=0.1)"
    model = netdsl.Model(netdsl.parse(f"input x\noutput a = {use}\nset a.into: weights=3"), engine="numpy")
    times, rise = np.flatnonzero(model.predict(np.ones((400, 1)))), np.ceil(20 * np.log(3 / (3 - 1)) / 0.1)
    assert times[0] == 18 + rise - 1 and set(np.diff(times)) == {rise + round(10 * refractory)}


def test_lif_learns_through_its_surrogate_gradient(engine):
    spec = "input x[2]\nhidden a = lif(x, 8, tau=3)\noutput y: linear\na -> y\nset a -> y: frozen"
    model, inputs = netdsl.Model(netdsl.parse(spec), engine=engine), abs(X)
    assert np.count_nonzero(model.gradient(inputs, np.ones((12, 1)))[1]) == 16 + 1
    assert set(np.unique(model.predict(inputs, layer="a"))) == {0, 1}


def test_warmup_leaves_the_first_targets_of_arrays_unlearnt():
    x, spec = RANDOM.normal(size=(2, 30, 1)), "input x\noutput y: linear\nx -> y: delay=[0, 1]"
    y, model = 2 * x, netdsl.Model(netdsl.parse(spec), engine="numpy")
    y[:, :5] = 100
    model.fit(x, y, method="least_squares", warmup=5)
    np.testing.assert_allclose(model.predict(x), 2 * x, atol=1e-3)
    assert (y[:, :5] == 100).all()
    with pytest.raises(netdsl.DataError, match="leaves no target"):
        model.fit(x, y, warmup=30)


def test_evaluate_leaves_out_the_warmup_of_each_sequence():
    model, (sequences, Y) = model_of("ctrnn(x, 1)"), (X.reshape(2, 6, 2), GAPS.reshape(2, 6, 1))
    errors = (model.predict(sequences) - Y)[:, 4:]
    assert model.evaluate(sequences, Y, warmup=4)["rmse"] == pytest.approx(np.sqrt(np.mean(errors**2)))
    for warmup in -1, 1.5, 6:
        with pytest.raises(netdsl.DataError, match="warmup"):
            model.evaluate(sequences, Y, warmup=warmup)


@pytest.mark.parametrize("order", ["gap u a b", "b u gap a"])
def test_layers_of_one_unit_take_the_columns_of_their_names(order):
    spec = "input u, gap\nhidden v = ctrnn(u, 2, dt=gap)\noutput a, b: linear\nv -> {a, b}"
    columns = {"gap": GAPS, "u": 9 + X[:, 0], "a": X[:, 1], "b": X[:, 1] + 100}
    model, table = netdsl.Model(netdsl.parse(spec), engine="numpy"), {name: columns[name] for name in order.split()}
    model.fit(table, method="sgd", target=["b", "a"], epochs=1, split="none")
    np.testing.assert_allclose(model.predict(table, layer="gap").ravel(), GAPS, rtol=1e-6)
    from_arrays = model.predict(np.c_[columns["u"], GAPS])
    assert from_arrays[:, 0].max() < 50 < from_arrays[:, 1].min()
