"""What a layer's declaration implies before any size is known: its activation, and the traits of that."""

from __future__ import annotations

from contextlib import suppress

from netdsl.errors import SpecError
from netdsl.formula import Expr, const, leaf
from netdsl.formula.folding import folded
from netdsl.graph.declarations import LayerSpec, LinkSpec
from netdsl.graph.topology import Topology
from netdsl.graph.traits import LayerTraits
from netdsl.syntax.formulas import Inliner
from netdsl.syntax.scope import Scope
from netdsl.syntax.tree import Node
from netdsl.syntax.writer import write_node


def only_pooled(links: list[LinkSpec]) -> bool:
    return bool(links) and all(link.weightless for link in links)


def open_outputs(topology: Topology) -> list[str]:
    """The outputs whose activation the first training will choose."""
    outputs = [layer for layer in topology.layers.values() if layer.role == "output"]
    bare = [it.name for it in outputs if not (it.equation or "activation" in it.options)]
    if not bare:  # every later fit asks, and there may be thousands of links
        return []
    links = topology.incoming()
    given = {link.options.get("name") for link in topology.links if "weights" in link.options} - {None}
    return [
        name
        for name in bare
        if not only_pooled(links[name])
        and not any("weights" in link.options or link.options.get("tie") in given for link in links[name])
    ]


def activation_of(layer: LayerSpec, links: list[LinkSpec]) -> Node:
    stated: Node | None = layer.options.get("activation")
    return stated or Node("name", "linear" if layer.derivative or only_pooled(links) else "sigmoid")


def has_values(scope: Scope, layer: LayerSpec, links: list[LinkSpec]) -> bool:
    """Whether a layer has a bias or a `learn` value."""
    lacks_bias = only_pooled(links) or any(link.options.get("distance") for link in links) or "bias" in layer.options
    leaves = declared_traits(scope, layer, links).formula.leaves()
    has_bias = layer.has_net_input and (layer.options.get("bias") is not None or not lacks_bias)
    return has_bias or any(text.startswith(("learn(", "[")) for text in leaves)


def declared_traits(scope: Scope, layer: LayerSpec, links: list[LinkSpec], at_start: bool = False) -> LayerTraits:
    """A layer's traits before its size is known. With `at_start`, a `learn` value is the number that it starts from."""

    def unknown(node: Node) -> Expr:
        return leaf(write_node(node))

    def learned(node: Node) -> Expr:
        start = node.args[0].value if node.kind == "call" else None
        return const(start) if at_start and isinstance(start, float | int) else unknown(node)

    inliner = Inliner(
        "formula", scope.definitions, {"temperature": leaf("temperature"), "training": const(0.0)}, unknown, learned
    )
    with suppress(SpecError):  # a mistake in the formula is reported when the layer is resolved
        if layer.role != "input":
            formula = inliner(layer.equation) if layer.equation else inliner.activation(activation_of(layer, links))
            return LayerTraits(folded(leaf("state") + formula if layer.derivative else formula))
    return LayerTraits()
