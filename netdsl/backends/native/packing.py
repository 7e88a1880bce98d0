"""What is worth working out before a nest, and outside as many loops as possible.

That is a transposed copy of an operand which is read many times in the wrong direction, or a costly part of a formula
which is the same for many rows and steps, such as a time constant's `exp`.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial

from netdsl.backends.native.nests import Changes, Nest, Repeat, Schedule, calls_back, nests
from netdsl.backends.native.vectors import OPERATIONS, Orientation
from netdsl.formula import Expr, rewrite
from netdsl.ir import Buffer, Callback, axes_of, extent, is_whole, loads, put

LEAST_REUSE = 32  # of a part of a formula that is worked out beforehand


def with_packs(schedule: Schedule, orientation: Orientation) -> Schedule:
    def copies(nest: Nest) -> list[Nest]:
        lanes = orientation.best(nest)
        return [_pack(nest, load, lanes.axis) for load in dict.fromkeys(lanes.packs)]

    return [item for item, _ in _packed(schedule, copies)]


def with_steady_parts(schedule: Schedule) -> Schedule:
    changes = Changes(schedule)
    packed = _packed(schedule, lambda nest: [_pack(nest, part) for part in _steady_parts(nest, changes)])
    return [item for item, _ in packed]


def _packed(schedule: Schedule, copies: Callable[[Nest], list[Nest]]) -> list[tuple[Nest | Repeat | Callback, bool]]:
    """Each item, and whether it is a copy that may move out of the loops around it."""
    result: list[tuple[Nest | Repeat | Callback, bool]] = []
    for item in schedule:
        if isinstance(item, Nest):
            result += [(copy, True) for copy in copies(item)]
        elif isinstance(item, Repeat):
            changed = {statement.buffer for nest in nests(item.body) for statement in nest.statements}
            movable, inner, item.body = not calls_back(item.body), _packed(item.body, copies), []
            for step, is_copy in inner:
                if is_copy and movable and isinstance(step, Nest) and _is_invariant(step, item.axis, changed):
                    step.bound = step.bound[:-1]
                    result.append((step, True))
                else:
                    item.body.append(step)
        result.append((item, False))
    return result


def _steady_parts(nest: Nest, changes: Changes) -> list[Expr]:
    written = {statement.buffer for statement in nest.statements}
    found: dict[Expr, None] = {}

    def note(part: Expr, axes: list[Expr]) -> Expr | None:
        if part.op not in OPERATIONS or is_whole(part):
            return part if part.op == "load" else None
        own, others = ([index for index in axes if (index in axes_of(part)) == is_own] for is_own in (True, False))
        if not own or math.prod(map(extent, others)) * changes.steady_turns(nest, part) < LEAST_REUSE:
            return None
        if any(index.value.limit for index in own) or any(a.value in written or a.value.external for a in loads(part)):
            return None
        found[part] = None
        return part

    for statement in nest.statements:
        rewrite(statement.value, partial(note, axes=[index for index in statement.axes if index not in nest.bound]))
    return list(found)


def _pack(nest: Nest, part: Expr, lane: Expr | None = None) -> Nest:
    axes = tuple(sorted((index for index in axes_of(part) if index not in nest.bound), key=lambda index: index == lane))
    name = f"{part.value if part.op == 'load' else part.op}.packed"
    packed = Buffer(name, tuple(map(extent, axes)), is_whole(part), scratch=True)[axes]
    nest.statements = [statement.rewritten({part: packed}.get) for statement in nest.statements]
    return Nest(axes, [put(packed, part)], nest.bound, independent=True)


def _is_invariant(copy: Nest, index: Expr, changed: set[Buffer]) -> bool:
    formulas = [copy.statements[0].value, *(free.value.limit for free in copy.axes if free.value.limit)]
    return not any(index in axes_of(expr) or any(load.value in changed for load in loads(expr)) for expr in formulas)
