"""Classic worked examples, recomputed by hand in float64, through the public calls on both engines."""

import numpy as np
import pytest

import netdsl

X = np.array([[1, 0], [0, 0], [0, 1], [1, 1]])
Y = np.array([[1], [0], [1], [0]])
ONLINE = {"method": "sgd", "batch": 1, "shuffle": False}
XOR_BY_HAND = """
network xor {
  input  x[2]
  hidden h: sigmoid, bias=-2.76
  output z: sigmoid, bias=-3.29
  x -> h: weights=[7.1, 7.1]
  h -> z: weights=10.9
  x -> z: weights=[-4.95, -4.95]
}
"""


@pytest.fixture
def build(engine):
    return lambda text: netdsl.Model(netdsl.parse(text), precision="float64", engine=engine)


def xor_from_zero(engine):
    return netdsl.Model(netdsl.parse("network xor = 2-1-1x: output=sigmoid, init=0"), 0, "float64", engine)


def two_layers(inputs, hidden, output, w1, b1, w2, b2):
    return f"""
    network n {{
      input  x[{inputs}]
      hidden h[2]: {hidden}, bias={b1}
      output y: {output}, bias={b2}
      x -> h: weights={w1}
      h -> y: weights={w2}
    }}
    """


def assert_digits(actual, expected):
    np.testing.assert_allclose(np.ravel(actual), np.ravel(expected), rtol=0, atol=5.1e-7)


def test_xor_with_given_weights(build):
    model = build(XOR_BY_HAND)
    assert_digits(model.predict(X, layer="h"), [0.987131, 0.059524, 0.987131, 0.999989])
    assert_digits(model.predict(X), [0.925513, 0.066534, 0.925513, 0.091945])
    assert_digits(model.evaluate(X, Y)["rmse"], 0.077423)


def test_first_step_from_zero_weights(engine):
    model = xor_from_zero(engine)
    model.fit(X[:1], Y[:1], rate=0.1, epochs=1, **ONLINE)
    assert_digits(model.weights("x", "y"), [0.0125, 0])
    assert_digits(model.weights("h1", "y"), 0.00625)
    assert_digits(model.bias("y"), 0.0125)
    assert not model.weights("x", "h1").any() and not model.bias("h1").any()
    assert_digits(model.predict([1, 0]), 0.507031)


def test_first_epoch_from_zero_weights(engine):
    model = xor_from_zero(engine)
    model.fit(X, Y, rate=0.1, epochs=1, **ONLINE)
    assert_digits(model.predict(X), [0.499831, 0.499892, 0.499831, 0.499769])


@pytest.mark.parametrize(
    ("rate", "momentum", "epochs"),
    [(0.1, 0, 25_462), (0.5, 0, 3_139), (1, 0, 1_347), (2, 0, 584), (3, 0, 357), (0.5, 0.5, 1_753), (0.5, 0.9, 380)],
)
def test_epochs_that_backpropagation_needs_for_xor(engine, rate, momentum, epochs):
    model = xor_from_zero(engine)
    history = model.fit(X, Y, rate=rate, momentum=momentum, tolerance=0.1, epochs=30_000, **ONLINE)
    assert history.epochs == epochs
    assert np.abs(model.predict(X) - Y).max() < 0.1


def test_sigmoid_weights_run_with_step_units(engine):
    network = netdsl.parse(XOR_BY_HAND + "set h: step\nset z: step")
    model = netdsl.Model(network, engine=engine)
    model.test()
    assert model.predict(X).tolist() == Y.tolist()


def test_hagans_step_of_backpropagation(build):
    model = build(two_layers(1, "sigmoid", "linear", [-0.27, -0.41], [-0.48, -0.13], [0.09, -0.17], 0.48))
    p, target = [[1]], [[1 + np.sin(np.pi / 4)]]
    assert_digits(model.predict(p, layer="h"), [0.320821, 0.368188])
    assert_digits(model.predict(p), 0.446282)
    model.fit(p, target, loss="mse", rate=0.1, epochs=1, **ONLINE)
    assert_digits(model.weights("x", "h"), [-0.265055, -0.419972])
    assert_digits(model.bias("h"), [-0.475055, -0.139972])
    assert_digits(model.weights("h", "y"), [0.170900, -0.077156])
    assert_digits(model.bias("y"), 0.732165)


def test_response_with_two_steps(build):
    model = build(two_layers(1, "sigmoid", "linear", [10, 10], [-10, 10], [1, 1], 0))
    assert_digits(model.predict([[-2], [-1], [0], [1], [2]]), [0.000045, 0.5, 1, 1.5, 1.999955])


