"""Chooses between the two views."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from netdsl.drawing.layer_view import layer_view
from netdsl.drawing.options import Options
from netdsl.drawing.picture import Picture
from netdsl.drawing.scene import TooManyLinks
from netdsl.drawing.subject import Subject
from netdsl.drawing.unit_view import UnitView
from netdsl.errors import Error

if TYPE_CHECKING:
    from netdsl.graph import Network

# Past these, a picture of units says less than one of layers.
MOST_LINKS = 20_000  # in the network
MOST_WIRES = 400  # in the picture
MOST_BLOCKS = 7


def diagram(network: Network, options: Options, row: Any, seed: int | None) -> Picture:
    values_asked = options.weights in ("colour", "numbers") or bool(options.biases) or row is not None
    if options.view == "layers" and values_asked:
        raise Error("the layer view shows no weights, biases or activations", help="draw by units (--units)")
    subject = Subject(network, seed, values_asked)
    if row is not None:
        from netdsl.drawing.activity import activations

        subject.activations = activations(subject, row)
    if options.view == "units" or values_asked:
        return UnitView(subject, options).picture()
    if options.view == "auto" and (view := _plain_unit_view(subject, options)):
        return view.picture()
    if len(subject.flows) > options.max_links:
        raise TooManyLinks(len(subject.flows), options.max_links)
    return layer_view(subject, options)


def _plain_unit_view(subject: Subject, options: Options) -> UnitView | None:
    """The unit view, if it would be easy to read."""
    layers = subject.wiring.layers.values()
    if subject.link_count > MOST_LINKS or (len(layers) > MOST_BLOCKS and subject.link_count > MOST_WIRES):
        return None
    formulas = [layer for layer in layers if layer.formula and not layer.activation]
    if len(formulas) > 2 or any(layer.size > 4 for layer in formulas):
        return None
    try:
        view = UnitView(subject, options)
    except TooManyLinks:
        return None
    return view if len(view.scene.wires) <= MOST_WIRES else None
