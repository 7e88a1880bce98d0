import random

import networkx as nx
import numpy as np
import pytest
from random_networks import random_network
from scipy.signal import correlate

import netdsl
from netdsl.graph.initial import initial_values
from netdsl.graph.units import unit_pairs


def edges(graph):
    return sorted((a, b, data["delay"], data["weight"]) for a, b, data in graph.edges(data=True))


def test_the_unit_graph_spells_out_every_weight():
    text = "input x[2]\nhidden h: bias=3\noutput y[2]\nx -> h: weights=[5, 7], name=e\nh -> y: tie=e, transposed\n"
    graph = netdsl.parse(text + "x[1] -> y[0]: delay=[1, 4], weights=[8, 9]").unit_graph()
    assert graph.nodes["h[0]"] == {"layer": "h", "role": "hidden", "activation": "sigmoid", "bias": 3}
    assert edges(graph) == [
        ("h[0]", "y[0]", 0, 5),
        ("h[0]", "y[1]", 0, 7),
        ("x[0]", "h[0]", 0, 5),
        ("x[1]", "h[0]", 0, 7),
        ("x[1]", "y[0]", 1, 8),
        ("x[1]", "y[0]", 4, 9),
    ]


def test_a_window_is_a_correlation_with_the_odd_zero_at_the_end():
    (link,) = netdsl.parse("input x[6, 5, 2]\noutput y[_, _, 3]\nx -> y: window(3, 2, stride=2, pad=same)").wire().links
    image, kernels = np.random.default_rng(0).normal(size=(6, 5, 2)), initial_values(link.tensor, 0)
    source, target, _, position = unit_pairs(link)
    sums = np.bincount(target, image.ravel()[source] * kernels.ravel()[position])
    padded = np.pad(image, ((0, 1), (0, 1), (0, 0)))
    wanted = np.concatenate([correlate(padded, kernel, "valid")[::2, ::2] for kernel in kernels], axis=-1)
    np.testing.assert_allclose(sums, wanted.ravel())


@pytest.mark.parametrize("seed", range(20))
def test_restricting_pairs_is_filtering_them(seed):
    for link in random_network(seed).wire().links:
        sources, targets = (np.arange(0, np.prod(side.layer_shape), 2) for side in (link.source, link.target))
        wanted = [pair for pair in zip(*unit_pairs(link), strict=True) if pair[0] % 2 == pair[1] % 2 == 0]
        assert sorted(zip(*unit_pairs(link, sources, targets), strict=True)) == sorted(wanted)


def test_a_huge_unit_graph_is_refused():
    with pytest.raises(netdsl.SpecError, match="10,000,200,000"):
        netdsl.parse("network n = 100000-100000").unit_graph()


@pytest.mark.parametrize("seed", range(15))
def test_a_unit_graph_comes_back_as_the_same_graph(seed):
    graph = random_network(
        seed, features={"skips", "delays", "taps", "masks", "pairs", "inner", "ties", "weights"}
    ).unit_graph()
    again = netdsl.from_networkx(graph).unit_graph()
    assert edges(nx.convert_node_labels_to_integers(again)) == edges(nx.convert_node_labels_to_integers(graph))
    assert [data for _, data in again.nodes(data=True)] == [data for _, data in graph.nodes(data=True)]


def test_a_deep_irregular_graph_is_a_handful_of_layers():
    chance, graph = random.Random(0), nx.path_graph(3000, nx.DiGraph)
    graph.add_edges_from((node, min(2999, node + chance.randint(2, 30))) for node in range(2990))
    nx.set_node_attributes(graph, {node: chance.choice(["relu", "tanh"]) for node in graph}, "activation")
    wiring = netdsl.from_networkx(graph, [0], [2999]).wire()
    assert len(wiring.layers) == 4
    assert sum(link.tensor.count for link in wiring.links) == graph.number_of_edges()


def test_the_vectors_keep_the_order_given():
    graph = nx.DiGraph([("a", "p", {"weight": 1}), ("b", "q", {"weight": 2}), ("b", "r", {"weight": 3})])
    graph.nodes["q"].update(activation="linear", bias=5)
    units = netdsl.from_networkx(graph, ["b", "a"], ["r", "q", "p"], activation="relu").unit_graph()
    assert edges(units) == [("x[0]", "y2[0]", 0, 2), ("x[0]", "y[0]", 0, 3), ("x[1]", "y3[0]", 0, 1)]
    assert [(units.nodes[unit]["activation"], units.nodes[unit]["bias"]) for unit in ("y[0]", "y2[0]")] == [
        ("relu", 0),
        ("linear", 5),
    ]


@pytest.mark.parametrize("seed", range(10))
def test_only_edges_that_close_cycles_are_delayed(seed):
    graph = nx.gnm_random_graph(15, 30, seed, directed=True)
    graph.add_edges_from([("in", 0), (3, 3)])
    units = netdsl.from_networkx(graph, ["in"], [14], delay="cycles").unit_graph()
    now = nx.DiGraph((a, b) for a, b, delay in units.edges(data="delay") if not delay)
    now.add_nodes_from(units)
    assert nx.is_directed_acyclic_graph(now) and units.number_of_edges() == 32
    assert all(nx.has_path(now, b, a) for a, b, delay in units.edges(data="delay") if delay)


@pytest.mark.parametrize(
    ("links", "outputs", "cause"),
    [
        ([("a", "b"), ("b", "c"), ("c", "b")], ["c"], "b -> c -> b"),
        ([("a", "b"), ("b", "a")], ["b"], "leads into an input"),
        ([("a", "b")], ["z"], "no node `z`"),
        ([("a", "b")], ["a"], "listed twice"),
        ([("a", "b", {"weight": "heavy"})], ["b"], "not a finite number"),
        ([("a", "b", {"weight": float("nan")})], ["b"], "not a finite number"),
        ([("a", "b", {"delay": 0.5})], ["b"], "not a number of steps"),
    ],
)
def test_a_graph_that_is_no_network_is_refused(links, outputs, cause):
    with pytest.raises(netdsl.SpecError, match=cause):
        netdsl.from_networkx(nx.DiGraph(links), ["a"], outputs)
