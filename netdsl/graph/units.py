"""Links and formulas spelt out as pairs of units."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from netdsl.formula import ARRAY_OPERATIONS, Expr, leaf
from netdsl.graph.index_map import covers, extents, places
from netdsl.graph.order import find_cycle, generations
from netdsl.graph.wiring import Edge, Layer, Link, Read, Selection, Shape, Wiring
from netdsl.syntax.writer import quote, write_name

Numbers = NDArray[Any]


def unit_name(layer: Layer, unit: int) -> str:
    """Such as `h[3]`, `map[1, 2]` or `n["AVAL"]`."""
    if layer.names:
        return f"{layer.name}[{quote(layer.names[unit])}]"
    index = np.unravel_index(unit, layer.shape) if len(layer.shape) > 1 else (unit,)
    return f"{layer.name}[{', '.join(map(str, index))}]"


def unit_pairs(
    link: Link, sources: Any = None, targets: Any = None, choice: int | None = None
) -> tuple[Numbers, Numbers, Numbers, Numbers]:
    """Each connection's source unit, target unit, delay, and flat position in the tensor (-1 without one).

    `sources` and `targets` restrict the answer to those units, before anything large is made.
    In a lookup the weight depends on the source's value, so the position is -1 unless `choice` gives that value.
    """
    a, b, delays, positions, _ = connections(link, sources, targets, choice)
    return a, b, delays, positions


def weighted_pairs(link: Link, values: Numbers | None, sources: Any = None, targets: Any = None) -> tuple[Numbers, ...]:
    """As `unit_pairs`, with each connection's weight, given the values of its tensor, in place of the position."""
    *ends, positions, factors = connections(link, sources, targets, None)
    return *ends, factors * (np.ones(len(positions)) if values is None else values.ravel()[positions])


def weight_matrix(
    link: Link,
    values: Numbers,
    delay: int | None = None,
    source: Selection | None = None,
    target: Selection | None = None,
) -> Any:
    """A link's weights as a SciPy sparse array, `[to, from]`: at one delay, or summed over all.

    It spans the link's own selections, unless it is given others from the same layers.
    """
    from scipy.sparse import csr_array

    a, b, delays, weights = weighted_pairs(link, values, *(end and end.indices().ravel() for end in (source, target)))
    kept, source, target = (
        slice(None) if delay is None else delays == delay,
        source or link.source,
        target or link.target,
    )
    places = target.places(b[kept]), source.places(a[kept])
    return csr_array((weights[kept].astype(values.dtype), places), shape=(target.size, source.size))


