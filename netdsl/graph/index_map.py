"""Which units a link joins and by which weights, written once as a nest of loops.

The planner turns an index map into statements, and `places` spells it out as arrays for everything else.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from typing import Any, Literal

from netdsl.formula import Expr, leaf
from netdsl.formula.expr import SCALAR
from netdsl.formula.shapes import Shape as Shape

Coordinates = tuple[Expr, ...]


@dataclass(frozen=True, eq=False)
class Counter:
    extent: int


class Table:
    """A flat NumPy array. One whose range is stated may be a function, so that it is not made until it is needed."""

    def __init__(self, values: Any | Callable[[], Any], bounds: tuple[int, int] | None = None) -> None:
        self._values, self._bounds = values, bounds

    @cached_property
    def values(self) -> Any:
        return self._values() if callable(self._values) else self._values

    @cached_property
    def bounds(self) -> tuple[int, int]:
        return self._bounds or (int(self.values.min()), int(self.values.max()))


def counter(extent: int) -> Expr:
    """A new loop variable, which runs from 0 to `extent` - 1."""
    return leaf(Counter(extent))


def listed(values: Any, at: Expr, bounds: tuple[int, int] | None = None) -> Expr:
    """`values[at]`, for a coordinate that arithmetic cannot give. The arguments are those of a `Table`."""
    return Expr("listed", (at,), Table(values, bounds))


def counters_in(*coordinates: Expr) -> list[Expr]:
    found = ([each] if each.op == "leaf" else counters_in(*each.args) for each in coordinates)
    return list(dict.fromkeys(chain.from_iterable(found)))


def extents(counters: Coordinates | list[Expr]) -> Shape:
    return tuple(each.value.extent for each in counters)


def are_counters(coordinates: Coordinates) -> bool:
    """Whether each coordinate is a counter of its own, so that together they visit each element once."""
    return all(each.op == "leaf" for each in coordinates) and len(set(coordinates)) == len(coordinates)


def viewed(shape: Shape, coordinates: Coordinates) -> Shape:
    """The shape that the coordinates index: the last of them runs over all the remaining axes, row by row."""
    leading = len(coordinates) - 1
    return (*(*shape, *[1] * leading)[:leading], math.prod(shape[leading:]))


def covers(coordinates: Coordinates, shape: Shape) -> bool:
    """Whether the coordinates are counters that visit each element of this shape once, in order."""
    return are_counters(coordinates) and extents(coordinates) == viewed(shape, coordinates)


def value_of(coordinate: Expr, counts: Mapping[Expr, Any]) -> Any:
    """The coordinate's value, given a number or an array for each counter."""
    if coordinate.op in ("leaf", "const"):
        return counts.get(coordinate, coordinate.value)
    args = [value_of(arg, counts) for arg in coordinate.args]
    return coordinate.value.values[args[0]] if coordinate.op == "listed" else SCALAR[coordinate.op](*args)


def places(coordinates: Coordinates, shape: Shape, counts: Mapping[Expr, Any]) -> Any:
    """The flat positions that the coordinates name in an array of this shape, and -1 where they lie outside it."""
    place, inside = 0, True
    for coordinate, size in zip(coordinates, viewed(shape, coordinates), strict=True):
        along, (low, high) = value_of(coordinate, counts), bounds(coordinate)
        place = place * size + along
        if low < 0 or high >= size:
            inside = inside & (along >= 0) & (along < size)
    return place if inside is True else (place + 1) * inside - 1


def bounds(coordinate: Expr) -> tuple[int, int]:
    """The lowest and the highest value that a coordinate can take."""
    match coordinate.op:
        case "const":
            return coordinate.value, coordinate.value
        case "leaf":
            return 0, coordinate.value.extent - 1
        case "listed":
            return coordinate.value.bounds  # type: ignore[no-any-return]
        case "neg":
            low, high = bounds(coordinate.args[0])
            return -high, -low
        case "add" | "sub" | "mul" as op:
            corners = [SCALAR[op](a, b) for a in bounds(coordinate.args[0]) for b in bounds(coordinate.args[1])]
            return min(corners), max(corners)
    raise TypeError(f"a coordinate is made with +, -, * and `listed`, not with `{coordinate.op}`")


