"""How each link is drawn. Ends and dashes tell its kind, which leaves colour and width free for its weight."""

from __future__ import annotations

from dataclasses import replace

from netdsl.drawing.canvas import Stroke
from netdsl.drawing.captions import number
from netdsl.drawing.drawn_network import LayerEdge
from netdsl.drawing.legend import Legend
from netdsl.drawing.scene import Scene, Wire
from netdsl.drawing.theme import Theme
from netdsl.graph.patterns import Window
from netdsl.graph.wiring import Link


def link_stroke(edge: LayerEdge | None, delayed: bool, stroke: Stroke, theme: Theme, legend: Legend) -> Stroke:
    """The plain stroke, changed to show what kind of link it draws."""
    marks = {
        "distance": (edge and edge.link and edge.link.distance, "dot", stroke.colour),
        "diffusive": (edge and edge.link and edge.link.diffusive, "diamond", stroke.colour),
        "frozen": (edge and edge.tensor and edge.tensor.frozen, "box", theme.frozen),
        "read by a formula": (edge and edge.read, "empty", stroke.colour),
    }
    for meaning, (applies, head, colour) in marks.items():
        if applies:
            stroke = replace(stroke, head=head, colour=colour)
            legend.add(meaning, replace(stroke, width=1.1))
    if delayed:
        stroke = replace(stroke, style="dashed", colour=theme.delay)
    if edge and edge.symmetric:
        end = "none" if stroke.head == "normal" else stroke.head
        stroke = replace(stroke, head=end, tail=end)
    return stroke


class LinkStyles:
    """Chooses the stroke of each of a unit diagram's wires."""

    def __init__(self, scene: Scene, theme: Theme, legend: Legend, weighted: bool) -> None:
        self.net, self.theme, self.legend, self.weighted = scene.net, theme, legend, weighted
        count = len(scene.wires)
        self.width = 1.1 if count <= 30 else 0.8 if count <= 120 else 0.55 if count <= 600 else 0.35
        sizes = [abs(self.weight(wire) or 0) for wire in scene.wires]
        self.largest = max(sizes, default=0)
        # One huge weight would leave all the others as hairlines.
        usual = sorted(filter(None, sizes))
        self.full = min(self.largest, 3 * usual[int(0.85 * len(usual))]) if usual else 0
        heavy = sum(size > self.full / 2 for size in sizes)  # too many broad lines would merge into a blot
        self.widest = min(0.8 + 2.2 * self.width, 0.5 + 60 / max(heavy, 1))
        self._signs: set[str] = set()  # the colours that have been used
        self._kinds = replace(theme, frozen=theme.link) if self.largest else theme

    def weight(self, wire: Wire) -> float | None:
        """The wire's weight, if it is to be shown: the strongest, where it stands for several delays."""
        return (
            max(self.net.weights(wire.edge, wire.positions, wire.factors), key=abs, default=None)
            if self.weighted
            else None
        )

    def stroke(self, wire: Wire) -> Stroke:
        theme, link = self.theme, wire.edge.link if wire.edge else None
        if wire.pruned:
            self.legend.add("pruned", stroke := Stroke(theme.link, 1.0, "dotted"))
            return stroke
        stroke = Stroke(theme.link, self.width if wire.edge else max(self.width, 1.0), head="normal")
        stroke = link_stroke(wire.edge, any(wire.delays), stroke, self._kinds, self.legend)
        if (weight := self.weight(wire)) is not None:
            return self._signed(stroke, weight)
        return self._shared(stroke, link, wire) if link else stroke

    def trunk(self, wires: list[Wire]) -> Stroke:
        """The colour that its wires have in common, if there is one."""
        strokes = {replace(self.stroke(wire), head="none", tail="none") for wire in wires}
        return strokes.pop() if len(strokes) == 1 else Stroke(self.theme.link, self.width, strokes.pop().style)

    def explain_signs(self) -> None:
        for sign, colour in ("positive", self.theme.positive), ("negative", self.theme.negative):
            if colour in self._signs:
                self.legend.add(sign, Stroke(colour, 2))
        if self.largest:
            self.legend.add(
                f"|w| {'=' if self.full == self.largest else '≥'} {number(self.full)}",
                Stroke(self.theme.link, self.widest),
            )

    def _signed(self, stroke: Stroke, weight: float) -> Stroke:
        theme, share = self.theme, min(1.0, abs(weight) / (self.full or 1))
        if not weight:
            return replace(stroke, colour=theme.link, width=0.5 * self.width)
        colour = theme.positive if weight > 0 else theme.negative
        self._signs.add(colour)
        faded = theme.wash(colour, 0.45 + 0.55 * share) if theme.coloured else colour
        return replace(stroke, colour=faded, width=0.35 + (self.widest - 0.35) * share)

    def _shared(self, stroke: Stroke, link: Link, wire: Wire) -> Stroke:
        """One colour for each weight of a window, or for each set of weights that links are tied to."""
        if isinstance(link.pattern, Window) and link.pattern.shared and link.tensor and wire.positions:
            index, sets = wire.positions[0], range(link.tensor.count)
        elif link.tensor in self.net.tied:
            index, sets = self.net.tied.index(link.tensor), range(len(self.net.tied))
        else:
            return stroke
        self.legend.add("shared weights", *(Stroke(self.theme.nth(each), 1.6) for each in sets[:3]))
        return replace(stroke, colour=self.theme.nth(index), width=stroke.width * 1.25)
