"""A layer behaves as its formula says, whatever the formula is called."""

import re

import numpy as np
import pytest

import netdsl
from netdsl.files import shipped
from netdsl.syntax.definitions import built_in, built_in_names

X = np.random.default_rng(0).uniform(-1, 1, (12, 3))


def copy_of(word):
    """A declaration of the same formula under another name."""
    if word not in built_in_names():
        return f"activation twin(x) = {word}(x)"
    return re.sub(rf"^(\w+) {word}\b", r"\1 twin", str(built_in(word)))


def outcome(spec, use):
    try:
        return use(netdsl.Model(netdsl.parse(spec), engine="numpy"))
    except netdsl.Error as error:
        return type(error)


def assert_alike(spec, word, use):
    """The spec has `{}` where the name goes."""
    original, twin = outcome(spec.format(word), use), outcome(copy_of(word) + "\n" + spec.format("twin"), use)
    np.testing.assert_equal(twin, original)
    return original


def trained(*data, **options):
    def use(model):
        history = model.fit(*data, epochs=2, **options)
        return history.method, history.loss, model.parameters.copy(), model.predict(data[0])

    return use


ACTIVATIONS = ["sigmoid", "tanh", "softmax", "winner", "nearest", *built_in_names("activation")]


@pytest.mark.filterwarnings("ignore::netdsl.Warning")
@pytest.mark.parametrize("word", ACTIVATIONS)
def test_a_renamed_activation_behaves_as_the_original(word):
    labels = np.arange(12) % 3
    assert_alike("network n = 3-4-3: hidden={}", word, lambda model: model.parameters.copy())
    assert_alike("network n = 3-4-3: hidden={}", word, trained(X, labels))
    assert_alike("network n = 3-3: output={}", word, trained(X, labels))
    assert_alike("network n = 3-3: output={}", word, trained(X, 5 * X, method="sgd"))
    # With no weights every net input is exactly zero, which is a tie.
    memory = "visible m[3]: {}, bias=none\nm <-> m: weights=0\nsettle m: steps=3"
    assert_alike(memory, word, lambda model: model.predict([[-1, 0, 1]]))
    labelled = "input x[3]\nhidden map[4]: nearest\noutput y[3]: {}\nx -> map: distance\nmap -> y"
    assert_alike(labelled, word, lambda model: (model.fit(X, labels, method="label").loss, model.parameters.copy()))


@pytest.mark.parametrize("word", built_in_names("rule"))
def test_a_renamed_rule_behaves_as_the_original(word):
    spec = "input x[3]\noutput y[3]: tanh\nx -> y: rule={}"
    assert isinstance(assert_alike(spec, word, trained(X, np.sign(X), method="rules")), tuple)


@pytest.mark.parametrize("word", built_in_names("loss"))
@pytest.mark.parametrize("method", ["sgd", "levenberg_marquardt"])
def test_a_renamed_loss_behaves_as_the_original(word, method):
    assert_alike("input x[3]\noutput y[3]: linear, loss={}\nx -> y", word, trained(X, X**2, method=method))


@pytest.mark.parametrize(
    ("stem", "word"), [("hopfield", "sign"), ("hopfield", "store"), ("rbf", "radial"), ("boltzmann", "stochastic")]
)
def test_a_gallery_spec_is_the_same_with_a_renamed_formula(stem, word):
    text = (shipped("specs") / f"{stem}.net").read_text()
    renamed = copy_of(word) + "\n" + re.sub(rf"\b{word}\b", "twin", text)
    models = [netdsl.Model(netdsl.parse(each, folder=shipped("specs"))) for each in (text, renamed)]
    for model in models:
        assert all(verdict.passed for verdict in model.test())
    np.testing.assert_equal(*(model.parameters for model in models))


@pytest.mark.parametrize(
    "layers", ["output y[3]: softmax(net)\nx -> y", "hidden z[3]: linear\noutput y[3] = softmax(z)\nx -> z"]
)
def test_any_softmax_has_cross_entropy_as_its_loss(layers):
    model = netdsl.Model(netdsl.parse("input x[3]\n" + layers), engine="numpy")
    labels = np.arange(12) % 3
    assert model.gradient(X, labels)[0] == pytest.approx(-np.log(model.predict(X)[range(12), labels]).mean(), rel=1e-5)


def test_a_name_alone_gives_no_behaviour():
    model = netdsl.Model(netdsl.parse("activation sign(x) = 3 * x\nnetwork n = 3-3: output=sign"), engine="numpy")
    assert model.fit(X, 2 * X, method="sgd", epochs=2).epochs == 2  # the built-in one has no slope, and stops at 1


@pytest.mark.parametrize(
    ("formula", "reachable", "beyond"),
    [
        ("exp(-net^2)", 0.5, 1.5),
        ("2 * net / (3 + abs(net))", 50, None),
        ("1.7 * tanh(net)", 1.6, 1.8),
        ("learn(1) * tanh(net)", 9, None),
    ],
)
def test_targets_beyond_a_formulas_bounds_are_refused(formula, reachable, beyond):
    model = netdsl.Model(netdsl.parse(f"input x[3]\noutput y: {formula}\nx -> y"), engine="numpy")
    assert np.isfinite(model.gradient(X, np.full((12, 1), float(reachable)))[0])
    if beyond:
        with pytest.raises(netdsl.DataError, match="cannot reach"):
            model.gradient(X, np.full((12, 1), beyond))


@pytest.mark.parametrize(
    "hidden",
    [
        "hidden h[4]: net > mean(net)\nx -> h",
        "hidden h[4]: learn(1) * (net > 0)\nx -> h",
        "hidden h[4]: 2 * winner(net)\nx -> h",
        "hidden g[4]: tanh\nhidden h[4] = floor(g - mean(g))\nx -> g",
    ],
)
def test_weights_that_no_gradient_reaches_are_refused_until_they_are_frozen(hidden):
    spec = f"input x[3]\noutput y: linear\nh -> y\n{hidden}"
    with pytest.raises(netdsl.TrainingError, match="no gradient can pass through the layer `h`"):
        netdsl.Model(netdsl.parse(spec), engine="numpy").fit(X, X[:, 0], method="sgd")
    frozen = re.sub(r"(hidden \w\[4\]: .*)", r"\1, bias=none", spec) + ": frozen"
    assert netdsl.Model(netdsl.parse(frozen), engine="numpy").fit(X, X[:, 0], method="sgd", epochs=2).epochs == 2
