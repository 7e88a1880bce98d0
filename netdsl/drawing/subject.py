"""The network to be drawn, with whatever is known of its sizes, weights and activations."""

from __future__ import annotations

import math
import warnings
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from netdsl import data
from netdsl.errors import Error, warn
from netdsl.formula import ACROSS, REDUCTIONS
from netdsl.graph import initial_values, read_pairs, unit_pairs
from netdsl.graph.declarations import LinkSpec
from netdsl.graph.shapes import connections
from netdsl.graph.steps import Data, Train
from netdsl.graph.wiring import Layer, Link, Read, Tensor, Units, Wiring

if TYPE_CHECKING:
    from netdsl.graph import Network

Array = NDArray[Any]
# Sizes for a `_`. The first that fits is drawn, and whatever differs at twice that depends on the data.
STAND_INS = (12, 60, 480)
MOST_VALUES = 50_000_000  # of one tensor, that are made just to be drawn


@dataclass(frozen=True, eq=False)
class Flow:
    """What a diagram draws an arrow for: a link statement, or a formula's reading of a layer."""

    source: Units
    target: Units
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


class Subject:
    def __init__(self, network: Network, seed: int | None, every_value: bool) -> None:
        """With `every_value`, weights that are not given are those that training would start from."""
        self.seed, self.every_value = network.seed if seed is None else seed, every_value
        self.network = _sized_by_data(network, self.seed)
        self.wiring, self._twin = _wirings(self.network, self.seed)
        self.flows = _flows(self.network, self.wiring)
        self.unit_names = unit_names(self.network)
        self.activations: dict[str, Array] = {}
        self._values: dict[Tensor, Array] = {}
        uses = Counter(flow.tensor for flow in self.flows if flow.tensor)
        self.tied = [tensor for tensor, times in uses.items() if times > 1]

    # ---- Sizes

    def is_open(self, layer: Layer) -> bool:
        return layer.shape != self._twin.layers[layer.name].shape

    def shape(self, layer: Layer) -> str:
        sizes = zip(layer.shape, self._twin.layers[layer.name].shape, strict=True)
        return " × ".join(f"{size:,}" if size == other else "?" for size, other in sizes)

    def size_words(self, layer: Layer) -> str:
        """Such as `784 inputs` or `5 × 5 visible`."""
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
        return sum(connections(flow.link) if flow.link else flow.target.size for flow in self.flows)

    def pairs(self, flow: Flow, sources: Array | None = None, targets: Array | None = None) -> tuple[Array, ...]:
        """As `unit_pairs`, for a formula's read too."""
        if flow.link:
            if flow.spec and flow.tensor and (flow.spec.pattern.name == "random" or flow.tensor.symmetric):
                _check_size(flow.tensor.key, math.prod(flow.tensor.shape))  # its mask is about to be made
            return unit_pairs(flow.link, sources, targets)
        assert flow.read
        layer = self.wiring.layers[flow.target.layer]
        mixing = layer.formula and any(node.op in ACROSS + REDUCTIONS for node in layer.formula.walk())
        _check_size(layer.name, layer.size * (flow.source.size if mixing else 1))
        ends = read_pairs(layer, flow.read)
        kept = np.ones(len(ends[0]), bool)
        for end, wanted in zip(ends, (sources, targets), strict=True):
            kept &= wanted is None or np.isin(end, wanted)
        return ends[0][kept], ends[1][kept], np.full(kept.sum(), flow.read.delay), np.full(kept.sum(), -1)

    # ---- Kinds

    def is_pruned(self, flow: Flow) -> bool:
        """A mask over given weights marks links that were cut; over drawn ones, links that never were.

        Where hardly any are left, the cut ones would hide them.
        """
        masked = bool(flow.spec and "mask" in flow.spec.options and flow.tensor and flow.tensor.given is not None)
        return masked and flow.tensor is not None and 10 * flow.tensor.count >= math.prod(flow.tensor.shape)

    def is_off(self, layer: Layer, unit: int) -> bool:
        return bool(np.broadcast_to(layer.off, layer.shape).flat[unit])

    # ---- Values

    @property
    def has_weights(self) -> bool:
        return any(flow.tensor and flow.tensor.given is not None for flow in self.flows)

    def values(self, tensor: Tensor | None) -> Array | None:
        if tensor is None or (tensor.given is None and not self.every_value):
            return None
        if tensor.given is not None:
            return np.broadcast_to(tensor.given, tensor.shape)
        if tensor not in self._values:
            _check_size(tensor.key, math.prod(tensor.shape))
            self._values[tensor] = initial_values(tensor, self.seed)
        return self._values[tensor]

    def weights(self, flow: Flow | None, positions: Sequence[int]) -> list[float]:
        values = self.values(flow.tensor) if flow else None
        return [] if values is None else [float(values.flat[position]) for position in positions]

    def bias(self, layer: Layer, unit: int) -> float | None:
        values = self.values(layer.bias)
        return None if values is None else float(np.broadcast_to(values, layer.shape).flat[unit])

    def activation(self, layer: Layer, unit: int) -> float | None:
        return float(self.activations[layer.name][unit]) if layer.name in self.activations else None


