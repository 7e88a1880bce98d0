"""Which layers settle together: those of one `settle` statement, and those that `<->` joins to them."""

from __future__ import annotations

from typing import TYPE_CHECKING

from netdsl.errors import Error, SpecError
from netdsl.formula import Value
from netdsl.graph.declarations import SettleSpec
from netdsl.graph.shapes import no_such_layer
from netdsl.graph.wiring import Settle
from netdsl.syntax.scope import Options

if TYPE_CHECKING:
    from netdsl.graph.network import Network


def settle_groups(network: Network, faults: list[Error]) -> tuple[tuple[Settle, ...], dict[str, Value]]:
    """The groups, and the temperature of each layer in them."""
    groups: list[tuple[SettleSpec, list[str]]] = []
    home: dict[str, int] = {}
    for spec in network.settles:
        groups.append((spec, []))
        if "order" in spec.options and spec.options.get("update", "async") != "async":
            faults.append(spec.fault("order", "`order` applies only to `update=async`", "leave it out"))
        for end in spec.layers:
            if end.layer not in network.layers:
                faults.append(no_such_layer(network, end))
            elif network.layers[end.layer].role == "input":
                faults.append(
                    SpecError(f"`{end.layer}` is an input layer, which cannot settle", end.span, "make it `visible`")
                )
            elif end.layer in home:
                faults.append(SpecError(f"`{end.layer}` settles twice", end.span, "name it once, in one `settle`"))
            else:
                home[end.layer] = len(groups) - 1
                groups[-1][1].append(end.layer)
    for link in network.links:
        pair = (link.source.layer, link.target.layer)
        if not link.symmetric or not all(word in network.layers for word in pair):
            continue
        for word in pair:
            if word not in home:
                home[word] = len(groups)
                groups.append((SettleSpec(Options(), link.span, ()), [word]))
        kept, merged = sorted(home[word] for word in pair)
        if kept != merged and merged < len(network.settles):
            faults.append(SpecError(f"`{link}` joins two `settle` statements", link.span, "name both layers in one"))
        elif kept != merged:
            home |= dict.fromkeys(groups[merged][1], kept)
            groups[kept][1].extend(groups[merged][1])
            groups[merged][1].clear()
    place = {word: index for index, word in enumerate(network.layers)}
    settles = [
        Settle(
            tuple(layers if spec.layers else sorted(layers, key=place.__getitem__)),
            **{option: value for option, value in spec.options.items() if option != "temperature"},
        )
        for spec, layers in groups
        if layers
    ]
    heat = {word: groups[index][0].options.get("temperature", 1) for word, index in home.items()}
    return tuple(settles), {word: float(value) if isinstance(value, int) else value for word, value in heat.items()}
