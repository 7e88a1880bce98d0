"""Many runs of one block side by side: each buffer that differs between them gains a last axis."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from netdsl.formula import Expr, const, rewrite, where
from netdsl.ir.analysis import assignments
from netdsl.ir.nodes import Assign, Block, Buffer, Loop, Statement, axis, loads, put, raise_to


class Copies:
    """`body` runs `count` copies of a block. Each has its own `separate` buffers, and all those computed from them.

    A loop goes on while any copy wants it to, and the others keep their values. So whatever a copy keeps across a
    loop that it may skip must be among `separate`. The block may hold no callback, and no sum whose length differs.
    """

    def __init__(self, block: Block, separate: Collection[Buffer], count: int) -> None:
        self.count, self.copy = count, axis(count)
        varying, size = set(separate), 0
        while size < len(varying):
            size = len(varying)
            varying.update(
                s.buffer for s in assignments(block) if any(a.value in varying for a in loads(s.out) + loads(s.value))
            )
        self.buffers = {b: replace(b, shape=(*b.shape, count), initial=np.expand_dims(b.initial, -1)) for b in varying}
        self._turns: dict[Expr, Expr] = {}
        self.body = self._block(block, const(1.0))

    def _widened(self, node: Expr) -> Expr | None:
        if node.op == "load" and node.value in self.buffers:
            return self.buffers[node.value][(*(rewrite(index, self._widened) for index in node.args), self.copy)]
        return self._turns.get(node)

    def _block(self, block: Block, active: Expr) -> Block:
        return [new for statement in block for new in self._statement(statement, active)]

    def _statement(self, statement: Statement, active: Expr) -> Block:
        if isinstance(statement, Loop):
            return self._loop(statement, active)
        assert isinstance(statement, Assign)
        wide = statement.rewritten(self._widened)
        if statement.buffer.scratch or statement.buffer not in self.buffers:
            return [wide]
        return [replace(wide, value=where(active, wide.value, 0 if wide.op == "add" else wide.out))]

    def _loop(self, loop: Loop, active: Expr) -> Block:
        limit = loop.axis.value.limit
        if not limit or not any(load.value in self.buffers for load in loads(limit)):
            return [replace(loop, body=self._block(loop.body, active))]
        limit = where(active, rewrite(limit, self._widened), 0)
        most = Buffer("most_turns", integer=True, scratch=True)[()]
        turn, going = axis(loop.axis.value.extent, most), Buffer("going", (self.count,))[self.copy]
        recount: Block = [put(most, 0), raise_to(most, limit)]
        self._turns[loop.axis] = turn
        return [*recount, Loop(turn, [put(going, turn < limit), *self._block(loop.body, going), *recount])]
