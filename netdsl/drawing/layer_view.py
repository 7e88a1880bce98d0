"""The diagram of whole layers and blocks, for networks too big to draw unit by unit."""

from __future__ import annotations

import cmath
from contextlib import nullcontext
from dataclasses import replace

from netdsl.drawing.boxes import Box
from netdsl.drawing.canvas import Canvas, Frame, Line, Stroke, lines_size
from netdsl.drawing.captions import delay_words, learning_words, number, pattern_words, wrapped
from netdsl.drawing.clusters import MARGIN, NestedLayout, Pin, Placed
from netdsl.drawing.columns import columns
from netdsl.drawing.dot import DotGraph
from netdsl.drawing.drawn_network import DrawnNetwork
from netdsl.drawing.label_placement import Labels
from netdsl.drawing.layer_graph import Cluster, Connection, LayerGraph, Node
from netdsl.drawing.legend import Legend
from netdsl.drawing.link_styles import link_stroke
from netdsl.drawing.options import Options
from netdsl.drawing.paths import rounded_corners
from netdsl.drawing.picture import Picture
from netdsl.drawing.rows import rows_of, stacked
from netdsl.drawing.scene import TooManyLinks
from netdsl.drawing.theme import theme_named
from netdsl.wording import counted

FEW_LINKS = 14  # past which the legend says what is usual, in place of a label on each
PADDING = 18 + 16j
OPERATOR = 22 + 22j  # the size of a ⊗ or a ⊕
SHEET = 4 - 4j  # on the page, from one box of a stack to the one behind it


