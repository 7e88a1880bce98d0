"""A program that takes one vector at a time, and a way to run it on many."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from threading import Lock
from typing import Any

import numpy as np
from numpy.typing import NDArray

from netdsl import backends
from netdsl.formula import Expr, rewrite
from netdsl.ir import Block, Buffer, Program, axis, loop, put, when
from netdsl.ir.analysis import rewritten


@dataclass(frozen=True)
class Steps:
    """`reset` starts a sequence. `step` reads the vector `given`, and writes the vector `answers` and the `status`.

    Both vectors count in the units of the integer program, even while they hold reals.
    """

    reset: Block
    step: Block
    given: Buffer
    answers: Buffer
    status: Buffer
    weights: frozenset[Buffer] = frozenset()  # the constants that are many enough to be worth storing in 8 bits
    # In an integer program: for each buffer of the real one, the buffer that took its place, and its exponent.
    forms: Mapping[Buffer, tuple[Buffer, int]] = field(default_factory=dict)


class Runner:
    """Runs a program on rows of inputs, and keeps a row of its answers, and of each `traced` buffer, for each."""

    def __init__(self, steps: Steps, engine: str, traced: Iterable[Buffer] = ()) -> None:
        self._count, self._starts = Buffer("count", integer=True), Buffer("starts", (0,), integer=True, external=True)
        self._inputs, self._answers = _rows_of(steps.given), steps.answers
        self._results = {buffer: _rows_of(buffer) for buffer in (steps.answers, *traced)}
        inside = {buffer: replace(buffer, external=False) for buffer in (steps.given, steps.answers)}

        def moved(node: Expr) -> Expr | None:
            is_moved = node.op == "load" and node.value in inside
            return inside[node.value][rewrite(node.args[0], moved)] if is_moved else None

        row, unit = axis(1000, self._count[()]), axis(steps.given.size)
        body: Block = [put(inside[steps.given][unit], self._inputs[row, unit])] if steps.given.size else []
        body += [*when(self._starts[row] > 0, steps.reset), *rewritten(steps.step, moved)]
        for buffer, table in self._results.items():
            axes = buffer.axes()
            body.append(put(table[(row, *axes)], inside.get(buffer, buffer)[axes]))
        # Doubles hold every 32-bit integer exactly.
        self.kernel, self._lock = backends.load(Program(loop(row, body)), np.dtype(np.float64), engine), Lock()

    def __call__(self, rows: NDArray[Any], starts: NDArray[Any]) -> NDArray[Any]:
        return self.trace(rows, starts)[self._answers]

    def trace(self, rows: NDArray[Any], starts: NDArray[Any]) -> dict[Buffer, NDArray[Any]]:
        """`starts` marks the rows that follow a reset."""
        with self._lock:
            kernel = self.kernel
            kernel[self._count], kernel[self._inputs], kernel[self._starts] = len(rows), rows, starts
            for table in self._results.values():
                kernel[table] = np.zeros((len(rows), *table.shape[1:]), kernel.dtype_of(table))
            kernel.run()
            results = {buffer: kernel[table] for buffer, table in self._results.items()}
            kernel.unbind()
            return results


def _rows_of(buffer: Buffer) -> Buffer:
    return Buffer(f"{buffer.name} rows", (0, *buffer.shape), buffer.integer, external=True)
