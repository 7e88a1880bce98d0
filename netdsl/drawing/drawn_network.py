"""The network to be drawn, with whatever is known of its sizes, weights and activations."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from netdsl.errors import Error
from netdsl.graph import Network
from netdsl.graph.declarations import LinkSpec
from netdsl.graph.initial import initial_values
from netdsl.graph.steps import Train
from netdsl.graph.units import connections, read_pairs
from netdsl.graph.wiring import Layer, Link, Read, Selection, Tensor, Wiring

Array = NDArray[Any]
# Sizes for a `_`. The first that fits is drawn, and whatever differs at twice that depends on the data.
STAND_INS = (12, 60, 480)
MAX_VALUES = 50_000_000  # of one tensor, that are made just to be drawn


@dataclass(frozen=True, eq=False)
class LayerEdge:
    """What a diagram draws an arrow for: a link statement, or a formula's reading of a layer."""

    source: Selection
    target: Selection
    delays: tuple[int, ...]
    link: Link | None = None
    spec: LinkSpec | None = None
    read: Read | None = None

    @property
    def symmetric(self) -> bool:
        return bool(self.link and self.link.symmetric)

    @property
    def tensor(self) -> Tensor | None:
        return self.link.tensor if self.link else None


class DrawnNetwork:
    def __init__(
        self,
        network: Network,
        seed: int,
        every_value: bool,
        unit_names: Mapping[str, list[str]],
        activations: Mapping[str, Array],
    ) -> None:
        """With `every_value`, weights that are not given are those that training would start from."""
        self.network, self.seed, self.every_value = network, seed, every_value
        self.unit_names, self.activations = unit_names, activations  # both by layer
        self.wiring, self._twin = _wirings(network, seed)
        self.edges = _edges(network, self.wiring)
        self.edges_at: dict[str, list[LayerEdge]] = {name: [] for name in self.wiring.layers}  # at either of their ends
        for edge in self.edges:
            for name in {edge.source.layer, edge.target.layer}:
                self.edges_at[name].append(edge)
        self._values: dict[Tensor, Array] = {}
        uses = Counter(edge.tensor for edge in self.edges if edge.tensor)
        self.tied = [tensor for tensor, times in uses.items() if times > 1]

    # ---- Sizes

    def is_open(self, layer: Layer) -> bool:
        return layer.shape != self._twin.layers[layer.name].shape

    def shape(self, layer: Layer) -> str:
        sizes = zip(layer.shape, self._twin.layers[layer.name].shape, strict=True)
        return " × ".join(f"{size:,}" if size == other else "?" for size, other in sizes)

    def size_words(self, layer: Layer) -> str:
        """Such as `784 inputs` or `5 × 5 visible`."""
        if layer.is_penalty:
            return "added to the loss"
        role = layer.role + "s" * (layer.role in ("input", "output") and layer.size > 1)
        return role if self.shape(layer) in ("1", "?") else f"{self.shape(layer)} {role}"

    def index(self, layer: Layer, unit: int) -> str:
        if layer.size == 1 or (self.is_open(layer) and (unit > 1 or len(layer.shape) > 1)):
            return ""
        return ",".join(map(str, np.unravel_index(unit, layer.shape)))

    def parameters(self, layer: Layer) -> int | None:
        """The trainable values that lead into the layer, with tied ones counted where they are first used."""
        first, second = self._parameters
        return first[layer.name] if first[layer.name] == second[layer.name] else None

    @cached_property
    def _parameters(self) -> list[Counter[str]]:
        counts = []
        for wiring in self.wiring, self._twin:
            owners: dict[Any, str] = {link.tensor: link.target.layer for link in wiring.links if not link.tied}
            for layer in wiring.layers.values():
                for part in [layer.bias, *(layer.formula.leaves() if layer.formula else ())]:
                    owners.setdefault(part, layer.name)
            counts.append(Counter[str]())
            for tensor in wiring.tensors:
                counts[-1][owners[tensor]] += 0 if tensor.frozen else tensor.count
        return counts

    @cached_property
    def link_count(self) -> int:
        """About how many unit-to-unit links there are, found without listing them."""
        return sum(edge.link.connections if edge.link else edge.target.size for edge in self.edges)

    def pairs(self, edge: LayerEdge, sources: Array | None = None, targets: Array | None = None) -> tuple[Array, ...]:
        """As `connections`, for a formula's read too."""
        if edge.link:
            if edge.spec and edge.tensor and (edge.spec.pattern.name == "random" or edge.tensor.symmetric):
                _check_size(edge.tensor.key, math.prod(edge.tensor.shape))  # its mask is about to be made
            return connections(edge.link, sources, targets)
        assert edge.read
        layer = self.wiring.layers[edge.target.layer]
        mixing = layer.traits.couples_units
        _check_size(layer.name, layer.size * (edge.source.size if mixing else 1))
        ends = read_pairs(layer, edge.read)
        kept = np.ones(len(ends[0]), bool)
        for end, wanted in zip(ends, (sources, targets), strict=True):
            kept &= wanted is None or np.isin(end, wanted)
        return ends[0][kept], ends[1][kept], *(np.full(kept.sum(), each) for each in (edge.read.delay, -1, 1.0))

    # ---- Kinds

    def is_pruned(self, edge: LayerEdge) -> bool:
        """A mask over given weights marks links that were cut; over drawn ones, links that never were.

        Where hardly any are left, the cut ones would hide them.
        """
        masked = bool(edge.spec and "mask" in edge.spec.options and edge.tensor and edge.tensor.given is not None)
        return masked and edge.tensor is not None and 10 * edge.tensor.count >= math.prod(edge.tensor.shape)

    # ---- Values

    @property
    def has_weights(self) -> bool:
        return any(edge.tensor and edge.tensor.given is not None for edge in self.edges)

    def values(self, tensor: Tensor | None) -> Array | None:
        if tensor is None or (tensor.given is None and not self.every_value):
            return None
        if tensor.given is not None:
            return np.broadcast_to(tensor.given, tensor.shape)
        if tensor not in self._values:
            _check_size(tensor.key, math.prod(tensor.shape))
            self._values[tensor] = initial_values(tensor, self.seed)
        return self._values[tensor]

    def weights(self, edge: LayerEdge | None, positions: Sequence[int], factors: Sequence[float]) -> list[float]:
        values = self.values(edge.tensor) if edge else None
        return [] if values is None else (values.flat[list(positions)] * np.array(factors)).tolist()

    def bias(self, layer: Layer, unit: int) -> float | None:
        values = self.values(layer.bias)
        return None if values is None else float(np.broadcast_to(values, layer.shape).flat[unit])

    def activation(self, layer: Layer, unit: int) -> float | None:
        return float(self.activations[layer.name][unit]) if layer.name in self.activations else None


