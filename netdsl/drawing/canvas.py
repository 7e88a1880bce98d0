"""A sheet on which we place everything ourselves, and Graphviz only paints.

Its own layout would neither keep layers in straight columns nor finish quickly on thousands of links.
A point is a complex number of printer's points: the real part runs with the network's flow, the imaginary across it.
"""

from __future__ import annotations

import unicodedata
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import graphviz

from netdsl.drawing.paths import Path, corners, towards
from netdsl.drawing.picture import FONT, Picture, plain, printable, tooltip
from netdsl.drawing.theme import Theme

MIN_ARROWS = {
    "box": 0.58,
    "diamond": 0.55,
    "dot": 0.42,
    "empty": 0.7,
}  # below which they could not be told from a plain one


@dataclass(frozen=True)
class Stroke:
    colour: str
    width: float = 1.0
    style: str = "solid"
    head: str = "none"
    tail: str = "none"

    def of_edge(self) -> dict[str, str]:
        """Graphviz's attributes for an edge drawn with this stroke."""
        line = {"color": self.colour, "penwidth": f"{self.width:.2f}", "style": self.style}
        return (
            line | {"arrowhead": self.head} | ({} if self.tail == "none" else {"dir": "both", "arrowtail": self.tail})
        )

    def of_node(self, fill: str) -> dict[str, str]:
        """Graphviz's attributes for a node with this outline."""
        return {
            "color": self.colour,
            "penwidth": f"{self.width:.2f}",
            "style": f"filled,{self.style}",
            "fillcolor": fill,
        }


@dataclass(frozen=True)
class Frame:
    """Converts between the flow's coordinates and the page's, where the imaginary part runs down."""

    direction: str

    @property
    def level(self) -> bool:
        return self.direction == "right"

    def page(self, point: complex) -> complex:
        return point if self.level else complex(point.imag, point.real if self.direction == "down" else -point.real)

    def flow(self, point: complex) -> complex:
        return point if self.level else complex(point.imag if self.direction == "down" else -point.imag, point.real)

    def turned(self, size: complex) -> complex:
        """A width and height as extents along and across the flow, or the reverse."""
        return size if self.level else complex(size.imag, size.real)


def text_size(text: str, size: float) -> complex:
    """Room enough for a line in any common sans-serif font."""
    widths = dict.fromkeys("ijlft.,:;|!' ()[]·", 0.34) | dict.fromkeys("mwMW@—=−+×→<>&", 0.88)
    ems = sum(
        widths.get(c, 1.0 if unicodedata.east_asian_width(c) in "WF" else 0.7 if c.isupper() else 0.6)
        for c in printable(text)
    )
    return complex(ems * size, 1.25 * size)


@dataclass(frozen=True)
class Line:
    text: str
    size: float
    colour: str
    bold: bool = False


def lines_size(lines: Sequence[Line]) -> complex:
    sizes = [text_size(line.text, line.size * (1.12 if line.bold else 1)) for line in lines]
    return complex(max((size.real for size in sizes), default=0), sum(1.27 * line.size for line in lines))


