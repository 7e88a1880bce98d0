"""All of a network's values in one flat array, the trainable ones first, with each independent value once."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from netdsl.graph.wiring import Tensor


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
        """A tensor in its own shape. Do not write to it: it is a copy only where some pairs are masked or shared."""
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


def _independent(tensor: Tensor) -> NDArray[Any] | None:
    if not tensor.symmetric:
        return tensor.mask
    return np.triu(np.ones(tensor.shape, bool) if tensor.mask is None else tensor.mask)
