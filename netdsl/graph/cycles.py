"""Reporting cycles that have no delay and do not settle, and those that run both ways in time.

Layers may form a cycle as long as their units do not, so the units are examined only where the layers form one.
"""

from __future__ import annotations

import math
from collections.abc import Iterable

from netdsl.errors import Error, SpecError
from netdsl.graph.order import find_cycle
from netdsl.graph.wiring import Edge, Link, Read, Wiring
from netdsl.syntax.writer import write_name

MAX_EXAMINED = 20_000_000  # units and connections; a larger cycle of layers is taken to be a cycle of units


def cycle_faults(wiring: Wiring) -> list[Error]:
    # A settling group is one node: it runs as a whole, so nothing outside it may lie between two of its layers.
    leader = {name: settle.layers[0] for settle in wiring.settles for name in settle.layers}

    if wiring.reversals and (faults := _reversal_faults(wiring, leader)):
        return faults

    def counts(edge: Edge) -> bool:
        if (source := wiring.layers.get(edge.source)) is None or source.integration:  # a state is known from the start
            return False
        return 0 in edge.delays and (edge.source not in leader or leader[edge.source] != leader.get(edge.target))

    if not _layer_cycle(wiring, list(filter(counts, wiring.edges)), leader):
        return []

    import networkx as nx  # only now, since importing it takes longer than checking a spec

    graph = nx.subgraph_view(
        nx.relabel_nodes(wiring.graph, leader), filter_edge=lambda source, target, key: counts(wiring.edges[key])
    )
    knots = (sorted(key for *_, key in graph.subgraph(part).edges) for part in nx.strongly_connected_components(graph))
    found = (_fault(wiring, [wiring.edges[key] for key in keys], leader) for keys in sorted(filter(None, knots)))
    return [fault for fault in found if fault]


def _reversal_faults(wiring: Wiring, leader: dict[str, str]) -> list[Error]:
    """On a cycle with `reversed`, a first step would wait for a last one that waits for it, whatever the delays."""
    import networkx as nx

    graph = nx.relabel_nodes(wiring.graph, leader)
    part = {name: number for number, names in enumerate(nx.strongly_connected_components(graph)) for name in names}
    faults: dict[int, Error] = {}
    for edge in wiring.reversals:
        source, target = leader.get(edge.source, edge.source), leader.get(edge.target, edge.target)
        if part[source] == part[target]:
            path = _short(map(write_name, [*nx.shortest_path(graph, target, source), target]), " -> ")
            message = f"`{edge.target}` runs in `reverse`, and so cannot lie on a cycle: {path}"
            remedy = f"`{edge.source}` must be known at every step first, so it cannot depend on `{edge.target}`"
            faults.setdefault(part[source], SpecError(message, edge.span, remedy))
    return list(faults.values())


def _layer_cycle(wiring: Wiring, edges: list[Edge], leader: dict[str, str]) -> list[str]:
    """The layers round one cycle of these edges, starting from the one that is declared first."""
    ends = [leader.get(name, name) for edge in edges for name in (edge.source, edge.target)]
    names = list(dict.fromkeys([*wiring.layers, *ends]))
    numbers = list(map({name: number for number, name in enumerate(names)}.get, ends))
    return [names[number] for number in find_cycle(len(names), numbers[::2], numbers[1::2])]


def _fault(wiring: Wiring, edges: list[Edge], leader: dict[str, str]) -> SpecError | None:
    """The error for one strongly connected set of layers, unless its units form no cycle."""
    if not all(edge.source in wiring.layers and edge.target in wiring.layers for edge in edges):
        return None  # a layer is wrong or unsized, and is reported for that
    if sum(_work(wiring, edge) for edge in edges) > MAX_EXAMINED or all(map(_joins_whole_layers, edges)):
        cycle = [(name, write_name(name)) for name in _layer_cycle(wiring, edges, leader)]
    else:
        from netdsl.graph.units import UnitGraph

        cycle = UnitGraph(wiring, edges, leader).cycle()
    if not cycle:
        return None
    layers, path = zip(*cycle, cycle[0], strict=True)
    steps, members = set(zip(layers, layers[1:], strict=False)), set(layers)
    closing = [e for e in edges if (leader.get(e.source, e.source), leader.get(e.target, e.target)) in steps][-1]
    source, target = write_name(closing.source), write_name(closing.target)
    delayed = f"`{source}@1`" if isinstance(closing.via, Read) else f"`{source} -> {target}: delay=1`"
    settling = _short((write_name(name) for name in wiring.layers if leader.get(name, name) in members), ", ")
    remedy = f"delay one of its links, as in {delayed}, or let it run until it is stable: `settle {settling}`"
    return SpecError(f"this cycle has no delay: {_short(path, ' -> ')}", closing.span, remedy)


def _short(names: Iterable[str], between: str) -> str:
    listed = list(names)
    return between.join(listed if len(listed) <= 12 else [*listed[:8], "…", *listed[-2:]])


def _joins_whole_layers(edge: Edge) -> bool:
    """Whether the edge joins every unit of one layer to every unit of another."""
    link = edge.via
    sides = (link.source, link.target) if isinstance(link, Link) and link.is_dense else ()
    return bool(sides) and all(units.size == math.prod(units.layer_shape) for units in sides)


def _work(wiring: Wiring, edge: Edge) -> int:
    listed = edge.via.connections if isinstance(edge.via, Link) and not edge.via.is_dense else 0
    return wiring.layers[edge.source].size + wiring.layers[edge.target].size + listed
