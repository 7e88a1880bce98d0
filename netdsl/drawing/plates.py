"""Paints the layers that windows slide over, and the receptive fields that join them."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from netdsl.drawing.blocks import Block
from netdsl.drawing.canvas import Canvas
from netdsl.drawing.paths import corners, hull
from netdsl.drawing.subject import Array, Flow, Subject
from netdsl.graph.wiring import OneToOne, Pool, Units, Window

MOST_CELLS = 4096  # that are shaded one by one


def paint_plates(canvas: Canvas, block: Block, colour: str, shade: Callable[[int], str] | None) -> None:
    """`shade` gives a unit's fill, which is shown for the front plate."""
    plates, theme = block.plates, canvas.theme
    assert plates

    def at(point: complex) -> complex:
        return block.centre + canvas.frame.flow(point)

    for plate in reversed(range(plates.shown)):
        outline = [at(point) for point in corners(plates.corner(plate) + plates.face / 2, plates.face)]
        canvas.area(outline, theme.wash(colour, theme.tint * (1.9 if plate else 1)), colour, 1.0)
    if shade and plates.rows * plates.columns <= MOST_CELLS:
        for unit in range(0, block.layer.size, plates.channels):
            canvas.area([at(point) for point in corners(*plates.patch(np.array([unit])))], shade(unit))
    if plates.cell >= 3:
        corner, faint = plates.corner(), theme.wash(colour, 0.4)
        for row in range(1, plates.rows):
            start = corner + 1j * row * plates.cell
            canvas.rule(at(start), at(start + plates.face.real), faint, 0.4)
        for column in range(1, plates.columns):
            start = corner + column * plates.cell
            canvas.rule(at(start), at(start + 1j * plates.face.imag), faint, 0.4)
    canvas.area(outline, "#ffffff00", colour, 1.2)


def paint_field(canvas: Canvas, subject: Subject, flow: Flow, source: Block, target: Block) -> complex:
    """One target's field and a cone from it, or a band where everything feeds everything.

    Returns a place for the link's label.
    """
    theme, pattern = canvas.theme, flow.link.pattern if flow.link else OneToOne()
    local = isinstance(pattern, Window | Pool | OneToOne)
    colour = (theme.negative if local and flow.link else theme.link) if theme.coloured else theme.ink
    if local:
        targets = np.array([_example(flow, target)])
        sources = subject.pairs(flow, None, targets)[0]
        if not len(sources):  # all of its field is padding
            sources = _spanning(flow.source, source)[:1]
        ends = [_outline(canvas, source, sources), _outline(canvas, target, targets)]
        cone = hull(ends[0] + ends[1])
    else:
        ends = [
            _outline(canvas, block, _spanning(end, block))
            for block, end in ((source, flow.source), (target, flow.target))
        ]
        fronts = [max(point.real for point in ends[0]), min(point.real for point in ends[1])]
        cone = hull([complex(front, point.imag) for front, end in zip(fronts, ends, strict=True) for point in end])
    canvas.area(cone, colour + "20", colour + "90" if local else None, 0.6)
    for block, end in zip((source, target), ends, strict=True):
        if block.plates and local:
            canvas.area(end, colour + "40", colour, 1.5)
    near, far = source.high.real, target.low.real
    if not local:
        return complex((near + far) / 2, sum(point.imag for point in cone) / len(cone))
    lowest = sorted((max(end, key=lambda point: point.imag) for end in ends), key=lambda point: point.real)
    edge = np.interp([near + 16, far - 16], [point.real for point in lowest], [point.imag for point in lowest])
    return complex((near + far) / 2, edge.max())


def _example(flow: Flow, target: Block) -> int:
    """A unit whose field is shown: high and low by turns, so that one layer's cones keep clear of the next one's."""
    if not target.plates:
        shown = [int(unit) for unit in flow.target.indices().ravel() if unit in target.units]
        return shown[0 if target.column % 2 else -1]
    share = 0.2 if target.column % 2 else 0.8
    picks = [picks[round(share * (len(picks) - 1))] for picks in flow.target.ranges[:2]]
    rest = [picks[0] for picks in flow.target.ranges[2:]]
    return int(np.ravel_multi_index([*picks, *rest], target.layer.shape))


def _spanning(units: Units, block: Block) -> Array:
    """Enough of the units to outline them all: on a plate, which may be huge, the first and the last."""
    if not block.plates:
        return units.indices().ravel()
    return np.array(np.ravel_multi_index([[picks[0], picks[-1]] for picks in units.ranges], units.layer_shape))


def _outline(canvas: Canvas, block: Block, numbers: Array) -> list[complex]:
    if block.plates:
        return [block.centre + canvas.frame.flow(point) for point in corners(*block.plates.patch(numbers))]
    units = [unit for number, unit in block.units.items() if number in numbers] or list(block.units.values())
    return [unit.at + side * 0.9j * unit.radius for unit in units for side in (-1, 1)]
