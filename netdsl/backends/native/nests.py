"""Fusion: statements that visit the same elements share one set of loops and pass values in registers."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import takewhile

from netdsl.formula import Expr
from netdsl.ir import Assign, Block, Buffer, Callback, Loop, affine, axes_of, axis, extent, is_injective, loads

MOST_STATEMENTS = 32  # in a nest; more would not fit in registers
FARTHEST_MOVE = 8  # nests that a statement looks back over, which keeps fusion's time linear


@dataclass(eq=False)
class Nest:
    """Loops over `axes`, whose body runs each statement in turn, with its own sums inside."""

    axes: tuple[Expr, ...]
    statements: list[Assign]
    bound: tuple[Expr, ...]  # the axes of the loops around it
    independent: bool  # no two turns write the same element

    def summed(self, statement: Assign) -> list[Expr]:
        return [index for index in statement.axes if index not in self.axes and index not in self.bound]

    @property
    def trips(self) -> int:
        return math.prod(map(extent, self.bound))

    def accesses(self) -> list[Expr]:
        return list(dict.fromkeys(load for s in self.statements for load in (*loads(s.out), *loads(s.value))))

    @property
    def written(self) -> set[Buffer]:
        return {statement.buffer for statement in self.statements}

    def whole_buffers(self) -> set[Buffer]:
        """Those of which each turn uses a different element."""
        return {load.value for load in self.accesses() if self.axes and {*self.axes} <= {*axes_of(load)}}

    def commutes(self, other: Nest) -> bool:
        return all(a.written.isdisjoint((*b.written, *b.fetched())) for a, b in ((self, other), (other, self)))

    def fetched(self) -> Iterator[Buffer]:
        """The buffers that it reads from memory, rather than from a statement before."""
        held: set[Expr] = set()
        for s in self.statements:
            read = (*loads(s.value), *loads(s.out)[s.op == "set" :], *_index_loads(s))
            yield from (load.value for load in read if load not in held)
            held.add(s.out)


@dataclass(eq=False)
class Repeat:
    """A sequential loop of the program, with its body fused."""

    axis: Expr
    reverse: bool
    body: list[Nest | Repeat | Callback] = field(default_factory=list)
    totals: tuple[Buffer, ...] = ()

    def split_at_reduction(self) -> tuple[Schedule, Schedule]:
        """The part of the body that turns may run in parallel, and the part that adds to `totals` in order."""
        adds = [isinstance(item, Nest) and item.statements[-1].buffer in self.totals for item in self.body]
        first = adds.index(True) if any(adds) else 0
        return self.body[:first], self.body[first:]


Schedule = list[Nest | Repeat | Callback]


def fused(block: Block, bound: tuple[Expr, ...] = ()) -> Schedule:
    schedule: Schedule = []
    for statement in block:
        if isinstance(statement, Loop):
            body = fused(statement.body, (*bound, statement.axis))
            schedule.append(Repeat(statement.axis, statement.reverse, body, statement.totals))
        elif isinstance(statement, Callback):
            schedule.append(statement)
        else:
            axes = tuple(index for index in axes_of(statement.out) if index not in bound)
            nest = Nest(axes, [statement], bound, is_injective(statement.out, axes))
            if not _join_latest(schedule, nest):
                schedule.append(nest)
    return _with_tails(schedule)


def _join_latest(schedule: Schedule, new: Nest) -> bool:
    """Join a statement to the last nest, or else to the one that began its buffer, which moves down to meet it."""
    passed: list[Nest] = []
    for earlier in reversed(schedule[-FARTHEST_MOVE:]):
        if not isinstance(earlier, Nest):
            break
        is_candidate = not passed or earlier.written == new.written
        if is_candidate and _is_fed(new, earlier) and all(map(earlier.commutes, passed)) and _join(earlier, new):
            schedule.append(schedule.pop(-1 - len(passed)))
            return True
        passed.append(earlier)
    return False


def _with_tails(schedule: Schedule) -> Schedule:
    """Whole nests joined, which is decided last, since a nest may gain a sum with any statement."""
    joined: Schedule = []
    for item in schedule:
        last = joined[-1] if joined else None
        if not (isinstance(item, Nest) and isinstance(last, Nest) and _is_tail(item, last) and _join(last, item)):
            joined.append(item)
    return joined


def _is_tail(nest: Nest, earlier: Nest) -> bool:
    """A nest with no sum needs few registers, so it may follow any that visits some of the same elements."""
    return not any(map(nest.summed, nest.statements)) and not nest.whole_buffers().isdisjoint(earlier.whole_buffers())


def _is_fed(new: Nest, earlier: Nest) -> bool:
    """Whether a statement uses what a nest computes, or goes on with the same layer."""
    (statement,) = new.statements
    touched = {statement.buffer, *(load.value for load in loads(statement.value))}
    family = statement.buffer.family
    return any(buffer in touched or (family and buffer.family == family) for buffer in earlier.written)


def nests(schedule: Schedule) -> Iterator[Nest]:
    for item in schedule:
        if isinstance(item, Nest):
            yield item
        elif isinstance(item, Repeat):
            yield from nests(item.body)


def repeats(schedule: Schedule) -> Iterator[Repeat]:
    for item in schedule:
        if isinstance(item, Repeat):
            yield item
            yield from repeats(item.body)


class Changes:
    """What may change from one turn of each loop to the next."""

    def __init__(self, schedule: Schedule) -> None:
        self.written: dict[Expr, set[Buffer]] = {}  # by a loop's axis
        for repeat in repeats(schedule):
            buffers = (statement.buffer for nest in nests(repeat.body) for statement in nest.statements)
            self.written.setdefault(repeat.axis, set()).update(buffers)

    def steady_turns(self, nest: Nest, expr: Expr) -> int:
        """For how many turns of the loops round a nest a formula's values stay the same."""

        def is_steady(index: Expr) -> bool:
            return index not in axes_of(expr) and not any(load.value in self.written[index] for load in loads(expr))

        return math.prod(map(extent, takewhile(is_steady, reversed(nest.bound))))


