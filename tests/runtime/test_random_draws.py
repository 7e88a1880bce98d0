"""Each call of `random()` is a draw of its own."""

import numpy as np
import pytest

import netdsl

ROWS = np.zeros((20_000, 1))


def drawn(formula, engine, declared="", size=1):
    spec = f"{declared}\ninput x\noutput y[{size}] = {formula} + 0 * x"
    return netdsl.Model(netdsl.parse(spec), engine=engine).predict(ROWS)


def test_two_calls_are_independent(engine):
    assert drawn("random() - random()", engine).std() == pytest.approx(np.sqrt(1 / 6), abs=0.01)
    normal = drawn("sqrt(-2 * log(1 - random())) * cos(2 * pi * random())", engine)
    assert [np.mean(normal**power) for power in (1, 2, 3)] == pytest.approx([0, 1, 0], abs=0.08)


def test_a_declared_formula_draws_each_time_that_it_is_used(engine):
    assert drawn("jitter(x) - jitter(x)", engine, "activation jitter(a) = a + random()").std() > 0.39


def test_an_argument_is_one_draw_however_often_it_is_read(engine):
    assert not drawn("gap(random())", engine, "activation gap(a) = a - abs(a)").any()


def test_each_unit_draws_even_where_nothing_else_has_a_shape(engine):
    assert drawn("winner(random())", engine, size=4).mean(axis=0) == pytest.approx([0.25] * 4, abs=0.02)


def test_two_rules_on_one_layer_draw_apart(engine):
    spec = "input a, b\noutput y[50]: linear\n{a, b} -> y: weights=0, rule=random()"
    model = netdsl.Model(netdsl.parse(spec), engine=engine)
    model.fit([[0, 0]], method="rules", epochs=1)
    assert (model.weights("a", "y") != model.weights("b", "y")).all()


def test_a_loss_may_draw(engine):
    model = netdsl.Model(netdsl.parse("input x\noutput y = x"), engine=engine)
    assert model.gradient(ROWS, ROWS, loss="(post - target + random() - random())^2")[0] == pytest.approx(
        1 / 6, abs=0.01
    )


def test_what_follows_from_a_comparison_or_a_draw_has_the_networks_precision():
    network = netdsl.parse("input x\noutput flag = 0.1 * (x > 0)\noutput draw = 0.1 * random()")
    native, plain = (
        netdsl.Model(network, precision="float64", engine=each).predict([1]) for each in ("native", "numpy")
    )
    assert native[0] == 0.1
    np.testing.assert_allclose(plain, native, rtol=1e-15)
