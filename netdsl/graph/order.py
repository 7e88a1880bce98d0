"""Topological order for graphs of numbered nodes, such as the units of a network.

The graph of layers is networkx's job. A graph of units may have millions of edges, for which networkx would make a
dictionary each, so these functions take the edges as two arrays or lists. They import NumPy only when given its arrays.
"""

from __future__ import annotations

from collections import Counter
from itertools import pairwise
from typing import Any


def generations(count: int, sources: Any, targets: Any, junctions: int = 0) -> list[list[int]]:
    """The nodes 0 to `count` - 1 in groups, each of which depends only on earlier groups (Kahn's algorithm).

    Nodes on or after a cycle are left out. The next `junctions` numbers are nodes that only pass dependencies on:
    they are not listed and add no generation, and each needs an incoming edge.

    >>> generations(4, [0, 0, 2], [1, 3, 1])
    [[0, 2], [3, 1]]
    """
    following, waiting = _adjacency(count + junctions, sources, targets)
    found, ready = [], [node for node in range(count) if not waiting[node]]
    while ready:
        found.append(ready)
        current, ready = list(ready), []
        for node in current:
            for target in following[node]:
                waiting[target] -= 1
                if not waiting[target]:
                    (ready if target < count else current).append(target)
    return found


def find_cycle(count: int, sources: Any, targets: Any) -> list[int]:
    """The nodes round one cycle, starting from the lowest, or an empty list if there is none.

    >>> find_cycle(4, [0, 1, 3, 2], [1, 3, 2, 1])
    [1, 3, 2]
    """
    stuck = set(range(count)).difference(*generations(count, sources, targets))
    if not stuck:
        return []
    # Each node that is stuck has a predecessor that is stuck, so walking backwards must come round.
    before = {target: source for source, target in zip(sources, targets, strict=True) if source in stuck}
    node, seen = min(stuck), dict[int, int]()
    while node not in seen:
        seen[node], node = len(seen), int(before[node])
    cycle = list(seen)[seen[node] :][::-1]
    lowest = cycle.index(min(cycle))
    return cycle[lowest:] + cycle[:lowest]


def _adjacency(count: int, sources: Any, targets: Any) -> tuple[list[list[int]], list[int]]:
    """Each node's successors and its number of incoming edges, as lists, which a Python loop reads fastest."""
    if isinstance(sources, list):
        following: list[list[int]] = [[] for _ in range(count)]
        for source, target in zip(sources, targets, strict=True):
            following[source].append(target)
        incoming = Counter(targets)
        return following, [incoming[node] for node in range(count)]
    import numpy as np

    ranked = targets[np.argsort(sources, kind="stable")].tolist()
    ends = np.cumsum(np.bincount(sources, minlength=count)).tolist()
    return [ranked[start:end] for start, end in pairwise([0, *ends])], np.bincount(targets, minlength=count).tolist()
