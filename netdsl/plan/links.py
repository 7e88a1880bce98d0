"""A link's index map as statements: a set of axes, and at each point a source, a target and a weight."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from netdsl.errors import SpecError
from netdsl.formula import Expr, call, const, equal, rewrite, where
from netdsl.graph.index_map import Coordinates, counters_in, covers, value_of, viewed
from netdsl.graph.wiring import Link
from netdsl.ir import Block, add, affine, axis, extent, lookup, put, raise_to
from netdsl.plan.fields import Field, Frame, Grid, Weights

Reader = Callable[[Expr, Expr], Expr]  # a unit of the source layer, at a delay


@dataclass(frozen=True)
class Connection:
    axes: tuple[Expr, ...]
    pre: Expr  # the source's value; in a lookup, 1 if that chooses a row and otherwise 0
    unit: Expr  # the target's place in its layer
    weight: Expr
    delay: Expr = const(0)
    factor: Expr = const(1.0)  # a constant on the weight, by which `pre` is already multiplied


class LinkPlanner:
    """Adds a link's statements to `block`. With `in_place`, sources may change between units, so none is copied."""

    def __init__(self, frame: Frame, weights: Weights, block: Block, in_place: bool = False) -> None:
        self.frame, self.weights, self.block, self.in_place = frame, weights, block, in_place

    def feed(
        self, link: Link, read: Reader, net: Field, taps: Sequence[int] | None = None, own: Reader | None = None
    ) -> None:
        """Add what the link carries to its target's net input: over all its delays, or only some.

        A diffusive link reads the target layer too, through `own`.
        """
        taps = range(len(link.delays)) if taps is None else taps
        if link.index_map.reduce == "max":
            for tap in taps:
                self._largest(link, self.connection(link, read, [tap]), net)
        elif taps:
            c = self.connection(link, read, taps)
            if link.diffusive and own:
                c = replace(c, pre=c.pre - c.factor * own(c.unit, c.delay))
            gap = c.pre - c.weight
            term = self.weights.masked(c.weight, gap * gap) if link.distance else c.weight * c.pre
            share = 1 / link.index_map.field_size if link.index_map.reduce == "mean" else 1.0
            self.block.append(add(net.load(c.unit), term * share, c.axes))

    def _largest(self, link: Link, c: Connection, net: Field) -> None:
        name = link.target.layer
        largest = self.frame.field(f"{name}.pooled", net.shape, name)
        self.block += [
            put(Grid(net.shape)[largest], -math.inf),
            raise_to(largest.load(c.unit), c.pre),
            add(net.load(c.unit), c.weight * largest.load(c.unit)),
        ]

    def connection(self, link: Link, read: Reader, taps: Sequence[int] | None = None) -> Connection:
        if link.index_map.delay:  # one loop over the connections serves all of their delays
            link, taps = link if taps is None else link.at_taps(taps), [0]
        chosen = np.array(range(len(link.delays)) if taps is None else taps)
        tap = axis(len(chosen))
        index_map, loops = link.index_map, _Loops(link)
        delay = loops.index(index_map.delay) if index_map.delay else lookup(np.array(link.delays)[chosen], [tap])
        unit = loops.unit(index_map.target, link.target.indices())
        if index_map.choice:
            loops.chosen, pre = self._chosen(link, loops, tap, delay, read)
        elif np.any(pads := index_map.padding(link.source.shape)):
            pre = self._padded(link, loops, pads, tap, delay, read)
        else:
            pre = read(loops.unit(index_map.source, link.source.indices()), delay)
        place = [*[lookup(chosen, [tap])] * link.tapped, *map(loops.index, index_map.weight)]
        weight = self.weights[link.tensor][tuple(place)] if link.tensor else const(1.0)
        factor = loops.index(index_map.factor) if index_map.factor else const(1.0)
        return Connection((tap, *loops.axes), factor * pre, unit, weight, delay, factor)

    def _chosen(self, link: Link, loops: _Loops, tap: Expr, delay: Expr, read: Reader) -> tuple[Expr, Expr]:
        """The row that the source's value chooses, and whether it does. Any value at all gives a row that exists."""
        if self.in_place:
            message = f"the lookup of `{link.source.layer}` lies in a cycle whose units are updated one at a time"
            raise SpecError(message, link.span, "give the link a delay, or read a layer outside the cycle")
        sources, shape = link.source.indices(), (extent(tap), *link.source.shape)
        rows = self.frame.field(f"{link.source.layer}.row", shape, integer=True)
        rows.buffer.bounds = (0, link.index_map.choices - 1)
        found = self.frame.field(f"{link.source.layer}.found", shape)
        inside = tuple(map(axis, sources.shape))
        value, at = read(lookup(sources, inside), delay), lookup(rows.index, (tap, *inside))
        row = call("floor", call("min", call("max", value, 0.0), link.index_map.choices - 1.0))  # `max` drops a NaN
        statements = put(rows.load(at), row), put(found.load(at), where(equal(value, row), 1.0, 0.0))
        self.block += [replace(statement, passive=True) for statement in statements]
        at = lookup(rows.index, (tap, *map(loops.index, link.index_map.source)))
        return rows.load(at), found.load(at)

    def _padded(
        self, link: Link, loops: _Loops, pads: list[tuple[int, int]], tap: Expr, delay: Expr, read: Reader
    ) -> Expr:
        """The source's value, where the index map reaches outside it. A copy with a border of zeros avoids a test."""
        sources = link.source.indices().reshape(viewed(link.source.shape, link.index_map.source))
        padded = np.pad(sources, pads, constant_values=-1)
        point = []
        for coordinate, (before, _) in zip(link.index_map.source, pads, strict=True):
            terms, offset = affine(loops.index(coordinate) + before)
            point.append(sum((term * factor for term, factor in terms.items()), const(offset)))
        if self.in_place:
            unit = lookup(padded, point)
            return where(unit >= 0, read(call("max", unit, 0), delay), 0.0)
        copy = self.frame.field(f"{link.source.layer}.padded", (extent(tap), *padded.shape), link.source.layer)
        inside = tuple(map(axis, sources.shape))
        shifted = [index + before for index, (before, _) in zip(inside, pads, strict=True)]
        self.block.append(put(copy.load(lookup(copy.index, (tap, *shifted))), read(lookup(sources, inside), delay)))
        return copy.load(lookup(copy.index, (tap, *point)))


