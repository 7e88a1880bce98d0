"""What training says when it goes wrong."""

import numpy as np
import pytest

import netdsl

X = np.linspace(-1, 1, 20)[:, None]


def model(activation="linear", weight=1):
    return netdsl.Model(netdsl.parse(f"input x\noutput y: {activation}\nx -> y: weights={weight}"))


@pytest.mark.parametrize(
    ("activation", "inputs", "loss", "cause"),
    [
        ("log(net)", X, "sse", "the layer `y` gives nan on training row 1 before any step"),
        ("linear", X, "log(post) * target", "the outputs are finite, but the loss is not"),
        ("1e30 * tanh(1e30 * net)", 0 * X, "sse", "the loss is finite, but its gradient is not"),
        ("linear", X * 1e30, "sse", "the inputs are as large as 1e\\+30"),
    ],
)
def test_a_fault_from_the_first_step_is_not_blamed_on_the_rate(activation, inputs, loss, cause):
    with pytest.raises(netdsl.Error, match=cause) as caught:
        model(activation).fit(inputs, abs(X) + 1, "sgd", loss=loss, batch="all")
    assert "rate" not in str(caught.value)


def test_a_step_out_of_a_formulas_range_names_the_layer():
    with pytest.raises(netdsl.Error, match=r"epoch [2-9]: the layer `y` gives nan"):
        model("log(net)").fit(X + 2, X - 5, "sgd", batch="all")


def test_large_inputs_are_named_and_otherwise_the_rate_is():
    with pytest.raises(netdsl.Error, match=r"(?s)inputs are as large as 1,001.*help: scale the data"):
        model().fit(X + 1000, X, "sgd", batch="all")
    with pytest.raises(netdsl.Error, match="help: lower `rate=`"):
        model().fit(X, 2 * X, "sgd", rate=50, batch="all")


@pytest.mark.parametrize("loss", ["sse", "mse", "mae", "cross_entropy"])
def test_a_named_method_says_when_it_is_no_better_than_the_mean(loss):
    Y = (X > 0.5) * 1.0
    constant = netdsl.Model(netdsl.parse(f"input x\noutput y: sigmoid, bias={-np.log(3)}\nx -> y: weights=0"))
    history = constant.fit(X, Y, "sgd", rate=0, epochs=2, loss=loss)
    assert f"no better than the {history.loss[-1]:.3g} of" in history.notes[0]
    assert not constant.fit(X, Y, "adam", rate=0.1, loss=loss.replace("mae", "sse")).notes


def test_it_is_a_warning_when_the_units_are_the_likely_cause():
    with pytest.warns(netdsl.Warning, match="no better than.*targets are as large as 17,001"):
        model().fit(X, X + 17_000, "adam")