class Canvas:
    """Areas are painted first, then lines, then shapes and text, each in the order given."""

    def __init__(self, theme: Theme, frame: Frame) -> None:
        self.theme, self.frame = theme, frame
        self._graph = graphviz.Digraph(
            graph_attr={"layout": "nop2", "outputorder": "edgesfirst", "bgcolor": theme.paper, "pad": "0.12"},
            node_attr={"fontname": FONT, "shape": "none", "label": "", "fixedsize": "shape", "margin": "0"},
        )
        self._areas: list[str] = []
        self._points: list[complex] = []  # on the page: what must be in view
        self._count = 0

    def bounds(self) -> tuple[complex, complex]:
        """The page's top left and bottom right corners, so far."""
        xs, ys = [point.real for point in self._points], [point.imag for point in self._points]
        return complex(min(xs), min(ys)), complex(max(xs), max(ys))

    def area(self, points: Sequence[complex], fill: str, outline: str | None = None, width: float = 1.0) -> None:
        style, colour = f"setlinewidth({width})", outline or "#ffffff00"
        self._areas.append(
            f"S {len(style)} -{style} c {len(colour)} -{colour} C {len(fill)} -{fill} "
            f"P {len(points)} {self._listed(points).replace(',', ' ')}"
        )

    def rule(self, start: complex, end: complex, colour: str, width: float) -> None:
        """A straight line among the areas."""
        style = f"setlinewidth({width})"
        self._areas.append(
            f"S {len(style)} -{style} c {len(colour)} -{colour} L 2 {self._listed([start, end]).replace(',', ' ')}"
        )

    def line(self, path: Path, stroke: Stroke, ends: tuple[str, str] | None = None, tip: str = "") -> None:
        """A curve from the shape `ends[0]` to `ends[1]`, or one that stands alone."""
        points, tips = list(path), ""
        arrow = max(MIN_ARROWS.get(stroke.head, 0), min(0.22 + 0.3 * stroke.width, 0.62 if stroke.width < 2 else 0.5))
        self._points += corners(self.frame.page(path[0]), self.frame.turned(1j * stroke.width))
        for mark, shape, last, near in ("s", stroke.tail, 0, 1), ("e", stroke.head, -1, -2):
            if shape != "none":  # the curve stops short, and Graphviz fills the gap with the arrowhead
                tips += f"{mark},{self._listed([path[last]])} "
                points[last] = towards(path[last], path[near], 10 * arrow)
                if abs(path[near] - path[last]) < 10 * arrow:
                    points[near] = points[last]
        self._graph.edge(
            *(ends or (self._node(path[0], 0),) * 2),
            pos=tips + self._listed(points),
            **stroke.of_edge(),
            arrowsize=f"{arrow:.2f}",
            **pointable("link", tip),
        )

    def shape(
        self,
        at: complex,
        size: complex,
        shape: str,
        fill: str,
        stroke: Stroke,
        tip: str = "",
        text: str = "",
        points: float = 10,
        ink: str = "black",
    ) -> str:
        """A circle or a box, of a width and height on the page. Returns its name, for lines to join."""
        label = {"label": plain(text), "fontsize": f"{points:.1f}", "fontcolor": ink} if text else {}
        return self._node(at, size, shape=shape, **stroke.of_node(fill), **label, **pointable("unit", tip))

    def lines(self, at: complex, lines: Sequence[Line], backed: bool = False) -> None:
        """Upright text, centred on a point. A backing hides the curves that pass behind it."""
        backing = {"shape": "box", "style": "filled", "penwidth": "0", "fillcolor": self.theme.paper} if backed else {}
        down = -lines_size(lines).imag / 2
        for line in lines:
            size = lines_size([line])
            self._node(
                at + self.frame.flow(1j * (down + size.imag / 2)),
                complex(size.real + 5, 1.1 * line.size),
                label=plain(line.text),
                fontsize=f"{line.size:g}",
                fontcolor=line.colour,
                **backing,
                **({"fontname": f"{FONT} Bold"} if line.bold else {}),
            )
            down += size.imag

    def aligned(self, at: complex, text: str, size: float, colour: str, side: int, bold: bool = False) -> None:
        """One line that starts at a point and runs to its right (side 1), or ends there (side -1)."""
        extent = text_size(text, size * (1.12 if bold else 1)) * 1.06
        self._node(
            at + self.frame.flow(side * extent.real / 2),
            extent,
            label=graphviz.nohtml(plain(text) + ("\\l" if side > 0 else "\\r")),
            fontsize=f"{size:g}",
            fontcolor=colour,
            **({"fontname": f"{FONT} Bold"} if bold else {}),
        )

    def picture(self, title: str, view: str, dot: Callable[[], str]) -> Picture:
        low, high = self.bounds()
        for corner in low, high:  # Graphviz sizes the page by its nodes
            self._node(self.frame.flow(corner), 0)
        self._graph.graph_attr["notranslate"] = "true"
        if self._areas:
            # On continued lines, since Graphviz cannot read a very long one.
            self._graph.graph_attr["_background"] = " \\\n".join([*self._areas, "S 15 -setlinewidth(1) "])
        return Picture(self._graph.source, dot, title, view, high - low)

    def _node(self, at: complex, size: complex, **attributes: Any) -> str:
        self._count += 1
        self._points += corners(self.frame.page(at), size)
        width, height = f"{size.real / 72:.3f}", f"{size.imag / 72:.3f}"
        self._graph.node(f"n{self._count}", pos=self._listed([at]), width=width, height=height, **attributes)
        return f"n{self._count}"

    def _listed(self, points: Iterable[complex]) -> str:
        placed = [self.frame.page(point) for point in points]
        self._points += placed
        return " ".join(f"{point.real:.1f},{-point.imag:.1f}" for point in placed)


def pointable(kind: str, tip: str) -> dict[str, str]:
    return {"class": kind, "tooltip": tooltip(tip)} if tip else {}
