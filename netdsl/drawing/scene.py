"""What a unit diagram shows: which units, in which groups and columns, and the wires between them."""

from __future__ import annotations

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from netdsl.drawing import groups
from netdsl.drawing.canvas import Frame, text_size
from netdsl.drawing.columns import columns
from netdsl.drawing.drawn_network import DrawnNetwork, LayerEdge, is_map, lattice_of
from netdsl.drawing.groups import PITCH, Group, Unit, shortened
from netdsl.drawing.options import Options
from netdsl.drawing.paths import Path
from netdsl.errors import Error
from netdsl.graph.patterns import Full, OneToOne
from netdsl.graph.units import unit_levels
from netdsl.graph.wiring import Layer
from netdsl.plan.schedule import phases


class TooManyLinks(Error):
    def __init__(
        self, count: int, limit: int, remedy: str = "show fewer units (--max-units) or only layers (--layers)"
    ) -> None:
        super().__init__(
            f"the diagram would have {count:,} links or more, and its limit is {limit:,}",
            help=f"{remedy}, or raise the limit (--max-links)",
        )


@dataclass(eq=False)
class Wire:
    source: Unit
    target: Unit
    edge: LayerEdge | None  # None for the copy of a unit into its past
    delays: list[int]  # the lag on the wire itself: several where the taps of a delay line share it
    positions: list[int]  # of its weights in the link's tensor
    pruned: bool = False
    factors: list[float] = field(default_factory=list)  # on those weights, which `tie_by` makes other than 1
    path: Path = field(default_factory=list)


