"""Statements run a unit at a time. The order and the links become tables, so the code stays the same size."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from netdsl.errors import SpecError
from netdsl.formula import Expr, equal, rewrite
from netdsl.formula.evaluate import FUNCTIONS
from netdsl.graph.order import generations
from netdsl.graph.wiring import Layer
from netdsl.ir import Assign, Block, Buffer, add, assignments, axes_of, axis, extent, loads, lookup, loop, when, written
from netdsl.plan.fields import Frame, Weights

Points = Mapping[Expr | None, NDArray[Any]]  # the value of each axis at each point


def at_unit(statement: Assign, unit: Expr, outer: Collection[Expr], weights: Weights, dense: bool = False) -> Assign:
    """The part of a statement that writes one unit. The outer axes stay as they are.

    Masked pairs are left out, since their sources may not be ready; `dense` keeps them where that is quicker.
    """
    position, size = statement.out.args[-1], statement.buffer.shape[-1]
    dense = dense or not any(load.value in weights.masks for load in loads(statement.value))
    if dense and position.op == "axis" and extent(position) == size:
        return statement.rewritten({position: unit}.get)
    points = points_of(statement, outer, weights)
    units = evaluated(position, points)
    if not units.size:
        return add(statement.buffer[(*statement.out.args[:-1], unit)], 0.0)
    groups = Groups(points, units, size, unit)

    def tabulated(node: Expr) -> Expr | None:
        if node == position and node.op != "const":
            # A unit that the statement does not write has no terms, but what it would read must still exist.
            return lookup(np.clip(np.arange(size), units.min(), units.max()), [unit])
        return groups.as_table(node)

    axes = (*(index for index in statement.axes if index in outer), *axes_of(groups.entry))
    out = statement.buffer[(*statement.out.args[:-1], unit)]
    return replace(
        statement,
        out=out,
        value=rewrite(statement.value, tabulated),
        axes=tuple(dict.fromkeys((*axes, *axes_of(unit)))),
    )


def stable_order(keys: NDArray[Any]) -> NDArray[Any]:
    """With each key's place below it, a plain sort is stable, and ten times as quick as `argsort`."""
    return np.sort(keys.astype(np.int64) << 32 | np.arange(len(keys))).astype(np.int32)


class Groups:
    """A statement's points, sorted by a key below `size`. The axis `within` runs over those whose key is `chosen`."""

    def __init__(self, points: Points, keys: NDArray[Any], size: int, chosen: Expr) -> None:
        self.points, self.chosen, self.counts = points, chosen, np.bincount(keys, minlength=size)
        self.order = stable_order(keys)
        count = lookup(self.counts, [chosen])
        self.within = axis(int(self.counts.max()), None if count.op == "const" else count)
        self.starts = np.cumsum(self.counts) - self.counts
        self.entry = lookup(self.starts, [chosen]) + self.within

    def tabulated(self, expr: Expr) -> Expr:
        return rewrite(expr, self.as_table)

    def as_table(self, node: Expr) -> Expr | None:
        """The node's value at the current point, if nothing but the point decides it."""
        axes, starts, counts = axes_of(node), self.starts, self.counts
        if not axes or any(i not in self.points for i in axes) or not all(load.value.constant for load in loads(node)):
            return None
        values = evaluated(node, self.points)[self.order]
        # Where each group's values count upwards, as the sources in a cascade do, only the first needs a table.
        if values.dtype.kind in "iu":
            firsts = np.where(counts, values[np.minimum(starts, len(values) - 1)], values[0])
            if (values == np.repeat(firsts - starts, counts) + np.arange(len(values))).all():
                return lookup(firsts, [self.chosen]) + self.within
        return lookup(values, [self.entry])


def in_unit_order(block: Block, frame: Frame, weights: Weights, present: Mapping[Buffer, int], layer: Layer) -> Block:
    """One loop over every element that the block writes, each after those that it reads.

    `present` gives the time index that the current step has at step 0, in buffers that also hold the past.
    """
    buffers = list(written(block))
    sizes = [buffer.shape[-1] for buffer in buffers]
    firsts = dict(zip(buffers, np.cumsum([0, *sizes]), strict=False))
    edges = [np.empty((2, 0), int)]
    for statement in assignments(block):
        points = points_of(statement, frame.axes, weights)
        reader = firsts[statement.buffer] + evaluated(statement.out.args[-1], points)
        for load in loads(statement.value):
            if load.value in firsts:
                now = evaluated(load.args[0], points) == present.get(load.value, 0)
                edges.append(np.stack([firsts[load.value] + evaluated(load.args[-1], points), reader])[:, now])
    order = [node for nodes in generations(sum(sizes), *np.concatenate(edges, axis=1)) for node in nodes]
    if len(order) < sum(sizes):
        raise SpecError(
            f"the units of `{layer.name}` depend on one another with no delay",
            layer.span,
            f"give the links `delay=1`, or let the layer settle: `settle {layer.name}`",
        )
    turn = axis(len(order))
    kind = lookup(np.repeat(np.arange(len(sizes)), sizes)[order], [turn])
    unit = lookup(np.concatenate([np.arange(size) for size in sizes])[order], [turn])
    body: Block = []
    for number, buffer in enumerate(buffers):
        parts: Block = [at_unit(s, unit, frame.axes, weights) for s in assignments(block) if s.buffer is buffer]
        body += when(equal(kind, number), parts)
    return loop(turn, body)


def points_of(statement: Assign, outer: Collection[Expr], weights: Weights) -> Points:
    """Every combination of the inner axes that no mask rules out. Any other axis, listed as None, is at 0."""
    inner = [index for index in statement.axes if index not in outer]
    grids = np.indices([1, *map(extent, inner)], np.int32).reshape(len(inner) + 1, -1)
    points = dict(zip((None, *inner), grids, strict=True))
    for load in loads(statement.value):
        if load.value in weights.masks:
            kept = evaluated(weights.masks[load.value][load.args], points)
            points = {index: values[kept] for index, values in points.items()}
    return points


def evaluated(expr: Expr, points: Points) -> NDArray[Any]:
    if expr.op in ("const", "axis"):
        return points[None] + expr.value if expr.op == "const" else points.get(expr, points[None])
    args = tuple(evaluated(arg, points) for arg in expr.args)
    return np.asarray(expr.value.initial[args] if expr.op == "load" else FUNCTIONS[expr.op](*args))
