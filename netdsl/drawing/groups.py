"""The shapes in which a layer's units are set out: a column, a lattice, a ring, or stacked feature maps."""

from __future__ import annotations

import cmath
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from netdsl.drawing.canvas import Frame, Line
from netdsl.graph.wiring import Layer
from netdsl.plan.maps import lattice_points

RADIUS = 13.0
FRAME = 5.0  # between a frame and the units in it
PITCH = 38.0  # between neighbouring units
MAX_CHANNELS = 6


@dataclass(eq=False)
class Unit:
    group: Group
    number: int
    offset: complex  # from the group's centre
    radius: float = RADIUS
    node: str = ""  # its name on the canvas

    @property
    def at(self) -> complex:
        return self.group.centre + self.offset


@dataclass(eq=False)
class Group:
    """Units that stand together: a layer, one level of a layer with inner links, or a layer's past."""

    layer: Layer
    lag: int = 0  # it shows the layer's values of this many steps ago
    part: bool = False  # the layer has other groups, so this one's units carry their own names
    units: dict[int, Unit] = field(default_factory=dict)
    gaps: list[tuple[complex, complex]] = field(default_factory=list)  # each ellipsis: its offset and direction
    threads: list[tuple[complex, complex]] = field(default_factory=list)  # between a map's neighbours
    feature_maps: FeatureMaps | None = None
    ring: bool = False
    framed: bool = False
    after_gap: bool = False  # some steps of the past are left out before this one
    size: complex = 0j
    column: int = 0
    centre: complex = 0j
    caption: list[Line] = field(default_factory=list)

    @property
    def name(self) -> str:
        return self.layer.name + f"(t−{self.lag})" * bool(self.lag)

    @property
    def low(self) -> complex:
        return self.centre - self.size / 2

    @property
    def high(self) -> complex:
        return self.centre + self.size / 2

    def frame(self) -> Unit:
        """Put a frame round the units, and give what a wire can join it by."""
        self.size += FRAME * (2 + 2j) * (not self.framed)
        self.framed = True
        return Unit(self, -1, 0j, self.size.imag / 2)

    def arrange(self, places: Sequence[tuple[int, complex]], gaps: Sequence[tuple[complex, complex]] = ()) -> complex:
        """Put the units in these places, all moved to centre the group. Returns where its centre was."""
        points = np.array([place for _, place in places] + [place for place, _ in gaps])
        low, high = complex(points.real.min(), points.imag.min()), complex(points.real.max(), points.imag.max())
        middle = (low + high) / 2
        self.units = {number: Unit(self, number, place - middle) for number, place in places}
        self.gaps = [(place - middle, direction) for place, direction in gaps]
        self.size = high - low + 2 * RADIUS * (1 + 1j)
        return middle


def shortened(numbers: Sequence[int], shown: int, needed: Sequence[int] = ()) -> list[int | None]:
    """The first few, the last and those needed, with None wherever two or more are left out."""
    tail = 2 if shown >= 8 else 1
    count = len(numbers)
    kept = {*range(min(count, shown - tail)), *range(max(0, count - tail), count)}
    kept |= {numbers.index(number) for number in needed if number in numbers}
    slots: list[int | None] = []
    last = -1
    for position in sorted(kept):
        if position - last > 1:
            slots.append(numbers[last + 1] if position - last == 2 else None)
        slots.append(numbers[position])
        last = position
    return slots


def column(group: Group, slots: Sequence[int | None], pitch: float = PITCH) -> None:
    places, gaps, across = [], [], 0.0
    for slot in slots:
        if slot is None:
            gaps.append((1j * (across - 0.15 * PITCH), 1j))
            across += pitch - 0.3 * PITCH
        else:
            places.append((slot, 1j * across))
            across += pitch
    group.arrange(places, gaps)


def ring(group: Group, slots: Sequence[int | None], frame: Frame, pitch: float = PITCH) -> None:
    """Clockwise from the top."""
    radius = max(70.0, len(slots) * pitch / math.tau)
    spokes = [cmath.rect(1, math.tau * (index / len(slots) - 0.25)) for index in range(len(slots))]
    placed = list(zip(slots, spokes, strict=True))
    group.ring = True
    group.arrange(
        [(slot, frame.flow(radius * spoke)) for slot, spoke in placed if slot is not None],
        [(frame.flow(radius * spoke), frame.flow(1j * spoke)) for slot, spoke in placed if slot is None],
    )


def lattice(group: Group, shown: int, frame: Frame, kind: str, pitch: float = PITCH) -> None:
    """Rows down the page and columns across it. Further axes make more sheets."""
    shape = (*group.layer.shape[:2], math.prod(group.layer.shape[2:]))
    axes = [shortened(range(length), most) for length, most in zip(shape, (shown, shown, 2), strict=True)]
    points = lattice_points((len(axes[0]), len(axes[1])), kind)
    sheet = 1j * pitch * (len(axes[0 if frame.level else 1]) + 0.4)
    places, gaps = [], []
    for (depth, plane), (down, row), (right, col) in product(*map(enumerate, (axes[2], axes[0], axes[1]))):
        step = complex(*points[::-1, down * len(axes[1]) + right])
        place = frame.flow(pitch * step) + depth * sheet
        if row is None or col is None or plane is None:
            gaps.append((place, frame.flow(complex(col is None, row is None)) if plane is not None else 1j))
        else:
            places.append(((row * shape[1] + col) * shape[2] + plane, place))
    group.arrange(places, [(place, direction / abs(direction)) for place, direction in gaps])
    thread(group, pitch)


def thread(group: Group, pitch: float) -> None:
    """Join a map's neighbours."""
    offsets = np.array([unit.offset for unit in group.units.values()])
    for index, offset in enumerate(offsets):
        group.threads += [(offset, other) for other in offsets[:index][abs(offsets[:index] - offset) < 1.01 * pitch]]


@dataclass(frozen=True)
class FeatureMaps:
    """A layer that windows read or feed, as upright grids of cells: one behind another for each channel.

    Points are on the page, from the group's centre.
    """

    rows: int
    columns: int
    channels: int
    cell: float

    STEP = 6 - 6j  # from one channel's grid to the next behind it

    @property
    def shown(self) -> int:
        return min(self.channels, MAX_CHANNELS)

    @property
    def face(self) -> complex:
        return self.cell * complex(self.columns, self.rows)

    def corner(self, channel: int = 0) -> complex:
        return -self.face / 2 + self.STEP * (channel - (self.shown - 1) / 2)

    def patch(self, numbers: NDArray[Any]) -> tuple[complex, complex]:
        """The centre and size of the part of the front grid that these units lie in or behind."""
        rows, columns = np.divmod(numbers // self.channels, self.columns)
        low, high = complex(columns.min(), rows.min()), complex(columns.max() + 1, rows.max() + 1)
        return self.corner() + self.cell * (low + high) / 2, self.cell * (high - low)


def feature_maps(group: Group, longest: int, frame: Frame) -> None:
    """Cells are of one size throughout a diagram, so that layers can be seen to shrink."""
    rows, columns, *channels = group.layer.shape
    group.feature_maps = made = FeatureMaps(rows, columns, math.prod(channels), min(15.0, 190 / longest))
    group.size = frame.turned(made.face + abs(made.STEP.real) * (made.shown - 1) * (1 + 1j))
    group.units = {0: Unit(group, 0, 0j, max(group.size.real, group.size.imag) / 2 + 2)}  # for links from afar