class Scene:
    def __init__(self, net: DrawnNetwork, frame: Frame, max_units: int, max_links: int, roomy: bool) -> None:
        self.net, self.frame, self.max_units, self.max_links = net, frame, max_units, max_links
        self.pitch = PITCH + 16 * roomy
        self.layers = net.wiring.layers
        self.wires: list[Wire] = []
        self.cones: list[LayerEdge] = []  # drawn as a field on a feature map rather than wire by wire

        levels = self._levels()
        members = {
            Group(layer, part=name in levels): numbers
            for name, layer in self.layers.items()
            for numbers in levels.get(name, [range(layer.size)])
        }
        self.groups = list(members)
        self.of_layer: dict[str, list[Group]] = {name: [] for name in self.layers}
        for group in members:
            self.of_layer[group.layer.name].append(group)
        self._choose_columns(members)
        self._set_out(members)
        self._pasts: dict[str, dict[int, Group]] = defaultdict(dict)
        for edge in net.edges:
            self._wire(edge)
        self._chain_pasts()
        self.groups.sort(key=lambda group: group.column)

    def _levels(self) -> dict[str, list[Sequence[int]]]:
        """Where layers loop but their units do not, as in an irregular graph: each layer's units, level by level."""
        wiring, levels = self.net.wiring, dict[str, list[Sequence[int]]]()
        for stage in (stage for phase in phases(wiring) for stage in phase.stages if stage.by_unit):
            self._check(self.net.link_count)
            for name, level in unit_levels(wiring, stage.layers).items():
                levels[name] = [np.flatnonzero(level == each).tolist() for each in np.unique(level)]
        return {name: found for name, found in levels.items() if len(found) > 1}

    def _choose_columns(self, members: dict[Group, Sequence[int]]) -> None:
        arrows = []
        for edge in self.net.edges:
            sources, targets = self.of_layer[edge.source.layer], self.of_layer[edge.target.layer]
            delayed = min(edge.delays) > 0
            if len(sources) == len(targets) == 1:
                arrows.append((sources[0], targets[0], delayed))
                continue
            ends = [{number: group for group in side for number in members[group]} for side in (sources, targets)]
            pairs = zip(*self.net.pairs(edge)[:2], strict=True)
            arrows += [(ends[0][source], ends[1][target], delayed) for source, target in pairs]
        for group, index in columns(self.groups, arrows).items():
            group.column = index

    def _set_out(self, members: dict[Group, Sequence[int]]) -> None:
        gridded = [group for group in members if self._is_feature_map(group)]
        taps = {edge.source.layer: min(3, len(edge.delays)) for edge in self.net.edges if len(edge.delays) > 1}
        wide = (group for group, numbers in members.items() if len(numbers) > 4)
        crowd = Counter(group.column for group in wide for _ in range(taps.get(group.layer.name, 1)))
        most = max(min(4, self.max_units), self.max_units // max([1, *crowd.values()]))
        if self.max_units >= max(layer.size for layer in self.layers.values()) > Options.max_units:
            most = self.max_units  # asked for every unit
        for group, numbers in members.items():
            layer = group.layer
            if group in gridded:
                groups.feature_maps(group, max(max(other.layer.shape[:2]) for other in gridded), self.frame)
            elif self.net.is_open(layer):
                groups.column(group, [0, 1, None, layer.size - 1], self._pitch(layer))
            elif len(members) == 1 and layer.size > 2 and self.net.edges and not self.net.wiring.memory:
                shown = layer.size if layer.size <= max(36, self.max_units) else 23
                groups.ring(group, shortened(numbers, shown), self.frame, self.pitch)
            elif is_map(self.net.wiring, layer) and len(layer.shape) > 1 and not group.part:
                side = max(4, self.max_units * 2 // 3)
                shown = side if max(layer.shape) <= side else side - 2
                groups.lattice(group, shown, self.frame, lattice_of(self.net.network), self.pitch + 2)
            else:
                whole = len(numbers) <= (self.max_units if group.part else most)
                shown = len(numbers) if whole else max(3, min(most - 1, max(8, most * 2 // 3)))
                groups.column(group, shortened(numbers, shown, self._singled_out(layer)), self._pitch(layer))
                if is_map(self.net.wiring, layer):
                    groups.thread(group, self._pitch(layer))

    def _is_feature_map(self, group: Group) -> bool:
        """Whether a link with a receptive field starts or ends at the layer, or at one that its formula reads."""
        names = {group.layer.name, *(read.units.layer for read in self.net.wiring.reads(group.layer))}
        patterns = (edge.link.pattern for name in names for edge in self.net.edges_at[name] if edge.link)
        is_sliding = any(pattern.local and not isinstance(pattern, OneToOne) for pattern in patterns)
        return is_sliding and len(group.layer.shape) > 1 and not group.part

    def _pitch(self, layer: Layer) -> float:
        """Units are spread to fit their loops and, since text cannot be turned, their names when side by side."""
        names = [] if self.frame.level else self.net.unit_names.get(layer.name, [])
        inner = (edge for edge in self.net.edges_at[layer.name] if edge.source.layer == edge.target.layer)
        looped = any(edge.link is None or isinstance(edge.link.pattern, OneToOne) for edge in inner)
        return max(
            [
                self.pitch + 12 * looped + 13 * bool(layer.names and self.frame.level),
                *(text_size(line, 10).real + 8 for name in names for line in wrapped(name)),
            ]
        )

    def _singled_out(self, layer: Layer) -> list[int]:
        """A unit of each selection from the layer, so that no link vanishes into an ellipsis."""
        edges = self.net.edges_at[layer.name]
        ends = [end for edge in edges for end in (edge.source, edge.target) if end.layer == layer.name]
        firsts = [np.ravel_multi_index([picks[0] for picks in end.ranges], layer.shape) for end in ends]
        return [int(first) for first in firsts]

    def _wire(self, edge: LayerEdge) -> None:
        sources, targets = self.units(edge.source.layer), self.units(edge.target.layer)
        first, second = next(iter(sources.values())).group, next(iter(targets.values())).group
        if first.feature_maps or second.feature_maps:
            if second.column == first.column + 1 and edge.delays == (0,) and not edge.symmetric:
                self.cones.append(edge)
            else:
                ends = (group.units[sorted(group.units)[len(group.units) // 2]] for group in (first, second))
                self.wires.append(Wire(next(ends), next(ends), edge, list(edge.delays), []))
            return
        self._check(len(self.wires) + self._at_least(edge, sources, targets))
        lags = self._drawn_lags(edge, first, second)
        for lag in lags:
            self._past(first, lag, second.column - 1)
        found: dict[tuple[Unit, Unit], Wire] = {}
        for source, target, delay, position, factor, pruned in self._pairs(edge, sources, targets):
            if lags and delay and delay not in lags:
                continue
            start = self._pasts[first.layer.name][delay].units[source] if delay in lags else sources[source]
            if edge.symmetric and (targets[target], start) in found:
                continue
            wire = found.setdefault((start, targets[target]), Wire(start, targets[target], edge, [], [], pruned))
            wire.delays.append(0 if delay in lags else delay)
            wire.positions += [position] if position >= 0 else []
            wire.factors += [factor] if position >= 0 else []
        self.wires += found.values()
        self._check(len(self.wires))

    def _pairs(self, edge: LayerEdge, sources: dict[int, Unit], targets: dict[int, Unit]) -> Iterator[tuple[Any, ...]]:
        kept = np.array(sorted(sources)), np.array(sorted(targets))
        link = edge.link
        # Within a layer, a mask is what keeps the links from looping: the rest never were.
        if (
            link
            and not link.index_map.choice
            and self.net.is_pruned(edge)
            and (link.source.layer != link.target.layer or edge.symmetric or all(edge.delays))
        ):
            assert link.tensor and link.tensor.mask is not None
            cut = replace(edge, link=replace(link, tensor=replace(link.tensor, mask=~link.tensor.mask)))
            for source, target, delay, *_ in _rows(self.net.pairs(cut, *kept)):
                if sources[source] is not targets[target]:
                    yield source, target, delay, -1, 1.0, True
        for row in _rows(self.net.pairs(edge, *kept)):
            yield *row, False

    def _at_least(self, edge: LayerEdge, sources: dict[int, Unit], targets: dict[int, Unit]) -> int:
        """A dense link's wires, counted before any is made."""
        link = edge.link
        if not link or not isinstance(link.pattern, Full) or not link.tensor:
            return 0
        if link.tensor.count < math.prod(link.tensor.shape) and not link.tensor.symmetric:
            return 0
        ends = (edge.source, sources), (edge.target, targets)
        count = math.prod(len(shown) if end.size == math.prod(end.layer_shape) else 1 for end, shown in ends)
        return count // 2 if link.tensor.symmetric else count

    def _drawn_lags(self, edge: LayerEdge, first: Group, second: Group) -> list[int]:
        """The delays that are drawn through a copy of the source's past, as books draw delay lines and Elman nets.

        Others are drawn as dashed wires, which is clear only where they are few or run forwards.
        """
        lags = sorted(delay for delay in edge.delays if delay)
        if not edge.link or first.part or second.part or first.threads:
            return []
        if len(edge.delays) > 1:
            slots = shortened(lags, 4 if first.layer.size == 1 else 2)
            return [lag for lag in slots if lag is not None]
        pairs = min(edge.source.size, len(first.units)) * min(edge.target.size, len(second.units))
        few = isinstance(edge.link.pattern, OneToOne) or pairs == 1
        return [] if few or first.column < second.column else lags

    def _past(self, group: Group, lag: int, column: int) -> None:
        pasts = self._pasts[group.layer.name]
        if lag not in pasts:
            pasts[lag] = past = Group(group.layer, lag, column=column)
            past.arrange([(number, unit.offset) for number, unit in group.units.items()], group.gaps)
        for past in pasts.values():
            past.column = min(column, *(other.column for other in pasts.values()))

    def _chain_pasts(self) -> None:
        for name, pasts in self._pasts.items():
            newer = self.of_layer[name][0]
            beside = newer.column == next(iter(pasts.values())).column
            place = self.groups.index(newer) + 1 if beside else len(self.groups)
            self.groups[place:place] = [pasts[lag] for lag in sorted(pasts)]
            for lag, past in sorted(pasts.items()):
                past.after_gap = newer.lag > 0 and self._has_lag(name, range(newer.lag + 1, lag))
                copies = [(unit, past.units[number]) for number, unit in newer.units.items()]
                if newer.column == past.column and len(copies) > 1:  # one arrow, from frame to frame
                    copies = [(newer.frame(), past.frame())]
                self.wires += [Wire(*copy, None, [lag - newer.lag], []) for copy in copies if not past.after_gap]
                newer = past

    def _has_lag(self, layer: str, lags: range) -> bool:
        return any(lag in lags for edge in self.net.edges if edge.source.layer == layer for lag in edge.delays)

    def units(self, layer: str) -> dict[int, Unit]:
        return {number: unit for group in self.of_layer[layer] for number, unit in group.units.items()}

    def _check(self, count: int) -> None:
        if count > self.max_links:
            raise TooManyLinks(count, self.max_links)


def wrapped(name: str) -> list[str]:
    """A unit's name in short lines, broken after spaces, underscores and the like."""
    return re.findall(r".{1,12}$|.{1,12}[ _=:-]|.{1,12}", name)


def _rows(arrays: Sequence[NDArray[Any]]) -> Iterator[tuple[int, ...]]:
    return zip(*(array.tolist() for array in arrays), strict=True)
