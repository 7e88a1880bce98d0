"""The diagram of whole layers, for networks too big to draw unit by unit."""

from __future__ import annotations

from dataclasses import replace

from netdsl.drawing.boxes import Arrow, Box, Layout
from netdsl.drawing.canvas import Canvas, Frame, Line, Stroke, lines_size
from netdsl.drawing.captions import delay_words, kind, layer_words, learning_words, number, pattern_words
from netdsl.drawing.columns import columns
from netdsl.drawing.dot import DotGraph
from netdsl.drawing.drawn_network import DrawnNetwork, LayerEdge
from netdsl.drawing.label_placement import Labels
from netdsl.drawing.legend import Legend
from netdsl.drawing.link_styles import link_stroke
from netdsl.drawing.options import Options
from netdsl.drawing.picture import Picture
from netdsl.drawing.theme import Theme, theme_named
from netdsl.graph.wiring import Layer
from netdsl.wording import counted

FEW_LINKS = 14  # past which the legend says what is usual, in place of a label on each
PADDING = 18 + 16j


class LayerView:
    """A box for each layer and an arrow for each link.

    netdsl lays these out itself, since `dot` tangles the links of gated cells and takes seconds over many skips.
    """

    def __init__(self, net: DrawnNetwork, options: Options) -> None:
        self.net, self.options, self.legend = net, options, Legend()
        self.theme = theme = theme_named(options.theme)
        terse = options.legend and sum(bool(edge.link) for edge in net.edges) > FEW_LINKS
        self.cards = {name: _card(net, layer, theme, not options.unroll) for name, layer in net.wiring.layers.items()}
        self.columns = columns(
            list(self.cards), [(edge.source.layer, edge.target.layer, min(edge.delays) > 0) for edge in net.edges]
        )
        self.strokes = {
            edge: _stroke(net, edge, theme, self.legend if terse or edge.read else Legend()) for edge in net.edges
        }
        self.words = {edge: _words(edge, terse) for edge in net.edges}
        if terse:
            self.legend.add("full", Stroke(theme.link, 1.1, head="normal"))

    def picture(self) -> Picture:
        frame, tips = Frame(self.options.direction), self.options.tooltips
        canvas, boxes, arrows = Canvas(self.theme, frame), self.boxes(frame), {}
        for edge, stroke in self.strokes.items():
            ends, label = (boxes[edge.source.layer], boxes[edge.target.layer]), self._label(edge)
            arrows[edge] = Arrow(*ends, frame.turned(lines_size(label)), (stroke, tuple(label)))
        Layout(list(boxes.values()), list(arrows.values()))

        labels, nodes = Labels(canvas, [arrow.path for arrow in arrows.values()]), {}
        for name, box in boxes.items():
            nodes[box] = canvas.shape(box.centre, frame.turned(box.size), "box", *self.box_look(name))
            canvas.lines(box.centre, self.cards[name])
            labels.reserve(box.centre, box.size)
        for edge, arrow in arrows.items():
            # Dashes that overlap would fill each other's gaps, were it not that shared lanes start from one point.
            canvas.line(arrow.path, self.strokes[edge], (nodes[arrow.source], nodes[arrow.target]), _tip(edge) * tips)
            if self.words[edge] and not arrow.follows:
                labels.put(self._label(edge), [arrow.path], beside=True)
        if self.options.legend:
            self.legend.draw(canvas)
        return canvas.picture(self.net.wiring.name, "layers", self.dot)

    def dot(self) -> str:
        graph = DotGraph(self.net.wiring.name, self.theme, self.options.direction, nodesep="0.3")
        for name, card in self.cards.items():
            graph.node(name, name, card, "box", *self.box_look(name))
        for edge, stroke in self.strokes.items():
            source, target = edge.source.layer, edge.target.layer
            backwards = self.columns[target] < self.columns[source]
            graph.edge(source, target, stroke, self._label(edge), _tip(edge) * self.options.tooltips, backwards)
        return graph.source

    def box_look(self, name: str) -> tuple[str, Stroke, str]:
        """The fill, the outline and the tooltip of a layer's box."""
        colour = self.theme.kinds[kind(self.net.wiring.layers[name])]
        tip = "\n".join(line.text for line in self.cards[name]) * self.options.tooltips
        return self.theme.wash(colour), Stroke(colour, 1.4, "rounded"), tip

    def _label(self, edge: LayerEdge) -> list[Line]:
        return [
            Line(words, 10, self.theme.delay if any(edge.delays) else self.theme.muted) for words in self.words[edge]
        ]

    def boxes(self, frame: Frame) -> dict[str, Box]:
        """Boxes are as long as the longest in their column, and all as broad as each other."""
        sizes, column = (
            {name: frame.turned(lines_size(card) + PADDING) for name, card in self.cards.items()},
            self.columns,
        )
        lengths = {column[name]: sizes[name].real for name in sorted(sizes, key=lambda name: sizes[name].real)}
        breadth = max(size.imag for size in sizes.values())
        return {name: Box(column[name], complex(lengths[column[name]], breadth)) for name in sizes}


def _card(net: DrawnNetwork, layer: Layer, theme: Theme, with_count: bool) -> list[Line]:
    facts = [net.size_words(layer), *layer_words(net.network.layers[layer.name], layer)]
    card = [Line(layer.name, 13, theme.ink, bold=True), *(Line(fact, 10, theme.ink) for fact in facts)]
    count = net.parameters(layer)
    return [*card, Line(counted(count, "parameter"), 10, theme.muted)] if count and with_count else card


def _stroke(net: DrawnNetwork, edge: LayerEdge, theme: Theme, legend: Legend) -> Stroke:
    stroke = link_stroke(edge, any(edge.delays), Stroke(theme.link, 1.3, head="normal"), theme, legend)
    if edge.tensor in net.tied and theme.coloured and not any(edge.delays):
        return replace(stroke, colour=theme.nth(net.tied.index(edge.tensor)))
    return stroke


def _words(edge: LayerEdge, terse: bool) -> list[str]:
    spec, link, delay = edge.spec, edge.link, [delay_words(edge.delays)] * any(edge.delays)
    if not spec or not link:
        return delay + ["reversed"] * bool(edge.read and edge.read.is_reversed)
    selection = [f"{spec.source} → {spec.target}"] * bool(spec.source.picks or spec.target.picks)
    marks = [] if terse else ["distance"] * link.distance + ["frozen"] * bool(link.tensor and link.tensor.frozen)
    return [*selection, *pattern_words(spec, link), *delay, *marks, *learning_words(spec)] or ["full"] * (not terse)


def _tip(edge: LayerEdge) -> str:
    lines = [f"{edge.source.layer} {'↔' if edge.symmetric else '→'} {edge.target.layer}", *_words(edge, False)]
    values = edge.tensor.given if edge.tensor else None
    if values is not None and values.size:
        lines.append(f"weights from {number(values.min())} to {number(values.max())}")
    return "\n".join(lines)