def test_xor_from_threshold_units(build):
    model = build(two_layers(2, "step", "step", [[2, 2], [-1, -1]], [-1, 1.5], [1, 1], -1.5))
    assert model.predict(X).tolist() == Y.tolist()


def test_two_and_units_feeding_an_or_unit(build):
    model = build(two_layers(4, "sign", "sign", [[2, 2, 0, 0], [0, 0, 2, 2]], -1, [2, 2], 1))
    patterns = [[1, 1, -1, -1], [-1, -1, 1, 1], [1, -1, 1, -1], [-1, 1, -1, 1]]
    assert model.predict(patterns, layer="h").tolist() == [[1, -1], [-1, 1], [-1, -1], [-1, -1]]
    assert model.predict(patterns).ravel().tolist() == [1, 1, -1, -1]


NILSSON = two_layers(3, "sigmoid", "sigmoid", [[2, -2, 0], [1, 3, -1]], "none", [3, -2], -1)
NILSSON_X, NILSSON_Y = np.c_[X, np.ones(4)], 1 - Y


def test_nilssons_first_step(build):
    model = build(NILSSON)
    assert_digits(model.predict(NILSSON_X[0], layer="h"), [0.880797, 0.5])
    assert_digits(model.predict(NILSSON_X[0]), 0.655294)
    model.fit(NILSSON_X[:1], NILSSON_Y[:1], rate=1, epochs=1, **ONLINE)
    assert_digits(model.weights("x", "h"), [[1.953376, -2, -0.046624], [1.074010, 3, -0.925990]])
    assert_digits(model.weights("h", "y"), [2.869624, -2.074010])
    assert_digits(model.bias("y"), -1.148020)


def test_nilssons_network_sticks_in_a_local_minimum(build):
    model = build(NILSSON)
    model.fit(NILSSON_X, NILSSON_Y, rate=1, epochs=5000, **ONLINE)
    assert_digits(model.predict(NILSSON_X), [0.551427, 0.988047, 0.021046, 0.550520])


def test_a_shared_kernel_follows_a_shift_and_adds_its_gradients(build):
    model = build("""
    network n {
      input  x[7, 1]
      output y[_, 1]: linear, bias=none
      x -> y: window(3), weights=[[[1], [2], [-1]]]
    }
    """)
    signal = np.array([0, 1, 2, 3, 0, 0, 0])
    assert model.predict(signal).tolist() == [0, 2, 8, 3, 0]
    assert model.predict(np.roll(signal, 1)).tolist() == [-1, 0, 2, 8, 3]
    assert model.gradient([signal], np.zeros((1, 5)), loss="sse")[1].tolist() == [27, 28, 6]


def test_the_phoneme_network_has_521_parameters(engine):
    model = netdsl.load(netdsl.files.shipped("specs") / "tdnn.net", engine=engine)
    assert model.parameters.size == 521
    assert model.weights("speech", "h1").shape == (8, 3, 16)
    assert model.predict(np.zeros((2, 240)), layer="h2").shape == (2, 9 * 3)


def second_order(activation, a, b):
    return f"""
    network n {{
      input  u
      output y: {activation}, bias=none
      u -> y: weights=1, frozen
      y -> y: delay=1, weights={a}
      y -> y: delay=2, weights={b}
    }}
    """


@pytest.mark.parametrize(
    ("activation", "a", "b", "response"),
    [
        ("linear", 1, 1, [1, 1, 2, 3, 5, 8, 13, 21]),
        ("linear", 1, -1, [1, 1, 0, -1, -1, 0, 1, 1]),
        ("tanh", 0.5, -0.3, [0.761594, 0.363399, -0.046744, -0.131624]),
    ],
)
def test_impulse_response_through_two_delays(build, activation, a, b, response):
    model = build(second_order(activation, a, b))
    impulse = np.eye(len(response), 1)
    assert_digits(model.predict(impulse), response)
    stream = model.stream()
    assert_digits([stream.step(u) for u in impulse], response)


def test_gradient_through_time(build):
    model = build(second_order("tanh", 0.5, -0.3))
    _, gradient = model.gradient(np.eye(4, 1), [[np.nan]] * 3 + [[0]], loss="sse")
    assert_digits(gradient, [-0.013083, -0.096149])


def test_chaos_from_one_delay(build):
    model = build("""
    network tent {
      input  u
      output y = u + 1.9 * y@1 - 3.8 * max(y@1 - 0.5, 0)
    }
    """)
    assert_digits(model.predict(0.3 * np.eye(5, 1)), [0.3, 0.57, 0.817, 0.3477, 0.66063])
