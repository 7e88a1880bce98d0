"""Arrays of units as the planner sees them. A buffer holds a layer's units flat, and a field gives them their shape."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from netdsl.formula import Expr, Value, const, where
from netdsl.graph.wiring import Shape, Tensor, Wiring
from netdsl.ir import Buffer, axis, lookup


@dataclass(frozen=True, eq=False)
class Field:
    index: NDArray[Any]  # the flat position of each element, in the field's shape
    load: Callable[[Expr], Expr]  # the value at a flat position

    @classmethod
    def of(cls, shape: Shape, load: Callable[[Expr], Expr]) -> Field:
        return cls(np.arange(math.prod(shape)).reshape(shape), load)

    @property
    def shape(self) -> Shape:
        return tuple(self.index.shape)

    @property
    def first(self) -> Expr:
        return self.load(const(int(self.index.flat[0])))

    @property
    def buffer(self) -> Buffer:
        found: Buffer = self.first.value
        return found


class Grid:
    """Axes that visit an array: just one if every index array given steps evenly, since long axes vectorise best."""

    def __init__(self, shape: Shape, indices: Iterable[NDArray[Any]] = (), flat: bool = True) -> None:
        self.shape = shape
        uneven = (np.diff(np.broadcast_to(index, shape).ravel(), 2).any() for index in indices)
        even = len(shape) < 2 or (flat and not any(uneven))
        self.sizes = (math.prod(shape),) if even else shape
        self.axes = tuple(map(axis, self.sizes))
        self.position = sum((index * math.prod(self.sizes[d + 1 :]) for d, index in enumerate(self.axes)), const(0))

    def pick(self, values: Any) -> Expr:
        """The element of a constant array, broadcast to the grid's shape."""
        array = np.asarray(values)
        array = array.reshape(array.shape[max(0, array.ndim - len(self.shape)) :])
        if self.sizes != self.shape:
            return lookup(np.broadcast_to(array, self.shape).ravel(), self.axes)
        return lookup(array, [self.axes[d] if array.shape[d] > 1 else const(0) for d in range(-array.ndim, 0)])

    def __getitem__(self, field: Field) -> Expr:
        return field.load(self.pick(field.index))


@dataclass(frozen=True)
class Frame:
    """The axes that come before a layer's units: time, a sweep if settling is taped, and the row."""

    axes: tuple[Expr, ...]
    sizes: Shape

    def field(self, name: str, shape: Shape = (), family: Hashable = None, integer: bool = False) -> Field:
        buffer = Buffer(name, (*self.sizes, math.prod(shape)), integer, scratch=True, family=family)
        return Field.of(shape, lambda unit: buffer[(*self.axes, unit)])


class Weights(dict[Tensor, Buffer]):
    """A buffer for each tensor: of its own shape for a link's, and flat for a layer's.

    The program neither changes the `fixed` ones nor finds their gradient, so it may read them in an order of its own.
    """

    def __init__(self, wiring: Wiring, fixed: Iterable[Tensor] = ()) -> None:
        self.fixed = set(fixed)
        self.copies: dict[Buffer, tuple[Tensor, NDArray[Any]]] = {}  # from `rearranged`
        self.of_links = {link.tensor for link in wiring.links}
        for tensor in wiring.tensors:
            shape = tensor.shape if tensor in self.of_links else (math.prod(tensor.shape),)
            self[tensor] = Buffer(tensor.key, shape, family=tensor)
        self.masks = {
            buffer: Buffer("mask", buffer.shape, initial=tensor.mask, constant=True, family=tensor)
            for tensor, buffer in self.items()
            if tensor.mask is not None
        }

    def masked(self, weight: Expr, value: Value) -> Expr:
        """The value, or 0 where a mask has taken this weight away."""
        mask = self.masks.get(weight.value)
        return where(mask[weight.args] if mask else 1.0, value, 0.0)

    def rearranged(self, tensor: Tensor, places: NDArray[Any]) -> Buffer:
        """A buffer that will hold a fixed tensor's values at these flat places, and 0 where a place is -1."""
        buffer = Buffer(f"{tensor.key}.rearranged", places.shape)
        self.copies[buffer] = tensor, places
        return buffer

    def field(self, tensor: Tensor) -> Field:
        return Field.of(tensor.shape, self[tensor].__getitem__)
