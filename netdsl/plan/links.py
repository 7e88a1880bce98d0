"""Every pattern of link as the same thing: a set of axes, and at each point a source, a target and a weight."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from netdsl.formula import Expr, call, const, where
from netdsl.graph.wiring import Full, Link, OneToOne, Pairs, Pool, Window
from netdsl.ir import Block, add, axis, lookup, put, raise_to
from netdsl.plan.fields import Field, Frame, Grid, Weights

Reader = Callable[[Expr, Expr], Expr]  # a unit of the source layer, at a delay


@dataclass(frozen=True)
class Connection:
    axes: tuple[Expr, ...]
    pre: Expr  # the source's value
    unit: Expr  # the target's place in its layer
    weight: Expr


def padding(link: Link) -> list[tuple[int, int]]:
    """The zeros before and after each axis that a window slides over."""
    if not isinstance(window := link.pattern, Window):
        return []
    pads = []
    for d, before in enumerate(window.before):
        reach = (window.positions[d] - 1) * window.stride[d] + (window.size[d] - 1) * window.dilation[d] + 1
        pads.append((before, max(0, reach - before - link.source.shape[d])))
    return pads


class Linker:
    """Adds a link's statements to `block`. With `in_place`, sources may change between units, so none is copied."""

    def __init__(self, frame: Frame, weights: Weights, block: Block, in_place: bool = False) -> None:
        self.frame, self.weights, self.block, self.in_place = frame, weights, block, in_place

    def feed(self, link: Link, read: Reader, net: Field, taps: Sequence[int] | None = None) -> None:
        """Add what the link carries to its target's net input: over all its delays, or only some."""
        taps = range(len(link.delays)) if taps is None else taps
        if isinstance(link.pattern, Pool) and link.pattern.by == "max":
            for tap in taps:
                self._largest(link, self.connection(link, read, [tap]), net)
        elif taps:
            c = self.connection(link, read, taps)
            gap = c.pre - c.weight
            term = self.weights.masked(c.weight, gap * gap) if link.distance else c.weight * c.pre
            share = 1 / math.prod(link.pattern.size) if isinstance(link.pattern, Pool) else 1.0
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
        chosen = np.array(range(len(link.delays)) if taps is None else taps)
        tap = axis(len(chosen))
        delay = lookup(np.array(link.delays)[chosen], [tap])
        sources, targets = link.source.indices(), link.target.indices()
        match link.pattern:
            case Full():
                to, source = Grid(targets.shape, [targets]), Grid(sources.shape, [sources])
                axes, unit, pre = (*to.axes, *source.axes), to.pick(targets), read(source.pick(sources), delay)
                place = [source.position, to.position] if link.transposed else [to.position, source.position]
            case OneToOne() | Pairs() as pattern:
                if isinstance(pattern, Pairs):
                    sources, targets = sources.ravel()[pattern.sources], targets.ravel()[pattern.targets]
                sources = sources.reshape(targets.shape)
                grid = Grid(targets.shape, [targets, sources])
                axes, unit, pre, place = grid.axes, grid.pick(targets), read(grid.pick(sources), delay), [grid.position]
            case Window() | Pool() as pattern:
                positions, offsets = tuple(map(axis, pattern.positions)), tuple(map(axis, pattern.size))
                targets = targets.reshape(*pattern.positions, -1)
                sources = sources.reshape(*sources.shape[: len(offsets)], -1)
                outward = axis(targets.shape[-1])
                inward = axis(sources.shape[-1]) if isinstance(pattern, Window) else outward
                axes, unit = (*positions, outward, *offsets, inward), lookup(targets, (*positions, outward))
                pre = self._under(link, sources, (*positions, *offsets, inward), tap, delay, read)
                place = [outward]
                if isinstance(pattern, Window):
                    place = [*(() if pattern.shared else positions), outward, *offsets, inward]
        place = [lookup(chosen, [tap]), *place] if link.tapped else place
        weight = self.weights[link.tensor][tuple(place)] if link.tensor else const(1.0)
        return Connection((tap, *axes), pre, unit, weight)

    def _under(
        self, link: Link, sources: NDArray[Any], at: tuple[Expr, ...], tap: Expr, delay: Expr, read: Reader
    ) -> Expr:
        """The source's value under one element of a window at one position."""
        pattern = link.pattern
        assert isinstance(pattern, Window | Pool)
        rank = len(pattern.size)
        dilation = pattern.dilation if isinstance(pattern, Window) else [1] * rank
        point = [*(at[d] * pattern.stride[d] + at[rank + d] * dilation[d] for d in range(rank)), at[-1]]
        if not np.any(pads := padding(link)):
            return read(lookup(sources, point), delay)
        padded = np.pad(sources, [*pads, (0, 0)], constant_values=-1)
        if self.in_place:
            unit = lookup(padded, point)
            return where(unit >= 0, read(call("max", unit, 0), delay), 0.0)
        taps = tap.value.extent if tap.op == "axis" else 1
        copy = self.frame.field(f"{link.source.layer}.padded", (taps, *padded.shape), link.source.layer)
        inside = tuple(map(axis, sources.shape))
        shifted = [index + before for index, (before, _) in zip(inside, [*pads, (0, 0)], strict=True)]
        self.block.append(put(copy.load(lookup(copy.index, (tap, *shifted))), read(lookup(sources, inside), delay)))
        return copy.load(lookup(copy.index, (tap, *point)))
