"""Threshold units and associative learning, against worked examples."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import netdsl

BITS = np.array([[0, 0], [0, 1], [1, 0], [1, 1]], float)
AND, XOR = np.array([[0, 0, 0, 1.0]]).T, np.array([[0, 1, 1, 0.0]]).T
ONCE = {"method": "rules", "epochs": 1, "shuffle": False}


def unit(activation, rule):
    return f"input x[2]; output y: {activation}, rule={rule}; x -> y: weights=0, rule={rule}"


@pytest.mark.parametrize(
    ("activation", "rule", "targets", "clean", "weights"),
    [("step", "error_correction", AND, 6, [2, 1, -3]), ("sign", "perceptron", 2 * AND - 1, 9, [3, 2, -4])],
)
def test_threshold_unit_learns_and(build, engine, activation, rule, targets, clean, weights):
    model = build(unit(activation, rule), engine)
    model.fit(BITS, targets, **ONCE | {"epochs": clean - 2})
    assert model.parameters.tolist() != weights
    for _ in range(2):
        model.fit(BITS, targets, **ONCE)
        assert model.parameters.tolist() == weights
    assert_array_equal(model.predict(BITS), targets)


def test_error_correction_never_settles_on_xor(build):
    history = build(unit("step", "error_correction")).fit(BITS, XOR, **ONCE | {"epochs": 200})
    assert history.loss.min() > 0


def test_widrow_hoff(build, engine):
    model = build(unit("sign", "widrow_hoff"), engine)
    model.fit(BITS, 2 * AND - 1, **ONCE)
    assert_allclose(model.parameters, [0.0632, 0.0542, -0.1268], atol=1e-9)
    model.fit(BITS, 2 * AND - 1, **ONCE | {"epochs": 999})
    assert_allclose(model.parameters, [1.111111, 1.055556, -1.555556], atol=5e-7)


def test_generalised_delta_rule(build, engine):
    model = build(unit("sigmoid", "delta"), engine)
    model.fit(BITS, AND, **ONCE)
    assert_allclose(model.parameters, [0.039081, 0.030713, -0.202660], atol=5e-7)


def test_rate_is_a_factor_on_every_rule(build):
    halved, stated = build(unit("sigmoid", "delta"), "numpy"), build(unit("sigmoid", "delta(rate=0.5)"), "numpy")
    halved.fit(BITS, AND, rate=0.5, **ONCE)
    stated.fit(BITS, AND, **ONCE)
    assert_allclose(halved.parameters, stated.parameters)


def conditioned(model, stimulus, unconditioned, steps):
    """The responses and the weights at each step. The unconditioned stimulus comes on every second one."""
    responses, weights = [], []
    for step in range(steps):
        row = np.array([*np.multiply(unconditioned, step % 2), *stimulus], float)
        responses.append(model.predict(row).squeeze().tolist())
        model.fit(row[None], **ONCE)
        weights.append(model.parameters.copy().squeeze())
    return responses, np.array(weights)


BANANA = "input u, p; output a: step, bias=-0.5, frozen; u -> a: weights=1, frozen; p -> a: weights=0, rule="


@pytest.mark.parametrize(
    ("rule", "first", "thirtieth"), [("hebb", [0, 1, 2, 3], 29), ("hebb(decay=0.1)", [0, 1, 1.9, 2.71], 9.528987)]
)
def test_hebb(build, engine, rule, first, thirtieth):
    model = build(BANANA + rule, engine)
    responses, weights = conditioned(model, [1], [1], 4)
    assert responses == [0, 1, 1, 1]
    assert_allclose(weights, first)
    model.fit(np.tile([[0, 1], [1, 1]], (13, 1)), **ONCE)
    assert_allclose(model.parameters, thirtieth, atol=5e-7)


def test_an_unused_association_fades_and_the_loss_is_how_far_the_weights_moved(build, engine):
    model = build(BANANA + "hebb(decay=0.1)", engine)
    model.parameters = 1
    history = model.fit(np.zeros((10, 2)), **ONCE)
    assert_allclose([*model.parameters, *history.loss], [0.348678, 1 - 0.348678], atol=5e-7)


@pytest.mark.parametrize(
    ("rate", "fired", "shares"), [(1, [0, 1, 1], [0, 1, 1]), (0.5, [0, 1, 0, 1], [0, 0.5, 0.5, 0.75])]
)
def test_instar(build, engine, rate, fired, shares):
    body = "input u, p[3]; output a: step, bias=-2, frozen; u -> a: weights=3, frozen; "
    model = build(body + f"p -> a: weights=0, rule=instar(rate={rate})", engine)
    responses, weights = conditioned(model, [1, -1, -1], [1], len(fired))
    assert responses == fired
    assert_allclose(weights, np.outer(shares, [1, -1, -1]))


def test_outstar(build, engine):
    body = "input u[3], p; output a[3]: satlins, bias=none; u -> a: one_to_one, weights=1, frozen; "
    responses, weights = conditioned(build(body + "p -> a: weights=0, rule=outstar(1)", engine), [1], [-1, -1, 1], 3)
    assert responses == weights.tolist() == [[0, 0, 0], [-1, -1, 1], [-1, -1, 1]]


def test_kohonen_rule_moves_the_nearest_row(build, engine):
    model = build("input p[2]; output a[2]: nearest; p -> a: distance, weights=[[1, 0], [0, 1]], rule=kohonen", engine)
    for moved in [0.3, 0.9], [0.45, 0.85]:
        model.fit([[0.6, 0.8]], **ONCE)
        assert_allclose(model.weights("p", "a"), [[1, 0], moved])


def test_oja_finds_the_first_principal_component(build):
    generator = np.random.default_rng(0)
    X = generator.normal(size=(500, 5)) * [2, 1, 1, 0.5, 0.5] @ np.linalg.qr(generator.normal(size=(5, 5)))[0]
    model = build("input x[5]; output y: linear, bias=none; x -> y: rule=oja(rate=decay(0.01, 0.00001))")
    history = model.fit(X, epochs=50)
    assert abs(model.parameters @ np.linalg.svd(X, full_matrices=False)[2][0]) == pytest.approx(1, abs=2e-3)
    assert history.loss[-1] < history.loss[0] / 100


def test_a_declared_rule_is_the_same_program_as_a_built_in_one(build, monkeypatch):
    programs, load = [], netdsl.backends.load
    monkeypatch.setattr(
        netdsl.backends, "load", lambda program, *rest: programs.append(program) or load(program, *rest)
    )
    for rule in "hebb(decay=0.1)", "mine":
        build(BANANA + rule, "numpy", before="rule mine = post * pre - 0.1 * w").fit(BITS, **ONCE)
    assert len(programs) == 2 and programs[0].text == programs[1].text


def test_a_rule_reads_other_layers(build, engine):
    body = "input x[2], gate[3]; output y[2, 3]: linear, bias=none; x -> y: weights=0, rule=gate * pre + x[0]"
    model = build(body, engine)
    model.fit([[1, 2, 0, 10, 100]], **ONCE)
    assert_array_equal(model.weights("x", "y"), [[1, 1], [11, 21], [101, 201]] * 2)


def test_changes_on_a_window_add_over_its_positions(build, engine):
    body = "input x[5]; output y[_]: linear, bias=none; x -> y: window(2), weights=[1, 2], rule=hebb"
    model, x = build(body, engine), np.array([1, 0, 2, 3, -1.0])
    y = x[:-1] + 2 * x[1:]
    model.fit(x[None], **ONCE)
    assert_allclose(model.parameters, [1 + y @ x[:-1], 2 + y @ x[1:]])


def test_a_hebbian_link_learns_beside_a_gradient_one(build):
    body = "input a, b; output y: linear, bias=none; a -> y: weights=1, rule=hebb(0.1); b -> y: weights=1"
    model = build(body, "numpy")
    model.fit([[2, 3]], [[1]], method="sgd", rate=0.01, epochs=1)
    assert_allclose(model.parameters, [1 + 0.1 * 5 * 2, 1 - 0.01 * 4 * 3])


@pytest.mark.parametrize(
    ("body", "method", "words"),
    [
        ("input x[2]; output y; x -> y", "rules", "rule=hebb"),
        (unit("step", "perceptron"), "rules", "needs targets"),
        ("input x[2]; output y[3]; x -> y: rule=x * pre", "rules", "shape does not fit"),
        ("input x[2]; output y; x -> y", "kmeans", "x -> h: distance"),
        ("input x[2]; output y[3]: radial; x -> y: distance; x -> y", "kmeans", "every link into `y`"),
        ("input x[2]; output y; x -> y", "label", "map -> y"),
        ("input x[2]; hidden m[2]: nearest; output y; x -> m: distance; m -> y", "label", "needs targets"),
        ("input x[2]; output y; x -> y", "boltzmann", "v <-> h"),
        ("visible v[2]: sign; v <-> v", "boltzmann", "those of `v` are not"),
        ("visible v[2]: stochastic; v -> v; settle v", "boltzmann", "both ways"),
    ],
)
def test_a_method_says_what_it_needs(build, body, method, words):
    with pytest.raises(netdsl.Error) as caught:
        build(body, "numpy").fit(BITS, method=method)
    assert words in str(caught.value) and caught.value.help
