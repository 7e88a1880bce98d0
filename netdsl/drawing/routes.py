"""The way that each wire of a unit diagram takes: straight where that is clear, and otherwise round the outside."""

from __future__ import annotations

import cmath
from collections import Counter, defaultdict
from dataclasses import dataclass

from netdsl.drawing.groups import RADIUS, Group, Unit
from netdsl.drawing.paths import Path, bent, clearance, joined, rounded, straight, towards
from netdsl.drawing.placement import Placement
from netdsl.drawing.scene import Wire

LANE = 7.0  # between neighbouring lanes
MAX_RETURNS = 5  # weighted wires that go back round the outside; more go the way of skips
MARGIN = 14.0  # between a column and the first lane past it


@dataclass
class Trunk:
    """A stretch that several wires share, drawn once."""

    path: Path
    wires: list[Wire]


class Routes:
    def __init__(self, placement: Placement, labelled: bool) -> None:
        self.placement, self.trunks = placement, list[Trunk]()
        self.lane = 2 * LANE if labelled else LANE
        self.extents = [placement.extent(index) for index in range(len(placement.columns))]
        # How far out each column is taken up, on the low side (-1) and on the high side (1).
        self.skyline = {
            -1: [MARGIN - low.imag for low, _ in self.extents],
            1: [MARGIN + high.imag for _, high in self.extents],
        }
        self._repeats: Counter[frozenset[Unit]] = Counter()
        self._risers: Counter[tuple[int, int]] = Counter()

        by_ends: dict[tuple[Group, Group], list[Wire]] = defaultdict(list)
        for wire in placement.scene.wires:
            by_ends[wire.source.group, wire.target.group].append(wire)
        backward = [wire for wire in placement.scene.wires if wire.source.group.column > wire.target.group.column]
        crowded = sum(map(_is_weighted, backward)) > MAX_RETURNS
        skips, returns = [], []
        for (source, target), wires in by_ends.items():
            if source.column == target.column:
                self._within(wires)
            elif source.column > target.column and all(
                0 not in w.delays and not (crowded and _is_weighted(w)) for w in wires
            ):
                returns.append(wires)
            elif all(map(self._is_clear, wires)):
                for wire in wires:
                    self._direct(wire)
            else:
                skips += wires
        self._skips(skips)
        for wires in sorted(returns, key=lambda wires: wires[0].source.group.column - wires[0].target.group.column):
            self._returns(wires)

    def _is_clear(self, wire: Wire) -> bool:
        first, last = sorted((wire.source.group.column, wire.target.group.column))
        start, end = wire.source.at, wire.target.at
        for column in self.placement.columns[first + 1 : last]:
            for group in column:
                centre, size = self.placement.caption_box(group)
                things = [(unit.at, unit.radius + 5 + self.placement.margin) for unit in group.units.values()]
                things += [(group.centre + offset, RADIUS) for offset, _ in group.gaps]
                things += [(centre, size.imag / 2 + 4)] * (self.placement.captions.get(group) == "above")
                if any(clearance(point, start, end) < room for point, room in things):
                    return False
        return True

    def _direct(self, wire: Wire) -> None:
        """Straight, or bowed aside where another wire already joins the two units."""
        start, end = wire.source.at, wire.target.at
        pair = frozenset((wire.source, wire.target))
        earlier = self._repeats[pair]
        self._repeats[pair] += 1
        aside = 1j * (end - start) / abs(end - start) * (1 if end.real >= start.real else -1)
        wire.path = _arc(wire, (start + end) / 2 + aside * 30 * ((earlier + 1) // 2) * (-1) ** (earlier + 1))

    def _within(self, wires: list[Wire]) -> None:
        """Arcs beside the column: on one side going down and on the other coming back."""
        group = wires[0].source.group
        last = group.column == len(self.placement.columns) - 1
        for wire in wires:
            start, end = wire.source.at, wire.target.at
            apart = abs(end - start)
            if wire.source is wire.target:
                self._loop(wire)
            elif group.ring or wire.edge is None:
                self._direct(wire)
            else:
                outward = 1 if last or group.column else -1
                side = outward if wire.edge.symmetric or end.imag > start.imag else -outward
                pair = frozenset((wire.source, wire.target))
                depth = 22 + 0.3 * apart + 9 * (self._repeats[pair] // 2)
                self._repeats[pair] += 1
                bulge = side * depth * (end - start) / apart * (-1j if end.imag >= start.imag else 1j)
                near, far = start + bulge + 0.12 * (end - start), end + bulge - 0.12 * (end - start)
                wire.path = [_rim(wire.source, near), near, far, _rim(wire.target, far)]

    def _loop(self, wire: Wire) -> None:
        unit, group = wire.source, wire.source.group
        alone = len(group.units) == 1
        way = (
            unit.offset / abs(unit.offset)
            if group.ring
            else 1j
            if alone
            else cmath.rect(1, -0.95 if group.column else -2.2)
        )
        pair = frozenset([unit])
        reach = unit.radius + (34 if alone else 28) + 14 * self._repeats[pair]
        self._repeats[pair] += 1
        spread = cmath.rect(1, 0.45 * min(1, 2 * RADIUS / unit.radius))
        near, far = unit.at + reach * way / spread, unit.at + reach * way * spread
        wire.path = [_rim(unit, near), near, far, _rim(unit, far)]
        if alone:
            self._claim(1, range(group.column, group.column + 1), unit.at.imag + reach + MARGIN)
        elif not group.ring:
            self._claim(-1, range(group.column, group.column + 1), reach - unit.at.imag, gap=0)

    def _skips(self, wires: list[Wire]) -> None:
        """Each source has a lane past the columns in its way, from which its wires branch to their targets."""
        lanes: dict[tuple[Unit, bool, bool], list[Wire]] = defaultdict(list)
        for wire in wires:
            lanes[wire.source, wire.target.at.real > wire.source.at.real, any(wire.delays)].append(wire)

        def length(wires: list[Wire]) -> int:
            return max(abs(wire.target.group.column - wire.source.group.column) for wire in wires)

        for (source, forwards, _), shared in sorted(
            lanes.items(), key=lambda lane: (length(lane[1]), abs(lane[0][0].at.imag))
        ):
            step, first = 1 if forwards else -1, source.group.column
            leaning = source.at.imag if abs(source.at.imag) > 1 else sum(wire.target.at.imag for wire in shared)
            side = 1 if leaning > 1 else -1
            passed = range(first + step, first + step * length(shared), step)
            across = 1j * side * self._claim(side, passed)
            entry = self._edge(passed[0], -step) + across
            trunk = _swerve(source, entry, -step)
            for wire in shared:
                leaving = self._edge(wire.target.group.column - step, step) + across
                branch = _swerve(wire.target, leaving, step)[::-1]
                wire.path = joined(trunk, branch) if len(shared) == 1 else branch
            if len(shared) > 1:
                self.trunks.append(Trunk(joined(trunk, [self._edge(passed[-1], step) + across]), shared))

    def _returns(self, wires: list[Wire]) -> None:
        """Out of the source's front, back along the high side, and into the target from behind.

        Copies of a whole layer share one lane. Weighted wires have one each, nested so that they do not cross.
        """
        weighted = list(filter(_is_weighted, wires))
        copies = [wire for wire in wires if wire not in weighted]
        for shared in [copies, *([wire] for wire in sorted(weighted, key=lambda wire: -wire.source.at.imag))]:
            if not shared:
                continue
            shared.sort(key=lambda wire: wire.source.at.imag)
            first, last = shared[0].target.group.column, shared[0].source.group.column
            across = 1j * self._claim(1, range(first, last + 1), gap=2 * LANE)
            out, back = self._riser(last, 1), self._riser(first, -1)
            for wire in shared:
                start, end = wire.source.at, wire.target.at
                leaving = [start + wire.source.radius, out + 1j * start.imag]
                coming = [back + 1j * end.imag, end - wire.target.radius]
                if wire is shared[0]:
                    wire.path = rounded([*leaving, out + across, back + across, *coming])
                else:
                    self.trunks.append(Trunk(rounded([*leaving, leaving[1] + 20j])[:-3], [wire]))
                    wire.path = rounded([coming[0] + 20j, *coming])[3:]

    def _claim(self, side: int, columns: range, least: float = 0.0, gap: float | None = None) -> float:
        """The distance from the middle of the nearest free lane past these columns, which is then taken."""
        distance = max(least, *(self.skyline[side][column] for column in columns))
        for column in columns:
            self.skyline[side][column] = distance + (self.lane if gap is None else gap)
        return distance

    def _edge(self, column: int, side: int) -> float:
        return self.extents[column][side > 0].real

    def _riser(self, column: int, side: int) -> float:
        self._risers[column, side] += 1
        return self.outside(column, side)

    def outside(self, column: int, side: int) -> float:
        """How far a column reaches to one side, with the wires that run along it."""
        risers = self._risers[column, side]
        return self._edge(column, side) + side * (MARGIN + LANE * risers) * bool(risers)


def _is_weighted(wire: Wire) -> bool:
    return bool(wire.edge and wire.edge.link)


def _rim(unit: Unit, point: complex) -> complex:
    if unit.group.feature_maps:
        way, half = point - unit.at, unit.group.size / 2 + (1 + 1j)
        return unit.at + way / max(abs(way.real) / half.real, abs(way.imag) / half.imag)
    return towards(unit.at, point, unit.radius + 0.6)


def _swerve(unit: Unit, lane: complex, side: int) -> Path:
    """From a unit on that side of a lane's end into the lane, leaving at an angle that misses the unit's neighbours."""
    run, rise = abs(unit.at.real - lane.real), lane.imag - unit.at.imag
    slope = max(-1.0, min(1.0, 1.8 * rise / run))
    near = unit.at + (0.42 * run + 0.6 * (unit.radius - RADIUS)) * complex(-side, slope)
    return [_rim(unit, near), near, lane + side * 0.4 * run, lane]


def _arc(wire: Wire, corner: complex) -> Path:
    start, end = _rim(wire.source, corner), _rim(wire.target, corner)
    return bent(start, corner, end) if abs(corner - (start + end) / 2) > 1e-6 else straight(start, end)
