"""The diagram of whole layers, for networks too big to draw unit by unit."""

from __future__ import annotations

from dataclasses import replace

from netdsl.drawing.boxes import Arrow, Box, Layout
from netdsl.drawing.canvas import Canvas, Frame, Line, Stroke, lines_size
from netdsl.drawing.captions import counted, delay_words, kind, layer_words, learning_words, number, pattern_words
from netdsl.drawing.columns import columns
from netdsl.drawing.drawn_network import DrawnNetwork, LayerEdge
from netdsl.drawing.label_placement import Labels
from netdsl.drawing.legend import Legend
from netdsl.drawing.link_styles import link_stroke
from netdsl.drawing.options import Options
from netdsl.drawing.picture import Picture
from netdsl.drawing.theme import Theme, theme_named
from netdsl.graph.wiring import Layer

FEW_LINKS = 14  # past which the legend says what is usual, in place of a label on each
PADDING = 18 + 16j


def layer_view(net: DrawnNetwork, options: Options) -> Picture:
    theme, frame, layers = theme_named(options.theme), Frame(options.direction), net.wiring.layers
    canvas, legend = Canvas(theme, frame), Legend()
    terse = options.legend and sum(bool(edge.link) for edge in net.edges) > FEW_LINKS
    cards = {name: _card(net, layer, theme) for name, layer in layers.items()}
    boxes = _boxes(net, {name: frame.turned(lines_size(card) + PADDING) for name, card in cards.items()})
    drawn = []
    for edge in net.edges:
        stroke = _stroke(net, edge, theme, legend if terse or edge.read else Legend())
        label = [Line(words, 10, theme.delay if any(edge.delays) else theme.muted) for words in _words(edge, terse)]
        ends = boxes[edge.source.layer], boxes[edge.target.layer]
        drawn.append((edge, stroke, label, Arrow(*ends, frame.turned(lines_size(label)), (stroke, tuple(label)))))
    Layout(list(boxes.values()), [arrow for *_, arrow in drawn])

    labels, nodes = Labels(canvas, [arrow.path for *_, arrow in drawn]), {}
    for name, box in boxes.items():
        colour = theme.kinds[kind(layers[name])]
        tip = "\n".join(line.text for line in cards[name]) * options.tooltips
        outline = Stroke(colour, 1.4, "rounded")
        nodes[box] = canvas.shape(box.centre, frame.turned(box.size), "box", theme.wash(colour), outline, tip)
        canvas.lines(box.centre, cards[name])
        labels.reserve(box.centre, box.size)
    for edge, stroke, label, arrow in drawn:
        # Dashes that overlap would fill each other's gaps, were it not that shared lanes start from one point.
        canvas.line(arrow.path, stroke, (nodes[arrow.source], nodes[arrow.target]), _tip(edge) * options.tooltips)
        if label and not arrow.follows:
            labels.put(label, [arrow.path], beside=True)
    if terse:
        legend.add("full", Stroke(theme.link, 1.1, head="normal"))
    if options.legend:
        legend.draw(canvas)
    return canvas.picture(net.wiring.name, "layers")


def _boxes(net: DrawnNetwork, sizes: dict[str, complex]) -> dict[str, Box]:
    """Boxes are as long as the longest in their column, and all as broad as each other."""
    column = columns(list(sizes), [(f.source.layer, f.target.layer, min(f.delays) > 0) for f in net.edges])
    lengths = {column[name]: sizes[name].real for name in sorted(sizes, key=lambda name: sizes[name].real)}
    breadth = max(size.imag for size in sizes.values())
    return {name: Box(column[name], complex(lengths[column[name]], breadth)) for name in sizes}


def _card(net: DrawnNetwork, layer: Layer, theme: Theme) -> list[Line]:
    facts = [net.size_words(layer), *layer_words(net.network.layers[layer.name], layer)]
    card = [Line(layer.name, 13, theme.ink, bold=True), *(Line(fact, 10, theme.ink) for fact in facts)]
    count = net.parameters(layer)
    return [*card, Line(counted(count, "parameter"), 10, theme.muted)] if count else card


def _stroke(net: DrawnNetwork, edge: LayerEdge, theme: Theme, legend: Legend) -> Stroke:
    stroke = link_stroke(edge, any(edge.delays), Stroke(theme.link, 1.3, head="normal"), theme, legend)
    if edge.tensor in net.tied and theme.coloured and not any(edge.delays):
        return replace(stroke, colour=theme.nth(net.tied.index(edge.tensor)))
    return stroke


def _words(edge: LayerEdge, terse: bool) -> list[str]:
    spec, link, delay = edge.spec, edge.link, [delay_words(edge.delays)] * any(edge.delays)
    if not spec or not link:
        return delay
    selection = [f"{spec.source} → {spec.target}"] * bool(spec.source.picks or spec.target.picks)
    marks = [] if terse else ["distance"] * link.distance + ["frozen"] * bool(link.tensor and link.tensor.frozen)
    return [*selection, *pattern_words(spec, link), *delay, *marks, *learning_words(spec)] or ["full"] * (not terse)


def _tip(edge: LayerEdge) -> str:
    lines = [f"{edge.source.layer} {'↔' if edge.symmetric else '→'} {edge.target.layer}", *_words(edge, False)]
    values = edge.tensor.given if edge.tensor else None
    if values is not None and values.size:
        lines.append(f"weights from {number(values.min())} to {number(values.max())}")
    return "\n".join(lines)
