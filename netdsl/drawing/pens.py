"""How each link is drawn. Ends and dashes tell its kind, which leaves colour and width free for its weight."""

from __future__ import annotations

from dataclasses import replace

from netdsl.drawing.canvas import Pen
from netdsl.drawing.legend import Legend
from netdsl.drawing.scene import Scene, Wire
from netdsl.drawing.subject import Flow
from netdsl.drawing.theme import Theme
from netdsl.drawing.words import number
from netdsl.graph.wiring import Link, Window


def kind_of_pen(flow: Flow | None, delayed: bool, pen: Pen, theme: Theme, legend: Legend) -> Pen:
    """The plain pen, changed to show what kind of link it draws."""
    marks = {
        "distance": (flow and flow.link and flow.link.distance, "dot", pen.colour),
        "frozen": (flow and flow.tensor and flow.tensor.frozen, "box", theme.frozen),
        "read by a formula": (flow and flow.read, "empty", pen.colour),
    }
    for meaning, (applies, head, colour) in marks.items():
        if applies:
            pen = replace(pen, head=head, colour=colour)
            legend.add(meaning, replace(pen, width=1.1))
    if delayed:
        pen = replace(pen, style="dashed", colour=theme.delay)
    if flow and flow.symmetric:
        end = "none" if pen.head == "normal" else pen.head
        pen = replace(pen, head=end, tail=end)
    return pen


class Pens:
    """The pens of a unit diagram's wires."""

    def __init__(self, scene: Scene, theme: Theme, legend: Legend, weighted: bool) -> None:
        self.subject, self.theme, self.legend, self.weighted = scene.subject, theme, legend, weighted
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
        return max(self.subject.weights(wire.flow, wire.positions), key=abs, default=None) if self.weighted else None

    def pen(self, wire: Wire) -> Pen:
        theme, link = self.theme, wire.flow.link if wire.flow else None
        if wire.pruned:
            self.legend.add("pruned", pen := Pen(theme.link, 1.0, "dotted"))
            return pen
        pen = Pen(theme.link, self.width if wire.flow else max(self.width, 1.0), head="normal")
        pen = kind_of_pen(wire.flow, any(wire.delays), pen, self._kinds, self.legend)
        if (weight := self.weight(wire)) is not None:
            return self._signed(pen, weight)
        return self._shared(pen, link, wire) if link else pen

    def trunk(self, wires: list[Wire]) -> Pen:
        """The colour that its wires have in common, if there is one."""
        pens = {replace(self.pen(wire), head="none", tail="none") for wire in wires}
        return pens.pop() if len(pens) == 1 else Pen(self.theme.link, self.width, pens.pop().style)

    def explain_signs(self) -> None:
        for sign, colour in ("positive", self.theme.positive), ("negative", self.theme.negative):
            if colour in self._signs:
                self.legend.add(sign, Pen(colour, 2))
        if self.largest:
            self.legend.add(
                f"|w| {'=' if self.full == self.largest else '≥'} {number(self.full)}",
                Pen(self.theme.link, self.widest),
            )

    def _signed(self, pen: Pen, weight: float) -> Pen:
        theme, share = self.theme, min(1.0, abs(weight) / (self.full or 1))
        if not weight:
            return replace(pen, colour=theme.link, width=0.5 * self.width)
        colour = theme.positive if weight > 0 else theme.negative
        self._signs.add(colour)
        faded = theme.wash(colour, 0.45 + 0.55 * share) if theme.coloured else colour
        return replace(pen, colour=faded, width=0.35 + (self.widest - 0.35) * share)

    def _shared(self, pen: Pen, link: Link, wire: Wire) -> Pen:
        """One colour for each weight of a window, or for each set of weights that links are tied to."""
        if isinstance(link.pattern, Window) and link.pattern.shared and link.tensor and wire.positions:
            index, sets = wire.positions[0], range(link.tensor.count)
        elif link.tensor in self.subject.tied:
            index, sets = self.subject.tied.index(link.tensor), range(len(self.subject.tied))
        else:
            return pen
        self.legend.add("shared weights", *(Pen(self.theme.nth(each), 1.6) for each in sets[:3]))
        return replace(pen, colour=self.theme.nth(index), width=pen.width * 1.25)
