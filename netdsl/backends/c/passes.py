"""Rewrites of a program that a C compiler may not make itself, since they reorder sums or need the tables' contents."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from netdsl.backends.c.storage import LANES
from netdsl.backends.c.unrolling import unrolled
from netdsl.formula import Expr, name, rewrite
from netdsl.ir import Assign, Block, Buffer, Loop, add, affine, axes_of, axis, extent, fill, loads, written
from netdsl.ir.forwarding import without_copies
from netdsl.ir.uses import uses_of, visits_of

BUNDLE = 12  # links into one unit that are added together first. Each smaller number gets a loop too.


def improved(block: Block) -> Block:
    block = without_copies(block)
    arguments = [buffer for buffer in uses_of(visits_of(block)) if buffer.external]
    return _reordered(unrolled(block), (), {*written(block), *arguments})


def _reordered(block: Block, bound: tuple[Expr, ...], changed: set[Buffer]) -> Block:
    result: Block = []
    for statement in block:
        if isinstance(statement, Loop):
            result.append(replace(statement, body=_reordered(statement.body, (*bound, statement.axis), changed)))
        elif isinstance(statement, Assign):
            free = [index for index in statement.axes if index not in bound]
            placing = [index for index in free if index in axes_of(statement.out)]
            if statement.op != "add" or statement.buffer.integer or not free or any(i.value.limit for i in free):
                result.append(statement)
            elif placing:
                result += _by_target(statement, placing[-1], changed)
            else:
                result += _in_lanes(statement, max(free, key=extent))
    return result


def _in_lanes(statement: Assign, index: Expr) -> Block:
    """A long sum onto one element, as a vector of partial sums."""
    moving = [load for load in loads(statement.value) if index in axes_of(load)]
    steady = all(not load.value.integer and affine(load.args[-1])[0].get(index) == 1 for load in moving)
    if extent(index) < 6 * LANES or not moving or not steady:
        return [statement]
    sums = Buffer("partial sums", (LANES,), scratch=True, family=statement.buffer.family)
    (vectors, rest), lane = divmod(extent(index), LANES), axis(LANES)
    spread = statement.rewritten({index: axis(vectors) * LANES + lane}.get)
    block: Block = [fill(sums, 0.0), replace(spread, out=sums[lane]), add(statement.out, sums[axis(LANES)])]
    return block + ([statement.rewritten({index: axis(rest) + vectors * LANES}.get)] if rest else [])


def _by_target(statement: Assign, index: Expr, changed: set[Buffer]) -> Block:
    """A list of links, in bundles that share a target: full ones, and then one of each target's remaining links.

    Targets take turns, so that no addition waits for the one before it.
    """
    tables = [
        load
        for load in dict.fromkeys((*loads(statement.out), *loads(statement.value)))
        if load.args[-1:] == (index,) and load.value not in changed and load.value.shape[-1] == extent(index)
    ]
    targets = [load for load in tables if load in loads(statement.out)]
    rest = [rewrite(part, dict.fromkeys(tables, name("entry")).get) for part in (statement.out, statement.value)]
    if len(targets) != 1 or len(targets[0].args) != 1 or any(index in axes_of(part) for part in rest):
        return [statement]
    links = np.argsort(targets[0].value.initial, kind="stable")
    units = targets[0].value.initial[links]
    first, end = np.searchsorted(units, units), np.searchsorted(units, units, "right")
    turns = np.arange(len(units)) - first
    sizes = np.minimum(BUNDLE, end - first - turns // BUNDLE * BUNDLE)
    block: Block = []
    for size in np.unique(sizes)[::-1].tolist():
        chosen = sizes == size
        order = links[chosen].reshape(-1, size)[np.argsort(turns[chosen][::size], kind="stable")]
        at, moved = tuple(map(axis, order.shape)), {}
        for load in tables:
            values = load.value.initial[..., order[:, :1] if load in targets else order]
            table = replace(load.value, shape=values.shape, initial=values)
            moved[load] = table[(*load.args[:-1], at[0], 0 if load in targets else at[1])]
        out, value = (rewrite(part, moved.get) for part in (statement.out, statement.value))
        block.append(add(out, value, (*(other for other in statement.axes if other != index), *at)))
    return block
