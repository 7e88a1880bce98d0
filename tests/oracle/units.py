"""What a networkx graph of units computes, worked out a unit at a time in plain Python.

It imports nothing of netdsl, and needs no order of the units: a value is computed when it is first asked for.
"""

import math
from functools import cache

ACTIVATIONS = {
    "linear": lambda net: net,
    "relu": lambda net: max(0.0, net),
    "sigmoid": lambda net: (1 + math.tanh(net / 2)) / 2,
    "tanh": math.tanh,
    "sin(net)": math.sin,
    "net / (1 + abs(net))": lambda net: net / (1 + abs(net)),
}


def units(graph, role):
    return [unit for unit, stated in graph.nodes(data="role") if stated == role]


def outputs(graph, sequence):
    """The output units' values at each step of a sequence of input vectors."""
    inputs = units(graph, "input")

    @cache
    def value(unit, step):
        stated = graph.nodes[unit]
        if stated.get("off"):
            return 0.0
        if step < 0:
            return stated.get("start", 0.0)
        if unit in inputs:
            return sequence[step][inputs.index(unit)]
        net = stated.get("bias", 0.0)
        for source, _, edge in graph.in_edges(unit, data=True):
            net += edge["weight"] * value(source, step - edge.get("delay", 0))
        return ACTIVATIONS[stated["activation"]](net)

    return [[value(unit, step) for unit in units(graph, "output")] for step in range(len(sequence))]
