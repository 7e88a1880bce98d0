"""Comparing both engines with an oracle on random graphs of units.

The engines share a planner, so their agreement cannot show that a network was lowered wrongly. `oracle/units.py` shares
nothing with them. `python tests/unit_graphs.py FIRST LAST` runs any range of seeds; the tests run the first few dozen.

To cover a new feature, give its meaning there, and add a function to `FEATURES` that puts it into a graph.
"""

import random

import networkx as nx
import numpy as np
from engines import WIDTHS, guarded, run_seeds
from oracle import units as oracle

import netdsl


def acyclic_graph(rng):
    """Edges follow a hidden order of the units. netdsl groups units by activation, so its layers have cycles."""
    counts = {"input": rng.randint(1, 4), "hidden": rng.choice([0, 2, 5, 9, 24]), "output": rng.randint(1, 3)}
    activations = rng.sample(sorted(oracle.ACTIVATIONS), rng.randint(1, 3))
    graph = nx.MultiDiGraph()
    for role, count in counts.items():
        for number in range(count):
            computed = {} if role == "input" else {"activation": rng.choice(activations)}
            graph.add_node(f"{role}{number}", role=role, **computed)
    order = oracle.units(graph, "input") + rng.sample(computed_units(graph), len(graph) - counts["input"])
    density = rng.choice([0.15, 0.4, 1])
    for place, target in enumerate(order[counts["input"] :], counts["input"]):
        sources = [source for source in order[:place] if rng.random() < density] or [rng.choice(order[:place])]
        for source in sources:
            graph.add_edge(source, target, weight=rng.gauss(0, len(sources) ** -0.5))
    return graph


def computed_units(graph):
    return oracle.units(graph, "hidden") + oracle.units(graph, "output")


def biases(graph, rng):
    for unit in computed_units(graph):
        graph.nodes[unit]["bias"] = rng.gauss(0, 0.5)


def parallel_edges(graph, rng):
    for source, target, edge in rng.choices(list(graph.edges(data=True)), k=3):
        graph.add_edge(source, target, **edge | {"weight": rng.gauss(0, 0.5)})


def delays(graph, rng):
    for _ in range(rng.randint(1, len(graph))):
        ends = rng.choice(list(graph)), rng.choice(computed_units(graph))
        graph.add_edge(*ends, weight=rng.gauss(0, 0.3), delay=rng.choice([1, 1, 2, 3]))


def starting_states(graph, rng):
    for unit in rng.sample(list(graph), len(graph) // 2):
        graph.nodes[unit]["start"] = rng.gauss(0, 1)


def lesions(graph, rng):
    graph.nodes[rng.choice(list(graph))]["off"] = True


FEATURES = {biases: 0.8, delays: 0.6, parallel_edges: 0.3, starting_states: 0.4, lesions: 0.2}  # with their chances


def random_graph(seed):
    rng = random.Random(seed)
    graph = acyclic_graph(rng)
    for feature, chance in FEATURES.items():
        if rng.random() < chance:
            feature(graph, rng)
    return graph


def compare(seed):
    graph, rng = random_graph(seed), np.random.default_rng(seed)
    width = len(oracle.units(graph, "input"))
    sequences = [rng.normal(size=(steps, width)) for steps in rng.integers(1, 7, size=rng.choice([1, 3, 11]))]
    expected = np.vstack([oracle.outputs(graph, sequence.tolist()) for sequence in sequences])
    has_memory = any(delay for _, _, delay in graph.edges(data="delay"))
    for engine in "numpy", "native":
        model = netdsl.Model(netdsl.from_networkx(graph), precision="float64", engine=engine)
        with guarded(WIDTHS[seed % len(WIDTHS)]):
            actual = np.vstack(model.predict(sequences if has_memory else np.vstack(sequences)))
        np.testing.assert_allclose(actual, expected, rtol=1e-9, atol=1e-10, err_msg=engine)


if __name__ == "__main__":
    run_seeds(compare)
