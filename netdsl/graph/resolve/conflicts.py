"""Options that do not suit a layer or a link, whatever its sizes are."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from netdsl.errors import SpecError
from netdsl.graph.arguments import each
from netdsl.graph.declarations import (
    OF_LAYER_VALUES,
    OF_WEIGHTS,
    Declaration,
    LayerSpec,
    LinkSpec,
)
from netdsl.graph.patterns import PATTERNS
from netdsl.graph.topology import Topology


def check_layer(spec: LayerSpec) -> None:
    def refuse(options: Iterable[str], reason: str) -> None:
        _refuse(spec, options, f"`{spec.name}`, {reason}")

    if spec.equation and spec.role in ("input", "visible"):
        raise SpecError(f"`{spec.name}` takes its values from the data", spec.span, "give formulas to hidden layers")
    if spec.role == "input":
        refuse(["activation", "bias", *OF_LAYER_VALUES, "tie", "loss"], "an input layer")
    elif spec.role == "hidden":
        refuse(["columns", "loss"], "a hidden layer")
    else:
        refuse(["dropout"], "whose values are the network's answer")
    if spec.formula:
        refuse(["activation", "bias", "derivative"], "a formula layer")
    if spec.derivative:
        refuse(["activation", "dropout"], "which is a state")
    if not spec.has_net_input:
        refuse(["bias"], "whose derivative does not read `net`")
    if "tie" in spec.options:
        refuse(["bias", *OF_LAYER_VALUES], "a layer that is tied to another")


def check_link(topology: Topology, spec: LinkSpec, pattern: str) -> None:
    """`pattern` is the name of its own, or of that of the link that it is tied to."""
    for end in spec.fed_ends:
        if (layer := topology.layers.get(end.layer)) and not layer.has_net_input:
            what, remedy = _why_no_links(layer)
            raise SpecError(f"`{end.layer}` is {what}, and so takes no links", end.span, remedy)
    options, is_one_way = spec.options, not PATTERNS[pattern].reversible
    if "tie" in options:
        _refuse(spec, OF_WEIGHTS, "a tied link, which learns as its owner does")
    if spec.weightless:
        _refuse(spec, OF_WEIGHTS, "a pool with no `gain=true`, which has no weights")
    if is_one_way:
        _refuse(spec, ["transposed", "diffusive"], f"a {pattern}")
    if spec.symmetric:
        _refuse(spec, ["distance"], "a `<->` link")
        if is_one_way and "pattern" in options:
            raise spec.fault("pattern", f"`{pattern}` does not apply to a `<->` link", "leave it out")
        if isinstance(options.get("delay"), list):
            _refuse(spec, ["delay"], "a `<->` link, which takes one delay and no list")
    if "diffusive" in options:
        _refuse(spec, ["distance"], "a diffusive link")
        if not spec.has_own_delays and not knows_target(topology, spec, each(options.get("delay", 0))):
            _refuse(spec, ["diffusive"], "a link into a layer that is not a state, unless it has a delay")


def knows_target(topology: Topology, spec: LinkSpec, delays: Sequence[int]) -> bool:
    """Whether the target's own value is known before the link is added to it."""
    layers = (topology.layers.get(end.layer) for end in spec.fed_ends)
    return 0 not in delays or all(not layer or layer.derivative for layer in layers)


def _why_no_links(layer: LayerSpec) -> tuple[str, str]:
    if layer.formula:
        return "a formula layer", "link to a `linear` layer, and use that in the formula"
    if layer.derivative:
        return "a state whose derivative does not read `net`", "add `net` to it, which is the sum of its links"
    return "an input layer", "turn the link round, or make the layer `visible`"


def _refuse(spec: Declaration, options: Iterable[str], what: str) -> None:
    for option in options:
        if option in spec.options:
            raise spec.fault(option, f"`{option}` does not apply to {what}", "leave it out")
