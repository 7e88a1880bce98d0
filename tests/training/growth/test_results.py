"""Whatever a method makes is an ordinary network; and what it cannot make, it explains."""

import numpy as np
import pytest

import netdsl
from netdsl.files import shipped

X, Y = np.array([[1, 0], [0, 0], [0, 1], [1, 1]]), np.array([1, 0, 1, 0])


@pytest.mark.parametrize("name", ["art", "rce", "cascade", "grow", "prune", "lesion"])
def test_a_result_saves_loads_writes_and_draws(name, tmp_path):
    model = netdsl.load(shipped("specs") / f"{name}.net")
    model.fit()
    inputs = model.state.parts["train"].inputs
    outputs = model.predict(inputs)
    model.save(tmp_path / "model.safetensors")
    written = netdsl.parse(model.network.to_spec())
    assert written == model.network
    for twin in netdsl.load(tmp_path / "model.safetensors", engine="numpy"), netdsl.Model(written):
        assert twin.predict(inputs) == pytest.approx(outputs, abs=1e-3 if name == "cascade" else 1e-5)
    assert "<svg" in model.draw().svg()


def test_cells_can_feed_a_layer_that_learns_by_the_gradient(model_of):
    model = model_of("network n = 2-1-2")
    model.fit(X, Y, method="rce")
    model = netdsl.Model(model.network.set("y", "softmax").set("h1 -> y", weights=0))
    model.fit(X, Y, method="rprop", only=["y"], epochs=50)
    assert model.predict(X).argmax(axis=1).tolist() == Y.tolist()


@pytest.mark.parametrize(
    ("method", "network", "reason"),
    [
        ("art", "= 2-3-2", "also has the layer `h1`"),
        ("rce", "= 2-2", "no hidden layers"),
        ("rce", "= 2-1-1", "`y` has one unit"),
        ("rce", "= 2-1-2x", "also has a link `x -> y`"),
        ("cascade", "= 2-3-3-1", "2 hidden layers"),
        ("cascade", "{\n input x[2]\n output y\n x -> y: delay=1\n}", "a delay"),
        ("grow", "= 2-1", "no hidden layers"),
        ("grow", "{\n input x[2]\n hidden h[2]\n output y\n x -> h: one_to_one\n h -> y\n}", "cannot be resized"),
    ],
)
def test_a_wrong_shape_is_answered_with_an_example_that_parses(model_of, method, network, reason):
    with pytest.raises(netdsl.Error, match=f"`{method}` needs .*{reason}") as caught:
        model_of(f"network n {network}").fit(X, None if method == "art" else Y, method=method)
    assert netdsl.parse(caught.value.help.removeprefix("for example:")).steps[0].method == method
