"""The order in which layers run."""

from __future__ import annotations

from dataclasses import dataclass
from operator import itemgetter

import networkx as nx

from netdsl.errors import SpecError
from netdsl.graph.wiring import Integration, Settle, Wiring


@dataclass(frozen=True)
class Stage:
    """What runs as one piece within a time step: a layer, a group that settles or is integrated, or layers
    ordered unit by unit.
    """

    layers: tuple[str, ...]
    settle: Settle | None = None
    by_unit: bool = False
    integration: Integration | None = None


@dataclass(frozen=True)
class Phase:
    """Stages that must go through time together, a step at a time; or one stage that can take all steps at once."""

    stages: tuple[Stage, ...]
    stepwise: bool

    @property
    def layers(self) -> list[str]:
        return [name for stage in self.stages for name in stage.layers]


def phases(wiring: Wiring) -> list[Phase]:
    """The layers in topological order. Those on a cycle share a phase, and a stage too if the cycle has no delay."""
    groups = {name: group for group in wiring.settles for name in group.layers}
    for layer in wiring.inputs:
        if layer.role == "visible" and layer.name not in groups:  # it takes one update, if anything feeds it
            groups[layer.name] = Settle((layer.name,), "layers", steps=1)
    leaders = {name: group.layers[0] for name, group in groups.items()}
    for name, layer in wiring.layers.items():
        if layer.integration and layer.integration.states:
            leaders[name] = layer.integration.states[0]
    graph = nx.relabel_nodes(wiring.graph, leaders)

    def stage(members: list[str], undelayed: nx.MultiDiGraph) -> Stage:
        settling = [name for name in members if name in groups]
        if settling and len(members) > 1:
            others = ", ".join(f"`{name}`" for name in members if name != settling[0])
            raise SpecError(
                f"`{settling[0]}` settles, but it both feeds and is fed by {others} with no delay",
                wiring.layers[settling[0]].span,
                "name all of these layers in one `settle` statement, or give one of the links `delay=1`",
            )
        if any(wiring.layers[name].integration for name in members):
            return _integrated(wiring, [name for name in wiring.layers if leaders.get(name, name) in members])
        if settling:
            return Stage(groups[members[0]].layers, groups[members[0]])
        return Stage(tuple(members), by_unit=len(members) > 1 or undelayed.has_edge(members[0], members[0]))

    result = []
    for members in _components(graph):
        undelayed, recurrent = nx.empty_graph(members, nx.MultiDiGraph), False
        for source, target, key, delays in graph.out_edges(members, keys=True, data="delays"):
            if target in undelayed:
                recurrent |= any(delays)
                if 0 in delays:
                    undelayed.add_edge(source, target, key)
        stages = tuple(stage(part, undelayed) for part in _components(undelayed))
        result.append(Phase(stages, recurrent or any(each.settle or each.integration for each in stages)))
    return result


def _integrated(wiring: Wiring, names: list[str]) -> Stage:
    """States that advance together, and the layers on the paths with no delay from one of them to another."""
    states = {name: integration for name in names if (integration := wiring.layers[name].integration)}
    first, *others = list(dict.fromkeys(each for each in states.values() if each.states)) or [Integration()]
    if others:
        message = f"`{first.states[0]}` and `{others[0].states[0]}` act on each other, but are integrated apart"
        raise SpecError(message, others[0].span, "name both in one `integrate`, or give a link between them a delay")
    between = nx.empty_graph([name for name in names if name not in states], nx.DiGraph)
    edges = wiring.graph.out_edges(list(between), data="delays")
    between.add_edges_from((source, target) for source, target, delays in edges if target in between and 0 in delays)
    if not nx.is_directed_acyclic_graph(between):
        name = nx.find_cycle(between)[0][0]
        message = f"`{name}` lies between states, and so cannot feed itself with no delay"
        raise SpecError(message, wiring.layers[name].span, "give that link a delay, or split the layer in two")
    return Stage((*states, *nx.topological_sort(between)), integration=first)


def _components(graph: nx.MultiDiGraph) -> list[list[str]]:
    """The strongly connected components in topological order.

    Sums depend on this order in their last digits, so ties are broken by the spec's order and never by a hash: each
    component comes in the turn of the last link that it waits for.
    """
    component = {name: number for number, part in enumerate(nx.strongly_connected_components(graph)) for name in part}
    members: dict[int, list[str]] = {}
    for name in graph:
        members.setdefault(component[name], []).append(name)
    last = {
        (component[source], component[target]): key for source, target, key in sorted(graph.edges, key=itemgetter(2))
    }
    condensed = nx.empty_graph(members, nx.DiGraph)
    condensed.add_edges_from(pair for pair in sorted(last, key=last.__getitem__) if pair[0] != pair[1])
    return [members[number] for number in nx.topological_sort(condensed)]