class _Loops:
    """The counters of a link's index map, as axes of the array program."""

    def __init__(self, link: Link) -> None:
        sides = ((link.index_map.target, link.target), (link.index_map.source, link.source))
        self.grids: dict[Expr, Grid] = {}
        self.chosen: Expr | None = None  # the value of the one counter that is no loop
        for counter in link.index_map.counters:
            # A counter over a selection such as `x[:, 1:]` is split into its axes, so that no table is needed.
            whole = [units.indices() for side, units in sides if side == (counter,) and covers(side, units.shape)]
            shape = whole[0].shape if whole else (counter.value.extent,)
            self.grids[counter] = Grid(shape, [indices.reshape(shape) for indices in whole])
        self.axes = [index for grid in self.grids.values() for index in grid.axes]

    def index(self, coordinate: Expr) -> Expr:
        def lowered(node: Expr) -> Expr | None:
            if node.op == "listed":
                return lookup(node.value.values, [self.index(node.args[0])])
            if node.op == "leaf":
                return self.grids[node].position if node in self.grids else self.chosen
            return None

        return rewrite(coordinate, lowered)

    def unit(self, coordinates: Coordinates, units: NDArray[Any]) -> Expr:
        """The number in its layer of the unit that the coordinates name among `units`."""
        if len(coordinates) == 1 and len(counters := counters_in(*coordinates)) == 1:  # one lookup, not two in turn
            grid, counts = self.grids[counters[0]], {counters[0]: np.arange(counters[0].value.extent)}
            return grid.pick(units.ravel().astype(np.int32)[value_of(coordinates[0], counts)].reshape(grid.shape))
        return lookup(units.reshape(viewed(units.shape, coordinates)), [*map(self.index, coordinates)])
