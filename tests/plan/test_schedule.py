"""The order in which layers and units run, on graphs small enough to check by eye."""

import networkx as nx
import numpy as np
import pytest

import netdsl
from netdsl.graph.order import find_cycle, generations
from netdsl.graph.units import unit_levels
from netdsl.plan.schedule import phases


def wiring_of(text):
    return netdsl.parse("input x[2]\noutput y[2]\n" + text.replace(";", "\n")).wire()


def schedule(text):
    """The stages, with `[…]` round a loop over time, `(…)` round a settling group and `{…}` round a loop over units."""

    def written(stage):
        names = " ".join(stage.layers)
        return f"({names})" if stage.settle else f"{{{names}}}" if stage.by_unit else names

    parts = [(" ".join(map(written, phase.stages)), phase.stepwise) for phase in phases(wiring_of(text))]
    return " ".join(f"[{stages}]" if stepwise else stages for stages, stepwise in parts)


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        ("hidden b, a; x -> a -> b -> y", "x a b y"),
        ("hidden a, b; x -> {b, a}; {a, b} -> y", "x b a y"),
        ("hidden a; x -> a: delay=0..2; a -> y", "x a y"),
        ("hidden a, b; x -> a -> b -> y; a -> a: delay=1", "x [a] b y"),
        ("hidden b, a; x -> a -> b -> y; b -> a: delay=1", "x [a b] y"),
        ("hidden a; hidden c = a + c@1; x -> a; c -> y", "x a [c] y"),
        ("hidden a, b; x -> a; a <-> b; b -> y", "x [(a b)] y"),
        ("hidden a[2]; x -> a -> y; a[0] -> a[1]", "x {a} y"),
        ("hidden a[2], b; x -> a -> y; a[0] -> b -> a[1]", "x {a b} y"),
        ("hidden a[2]; x -> a -> y; a[0] -> a[1]; y -> a: delay=1", "x [{a} y]"),
    ],
)
def test_only_the_layers_on_a_cycle_share_a_loop(text, wanted):
    assert schedule(text) == wanted


def test_the_graph_has_an_edge_for_each_link_and_read_and_is_frozen():
    wiring = wiring_of("hidden c[2] = x + y@2; c -> y; c -> y: delay=[1, 3]")
    assert nx.is_frozen(wiring.graph) and wiring.graph.nodes["c"]["layer"] is wiring.layers["c"]
    wanted = [("c", "y", (0,)), ("c", "y", (1, 3)), ("x", "c", (0,)), ("y", "c", (2,))]
    assert sorted(wiring.graph.edges(data="delays")) == wanted
    assert wiring.depths == {"x": 0, "y": 2, "c": 3} and wiring.incoming("c") == []


def test_a_units_level_is_its_longest_chain():
    wiring = wiring_of("hidden a[4], s[2]; set s: softmax; x -> a -> y; a[0] -> a[1:3]; a[2] -> s[0]; s[1] -> a[3]")
    levels = unit_levels(wiring, ["a", "s"])
    assert (levels["a"].tolist(), levels["s"].tolist()) == ([0, 1, 1, 3], [2, 2])


@pytest.mark.parametrize("seed", range(30))
def test_the_order_of_numbered_nodes_agrees_with_networkx(seed):
    sources, targets = np.random.default_rng(seed).integers(0, 20, (2, 16))
    graph = nx.empty_graph(20, nx.MultiDiGraph)
    graph.add_edges_from(zip(sources.tolist(), targets.tolist(), strict=True))
    cycle = find_cycle(20, sources, targets)
    if nx.is_directed_acyclic_graph(graph):
        assert not cycle
        assert [*map(sorted, generations(20, sources, targets))] == [*map(sorted, nx.topological_generations(graph))]
    else:
        assert cycle and nx.is_path(graph, [*cycle, cycle[0]])
