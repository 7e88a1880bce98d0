"""A network from any networkx graph of units. Units that are alike become one layer, however they are wired."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import count, islice
from operator import itemgetter
from typing import Any

import networkx as nx
import numpy as np

from netdsl.errors import SpecError
from netdsl.graph.network import Network
from netdsl.graph.order import find_cycle
from netdsl.graph.wiring import Role
from netdsl.syntax import Call
from netdsl.syntax.scope import describe

_STEMS = {"input": "x", "hidden": "h", "output": "y"}
_BATCH = 500  # edges


@dataclass
class _Group:
    role: Role
    activation: Any
    label: str | None  # the `layer` that its nodes state
    nodes: list[Hashable] = field(default_factory=list)
    name: str = ""


def from_networkx(
    graph: nx.Graph,
    inputs: Iterable[Hashable] | None = None,
    outputs: Iterable[Hashable] | None = None,
    activation: str = "sigmoid",
    delay: str | int = 0,
    name: str | None = None,
) -> Network:
    """A network with a unit for each node and a weight for each edge.

    Each unit is named as its node is.
    Nodes may state `name`, `activation`, `bias`, `start`, `off`, `layer` and `role`; edges, `weight` and `delay`.
    `inputs` and `outputs` list nodes in the order of the network's vectors; without them, each node's `role` decides.
    `delay` is for edges that state none. `"cycles"` gives one step to just those that close a cycle.
    An undirected edge runs both ways, except into an input.

    >>> from_networkx(nx.path_graph(3, nx.DiGraph), inputs=[0], outputs=[2], activation="tanh")
    Network('net': 3 layers, 2 links)
    """
    if not isinstance(graph, nx.Graph):
        raise SpecError(f"`from_networkx` takes a networkx graph, not {describe(graph)}", help="make a `DiGraph`")
    if delay != "cycles" and (not isinstance(delay, int | None) or (delay or 0) < 0):
        raise SpecError(f"`delay` cannot be {describe(delay)}", help='give a number of steps, or "cycles"')
    nodes = dict(graph.nodes(data=True))
    groups = _groups(nodes, _listed(nodes, inputs, "input"), _listed(nodes, outputs, "output"), activation)
    network = Network(name or str(graph.name) or "net")
    for group in groups:
        options = {} if group.role == "input" else {"activation": group.activation}
        for option in ("start", "off") if group.role == "input" else ("bias", "start", "off"):
            values = _numbers([nodes[node].get(option) or 0 for node in group.nodes], option, partial(_node, group))
            if values.any():
                options[option] = np.flatnonzero(values) if option == "off" else values
        if names := _names(nodes, group.nodes):
            options["names"] = names
        getattr(network, group.role)(group.name, len(group.nodes), **options)

    order = [node for group in groups for node in group.nodes]
    sizes = np.array([len(group.nodes) for group in groups])
    layer, starts = np.repeat(np.arange(len(groups)), sizes), np.cumsum(sizes) - sizes
    sources, targets, weights, delays = _edges(
        graph, order, sum(len(g.nodes) for g in groups if g.role == "input"), delay
    )
    # One link for each pair of layers and delay; edges with no weight are apart, since theirs will be drawn.
    keys = np.stack([np.isnan(weights), delays, layer[targets], layer[sources]])
    ranked = np.lexsort(keys)
    for edges in np.split(ranked, np.flatnonzero(np.diff(keys[:, ranked]).any(axis=0)) + 1) if len(ranked) else ():
        drawn, steps, to, of = keys[:, edges[0]].tolist()
        a, b = sources[edges] - starts[of], targets[edges] - starts[to]
        pattern, given = Call("pairs", (a, b)), weights[edges]
        if len(edges) == sizes[of] * sizes[to] == len(np.unique(flat := b * sizes[of] + a)):
            pattern, given = Call("full"), given[np.argsort(flat)].reshape(sizes[to], sizes[of])
        network.link(groups[of].name, groups[to].name, pattern=pattern, delay=steps, weights=None if drawn else given)
    return network


def _names(nodes: dict[Hashable, Any], members: list[Hashable]) -> list[str] | None:
    """Each node's `name`, or else the node itself as text. A key of a `unit_graph()`, such as `x[0]`, is no name."""
    if all("name" not in nodes[node] and str(node).startswith(f"{nodes[node].get('layer')}[") for node in members):
        return None
    choices = ([str(nodes[node].get("name", node)) for node in members], list(map(str, members)))
    return next((names for names in choices if len({*names}) == len(members)), None)


def _node(group: _Group, place: int) -> str:
    return f"the node `{group.nodes[place]}`"


def _listed(nodes: dict[Hashable, Any], given: Iterable[Hashable] | None, role: str) -> list[Hashable]:
    if given is None:
        listed = [node for node, stated in nodes.items() if stated.get("role") == role]
    else:
        listed = [given] if isinstance(given, str) or not isinstance(given, Iterable) else list(given)
    for node in listed:
        if not isinstance(node, Hashable) or node not in nodes:
            raise SpecError(f"the graph has no node `{node}`", help=f"list its own nodes in `{role}s`")
    if not listed and (given is None or role == "output"):
        raise SpecError(f"the graph has no {role}", help=f'list nodes in `{role}s=`, or give them `role="{role}"`')
    return listed


