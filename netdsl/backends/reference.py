"""The plainest reading of a program, in NumPy. Every index is checked against its buffer's shape."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from netdsl.backends.kernel import Kernel
from netdsl.formula import Expr
from netdsl.formula.evaluate import FUNCTIONS
from netdsl.ir import Assign, Block, Callback, Loop, Program, axes_of, extent, is_injective, loads

Thunk = Callable[[], Any]


class ReferenceKernel(Kernel):
    """Each statement becomes a closure over whole arrays, with one array axis for each of its free axes."""

    def __init__(self, program: Program, dtype: np.dtype[Any]) -> None:
        super().__init__(program, dtype)
        self._counters: dict[Expr, int] = {}
        self._main = self._block(program.body, ())

    def run(self) -> None:
        with np.errstate(all="ignore"):
            self._main()

    def _block(self, block: Block, bound: tuple[Expr, ...]) -> Thunk:
        steps = [self._statement(statement, bound) for statement in block]

        def run() -> None:
            for step in steps:
                step()

        return run

    def _statement(self, statement: Assign | Loop | Callback, bound: tuple[Expr, ...]) -> Thunk:
        if isinstance(statement, Callback):
            return lambda: statement.function(self)
        if isinstance(statement, Assign):
            return self._assign(statement, [index for index in statement.axes if index not in bound])
        index, count = statement.axis, self._count(statement.axis)
        body = self._block(statement.body, (*bound, index))

        def run() -> None:
            turn = 0
            while turn < (turns := count()):
                self._counters[index] = turns - 1 - turn if statement.reverse else turn
                body()
                turn += 1

        return run

    def _count(self, index: Expr) -> Thunk:
        limit = self._value(index.value.limit, []) if index.value.limit else lambda: extent(index)
        return lambda: int(limit())

    def _assign(self, statement: Assign, free: list[Expr]) -> Thunk:
        buffer, arrays = statement.buffer, self.arrays
        self[buffer]
        position = self._position(statement.out, free)
        summed = tuple(i for i, index in enumerate(free) if index not in axes_of(statement.out))
        value = self._reduced(statement, free, summed) if summed else self._value(statement.value, free)
        combine: Any = np.add if statement.op == "add" else np.maximum
        distinct = is_injective(statement.out, free)

        def run() -> None:
            flat, at = arrays[buffer].ravel(), position()
            if statement.op == "set":
                flat[at] = value()
            elif distinct:
                flat[at] = combine(flat[at], value())
            else:
                combine.at(flat, at, value())

        return run

    def _reduced(self, statement: Assign, free: list[Expr], summed: tuple[int, ...]) -> Thunk:
        counts = [self._count(index) for index in free]
        if statement.op == "add" and statement.value.op == "mul" and math.prod(map(extent, free)) > 4096:
            factors = [self._value(factor, free) for factor in statement.value.args]
            used = [[i for i, index in enumerate(free) if index in axes_of(f)] for f in statement.value.args]
            if len({*used[0], *used[1]}) == len(free):  # a matrix product, which is too large to spell out

                def product() -> Any:
                    shape = [count() for count in counts]
                    a, b = (np.reshape(f(), [shape[i] for i in u]) for f, u in zip(factors, used, strict=True))
                    kept = [i for i in range(len(free)) if i not in summed]
                    return np.expand_dims(np.einsum(a, used[0], b, used[1], kept, optimize=True), summed)

                return product
        value = self._value(statement.value, free)
        reduce, start = (np.add.reduce, 0) if statement.op == "add" else (np.maximum.reduce, -np.inf)

        def reduced() -> Any:
            terms = np.empty([count() for count in counts], self.dtype if start else self.dtype_of(statement.buffer))
            terms[...] = value()
            return reduce(terms, summed, keepdims=True, initial=start)

        return reduced

    def _position(self, load: Expr, free: list[Expr]) -> Thunk:
        """The flat positions that a load names, worked out once when nothing in them can change."""
        buffer = load.value
        indices = [self._value(index, free) for index in load.args]

        def position() -> Any:
            flat = np.ravel_multi_index([index() for index in indices], self[buffer].shape) if indices else 0
            return np.array(flat, copy=None, ndmin=len(free))

        if buffer.external or loads(load)[1:] or any(i not in free or i.value.limit for i in axes_of(load)):
            return position
        fixed = position()
        return lambda: fixed

    def _value(self, expr: Expr, free: list[Expr]) -> Thunk:
        if expr.op == "const":
            return lambda: expr.value
        if expr.op == "axis":
            if expr not in free:
                return lambda: self._counters[expr]
            count, shape = self._count(expr), [-1 if index == expr else 1 for index in free]
            return lambda: np.arange(count(), dtype=np.int32).reshape(shape)
        if expr.op == "load":
            buffer, arrays, position = expr.value, self.arrays, self._position(expr, free)
            self[buffer]
            return lambda: arrays[buffer].take(position())
        function, args = FUNCTIONS[expr.op], [self._value(arg, free) for arg in expr.args]
        if len(args) == 2:
            a, b = args
            return lambda: function(a(), b())
        return lambda: function(*[arg() for arg in args])
