"""A recurrent network drawn once for each time step, as backpropagation through time is taught."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

from netdsl.drawing.boxes import LANE, Arrow, Box, Layout
from netdsl.drawing.canvas import Canvas, Frame, Line, Stroke, lines_size
from netdsl.drawing.captions import delay_words
from netdsl.drawing.clusters import even_boxes
from netdsl.drawing.dot import DotGraph
from netdsl.drawing.label_placement import Labels
from netdsl.drawing.layer_graph import Connection, Node
from netdsl.drawing.layer_view import LayerView
from netdsl.drawing.paths import Path, corners, rounded, straight
from netdsl.drawing.picture import Picture
from netdsl.drawing.scene import TooManyLinks
from netdsl.errors import Error

MARGIN = 14.0  # between a step's boxes and the rim of its panel
INSET = 14.0  # from a box's corner to where an arrow between steps meets it


class Copy(NamedTuple):
    """A link as it arrives at one step."""

    edge: Connection
    delay: int
    step: int

    @property
    def ends(self) -> tuple[tuple[Node, int], tuple[Node, int]]:
        return (self.edge.source, self.step - self.delay), (self.edge.target, self.step)

    @property
    def way(self) -> int:
        """-1 if the arrow runs from its later end to its earlier one."""
        return -1 if self.edge.is_reversed else 1

    @property
    def lane(self) -> tuple[Node, int, int]:
        """Arrows that leave one box together share a lane, and so do those whose times do not overlap."""
        return self.edge.source, self.delay, self.step % self.delay


class UnrolledView:
    """The layer view of one step, repeated side by side. A link that would start before the first step is left out."""

    def __init__(self, layers: LayerView, steps: int) -> None:
        self.layers, self.steps, self.theme, edges = layers, steps, layers.theme, layers.graph.connections
        shortest = min((delay for edge in edges for delay in edge.delays if delay), default=None)
        if shortest is None:
            raise Error("this network has no delays, so every time step is the same", help="leave out `unroll`")
        if steps <= shortest:
            raise Error(f"{steps} steps cannot show a delay of {shortest}", help=f"unroll {shortest + 1} or more")
        spans = [(edge, delay, range(delay, steps)) for edge in edges for delay in edge.delays]
        if (count := sum(max(0, steps - delay) for _, delay, _ in spans)) > layers.options.max_links:
            raise TooManyLinks(count, layers.options.max_links, "unroll fewer steps")
        self.copies = [Copy(edge, delay, step) for edge, delay, arrivals in spans for step in arrivals]

    def picture(self) -> Picture:
        layers, theme, frame = self.layers, self.theme, Frame(self.layers.options.direction)
        canvas, boxes = Canvas(theme, frame), even_boxes(layers.columns(), layers.sizes)
        within = {
            edge: Arrow(boxes[edge.source], boxes[edge.target], frame.turned(lines_size(label)), edge)
            for edge, label in ((copy.edge, self._label(copy)) for copy in self.copies if not copy.step)
        }
        around = [copy for copy in self.copies if copy.delay and not self._is_direct(copy, boxes)]
        lanes = {lane: LANE * (index + 1) for index, lane in enumerate(dict.fromkeys(copy.lane for copy in around))}
        room = LANE * len(lanes)
        Layout(list(boxes.values()), list(within.values()), spare=2 * room)
        points = [point for box in boxes.values() for point in corners(box.centre, box.size)]
        points += [
            point + 1j * side * arrow.label.imag
            for arrow in within.values()
            for point in arrow.path
            for side in (-1, 1)
        ]
        reals, imags = [point.real for point in points], [point.imag for point in points]
        margin = complex(MARGIN + room, MARGIN)
        low, high = complex(min(reals), min(imags)) - margin, complex(max(reals), max(imags)) + margin
        pitch = 1j * ((high - low).imag + max(24, room + LANE))

        def path(copy: Copy) -> Path:
            if not copy.delay:
                return [point + copy.step * pitch for point in within[copy.edge].path]
            source, target = (
                replace(boxes[name], centre=boxes[name].centre + step * pitch) for name, step in copy.ends
            )
            if self._is_direct(copy, boxes):
                return _direct(source, target)[:: copy.way]
            return _around(source, target, lanes[copy.lane], (low + copy.step * pitch).imag)[:: copy.way]

        paths, nodes = {copy: path(copy) for copy in self.copies}, {}
        labels = Labels(canvas, list(paths.values()))
        for step in range(self.steps):
            middle, heading = (low + high) / 2 + step * pitch, self._heading(step)
            canvas.area(corners(middle, high - low), theme.wash(theme.link, 0.07))
            canvas.lines(complex(low.real - 6 - frame.turned(lines_size(heading)).real / 2, middle.imag), heading)
            for node, box in boxes.items():
                centre = box.centre + step * pitch
                nodes[node, step] = layers.paint(canvas, node, replace(box, centre=centre))
                labels.reserve(centre, box.size)
        for copy in self.copies:
            canvas.line(paths[copy], self._stroke(copy), (nodes[copy.ends[0]], nodes[copy.ends[1]]))
            if (label := self._label(copy)) and copy.delay == min(copy.edge.delays):
                labels.put(label, [paths[copy]], beside=True)
        if layers.options.legend:
            layers.legend.draw(canvas)
        return canvas.picture(layers.net.wiring.name, "layers", self.dot)

    def dot(self) -> str:
        layers = self.layers
        graph = DotGraph(layers.net.wiring.name, self.theme, layers.options.direction)
        for step in range(self.steps):
            with graph.cluster(f"t={step}", self._heading(step)):
                for node in layers.graph.nodes:
                    graph.node((node, step), f"{node.name}(t={step})", layers.cards[node], "box", *layers.look(node))
        for copy in self.copies:
            source, target = copy.ends[:: copy.way]
            graph.edge(source, target, self._stroke(copy), self._label(copy))
        return graph.source

    def _is_direct(self, copy: Copy, boxes: dict[Node, Box]) -> bool:
        """Whether no box can stand in the way of a straight arrow."""
        source, target = (boxes[name] for name, _ in copy.ends)
        alone = sum(box.column == source.column for box in boxes.values()) == 1
        return target.column == source.column + 1 or (source is target and alone and copy.delay == 1)

    def _heading(self, step: int) -> list[Line]:
        return [Line(f"t = {step}", 13, self.theme.ink, bold=True)]

    def _label(self, copy: Copy) -> list[Line]:
        evident = "full", delay_words(copy.edge.delays)
        return [Line(word, 10, self.theme.muted) for word in self.layers.words[copy.edge] if word not in evident]

    def _stroke(self, copy: Copy) -> Stroke:
        stroke = self.layers.strokes[copy.edge]
        return (
            stroke
            if copy.delay or not any(copy.edge.delays)
            else replace(stroke, style="solid", colour=self.theme.link)
        )


def _front(box: Box) -> complex:
    return box.centre + box.size / 2 - 1j * INSET


def _back(box: Box) -> complex:
    return box.centre - box.size / 2 + 1j * INSET


def _direct(source: Box, target: Box) -> Path:
    if source.column == target.column:
        aside = source.size.real / 2 - INSET  # the middle of a box's side is for the step's own arrows
        return straight(
            source.centre + aside + 0.5j * source.size.imag, target.centre + aside - 0.5j * target.size.imag
        )
    start, end = _front(source), _back(target)
    bend = (end - start).real / 2
    return [start, start + bend, end - bend, end]


def _around(source: Box, target: Box, lane: float, rim: float) -> Path:
    """Out of the source's front, along the space before the rim of the target's panel, and in from behind."""
    start, end, away = _front(source), _back(target), lane + 5
    turns = [complex(along, rim - lane) for along in (start.real + away, end.real - away)]
    return rounded([start, start + away, *turns, end - away, end])
