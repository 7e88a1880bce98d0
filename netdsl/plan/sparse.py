"""Sparse links whose weights a program never changes, laid out so that each unit's sum stays in a register.

A plain list of edges adds to memory once for each edge, and so cannot be shared among threads. Here each unit's first
edges fill one row of a rectangle, and any more go into a second, narrower one. Short rows are padded with zero weights.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from netdsl.formula import Expr, rewrite, where
from netdsl.graph.patterns import Pairs
from netdsl.graph.wiring import Link
from netdsl.ir import Assign, Block, Buffer, Statement, add, axes_of, axis, loads, lookup, put
from netdsl.plan.fields import Frame, Weights
from netdsl.plan.irregular import Points, evaluated, points_of, stable_order

LEAST_EDGES = 1000  # fewer take no time either way
MOST_SHARE = 0.06  # of a masked matrix; a fuller one is quicker in whole vectors
TOGETHER = 16  # rows whose edges alternate in memory, so that their sums fill the widest vector
ROW_COST = 4  # of adding a row of the second rectangle to its unit, in edges


def is_fixed_and_sparse(link: Link, weights: Weights) -> bool:
    if not link.tensor or link.tensor not in weights.fixed or link.distance or link.diffusive:
        return False
    if isinstance(link.pattern, Pairs):
        return link.connections >= LEAST_EDGES
    if link.tensor.mask is None or link.pattern.local or link.index_map.choice:
        return False
    return LEAST_EDGES <= link.tensor.count <= MOST_SHARE * link.tensor.mask.size


def in_rectangles(statement: Statement, link: Link, frame: Frame, weights: Weights) -> Block:
    """Statements that add what the link's one plain statement does."""
    assert isinstance(statement, Assign)
    points = points_of(statement, frame.axes, weights)
    targets = evaluated(statement.out.args[-1], points)
    order, counts = stable_order(targets), np.bincount(targets)
    ends = np.cumsum(counts, dtype=np.int32)
    first = int(targets.min())
    counts, ends = counts[first:], ends[first:]
    width, narrow = _widths(counts)
    block: Block = []

    def add_rows(units: NDArray[Any], starts: NDArray[Any], width: int) -> None:
        sums = _row_sums(statement, link, frame, weights, points, order, starts, ends[units], width, block)
        row = axis(len(units))
        # A unit with no edges has padding that reads another's sources, which may not be finite.
        total = where(lookup((counts[units] > 0).astype(float), [row]), sums[(*frame.axes, row)], 0.0)
        block.append(add(statement.buffer[(*statement.out.args[:-1], lookup(units + first, [row]))], total))

    if width:
        add_rows(np.arange(len(counts)), ends - counts, width)
    if (rows := _rows_needed(counts, width, narrow)).any():
        units = np.repeat(np.arange(len(counts)), rows)
        numbers = np.arange(len(units)) - (np.cumsum(rows) - rows)[units]
        spread = stable_order(numbers)  # so that neighbouring rows add to different units
        add_rows(units[spread], ((ends - counts + width)[units] + numbers * narrow)[spread], narrow)
    return block


def _rows_needed(counts: NDArray[Any], width: int, narrow: int) -> NDArray[Any]:
    return np.asarray(-(-np.maximum(counts - width, 0) // narrow))


def _widths(counts: NDArray[Any]) -> tuple[int, int]:
    """The widths of the two rectangles that make for the least work."""
    distinct, units = np.unique(counts, return_counts=True)

    def work(widths: tuple[int, int]) -> int:
        return int(widths[0] * len(counts) + (widths[1] + ROW_COST) * units @ _rows_needed(distinct, *widths))

    firsts = sorted({0, *np.quantile(counts, np.linspace(0, 1, 21), method="lower").tolist()})
    return min(((width, 1 << power) for width in firsts for power in range(8)), key=work)


def _row_sums(
    statement: Assign,
    link: Link,
    frame: Frame,
    weights: Weights,
    points: Points,
    order: NDArray[Any],
    starts: NDArray[Any],  # of each row's edges in that order
    ends: NDArray[Any],
    width: int,
    block: Block,
) -> Buffer:
    """Add to the block the statements for one rectangle, and give the buffer that holds the sum of each row."""
    assert link.tensor
    tensor, spare = link.tensor, -len(starts) % TOGETHER
    starts, ends = (np.pad(each, (0, spare)).astype(np.int32).reshape(-1, 1, TOGETHER) for each in (starts, ends))
    slots = starts + np.arange(width, dtype=np.int32)[:, None]
    edges, at = order[np.minimum(slots, ends - 1)], tuple(map(axis, slots.shape))

    def laid_out(node: Expr) -> Expr | None:
        if node.op == "load" and node.value is weights[tensor]:
            places = np.ravel_multi_index([evaluated(index, points) for index in node.args], tensor.shape)
            return weights.rearranged(tensor, np.where(slots < ends, places.astype(np.int32)[edges], -1))[at]
        axes = axes_of(node)
        if axes and all(index in points for index in axes) and all(load.value.constant for load in loads(node)):
            return _narrowed(lookup(evaluated(node, points)[edges], at))
        return None

    sums = frame.field(f"{link.target.layer}.sums", (starts.size,), link.target.layer).buffer
    out = sums[(*frame.axes, at[0] * TOGETHER + at[2])]
    block += [put(out, 0.0), add(out, rewrite(statement.value, laid_out), at)]
    return sums


def _narrowed(entry: Expr) -> Expr:
    """The same number from a table of 16 bits, if that can hold it, since fetching the edges takes most of the time."""
    if entry.op != "load" or not entry.value.integer or np.ptp(values := entry.value.initial) >= 1 << 16:
        return entry
    middle = int(values.min()) + (1 << 15)
    narrow: Buffer = replace(entry.value, initial=values - middle, bits=16)
    return narrow[entry.args] + middle
