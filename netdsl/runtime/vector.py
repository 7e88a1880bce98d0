"""All of a network's values in one flat array, the trainable ones first, with each independent value once."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from netdsl.graph.wiring import Tensor
from netdsl.runtime.bundles import Bundle


class Vector:
    def __init__(self, tensors: Iterable[Tensor], dtype: np.dtype[Any], room: NDArray[Any] | None = None) -> None:
        """The values go in `room` if they fit exactly, so that views of it stay live."""
        self.slices: dict[Tensor, slice] = {}
        end = 0
        for tensor in sorted(tensors, key=lambda tensor: tensor.frozen):
            self.slices[tensor] = slice(end, end := end + tensor.count)
        self.values = room if room is not None and room.size == end else np.zeros(end, dtype)
        self.trainable = sum(tensor.count for tensor in self.slices if not tensor.frozen)

    def view(self, tensor: Tensor) -> NDArray[Any]:
        """A tensor in its own shape. It is a copy where some pairs are masked or shared."""
        values, kept = self.values[self.slices[tensor]], _independent(tensor)
        if kept is None:
            return values.reshape(tensor.shape)
        whole = np.zeros(tensor.shape, values.dtype)
        whole[kept] = values
        return np.where(kept, whole, whole.swapaxes(-1, -2)) if tensor.symmetric else whole

    def write(self, tensor: Tensor, array: Any) -> None:
        values, kept = self.values[self.slices[tensor]], _independent(tensor)
        if kept is None:
            values.reshape(tensor.shape)[...] = array
        else:
            values[...] = np.broadcast_to(array, tensor.shape)[kept]


class Transfer:
    """Copies tensors between the vector and a kernel's views of them."""

    def __init__(self, vector: Vector, views: Mapping[Tensor, NDArray[Any]], block: NDArray[Any]) -> None:
        self.vector = vector
        self.partial = {tensor: view for tensor, view in views.items() if _independent(tensor) is not None}
        whole = {tensor: view for tensor, view in views.items() if tensor not in self.partial}
        own = {tensor.key: vector.view(tensor).reshape(view.shape) for tensor, view in whole.items()}
        self.in_vector = Bundle(own, vector.values)
        self.in_kernel = Bundle({tensor.key: view for tensor, view in whole.items()}, block)

    def to_kernel(self) -> None:
        self.in_kernel.write(self.in_vector.read(copy=False))
        for tensor, view in self.partial.items():
            view[...] = self.vector.view(tensor).reshape(view.shape)

    def from_kernel(self) -> None:
        self.in_vector.write(self.in_kernel.read(copy=False))
        for tensor, view in self.partial.items():
            self.vector.write(tensor, view.reshape(tensor.shape))


def _independent(tensor: Tensor) -> NDArray[Any] | None:
    if not tensor.symmetric:
        return tensor.mask
    return np.triu(np.ones(tensor.shape, bool) if tensor.mask is None else tensor.mask)
