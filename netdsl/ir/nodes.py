"""Buffers, axes and the three statements.

Values and indices are formulas with two more kinds of node: `axis`, a whole number that runs over a range, and `load`,
a buffer's element. Sums, products and choices of integers are integers; `quotient` divides them; `shift(a, n)` is
a / 2ⁿ rounded down, and `mul_shift(a, b, n)` is the same of a 64-bit product; `mix`, `uniform` and `below` make random
numbers from counters.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from netdsl.formula import Expr, Value, const, lift, remembered, rewrite


@dataclass(eq=False, repr=False)
class Buffer:
    """An array of reals or 32-bit integers. Its layout in memory is the back end's choice, unless it is external."""

    name: str
    shape: tuple[int, ...] = ()
    integer: bool = False
    initial: Any = 0  # what it holds before the first run
    constant: bool = False  # it never changes from its initial value
    external: bool = False  # the caller's row-major array, bound before a run; its first axis may have any length
    scratch: bool = False  # nobody looks at it between runs, so writes that no statement reads may be dropped
    volatile: bool = False  # another thread sets it during a run
    family: Hashable = None  # buffers of one family are laid out alike
    bounds: tuple[float, float] | None = None  # the least and most that it may hold, for one that indexes another
    bits: int = 32  # an integer buffer's values fit in this many, which a back end may use to save memory

    def __repr__(self) -> str:
        return self.name

    def __getitem__(self, index: Value | tuple[Value, ...]) -> Expr:
        indices = tuple(map(lift, index if isinstance(index, tuple) else (index,)))
        assert len(indices) == len(self.shape), f"{self.name}{list(self.shape)} indexed by {indices}"
        return Expr("load", indices, self)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def require_within_bounds(self, values: Any) -> None:
        """For values that Python gives it. `verify` proves the same of those that statements write."""
        if self.bounds and not np.all((self.bounds[0] <= np.asarray(values)) & (np.asarray(values) <= self.bounds[1])):
            raise IndexError(f"`{self}` may only hold values from {self.bounds[0]} to {self.bounds[1]}")

    def like(self, name: str, *, scratch: bool = False, initial: Any = 0) -> Buffer:
        return Buffer(name, self.shape, self.integer, initial, scratch=scratch, family=self.family)

    def axes(self) -> tuple[Expr, ...]:
        return tuple(map(axis, self.shape))


# Long loops end as soon as another thread sets this. Each kernel has its own, as with any buffer.
HALT = Buffer("halt", integer=True, volatile=True)[()]


@dataclass(frozen=True, eq=False, repr=False)
class Axis:
    """Counts from 0 to `extent`, or to `limit`, which a loop reads afresh before each turn.

    Where an axis with a limit indexes no internal buffer, its extent is only a guess at the usual count.
    """

    extent: int
    limit: Expr | None = None

    def __repr__(self) -> str:
        return f"<{self.extent}>"


def axis(extent: int, limit: Value | None = None) -> Expr:
    return const(0) if extent == 1 and limit is None else Expr("axis", value=Axis(int(extent), _lifted(limit)))


def extent(index: Expr) -> int:
    return int(index.value.extent) if index.op == "axis" else 1


@dataclass(frozen=True, eq=False)
class Assign:
    """`out = value`, `out += value` or `out = max(out, value)`, for all values of the axes that no loop has bound.

    The order is not defined, so `value` may read the element being written but no other that the statement writes.
    """

    out: Expr
    op: Literal["set", "add", "max"]
    value: Expr
    axes: tuple[Expr, ...]
    passive: bool = False  # no gradient flows through it

    @property
    def buffer(self) -> Buffer:
        found: Buffer = self.out.value
        return found

    def rewritten(self, change: Callable[[Expr], Value | None]) -> Assign:
        out, value = rewrite(self.out, change), rewrite(self.value, change)
        return replace(self, out=out, value=value, axes=_axes(out, value, *(rewrite(a, change) for a in self.axes)))


class MatrixProduct(Assign):
    """`sums[position, row] += weights[row, column] * operand` in integers, which a back end may give to a kernel.

    The statement before it zeroes `sums`. The weights are constants of at most 15 bits, and the operand has 16 bits and
    does not vary with the row. No sum of some of the terms can overflow.
    """


@dataclass(frozen=True, eq=False)
class Loop:
    """Runs its body once for each value of an axis, in order.

    With `totals`, the turns are shards, which may run in parallel up to the last statements; those add to the totals
    in order. Each turn may write its own part of an external buffer. Whatever else the body writes must be used only
    inside it, and not be carried between turns.
    """

    axis: Expr
    body: Block
    reverse: bool = False
    totals: tuple[Buffer, ...] = ()


@dataclass(frozen=True, eq=False)
class Callback:
    """Calls Python with the running kernel. It may read and write any buffer that is not scratch."""

    function: Callable[[Any], None]


Statement = Assign | Loop | Callback
Block = list[Statement]


def put(out: Expr, value: Value) -> Assign:
    return Assign(out, "set", lift(value), _axes(out, lift(value)))


def add(out: Expr, value: Value, over: tuple[Expr, ...] = ()) -> Assign:
    """Sums over the axes that `out` lacks; `over` names any that the value may not mention."""
    return Assign(out, "add", lift(value), _axes(out, lift(value), *over))


def raise_to(out: Expr, value: Value, passive: bool = False) -> Assign:
    return Assign(out, "max", lift(value), _axes(out, lift(value)), passive)


def fill(buffer: Buffer, value: Value) -> Assign:
    return put(buffer[buffer.axes()], value)


def copy(target: Buffer, source: Buffer) -> Assign:
    axes = target.axes()
    return put(target[axes], source[axes])


def loop(index: Expr, body: Block) -> Block:
    return [Loop(index, body)] if index.op == "axis" and body else body


def when(condition: Value, body: Block) -> Block:
    """Runs the body if a comparison holds."""
    condition = lift(condition)
    return (body if condition.value else []) if condition.op == "const" else loop(axis(1, condition), body)


def _lifted(value: Value | None) -> Expr | None:
    return None if value is None else lift(value)


def _axes(*exprs: Expr) -> tuple[Expr, ...]:
    return tuple(dict.fromkeys(index for expr in exprs for index in axes_of(expr)))


@remembered
def loads(expr: Expr) -> tuple[Expr, ...]:
    """Each once, and a load before those in its indices."""
    return tuple(dict.fromkeys([expr] * (expr.op == "load") + [load for arg in expr.args for load in loads(arg)]))


@remembered
def axes_of(expr: Expr) -> tuple[Expr, ...]:
    return (expr,) if expr.op == "axis" else _axes(*expr.args)
