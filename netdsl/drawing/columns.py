"""Which column each layer stands in, so that as many links as possible run forwards."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from graphlib import TopologicalSorter
from typing import TypeVar

Node = TypeVar("Node", bound=Hashable)


def columns(nodes: Sequence[Node], arrows: Iterable[tuple[Node, Node, bool]]) -> dict[Node, int]:
    """Each node's column, from the arrows (source, target, delayed) between them.

    An arrow that would close a cycle is left to run backwards: the delayed ones first, then those against the
    declared order. A layer fed only from the past stands just before what it feeds, as a context layer does.
    """
    order = {node: index for index, node in enumerate(nodes)}
    after: dict[Node, set[Node]] = {node: set() for node in nodes}
    for source, target, _ in sorted(dict.fromkeys(arrows), key=lambda a: (a[2], order[a[0]] > order[a[1]])):
        if not _reaches(after, target, source):
            after[source].add(target)
    column = dict.fromkeys(nodes, 0)
    for node in reversed(list(TopologicalSorter(after).static_order())):
        for target in after[node]:
            column[target] = max(column[target], column[node] + 1)
    for node in nodes:
        if not column[node] and after[node]:
            column[node] = min(column[target] for target in after[node]) - 1
    return column


def _reaches(after: dict[Node, set[Node]], start: Node, goal: Node) -> bool:
    """Written out, since importing networkx would take longer than all the rest of a small diagram's layout."""
    seen, pending = {start}, [start]
    while pending and goal not in seen:
        pending += (fresh := after[pending.pop()] - seen)
        seen |= fresh
    return goal in seen
