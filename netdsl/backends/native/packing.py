"""Transposed copies of operands that a nest reads many times in the wrong direction."""

from __future__ import annotations

from netdsl.backends.native.nests import Nest, Repeat, Schedule, calls_back, nests
from netdsl.backends.native.vectors import Orientation
from netdsl.formula import Expr
from netdsl.ir import Buffer, Callback, axes_of, extent, loads, put


def with_packs(schedule: Schedule, orientation: Orientation) -> Schedule:
    return [item for item, _ in _packed(schedule, orientation)]


def _packed(schedule: Schedule, orientation: Orientation) -> list[tuple[Nest | Repeat | Callback, bool]]:
    """Each item, and whether it is a copy that may move out of the loops around it."""
    result: list[tuple[Nest | Repeat | Callback, bool]] = []
    for item in schedule:
        if isinstance(item, Nest):
            lanes = orientation.best(item)
            result += [(_pack(item, load, lanes.axis), True) for load in dict.fromkeys(lanes.packs) if lanes.axis]
        elif isinstance(item, Repeat):
            changed = {statement.buffer for nest in nests(item.body) for statement in nest.statements}
            movable, inner, item.body = not calls_back(item.body), _packed(item.body, orientation), []
            for step, is_copy in inner:
                if is_copy and movable and isinstance(step, Nest) and _is_invariant(step, item.axis, changed):
                    step.bound = step.bound[:-1]
                    result.append((step, True))
                else:
                    item.body.append(step)
        result.append((item, False))
    return result


def _pack(nest: Nest, load: Expr, lane: Expr) -> Nest:
    axes = (*(index for index in axes_of(load) if index not in nest.bound and index != lane), lane)
    packed = Buffer(f"{load.value}.packed", tuple(map(extent, axes)), load.value.integer, scratch=True)[axes]
    nest.statements = [statement.rewritten({load: packed}.get) for statement in nest.statements]
    return Nest(axes, [put(packed, load)], nest.bound, independent=True)


def _is_invariant(copy: Nest, index: Expr, changed: set[Buffer]) -> bool:
    formulas = [copy.statements[0].value, *(free.value.limit for free in copy.axes if free.value.limit)]
    return not any(index in axes_of(expr) or any(load.value in changed for load in loads(expr)) for expr in formulas)
