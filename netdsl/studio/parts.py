"""The units and weights that a user clicks in the diagram. The page knows each by its tooltip."""

from __future__ import annotations

import math

import numpy as np

from netdsl.drawing.drawn_network import DrawnNetwork
from netdsl.drawing.options import Options
from netdsl.drawing.picture import printable
from netdsl.drawing.unit_appearance import UnitAppearance
from netdsl.errors import Error
from netdsl.graph import Network
from netdsl.graph.declarations import End
from netdsl.graph.steps import Set
from netdsl.graph.wiring import Layer, Tensor
from netdsl.model.state import ModelState
from netdsl.report.diagram import unit_names
from netdsl.studio.messages import Message

_CHANGING = ("weight ", "bias ", "activation ")  # the lines of a tooltip that do not say what it belongs to


def describe(state: ModelState, view: str, tooltip: str) -> Message:
    """The values that can be changed in the part with that tooltip and, for a unit, whether it is off."""
    if view == "graph":  # a cell, which goes by its name
        for layer in state.machine.wiring.layers.values():
            if layer.names and layer.role != "input" and (name := tooltip.partition("\n")[0]) in layer.names:
                return _describe_unit(state, layer, layer.names.index(name))
    if view != "units":
        raise Error("only single units and weights can be changed", help="choose the view `units` above the diagram")
    network = state.weighted()
    net = DrawnNetwork(network, state.seed, True, unit_names(network), {})
    drawn = UnitAppearance(net, Options(tooltips=True))
    wanted = _identity(tooltip)
    for wire in drawn.scene.wires:
        if _identity(drawn.wire_tip(wire)) == wanted:
            tensor = wire.edge.tensor if wire.edge and not wire.pruned else None
            return {
                "values": [_value(state, "weight", tensor, place) for place in wire.positions if tensor and place >= 0]
            }
    for group in drawn.scene.groups:
        for unit in group.units.values():
            if unit.number >= 0 and _identity(drawn.look(unit).tip) == wanted:
                return _describe_unit(state, unit.group.layer, int(unit.number))
    raise Error("that is not a single unit or weight", help="click another")


def set_value(state: ModelState, tensor: str, place: int, value: float) -> None:
    machine, found = state.machine, _tensor(state, tensor)
    if not abs(value) <= np.finfo(machine.dtype).max:
        raise Error(f"{value:g} is too large for {machine.dtype}", help="give a smaller number")
    array, index = machine.read(found), np.unravel_index(place, found.shape)
    array[index] = value
    if found.symmetric:
        array.swapaxes(-1, -2)[index] = value
    machine.write(found, array)


def lesioned(state: ModelState, layer: str, unit: int, off: bool) -> Network:
    """The model's structure with that unit switched off, or on again."""
    found = state.layer(layer)
    flags = np.broadcast_to(found.off, found.shape).flatten()
    flags[unit] = off
    network = state.structure.copy().apply(Set(End(layer), None, {"off": np.flatnonzero(flags).tolist() or False}))
    network.wire(state.seed)  # so that a mistake is found while the model is still whole
    return network


def _describe_unit(state: ModelState, layer: Layer, unit: int) -> Message:
    values = []
    if bias := layer.bias:
        places = np.broadcast_to(np.arange(math.prod(bias.shape)).reshape(bias.shape), layer.shape)
        values.append(_value(state, "bias", bias, int(places.flat[unit])))
    return {
        "values": values,
        "unit": {"layer": layer.name, "unit": unit, "off": layer.is_off(unit)},
    }


def _value(state: ModelState, label: str, tensor: Tensor, place: int) -> Message:
    value = state.machine.read(_tensor(state, tensor.key)).flat[place]
    return {"label": label, "tensor": tensor.key, "place": int(place), "value": float(f"{value:.6g}")}


def _tensor(state: ModelState, key: str) -> Tensor:
    for tensor in state.machine.wiring.tensors:
        if tensor.key == key:
            return tensor
    raise Error("that weight is no longer in the network", help="click another")


def _identity(tooltip: str) -> list[list[str]]:
    """Graphviz may turn a space into another kind of space, so only the words count."""
    first, *others = tooltip.split("\n")[:24]
    return [printable(line).split() for line in (first, *(line for line in others if not line.startswith(_CHANGING)))]
