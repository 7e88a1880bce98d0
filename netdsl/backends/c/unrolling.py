"""Short walks over tables, such as the units of a small cascade, written out so that no table is read at run time."""

from __future__ import annotations

from collections.abc import Mapping

from netdsl.formula import Expr, Value, rewrite
from netdsl.ir import Assign, Block, Loop, assignments, axes_of, extent, loads

MOST_STATEMENTS = 600  # from one loop: a cascade of 33 units. Past that, flash matters more than the tables' time.

Fixed = Mapping[Expr, int]  # a value for each of some axes


class _KeepLoop(Exception):
    """The loop is too long, or the work of a turn is known only at run time."""


def unrolled(block: Block) -> Block:
    return [part for each in block for part in (_loop(each) if isinstance(each, Loop) else [each])]


def _loop(loop: Loop) -> Block:
    read = (load for each in assignments(loop.body) for load in (*loads(each.out), *loads(each.value)))
    if any(_is_table(load) and loop.axis in axes_of(load) for load in read):
        try:
            return _turns(loop, {})
        except _KeepLoop:
            pass
    return [Loop(loop.axis, unrolled(loop.body), loop.reverse)]


def _turns(loop: Loop, fixed: Fixed) -> Block:
    block: Block = []
    for turn in range(_count(loop.axis, fixed)):
        inner = {**fixed, loop.axis: turn}
        for each in loop.body:
            assert isinstance(each, Assign | Loop)
            block += _turns(each, inner) if isinstance(each, Loop) else _terms(each, inner)
        if len(block) > MOST_STATEMENTS:
            raise _KeepLoop
    return block


def _terms(statement: Assign, fixed: Fixed) -> Block:
    """A sum whose length comes from a table becomes a statement for each term."""
    for index in statement.axes:
        if index.value.limit and index not in fixed:
            return _turns(Loop(index, [statement]), fixed)
    return [statement.rewritten(lambda node: _known(node, fixed))]


def _count(index: Expr, fixed: Fixed) -> int:
    count = rewrite(index.value.limit, lambda node: _known(node, fixed)) if index.value.limit else None
    if extent(index) > MOST_STATEMENTS or (count and count.op != "const"):
        raise _KeepLoop
    return int(count.value) if count else extent(index)


def _known(node: Expr, fixed: Fixed) -> Value | None:
    if not _is_table(node):
        return fixed.get(node)
    place = tuple(rewrite(index, lambda part: _known(part, fixed)) for index in node.args)
    if all(index.op == "const" for index in place):
        return int(node.value.initial[tuple(int(index.value) for index in place)])
    return None


def _is_table(node: Expr) -> bool:
    return node.op == "load" and bool(node.value.constant and node.value.integer)
