"""Paints the layers that windows slide over, and the receptive fields that join them."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from netdsl.drawing.canvas import Canvas
from netdsl.drawing.drawn_network import Array, DrawnNetwork, LayerEdge
from netdsl.drawing.groups import Group
from netdsl.drawing.paths import corners, hull
from netdsl.graph.wiring import Selection

MAX_CELLS = 4096  # that are shaded one by one


def paint_feature_maps(canvas: Canvas, group: Group, colour: str, shade: Callable[[int], str] | None) -> None:
    """`shade` gives a unit's fill, which is shown for the first channel."""
    maps, theme = group.feature_maps, canvas.theme
    assert maps

    def at(point: complex) -> complex:
        return group.centre + canvas.frame.flow(point)

    for channel in reversed(range(maps.shown)):
        outline = [at(point) for point in corners(maps.corner(channel) + maps.face / 2, maps.face)]
        canvas.area(outline, theme.wash(colour, theme.tint * (1.9 if channel else 1)), colour, 1.0)
    if shade and maps.rows * maps.columns <= MAX_CELLS:
        for unit in range(0, group.layer.size, maps.channels):
            canvas.area([at(point) for point in corners(*maps.patch(np.array([unit])))], shade(unit))
    if maps.cell >= 3:
        corner, faint = maps.corner(), theme.wash(colour, 0.4)
        for row in range(1, maps.rows):
            start = corner + 1j * row * maps.cell
            canvas.rule(at(start), at(start + maps.face.real), faint, 0.4)
        for column in range(1, maps.columns):
            start = corner + column * maps.cell
            canvas.rule(at(start), at(start + 1j * maps.face.imag), faint, 0.4)
    canvas.area(outline, "#ffffff00", colour, 1.2)


def paint_field(canvas: Canvas, net: DrawnNetwork, edge: LayerEdge, source: Group, target: Group) -> complex:
    """One target's field and a cone from it, or a band where everything feeds everything.

    Returns a place for the link's label.
    """
    theme, local = canvas.theme, edge.link.pattern.local if edge.link else True
    colour = (theme.negative if local and edge.link else theme.link) if theme.coloured else theme.ink
    if local:
        targets = np.array([_example(edge, target)])
        sources = net.pairs(edge, None, targets)[0]
        if not len(sources):  # all of its field is padding
            sources = _spanning(edge.source, source)[:1]
        ends = [_outline(canvas, source, sources), _outline(canvas, target, targets)]
        cone = hull(ends[0] + ends[1])
    else:
        ends = [
            _outline(canvas, group, _spanning(end, group))
            for group, end in ((source, edge.source), (target, edge.target))
        ]
        fronts = [max(point.real for point in ends[0]), min(point.real for point in ends[1])]
        cone = hull([complex(front, point.imag) for front, end in zip(fronts, ends, strict=True) for point in end])
    canvas.area(cone, colour + "20", colour + "90" if local else None, 0.6)
    for group, end in zip((source, target), ends, strict=True):
        if group.feature_maps and local:
            canvas.area(end, colour + "40", colour, 1.5)
    near, far = source.high.real, target.low.real
    if not local:
        return complex((near + far) / 2, sum(point.imag for point in cone) / len(cone))
    lowest = sorted((max(end, key=lambda point: point.imag) for end in ends), key=lambda point: point.real)
    rim = np.interp([near + 16, far - 16], [point.real for point in lowest], [point.imag for point in lowest])
    return complex((near + far) / 2, rim.max())


def _example(edge: LayerEdge, target: Group) -> int:
    """A unit whose field is shown: high and low by turns, so that one layer's cones keep clear of the next one's."""
    if not target.feature_maps:
        shown = [int(unit) for unit in edge.target.indices().ravel() if unit in target.units]
        return shown[0 if target.column % 2 else -1]
    share = 0.2 if target.column % 2 else 0.8
    picks = [picks[round(share * (len(picks) - 1))] for picks in edge.target.ranges[:2]]
    rest = [picks[0] for picks in edge.target.ranges[2:]]
    return int(np.ravel_multi_index([*picks, *rest], target.layer.shape))


def _spanning(units: Selection, group: Group) -> Array:
    """Enough of the units to outline them all: in a feature map, which may be huge, the first and the last."""
    if not group.feature_maps:
        return units.indices().ravel()
    return np.array(np.ravel_multi_index([[picks[0], picks[-1]] for picks in units.ranges], units.layer_shape))


def _outline(canvas: Canvas, group: Group, numbers: Array) -> list[complex]:
    if group.feature_maps:
        return [group.centre + canvas.frame.flow(point) for point in corners(*group.feature_maps.patch(numbers))]
    units = [unit for number, unit in group.units.items() if number in numbers] or list(group.units.values())
    return [unit.at + side * 0.9j * unit.radius for unit in units for side in (-1, 1)]
