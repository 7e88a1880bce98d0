"""A network as a graph of cells, in which layers that follow one another unit by unit are the same nodes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import networkx as nx
import numpy as np

from netdsl.drawing.drawn_network import Array, DrawnNetwork
from netdsl.errors import Error, suggest
from netdsl.graph.names import picked
from netdsl.graph.units import weighted_pairs
from netdsl.graph.wiring import Layer
from netdsl.memory import require_memory

MOST_NODES = 10_000
LISTING_BYTES = 200  # for each connection and each cell, at the peak


@dataclass(frozen=True)
class CellGraph:
    """Nodes are numbers. An edge that is `mutual` runs both ways, and is listed once."""

    names: Array  # of each node
    layers: Array  # the name of the first layer that holds each node
    sources: Array
    targets: Array
    weights: Array
    mutual: Array

    def with_edges(self, kept: Array) -> CellGraph:
        return replace(
            self,
            sources=self.sources[kept],
            targets=self.targets[kept],
            weights=self.weights[kept],
            mutual=self.mutual[kept],
        )

    def with_nodes(self, kept: Array) -> CellGraph:
        """`kept` has a flag for each node."""
        edges, number = self.with_edges(kept[self.sources] & kept[self.targets]), kept.cumsum() - 1
        ends = number[edges.sources], number[edges.targets]
        return CellGraph(self.names[kept], self.layers[kept], *ends, edges.weights, edges.mutual)

    def strongest(self, most: int) -> CellGraph:
        """Every node's strongest edge comes before any node's second, so that few nodes are left with none."""
        order = np.argsort(-abs(self.weights), kind="stable")
        ends = np.stack([self.sources[order], self.targets[order]], axis=1).ravel()
        by_node, ranks = np.argsort(ends, kind="stable"), np.empty(len(ends), int)
        ranks[by_node] = np.arange(len(ends)) - np.searchsorted(ends[by_node], ends[by_node])
        return self.with_edges(order[np.argsort(ranks.reshape(-1, 2).min(axis=1), kind="stable")[:most]])

    def named(self, text: str) -> Array:
        """The nodes with these names, or that these globs match. Commas part them."""
        names = self.names.tolist()
        words = [text] if text in names else [word.strip() for word in text.split(",")]
        try:
            return np.array(picked("", names, words, None))
        except Error:
            unknown = next((word for word in words if word not in names), text)
            raise Error(f"no unit is named `{unknown}`", help=suggest(unknown.replace("*", ""), names, 3)) from None


def cell_graph(net: DrawnNetwork, whole: bool) -> CellGraph:
    """Unless it is to be `whole`, it has only the cells with most links among themselves, if any have such links."""
    groups = _groups(net)
    leaders = {layer.name: group[0].name for group in groups for layer in group}
    between = [edge for edge in net.edges if edge.target.layer in leaders]  # a penalty is no cell
    edges = [edge for edge in between if edge.link or leaders[edge.source.layer] != leaders[edge.target.layer]]
    inner = {
        name: [edge for edge in edges if leaders[edge.source.layer] == leaders[edge.target.layer] == name]
        for name in leaders.values()
    }
    richest = max(inner, key=lambda name: sum(edge.link.connections for edge in inner[name] if edge.link))
    if not whole and inner[richest]:
        groups, edges = [group for group in groups if group[0].name == richest], inner[richest]
    starts = np.cumsum([0, *(group[0].size for group in groups)])
    cells, links = int(starts[-1]), sum(edge.link.connections for edge in edges if edge.link)
    if not whole:
        require_drawable(cells)
    what = f"a graph of {cells:,} units and {links:,} links"
    require_memory(LISTING_BYTES * (cells + links), what, "draw by layers (--layers)")
    first = {layer.name: start for group, start in zip(groups, starts, strict=False) for layer in group}
    parts = [np.empty((4, 0))]
    for edge in edges:
        if edge.link:
            sources, targets, _, weights = weighted_pairs(edge.link, net.values(edge.tensor))
        else:
            sources, targets, *_ = net.pairs(edge)
            weights = np.ones(len(sources))
        sources, targets = sources + first[edge.source.layer], targets + first[edge.target.layer]
        kept = sources < targets if edge.symmetric and edge.source == edge.target else sources != targets
        parts.append(np.stack([sources, targets, weights, np.full(len(sources), edge.symmetric)])[:, kept])
    sources, targets, weights, mutual = np.concatenate(parts, axis=1)
    names = np.array([name for group in groups for name in _names(net, group)], object)
    layers = np.repeat([group[0].name for group in groups], np.diff(starts))
    return CellGraph(names, layers, sources.astype(int), targets.astype(int), weights, mutual > 0)


def require_drawable(cells: int) -> None:
    if cells > MOST_NODES:
        message = f"{cells:,} units are too many for a graph, which holds {MOST_NODES:,}"
        raise Error(message, help="draw one unit's neighbours (--around NAME), or draw by layers (--layers)")


def _groups(net: DrawnNetwork) -> list[list[Layer]]:
    """Layers that stand for the same cells: they have the same names, or one's formula reads the other unit by unit."""
    layers = {name: layer for name, layer in net.wiring.layers.items() if not layer.is_penalty}
    same = nx.empty_graph(layers)
    for edge in net.edges:
        a, b = layers.get(edge.source.layer), layers.get(edge.target.layer)
        if not (a and b and a.role != "input" and a.shape == b.shape == edge.source.shape):
            continue
        if (a.names and a.names == b.names) or (edge.read and not b.traits.couples_units):
            same.add_edge(a.name, b.name)
    order = sorted(layers, key=lambda name: "." in name)  # a block's result speaks for the layers inside it
    return [[layers[name] for name in order if name in part] for part in nx.connected_components(same)]


def _names(net: DrawnNetwork, group: Sequence[Layer]) -> Sequence[str]:
    layer = group[0]
    if own := next((each.names for each in group if each.names), None):
        return own
    return [layer.name] if layer.size == 1 else [f"{layer.name}[{net.index(layer, n)}]" for n in range(layer.size)]
