"""The order in which layers run."""

from __future__ import annotations

from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter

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
    edges = [(node[source], node[target], delay) for source, target, delay in dependencies(wiring)]
    now = [(source, target) for source, target, delay in edges if not delay]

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
        return Stage(tuple(members), by_unit=len(members) > 1 or (members[0], members[0]) in now)

    result = []
    for members in _components([*dict.fromkeys(node.values())], [edge[:2] for edge in edges]):
        stages = tuple(map(stage, _components(members, now)))
        recurrent = any(delay and source in members and target in members for source, target, delay in edges)
        result.append(Phase(stages, recurrent or any(each.settle for each in stages)))
    return result


def _components(names: list[str], edges: list[tuple[str, str]]) -> list[list[str]]:
    """The names in topological order, with those that lie on a cycle together.

    This needs only the standard library, since importing networkx takes longer than training a small network.
    """
    leader = {name: name for name in names}
    while True:
        sorter: TopologicalSorter[str] = TopologicalSorter(dict.fromkeys(leader.values(), ()))
        for source, target in edges:
            if source in leader and target in leader and leader[source] != leader[target]:
                sorter.add(leader[target], leader[source])
        try:
            return [[name for name in names if leader[name] == first] for first in sorter.static_order()]
        except CycleError as error:
            cycle = error.args[1]
            leader = {name: cycle[0] if first in cycle else first for name, first in leader.items()}
