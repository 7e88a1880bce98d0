import numpy as np
import pytest
from scipy.special import expit, huber

import netdsl
from netdsl.formula.evaluate import evaluate
from netdsl.syntax import Call
from netdsl.syntax.definitions import built_in_names

NET = np.array([-800, -2, -0.5, 0, 0.5, 2, 800])
ACTIVATIONS = {
    "linear": NET,
    "sigmoid": expit(NET),
    "relu": NET.clip(0),
    "leaky_relu": np.where(NET > 0, NET, 0.01 * NET),
    "leaky_relu(0.2)": np.where(NET > 0, NET, 0.2 * NET),
    "softplus": np.logaddexp(0, NET),
    "softsign": NET / (1 + abs(NET)),
    "sine": np.sin(NET),
    "satlin": NET.clip(0, 1),
    "satlins": NET.clip(-1, 1),
    "step": [0, 0, 0, 1, 1, 1, 1],
    "sign": [-1, -1, -1, 1, 1, 1, 1],
    "gaussian": np.exp(-(NET**2)),
    "radial(width=20)": np.exp(-NET / 400),
    "activation=2 * tanh(net)": 2 * np.tanh(NET),
    "activation=abs(net)": abs(NET),
    "clip(net, -1, 2)": NET.clip(-1, 2),
    "net": NET,
    "swish(slope=3)": NET * expit(3 * NET),
}


@pytest.mark.parametrize("written", ACTIVATIONS)
def test_activations(written):
    text = f"output y: {written}\nactivation swish(x, slope=1) = x * sigmoid(slope * x)"
    formula = netdsl.parse(netdsl.parse(text).to_spec()).wire().layers["y"].formula
    np.testing.assert_allclose(evaluate(formula, {"net": NET}), ACTIVATIONS[written])


def test_losses():
    losses = netdsl.parse("output y\nloss quartic = 4 * sse^2").wire().losses
    error = NET[1:-1]
    wanted = {"sse": error**2 / 2, "mse": np.mean(error**2), "mae": 1, "huber": huber(1, error), "quartic": error**4}
    for name, values in wanted.items():
        np.testing.assert_allclose(evaluate(losses[name], {"post": error + 1, "target": 1}), values)


RULES = {
    "store": 0.5 * 2,
    "hebb(decay=0.1)": 1 - 0.3,
    "instar": 0.5 * 0.5 * (2 - 3),
    "outstar": 0.5 * 2 * (0.5 - 3),
    "kohonen(rate=ramp(1, 0))": 0.75 * 0.1 * (2 - 3),
    "oja(1)": 0.5 * (2 - 1.5),
    "error_correction": 0.5 * 2,
    "perceptron": 2,
    "widrow_hoff": 0.1 * 5 * 2,
    "delta": 0.5 * 0.25 * 2,
    "pre - w": -1,
}


@pytest.mark.parametrize("written", RULES)
def test_rules(written):
    rule = netdsl.parse(f"input x\noutput y\nx -> y: rule={written}").wire().tensors[0].rule
    values = {"w": 3, "pre": 2, "post": 0.5, "net": -4, "target": 1, "near": 0.1, "progress": 0.25}
    assert evaluate(rule, values) == pytest.approx(RULES[written])
    assert str(rule) == written


def test_every_built_in_formula_is_sound():
    for name in built_in_names("activation"):
        assert "net" in netdsl.parse(f"output y: {name}").wire().layers["y"].formula.names()
    for name in built_in_names("rule"):
        assert netdsl.parse(f"output y: rule={name}").wire().tensors[0].rule.names()


def test_a_let_does_not_hide_a_rules_own_names():
    text = "let w = 3\nrule fade = -w\ninput x[w]\noutput y: rule=pre - w\nx -> y: rule=fade"
    assert [tensor.rule.names() for tensor in netdsl.parse(text).wire().tensors] == [{"w"}, {"pre", "w"}]


