"""`size(…)` in a starting value means what the number itself would."""

import numpy as np
import pytest

import netdsl

X = np.random.default_rng(0).normal(size=(6, 4))
SPEC = """
block own(x) -> h {{
  hidden h[3]: tanh
  x -> h: init=normal(0, 1 / {own})
}}
network n: init=uniform(-1 / {x}, 1 / {x}) {{
  input x[_]
  hidden a[5]: radial(width=learn(uniform(1, {x}))), bias=uniform(0, 1 / {x})
  hidden b = reservoir(x, 5 * {x}, input_scale=1 / sqrt({x}))
  hidden c = own(x)
  output y: linear, bias={x} / 8
  x -> a: init=normal(0, 1 / sqrt({x})), random(2 / {x})
  x -> y: weights=1 / {x}, bounds=[0, 1 / {x}]
  {{a, b, c}} -> y
}}
"""


def trained(x, own):
    model = netdsl.Model(netdsl.parse(SPEC.format(x=x, own=own)), engine="numpy")
    model.fit(X, X[:, :1], "sgd", epochs=1)
    return model


def test_a_size_that_comes_from_the_data_starts_weights_as_its_number_does(tmp_path):
    model, expected = trained("size(x)", "size(h)"), trained(4, 3).predict(X)
    model.save(tmp_path / "m.safetensors")
    model.export(tmp_path / "m.net")
    for each in model, *(netdsl.load(tmp_path / name, engine="numpy") for name in ("m.safetensors", "m.net")):
        np.testing.assert_allclose(each.predict(X), expected, atol=1e-6)
    assert "random 50%" in model.draw(view="layers")._repr_svg_()


def test_the_formula_is_kept_in_the_spec_and_follows_a_resize():
    network = (
        netdsl.Network().input("x").hidden("h", 4).output("y").link("x", "h").link("h", "y", bounds="[0, 1 / size(h)]")
    )
    assert netdsl.parse(network.to_spec()) == network
    network.resize("h", 10)
    assert netdsl.Model(network).weights("h", "y").max() == pytest.approx(0.1)


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("weights=1 / size(z)", "no layer is named `z`"),
        ("init=normal(0, -size(x))", "`init` cannot be"),
        ("random(size(x))", "`random` cannot take"),
        ("window(size(x))", "`window` cannot take"),
        ("weights=size(x, 3)", "axis"),
    ],
)
def test_a_wrong_one_is_shown_in_its_place(option, message):
    with pytest.raises(netdsl.SpecError, match=f"(?s){message}.*<spec>:3"):
        netdsl.Model(netdsl.parse(f"input x[4]\noutput y\nx -> y: {option}"))
