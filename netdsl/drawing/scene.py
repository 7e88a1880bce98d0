"""What a unit diagram shows: which units, in which blocks and columns, and the wires between them."""

from __future__ import annotations

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from netdsl.drawing import blocks
from netdsl.drawing.blocks import PITCH, Block, Unit, shortened
from netdsl.drawing.canvas import Frame, text_size
from netdsl.drawing.columns import columns
from netdsl.drawing.options import Options
from netdsl.drawing.paths import Path
from netdsl.drawing.subject import Flow, Subject, is_map, lattice_of
from netdsl.errors import Error
from netdsl.graph.wiring import Full, Layer, OneToOne, Pool, Window


class TooManyLinks(Error):
    def __init__(self, count: int, limit: int) -> None:
        super().__init__(
            f"the diagram would have {count:,} links or more, and its limit is {limit:,}",
            help="show fewer units (--max-units) or only layers (--layers), or raise the limit (--max-links)",
        )


@dataclass(eq=False)
class Wire:
    source: Unit
    target: Unit
    flow: Flow | None  # None for the copy of a unit into its past
    delays: list[int]  # the lag on the wire itself: several where the taps of a delay line share it
    positions: list[int]  # of its weights in the link's tensor
    pruned: bool = False
    path: Path = field(default_factory=list)


