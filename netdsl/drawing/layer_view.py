"""The diagram of whole layers, for networks too big to draw unit by unit."""

from __future__ import annotations

from dataclasses import replace

from netdsl.drawing.boxes import Arrow, Box, Layout
from netdsl.drawing.canvas import Canvas, Frame, Line, Pen, lines_size
from netdsl.drawing.columns import columns
from netdsl.drawing.labels import Labels
from netdsl.drawing.legend import Legend
from netdsl.drawing.options import Options
from netdsl.drawing.pens import kind_of_pen
from netdsl.drawing.picture import Picture
from netdsl.drawing.subject import Flow, Subject
from netdsl.drawing.theme import Theme, theme_named
from netdsl.drawing.words import counted, delay_words, kind, layer_words, learning_words, number, pattern_words
from netdsl.graph.wiring import Layer

FEW_LINKS = 14  # past which the legend says what is usual, in place of a label on each
PADDING = 18 + 16j


def layer_view(subject: Subject, options: Options) -> Picture:
    theme, frame, layers = theme_named(options.theme), Frame(options.direction), subject.wiring.layers
    canvas, legend = Canvas(theme, frame), Legend()
    terse = options.legend and sum(bool(flow.link) for flow in subject.flows) > FEW_LINKS
    cards = {name: _card(subject, layer, theme) for name, layer in layers.items()}
    boxes = _boxes(subject, {name: frame.turned(lines_size(card) + PADDING) for name, card in cards.items()})
    drawn = []
    for flow in subject.flows:
        pen = _pen(subject, flow, theme, legend if terse or flow.read else Legend())
        label = [Line(words, 10, theme.delay if any(flow.delays) else theme.muted) for words in _words(flow, terse)]
        ends = boxes[flow.source.layer], boxes[flow.target.layer]
        drawn.append((flow, pen, label, Arrow(*ends, frame.turned(lines_size(label)), (pen, tuple(label)))))
    Layout(list(boxes.values()), [arrow for *_, arrow in drawn])

    labels, nodes = Labels(canvas, [arrow.path for *_, arrow in drawn]), {}
    for name, box in boxes.items():
        colour = theme.kinds[kind(layers[name])]
        tip = "\n".join(line.text for line in cards[name]) * options.tooltips
        outline = Pen(colour, 1.4, "rounded")
        nodes[box] = canvas.shape(box.centre, frame.turned(box.size), "box", theme.wash(colour), outline, tip)
        canvas.lines(box.centre, cards[name])
        labels.reserve(box.centre, box.size)
    for flow, pen, label, arrow in drawn:
        # Dashes that overlap would fill each other's gaps, were it not that shared lanes start from one point.
        canvas.line(arrow.path, pen, (nodes[arrow.source], nodes[arrow.target]), _tip(flow) * options.tooltips)
        if label and not arrow.follows:
            labels.put(label, [arrow.path], beside=True)
    if terse:
        legend.add("full", Pen(theme.link, 1.1, head="normal"))
    if options.legend:
        legend.draw(canvas)
    return canvas.picture(subject.wiring.name, "layers")


def _boxes(subject: Subject, sizes: dict[str, complex]) -> dict[str, Box]:
    """Boxes are as long as the longest in their column, and all as broad as each other."""
    column = columns(list(sizes), [(f.source.layer, f.target.layer, min(f.delays) > 0) for f in subject.flows])
    lengths = {column[name]: sizes[name].real for name in sorted(sizes, key=lambda name: sizes[name].real)}
    breadth = max(size.imag for size in sizes.values())
    return {name: Box(column[name], complex(lengths[column[name]], breadth)) for name in sizes}


def _card(subject: Subject, layer: Layer, theme: Theme) -> list[Line]:
    facts = [subject.size_words(layer), *layer_words(subject.network.layers[layer.name], layer)]
    card = [Line(layer.name, 13, theme.ink, bold=True), *(Line(fact, 10, theme.ink) for fact in facts)]
    count = subject.parameters(layer)
    return [*card, Line(counted(count, "parameter"), 10, theme.muted)] if count else card


def _pen(subject: Subject, flow: Flow, theme: Theme, legend: Legend) -> Pen:
    pen = kind_of_pen(flow, any(flow.delays), Pen(theme.link, 1.3, head="normal"), theme, legend)
    if flow.tensor in subject.tied and theme.coloured and not any(flow.delays):
        return replace(pen, colour=theme.nth(subject.tied.index(flow.tensor)))
    return pen


def _words(flow: Flow, terse: bool) -> list[str]:
    spec, link, delay = flow.spec, flow.link, [delay_words(flow.delays)] * any(flow.delays)
    if not spec or not link:
        return delay
    selection = [f"{spec.source} → {spec.target}"] * bool(spec.source.picks or spec.target.picks)
    marks = [] if terse else ["distance"] * link.distance + ["frozen"] * bool(link.tensor and link.tensor.frozen)
    return [*selection, *pattern_words(spec, link), *delay, *marks, *learning_words(spec)] or ["full"] * (not terse)


def _tip(flow: Flow) -> str:
    lines = [f"{flow.source.layer} {'↔' if flow.symmetric else '→'} {flow.target.layer}", *_words(flow, False)]
    values = flow.tensor.given if flow.tensor else None
    if values is not None and values.size:
        lines.append(f"weights from {number(values.min())} to {number(values.max())}")
    return "\n".join(lines)
