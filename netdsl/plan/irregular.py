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


def at_unit(statement: Assign, unit: Expr, outer: Collection[Expr], weights: Weights, dense: bool = False) -> Assign:
    """The part of a statement that writes one unit. The outer axes stay as they are.

    Masked pairs are left out, since their sources may not be ready; `dense` keeps them where that is quicker.
    """
    position, size = statement.out.args[-1], statement.buffer.shape[-1]
    dense = dense or not any(load.value in weights.masks for load in loads(statement.value))
    if dense and position.op == "axis" and extent(position) == size:
        return statement.rewritten({position: unit}.get)
    points = _points(statement, outer, weights)
    units = _evaluated(position, points)
    if not units.size:
        return add(statement.buffer[(*statement.out.args[:-1], unit)], 0.0)
    order, counts = np.argsort(units, kind="stable"), np.bincount(units, minlength=size)
    count = lookup(counts, [unit])
    within = axis(int(counts.max()), None if count.op == "const" else count)
    starts = np.cumsum(counts) - counts
    entry = lookup(starts, [unit]) + within

    def listed(values: NDArray[Any]) -> Expr:
        """Where each unit's values count upwards, as the sources in a cascade do, only the first needs a table."""
        if values.dtype.kind in "iu":
            firsts = np.where(counts, values[np.minimum(starts, len(values) - 1)], values[0])
            if (values == np.repeat(firsts - starts, counts) + np.arange(len(values))).all():
                return lookup(firsts, [unit]) + within
        return lookup(values, [entry])

    def tabulated(node: Expr) -> Expr | None:
        if node == position and node.op != "const":
            # A unit that the statement does not write has no terms, but what it would read must still exist.
            return lookup(np.clip(np.arange(size), units.min(), units.max()), [unit])
        fixed = all(index in points for index in axes_of(node)) and all(load.value.constant for load in loads(node))
        return listed(_evaluated(node, points)[order]) if fixed and axes_of(node) else None

    axes = (*(index for index in statement.axes if index in outer), *axes_of(entry))
    out = statement.buffer[(*statement.out.args[:-1], unit)]
    return replace(
        statement,
        out=out,
        value=rewrite(statement.value, tabulated),
        axes=tuple(dict.fromkeys((*axes, *axes_of(unit)))),
    )


def in_unit_order(block: Block, frame: Frame, weights: Weights, present: Mapping[Buffer, int], layer: Layer) -> Block:
    """One loop over every element that the block writes, each after those that it reads.

    `present` gives the time index that the current step has at step 0, in buffers that also hold the past.
    """
    buffers = list(written(block))
    sizes = [buffer.shape[-1] for buffer in buffers]
    firsts = dict(zip(buffers, np.cumsum([0, *sizes]), strict=False))
    edges = [np.empty((2, 0), int)]
    for statement in assignments(block):
        points = _points(statement, frame.axes, weights)
        reader = firsts[statement.buffer] + _evaluated(statement.out.args[-1], points)
        for load in loads(statement.value):
            if load.value in firsts:
                now = _evaluated(load.args[0], points) == present.get(load.value, 0)
                edges.append(np.stack([firsts[load.value] + _evaluated(load.args[-1], points), reader])[:, now])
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


def _points(statement: Assign, outer: Collection[Expr], weights: Weights) -> dict[Expr | None, NDArray[Any]]:
    """Every combination of the inner axes that no mask rules out. Any other axis, listed as None, is at 0."""
    inner = [index for index in statement.axes if index not in outer]
    grids = np.indices([1, *map(extent, inner)], np.int32).reshape(len(inner) + 1, -1)
    points = dict(zip((None, *inner), grids, strict=True))
    for load in loads(statement.value):
        if load.value in weights.masks:
            kept = _evaluated(weights.masks[load.value][load.args], points)
            points = {index: values[kept] for index, values in points.items()}
    return points


def _evaluated(expr: Expr, points: Mapping[Expr | None, NDArray[Any]]) -> NDArray[Any]:
    if expr.op in ("const", "axis"):
        return points[None] + expr.value if expr.op == "const" else points.get(expr, points[None])
    args = tuple(_evaluated(arg, points) for arg in expr.args)
    return np.asarray(expr.value.initial[args] if expr.op == "load" else FUNCTIONS[expr.op](*args))