class Scene:
    def __init__(self, subject: Subject, frame: Frame, max_units: int, max_links: int, roomy: bool) -> None:
        self.subject, self.frame, self.max_units, self.max_links = subject, frame, max_units, max_links
        self.pitch = PITCH + 16 * roomy
        self.layers = subject.wiring.layers
        self.wires: list[Wire] = []
        self.cones: list[Flow] = []  # drawn as a field on a plate rather than wire by wire

        levels = self._levels()
        members = {
            Block(layer, part=name in levels): numbers
            for name, layer in self.layers.items()
            for numbers in levels.get(name, [range(layer.size)])
        }
        self.blocks = list(members)
        self.of_layer = {name: [block for block in members if block.layer.name == name] for name in self.layers}
        self._choose_columns(members)
        self._set_out(members)
        self._pasts: dict[str, dict[int, Block]] = defaultdict(dict)
        for flow in subject.flows:
            self._wire(flow)
        self._chain_pasts()
        self.blocks.sort(key=lambda block: block.column)

    def _levels(self) -> dict[str, list[Sequence[int]]]:
        """Where layers loop but their units do not, as in an irregular graph: each layer's units, level by level."""
        settling = {name for settle in self.subject.wiring.settles for name in settle.layers}
        instant = [flow for flow in self.subject.flows if 0 in flow.delays and flow.target.layer not in settling]
        order = list(self.layers).index
        if all(order(flow.source.layer) < order(flow.target.layer) for flow in instant):
            return {}
        import networkx as nx

        graph = nx.DiGraph((flow.source.layer, flow.target.layer) for flow in instant)
        looping = {name for part in nx.strongly_connected_components(graph) if len(part) > 1 for name in part}
        looping |= set(nx.nodes_with_selfloops(graph))
        if not looping:
            return {}
        self._check(self.subject.link_count)
        units = nx.DiGraph()
        units.add_nodes_from((name, number) for name in looping for number in range(self.layers[name].size))
        for flow in instant:
            sources, targets, delays, _ = self.subject.pairs(flow)
            for source, target in zip(sources[delays == 0].tolist(), targets[delays == 0].tolist(), strict=True):
                units.add_edge((flow.source.layer, source), (flow.target.layer, target))
        levels: dict[str, list[Sequence[int]]] = defaultdict(list)
        for generation in nx.topological_generations(units):
            for name in looping:
                if numbers := sorted(number for layer, number in generation if layer == name):
                    levels[name].append(numbers)
        return {name: found for name, found in levels.items() if len(found) > 1}

    def _choose_columns(self, members: dict[Block, Sequence[int]]) -> None:
        arrows = []
        for flow in self.subject.flows:
            sources, targets = self.of_layer[flow.source.layer], self.of_layer[flow.target.layer]
            delayed = min(flow.delays) > 0
            if len(sources) == len(targets) == 1:
                arrows.append((sources[0], targets[0], delayed))
                continue
            ends = [{number: block for block in side for number in members[block]} for side in (sources, targets)]
            pairs = zip(*self.subject.pairs(flow)[:2], strict=True)
            arrows += [(ends[0][source], ends[1][target], delayed) for source, target in pairs]
        for block, index in columns(self.blocks, arrows).items():
            block.column = index

    def _set_out(self, members: dict[Block, Sequence[int]]) -> None:
        gridded = [block for block in members if self._is_plate(block)]
        taps = {flow.source.layer: min(3, len(flow.delays)) for flow in self.subject.flows if len(flow.delays) > 1}
        wide = (block for block, numbers in members.items() if len(numbers) > 4)
        crowd = Counter(block.column for block in wide for _ in range(taps.get(block.layer.name, 1)))
        most = max(min(4, self.max_units), self.max_units // max([1, *crowd.values()]))
        if self.max_units >= max(layer.size for layer in self.layers.values()) > Options.max_units:
            most = self.max_units  # asked for every unit
        for block, numbers in members.items():
            layer = block.layer
            if block in gridded:
                blocks.plates(block, max(max(other.layer.shape[:2]) for other in gridded), self.frame)
            elif self.subject.is_open(layer):
                blocks.column(block, [0, 1, None, layer.size - 1], self._pitch(layer))
            elif len(members) == 1 and layer.size > 2 and self.subject.flows and not self.subject.wiring.memory:
                shown = layer.size if layer.size <= max(36, self.max_units) else 23
                blocks.ring(block, shortened(numbers, shown), self.frame, self.pitch)
            elif is_map(self.subject.wiring, layer) and len(layer.shape) > 1 and not block.part:
                side = max(4, self.max_units * 2 // 3)
                shown = side if max(layer.shape) <= side else side - 2
                blocks.lattice(block, shown, self.frame, lattice_of(self.subject.network), self.pitch + 2)
            else:
                whole = len(numbers) <= (self.max_units if block.part else most)
                shown = len(numbers) if whole else max(3, min(most - 1, max(8, most * 2 // 3)))
                blocks.column(block, shortened(numbers, shown, self._singled_out(layer)), self._pitch(layer))
                if is_map(self.subject.wiring, layer):
                    blocks.thread(block, self._pitch(layer))

    def _is_plate(self, block: Block) -> bool:
        """Windows and pools touch it, or it is a formula of a layer that they do."""
        sliding = (flow for flow in self.subject.flows if flow.link and isinstance(flow.link.pattern, Window | Pool))
        touched = {end.layer for flow in sliding for end in (flow.source, flow.target)}
        names = {block.layer.name, *(read.units.layer for read in self.subject.wiring.reads(block.layer))}
        return bool(names & touched) and len(block.layer.shape) > 1 and not block.part

    def _pitch(self, layer: Layer) -> float:
        """Units are spread to fit their loops and, since text cannot be turned, their names when side by side."""
        names = [] if self.frame.level else self.subject.unit_names.get(layer.name, [])
        inner = (flow for flow in self.subject.flows if flow.source.layer == flow.target.layer == layer.name)
        looped = any(flow.link is None or isinstance(flow.link.pattern, OneToOne) for flow in inner)
        return max(
            [self.pitch + 12 * looped, *(text_size(line, 10).real + 8 for name in names for line in wrapped(name))]
        )

    def _singled_out(self, layer: Layer) -> list[int]:
        """A unit of each selection from the layer, so that no link vanishes into an ellipsis."""
        ends = [end for flow in self.subject.flows for end in (flow.source, flow.target) if end.layer == layer.name]
        firsts = [np.ravel_multi_index([picks[0] for picks in end.ranges], layer.shape) for end in ends]
        return [int(first) for first in firsts]

    def _wire(self, flow: Flow) -> None:
        sources, targets = self._units(flow.source.layer), self._units(flow.target.layer)
        first, second = next(iter(sources.values())).block, next(iter(targets.values())).block
        if first.plates or second.plates:
            if second.column == first.column + 1 and flow.delays == (0,) and not flow.symmetric:
                self.cones.append(flow)
            else:
                ends = (block.units[sorted(block.units)[len(block.units) // 2]] for block in (first, second))
                self.wires.append(Wire(next(ends), next(ends), flow, list(flow.delays), []))
            return
        self._check(len(self.wires) + self._at_least(flow, sources, targets))
        lags = self._drawn_lags(flow, first, second)
        for lag in lags:
            self._past(first, lag, second.column - 1)
        found: dict[tuple[Unit, Unit], Wire] = {}
        for source, target, delay, position, pruned in self._pairs(flow, sources, targets):
            if lags and delay and delay not in lags:
                continue
            start = self._pasts[first.layer.name][delay].units[source] if delay in lags else sources[source]
            if flow.symmetric and (targets[target], start) in found:
                continue
            wire = found.setdefault((start, targets[target]), Wire(start, targets[target], flow, [], [], pruned))
            wire.delays.append(0 if delay in lags else delay)
            wire.positions += [position] if position >= 0 else []
        self.wires += found.values()
        self._check(len(self.wires))

    def _pairs(self, flow: Flow, sources: dict[int, Unit], targets: dict[int, Unit]) -> Iterator[tuple[Any, ...]]:
        kept = np.array(sorted(sources)), np.array(sorted(targets))
        link = flow.link
        # Within a layer, a mask is what keeps the links from looping: the rest never were.
        if (
            link
            and self.subject.is_pruned(flow)
            and (link.source.layer != link.target.layer or flow.symmetric or all(flow.delays))
        ):
            assert link.tensor and link.tensor.mask is not None
            cut = replace(flow, link=replace(link, tensor=replace(link.tensor, mask=~link.tensor.mask)))
            for source, target, delay, _ in _rows(self.subject.pairs(cut, *kept)):
                if sources[source] is not targets[target]:
                    yield source, target, delay, -1, True
        for row in _rows(self.subject.pairs(flow, *kept)):
            yield *row, False

    def _at_least(self, flow: Flow, sources: dict[int, Unit], targets: dict[int, Unit]) -> int:
        """A dense link's wires, counted before any is made."""
        link = flow.link
        if not link or not isinstance(link.pattern, Full) or not link.tensor:
            return 0
        if link.tensor.count < math.prod(link.tensor.shape) and not link.tensor.symmetric:
            return 0
        ends = (flow.source, sources), (flow.target, targets)
        count = math.prod(len(shown) if end.size == math.prod(end.layer_shape) else 1 for end, shown in ends)
        return count // 2 if link.tensor.symmetric else count

    def _drawn_lags(self, flow: Flow, first: Block, second: Block) -> list[int]:
        """The delays that are drawn through a copy of the source's past, as books draw delay lines and Elman nets.

        Others are drawn as dashed wires, which is clear only where they are few or run forwards.
        """
        lags = sorted(delay for delay in flow.delays if delay)
        if not flow.link or first.part or second.part or first.threads:
            return []
        if len(flow.delays) > 1:
            slots = shortened(lags, 4 if first.layer.size == 1 else 2)
            return [lag for lag in slots if lag is not None]
        pairs = min(flow.source.size, len(first.units)) * min(flow.target.size, len(second.units))
        few = isinstance(flow.link.pattern, OneToOne) or pairs == 1
        return [] if few or first.column < second.column else lags

    def _past(self, block: Block, lag: int, column: int) -> None:
        pasts = self._pasts[block.layer.name]
        if lag not in pasts:
            pasts[lag] = past = Block(block.layer, lag, column=column)
            past.arrange([(number, unit.offset) for number, unit in block.units.items()], block.gaps)
        for past in pasts.values():
            past.column = min(column, *(other.column for other in pasts.values()))

    def _chain_pasts(self) -> None:
        for name, pasts in self._pasts.items():
            newer = self.of_layer[name][0]
            beside = newer.column == next(iter(pasts.values())).column
            place = self.blocks.index(newer) + 1 if beside else len(self.blocks)
            self.blocks[place:place] = [pasts[lag] for lag in sorted(pasts)]
            for lag, past in sorted(pasts.items()):
                past.after_gap = newer.lag > 0 and self._has_lag(name, range(newer.lag + 1, lag))
                copies = [(unit, past.units[number]) for number, unit in newer.units.items()]
                if newer.column == past.column and len(copies) > 1:  # one arrow, from frame to frame
                    copies = [(newer.frame(), past.frame())]
                self.wires += [Wire(*copy, None, [lag - newer.lag], []) for copy in copies if not past.after_gap]
                newer = past

    def _has_lag(self, layer: str, lags: range) -> bool:
        return any(lag in lags for flow in self.subject.flows if flow.source.layer == layer for lag in flow.delays)

    def _units(self, layer: str) -> dict[int, Unit]:
        return {number: unit for block in self.of_layer[layer] for number, unit in block.units.items()}

    def _check(self, count: int) -> None:
        if count > self.max_links:
            raise TooManyLinks(count, self.max_links)


def wrapped(name: str) -> list[str]:
    """A unit's name in short lines, broken after spaces, underscores and the like."""
    return re.findall(r".{1,12}$|.{1,12}[ _=:-]|.{1,12}", name)


def _rows(arrays: Sequence[NDArray[Any]]) -> Iterator[tuple[int, ...]]:
    return zip(*(array.tolist() for array in arrays), strict=True)
