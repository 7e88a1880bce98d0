"""Layers whose units compete for an input, and the lattices that they lie on."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from netdsl.formula import Expr, Value, call, const, leaf
from netdsl.graph.wiring import Layer, Link, Shape, Wiring
from netdsl.ir import Block, Buffer, add, lookup
from netdsl.plan.arrays import Arrays
from netdsl.plan.fields import Field
from netdsl.plan.forward import Forward
from netdsl.plan.losses import Loss


def distance_links(wiring: Wiring, layer: Layer) -> list[Link]:
    return [link for link in wiring.links if link.distance and link.target.layer == layer.name]


def maps_of(wiring: Wiring) -> list[Layer]:
    """The layers in which the unit nearest to the input wins."""
    layers = wiring.layers.values()
    return [layer for layer in layers if layer.traits.contest == "nearest" and distance_links(wiring, layer)]


def on_maps(wiring: Wiring) -> set[Layer]:
    """The maps, and any layers that measure from the same centres. None of them needs a target."""
    centres = {link.tensor for layer in maps_of(wiring) for link in distance_links(wiring, layer)}
    return {wiring.layers[link.target.layer] for link in wiring.links if link.distance and link.tensor in centres}


def lattice_points(shape: Shape, lattice: str) -> NDArray[Any]:
    """Where each unit lies, as [dimension, unit]. A hexagonal map shifts its odd rows by half a unit."""
    points = np.indices(shape, float).reshape(len(shape), -1)
    if lattice == "hex" and len(shape) > 1:
        points[1] += points[0] % 2 / 2
        points[0] *= np.sqrt(3) / 2
    return points


def closeness(arrays: Arrays, layer: Layer, post: Expr, radius: Expr, lattice: str, gaussian: bool) -> Expr:
    """How near each unit is to the layer's most active one, from 0 to 1."""
    winner = post if layer.traits.contest else arrays.stored(arrays.elementwise(call("winner", post)), "won")
    gaps = []
    for coordinates in lattice_points(layer.shape, lattice):
        place = leaf(Field.of(layer.shape, partial(_element, coordinates)))
        gaps.append(abs(place - arrays.elementwise(call("sum", winner * place))))
    distance = const(0.0)
    for gap in gaps:
        distance = call("max", distance, gap) if lattice == "square" else distance + gap
    squared = sum((gap * gap for gap in gaps), const(0.0)) if lattice in ("round", "hex") else distance * distance
    near = squared <= (radius + 1e-4) * (radius + 1e-4)  # the slack is for rounding, in a schedule or on a hex lattice
    if gaussian:
        near = call("exp", squared * (-0.5 / call("max", 1e-12, radius * radius)))
    return near * arrays.elementwise(call("sum", winner)) if np.any(layer.off) else near  # a winner may be `off`


def _element(values: NDArray[Any], unit: Expr) -> Expr:
    return lookup(values, [unit])


class Quantisation(Loss):
    """The loss that needs no targets: the distance from an input to the nearest centre of each of these layers."""

    def __init__(self, forward: Forward, layers: list[Layer], share: Value) -> None:
        self.totals = [Buffer("quantisation", (forward.rows,), scratch=True)]
        self.body: Block = []
        for layer in layers:
            arrays = Arrays(forward.frame, self.body, layer)
            least = arrays.elementwise(call("smallest", leaf(forward.nets[layer.name])))
            distance = call("sqrt", call("max", 0.0, arrays.at(least, arrays.grid(least))))
            self.body.append(add(self.totals[0][forward.r], share * distance, (forward.t,)))
