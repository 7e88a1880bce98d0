"""Finding cycles that have no delay and do not settle. They are judged on units, but only where layers form one."""

from __future__ import annotations

import math
from collections.abc import Iterable
from graphlib import CycleError, TopologicalSorter
from typing import Any

from netdsl.errors import Error, Span, SpecError
from netdsl.formula import ACROSS, REDUCTIONS
from netdsl.graph.shapes import connections
from netdsl.graph.wiring import Full, Link, Read, Wiring
from netdsl.syntax.writer import write_name

MAX_JUDGED = 20_000_000  # units and connections; a larger cycle of layers is taken to be a cycle of units
Edge = tuple[str, str, Link | Read, Span | None]


def cycle_faults(wiring: Wiring) -> list[Error]:
    group = {word: settle.layers[0] for settle in wiring.settles for word in settle.layers}
    edges: list[Edge] = [
        (link.source.layer, link.target.layer, link, link.span) for link in wiring.links if 0 in link.delays
    ]
    for layer in wiring.layers.values():
        edges += [(read.units.layer, layer.name, read, layer.span) for read in wiring.reads(layer) if not read.delay]
    # A settling group is one node: it runs as a whole, so nothing outside it may lie between two of its layers.
    edges = [edge for edge in edges if edge[0] not in group or group[edge[0]] != group.get(edge[1])]
    pairs = [(group.get(source, source), group.get(target, target)) for source, target, _, _ in edges]
    if not _cycle(pairs):
        return []

    import networkx as nx

    parts = list(nx.strongly_connected_components(nx.DiGraph(pairs)))
    part_of = {word: number for number, part in enumerate(parts) for word in part}
    knots: dict[int, list[Edge]] = {}
    for edge, (source, target) in zip(edges, pairs, strict=True):
        if part_of[source] == part_of[target]:
            knots.setdefault(part_of[source], []).append(edge)
    found = (_judge(wiring, knot, group) for knot in knots.values())
    return [fault for fault in found if fault]


def _cycle(pairs: Iterable[tuple[Any, Any]]) -> list[Any]:
    """The nodes round one cycle, with the first repeated at the end."""
    order: TopologicalSorter[Any] = TopologicalSorter()
    for source, target in pairs:
        order.add(target, source)
    try:
        order.prepare()
    except CycleError as found:
        return list(found.args[1])
    return []


def _judge(wiring: Wiring, knot: list[Edge], group: dict[str, str]) -> SpecError | None:
    if not all(word in wiring.layers for edge in knot for word in edge[:2]):
        return None  # a layer is wrong or unsized, and is reported for that
    if sum(_work(wiring, edge) for edge in knot) > MAX_JUDGED or all(map(_dense, knot)):
        layers = _cycle((group.get(source, source), group.get(target, target)) for source, target, _, _ in knot)
        first = layers.index(min(layers, key=list(wiring.layers).index))
        layers = layers[first:-1] + layers[: first + 1]
        path = [write_name(word) for word in layers]
    else:
        layers, path = _unit_cycle(wiring, knot, group)
    if not layers:
        return None
    steps = set(zip(layers, layers[1:], strict=False))
    closing = [edge for edge in knot if (group.get(edge[0], edge[0]), group.get(edge[1], edge[1])) in steps][-1]
    source, target = map(write_name, closing[:2])
    delayed = f"`{source}@1`" if isinstance(closing[2], Read) else f"`{source} -> {target}: delay=1`"
    on_it = set(layers)
    members = _short((write_name(word) for word in wiring.layers if group.get(word, word) in on_it), ", ")
    remedy = f"delay one of its links, as in {delayed}, or let it run until it is stable: `settle {members}`"
    return SpecError(f"this cycle has no delay: {_short(path, ' -> ')}", closing[3], remedy)


def _short(words: Iterable[str], between: str) -> str:
    listed = list(words)
    return between.join(listed if len(listed) <= 12 else [*listed[:8], "…", *listed[-2:]])


def _dense(edge: Edge) -> bool:
    """Every unit of one layer to every unit of another."""
    link = edge[2]
    sides = (link.source, link.target) if isinstance(link, Link) and _is_block(link) else ()
    return bool(sides) and all(units.size == math.prod(units.layer_shape) for units in sides)


def _work(wiring: Wiring, edge: Edge) -> int:
    source, target, link, _ = edge
    listed = connections(link) if isinstance(link, Link) and not _is_block(link) else 0
    return wiring.layers[source].size + wiring.layers[target].size + listed


def _is_block(link: Link) -> bool:
    return isinstance(link.pattern, Full) and (link.tensor is None or link.tensor.count == math.prod(link.tensor.shape))


def _unit_cycle(wiring: Wiring, knot: list[Edge], group: dict[str, str]) -> tuple[list[str], list[str]]:
    """The layers and the names of the units round a cycle, if there is one."""
    import numpy as np

    from netdsl.graph.units import read_pairs, unit_cycle, unit_name, unit_pairs

    def entangled(word: str) -> bool:
        formula = wiring.layers[word].formula
        return word in group or bool(formula and any(node.op in ACROSS + REDUCTIONS for node in formula.walk()))

    # Units that depend on their whole layer share one node. A block of links is a hub between its two sides.
    words = list(dict.fromkeys(group.get(word, word) for edge in knot for word in edge[:2]))
    starts = np.cumsum([0, *(wiring.layers[word].size for word in words)])
    first = dict(zip(words, starts.tolist(), strict=False))

    def nodes(word: str, units: Any) -> Any:
        return first[group.get(word, word)] + units * (not entangled(word))

    sources, targets = [], []
    for hub, (source, target, link, _) in enumerate(knot, starts[-1]):
        if isinstance(link, Link) and _is_block(link):
            sources += [nodes(source, link.source.indices().ravel()), np.full(link.target.size, hub)]
            targets += [np.full(link.source.size, hub), nodes(target, link.target.indices().ravel())]
            continue
        if isinstance(link, Link):
            a, b, delay, _ = unit_pairs(link)
            a, b = a[delay == 0], b[delay == 0]
        elif entangled(target):
            a = link.units.indices().ravel()
            b = np.zeros_like(a)
        else:
            a, b = read_pairs(wiring.layers[target], link)
        sources.append(nodes(source, a))
        targets.append(nodes(target, b))
    cycle = [node for node in unit_cycle(np.concatenate(sources), np.concatenate(targets)) if node < starts[-1]]
    cycle += cycle[:1]
    layers = [words[index - 1] for index in np.searchsorted(starts, cycle, side="right")]
    return layers, [
        write_name(word) if entangled(word) else unit_name(wiring.layers[word], node - first[word])
        for word, node in zip(layers, cycle, strict=True)
    ]
