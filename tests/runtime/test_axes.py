"""Formulas over axes, against NumPy."""

import numpy as np
import onnxruntime
import pytest
from scipy.special import softmax

import netdsl

# `a` and `b` are [3, 4], and `c` is [4].
FORMULAS = {
    "sum(a, axis=0)": lambda a, b, c: a.sum(axis=0),
    "a - mean(a * b, axis=-1, keepdims=true)": lambda a, b, c: a - (a * b).mean(axis=-1, keepdims=True),
    "max(a, axis=1) + min(b, axis=1)": lambda a, b, c: a.max(axis=1) + b.min(axis=1),
    "sum(a, keepdims=true)": lambda a, b, c: a.sum(keepdims=True),
    "mean(reshape(a, [3, 2, 2]), axis=[0, 2])": lambda a, b, c: a.reshape(3, 2, 2).mean(axis=(0, 2)),
    "softmax(a + c, axis=0)": lambda a, b, c: softmax(a + c, axis=0),
    "a * winner(a, axis=-1)": lambda a, b, c: a * (a == a.max(axis=-1, keepdims=True)),
    'einsum("td,ud->tu", a, b) / sqrt(size(a, axis=-1))': lambda a, b, c: a @ b.T / 2,
    'einsum("ij->ji", tanh(a))': lambda a, b, c: np.tanh(a).T,
    'einsum("...d,d", a, c)': lambda a, b, c: a @ c,
    'einsum("ij,kj,j->ki", a, b, c)': lambda a, b, c: np.einsum("ij,kj,j->ki", a, b, c),
    'einsum("ii->i", a[:, 1:])': lambda a, b, c: a[:, 1:].diagonal(),
    'einsum("ij,ij->i", a, b[:, 0:1])': lambda a, b, c: (a * b[:, :1]).sum(axis=1),
    "reshape(a[:, ::2], [2, _])": lambda a, b, c: a[:, ::2].reshape(2, -1),
    "reshape(a * b, -1)": lambda a, b, c: (a * b).ravel(),
    "concat(a, reshape(c, [1, 4]), b^2)": lambda a, b, c: np.concatenate([a, c[None], b**2]),
    "concat(a, b[:, :1], axis=-1)": lambda a, b, c: np.concatenate([a, b[:, :1]], axis=-1),
    "concat(c, sum(a))": lambda a, b, c: np.append(c, a.sum()),
    "where(arange(4) <= reshape(arange(size(a, 0)), [_, 1]), a, 0)": lambda a, b, c: np.tril(a),
}
X = np.random.default_rng(0).normal(size=(5, 2))


def built(formula, shape, **options):
    spec = f"""input x[2]
    hidden a[3, 4], b[3, 4], c[4]: linear
    output y[{", ".join("_" * len(shape))}] = {formula}
    x -> {{a, b, c}}"""
    return netdsl.Model(netdsl.parse(spec), **options)


def expected(model, formula):
    rows = zip(*(model.predict(X, layer=name) for name in "abc"), strict=True)
    return np.array([FORMULAS[formula](a.reshape(3, 4), b.reshape(3, 4), c) for a, b, c in rows])


def shape_of(formula):
    return np.shape(FORMULAS[formula](np.ones((3, 4)), np.ones((3, 4)), np.ones(4)))


@pytest.mark.parametrize("formula", FORMULAS)
def test_values_and_gradients_are_numpys(formula, engine):
    model = built(formula, shape_of(formula), precision="float64", engine=engine)
    assert model.network.shapes["y"] == shape_of(formula)
    np.testing.assert_allclose(model.predict(X), expected(model, formula).reshape(len(X), -1), atol=1e-12)
    targets = np.full(model.predict(X).shape, 0.3)
    gradient, start = model.gradient(X, targets, loss="sse")[1], model.parameters.copy()
    direction, losses = np.random.default_rng(1).normal(size=model.size), []
    for step in (1e-6, -1e-6):
        model.parameters = start + step * direction
        losses.append(0.5 * ((expected(model, formula) - 0.3) ** 2).sum() / len(X))
    assert gradient @ direction == pytest.approx((losses[0] - losses[1]) / 2e-6, rel=1e-5)


@pytest.mark.parametrize("formula", FORMULAS)
def test_onnx_and_the_written_spec_agree(formula, tmp_path):
    model = built(formula, shape_of(formula), engine="numpy")
    model.export(tmp_path / "m.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "m.onnx")
    (found,) = session.run(None, {session.get_inputs()[0].name: X.astype(np.float32)})
    np.testing.assert_allclose(found, model.predict(X), atol=1e-5)
    assert netdsl.parse(model.network.to_spec()) == model.network


def test_a_term_that_is_only_for_training_keeps_its_shape(engine):
    model = built("sum(a * training + 1, axis=0) + sum(b * training + 1)", (4,), engine=engine)
    np.testing.assert_equal(model.predict(X), 3 + 12)


def test_an_activation_takes_an_axis():
    model = netdsl.Model(netdsl.parse("input x[2]\noutput y[3, 4]: softmax(axis=-1)\nx -> y"), engine="numpy")
    np.testing.assert_allclose(model.predict(X).reshape(-1, 4).sum(axis=1), 1, rtol=1e-6)


def test_new_functions_give_way_to_a_specs_own_names():
    spec = "activation normal(x) = 2 * x\nactivation size(x) = x + 1\ninput training\noutput y = normal(size(training))"
    assert netdsl.Model(netdsl.parse(spec), engine="numpy").predict([3.0]) == 8


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ('einsum("ij,jk->ik", a, b)', "`j` has both the sizes 4 and 3"),
        ('einsum("ij,jk->ik", a)', "names 2 arrays and is given 1"),
        ('einsum("ijk->i", a)', r"`ijk` stands for the shape \[3, 4\]"),
        ('einsum("ij->iq", a)', "result has the wrong letters"),
        ('einsum("i j; k", a)', "cannot be read"),
        ("einsum(a, b)", "`einsum` cannot take these arguments"),
        ("sum(a, axis=2)", r"axis 2 of an array of the shape \[3, 4\]"),
        ("sum(a, axis=[0, -2])", "axis 0, -2"),
        ("sum(a, axis=0.5)", "`axis` must be a whole number"),
        ("max(a, b, axis=0)", "`max` cannot take these arguments"),
        ("reshape(a, [5, _])", r"cannot reshape \[3, 4\]"),
        ("reshape(a, [c, 3])", "not a constant"),
        ("concat(a, c)", "cannot join"),
        ("sum(arange(1e9) * reshape(arange(1e9), [_, 1]), axis=0)", "too large"),
    ],
)
def test_a_mistake_is_reported_with_its_place(formula, message):
    with pytest.raises(netdsl.SpecError, match=message) as caught:
        built(formula, (1,))
    assert caught.value.span.line == 3


def test_a_loss_or_a_rule_cannot_work_along_axes():
    with pytest.raises(netdsl.SpecError, match="cannot stand in this loss"):
        netdsl.parse("input x\noutput y[2, 2]: loss=sum(post - target, axis=0)\nx -> y")
