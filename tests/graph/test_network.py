import copy
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from random_networks import random_network

import netdsl
from netdsl import formats
from netdsl.graph.initial import initial_values
from netdsl.graph.steps import Set

EVERYTHING = """
let width = 3
activation swish(x, slope=1) = x * sigmoid(slope * x)
rule fading(rate=1) = rate * post * pre - 0.1 * w
network all: seed=4, precision=float64 {
  input  x[4]: columns=["a*"]
  hidden h[width]: swish(slope=learn(2)), bias=[1, 2, 3]
  hidden c[_] = h * c@1 - (1 - h[::-1])^2: start=0.5
  hidden s[2]: tanh, bias=none
  output y: linear, loss=0.1 * mse
  x -> h: window(2), name=enc
  {h, c[0:2]} -> y: delay=0..2, frozen
  x -> s: rule=fading(rate=decay(0.5, 0.1))
  s <-> y
  settle s, y: steps=5
}
data {
  1 0 ? 1 -> 1
}
data "t.csv": target=t {
  t = -(a + 1)^2 / "b c"
}
train adam: rate=decay(0.1, 0.01), noise=flip(0.05)
set h[0]: off
set h -> y: frozen=false
expect 1 0 0 1 -> 0.5: within=0.1
expect weights(h, y) != [0, 0]
"""


def values(network, seed=0):
    return {tensor.key: initial_values(tensor, seed) for tensor in network.wire(seed).tensors}


def test_each_statement_is_one_call():
    net = netdsl.Network("all", seed=4, precision="float64").let("width", 3)
    net.activation("swish", "x * sigmoid(slope * x)", slope=1).rule("fading(rate=1)", "rate * post * pre - 0.1 * w")
    net.input("x", 4, columns="a*").hidden("h", "width", "swish(slope=learn(2))", bias=np.array([1, 2, 3]))
    net.hidden("c", "_", formula="h * c@1 - (1 - h[::-1])^2", start=0.5).hidden("s", 2, "tanh", bias=None)
    net.output("y", activation="linear", loss="0.1 * mse")
    net.link("x", "h", window=2, name="enc", delay=0).link(["h", "c[0:2]"], "y", "frozen", delay=range(3))
    net.link("x", "s", rule="fading(rate=decay(0.5, 0.1))").link("s", "y", symmetric=True).settle("s", "y", steps=5)
    net.data([([1, 0, None, 1], [1])]).data("t.csv", target="t", computed={"t": '-(a + 1)^2 / "b c"'})
    net.train("adam", rate="decay(0.1, 0.01)", noise="flip(0.05)").set("h[0]", "off").set("h -> y", frozen=False)
    net.expect("1 0 0 1 -> 0.5", within=0.1).expect("weights(h, y) != [0, 0]")
    assert net == netdsl.parse(EVERYTHING) == netdsl.parse(net.to_spec())
    assert net == pickle.loads(pickle.dumps(net)) == copy.deepcopy(net)


@pytest.mark.parametrize(
    "change",
    [
        "seed=4/seed=5",
        "[1, 2, 3]/[1, 2, 4]",
        "c@1/c@2",
        "0..2/0..3",
        "steps=5/steps=6",
        "? 1/0 1",
        "0.05/0.06",
        "h[0]/h[1]",
    ],
)
def test_any_change_makes_another_network(change):
    assert netdsl.parse(EVERYTHING.replace(*change.split("/"))) != netdsl.parse(EVERYTHING)


def test_the_shorthand_is_the_long_form():
    long = "network n {\ninput x[2]\nhidden h1[3]: tanh\noutput y\nx -> h1 -> y\nx -> y\n}"
    assert (
        netdsl.parse(long)
        == netdsl.parse("network n = 2-3-1x: hidden=tanh")
        == netdsl.Network("n", "2-3-1x", hidden="tanh")
    )


@pytest.mark.parametrize("seed", range(60))
def test_random_networks_round_trip_with_exact_weights(seed):
    network = random_network(seed, smooth=False)
    assert netdsl.parse(network.to_spec()) == network
    trained = {key: array * np.pi for key, array in values(network, seed + 1).items()}
    held, arrays = network.with_values(trained, seed + 1), {}
    for again in netdsl.parse(held.to_spec()), netdsl.parse(held.to_spec(arrays), arrays=arrays, folder=None):
        assert again == held
        np.testing.assert_equal(values(again, seed + 2), trained)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.text(st.characters() | st.sampled_from('"\\#.[]{}->\n')), st.floats(allow_nan=False, allow_infinity=False))