def is_map(wiring: Wiring, layer: Layer) -> bool:
    """Whether its units have neighbours: they compete on a grid, or learn by how near the winner they are."""
    rules = (link.tensor.rule for link in wiring.incoming(layer.name) if link.tensor)
    competing = layer.traits.contest and len(layer.shape) > 1
    return competing or any(rule and "near" in rule.names() for rule in rules)


def lattice_of(network: Network) -> str:
    stated = [step.options.get("lattice") for step in network.steps if isinstance(step, Train)]
    return str(next(filter(None, reversed(stated)), "block"))


def _wirings(network: Network, seed: int) -> tuple[Wiring, Wiring]:
    if not network.unsized:
        return (network.wire(seed),) * 2
    network.check()
    known = {name: math.prod(filter(None, network.shapes[name])) for name in network.unsized}
    for n in STAND_INS:
        with suppress(Error):
            small, large = ({name: times * n * size for name, size in known.items()} for times in (1, 2))
            return network.sized(small, {}).wire(seed), network.sized(large, {}).wire(seed)
    return (network.wire(seed),) * 2  # the rest of the spec fits only the true size, so this says that it is not known


def _edges(network: Network, wiring: Wiring) -> list[LayerEdge]:
    found, links = [], iter(wiring.links)
    for spec, link in zip(network.links, links, strict=False):
        found.append(LayerEdge(link.source, link.target, link.delays, link, spec))
        if link.symmetric and link.source != link.target:
            next(links)  # the way back
    for layer in wiring.layers.values():
        whole = Selection.whole(layer.name, layer.shape)
        found += [LayerEdge(read.units, whole, (read.delay,), read=read) for read in wiring.reads(layer)]
    return found


def _check_size(name: str, size: int) -> None:
    if size > MAX_VALUES:
        raise Error(f"`{name}` has {size:,} links, too many to list for a unit view", help="draw by layers (--layers)")
