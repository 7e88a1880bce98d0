"""A diagram as a plain Graphviz graph: real names, clusters and attributes, and no positions."""

from __future__ import annotations

import html
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager

import graphviz
from graphviz.quoting import attr_list, quote

from netdsl.drawing.canvas import Line, Stroke, pointable
from netdsl.drawing.picture import FONT, plain, printable
from netdsl.drawing.theme import Theme

RANK_DIRECTIONS = {"right": "LR", "down": "TB", "up": "BT"}


class DotGraph:
    """Nodes are known by any key that the caller likes, since names may be cut short or repeated."""

    def __init__(self, title: str, theme: Theme, direction: str, **attributes: str) -> None:
        self.theme = theme
        text = {"fontname": FONT, "fontsize": "10", "fontcolor": theme.ink}
        self._graph = graphviz.Digraph(
            plain(title),
            graph_attr={"rankdir": RANK_DIRECTIONS[direction], "bgcolor": theme.paper, **text, **attributes},
            node_attr=text,
            edge_attr={**text, "arrowsize": "0.6"},
        )
        self._names: dict[Hashable, str] = {}
        self._taken: set[str] = set()

    @property
    def source(self) -> str:
        return str(self._graph.source)

    @contextmanager
    def cluster(self, name: str, caption: Sequence[Line]) -> Iterator[None]:
        """The nodes that are added within this block share a captioned frame. Clusters may nest."""
        look = {
            "label": _label(caption, self.theme.ink),
            "style": "rounded",
            "color": self.theme.wash(self.theme.link, 0.4),
        }
        outer, self._graph = self._graph, graphviz.Digraph(self._unique(f"cluster_{name}"), graph_attr=look)
        yield
        outer.subgraph(self._graph)
        self._graph = outer

    def node(
        self,
        key: Hashable,
        name: str,
        lines: Sequence[Line],
        shape: str,
        fill: str,
        stroke: Stroke,
        tip: str = "",
        **attributes: str,
    ) -> None:
        self._names[key] = self._unique(name)
        look = {"shape": shape, **stroke.of_node(fill), **pointable("unit", tip), **attributes}
        self._graph.node(self._names[key], _label(lines, self.theme.ink), **look)

    def edge(
        self,
        source: Hashable,
        target: Hashable,
        stroke: Stroke,
        label: Sequence[Line] = (),
        tip: str = "",
        backwards: bool = False,
        **attributes: str,
    ) -> None:
        """An edge that runs `backwards` has no say in the order of the ranks."""
        look = {**stroke.of_edge(), **pointable("link", tip), **attributes}
        look |= {"constraint": "false"} if backwards else {}
        # `Digraph.edge` would take a colon in a name for the start of a port.
        ends = " -> ".join(quote(self._names[end]) for end in (source, target))
        self._graph.body.append(f"\t{ends}{attr_list(_label(label, self.theme.ink) if label else None, kwargs=look)}\n")

    def _unique(self, name: str) -> str:
        name = plain(name)
        while name in self._taken:
            name = graphviz.nohtml(name + "'")
        self._taken.add(name)
        return name


def _label(lines: Sequence[Line], ink: str) -> str:
    """Plain text where the defaults serve, and otherwise an HTML-like label."""

    def marked_up(line: Line) -> str:
        text = html.escape(printable(line.text)).replace("\\", "\\\\").replace("]", "&#93;") or " "
        return (
            f'<font point-size="{line.size:g}" color="{line.colour}">{f"<b>{text}</b>" if line.bold else text}</font>'
        )

    if all(line == Line(line.text, 10, ink) for line in lines):
        return plain(*(line.text for line in lines))
    return f"<{'<br/>'.join(map(marked_up, lines))}>"
