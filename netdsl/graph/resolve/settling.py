"""Which layers settle together: those of one `settle` statement, and those that `<->` joins to them."""

from __future__ import annotations

from netdsl.errors import Error, SpecError
from netdsl.formula import Value
from netdsl.graph.declarations import GroupSpec
from netdsl.graph.shapes import no_such_layer
from netdsl.graph.topology import Topology
from netdsl.graph.wiring import Settle
from netdsl.syntax.scope import Options


def settle_groups(topology: Topology, faults: list[Error]) -> tuple[tuple[Settle, ...], dict[str, Value]]:
    """The groups, and the temperature of each layer in them."""
    groups: list[tuple[GroupSpec, list[str]]] = []
    home: dict[str, int] = {}
    stated = [spec for spec in topology.groups if spec.statement == "settle"]
    for spec in stated:
        groups.append((spec, []))
        if "order" in spec.options and spec.options.get("update", "async") != "async":
            faults.append(spec.fault("order", "`order` applies only to `update=async`", "leave it out"))
        for end in spec.layers:
            if end.layer not in topology.layers:
                faults.append(no_such_layer(topology, end))
            elif topology.layers[end.layer].role == "input":
                faults.append(
                    SpecError(f"`{end.layer}` is an input layer, which cannot settle", end.span, "make it `visible`")
                )
            elif topology.layers[end.layer].derivative:
                faults.append(SpecError(f"`{end.layer}` is a state, which cannot settle", end.span, "use `integrate`"))
            elif end.layer in home:
                faults.append(SpecError(f"`{end.layer}` settles twice", end.span, "name it once, in one `settle`"))
            else:
                home[end.layer] = len(groups) - 1
                groups[-1][1].append(end.layer)
    for link in topology.links:
        pair = (link.source.layer, link.target.layer)
        if not topology.settles_by(link) or not all(name in topology.layers for name in pair):
            continue
        for name in pair:
            if name not in home:
                home[name] = len(groups)
                groups.append((GroupSpec(Options(), link.span, ()), [name]))
        kept, merged = sorted(home[name] for name in pair)
        if kept != merged and merged < len(stated):
            faults.append(SpecError(f"`{link}` joins two `settle` statements", link.span, "name both layers in one"))
        elif kept != merged:
            home |= dict.fromkeys(groups[merged][1], kept)
            groups[kept][1].extend(groups[merged][1])
            groups[merged][1].clear()
    place = {name: index for index, name in enumerate(topology.layers)}
    settles = [
        Settle(
            tuple(layers if spec.layers else sorted(layers, key=place.__getitem__)),
            **{option: value for option, value in spec.options.items() if option != "temperature"},
        )
        for spec, layers in groups
        if layers
    ]
    heat = {name: groups[index][0].options.get("temperature", 1) for name, index in home.items()}
    return tuple(settles), {name: float(value) if isinstance(value, int) else value for name, value in heat.items()}
