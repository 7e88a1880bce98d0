"""A network as networkx graphs: of layers, and of units."""

from __future__ import annotations

import math
from itertools import product
from typing import Any

import networkx as nx
import numpy as np

from netdsl.errors import SpecError
from netdsl.graph.declarations import Declaration
from netdsl.graph.initial import initial_values
from netdsl.graph.resolve import Resolver
from netdsl.graph.topology import Topology
from netdsl.graph.units import read_pairs, weighted_pairs
from netdsl.graph.wiring import Layer, Read, Wiring
from netdsl.syntax import Call
from netdsl.syntax.tree import Node
from netdsl.syntax.writer import write_value

MAX_EDGES = 5_000_000


def layer_graph(topology: Topology) -> nx.MultiDiGraph:
    """Formulas and patterns are text, as in a spec. A formula layer's reads are edges whose pattern is `formula`."""
    resolver = Resolver(topology, topology.seed)
    graph = nx.MultiDiGraph(name=topology.name)
    for name, layer in topology.layers.items():
        shape = resolver.shapes[name]
        computed = {"formula": write_value(layer.formula)} if layer.formula else {}
        if layer.role != "input" and not layer.formula and not layer.derivative:
            computed = {"activation": write_value(resolver.activation(name))}
        size = None if None in shape else math.prod(filter(None, shape))
        graph.add_node(name, role=layer.role, shape=shape, size=size, **_attributes(layer) | computed)
    for link in topology.links:
        ends = {"source": str(link.source), "target": str(link.target), "symmetric": link.symmetric}
        graph.add_edges_from(
            [(link.source.layer, link.target.layer, {"pattern": "full", "delay": 0} | ends | _attributes(link))]
        )
    for resolved in resolver.partial.layers.values():
        for read in resolver.partial.reads(resolved):
            graph.add_edge(read.units.layer, resolved.name, pattern="formula", **_timing(read))
    return graph


def _timing(read: Read) -> dict[str, Any]:
    return {"delay": read.delay} | ({"reversed": True} if read.is_reversed else {})


def _attributes(declared: Declaration) -> dict[str, Any]:
    return {
        name: write_value(value) if isinstance(value, Node | Call) else value
        for name, value in declared.options.items()
    }


def unit_graph(wiring: Wiring, seed: int) -> nx.MultiDiGraph:
    size = sum(link.connections for link in wiring.links) + sum(
        _size(wiring, layer) for layer in wiring.layers.values()
    )
    if size > MAX_EDGES:
        message = f"`{wiring.name}` has {size:,} units and connections, and a unit graph holds {MAX_EDGES:,}"
        raise SpecError(message, help="use `graph`, which has a node for each layer")
    values = {tensor: initial_values(tensor, seed) for tensor in wiring.tensors}
    graph = nx.MultiDiGraph(name=wiring.name)
    names = {}
    for name, layer in wiring.layers.items():
        names[name] = [f"{name}[{', '.join(map(str, index))}]" for index in product(*map(range, layer.shape))]
        common: dict[str, Any] = {"layer": name, "role": layer.role}
        if layer.integration:
            common |= {"derivative": str(layer.formula), "integrate": str(layer.integration)}
        elif layer.formula:
            common["activation" if layer.activation else "formula"] = str(layer.formula)
        graph.add_nodes_from(names[name], **common)
        nx.set_node_attributes(graph, dict(zip(names[name], layer.names or (), strict=False)), "name")
        own = {"bias": values[layer.bias] if layer.bias else 0.0} if layer.activation else {}
        own |= {option: value for option, value in (("start", layer.start), ("off", layer.off)) if np.any(value)}
        for option, value in own.items():
            nx.set_node_attributes(
                graph, dict(zip(names[name], np.broadcast_to(value, layer.shape).ravel().tolist(), strict=True)), option
            )

    def connect(source: str, target: str, a: Any, b: Any, attributes: Any) -> None:
        ends = zip(a.tolist(), b.tolist(), attributes, strict=False)
        graph.add_edges_from((names[source][i], names[target][j], data) for i, j, data in ends)

    for link in wiring.links:
        a, b, delays, weights = weighted_pairs(link, values[link.tensor] if link.tensor else None)
        marks: dict[str, Any] = {mark: True for mark in ("distance", "diffusive") if getattr(link, mark)}
        if (reduce := link.index_map.reduce) != "sum":
            marks["pool"] = reduce
            weights = weights / (link.index_map.field_size if reduce == "mean" else 1)
        data = ({"weight": w, "delay": d, **marks} for w, d in zip(weights.tolist(), delays.tolist(), strict=True))
        if choices := link.index_map.choices:  # such an edge has a weight for each value of its source
            data = ({"lookup": choices, "delay": d} for d in delays.tolist())
        connect(link.source.layer, link.target.layer, a, b, data)
    for layer in wiring.layers.values():
        for read in wiring.reads(layer):
            a, b = read_pairs(layer, read)
            connect(read.units.layer, layer.name, a, b, [_timing(read)] * len(a))
    return graph


def _size(wiring: Wiring, layer: Layer) -> int:
    return layer.size * (1 + sum(read.units.size if layer.traits.couples_units else 1 for read in wiring.reads(layer)))
