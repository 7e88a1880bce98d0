"""The weights of a dense ring as a matrix beside it, since in the ring itself they hide one another."""

from __future__ import annotations

import math

from netdsl.drawing.canvas import Canvas, Line
from netdsl.drawing.link_styles import LinkStyles
from netdsl.drawing.paths import corners
from netdsl.drawing.scene import Scene


def paint_weight_matrix(canvas: Canvas, scene: Scene, styles: LinkStyles) -> None:
    """A Hinton diagram: a row for each target, a column for each source, and a square's area for the weight's size."""
    (ring,), theme, flow = scene.groups, canvas.theme, canvas.frame.flow
    place = {unit: index for index, unit in enumerate(ring.units.values())}
    side = ring.size.real - 30
    cell = side / len(place)
    corner = complex(canvas.bounds()[1].real + 50, canvas.frame.page(ring.centre).imag - side / 2)  # on the page

    def square(centre: complex, length: float, fill: str) -> None:
        canvas.area([flow(point) for point in corners(corner + centre, length * (1 + 1j))], fill)

    square(side * (0.5 + 0.5j), side, theme.wash(theme.link, 0.09))
    for wire in scene.wires:
        if weight := styles.weight(wire):
            length, ends = 0.9 * cell * math.sqrt(abs(weight) / styles.largest), (wire.source, wire.target)
            for source, target in [ends, ends[::-1]] if wire.edge and wire.edge.symmetric else [ends]:
                centre = cell * complex(place[source] + 0.5, place[target] + 0.5)
                square(centre, length, theme.positive if weight > 0 else theme.negative)
    for unit, index in place.items():
        text, along = scene.net.index(ring.layer, unit.number), cell * (index + 0.5)
        canvas.aligned(flow(corner - 4 + 1j * along), text, 8, theme.muted, -1)
        if index % math.ceil(22 / cell) == 0:
            canvas.lines(flow(corner + along + 1j * (side + 8)), [Line(text, 8, theme.muted)])
    canvas.lines(flow(corner + side / 2 - 12j), [Line("the same weights, as a matrix", 10, theme.muted)])
