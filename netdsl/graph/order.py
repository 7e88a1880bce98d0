"""Topological order for graphs of numbered nodes, such as the units of a network.

The graph of layers is networkx's job. A graph of units may have millions of edges, for which networkx would make a
dictionary each, so these functions take the edges as two arrays or lists. They import NumPy only when given its arrays.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import accumulate, chain
from typing import Any


def generations(count: int, sources: Any, targets: Any, junctions: int = 0) -> Iterator[list[int]]:
    """The nodes 0 to `count` - 1 in groups, each of which depends only on earlier groups (Kahn's algorithm).

    Nodes on or after a cycle are left out. The next `junctions` numbers are nodes that only pass dependencies on:
    they are not listed and add no generation, and each needs an incoming edge.

    >>> list(generations(4, [0, 0, 2], [1, 3, 1]))
    [[0, 2], [3, 1]]
    """
    following, starts, waiting = _adjacency(count + junctions, sources, targets)
    ready = [node for node in range(count) if not waiting[node]]
    while ready:
        yield ready
        current, ready = list(ready), []
        for node in current:
            for target in following[starts[node] : starts[node + 1]]:
                waiting[target] -= 1
                if not waiting[target]:
                    (ready if target < count else current).append(target)


def find_cycle(count: int, sources: Any, targets: Any) -> list[int]:
    """The nodes round one cycle, starting from the lowest, or an empty list if there is none.

    >>> find_cycle(4, [0, 1, 3, 2], [1, 3, 2, 1])
    [1, 3, 2]
    """
    if sum(map(len, generations(count, sources, targets))) == count:
        return []
    stuck = set(range(count)).difference(chain.from_iterable(generations(count, sources, targets)))
    # Each node that is stuck has a predecessor that is stuck, so walking backwards must come round.
    before = {target: source for source, target in zip(sources, targets, strict=True) if source in stuck}
    node, seen = min(stuck), dict[int, int]()
    while node not in seen:
        seen[node], node = len(seen), int(before[node])
    cycle = list(seen)[seen[node] :][::-1]
    lowest = cycle.index(min(cycle))
    return cycle[lowest:] + cycle[:lowest]


def _adjacency(count: int, sources: Any, targets: Any) -> tuple[Sequence[int], list[int], list[int]]:
    """The targets in order of their sources, where each source's start, and each node's number of incoming edges.

    The targets are flat, and not Python's objects, so that a large graph stays in the processor's cache.
    """
    if isinstance(sources, list):
        outgoing, incoming = ([*map(Counter(ends).__getitem__, range(count))] for ends in (sources, targets))
        following = [targets[edge] for edge in sorted(range(len(sources)), key=sources.__getitem__)]
    else:
        import numpy as np

        outgoing, incoming = (np.bincount(ends, minlength=count).tolist() for ends in (sources, targets))
        following = targets[np.argsort(sources, kind="stable")].data
    return following, [0, *accumulate(outgoing)], incoming
