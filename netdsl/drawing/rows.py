"""Wraps a long, thin layer diagram into rows, as text is wrapped, so that it fits a page or a slide."""

from __future__ import annotations

import math
from bisect import bisect
from itertools import pairwise

from netdsl.drawing.boxes import Arrow, Box
from netdsl.drawing.clusters import Leg, NestedLayout, Pin, Placed
from netdsl.drawing.layer_graph import Cluster, Node
from netdsl.drawing.paths import rounded

LONGEST = 1000.0  # points; a longer diagram would shrink too far on a slide
SLIDE = 16 / 9
GAP = 16.0  # between rows


def rows_of(whole: Placed) -> list[list[Node | Cluster]]:
    """The members of each row. A row can end only where one node's values are all that goes on."""
    size = whole.high - whole.low
    count = round(math.sqrt(size.real / (size.imag + GAP) / SLIDE))
    count = min(count, math.ceil(1.5 * size.real / LONGEST)) if size.real > LONGEST else 1
    ends = {box.column: box.centre.real + box.size.real / 2 - whole.low.real for box in whole.boxes.values()}
    crossing: dict[int, set[tuple[Node, int]]] = {column: set() for column in ends}
    for leg, arrow in whole.arrows.items():
        for column in range(*sorted((arrow.source.column, arrow.target.column))):
            crossing[column].add((leg.source, arrow.source.column))
    clear = [column for column, sources in crossing.items() if [at for _, at in sources] == [column]]
    wanted = [size.real * row / count for row in range(1, count)] if clear else []
    cuts = sorted({min(clear, key=lambda column: abs(ends[column] - along)) + 1 for along in wanted})
    rows: list[list[Node | Cluster]] = [[] for _ in range(len(cuts) + 1)]
    for member, box in whole.boxes.items():
        rows[bisect(cuts, box.column)] += [] if isinstance(member, Pin) else [member]
    return rows


def stacked(layout: NestedLayout, root: Cluster) -> Placed:
    """The root's members are rows. Each starts under the one before, and an arrow runs back between them."""
    inner = {row: layout.place(row) for row in root.members if isinstance(row, Cluster)}
    whole, top = Placed({}, {}, 0j, 0j, inner), 0.0
    for row, placed in inner.items():
        size = placed.high - placed.low
        whole.boxes[row] = Box(0, size, 1j * top + size / 2)
        top += size.imag + GAP
    for above, below in pairwise(inner):
        source = next(leg.source for leg in layout.legs[root] if leg.start is above)
        start, end = (
            whole.boxes[row].centre + inner[row].boxes[Pin(source, row is below)].centre - inner[row].middle
            for row in (above, below)
        )
        lane = whole.boxes[above].centre.imag + (whole.boxes[above].size.imag + GAP) / 2
        turns = [start + GAP, complex(start.real + GAP, lane), complex(end.real - GAP, lane), end - GAP]
        arrow = Arrow(whole.boxes[above], whole.boxes[below], 0j, None, path=rounded([start, *turns, end]))
        whole.arrows[Leg(above, below, source, None)] = arrow
    return whole
