"""The order in which layers run."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

import networkx as nx

from netdsl.errors import SpecError
from netdsl.graph.wiring import Settle, Wiring


@dataclass(frozen=True)
class Stage:
    """What runs as one piece within a time step: a layer, a group that settles, or layers ordered unit by unit."""

    layers: tuple[str, ...]
    settle: Settle | None = None
    by_unit: bool = False


@dataclass(frozen=True)
class Phase:
    """Stages that must go through time together, a step at a time; or one stage that can take all steps at once."""

    stages: tuple[Stage, ...]
    stepwise: bool

    @property
    def layers(self) -> list[str]:
        return [name for stage in self.stages for name in stage.layers]


def dependencies(wiring: Wiring) -> list[tuple[str, str, int]]:
    """Source, target and delay of everything that one layer reads from another."""
    linked = [
        (link.source.layer, link.target.layer, d) for link in wiring.links for d in {min(link.delays), max(link.delays)}
    ]
    read = [(r.units.layer, layer.name, r.delay) for layer in wiring.layers.values() for r in wiring.reads(layer)]
    return linked + read


def phases(wiring: Wiring) -> list[Phase]:
    groups = {name: group for group in wiring.settles for name in group.layers}
    for layer in wiring.inputs:
        if layer.role == "visible" and layer.name not in groups:  # it takes one update, if anything feeds it
            groups[layer.name] = Settle((layer.name,), "layers", steps=1)
    node = {name: groups[name].layers[0] if name in groups else name for name in wiring.layers}
    ever, now = nx.DiGraph(), nx.DiGraph()
    for graph in (ever, now):
        graph.add_nodes_from(node.values())
    delayed = set()
    for source, target, delay in dependencies(wiring):
        ever.add_edge(node[source], node[target])
        if delay:
            delayed.add((node[source], node[target]))
        else:
            now.add_edge(node[source], node[target])

    def stage(members: list[str]) -> Stage:
        settling = [name for name in members if name in groups]
        if settling and len(members) > 1:
            others = ", ".join(f"`{name}`" for name in members if name != settling[0])
            raise SpecError(
                f"`{settling[0]}` settles, but it both feeds and is fed by {others} with no delay",
                wiring.layers[settling[0]].span,
                "name all of these layers in one `settle` statement, or give one of the links `delay=1`",
            )
        if settling:
            return Stage(groups[members[0]].layers, groups[members[0]])
        return Stage(tuple(members), by_unit=len(members) > 1 or now.has_edge(members[0], members[0]))

    result = []
    for members in _components(ever, wiring.layers):
        stages = tuple(map(stage, _components(now.subgraph(members), members) if members[1:] else [members]))
        recurrent = any(edge in delayed for edge in ever.edges(members) if edge[1] in members)
        result.append(Phase(stages, recurrent or any(each.settle for each in stages)))
    return result


def _components(graph: nx.DiGraph, declared: Iterable[str]) -> list[list[str]]:
    """The strongly connected components in topological order, and otherwise in the order declared."""
    rank = {name: number for number, name in enumerate(declared)}
    condensed = nx.condensation(graph)
    members = {number: sorted(names, key=rank.__getitem__) for number, names in condensed.nodes(data="members")}
    return [members[n] for n in nx.lexicographical_topological_sort(condensed, key=lambda n: rank[members[n][0]])]
