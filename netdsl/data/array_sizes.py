"""The sizes and output activations that a network leaves open, taken from the arrays that it will learn."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from netdsl.data.arrays import as_numbers, is_uneven
from netdsl.data.encoding.interface import (
    MOST_WHOLE_CLASSES,
    DataLayer,
    Interface,
    activation_for,
    divide_units,
)
from netdsl.errors import DataError
from netdsl.graph.patterns import MOST_CHOICES

if TYPE_CHECKING:
    from netdsl.graph import Network


def size_for_arrays(network: Network, X: Any, Y: Any = None) -> Network:
    """The network with its `_` sizes and unset output activations taken from the arrays."""
    if not network.unsized and not network.unsettled:
        return network
    interface = Interface.of(network)
    uneven = bool(interface.memory) and is_uneven(X)
    x = as_numbers(X[0] if uneven else X, "X")
    width = 1 if x.ndim < 2 else x.shape[-1] if interface.memory else math.prod(x.shape[1:])
    if all(layer.units for layer in interface.inputs):
        width = sum(layer.units for layer in interface.inputs)
    inputs = divide_units(interface.inputs, width, "inputs")
    if network.open_links:
        network = network.sized({}, {}, choices=_choices(X if uneven else [X], interface, inputs))
    if Y is None:
        return network.sized(inputs, {}, {})
    layers = [replace(layer, units=inputs[layer.name]) if layer.visible else layer for layer in interface.outputs]
    arrays = [np.atleast_1d(as_numbers(y, "Y")) for y in (Y if uneven and hasattr(Y, "__len__") else [Y])]
    y, rows = np.concatenate([each.ravel() for each in arrays]), x.size // width if width else math.prod(x.shape[:-1])
    if len(layers) == 1 and layers[0].positions > 1:  # its activation is stated, so only its classes may be open
        is_indices = arrays[0].size == rows * layers[0].positions
        classes = _count_up_to(y) if is_indices else arrays[0].size // max(1, rows * layers[0].positions)
        return network.sized(inputs, {layers[0].name: layers[0].positions * classes})
    if all(layer.units for layer in layers):
        columns = sum(layer.units for layer in layers)
        indices = columns > 1 and (arrays[0].shape[-1] != columns or arrays[0].ndim == 1 and rows == columns)
    else:
        one_each = arrays[0].ndim == 1 or arrays[0].shape == x.shape[:-1] and x.ndim == 3 and bool(interface.memory)
        indices = one_each and _are_indices(y, layers[0])
        columns = int(y.max()) + 1 if indices else 1 if one_each else arrays[0].shape[-1]
        columns = max(columns, 2) if indices else columns
    outputs = divide_units(layers, columns, "outputs")
    if indices or y.size % columns:  # `from_arrays` explains a wrong shape
        return network.sized(inputs, outputs, dict.fromkeys(outputs, "softmax"))
    laid_out = DataLayer.laid_out([replace(layer, units=outputs[layer.name]) for layer in layers])
    return network.sized(inputs, outputs, {p.name: activation_for(y.reshape(-1, columns)[:, at]) for p, at in laid_out})


def _choices(sequences: Any, interface: Interface, sizes: dict[str, int]) -> dict[str, int]:
    """For each input layer, how many rows a lookup needs for its values."""
    values = np.concatenate([as_numbers(each, "X").ravel() for each in sequences])
    if not values.size or values.size % sum(sizes.values()):
        raise DataError(f"`X` does not have rows of {sum(sizes.values())} inputs", help="check its shape")
    rows = values.reshape(-1, sum(sizes.values()))
    layers = DataLayer.laid_out([replace(layer, units=sizes[layer.name]) for layer in interface.inputs])
    return {layer.name: _count_up_to(rows[:, at]) for layer, at in layers}


def _count_up_to(indices: NDArray[Any]) -> int:
    """One more than the largest. Values that can be no index are reported later, with their place."""
    return int(indices[indices < MOST_CHOICES].max(initial=0)) + 1


def _are_indices(y: NDArray[Any], layer: DataLayer) -> bool:
    if y.dtype.kind not in "iub" or not y.size or y.min() < 0 or layer.is_unbounded:
        return False
    return layer.traits.is_distribution or bool(1 < y.max() <= MOST_WHOLE_CLASSES)
