"""A proof that every index in a program is in range, since machine code checks none.

Each formula gets an interval: an axis from its extent or limit, a table from its contents, a scratch buffer from the
statements that write it, and any other buffer from its declared `bounds`. Where that is too coarse, as when two tables
only make sense together, the axes are enumerated, and the same rules then work on arrays of intervals.

Two things are taken on trust: that integer arithmetic does not overflow, and the first index of an external buffer,
whose length is not known until the caller binds it.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from netdsl.formula import Expr
from netdsl.ir.analysis import is_whole, written
from netdsl.ir.nodes import Assign, Block, Buffer, Loop, axes_of, extent, loads
from netdsl.ir.program import Program

MOST_POINTS = 50_000_000  # combinations of axes that are enumerated for one index


class Interval(NamedTuple):
    """Both ends are included. A value whose interval has an infinite end may also be NaN."""

    low: Any
    high: Any

    @property
    def is_finite(self) -> bool:
        return bool(np.isfinite(self.high - self.low).all())

    def __or__(self, other: Interval) -> Interval:
        return Interval(np.minimum(self.low, other.low), np.maximum(self.high, other.high))

    def __and__(self, other: Interval) -> Interval:
        return Interval(np.maximum(self.low, other.low), np.minimum(self.high, other.high))


ANY_REAL, ANY_INTEGER = Interval(-math.inf, math.inf), Interval(-(2.0**31), 2.0**31 - 1)
Loops = tuple[Loop, ...]  # those around a statement, outermost first
Known = dict[Expr, Interval]


def verify(program: Program) -> None:
    """Raise an `IndexError` unless every index, and every value written to a buffer with `bounds`, is in range."""
    with np.errstate(all="ignore"):
        _Verifier(program).run()


class _Verifier:
    def __init__(self, program: Program) -> None:
        self.program = program
        self.writers: dict[Buffer, list[tuple[Assign, Loops]]] = defaultdict(list)
        self.contents: dict[Buffer, Interval] = {}
        self.proven: set[tuple[Expr, float, float, Loops]] = set()
        for statement, loops in _walk(program.body):
            if isinstance(statement, Assign):
                self.writers[statement.buffer].append((statement, loops))

    def run(self) -> None:
        for buffer in self.program.buffers:
            buffer.require_within_bounds(buffer.initial)
        for statement, loops in _walk(self.program.body):
            axes = statement.axes if isinstance(statement, Assign) else (statement.axis,)
            formulas = [index.value.limit for index in axes if index.value.limit]
            if isinstance(statement, Assign):
                out = statement.out
                formulas += [out, statement.value]
                if bounds := statement.buffer.bounds:
                    stored = out + statement.value if statement.op == "add" else statement.value
                    self._require(stored, *bounds, loops, f"a value written to `{statement.buffer}`")
            for load in dict.fromkeys(load for formula in formulas for load in loads(formula)):
                buffer = load.value
                for dimension in range(buffer.external, len(load.args)):
                    what = f"index {dimension} of `{buffer}`"
                    self._require(load.args[dimension], 0, buffer.shape[dimension] - 1, loops, what)

    def _require(self, expr: Expr, low: float, high: float, loops: Loops, what: str) -> None:
        if expr.op == "axis" and not expr.value.limit and low <= 0 and extent(expr) - 1 <= high:
            return  # as most are
        if (expr, low, high, loops) not in self.proven:
            found = self.interval(expr, self._guards(loops))
            if not (low <= found.low and found.high <= high):
                found = self._enumerated(expr, loops) or found
            if not (low <= found.low and found.high <= high):
                raise IndexError(
                    f"{what} must be from {low} to {high}, but may be from {found.low:g} to {found.high:g}"
                )
            self.proven.add((expr, low, high, loops))

    def _enumerated(self, expr: Expr, loops: Loops) -> Interval | None:
        """The formula's interval over just those values of the axes that their limits allow together.

        A load runs even when a sum that it does not depend on has no terms, so only the limits of its own axes and of
        the loops around it count.
        """
        axes = list(axes_of(expr))
        for index in axes:
            axes += [inner for inner in axes_of(index.value.limit or index) if inner not in axes]
        guards = self._guards(loops)
        counts = [max(0, self.interval(index, guards).high + 1) for index in axes]
        if not math.prod(counts) <= MOST_POINTS:
            return None
        grids = np.ix_(*(np.arange(float(count)) for count in counts))
        known = guards | {index: Interval(grid, grid) for index, grid in zip(axes, grids, strict=True)}
        reached: Any = True
        for index in (*axes, *(loop.axis for loop in loops)):
            if limit := index.value.limit:
                turn = known[index].low if index in axes else 0
                reached = reached & (turn < self.interval(limit, known).high)
        low, high, reached = np.broadcast_arrays(*self.interval(expr, known), reached)
        return Interval(low.min(where=reached, initial=math.inf), high.max(where=reached, initial=-math.inf))

    def _guards(self, loops: Loops) -> Known:
        """What the conditions around a statement say, unless the statements that they guard can make it untrue."""
        known: Known = {}
        for loop in loops:
            if (condition := loop.axis.value.limit) and condition.op in ("lt", "le"):
                changed = written(loop.body)
                if not any(load.value in changed or load.value.volatile for load in loads(condition)):
                    known = self._assuming(condition, True, known)
        return known

    def _assuming(self, condition: Expr, holds: bool, known: Known) -> Known:
        if condition.op not in ("lt", "le"):
            return known
        left, right = condition.args if holds else reversed(condition.args)
        a, b = self.interval(left, known), self.interval(right, known)
        if not (holds or (a.is_finite and b.is_finite)):  # a NaN fails every comparison
            return known
        gap = (condition.op == "lt") == holds and is_whole(left) and is_whole(right)
        narrowed = {left: a & Interval(-math.inf, b.high - gap), right: b & Interval(a.low + gap, math.inf)}
        return known | {side: interval for side, interval in narrowed.items() if side.op != "const"}

    def interval(self, expr: Expr, known: Known) -> Interval:
        if expr in known:
            return known[expr]
        match expr.op, expr.args:
            case "const", _:
                return ANY_REAL if math.isnan(expr.value) else Interval(float(expr.value), float(expr.value))
            case "axis", _:
                limit = expr.value.limit
                return Interval(0.0, np.ceil(self.interval(limit, known).high if limit else float(extent(expr))) - 1)
            case "load", _:
                return self._loaded(expr, known)
            case "where", (condition, then, otherwise):
                test = self.interval(condition, known)
                a = self.interval(then, self._assuming(condition, True, known))
                b = self.interval(otherwise, self._assuming(condition, False, known))
                always, never = (test.low > 0) & test.is_finite, (test.low == 0) & (test.high == 0)
                ends = zip(a, b, a | b, strict=True)
                return Interval(*(np.where(always, x, np.where(never, y, either)) for x, y, either in ends))
            case "sub", (number, multiple) if divisor := _divisor(number, multiple):
                return Interval(0.0, divisor - 1.0)
        return _applied(expr.op, *(self.interval(arg, known) for arg in expr.args))

    def _loaded(self, load: Expr, known: Known) -> Interval:
        buffer = load.value
        if buffer.constant and buffer.shape:
            places = [self.interval(index, known) for index in load.args]
            if all(np.array_equal(*place) for place in places):
                # The table's own indices are proven separately, so any that are out of range here are never reached.
                at = tuple(
                    np.clip(p.low, 0, size - 1).astype(int) for p, size in zip(places, buffer.shape, strict=True)
                )
                values = np.broadcast_to(buffer.initial, buffer.shape)[at].astype(float)
                return Interval(values, values)
        if buffer not in self.contents:
            self.contents[buffer] = ANY_INTEGER if buffer.integer else ANY_REAL  # all that a recursive question gets
            self.contents[buffer] &= self._held(buffer)
        return self.contents[buffer]

    def _held(self, buffer: Buffer) -> Interval:
        """What a buffer can hold at any time."""
        if buffer.bounds:
            return Interval(*map(float, buffer.bounds))
        if not (buffer.constant or (buffer.scratch and buffer.integer)):
            return ANY_REAL
        held = Interval(float(np.min(buffer.initial)), float(np.max(buffer.initial)))
        for statement, loops in self.writers[buffer]:
            value = self.interval(statement.value, self._guards(loops))
            if not value.is_finite:
                return ANY_REAL
            if statement.op == "add":  # any number of times
                value = Interval(-math.inf if value.low < 0 else held.low, math.inf if value.high > 0 else held.high)
            held |= Interval(np.floor(value.low), np.ceil(value.high))
        return held


def _applied(op: str, a: Interval = ANY_REAL, b: Interval = ANY_REAL, *_: Interval) -> Interval:
    """The interval of an operation's result."""
    finite = a.is_finite and b.is_finite
    match op:
        case "lt" | "le" | "eq" | "ne" if not finite:
            return Interval(0.0, 1.0)
        case "lt" | "le":
            compare = np.less if op == "lt" else np.less_equal
            return Interval(1.0 * compare(a.high, b.low), 1.0 * compare(a.low, b.high))
        case "eq" | "ne":
            surely, maybe = (a.low == b.high) & (a.high == b.low), (a.low <= b.high) & (b.low <= a.high)
            return Interval(1.0 * surely, 1.0 * maybe) if op == "eq" else Interval(1.0 - maybe, 1.0 - surely)
        case "min" | "max" if b.is_finite:  # these give their second argument when either is NaN
            pick = np.minimum if op == "min" else np.maximum
            picked = Interval(pick(a.low, b.low), pick(a.high, b.high))
            return picked if finite else picked | b
        case "add" if finite:
            return Interval(a.low + b.low, a.high + b.high)
        case "sub" if finite:
            return Interval(a.low - b.high, a.high - b.low)
        case "mul" if finite:
            corners = np.broadcast_arrays(*(x * y for x in a for y in b))
            return Interval(np.min(corners, axis=0), np.max(corners, axis=0))
        case "quotient" if finite and np.all(a.low >= 0) and np.all(b.low > 0):
            return Interval(a.low // b.high, a.high // b.low)
        case "shift" if finite:
            corners = np.broadcast_arrays(*(np.floor(x / 2.0**n) for x in a for n in b))
            return Interval(np.min(corners, axis=0), np.max(corners, axis=0))
        case "neg":
            return Interval(-a.high, -a.low)
        case "floor":
            return Interval(np.floor(a.low), np.floor(a.high))
        case "below" if np.all(b.low > 0):
            return Interval(0.0, b.high - 1)
        case "quotient" | "mul_shift" | "below" | "mix":
            return ANY_INTEGER
    return ANY_REAL


def _divisor(number: Expr, multiple: Expr) -> int:
    """The positive constant n if `multiple` is `quotient(number, n) * n`, which leaves a remainder; or else 0."""
    quotient = multiple.args[0] if multiple.op == "mul" else multiple
    if quotient.op != "quotient" or quotient.args[0] != number or quotient.args[1].op != "const":
        return 0
    return max(0, int(quotient.args[1].value)) if multiple == quotient * quotient.args[1] else 0


def _walk(block: Block, loops: Loops = ()) -> Iterator[tuple[Assign | Loop, Loops]]:
    for statement in block:
        if isinstance(statement, Assign | Loop):
            yield statement, loops
        if isinstance(statement, Loop):
            yield from _walk(statement.body, (*loops, statement))