def connections(link: Link, sources: Any = None, targets: Any = None, choice: int | None = None) -> tuple[Numbers, ...]:
    """As `unit_pairs`, and then the constant factor on each connection's weight."""
    wanted, to = _selected(link.source, sources), _selected(link.target, targets)
    index_map = link.index_map
    counts = _counts(link, wanted, to) | ({index_map.choice: np.array(choice or 0)} if index_map.choice else {})
    a, b, position = (
        np.ravel(part)
        for part in np.broadcast_arrays(
            places(index_map.source, link.source.shape, counts),
            places(index_map.target, link.target.shape, counts),
            places(index_map.weight, index_map.weight_shape, counts),
        )
    )
    kept: Any = slice(None)
    if sources is not None or targets is not None or np.any(index_map.padding(link.source.shape)):
        kept = np.isin(a, wanted) & np.isin(b, to)
        a, b, position = a[kept], b[kept], position[kept]
    taps = 1 if index_map.delay else len(link.delays)
    tap = np.repeat(np.arange(taps), len(a))
    a, b, position = (np.tile(part, taps) for part in (link.source.numbers(a), link.target.numbers(b), position))
    delay = index_map.spelt_out(index_map.delay)[kept] if index_map.delay else np.asarray(link.delays)[tap]
    factor = np.tile(index_map.spelt_out(index_map.factor)[kept], taps) if index_map.factor else np.ones(len(a), "f4")
    if link.tensor is None or (index_map.choice and choice is None):
        return a, b, delay, np.full(len(a), -1), factor
    position = position + tap * (math.prod(link.tensor.shape) // taps)
    if link.tensor.mask is None:
        return a, b, delay, position, factor
    kept = link.tensor.mask.ravel()[position]
    return a[kept], b[kept], delay[kept], position[kept], factor[kept]


def _counts(link: Link, sources: Numbers, targets: Numbers) -> dict[Expr, Numbers]:
    """The values of the counters, as arrays that broadcast. Those that number a side visit only its wanted places."""
    groups: list[dict[Expr, Numbers]] = []
    left = link.index_map.counters
    for side, units, wanted in (
        (link.index_map.target, link.target, targets),
        (link.index_map.source, link.source, sources),
    ):
        if covers(side, units.shape) and {*side} <= {*left}:
            groups.append(dict(zip(side, np.unravel_index(wanted, extents(side)), strict=True)))
            left = [each for each in left if each not in side]
    groups += [{each: np.arange(each.value.extent)} for each in left]
    return {
        each: values.reshape(-1, *[1] * (len(groups) - 1 - axis))
        for axis, group in enumerate(groups)
        for each, values in group.items()
    }


def _selected(units: Selection, wanted: Any) -> Numbers:
    """Where in the selection the wanted units of its layer are."""
    if wanted is None:
        return np.arange(units.size)
    found = units.places(wanted)
    return found[found >= 0]


def read_pairs(layer: Layer, read: Read) -> tuple[Numbers, Numbers]:
    """The source and target units that one of a formula layer's reads joins."""
    assert layer.formula
    sources = read.units.indices()
    if not any(node.op in ARRAY_OPERATIONS and read in node.leaves() for node in layer.formula.walk()):
        return np.broadcast_to(sources, layer.shape).ravel(), np.arange(layer.size)
    from netdsl.formula.dependence import dependence  # only now, since it imports SciPy

    def shape_of_leaf(node: Expr) -> Shape:
        return node.value.units.shape if isinstance(node.value, Read) else getattr(node.value, "shape", ())

    targets, picked = dependence(layer.formula, layer.shape, leaf(read), shape_of_leaf)
    return sources.ravel()[picked], targets


class UnitGraph:
    """The dependencies among units that some edges make within one time step, as arrays of numbered nodes.

    A layer whose units depend on all of it is one node, and so is a settling group, which `leader` names by its first
    layer. A dense link is a junction between its two sides, and so costs their sum rather than their product.
    """

    def __init__(self, wiring: Wiring, edges: Sequence[Edge], leader: Mapping[str, str] = {}) -> None:  # noqa: B006
        ends = dict.fromkeys(leader.get(name, name) for edge in edges for name in (edge.source, edge.target))
        self.layers = [wiring.layers[name] for name in ends]
        self.merged = {*leader, *(layer.name for layer in self.layers if layer.traits.couples_units)}
        self.starts = np.cumsum([0, *(layer.size for layer in self.layers)])
        self.count, self.junctions = int(self.starts[-1]), 0
        first = dict(zip(ends, self.starts.tolist(), strict=False))

        def nodes(name: str, units: Numbers) -> Numbers:
            return np.ravel(first[leader.get(name, name)] + units * (name not in self.merged))

        sources, targets = [np.empty(0, int)], [np.empty(0, int)]
        for edge in edges:
            via = edge.via
            if isinstance(via, Link) and via.is_dense:
                junction = self.count + self.junctions
                self.junctions += 1
                sources += [nodes(edge.source, via.source.indices()), np.full(via.target.size, junction)]
                targets += [np.full(via.source.size, junction), nodes(edge.target, via.target.indices())]
                continue
            if isinstance(via, Link):
                a, b, delay, _ = unit_pairs(via)
                a, b = a[delay == 0], b[delay == 0]
            elif edge.target in self.merged:
                a, b = via.units.indices(), np.zeros(via.units.size, int)
            else:
                a, b = read_pairs(wiring.layers[edge.target], via)
            sources.append(nodes(edge.source, a))
            targets.append(nodes(edge.target, b))
        self.sources, self.targets = np.concatenate(sources), np.concatenate(targets)

    def cycle(self) -> list[tuple[str, str]]:
        """The layer and the written name of each unit round one cycle, or an empty list if there is none."""
        found = []
        for node in find_cycle(self.count + self.junctions, self.sources, self.targets):
            if node < self.count:
                place = int(np.searchsorted(self.starts, node, side="right")) - 1
                layer, unit = self.layers[place], node - self.starts[place]
                found.append(
                    (layer.name, write_name(layer.name) if layer.name in self.merged else unit_name(layer, unit))
                )
        return found

    def levels(self) -> dict[str, Numbers]:
        levels = np.zeros(self.count, int)
        for level, nodes in enumerate(generations(self.count, self.sources, self.targets, self.junctions)):
            levels[nodes] = level
        return {
            layer.name: np.full(layer.size, own[0]) if layer.name in self.merged else own
            for layer, own in zip(self.layers, np.split(levels, self.starts[1:-1]), strict=False)
        }


def unit_levels(wiring: Wiring, layers: Collection[str]) -> dict[str, Numbers]:
    """For each unit, the length of the longest chain of undelayed connections among these layers that ends there.

    Units of one level do not depend on one another, so this is the order for layers that form a cycle.
    """
    edges = [edge for edge in wiring.edges if 0 in edge.delays and edge.source in layers and edge.target in layers]
    return {name: np.zeros(wiring.layers[name].size, int) for name in layers} | UnitGraph(wiring, edges).levels()