def test_any_name_and_any_number_round_trip(name, number):
    net = netdsl.Network(name).input(name, 2).output(name + "'", bias=number)
    net.link(name, name + "'", weights=[number, -0.0]).data(name, target=name).column(name, categories=[name, 1])
    again = netdsl.parse(net.to_spec())
    assert again == net
    assert again.wire().tensors[0].given.tobytes() == np.array([number, -0.0]).tobytes()


def test_a_network_shares_nothing_with_its_caller_or_its_copy():
    weights = np.ones((1, 2))
    net = netdsl.Network().input("x", 2).output("y").link("x", "y", weights=weights)
    weights[:] = 7
    net.copy().hidden("h").set("x -> y", weights=0).train()
    assert values(net)["x->y"].tolist() == [[1, 1]] and len(net.layers) == 2 and not net.steps


def test_set_acts_at_once_unless_training_comes_first():
    network = netdsl.parse("network n = 2-3-1\nset h1: tanh\ntrain\nset h1[1:]: off, bias=2")
    assert network.wire().layers["h1"].activation == "tanh"
    step = network.steps[-1]
    assert isinstance(step, Set) and network.wire().layers["h1"].off is False
    trained = network.with_values(values(network))
    trained.apply(step).set("h1[2]", off=False).set("h1", "step")
    layer = trained.wire().layers["h1"]
    assert (layer.off.tolist(), layer.bias.given.tolist(), layer.activation) == ([0, 1, 0], [0, 2, 2], "step")
    np.testing.assert_equal(values(trained, 9)["x->h1"], values(network)["x->h1"])


def test_resizing_keeps_what_the_other_units_learned():
    text = "input x[2]\nhidden h[3]: radial(width=learn([1, 2, 3])), bias=[4, 5, 6]\noutput y\nx -> h\n"
    network = netdsl.parse(
        text + "h -> h: delay=1, mask=[[1, 0, 1], [1, 1, 1], [0, 1, 1]]\nh -> y: pairs([0, 1, 2], [0, 0, 0])"
    )
    before = values(network)
    pruned = values(network.with_values(before).remove("h[1]"))
    kept = [0, 2]
    for key in "x->h", "h->y", "h.bias", "h.learn0":
        np.testing.assert_equal(pruned[key], before[key][kept])
    np.testing.assert_equal(pruned["h->h@1"], before["h->h@1"][np.ix_(kept, kept)])

    network = netdsl.Network("n", "2-3-1")
    before = values(network)
    grown = values(network.with_values(before).resize("h1", 5))
    np.testing.assert_equal([grown["x->h1"][:3], grown["h1->y"][:, :3]], [before["x->h1"], before["h1->y"]])
    assert grown["x->h1"][3:].all() and grown["h1.bias"].shape == (5,)


def test_a_network_may_lose_every_link():
    network = netdsl.Network("n", "2-3-1x").remove("h1").remove("x -> y")
    assert list(values(netdsl.parse(network.to_spec()))) == ["y.bias"]


def test_the_layer_graph_shows_the_statements():
    graph = netdsl.parse(EVERYTHING).graph
    assert graph.nodes["c"]["shape"] == (3,) and graph.nodes["h"]["activation"] == "swish(slope=learn(2))"
    assert graph.edges["x", "h", 0]["pattern"] == "window(2)" and graph.edges["c", "y", 0]["delay"] == [0, 1, 2]
    assert graph.edges["c", "c", 0] == {"pattern": "formula", "delay": 1}


def test_a_saved_model_keeps_the_random_pairs_of_its_own_seed(tmp_path):
    model = netdsl.Model(netdsl.parse("input x[6]\noutput y[6]\nx -> y: random(0.3)"), seed=5, engine="numpy")
    model.save(tmp_path / "m.safetensors")
    network = formats.read(str(tmp_path / "m.safetensors"), {}).weighted()
    np.testing.assert_equal(values(network)["x->y"], model.weights("x", "y"))
