"""What ART and RCE share: a list of remembered vectors that grows as the examples go by, until nothing changes."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from netdsl.formula import Expr, call, where
from netdsl.ir import HALT, Block, Buffer, add, axis, loop, put, when
from netdsl.memory import require_memory
from netdsl.runtime.interrupts import OPERATIONS_PER_SECOND, run_interruptibly
from netdsl.training.history import History, StopReason
from netdsl.training.task import Task
from netdsl.wording import counted

LANES = 16  # prototypes to a block


class Prototypes:
    """Their count is a buffer and their arrays are external, so one program serves however many there come to be.

    They lie in blocks, and `each` visits the blocks in use with the prototypes of one block side by side in a vector.
    """

    def __init__(self, task: Task, inputs: NDArray[Any]) -> None:
        self.task, self.rows, self.width = task, len(inputs), inputs.shape[1]
        self.given: dict[Buffer, Any] = {}
        self.columns: list[Buffer] = []
        self._count, self._limit = Buffer("count", integer=True), Buffer("limit", integer=True)
        self._order = Buffer("order", (0,), integer=True, external=True)
        self._changes, self._turned_away = Buffer("changes", integer=True), Buffer("turned_away", integer=True)
        self._turn = axis(1024, where(HALT, 0, Buffer("rows", integer=True, initial=self.rows)[()]))
        self.count, self.input = self._count[()], axis(self.width)
        self.each = axis(4, call("quotient", self.count + (LANES - 1), LANES)), axis(LANES)
        self.number = self.each[0] * LANES + self.each[1]
        self.x = self.of_example("inputs", inputs)[self.row, self.input]
        self.vectors = self.column("vectors", self.width)
        self.changed = Buffer("changed", integer=True)[()]  # set it when the example changes anything

    @property
    def row(self) -> Expr:
        return self._order[self._turn]

    def of_example(self, name: str, values: NDArray[Any]) -> Buffer:
        buffer = Buffer(name, (0, *values.shape[1:]), external=True)
        self.given[buffer] = values
        return buffer

    def column(self, name: str, *shape: int) -> Buffer:
        """A value for each prototype: index it with `each`, or with `at`."""
        self.columns.append(Buffer(name, (0, *shape, LANES), external=True))
        return self.columns[-1]

    def at(self, number: Expr) -> tuple[Expr, Expr]:
        block = call("quotient", number, LANES)
        return block, number - block * LANES

    def vector(self, place: tuple[Expr, Expr]) -> Expr:
        return self.vectors[place[0], self.input, place[1]]

    def append(self, values: dict[Buffer, Expr]) -> Block:
        """Make the example a prototype, with these values in other columns, if there is room."""
        place, room = self.at(self.count), Buffer("room", integer=True)[()]
        body: Block = [put(self.vector(place), self.x), *(put(b[place], value) for b, value in values.items())]
        return [
            put(room, where(self.count < self._limit[()], 1, 0)),
            add(self._turned_away[()], 1 - room),
            *when(room, [*body, add(self.count, 1), put(self.changed, 1)]),
        ]

    def learn(
        self, example: Block, known: dict[Buffer, NDArray[Any]], keep: Callable[[dict[Buffer, Any]], None], unit: str
    ) -> History:
        """Present the examples until a pass changes nothing. `keep` gets the columns, even after Ctrl-C."""
        task, options, machine = self.task, self.task.options, self.task.machine
        count, limit = len(known[self.vectors]), options["limit"]
        if count > limit:
            raise task.fault(f"there are already {count:,} {unit}, which is over `limit={limit}`", "raise the limit")
        body = [put(self.changed, 0), *example, add(self._changes[()], self.changed)]
        kernel = machine.load([put(self._changes[()], 0), put(self._turned_away[()], 0), *loop(self._turn, body)])
        for buffer, values in (self.given | {self._count: count, self._limit: limit}).items():
            kernel[buffer] = values
        history, random = History(task.method, options), np.random.default_rng([machine.seed, count])
        try:
            while history.epochs < options["epochs"] and history.loss[-1:].all():
                most = min(limit, count + self.rows)  # a pass adds at most one for each example
                require_memory(most * self.width * 2 * machine.dtype.itemsize, f"{most:,} {unit}", "lower `limit=`")
                for buffer in self.columns:
                    kernel[buffer] = _in_blocks(known.get(buffer, np.empty(0)), most, machine.dtype)
                kernel[self._order] = random.permutation(self.rows) if options["shuffle"] else np.arange(self.rows)
                try:
                    run_interruptibly(kernel, self.rows * most * self.width / OPERATIONS_PER_SECOND)
                finally:
                    count = int(kernel[self._count])
                    known = {b: np.moveaxis(kernel[b], -1, 1).reshape(-1, *b.shape[1:-1])[:count] for b in known}
                history.epochs += 1
                history.loss = np.append(history.loss, int(kernel[self._changes]) / self.rows)
                if task.watch:
                    task.watch(history, options["epochs"])
                if task.steer:
                    task.steer(None, 1)
        finally:
            if count:
                keep(known)
        history.reason = StopReason.EPOCHS if history.loss[-1:].all() else StopReason.CONVERGED
        ending = "the last still changed something" if history.loss[-1:].all() else "the last changed nothing"
        history.stopped = f"It made {counted(history.epochs, 'pass', 'passes')}, and {ending}."
        if left := int(kernel[self._turned_away]):
            history.notes.append(f"The limit of {limit:,} {unit} left {counted(left, 'example')} out; raise `limit=`.")
        return history


def _in_blocks(values: NDArray[Any], room: int, dtype: np.dtype[Any]) -> NDArray[Any]:
    padded = np.zeros((-(-room // LANES) * LANES, *values.shape[1:]), dtype)
    padded[: len(values)] = values
    return np.moveaxis(padded.reshape(-1, LANES, *values.shape[1:]), 1, -1)
