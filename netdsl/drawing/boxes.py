"""Lays out a layer diagram: boxes in columns, and arrows that go straight to the next column or round the outside."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from statistics import fmean

from netdsl.drawing.paths import Path, joined, rounded

FRONT, BACK, HIGH = 1 + 0j, -1 + 0j, 1j  # a box's sides
GAP = 44.0  # between columns, at least
NARROW_GAP = 26.0  # beside a column of small things
STACK = 20.0  # between the boxes of a column
CLEAR = 18.0  # between a box and the first lane past it
LANE = 9.0
LOOP = 20.0  # how far a loop reaches


@dataclass(eq=False)
class Box:
    column: int
    size: complex
    centre: complex = 0j
    loops: list[Arrow] = field(default_factory=list)
    is_round: bool = False
    axis: float = 0.0  # across from its centre, the line that should meet the middle of the diagram
    slack: float = 0.0  # at each end, how much shorter it is than its column

    def reach(self, side: int) -> float:
        """How far out it goes, with its loops, on the low (-1) or high (1) side of the diagram's middle."""
        loops = sum(LOOP + loop.label.imag for loop in self.loops) if side > 0 else 0
        return side * self.centre.imag + self.size.imag / 2 + loops


@dataclass(eq=False)
class Port:
    """Where an arrow meets a box. Those on one side are spread along it, in the order of their keys."""

    box: Box
    side: complex
    key: tuple[float, ...]
    shift: float = 0.0
    riser: float = 0.0  # how far from the box the arrow turns to run along the column, if it does
    pin: complex | None = None  # from the box's centre, for a port whose place is fixed

    @property
    def at(self) -> complex:
        if self.pin is not None:
            return self.box.centre + self.pin
        half = complex(self.side.real * self.box.size.real, self.side.imag * self.box.size.imag) / 2
        if self.box.is_round:
            half *= math.sqrt(1 - (self.shift / abs(half)) ** 2)
        return self.box.centre + half + self.shift * (1j if self.side.real else 1)

    @property
    def clear(self) -> complex:
        """Where the arrow is level with the port, and leaves the column."""
        along = self.box.centre.real + self.side.real * (self.box.size.real / 2 + self.box.slack)
        return complex(along, self.at.imag)


@dataclass(eq=False)
class Arrow:
    source: Box
    target: Box
    label: complex  # the room that its label needs
    kind: Hashable  # arrows of a kind from one source share a lane and a label
    pins: tuple[complex | None, complex | None] = (None, None)  # as `Port.pin`, at its source and at its target
    ports: tuple[Port, Port] | None = None
    lane: float | None = None
    path: Path = field(default_factory=list)
    follows: bool = False  # another arrow on its lane carries the label

    @property
    def span(self) -> int:
        return self.target.column - self.source.column

    @property
    def across(self) -> tuple[float, float]:
        """About how far from the diagram's middle it starts and ends."""
        return (self.source.centre + (self.pins[0] or 0)).imag, (self.target.centre + (self.pins[1] or 0)).imag


