"""From declarations to a `Wiring`, gathering every mistake on the way."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from netdsl.errors import Error, SpecError
from netdsl.formula import Expr, const, leaf, name
from netdsl.graph import arguments
from netdsl.graph.cycles import cycle_faults
from netdsl.graph.declarations import Declaration, End, LayerSpec, LinkSpec, write_shape
from netdsl.graph.layers import Layering, only_pooled
from netdsl.graph.links import Linker
from netdsl.graph.settling import settle_groups
from netdsl.graph.shapes import Open, infer_shapes, sizes_target, units_of
from netdsl.graph.traits import LayerTraits
from netdsl.graph.wiring import Read, Selection, Wiring
from netdsl.syntax.formulas import Inliner, definition_faults
from netdsl.syntax.parser import raise_all
from netdsl.syntax.scope import Scope
from netdsl.syntax.tree import Node
from netdsl.syntax.writer import write_node

if TYPE_CHECKING:
    from netdsl.graph.network import Network


def incoming(network: Network) -> dict[str, list[LinkSpec]]:
    links = defaultdict(list)
    for link in network.links:
        links[link.target.layer].append(link)
        if link.symmetric:
            links[link.source.layer].append(link)
    return links


def unsettled(network: Network) -> list[str]:
    links = incoming(network)
    given = {link.options.get("name") for link in network.links if "weights" in link.options} - {None}
    return [
        word
        for word, layer in network.layers.items()
        if layer.role == "output"
        and not (layer.formula or "activation" in layer.options or only_pooled(links[word]))
        and not any("weights" in link.options or link.options.get("tie") in given for link in links[word])
    ]


def activation_of(layer: LayerSpec, links: list[LinkSpec]) -> Node:
    node: Node = layer.options.get("activation", Node("name", "linear" if only_pooled(links) else "sigmoid"))
    return node


def declared_traits(scope: Scope, layer: LayerSpec, links: list[LinkSpec], at_start: bool = False) -> LayerTraits:
    """A layer's traits before its size is known. With `at_start`, a `learn` value is the number that it starts from."""

    def unknown(node: Node) -> Expr:
        return leaf(write_node(node))

    def learned(node: Node) -> Expr:
        start = node.args[0].value if node.kind == "call" else None
        return const(start) if at_start and isinstance(start, float | int) else unknown(node)

    inliner = Inliner("formula", scope.definitions, {"temperature": leaf("temperature")}, unknown, learned)
    with suppress(SpecError):  # a mistake in the formula is reported when the layer is resolved
        if layer.role != "input":
            return LayerTraits(
                inliner(layer.formula) if layer.formula else inliner.activation(activation_of(layer, links))
            )
    return LayerTraits()


class Resolver:
    """A part that is wrong, or whose size is still open, is left out of `partial`, with whatever depends on it."""

    def __init__(self, network: Network, seed: int) -> None:
        self.network, self.seed = network, seed
        self.faults: list[Error] = definition_faults(network.scope.definitions)
        self.unread: list[Error] = []  # files that may not be opened: no mistake, until the values are needed
        self.shapes = infer_shapes(network)
        self.incoming = incoming(network)
        self._traits: dict[str, LayerTraits] = {}
        settles, temperatures = settle_groups(network, self.faults)
        links = Linker(self).links()
        self.partial = Wiring(network.name, Layering(self, links, temperatures).layers(), tuple(links), settles)

    def mistakes(self) -> list[Error]:
        network, faults = self.network, self.faults + cycle_faults(self.partial)
        if not network.layers:
            faults.append(SpecError("there is no network here", network.span, "start with `network xor = 2-1-1x`"))
        elif not any(layer.role in ("output", "visible") for layer in network.layers.values()):
            remedy = "declare one, as in `output y`"
            faults.append(SpecError(f"`{network.name}` has no output layer", network.span, remedy))
        unknown = [network.layers[word] for word, shape in self.shapes.items() if None in shape]
        blocked = faults or any(layer.role != "hidden" for layer in unknown)
        for layer in unknown:
            from_data = layer.role != "hidden" and layer.shape.count(None) == 1
            links = self.incoming[layer.name]
            follows = layer.formula or any(sizes_target(link) or "tie" in link.options for link in links)
            if not from_data and not (blocked and follows):
                message = f"the size of `{layer.name}{write_shape(layer.shape)}` cannot be inferred"
                remedy = "write it: `_` follows from a window, a pool, `one_to_one`, a formula, or once from the data"
                faults.append(SpecError(message, layer.span, remedy))
        return faults

    def wiring(self) -> Wiring:
        raise_all(self.mistakes() + self.unread)
        for word, shape in self.shapes.items():
            if None in shape:
                message = f"the size of `{word}{write_shape(shape)}` is not known yet"
                raise SpecError(message, self.network.layers[word].span, "train it on data, or write the size")
        losses: dict[str, Expr] = {"cross_entropy": name("cross_entropy")}
        for word in Inliner("loss", self.network.scope.definitions, {}).known("loss"):
            with suppress(SpecError):  # one that needs arguments has no meaning by its name alone
                losses[word] = self.network.scope.formula("loss", Node("name", word))
        return replace(self.partial, losses=losses)

    # ---- For links and layers alike

    @contextmanager
    def gathering(self) -> Iterator[None]:
        try:
            yield
        except Open:
            pass
        except SpecError as fault:
            self.faults.append(fault)

    def units(self, end: End) -> Selection:
        return units_of(self.network, self.shapes, end)

    def activation(self, word: str) -> Node:
        return activation_of(self.network.layers[word], self.incoming[word])

    def starting_traits(self, word: str) -> LayerTraits:
        if word not in self._traits:
            self._traits[word] = declared_traits(
                self.network.scope, self.network.layers[word], self.incoming[word], True
            )
        return self._traits[word]

    def _read(self, node: Node) -> Expr | None:
        """A `rule=` may read layers by name."""
        if node.kind == "operation" or node.value not in self.network.layers:
            return None
        return leaf(Read(self.units(arguments.selection(self.network.scope, node))))

    def learning(self, spec: Declaration, role: str) -> dict[str, Any]:
        """How a link's or a layer's tensors learn, as `Tensor` fields."""
        options = spec.options
        rule = self.network.scope.formula("rule", options["rule"], self._read) if "rule" in options else None
        if rule and "target" in rule.names() and role == "hidden":
            raise spec.fault("rule", f"`{rule}` needs a target, and a hidden layer has none", "use it on an output")
        return {"frozen": options.get("frozen", False), "rule": rule, "rate": float(options.get("rate", 1))}