def is_map(wiring: Wiring, layer: Layer) -> bool:
    """Whether its units have neighbours: they compete on a grid, or learn by how near the winner they are."""
    rules = (link.tensor.rule for link in wiring.links if link.tensor and link.target.layer == layer.name)
    competing = layer.activation in ("nearest", "winner") and len(layer.shape) > 1
    return competing or any(rule and "near" in rule.names() for rule in rules)


def lattice_of(network: Network) -> str:
    stated = [step.options.get("lattice") for step in network.steps if isinstance(step, Train)]
    return str(next(filter(None, reversed(stated)), "block"))


def unit_names(network: Network) -> dict[str, list[str]]:
    """The table columns and classes that units stand for, by layer."""
    names: dict[str, dict[int, str]] = {}
    codings = data.Encoding.of(network).columns if network.columns else []
    sole_target = sum(coding.role == "target" for coding in codings) == 1
    for coding in codings:
        # A file with no header has only numbers for names, which would say nothing beside a unit's own number.
        if coding.role in ("input", "target") and (coding.is_classes or not coding.name.isdigit()):
            if coding.is_classes:
                lead = "" if coding.role == "target" and sole_target and coding.size > 1 else f"{coding.name}="
                own = [f"{lead}{label}" for label in coding.labels[-coding.size :]]
            else:
                own = (
                    [coding.name] if coding.size == 1 else [f"{coding.name} bit {n}" for n in range(coding.size)][::-1]
                )
            names.setdefault(coding.layer, {}).update(enumerate(own, coding.unit))
    sizes = {name: math.prod(filter(None, shape)) for name, shape in network.shapes.items()}
    return {name: [found.get(unit, str(unit)) for unit in range(sizes[name])] for name, found in names.items()}


def _sized_by_data(network: Network, seed: int) -> Network:
    """The spec's own data fills in what the spec leaves open. Without it, open sizes are drawn as open."""
    step = next((step for step in network.steps if isinstance(step, Data) and step.path != "-"), None)
    if step is None or network.folder is None or not (network.unsized or network.unsettled):
        return network
    try:
        with warnings.catch_warnings(action="ignore"):  # remarks on the data belong to training
            return data.prepare(network, step, seed=seed).network
    except Error as fault:
        warn(f"drawn without its data: {fault.message}")
        return network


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


def _flows(network: Network, wiring: Wiring) -> list[Flow]:
    found, links = [], iter(wiring.links)
    for spec, link in zip(network.links, links, strict=False):
        found.append(Flow(link.source, link.target, link.delays, link, spec))
        if link.symmetric and link.source != link.target:
            next(links)  # the way back
    for layer in wiring.layers.values():
        whole = Units.whole(layer.name, layer.shape)
        found += [Flow(read.units, whole, (read.delay,), read=read) for read in wiring.reads(layer)]
    return found


def _check_size(name: str, size: int) -> None:
    if size > MOST_VALUES:
        raise Error(f"`{name}` has {size:,} links, too many to list for a unit view", help="draw by layers (--layers)")
