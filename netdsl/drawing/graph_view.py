"""An irregular network laid out by Graphviz's forces, so that cells which are joined lie near one another."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Mapping

import numpy as np

from netdsl.drawing.canvas import Canvas, Frame, Line, Stroke, text_size
from netdsl.drawing.cell_graph import CellGraph, cell_graph, require_drawable
from netdsl.drawing.dot import DotGraph
from netdsl.drawing.drawn_network import Array, DrawnNetwork
from netdsl.drawing.legend import Legend
from netdsl.drawing.options import Options
from netdsl.drawing.paths import bent, towards
from netdsl.drawing.picture import Picture, run_graphviz, silenced
from netdsl.drawing.theme import theme_named
from netdsl.wording import counted

MOST_NAMED = 150
MANY = 1000  # nodes, past which a rougher layout saves half the time
SPRINGS = 4  # edges for each node that shape the layout; with all of them, a dense graph becomes a ball
SHAPES = ("circle", "square", "diamond")  # for when the colours run out
OTHER = "other"


class GraphView:
    """`classes` gives the class of each named cell that has one. Without it, a cell's class is its layer."""

    def __init__(self, net: DrawnNetwork, options: Options, classes: Mapping[str, str] | None) -> None:
        self.net, self.options, self.theme = net, options, theme_named(options.theme)
        graph, self.centres = cell_graph(net, whole=options.around is not None), set[str]()
        if options.around is not None:
            is_centre = np.isin(np.arange(len(graph.names)), graph.named(options.around))
            own = graph.with_edges(is_centre[graph.sources] | is_centre[graph.targets])
            self.centres, is_near = set(graph.names[is_centre]), is_centre.copy()
            is_near[own.sources] = is_near[own.targets] = True
            graph, self.drawn = graph.with_nodes(is_near), own.with_nodes(is_near)
        require_drawable(count := len(graph.names))
        self.graph, wanted = graph, self.drawn if self.centres else graph
        self.wanted, self.drawn = len(wanted.weights), wanted.strongest(options.max_links)
        self.is_named = count <= MOST_NAMED
        self.radius = 7.0 if self.is_named else float(np.clip(110 / math.sqrt(count), 2, 5))
        labels = graph.layers.tolist() if classes is None else [classes.get(name, OTHER) for name in graph.names]
        room = len(self.theme.series) * len(SHAPES) - 1
        self.classes = [label for label, _ in Counter(labels).most_common() if label != OTHER][:room]
        self.labels = [label if label in self.classes else OTHER for label in labels]
        self.typical = float(np.quantile(abs(self.drawn.weights), 0.95)) if self.wanted else 1.0

    def picture(self) -> Picture:
        theme, graph, canvas, places = self.theme, self.drawn, Canvas(self.theme, Frame("right")), self._places()
        tips = [
            f"{name}\n{label}" * self.options.tooltips for name, label in zip(graph.names, self.labels, strict=True)
        ]
        nodes = [
            canvas.shape(at, self._size(name) * (2 + 2j), *self._look(label), Stroke(theme.paper, 0.5), tip)
            for at, name, label, tip in zip(places, graph.names, self.labels, tips, strict=True)
        ]
        for edge in np.argsort(abs(graph.weights), kind="stable"):
            a, b = graph.sources[edge], graph.targets[edge]
            # An edge bends to its own left, so that the two directions between a pair do not hide each other.
            corner = (places[a] + places[b]) / 2 + (places[b] - places[a]) * (0 if graph.mutual[edge] else -0.1j)
            start, end = (towards(places[node], corner, self._size(graph.names[node]) + 1) for node in (a, b))
            canvas.line(bent(start, corner, end), self._stroke(edge), (nodes[a], nodes[b]))
        for at, name in zip(places, graph.names, strict=True) if self.is_named else ():
            self._name(canvas, at, name)
        if self.options.legend:
            self._legend(canvas)
        return canvas.picture(self.net.wiring.name, "graph", self._dot)

    def _size(self, name: str) -> float:
        return self.radius * (3.2 if name in self.centres else 1)

    def _look(self, label: str) -> tuple[str, str]:
        """A class's shape and colour."""
        if label == OTHER:
            return SHAPES[0], self.theme.wash(self.theme.link, 0.6)
        index = self.classes.index(label)
        return SHAPES[index // len(self.theme.series)], self.theme.nth(index)

    def _stroke(self, edge: int) -> Stroke:
        theme, weight, is_mutual = self.theme, self.drawn.weights[edge], self.drawn.mutual[edge]
        strength = min(1.0, math.sqrt(abs(weight) / (self.typical or 1)))
        colour = theme.wash(
            theme.negative if weight < 0 else theme.link, (0.55 if self.is_named else 0.3) + 0.4 * strength
        )
        head = "none" if is_mutual or not self.is_named else "tee" if weight < 0 else "normal"
        width = (0.3 + strength) * (1.4 if self.is_named else 0.6)
        return Stroke(colour, width, "dashed" if is_mutual and self.is_named else "solid", head)

    def _name(self, canvas: Canvas, at: complex, name: str) -> None:
        """A centre's name is inside it, and any other lies on the side away from the middle."""
        if name in self.centres:
            canvas.lines(at, [Line(name, 10, self.theme.ink, bold=True)], backed=True)
        else:
            size, away = text_size(name, 8.5) / 2 + (self.radius + 2) * (1 + 1j), at / abs(at) if at else 1j
            distance = 1 / max(abs(away.real) / size.real, abs(away.imag) / size.imag)
            canvas.lines(at + away * distance, [Line(name, 8.5, self.theme.ink)], backed=True)

    def _places(self) -> list[complex]:
        count, places = len(self.graph.names), _by_forces(self.graph)
        if self.centres and self.is_named:
            # Neighbours stand in a ring, in the order that the forces gave them, so that no edge runs under another.
            inner = np.isin(self.graph.names, list(self.centres))
            reach = 30 * (inner.sum() - 1) ** 0.7
            for nodes, radius in (inner, reach), (~inner, reach + max(110, 3.6 * count)):
                places[nodes] = radius * _ring(nodes.sum())[np.angle(places[nodes]).argsort(kind="stable").argsort()]
            return list(places.tolist())
        places *= (26 if self.is_named else 2.6 * self.radius) * math.sqrt(count) + 30
        return list((_apart(places, 38.0) if self.is_named else places).tolist())

    def _legend(self, canvas: Canvas) -> None:
        theme, graph, legend = self.theme, self.drawn, Legend()
        for label in [*self.classes, *[OTHER] * (OTHER in self.labels)] if len({*self.labels}) > 1 else ():
            legend.add_swatch(label, *self._look(label))
        kinds = {"positive": (graph.weights >= 0) & ~graph.mutual, "negative": (graph.weights < 0) & ~graph.mutual}
        kinds |= {"both ways": graph.mutual & self.is_named}
        for meaning, edges in kinds.items() if sum(map(np.any, kinds.values())) > 1 else ():
            if edges.any():
                legend.add(meaning, self._stroke(int((edges * (1 + abs(graph.weights))).argmax())))
        low, high = canvas.bounds()
        links = counted(self.wanted, "link")
        links = links if self.wanted == len(graph.weights) else f"{len(graph.weights):,} of the strongest of {links}"
        caption = Line(f"{counted(len(graph.names), 'unit')}; {links}", 10, theme.muted)
        canvas.lines(complex((low.real + high.real) / 2, high.imag + 16), [caption])
        legend.draw(canvas)

    def _dot(self) -> str:
        graph, dot = self.drawn, DotGraph(self.net.wiring.name, self.theme, "right", layout="sfdp", overlap="scale")
        for node, (name, label) in enumerate(zip(graph.names, self.labels, strict=True)):
            shape, colour = self._look(label)
            dot.node(node, name, [Line(name, 10, self.theme.ink)], shape, self.theme.wash(colour, 0.4), Stroke(colour))
        for edge, (source, target) in enumerate(zip(graph.sources.tolist(), graph.targets.tolist(), strict=True)):
            dot.edge(source, target, self._stroke(edge))
        return dot.source


def _by_forces(graph: CellGraph) -> Array:
    """Places in the unit disc, and just outside it for nodes with no edges."""
    springs, places = graph.strongest(SPRINGS * len(graph.names)), np.zeros(len(graph.names), complex)
    pairs = np.unique(np.sort(np.c_[springs.sources, springs.targets], axis=1), axis=0)
    joined, edges = np.unique(pairs), ";".join(f"{a}--{b}" for a, b in pairs.tolist())
    with silenced():  # it complains that it cannot remove overlaps, even when it is not asked to
        settings = (
            f"layout=sfdp;quadtree={'fast' if len(joined) > MANY else 'normal'};overlap=true;splines=none;start=1"
        )
        text = run_graphviz(f"graph{{{settings};node[shape=point];{edges}}}", "plain")
    for kind, *cells in map(bytes.split, text.splitlines()):
        if kind == b"node":
            places[int(cells[0])] = complex(float(cells[1]), float(cells[2]))
    places = np.nan_to_num(places)  # the fast quadtree finds no place for a lone triangle
    if len(joined):
        # The forces throw loosely joined cells far out. Keeping only the order of the distances fills a disc.
        offsets = places[joined] - places[joined].mean()
        ranks = abs(offsets).argsort(kind="stable").argsort()
        places[joined] = np.sqrt((ranks + 0.5) / len(joined)) * np.exp(1j * np.angle(offsets))
    alone = np.setdiff1d(np.arange(len(places)), joined)
    places[alone] = 1.06 * _ring(len(alone))
    return places


def _ring(count: int) -> Array:
    return np.asarray(np.exp(2j * np.pi * (np.arange(count) / max(1, count) - 0.5)))


def _apart(places: Array, room: float) -> Array:
    """Push apart the nodes that are too near for their names to be read."""
    for _ in range(60):
        gaps = places[:, None] - places
        places = places + (np.maximum(0, room - abs(gaps)) / 3 * gaps / np.maximum(abs(gaps), 1e-9)).sum(axis=1)
    return places
