"""Chooses the view in which a network is drawn."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from netdsl.drawing.cell_graph import MOST_NODES
from netdsl.drawing.drawn_network import Array, DrawnNetwork
from netdsl.drawing.graph_view import GraphView
from netdsl.drawing.layer_view import LayerView
from netdsl.drawing.options import Options
from netdsl.drawing.picture import Picture
from netdsl.drawing.scene import TooManyLinks
from netdsl.drawing.unit_view import UnitView
from netdsl.drawing.unrolled_view import UnrolledView
from netdsl.errors import Error
from netdsl.graph import Network
from netdsl.graph.patterns import Sparse

# Past these, a picture of units says less than one of layers.
MAX_LINKS = 20_000  # in the network
MAX_WIRES = 400  # in the picture
MAX_LAYERS = 7
MOST_TANGLED = 1_000_000  # links, past which a graph is drawn only if it is asked for


def diagram(
    network: Network,
    options: Options,
    seed: int,
    unit_names: Mapping[str, list[str]],
    activations: Mapping[str, Array],
    classes: Mapping[str, str] | None = None,  # by which a graph colours its cells
) -> Picture:
    """`unit_names` and `activations` are by layer, and either may be empty."""
    values_asked = options.weights in ("colour", "numbers") or bool(options.biases or activations)
    by_units = options.view == "units" or values_asked
    if by_units and options.unroll:
        raise Error("an unrolled diagram shows layers, and no units or values", help="leave out one of these options")
    if options.view == "layers" and values_asked:
        raise Error("the layer view shows no weights, biases or activations", help="draw by units (--units)")
    net, is_open = DrawnNetwork(network, seed, values_asked, unit_names, activations), options.view == "auto"
    if options.view == "graph" or (is_open and not (by_units or options.unroll or options.expand) and _is_tangled(net)):
        if options.unroll or options.biases or activations or options.weights == "numbers":
            raise Error("the graph view shows no numbers, activations or time steps", help="draw by units (--units)")
        net.every_value = True
        picture = GraphView(net, options, classes).picture()
    else:
        picture = _picture(net, options, by_units)
    return replace(picture, dot=lambda: picture.placed) if options.positions else picture


def _is_tangled(net: DrawnNetwork) -> bool:
    """Whether it has a long list of links among named cells, which neither boxes nor columns of units would show."""
    layers = net.wiring.layers
    return any(
        isinstance(link.pattern, Sparse) and MAX_WIRES < link.connections <= MOST_TANGLED and len(names) <= MOST_NODES
        for link in net.wiring.links
        if (names := layers[link.source.layer].names) and names == layers[link.target.layer].names
    )


def _picture(net: DrawnNetwork, options: Options, by_units: bool) -> Picture:
    if by_units:
        return UnitView(net, options).picture()
    if options.view == "auto" and not options.unroll and (view := _plain_unit_view(net, options)):
        return view.picture()
    layers = LayerView(net, options)
    return (UnrolledView(layers, options.unroll) if options.unroll else layers).picture()


def _plain_unit_view(net: DrawnNetwork, options: Options) -> UnitView | None:
    """The unit view, if it would be easy to read."""
    layers = net.wiring.layers.values()
    if net.network.uses or net.wiring.penalties or options.expand:
        return None
    if net.link_count > MAX_LINKS or (len(layers) > MAX_LAYERS and net.link_count > MAX_WIRES):
        return None
    formulas = [layer for layer in layers if layer.formula and not layer.activation]
    if len(formulas) > 2 or any(layer.size > 4 for layer in formulas):
        return None
    try:
        view = UnitView(net, options)
    except TooManyLinks:
        return None
    return view if len(view.scene.wires) <= MAX_WIRES else None
