"""The library's blocks against PyTorch's modules, whose numbers `make_pytorch_fixture.py` keeps."""

from pathlib import Path

import numpy as np
import pytest

import netdsl

FIXTURE = dict(np.load(Path(__file__).with_name("pytorch.npz")))


# Each function gives PyTorch's parameters as options of the block's links and layers. Two biases that add are one bias
# here: its value is their sum, and its gradient is that of either.
def lstm(p, both):
    inward, recurrent = np.split(p["weight_ih_l0"], 4), np.split(p["weight_hh_l0"], 4)
    for gate, w, u, b in zip(
        "ifgo", inward, recurrent, np.split(both(p["bias_ih_l0"], p["bias_hh_l0"]), 4), strict=True
    ):
        yield from [(f"x -> y.{gate}", "weights", w), (f"y -> y.{gate}", "weights", u), (f"y.{gate}", "bias", b)]


def gru(p, both):
    for source, last, side in ("x", "given", "ih"), ("y", "recalled", "hh"):
        for gate, w in zip(("reset", "update", last), np.split(p[f"weight_{side}_l0"], 3), strict=True):
            yield f"{source} -> y.{gate}", "weights", w
        yield f"y.{last}", "bias", np.split(p[f"bias_{side}_l0"], 3)[2]
    for gate, b in zip(("reset", "update"), np.split(both(p["bias_ih_l0"], p["bias_hh_l0"]), 3), strict=False):
        yield f"y.{gate}", "bias", b


def layer_norm(p, both, layer="y", module=""):
    yield layer, "learned", [p[f"{module}weight"], p[f"{module}bias"]]


def linear(p, source, target, module):
    yield from [(f"{source} -> {target}", "weights", p[f"{module}weight"]), (target, "bias", p[f"{module}bias"])]


def attention(p, both, use="y", module=""):
    weights, biases = np.split(p[f"{module}in_proj_weight"], 3), np.split(p[f"{module}in_proj_bias"], 3)
    for part, w, b in zip(("query", "key", "value"), weights, biases, strict=True):
        yield from linear({"weight": w, "bias": b}, "x", f"{use}.{part}", "")
    yield from linear(p, f"{use}.mixed", use, f"{module}out_proj.")


def transformer(p, both):
    yield from attention(p, both, "y.attend", "self_attn.")
    yield from layer_norm(p, both, "y.middle", "norm1.")
    yield from linear(p, "y.middle", "y.inner", "linear1.")
    yield from linear(p, "y.inner", "y.change", "linear2.")
    yield from layer_norm(p, both, "y", "norm2.")


CASES = {
    "lstm": ("input x[6]\noutput y = lstm(x, 4)", lstm),
    "gru": ("input x[6]\noutput y = gru(x, 4)", gru),
    "layer_norm": ("input x[5, 6]\noutput y = layer_norm(x)", layer_norm),
    "attention": ("input x[5, 6]\noutput y = attention(x, 2)", attention),
    "causal_attention": ("input x[5, 6]\noutput y = attention(x, 2, causal=true)", attention),
    "transformer": ("input x[5, 6]\noutput y = transformer(x, 2, 4)", transformer),
    "causal_transformer": ("input x[5, 6]\noutput y = transformer(x, 2, 4, causal=true)", transformer),
}


def holding(case, kind, both, engine):
    spec, options = CASES[case]
    network, prefix = netdsl.parse(spec), f"{case}/{kind}/"
    parameters = {key.removeprefix(prefix): value for key, value in FIXTURE.items() if key.startswith(prefix)}
    for subject, option, value in options(parameters, both):
        network.set(subject, **{option: value})
    return netdsl.Model(network, engine=engine)


@pytest.mark.parametrize("case", CASES)
def test_outputs_and_gradients_are_pytorchs(case, engine):
    model, x = holding(case, "value", np.add, engine), FIXTURE["x"]
    y = model.predict(x)
    np.testing.assert_allclose(y, FIXTURE[f"{case}/y"].reshape(y.shape), rtol=0, atol=1e-5)
    gradient = model.gradient(x, FIXTURE[f"{case}/target"].reshape(y.shape), loss="sse")[1]
    summed = holding(case, "gradient", lambda first, second: first, "numpy").parameters
    np.testing.assert_allclose(gradient, summed / np.prod(y.shape[:-1]), rtol=0, atol=1e-5)