class Layout:
    def __init__(self, boxes: Sequence[Box], arrows: Sequence[Arrow], spare: float = 0) -> None:
        """`spare` is extra room to leave between columns."""
        self.arrows, self.ports = arrows, list[Port]()
        self.columns = [[box for box in boxes if box.column == n] for n in range(max(box.column for box in boxes) + 1)]
        self._risers: dict[tuple[int, complex], int] = defaultdict(int)
        for arrow in arrows:
            arrow.source.loops += [arrow] * (arrow.span == 0)
        self._order()
        self.skyline = {
            side: [max(box.reach(side) for box in column) + CLEAR for column in self.columns] for side in (-1, 1)
        }
        lanes: dict[Hashable, list[Arrow]] = defaultdict(list)
        for arrow in arrows:
            if arrow.span == 1:
                start, end = arrow.across
                arrow.ports = self._port(arrow.source, FRONT, 0, end), self._port(arrow.target, BACK, 0, start)
            elif arrow.span == 0:
                depth = arrow.source.loops.index(arrow)
                arrow.ports = (
                    self._port(arrow.source, HIGH, 0, depth + 1),
                    self._port(arrow.source, HIGH, 0, -depth - 1),
                )
            else:
                lanes[arrow.source, arrow.pins[0], arrow.span > 0, arrow.kind].append(arrow)
        for shared in sorted(lanes.values(), key=lambda shared: max(abs(arrow.span) for arrow in shared)):
            self._lane(shared)
        for arrow in arrows:
            for port, pin in zip(arrow.ports or (), arrow.pins, strict=True):
                port.pin = pin
        self._spread()
        self._space(spare)
        for arrow in arrows:
            arrow.path = self._path(arrow)

    def _order(self) -> None:
        """Declared order, except where moving towards its neighbours spares a box's arrows a crossing."""
        joined: dict[Box, list[Box]] = defaultdict(list)
        ahead: dict[Box, int] = defaultdict(int)
        for arrow in self.arrows:
            ahead[arrow.source] = max(ahead[arrow.source], arrow.span)
            if arrow.span == 1:
                joined[arrow.target].append(arrow.source)
        for column in self.columns:
            # What skips ahead goes to the outside, where its lane is.
            column.sort(
                key=lambda box: (round(fmean([other.centre.imag for other in joined[box]] or [0])), ahead[box] <= 1)
            )
            across = 0.0
            for box in column:
                box.centre = 1j * (across + box.size.imag / 2)
                across = box.reach(1) + STACK
            middle = sum(box.centre + 1j * box.axis for box in (column[0], column[-1])) / 2
            for box in column:
                box.centre -= middle

    def _lane(self, shared: list[Arrow]) -> None:
        source = shared[0].source
        furthest = max(shared, key=lambda arrow: (abs(arrow.span), -arrow.target.centre.imag))
        forwards = furthest.span > 0
        side = -1 if forwards and furthest.across[0] + 0.01 * furthest.across[1] <= 0 else 1
        first, last = sorted((source.column, furthest.target.column))
        passed = range(first + 1, last) if forwards else range(first, last + 1)
        distance = max(self.skyline[side][column] for column in passed)
        ends = [(source, furthest.pins[0]), *((arrow.target, arrow.pins[1]) for arrow in shared)]
        for box in (box for box, pin in ends if pin is None):  # a pin is always reached by a riser
            if side * box.centre.imag < distance:
                distance = max(distance, box.reach(side) + CLEAR)
            else:
                distance = side * box.centre.imag
        for column in range(first, last + 1):
            self.skyline[side][column] = max(self.skyline[side][column], distance + LANE + furthest.label.imag)
        risers: dict[int, float] = {}
        start = self._lane_port(source, FRONT, side, distance, 1 if forwards else -1, {}, furthest.pins[0] is not None)
        for arrow in shared:
            crowded = sum(other.target.column == arrow.target.column for other in shared) > 1
            crowded |= arrow.pins[1] is not None
            end = self._lane_port(arrow.target, BACK, side, distance, -1 if forwards else 1, risers, crowded)
            arrow.ports, arrow.lane, arrow.follows = (start, end), side * distance, arrow is not furthest

    def _lane_port(
        self,
        box: Box,
        flank: complex,
        side: int,
        distance: float,
        way: int,
        risers: dict[int, float],
        crowded: bool = False,
    ) -> Port:
        """Straight out to the lane if nothing is in the way, and otherwise by a riser beside the column."""
        if side * box.centre.imag == distance:
            return self._port(box, flank, side, 0)
        if box is self.columns[box.column][0 if side < 0 else -1] and not crowded:
            return self._port(box, side * HIGH, way, -way * distance)
        if box.column not in risers:
            self._risers[box.column, flank] += 1
            risers[box.column] = self._riser_room(box.column, flank)
        port = self._port(box, flank, side, -side * risers[box.column])
        port.riser = risers[box.column]
        return port

    def _riser_room(self, column: int, flank: complex) -> float:
        return (count := self._risers[column, flank]) and 12 + LANE * count

    def _port(self, box: Box, side: complex, *key: float) -> Port:
        self.ports.append(Port(box, side, key))
        return self.ports[-1]

    def _spread(self) -> None:
        sides: dict[tuple[Box, complex], list[Port]] = defaultdict(list)
        for port in self.ports:
            sides[port.box, port.side].append(port)
        for (box, side), ports in sides.items():
            room = box.size.imag if side.real else box.size.real
            step = min(14.0 if side.real else 24.0, (room if box.is_round else max(0, room - 22)) / len(ports))
            for index, port in enumerate(sorted(ports, key=lambda port: port.key)):
                port.shift = step * (index - (len(ports) - 1) / 2)

    def _space(self, spare: float) -> None:
        along = 0.0
        for index, column in enumerate(self.columns):
            crossing = [arrow for arrow in self.arrows if arrow.span == 1 and arrow.target.column == index]
            rises = (abs(start - end) for start, end in (arrow.across for arrow in crossing))
            length, before = (max(box.size.real for box in each) for each in (column, self.columns[index - 1]))
            least = GAP if min(length, before) > GAP else NARROW_GAP if length else 0
            labels = (arrow.label.real + 22 for arrow in crossing if arrow.label)
            gap = spare + max([least, *labels, *(30 + 0.45 * rise for rise in rises if rise > 1)])
            along += gap + self._riser_room(index - 1, FRONT) + self._riser_room(index, BACK) + length / 2
            for box in column:
                box.centre += along
                box.slack = (length - box.size.real) / 2
            along += length / 2

    def _path(self, arrow: Arrow) -> Path:
        assert arrow.ports
        start, end = (port.at for port in arrow.ports)
        if arrow.span == 1 or all(port.side.real and not port.riser for port in arrow.ports):
            # It bends between the risers, and crosses them square.
            near = arrow.ports[0].clear + self._riser_room(arrow.source.column, FRONT)
            far = arrow.ports[1].clear - self._riser_room(arrow.target.column, BACK)
            bend = (far.real - near.real) / 2
            return joined([start], [near, near + bend, far - bend, far], [end])
        lane = arrow.lane
        if lane is None:
            inner = arrow.source.loops[: arrow.source.loops.index(arrow)]
            lane = start.imag + LOOP + sum(LOOP + loop.label.imag for loop in inner)
        level = [port.at.imag for port in arrow.ports if port.side.real and not port.riser]  # it runs straight in
        legs = [[port.at, port.clear + port.side * port.riser if port.riser else port.at] for port in arrow.ports]
        corners = [complex(leg[-1].real, level[0] if level else lane) for leg in legs]
        return rounded(list(dict.fromkeys([*legs[0], *corners, *legs[1][::-1]])))
