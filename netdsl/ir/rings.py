"""Passes for a loop over steps that mostly moves memory: its past turns in rings, and its sums clear in passing."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from netdsl.formula import Expr, rewrite, where
from netdsl.ir.analysis import assignments
from netdsl.ir.nodes import Assign, Block, Buffer, Loop, Statement, loads, put
from netdsl.ir.program import buffers_of


def without_shifts(block: Block, step: Block, shifts: Mapping[Buffer, Statement]) -> Block:
    """Each of `shifts` moves its buffer back by one along the first axis, after the statements of a `step`.

    A buffer of two places whose earlier one is not needed once the later is written needs only one. Any other becomes
    a ring, with a count of how far it has turned. No limit of an axis may read these buffers.
    """
    turns = {
        buffer: Buffer(f"{buffer}.turn", integer=True, initial=np.array(0), bounds=(0, buffer.shape[0] - 1))[()]
        for buffer in shifts
        if not _can_be_overwritten(buffer, step)
    }
    buffers = {statement: buffer for buffer, statement in shifts.items()}

    def moved(node: Expr) -> Expr | None:
        if node.op != "load" or (buffer := node.value) not in shifts:
            return None
        place, others = node.args[0], (rewrite(index, moved) for index in node.args[1:])
        if buffer not in turns:
            return buffer[(0, *others)]  # type: ignore[no-any-return]
        place, size = place + turns[buffer], buffer.shape[0]
        return buffer[(where(place < size, place, place - size), *others)]  # type: ignore[no-any-return]

    def changed(statements: Block) -> Block:
        result: Block = []
        for statement in statements:
            if statement in buffers:
                if (turn := turns.get(buffers[statement])) is not None:
                    result.append(put(turn, where(turn < buffers[statement].shape[0] - 1, turn + 1, 0)))
            elif isinstance(statement, Loop):
                result.append(replace(statement, body=changed(statement.body)))
            else:
                result.append(statement.rewritten(moved) if isinstance(statement, Assign) else statement)
        return result

    return changed(block)


def cleared_after_use(step: Block) -> tuple[Block, Block]:
    """Statements to run once beforehand, and the step with each sum zeroed for the next as soon as it has been read.

    A back end can then fuse the zeroing with the reading, where it would have been a pass of its own.
    """
    before, step = Block(), list(step)
    for clear in [each for each in step if isinstance(each, Assign) and each.op == "set" and each.value.is_const(0)]:
        users = [place for place, statement in enumerate(step) if clear.buffer in buffers_of([statement])]
        if clear.buffer.scratch and clear.buffer.shape[:1] == (1,) and step[users[0]] is clear:
            step.insert(users[-1] + 1, clear)
            before.append(step.pop(users[0]))
    return before, step


def _can_be_overwritten(buffer: Buffer, step: Block) -> bool:
    """Whether one statement outside any loop writes it, reading only the same element, and no later one its past."""
    writers = [statement for statement in assignments(step) if statement.buffer is buffer]
    if buffer.shape[0] != 2 or len(writers) != 1 or (writer := writers[0]) not in step:
        return False
    later = assignments(step[step.index(writer) + 1 :])
    own = [load for load in loads(writer.value) if load.value is buffer]
    return all(load.args[1:] == writer.out.args[1:] for load in own) and all(
        load.args[0].is_const(1) for each in later for load in loads(each.value) if load.value is buffer
    )
