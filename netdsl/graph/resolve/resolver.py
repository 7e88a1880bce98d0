"""Resolving a whole topology, and gathering every mistake on the way."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from netdsl.errors import Error, SpecError, suggest
from netdsl.formula import Expr
from netdsl.formula import name as variable
from netdsl.graph.cycles import cycle_faults
from netdsl.graph.declarations import write_shape
from netdsl.graph.resolve.context import Context
from netdsl.graph.resolve.layers import LayerResolver
from netdsl.graph.resolve.links import LinkResolver
from netdsl.graph.resolve.settling import settle_groups
from netdsl.graph.topology import Topology
from netdsl.graph.wiring import Wiring
from netdsl.syntax.parser import raise_all
from netdsl.syntax.tree import Node


class Resolver(Context):
    """Turns a topology into a wiring.

    A part that is wrong, or whose size is still open, is left out of `partial`, with whatever depends on it.
    """

    def __init__(self, topology: Topology, seed: int) -> None:
        super().__init__(topology, seed)
        settles, temperatures = settle_groups(topology, self.faults)
        links = LinkResolver(self).links()
        self.partial = Wiring(topology.name, LayerResolver(self, links, temperatures).layers(), tuple(links), settles)

    def mistakes(self) -> list[Error]:
        topology = self.topology
        if faults := list(_tie_faults(topology)):  # the faults of each link and layer inside would follow from these
            return faults
        faults = self.faults + cycle_faults(self.partial)
        if not topology.layers:
            remedy = "start with `network xor = 2-1-1x`"
            if topology.scope.blocks:
                remedy = "a file of blocks is checked through a spec that takes it in with `use`"
            faults.append(SpecError("there is no network here", topology.span, remedy))
        elif not any(layer.role in ("output", "visible") for layer in topology.layers.values()):
            remedy = "declare one, as in `output y`"
            faults.append(SpecError(f"`{topology.name}` has no output layer", topology.span, remedy))
        unknown = [topology.layers[name] for name, shape in self.shapes.items() if None in shape]
        blocked = faults or any(layer.role != "hidden" for layer in unknown)
        for layer in unknown:
            from_data = layer.role != "hidden" and layer.shape.count(None) == 1
            links = self.incoming[layer.name]
            follows = layer.equation or layer.sizes or any(link.sizes_target or "tie" in link.options for link in links)
            if not from_data and not (blocked and follows):
                message = f"the size of `{layer.name}{write_shape(layer.shape)}` cannot be inferred"
                remedy = (
                    "write it: `_` follows from a window, a pool, `one_to_one`, a formula, names, or once from the data"
                )
                faults.append(SpecError(message, layer.span, remedy))
        return faults

    def wiring(self) -> Wiring:
        raise_all(self.mistakes() + self.unread)
        for name, shape in self.shapes.items():
            if None in shape:
                message = f"the size of `{name}{write_shape(shape)}` is not known yet"
                raise SpecError(message, self.topology.layers[name].span, "train it on data, or write the size")
        for link in self.topology.open_links:
            message = f"the number of rows of `{link}` is not known yet"
            raise link.fault("pattern", message, "train it on data, or write the number in place of `_`")
        losses: dict[str, Expr] = {"cross_entropy": variable("cross_entropy")}
        for name in self.topology.scope.known("loss"):
            with suppress(SpecError):  # one that needs arguments has no meaning by its name alone
                losses[name] = self.topology.scope.formula("loss", Node("name", name))
        return replace(self.partial, losses=losses, aliases=self.topology.aliases)


def _tie_faults(topology: Topology) -> Iterator[Error]:
    for use in topology.uses.values():
        alike = {name: other for name, other in topology.uses.items() if other.call.value == use.call.value}
        if (name := use.options.get("tie")) is None:
            continue
        if name not in alike or name == use.name:
            remedy = suggest(name, [other for other in alike if other != use.name])
            yield use.fault("tie", f"no other use of `{use.call.value}` is named `{name}`", remedy)
        elif "tie" in alike[name].options:
            yield use.fault("tie", f"`{name}` is itself tied", "tie to the use that owns the weights")
        elif any(alike[name].options.get(option) != use.options.get(option) for option in ("repeat", "shared")):
            yield use.fault("tie", f"`{name}` is repeated in another way", "give both the same `repeat` and `shared`")
