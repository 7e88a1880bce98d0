"""Backpropagation, as one rule: each value that a statement reads gains its slope times the gradient of the result."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import replace

from netdsl.formula import Expr, Value, const, derivative, equal, rewrite, where
from netdsl.ir import (
    Assign,
    Block,
    Buffer,
    Loop,
    Statement,
    add,
    assignments,
    axes_of,
    axis,
    covers,
    extent,
    loads,
    put,
    written,
)


class Backward:
    """The gradient of a block in which nothing is overwritten after it has been read.

    `seeds` gives the gradient of the block's results: a number for every element, or a buffer of them. `body` carries
    it back through the block, and then `sums(buffer)` adds up the gradient of a wanted buffer, with loops over time
    turned into plain sums.
    """

    def __init__(
        self, block: Block, seeds: Mapping[Buffer, Buffer | float], wanted: Collection[Buffer], flat_spot: Value = 0.0
    ) -> None:
        self.flat_spot = flat_spot
        self.gradients = {buffer: seed for buffer, seed in seeds.items() if isinstance(seed, Buffer)}
        self._constant = {buffer: seed for buffer, seed in seeds.items() if not isinstance(seed, Buffer)}
        self._cleared = set(seeds)
        self._pending: dict[Buffer, Block] = {}  # added just before it is needed, so that the back end can fuse it
        self._slopes: dict[tuple[Assign, Expr], Expr] = {}
        self._active = set(wanted)
        self._shared = _shared_indices(block)
        self._bound: list[Expr] = []  # the axes of the loops round the statement in hand
        statements = [statement for statement in assignments(block) if not statement.passive]
        for _ in statements:
            before = len(self._active)
            self._active.update(s.buffer for s in statements if s.buffer not in self._active and self._sources(s))
            if len(self._active) == before:
                break
        self.body = self._reversed(block, ())

    def gradient(self, buffer: Buffer) -> Buffer:
        if buffer not in self.gradients:
            self.gradients[buffer] = buffer.like(f"d.{buffer}", scratch=True)
        return self.gradients[buffer]

    def sums(self, buffer: Buffer, clear: bool = True) -> Block:
        """Statements that add to `gradient(buffer)`, after setting it to zero unless told not to."""
        terms = self._pending.get(buffer, [])
        if not clear:
            return terms
        if terms and isinstance(terms[0], Assign) and covers(terms[0].out):
            return [put(terms[0].out, 0.0), *terms]
        shared = self._shared.get(buffer, {})
        at = (shared[d] if shared.get(d) in self._bound else axis(size) for d, size in enumerate(buffer.shape))
        return [put(self.gradient(buffer)[tuple(at)], 0.0), *terms]

    def _flushed(self, buffer: Buffer) -> Block:
        block = self.sums(buffer, clear=buffer not in self._cleared)
        self._cleared.add(buffer)
        self._pending.pop(buffer, None)
        return block

    def _sources(self, statement: Assign) -> list[tuple[Expr, Expr]]:
        """The loads that a gradient can pass to, each with its slope."""
        found = []
        for load in loads(statement.value):
            if load.value in self._active:
                if (statement, load) not in self._slopes:
                    slope = derivative(statement.value, load, self.flat_spot)
                    reused = {statement.value: statement.out} if statement.op == "set" else {}
                    self._slopes[statement, load] = rewrite(slope, reused.get)
                if not self._slopes[statement, load].is_const(0):
                    found.append((load, self._slopes[statement, load]))
        return found

    def _reversed(self, block: Block, looped: Collection[Buffer]) -> Block:
        result: Block = []
        for statement in reversed(block):
            if isinstance(statement, Loop):
                result += self._loop(statement, looped)
            elif isinstance(statement, Assign) and not statement.passive and self._has_gradient(statement.buffer):
                result += self._flushed(statement.buffer) + self._spread(statement)
        return result

    def _has_gradient(self, buffer: Buffer) -> bool:
        return buffer in self._active and (buffer in self._cleared or buffer in self._pending)

    def _spread(self, statement: Assign) -> Block:
        out, block = statement.out, []
        incoming = (
            const(self._constant[out.value]) if out.value in self._constant else self.gradient(out.value)[out.args]
        )
        if statement.op == "max":  # those that tie for the maximum share its gradient
            ties, is_largest = out.value.like(f"{out.value}.ties", scratch=True)[out.args], equal(statement.value, out)
            block = [put(ties, 0.0), add(ties, is_largest, statement.axes)]
            incoming = where(is_largest, incoming / ties, 0.0)
        for load, slope in self._sources(statement):
            term = add(self.gradient(load.value)[load.args], slope * incoming, statement.axes)
            self._pending.setdefault(load.value, []).append(term)
        return list(block)

    def _loop(self, loop: Loop, looped: Collection[Buffer]) -> Block:
        inside = [buffer for buffer in written(loop.body) if buffer in self._active]
        looped = looped or set(inside)
        read = (load.value for statement in assignments(loop.body) for load in loads(statement.value))
        used = dict.fromkeys([*inside, *(buffer for buffer in read if buffer in looped)])
        # A gradient whose turns do not meet is cleared a turn at a time, and then it may never leave the registers.
        carried = [b for b in used if b in self._pending or loop.axis not in self._shared[b].values()]
        before = [statement for buffer in carried for statement in self._flushed(buffer)]
        outer, self._pending = self._pending, {}
        self._bound.append(loop.axis)
        body = self._reversed(loop.body, looped)
        body += [statement for buffer in [*self._pending] if buffer in looped for statement in self._flushed(buffer)]
        self._bound.pop()
        for buffer, terms in self._pending.items():
            outer.setdefault(buffer, []).extend(_summed_over(loop.axis, term) for term in terms)
        self._pending = outer
        return [*before, Loop(loop.axis, body, not loop.reverse)]


def _shared_indices(block: Block) -> dict[Buffer, dict[int, Expr]]:
    """For each buffer, the dimensions in which all of its uses have the same index, with that index."""
    shared: dict[Buffer, dict[int, Expr]] = {}
    for statement in assignments(block):
        for load in statement.out, *loads(statement.value):
            so_far = shared.get(load.value, dict(enumerate(load.args)))
            shared[load.value] = {d: index for d, index in so_far.items() if load.args[d] == index}
    return shared


def _summed_over(index: Expr, term: Statement) -> Statement:
    """A term from within a loop, for use after it: a plain sum, unless the loop decides how many terms there are."""
    if not isinstance(term, Assign) or extent(index) == 1:
        return Loop(index, [term])
    if any(index in axes_of(other.value.limit) for other in term.axes if other.value.limit):
        return Loop(index, [term])
    return replace(term, axes=tuple(dict.fromkeys((*term.axes, index))))
