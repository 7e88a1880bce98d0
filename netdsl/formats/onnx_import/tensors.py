"""What an ONNX tensor stands for during an import: constants, or units of the network that is being drafted.

The model is traced on a small batch. Each cell of a traced tensor holds the number of a unit, and the moment (a row of
the batch, and a time step) at which that unit is read. An operator that only moves cells therefore needs no layer, and
a transposition costs nothing until something reads its result.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
MOST_AXES, MOST_CELLS = 16, 2**24  # in one tensor
_UNIT_BITS = 32


class Unsupported(Exception):
    """What a node does that netdsl cannot, as the end of a sentence about that node."""


def require(condition: Any, what: str) -> None:
    if not condition:
        raise Unsupported(what)


class TooLarge(Unsupported):
    """A node takes the model past one of the import's limits."""


def within(condition: bool, what: str) -> None:
    if not condition:
        raise TooLarge(what)


def checked_shape(sizes: Any) -> tuple[int, ...]:
    """A shape that is safe to allocate."""
    shape = tuple(map(int, islice(sizes, MOST_AXES + 1)))
    within(len(shape) <= MOST_AXES, f"has a tensor of over {MOST_AXES} axes")
    if min(shape, default=0) < 0:
        raise ValueError(f"the shape {list(shape)} has a negative size")
    cells = math.prod(max(size, 1) for size in shape)
    within(cells <= MOST_CELLS, f"has a tensor of {cells:,} values, and the limit is {MOST_CELLS:,}")
    return shape


@dataclass(frozen=True)
class Traced:
    """A tensor that depends on the model's inputs. A cell that holds a constant has the moment 0 until it is placed."""

    cells: Array
    is_integer: bool = False

    @classmethod
    def of(cls, units: Any, moments: Any, is_integer: bool = False) -> Traced:
        return cls(np.asarray(units + (np.asarray(moments, np.int64) << _UNIT_BITS)), is_integer)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.cells.shape

    @property
    def ndim(self) -> int:
        return self.cells.ndim

    @property
    def units(self) -> Array:
        return np.asarray(self.cells & (2**_UNIT_BITS - 1))

    @property
    def moments(self) -> Array:
        return np.asarray(self.cells >> _UNIT_BITS)


@dataclass(frozen=True)
class Untraced:
    """A value that no layer holds, such as a class's label. All that is computed from it is untraced too."""

    classes: tuple[str, ...] = ()  # for a label, those that it is one of
    is_step: bool = False  # it counts the turns of a loop


Value = Any  # an Array of constants, a Traced or an Untraced


def moved(value: Value, move: Callable[[Array], Any]) -> Value:
    """The result of a function that only moves cells."""
    if isinstance(value, Traced):
        return replace(value, cells=np.asarray(move(value.cells)))
    return np.asarray(move(value))


def broadcast(value: Value, shape: Any) -> Value:
    return moved(value, lambda cells: np.broadcast_to(cells, checked_shape(shape)))


def constant(value: Value, what: str) -> Array:
    require(isinstance(value, np.ndarray), f"computes its {what} from the model's inputs")
    return np.asarray(value)


def compressed(array: Array) -> Array:
    """With size 1 along each axis that only repeats, so that it broadcasts back to the array."""
    for axis in range(array.ndim):
        if (array == (first := array.take([0], axis))).all():
            array = first
    return array


class Examples:
    """Splits tensors into their moments, of which a layer computes one at a time.

    The operator combines cells along the last `core` axes. `shape` is what one moment has of the other axes.
    """

    def __init__(self, tensors: Sequence[Traced], core: int = 0) -> None:
        self.lead = tensors[0].shape[: tensors[0].ndim - core]
        each = [tensor.moments.reshape(math.prod(self.lead), -1) for tensor in tensors]
        self.moments = each[0][:, 0]
        counts = np.bincount(self.moments)
        counts = counts[counts > 0]
        is_apart = all((moments == self.moments[:, None]).all() for moments in each) and np.ptp(counts) == 0
        require(is_apart, "combines different rows of the batch, or different time steps")
        self.order = np.argsort(self.moments, kind="stable").reshape(len(counts), -1)
        places = np.unravel_index(self.order[0], self.lead or (1,))
        sizes = [np.count_nonzero(np.bincount(along)) for along in places]
        self.shape = tuple(int(n) for n in (sizes if math.prod(sizes) == counts[0] else counts[:1]) if n > 1)

    def one(self, array: Array) -> Array:
        """What each moment has of an array of units or constants."""
        core = array.shape[len(self.lead) :]
        parts = array.reshape(-1, *core)[self.order]
        is_alike = (parts[1:] == parts[0]) | (parts[0] != parts[0])  # a NaN is refused later, as what it is
        require(is_alike.all(), "treats the rows of the batch, or the time steps, differently")
        return np.asarray(parts[0]).reshape(self.shape + core)

    def traced(self, units: Array, is_integer: bool = False) -> Traced:
        """The tensor in which every moment has these units."""
        core = units.shape[len(self.shape) :]
        cells = np.empty((len(self.moments), math.prod(core)), np.int64)
        cells[self.order] = units.reshape(self.order.shape[1], -1)
        whole = Traced.of(cells, self.moments[:, None], is_integer)
        return replace(whole, cells=whole.cells.reshape(checked_shape(self.lead + core)))
