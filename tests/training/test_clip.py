"""`clip`, against steps worked out from the gradient."""

import numpy as np
import pytest

import netdsl

SPEC = """input x[3]
hidden h[4]: tanh
output y[2]: linear
x -> h: random(0.7)
h <-> h
h -> y
settle h: update=sync, steps=2"""
pytestmark = pytest.mark.filterwarnings("ignore::netdsl.Warning")


@pytest.mark.parametrize(
    ("method", "rows", "clip"), [("sgd", 5, 0.1), ("sgd", 9000, 0.1), ("sgd", 5, 99), ("adaptive", 5, 0.1)]
)
def test_a_step_is_along_the_gradient_and_no_longer_than_the_cap(method, rows, clip, engine):
    model = netdsl.Model(netdsl.parse(SPEC), precision="float64", engine=engine)
    X = np.random.default_rng(0).normal(size=(rows, 3))
    start, gradient = model.parameters.copy(), model.gradient(X, 5 * X[:, :2])[1]
    assert 0.1 < np.linalg.norm(gradient) < 99
    model.fit(X, 5 * X[:, :2], method, rate=0.01, batch="all", epochs=1, clip=clip)
    wanted = start - 0.01 * gradient * min(1, clip / np.linalg.norm(gradient))
    np.testing.assert_allclose(model.parameters, wanted, atol=1e-12)


@pytest.mark.parametrize(("x", "weight"), [(1e15, 0.5), (0, 1)])
def test_it_holds_for_a_gradient_whose_square_overflows_and_for_none(x, weight, engine):
    model = netdsl.Model(netdsl.parse("input x\noutput y: linear, bias=none\nx -> y: weights=1"), engine=engine)
    model.fit([[x]], [[0.0]], "sgd", rate=0.25, epochs=2, clip=1)
    assert model.parameters == pytest.approx([weight])


def test_adam_is_not_thrown_by_one_wild_row():
    def after(target):
        model = netdsl.Model(netdsl.parse("input x\noutput y: linear, bias=none\nx -> y: weights=0"), engine="numpy")
        model.fit(np.ones((3, 1)), [[target], [0.5], [0.5]], "adam", batch=1, shuffle=False, epochs=1, clip=1)
        return model.parameters

    assert after(1e6) == pytest.approx(after(1.0)) and after(1.0) != pytest.approx(after(0.6))


def test_a_method_that_would_not_use_it_refuses_it():
    with pytest.raises(netdsl.Error, match="clip"):
        netdsl.parse("network n = 1-1\ntrain lbfgs: clip=1")