def calls_back(schedule: Schedule) -> bool:
    return any(isinstance(item, Callback) or (isinstance(item, Repeat) and calls_back(item.body)) for item in schedule)


def _join(nest: Nest, other: Nest) -> bool:
    """Move the other's statements into the nest, if that is safe."""
    if len(nest.statements) + len(other.statements) > MOST_STATEMENTS or not (nest.independent and other.independent):
        return False
    if not (aligned := _aligned(nest, other)):
        return False
    axes, together = aligned
    outs = {s.out for s in together}
    accesses = [load for s in together for load in (*loads(s.out), *loads(s.value))]
    if any(
        a.value is out.value and a != out and not _are_disjoint(a, out, nest.bound) for out in outs for a in accesses
    ):
        return False
    if {load.value for s in together for load in _index_loads(s)} & {out.value for out in outs}:
        return False
    nest.axes, nest.statements = axes, together
    return True


def _aligned(nest: Nest, other: Nest) -> tuple[tuple[Expr, ...], list[Assign]] | None:
    """The statements of both, over the axes of one."""
    if other.axes == nest.axes:
        return nest.axes, [*nest.statements, *other.statements]
    if moved := _reindexed(other, nest):
        return nest.axes, [*nest.statements, *moved]
    shapes = [[(index.value.extent, index.value.limit) for index in n.axes] for n in (nest, other)]
    if shapes[0] == shapes[1]:
        summed = (index for statement in other.statements for index in other.summed(statement))
        renamed = {index: axis(index.value.extent, index.value.limit) for index in summed}
        renamed |= zip(other.axes, nest.axes, strict=True)
        return nest.axes, [*nest.statements, *(statement.rewritten(renamed.get) for statement in other.statements)]
    if moved := _reindexed(nest, other):
        return other.axes, [*moved, *other.statements]
    return None


def _reindexed(nest: Nest, model: Nest) -> list[Assign] | None:
    """Statements that treat all units alike may count them as the model does: by position and channel, say."""
    own, wanted = nest.statements[-1].out, model.statements[-1].out
    if own.value.shape != wanted.value.shape or any(map(nest.summed, nest.statements)):
        return None
    if math.prod(map(extent, nest.axes)) != math.prod(map(extent, model.axes)):
        return None
    places = {}
    for old, new, size in zip(own.args, wanted.args, own.value.shape, strict=True):
        if old != new:
            if not (_spans(old, size, nest) and _spans(new, size, model)) or {*axes_of(old)} & {*model.axes}:
                return None
            places[old] = new
    moved = [replace(statement, axes=()).rewritten(places.get) for statement in nest.statements]
    return None if any(map(model.summed, moved)) or moved[-1].out.args != wanted.args else moved


def _spans(index: Expr, size: int, nest: Nest) -> bool:
    """Whether an index of an independent nest takes each value below `size`."""
    axes = axes_of(index)
    return math.prod(map(extent, axes)) == size and not any(each.value.limit or each in nest.bound for each in axes)


def _index_loads(statement: Assign) -> list[Expr]:
    """The loads that decide which elements a statement visits."""
    indices = [index for load in (statement.out, *loads(statement.value)) for index in load.args]
    limits = [index.value.limit for index in statement.axes if index.value.limit]
    return [load for expr in (*indices, *limits) for load in loads(expr)]


def _are_disjoint(a: Expr, b: Expr, bound: tuple[Expr, ...]) -> bool:
    """Whether two loads of one buffer never meet within one turn of the loops around them."""
    for first, second in zip(a.args, b.args, strict=True):
        (terms, offset), (other_terms, other_offset) = affine(first), affine(second)
        if terms == other_terms and offset != other_offset and all(index in bound for index in axes_of(first)):
            return True
    return False
