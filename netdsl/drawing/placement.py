"""Where each group of a unit diagram stands."""

from __future__ import annotations

from collections import defaultdict
from itertools import groupby
from statistics import fmean
from typing import Literal

from netdsl.drawing.canvas import Frame, lines_size
from netdsl.drawing.groups import RADIUS, Group, Unit
from netdsl.drawing.scene import Scene

CAPTION_GAP = 7.0


def caption_size(group: Group, frame: Frame) -> complex:
    return frame.turned(lines_size(group.caption))


class Placement:
    """Columns side by side, each centred."""

    def __init__(self, scene: Scene, least_gap: float, margin: float) -> None:
        """`margin` is the room that a unit needs on each side for its bias."""
        self.scene, self.frame, self.margin = scene, scene.frame, margin
        self.columns = [list(column) for _, column in groupby(scene.groups, lambda group: group.column)]
        for index, column in enumerate(self.columns):
            for group in column:
                group.column = index
        self.captions = {group: self._caption_place(group) for group in scene.groups if group.caption}
        for column in self.columns:
            self._stack(column)
        self._untangle()
        spans = {(wire.source.group.column, wire.target.group.column) for wire in scene.wires}
        self._swerves: dict[int, float] = defaultdict(float)  # how far out a skip may have to go, in each gap
        for first, last in map(sorted, spans):
            for gap in (first + 1, last) if last > first + 1 else ():
                passed = (column[-1].high.imag for column in self.columns[first + 1 : last])
                self._swerves[gap] = max(self._swerves[gap], *passed)
        along = 0.0
        for index, column in enumerate(self.columns):
            along += self._gap(index, least_gap) if index else 0
            for group in column:
                group.centre += along

    def _caption_place(self, group: Group) -> Literal["heading", "outside", "above"]:
        """A heading is over a whole column. Where groups share one, captions keep clear of the wires if they can."""
        column = self.columns[group.column]
        if group is column[0] and not any(other.caption for other in column[1:]):
            return "heading"
        named = any(other.layer.name in self.scene.net.unit_names for other in column)
        return "outside" if group.column in (0, len(self.columns) - 1) and not named else "above"

    def caption_box(self, group: Group) -> tuple[complex, complex]:
        """The centre and size of a caption that stands above its group."""
        size = caption_size(group, self.frame)
        return complex(group.centre.real, group.low.imag - CAPTION_GAP - size.imag / 2), size

    def extent(self, index: int) -> tuple[complex, complex]:
        """The lowest and highest corners of a column, with the captions that stand in it."""
        column = self.columns[index]
        half, first = max(group.size.real for group in column) / 2, column[0]
        along, low = first.centre.real, first.low.imag - max(self.margin, self._headroom(first))
        return complex(along - half, low), complex(along + half, column[-1].high.imag + self.margin)

    def _headroom(self, group: Group) -> float:
        return caption_size(group, self.frame).imag + CAPTION_GAP if self.captions.get(group) == "above" else 0

    def _stack(self, column: list[Group]) -> None:
        across, spare = 0.0, self.scene.pitch - 2 * RADIUS
        for index, group in enumerate(column):
            outside = self.captions.get(group) == "outside"
            room = max(group.size.imag, caption_size(group, self.frame).imag * outside)
            across += spare + max(12, self._headroom(group) + 4) if index else 0
            group.centre = 1j * (across + room / 2)
            across += room
        for group in column:
            group.centre -= 1j * across / 2

    def _untangle(self) -> None:
        """The units of an irregular graph have no order to keep, so each moves towards those that it is joined to."""
        loose = [group for group in self.scene.groups if group.part and not group.gaps]
        neighbours: dict[Unit, list[Unit]] = defaultdict(list)
        for wire in self.scene.wires if loose else ():
            neighbours[wire.source].append(wire.target)
            neighbours[wire.target].append(wire.source)
        for group in loose + loose[::-1] + loose:
            units = list(group.units.values())
            slots = sorted((unit.offset for unit in units), key=lambda offset: offset.imag)
            units.sort(key=lambda unit: fmean(other.at.imag for other in neighbours[unit] or [unit]))
            for unit, slot in zip(units, slots, strict=True):
                unit.offset = slot

    def _gap(self, index: int, least: float) -> float:
        """From the last column's middle to this one's: enough for slanting wires to miss their ends' neighbours."""
        both = self.columns[index - 1 : index + 1]
        halves = sum(max(group.size.real for group in column) / 2 for column in both)
        reach = sum(column[-1].high.imag - RADIUS for column in both)
        swerve = self._swerves[index] and self._swerves[index] + max(column[-1].high.imag for column in both)
        inside = [[group for group in column if self.captions.get(group) != "outside"] for column in both]
        captions = sum(
            max((caption_size(group, self.frame).real for group in column), default=0) / 2 for column in inside
        )
        if any(group.feature_maps for column in both for group in column):
            return max(halves + 96, captions + 16)
        return max(halves + max(least, 0.6 * reach, 0.7 * swerve), captions + 16)