class LayerView:
    """A box for each layer or block, and an arrow for each link.

    netdsl lays these out itself, since `dot` tangles the links of gated cells and takes seconds over many skips.
    """

    def __init__(self, net: DrawnNetwork, options: Options) -> None:
        self.net, self.options, self.legend = net, options, Legend()
        self.theme, self.frame = theme_named(options.theme), Frame(options.direction)
        self.graph = graph = LayerGraph(net, options.expand, bool(options.unroll))
        if len(graph.connections) > options.max_links:
            raise TooManyLinks(len(graph.connections), options.max_links)
        terse = options.legend and sum(bool(each.edge and each.edge.link) for each in graph.connections) > FEW_LINKS
        members: list[Node | Cluster] = [*graph.nodes, *graph.clusters]
        self.cards = {each: self._card(each) for each in members}
        self.sizes = {each: self._size(each) for each in self.cards}
        self.strokes = {each: self._stroke(each, terse) for each in graph.connections}
        self.words = {each: _words(each, terse) for each in graph.connections}
        if terse:
            self.legend.add("full", Stroke(self.theme.link, 1.1, head="normal"))

    def columns(self) -> dict[Node, int]:
        """Each node's column, as if there were no clusters."""
        return columns(self.graph.nodes, [(each.source, each.target, min(each.delays) > 0) for each in self.strokes])

    def _placed(self) -> Placed:
        def room_and_kind(connection: Connection) -> tuple[complex, object]:
            label = self._label(connection)
            return self.frame.turned(lines_size(label)), (self.strokes[connection], tuple(label))

        graph = self.graph
        whole = NestedLayout(graph.connections, self.sizes, room_and_kind).place(graph.root)
        if not self.frame.level or len(rows := rows_of(whole)) == 1:
            return whole
        graph.wrap(rows)
        return stacked(NestedLayout(graph.connections, self.sizes, room_and_kind), graph.root)

    def picture(self) -> Picture:
        canvas, plain = Canvas(self.theme, self.frame), Stroke(self.theme.link, 1.3)
        levels = list(self._placed().walk())
        paths = {
            arrow: [origin + point for point in arrow.path]
            for level, origin in levels
            for arrow in level.arrows.values()
        }
        labels, shapes = Labels(canvas, list(paths.values())), dict[object, str]()
        for level, origin in levels:
            for member, box in level.boxes.items():
                if isinstance(member, Node):
                    shapes[member] = self.paint(canvas, member, replace(box, centre=origin + box.centre))
                    labels.reserve(origin + box.centre, box.size)
                elif isinstance(member, Cluster) and member.title:
                    self._paint_frame(canvas, labels, member, origin + box.centre, box.size)
                elif isinstance(member, Pin) and _branches(level, member):
                    canvas.shape(origin + box.centre, 3.5 + 3.5j, "circle", self.theme.link, plain)
        for level, _ in levels:
            for leg, arrow in level.arrows.items():
                if not (connection := leg.connection):
                    canvas.line(paths[arrow], plain)
                    continue
                # Dashes that overlap would fill each other's gaps, were it not that shared lanes start from one point.
                ends = shapes[connection.source], shapes[connection.target]
                canvas.line(paths[arrow], self.strokes[connection], ends, _tip(connection) * self.options.tooltips)
                if self.words[connection] and not arrow.follows:
                    labels.put(self._label(connection), [paths[arrow]], beside=True)
        if self.options.legend:
            self.legend.draw(canvas)
        return canvas.picture(self.net.wiring.name, "layers", self.dot)

    def dot(self) -> str:
        graph, column = (
            DotGraph(self.net.wiring.name, self.theme, self.options.direction, nodesep="0.3"),
            self.columns(),
        )

        def add(cluster: Cluster) -> None:
            for member in cluster.members:
                if isinstance(member, Cluster):
                    with graph.cluster(member.name, self.cards[member]) if member.title else nullcontext():
                        add(member)
                elif member.form == "operator":
                    sign = [Line({"⊗": "×", "⊕": "+"}[member.title], 18, self.theme.ink)]
                    graph.node(member, member.name, sign, "circle", *self.look(member), width="0.3", fixedsize="shape")
                else:
                    graph.node(member, member.name, self.cards[member], "box", *self.look(member))

        add(self.graph.root)
        for each, stroke in self.strokes.items():
            tip, backwards = _tip(each) * self.options.tooltips, column[each.target] < column[each.source]
            graph.edge(each.source, each.target, stroke, self._label(each), tip, backwards)
        return graph.source

    # ---- Nodes and clusters

    def look(self, node: Node) -> tuple[str, Stroke, str]:
        """The fill, the outline and the tooltip of a node."""
        colour = self.theme.kinds[node.kind]
        if node.form == "operator":
            return "none", Stroke(colour, 1.4), {"⊗": "product", "⊕": "sum"}[node.title] * self.options.tooltips
        style = "rounded,dashed" if node.kind == "penalty" else "rounded"
        tip = "\n".join(line.text for line in self.cards[node]) * self.options.tooltips
        return self.theme.wash(colour), Stroke(colour, 1.4 if node.form == "layer" else 2.4, style), tip

    def paint(self, canvas: Canvas, node: Node, box: Box) -> str:
        """Returns the name of its shape."""
        centre, size, (fill, outline, tip) = box.centre, self.frame.turned(box.size), self.look(node)
        if node.form == "operator":  # drawn, since few fonts have these signs
            arm = cmath.rect(size.real / 2, cmath.pi / 4 * (node.title == "⊗"))
            for each in arm, 1j * arm:
                canvas.rule(centre - each, centre + each, outline.colour, outline.width)
            return canvas.shape(centre, size, "circle", fill, outline, tip)
        if node.form == "stack":
            size -= 2 * SHEET.conjugate()
            for behind in SHEET, 0:
                canvas.shape(centre + self.frame.flow(behind), size, "box", fill, replace(outline, width=1.2))
            centre -= self.frame.flow(SHEET)
        shape = canvas.shape(centre, size, "box", fill, outline, tip)
        canvas.lines(centre, self.cards[node])
        return shape

    def _paint_frame(self, canvas: Canvas, labels: Labels, cluster: Cluster, centre: complex, size: complex) -> None:
        """Its heading stands in the top left corner."""
        theme, frame = self.theme, self.frame
        canvas.area(rounded_corners(centre, size), theme.wash(theme.link, 0.06), theme.wash(theme.link, 0.7), 1.2)
        corner = frame.page(centre) - frame.turned(size) / 2 + complex(MARGIN - 2, MARGIN - 4)
        labels.reserve(frame.flow(corner + frame.turned(self.sizes[cluster]) / 2), self.sizes[cluster])
        for line in self.cards[cluster]:
            height = 1j * lines_size([line]).imag
            canvas.aligned(frame.flow(corner + height / 2), line.text, line.size, line.colour, 1, line.bold)
            corner += height

    def _card(self, member: Node | Cluster) -> list[Line]:
        theme, count = self.theme, None if self.options.unroll else member.parameters
        facts, notes = member.facts, [counted(count, "parameter")] if count else []
        if isinstance(member, Cluster):  # a frame has room to spare along the flow, and none across it
            notes, facts = [*facts, *notes], []
            notes = [" · ".join(notes)] if self.frame.level else [line for note in notes for line in wrapped(note)]
        return [
            Line(member.title, 13, theme.ink, bold=True),
            *(Line(fact, 10, theme.ink) for fact in facts),
            *(Line(note, 10, theme.muted) for note in notes),
        ]

    def _size(self, member: Node | Cluster) -> complex:
        size = lines_size(self.cards[member])
        if isinstance(member, Node):
            stack = 2 * SHEET.conjugate() * (member.form == "stack")
            size = OPERATOR if member.form == "operator" else size + PADDING + stack
        return self.frame.turned(size)

    # ---- Arrows

    def _stroke(self, connection: Connection, terse: bool) -> Stroke:
        theme, edge, delayed, tied = self.theme, connection.edge, any(connection.delays), self.net.tied
        legend = self.legend if terse or (edge and edge.read) else Legend()
        stroke = link_stroke(edge, delayed, Stroke(theme.link, 1.3, head="normal"), theme, legend)
        if edge and edge.tensor in tied and theme.coloured and not delayed:
            return replace(stroke, colour=theme.nth(tied.index(edge.tensor)))
        return stroke

    def _label(self, connection: Connection) -> list[Line]:
        colour = self.theme.delay if any(connection.delays) else self.theme.muted
        return [Line(words, 10, colour) for words in self.words[connection]]


def _branches(level: Placed, pin: Pin) -> bool:
    return sum(leg.start == pin for leg in level.arrows) > 1


def _words(connection: Connection, terse: bool) -> list[str]:
    edge, label = connection.edge, [connection.label] * bool(connection.label)
    delay = [delay_words(connection.delays)] * any(connection.delays)
    if not edge or not (spec := edge.spec) or not (link := edge.link):
        return [*label, *delay]
    marks = (
        []
        if terse
        else ["distance"] * link.distance
        + ["diffusive"] * link.diffusive
        + ["frozen"] * bool(link.tensor and link.tensor.frozen)
    )
    return [*label, *pattern_words(spec, link), *delay, *marks, *learning_words(spec)] or ["full"] * (not terse)


def _tip(connection: Connection) -> str:
    edge = connection.edge
    ends = f"{connection.source.name} {'↔' if edge and edge.symmetric else '→'} {connection.target.name}"
    lines = [ends, *_words(connection, False)]
    values = edge.tensor.given if edge and edge.tensor else None
    if values is not None and values.size:
        lines.append(f"weights from {number(values.min())} to {number(values.max())}")
    return "\n".join(lines)