def _groups(
    nodes: dict[Hashable, Any], inputs: list[Hashable], outputs: list[Hashable], activation: str
) -> list[_Group]:
    ends: set[Hashable] = set()
    for node in (*inputs, *outputs):
        if node in ends:
            raise SpecError(f"the node `{node}` is listed twice among the inputs and outputs", help="list it once")
        ends.add(node)
    groups: list[_Group] = []
    parts: dict[Role, list[Hashable]] = {
        "input": inputs,
        "hidden": [n for n in nodes if n not in ends],
        "output": outputs,
    }
    for role, members in parts.items():
        alike: dict[tuple[Any, str | None], _Group] = {}
        for node in members:
            stated = nodes[node]
            if "formula" in stated or "derivative" in stated:
                raise SpecError(f"the node `{node}` is computed by a formula", help="write its layer in a spec")
            label = stated.get("layer")
            key = (
                None if role == "input" else str(stated.get("activation", activation)),
                label if isinstance(label, str) else None,
            )
            if key not in alike:
                if role != "hidden":  # the vectors keep their order, so only neighbours share a layer
                    alike.clear()
                groups.append(alike.setdefault(key, _Group(role, *key)))
            alike[key].nodes.append(node)
    taken: set[str] = set()
    numbered: dict[str, Iterator[int]] = defaultdict(lambda: count(2))
    for group in groups:
        group.name = stem = group.label or _STEMS[group.role]
        while group.name in taken:
            group.name = f"{stem}{next(numbered[stem])}"
        taken.add(group.name)
    return groups


def _numbers(values: list[Any], what: str, owner: Callable[[int], str]) -> Any:
    """NaN stands for None. `owner` names the node or the edge at a place in the list."""
    if (array := _finite(values)) is None:
        place = next((place for place, value in enumerate(values) if _finite([value]) is None), 0)
        message = f"the `{what}` of {owner(place)} is not a finite number"
        raise SpecError(message, help="give a number, or leave it out")
    return array


def _finite(values: list[Any]) -> Any:
    try:
        array = np.array(values, dtype=np.float64)
    except (TypeError, ValueError, OverflowError):
        return None
    is_wrong = array.ndim != 1 or any(values[at] is not None for at in np.flatnonzero(~np.isfinite(array)).tolist())
    return None if is_wrong else array


def _edges(graph: nx.Graph, order: list[Hashable], inputs: int, delay: Any) -> tuple[Any, Any, Any, Any]:
    """Each edge's source and target, as positions in `order`; its weight, or NaN; and its delay."""
    place = {node: index for index, node in enumerate(order)}
    edges = iter((graph if graph.is_directed() else graph.to_directed(as_view=True)).edges(data=True))
    # A few at a time, since in a large graph fetching an edge from memory again would be most of the work.
    batches = [_edge_numbers(batch, place) for batch in iter(lambda: list(islice(edges, _BATCH)), [])]
    ends, (weights, steps) = np.split(np.hstack([np.empty((4, 0)), *batches]), 2)
    a, b = ends.astype(np.int64)
    if graph.is_directed() and len(wrong := np.flatnonzero(b < inputs)):
        message = f"the edge `{order[a[wrong[0]]]}` -> `{order[b[wrong[0]]]}` leads into an input"
        raise SpecError(message, help="remove it, or add a new node as the input")
    a, b, weights, steps = (part[b >= inputs] for part in (a, b, weights, steps))
    free = np.isnan(steps)
    steps[free] = 0 if delay == "cycles" else delay or 0
    if ((steps < 0) | (steps != steps.round()) | (steps > 2**31)).any():
        raise SpecError("a `delay` in the graph is not a number of steps", help="give a whole number, 0 or more")
    if delay == "cycles":
        now = np.flatnonzero(steps == 0)
        closing = now[_closes_cycle(a[now], b[now], len(order))]
        steps[closing[free[closing]]] = 1
    if cycle := find_cycle(len(order), a[steps == 0], b[steps == 0]):
        path = " -> ".join(
            [*(str(order[node]) for node in cycle[:12]), *["…"] * (len(cycle) > 12), str(order[cycle[0]])]
        )
        raise SpecError(
            f"this cycle has no delay: {path}", help='give one of its edges a `delay`, or pass `delay="cycles"`'
        )
    return a, b, weights, steps.astype(np.int64)


def _edge_numbers(edges: list[tuple[Hashable, Hashable, Any]], place: dict[Hashable, int]) -> Any:
    """Four rows: the places of the sources and of the targets, and the weights and the delays, or NaN."""
    sources, targets, stated = ([*map(itemgetter(part), edges)] for part in range(3))
    keys = set().union(*stated)
    if keys - {"weight", "delay"} and any(
        edge.get("distance") is True or edge.get("diffusive") is True or edge.get("pool") == "max" or "lookup" in edge
        for edge in stated
    ):
        message = "the graph has `distance`, `diffusive`, `lookup` or maximum-pool edges"
        raise SpecError(message, help="write those links in a spec")
    numbers = np.full((4, len(edges)), np.nan)
    numbers[:2] = [[place[node] for node in nodes] for nodes in (sources, targets)]
    for row, key in enumerate(("weight", "delay"), 2):
        if key in keys:
            values = [edge.get(key) for edge in stated]
            numbers[row] = _numbers(values, key, lambda at: f"the edge `{sources[at]}` -> `{targets[at]}`")
    return numbers


def _closes_cycle(sources: Any, targets: Any, nodes: int) -> Any:
    """The back edges of a depth-first search from the inputs: each closes a cycle, and without them there is none."""
    following: list[list[int]] = [[] for _ in range(nodes)]
    for source, target in zip(sources.tolist(), targets.tolist(), strict=True):
        following[source].append(target)
    finished, seen, clock = [0] * nodes, [False] * nodes, count()
    stack = [(-1, iter(range(nodes)))]
    while stack:
        for node in stack[-1][1]:
            if not seen[node]:
                seen[node] = True
                stack.append((node, iter(following[node])))
                break
        else:
            node = stack.pop()[0]
            if stack:
                finished[node] = next(clock)
    times = np.array(finished)
    return times[sources] <= times[targets]
