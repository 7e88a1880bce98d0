"""Which column each layer stands in, so that as many links as possible run forwards."""

from __future__ import annotations

from collections.abc import Container, Hashable, Iterable, Sequence
from typing import TypeVar

import networkx as nx

Node = TypeVar("Node", bound=Hashable)


def columns(
    nodes: Sequence[Node], arrows: Iterable[tuple[Node, Node, bool]], fed: Container[object] = ()
) -> dict[Node, int]:
    """Each node's column, from the arrows (source, target, delayed) between them.

    An arrow that would close a cycle is left to run backwards: the delayed ones first, then those against the
    declared order. A layer fed only from the past stands just before what it feeds, as a context layer does,
    unless it is among those that are `fed` from outside.
    """
    order = {node: index for index, node in enumerate(nodes)}
    forwards = nx.empty_graph(nodes, nx.DiGraph)
    for source, target, _ in sorted(dict.fromkeys(arrows), key=lambda a: (a[2], order[a[0]] > order[a[1]])):
        if not nx.has_path(forwards, target, source):
            forwards.add_edge(source, target)
    column = {node: index for index, level in enumerate(nx.topological_generations(forwards)) for node in level}
    for node in nodes:
        if not column[node] and forwards[node] and node not in fed:
            column[node] = min(column[target] for target in forwards[node]) - 1
    return column
