"""Formulas over axes, against NumPy."""

import re

import numpy as np
import onnxruntime
import pytest
from axes import FORMULAS, built, shape_of

import netdsl

X = np.random.default_rng(0).normal(size=(5, 2))


def expected(model, formula):
    rows = zip(*(model.predict(X, layer=name) for name in "abc"), strict=True)
    return np.array([FORMULAS[formula](a.reshape(3, 4), b.reshape(3, 4), c) for a, b, c in rows])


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


@pytest.mark.parametrize("formula", [formula for formula in FORMULAS if not re.search("winner|where", formula)])
def test_the_unit_graph_joins_just_the_units_that_a_formula_does(formula):
    graph = built(formula, shape_of(formula), engine="numpy").network.unit_graph()
    units = {name: [unit for unit, layer in graph.nodes(data="layer") if layer == name] for name in "abcy"}
    for name in "abc":
        for place, source in enumerate(units[name]):
            arrays = {"a": np.ones((3, 4)), "b": np.ones((3, 4)), "c": np.ones(4)}
            arrays[name].flat[place] = np.nan  # which reaches whatever is computed from it
            reached = np.flatnonzero(np.isnan(FORMULAS[formula](**arrays)))
            assert set(graph.successors(source)) == {units["y"][unit] for unit in reached}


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


@pytest.mark.parametrize(
    ("formula", "wanted"),
    [
        ("concat(0 * x, x)", [0, 0, 3, 4]),
        ("concat(0 / x, x ^ 0)", [0, 0, 1, 1]),
        ("concat(where(x > 3, 5, 5), x)", [5, 5, 3, 4]),
        ("sum(x * 0, axis=-1) + x", [3, 4]),
        ("sum(x * 0 + 1) * x", [6, 8]),
        ("softmax(x * 0)", [0.5, 0.5]),
        ("size(x * 0) + x", [5, 6]),
        ("x * 0", [0, 0]),
    ],
)
def test_an_operand_that_cannot_change_the_values_still_gives_its_shape(formula, wanted, engine):
    network = netdsl.parse(f"network n {{ input x[2]\n output y = {formula} }}")
    assert netdsl.Model(network, engine=engine).predict([3, 4]).tolist() == wanted


def test_a_list_of_constants_is_written_once():
    model = netdsl.Model(netdsl.parse("network n { input x[2]\n output y = (x - [0.1, 7.25]) * learn(2) }"))
    spec = model.network.to_spec()
    assert spec.count("7.25") == 1
    assert netdsl.Model(netdsl.parse(spec)).predict([0.1, 8.25]).tolist() == [0, 2]


@pytest.mark.parametrize(
    "ones", ["where(1, 1, {})", "where(0, {}, 1)", "where({} > 0, 1, 1)", "1 + 0 * {}", "{}^0", "surrogate(1, {})"]
)
def test_a_part_that_makes_no_difference_to_the_values_still_gives_the_shape(ones, engine):
    spec = f"""input x[4]
    output shares = softmax({ones.format("x")})
    output count = sum({ones.format("x")})
    output product = einsum("i,i->", {ones.format("x")}, x)
    output active[4]: activation=softmax({ones.format("net")}) + net, bias=none
    x -> active: weights=0"""
    answer = netdsl.Model(netdsl.parse(spec), engine=engine).predict([1, 2, 3, 4])
    np.testing.assert_allclose(answer, [0.25] * 4 + [4, 10] + [0.25] * 4, rtol=1e-6)


@pytest.mark.parametrize(("targets", "expected"), [([1, 1, 4], 6), ([1, np.nan, 3], 5)])
def test_a_sum_in_a_loss_counts_the_units_of_a_branch_that_is_never_taken(targets, expected, engine):
    spec = """loss weighted(on=0) = sum(where(on, target, 1) * (post - target)^2) / sum(where(on, target, 1))
    input x
    output y[3]: linear, loss=weighted
    x -> y: weights=0"""
    assert netdsl.Model(netdsl.parse(spec), engine=engine).gradient([[0]], [targets])[0] == pytest.approx(expected)


@pytest.mark.parametrize("precision", ["float32", "float64"])
@pytest.mark.parametrize(
    "output",
    ["y = max(x / (1 + h^2))", "y = min(x * h + h^2, axis=-1)", "y = h: loss=max((post - target)^2 + 0.3 * post)"],
)
def test_the_gradient_of_an_extreme_does_not_depend_on_how_its_terms_round(output, precision):
    network = netdsl.parse(f"input x[4]\nhidden h[4]: tanh\nx -> h\noutput {output}")
    native, plain = (netdsl.Model(network, precision=precision, engine=each) for each in ("native", "numpy"))
    X = np.random.default_rng(0).normal(size=(300, 4))
    Y = np.tanh(X[:, : native.layer("y").size] / 2)
    np.testing.assert_allclose(native.gradient(X, Y)[1], plain.gradient(X, Y)[1], atol=1e-5)