def test_a_rule_may_read_a_layer():
    wiring = netdsl.parse("input x, gate[2]\noutput y\nx -> y: rule=hebb(rate=gate[1])").wire()
    (read,) = wiring.tensors[0].rule.leaves()
    assert (read.units.layer, read.units.indices().tolist()) == ("gate", [1])


def test_stochastic_units_take_their_settling_temperature():
    wiring = netdsl.parse("visible v[2]: stochastic\nv <-> v\nsettle v: temperature=decay(8, 2)").wire()
    chance = wiring.layers["v"].formula.args[1]
    assert evaluate(chance, {"net": 4, "progress": 0.5}) == pytest.approx(expit(1))


def test_options_mean_the_same_from_text_python_and_flags():
    text = "output y\ntrain sgd: rate=decay(0.4, 0.1), epochs=1e3, noise=[flip(0.1)], loss=2 * mse, shuffle=false"
    (step,) = netdsl.parse(text).steps
    network = netdsl.parse("output y")
    common = {"rate": "decay(0.4, 0.1)", "loss": "2*mse"}
    assert network.training("sgd", epochs=np.int64(1000), noise=["flip(0.1)"], shuffle=False, **common) == step
    assert network.training("sgd", epochs="1000", noise="flip(0.1)", shuffle="false", batch=None, **common) == step
    assert network.training("sgd", **step.options) == step
    assert evaluate(step.options["rate"], {"progress": 0.5}) == pytest.approx(0.2)
    assert step.options["noise"] == [Call("flip", (0.1,))] and type(step.options["epochs"]) is int


@pytest.mark.parametrize(
    "rate", [-1, float("nan"), float("inf"), True, "fast", "ramp(1, -1)", [0.1], 10**400, object()]
)
def test_a_wrong_value_from_python_is_refused(rate):
    with pytest.raises(netdsl.SpecError):
        netdsl.parse("output y").training("sgd", rate=rate)


def test_let_values_are_overridden_and_never_capture_a_columns_name():
    text = 'let width = 4\nlet twice = 2 * width\nlet act = tanh\nlet file = "a.csv"\n'
    text += "network n = 2-twice-(width + 1)-1: hidden=act\ndata file: target=width"
    network = netdsl.parse(text, set={"width": "3", "act": "relu", "file": "b/c-1.csv"})
    assert [network.shapes[name] for name in ("h1", "h2")] == [(6,), (4,)]
    assert network.wire().layers["h1"].activation == "relu"
    assert (network.steps[0].path, network.steps[0].options["target"]) == ("b/c-1.csv", ["width"])
    with pytest.raises(netdsl.SpecError, match="did you mean `width`"):
        netdsl.parse(text, set={"widht": 3})


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("activation f(x) = g(x)\nactivation g(x) = f(x)\noutput y", "g -> f -> g"),
        ("rule r = r + w\noutput y", "r -> r"),
        ("activation f(x) = x + q\noutput y", "`q` means nothing"),
        ("activation sigmoid(x) = x\noutput y", "built in"),
        ("output y: radial(wdth=2)", "`wdth`"),
        ("output y: rule=hebb(rate=decay(1, 0))", "cannot reach or cross 0"),
        ("output y: loss=target", "does not depend on the output"),
        ("output y = log(0)", "no finite value"),
        ("output y: rule=learn(1) * w", "`learn` cannot stand"),
        pytest.param(
            "activation f0(x) = x + 1\noutput y: f60\n"
            + "".join(f"activation f{n + 1}(x) = f{n}(x) * f{n}(-x)\n" for n in range(60)),
            "10,000",
            id="doubling formulas",
        ),
        pytest.param(
            "let a0 = 1\n" + "".join(f"let a{n + 1} = [a{n}, a{n}]\n" for n in range(60)), "10,000", id="doubling lets"
        ),
    ],
)
def test_unsound_formulas_are_refused(text, cause):
    with pytest.raises(netdsl.SpecError, match=cause):
        netdsl.parse(text)