@dataclass(frozen=True, eq=False)
class IndexMap:
    """For every combination of the counters: `net[target] += weights[weight] * values[source]`.

    A coordinate is a `counter`, arithmetic on counters and whole numbers, or a `listed` value. One coordinate numbers
    a side's units row by row; with more, each but the last takes one axis. A source outside its layer reads as 0.
    The coordinates of `weight` are counters or `listed` values, whose extents are the shape of the weights.
    """

    target: Coordinates
    source: Coordinates
    weight: Coordinates
    # With `mean` or `max`, the sources of one target are reduced first, and then take the one weight of that target.
    reduce: Literal["sum", "mean", "max"] = "sum"
    # A coordinate of `weight` that is no loop: the source's value chooses it, and the weight is then added as it is.
    # A value that is not one of its numbers chooses nothing.
    choice: Expr | None = None
    # These two are for a list of connections, which has one counter.
    delay: Expr | None = None  # of each connection, in place of the link's
    factor: Expr | None = None  # a constant that multiplies each connection's weight

    @cached_property
    def counters(self) -> list[Expr]:
        """The loops, from the outermost."""
        return [each for each in counters_in(*self.target, *self.weight, *self.source) if each is not self.choice]

    @property
    def choices(self) -> int:
        """How many rows of weights a source's value chooses among; 0 if it multiplies them instead."""
        return int(self.choice.value.extent) if self.choice else 0

    @property
    def weight_shape(self) -> Shape:
        return tuple(bounds(coordinate)[1] + 1 for coordinate in self.weight)

    @cached_property
    def connections(self) -> int:
        return math.prod(extents(self.counters))

    @property
    def field_size(self) -> int:
        """How many sources each target has, if the target's coordinates are counters."""
        return self.connections // math.prod(extents(counters_in(*self.target)))

    @property
    def shared_axes(self) -> int:
        """How many of the target's first coordinates make no difference to the weight."""
        shared = [{*counters_in(coordinate)}.isdisjoint(counters_in(*self.weight)) for coordinate in self.target]
        return [*shared, False].index(False)

    def padding(self, source: Shape) -> list[tuple[int, int]]:
        """How far each coordinate reaches before and after a source of this shape."""
        reach = zip(map(bounds, self.source), viewed(source, self.source), strict=True)
        return [(max(0, -low), max(0, high + 1 - size)) for (low, high), size in reach]

    def spelt_out(self, coordinate: Expr) -> Any:
        """A coordinate's value for each one in a list of connections."""
        import numpy as np

        return value_of(coordinate, {self.counters[0]: np.arange(self.connections)})

    def among(self, connections: Any) -> IndexMap:
        """Some of a list of connections, by their numbers."""
        new, counts = counter(len(connections)), {self.counters[0]: connections}

        def part(coordinate: Expr | None) -> Any:
            return coordinate and listed(value_of(coordinate, counts), new)

        weight = listed(value_of(self.weight[0], counts), new, bounds(self.weight[0]))
        ends = (part(self.target[0]),), (part(self.source[0]),)
        return IndexMap(*ends, (weight,), delay=part(self.delay), factor=part(self.factor))

    def both_ways(self) -> IndexMap:
        """A list of connections within one side, and then their reverses, which have the same weights."""
        import numpy as np

        twice = self.among(np.tile(np.arange(self.connections), 2))
        a, b, (new,) = self.spelt_out(self.source[0]), self.spelt_out(self.target[0]), twice.counters
        return replace(twice, source=(listed(np.append(a, b), new),), target=(listed(np.append(b, a), new),))

    def reversed(self) -> IndexMap:
        """The same connections and weights, from target to source."""
        return replace(self, target=self.source, source=self.target)
