"""Lays out a layer diagram whose clusters may nest. Each is laid out alone, and is then one box in the one around it.

An arrow crosses a cluster's frame at a pin. There is one for each node whose values go in, or come out.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from netdsl.drawing.boxes import Arrow, Box, Layout
from netdsl.drawing.columns import columns
from netdsl.drawing.layer_graph import Cluster, Connection, Node
from netdsl.drawing.paths import corners

MARGIN = 12.0  # between a frame and what it holds


class Pin(NamedTuple):
    source: Node
    is_entry: bool


class Leg(NamedTuple):
    """The stretch of a connection that lies in one cluster. Those that end at a pin serve all from their source."""

    start: Node | Cluster | Pin
    end: Node | Cluster | Pin
    source: Node
    connection: Connection | None  # on the last leg alone


@dataclass
class Placed:
    """A cluster's contents, in coordinates of its own."""

    boxes: dict[Node | Cluster | Pin, Box]
    arrows: dict[Leg, Arrow]
    low: complex
    high: complex
    inner: dict[Cluster, Placed] = field(default_factory=dict)

    @property
    def middle(self) -> complex:
        return (self.low + self.high) / 2

    def walk(self, origin: complex = 0j) -> Iterator[tuple[Placed, complex]]:
        """Itself and those inside it, each with where its origin lies in the diagram."""
        yield self, origin
        for cluster, inner in self.inner.items():
            yield from inner.walk(origin + self.boxes[cluster].centre - inner.middle)


class NestedLayout:
    def __init__(
        self,
        connections: Sequence[Connection],
        sizes: Mapping[Node | Cluster, complex],
        label: Callable[[Connection], tuple[complex, Hashable]],
    ) -> None:
        """`sizes` are those of the nodes and of the clusters' headings. `label` gives an arrow's room and its kind."""
        self.sizes, self.label = sizes, label
        self.legs = defaultdict[Cluster | None, dict[Leg, bool]](dict)  # and whether each is always delayed
        for connection in connections:
            for leg, cluster in _legs(connection):
                self.legs[cluster][leg] = self.legs[cluster].get(leg, True) and min(connection.delays) > 0

    def place(self, cluster: Cluster) -> Placed:
        legs = self.legs[cluster]
        inner = {each: self.place(each) for each in cluster.members if isinstance(each, Cluster)}
        between = [(leg.start, leg.end, late) for leg, late in legs.items() if Pin not in map(type, leg[:2])]
        pins = dict.fromkeys(end for leg in legs for end in leg[:2] if isinstance(end, Pin))
        first = int(any(pin.is_entry for pin in pins))
        fed = {leg.end for leg in legs if isinstance(leg.start, Pin)}
        column = {each: first + at for each, at in columns(cluster.members, between, fed).items()}
        nodes = {each: column[each] for each in cluster.members if isinstance(each, Node)}
        even = even_boxes(nodes, self.sizes)
        boxes: dict[Node | Cluster | Pin, Box] = {}
        for each in cluster.members:
            if isinstance(each, Node):
                boxes[each] = even[each]
            else:
                boxes[each] = Box(column[each], inner[each].high - inner[each].low, axis=-inner[each].middle.imag)
        last = max(column.values()) + 1
        boxes |= {pin: Box(0 if pin.is_entry else last, 0j) for pin in pins}

        def offset(end: Node | Cluster | Pin, pin: Pin) -> complex | None:
            return inner[end].boxes[pin].centre - inner[end].middle if isinstance(end, Cluster) else None

        arrows = {
            leg: Arrow(
                boxes[leg.start],
                boxes[leg.end],
                *(self.label(leg.connection) if leg.connection else (0j, leg)),
                pins=(offset(leg.start, Pin(leg.source, False)), offset(leg.end, Pin(leg.source, True))),
            )
            for leg in legs
        }
        Layout(list(boxes.values()), list(arrows.values()))
        return Placed(boxes, arrows, *self._bounds(cluster, list(boxes.values()), list(arrows.values())), inner)

    def _bounds(self, cluster: Cluster, boxes: list[Box], arrows: list[Arrow]) -> tuple[complex, complex]:
        """The corners of the frame, with room for its heading on the low side."""
        points = [point for box in boxes for point in corners(box.centre, box.size)]
        for arrow in arrows:
            points += [point + side * 1j * (arrow.label.imag + 3) for point in arrow.path for side in (-1, 1)]
        reals, imags, heading = (
            [each.real for each in points],
            [each.imag for each in points],
            self.sizes.get(cluster, 0j),
        )
        spare = max(0, heading.real - max(reals) + min(reals)) / 2
        margin = complex(MARGIN + spare, MARGIN)
        return complex(min(reals), min(imags) - heading.imag) - margin, complex(max(reals), max(imags)) + margin


def even_boxes(column: Mapping[Node, int], sizes: Mapping[Node | Cluster, complex]) -> dict[Node, Box]:
    """Boxes are as long as the longest in their column, and all as broad as each other. Operators stay small."""
    cards = [node for node in column if node.form != "operator"]
    lengths = {column[node]: sizes[node].real for node in sorted(cards, key=lambda node: sizes[node].real)}
    breadth = max((sizes[node].imag for node in cards), default=0)
    return {
        node: Box(at, sizes[node], is_round=True) if node.form == "operator" else Box(at, complex(lengths[at], breadth))
        for node, at in column.items()
    }


def _legs(connection: Connection) -> Iterator[tuple[Leg, Cluster | None]]:
    """Out of the clusters that hold only its source, and into those that hold only its target."""
    source, outwards, inwards = connection.source, _around(connection.source), _around(connection.target)[::-1]
    while len(outwards) > 1 and len(inwards) > 1 and outwards[-1] is inwards[0]:
        outwards, inwards = outwards[:-1], inwards[1:]
    for start in outwards[:-1]:
        yield Leg(start, Pin(source, False), source, None), start.cluster
    for index, end in enumerate(inwards):
        carried = connection if end is connection.target else None
        yield Leg(Pin(source, True) if index else outwards[-1], end, source, carried), end.cluster


def _around(member: Node | Cluster) -> list[Node | Cluster]:
    return [member, *(_around(member.cluster) if member.cluster else ())]
