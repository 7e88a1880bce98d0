"""A block made ready for a back end: pruned, checked, and with a text that identifies it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any

from netdsl.formula import Expr
from netdsl.ir.nodes import Assign, Block, Buffer, Callback, Loop, axes_of, loads


class Program:
    def __init__(self, body: Block) -> None:
        self.body = _pruned(body)
        self.buffers = buffers_of(self.body)
        self.callbacks = [statement for statement in _statements(self.body) if isinstance(statement, Callback)]

    @cached_property
    def text(self) -> str:
        """The same for two programs just when the same code can run both. Tables' contents are not part of it."""
        numbers: dict[Any, int] = {buffer: number for number, buffer in enumerate(self.buffers)}
        families: dict[Any, int] = {}
        lines = [
            f"{f'int{b.bits}' if b.integer else 'real'} b{numbers[b]}{list(b.shape)}"
            f" family {families.setdefault(b.family or b, len(families))}"
            + " constant" * b.constant
            + " external" * b.external
            + " scratch" * b.scratch
            + " volatile" * b.volatile
            for b in self.buffers
        ]
        shown: dict[Expr, str] = {}

        def show(expr: Expr) -> str:
            if expr not in shown:
                args = ", ".join(map(show, expr.args))
                if expr.op == "axis":
                    limit = show(expr.value.limit) if expr.value.limit else ""
                    lines.append(f"axis i{len(shown)} < {expr.value.extent} {limit}")
                    shown[expr] = f"i{len(shown)}"
                elif expr.op == "load":
                    shown[expr] = f"b{numbers[expr.value]}[{args}]"
                elif expr.op == "const":
                    shown[expr] = repr(expr.value)
                else:  # named, since written out in full a formula with shared parts can be exponentially long
                    lines.append(f"v{len(shown)} = {expr.op}({args})")
                    shown[expr] = f"v{len(shown)}"
            return shown[expr]

        def write(block: Block) -> None:
            for s in block:
                if isinstance(s, Assign):
                    lines.append(f"{s.op} {show(s.out)}, {show(s.value)} over {', '.join(map(show, s.axes))}")
                elif isinstance(s, Loop):
                    lines.append(f"loop {show(s.axis)}{' backwards' * s.reverse} {[*map(numbers.get, s.totals)]}")
                    write(s.body)
                    lines.append("end")
                else:
                    lines.append(f"callback {self.callbacks.index(s)}")

        write(self.body)
        return "\n".join(lines)


def buffers_of(block: Block) -> list[Buffer]:
    """Each buffer that a block reads or writes, in the order of first use."""
    return list(dict.fromkeys(load.value for expr in _formulas(block) for load in loads(expr)))


def _statements(block: Block) -> Iterator[Assign | Loop | Callback]:
    for statement in block:
        yield statement
        if isinstance(statement, Loop):
            yield from _statements(statement.body)


def _limits(*axes: Expr) -> list[Expr]:
    return [index.value.limit for index in axes if index.value.limit]


def _formulas(block: Block) -> Iterator[Expr]:
    for statement in _statements(block):
        if isinstance(statement, Assign):
            yield from (statement.out, statement.value, *_limits(*statement.axes))
        elif isinstance(statement, Loop):
            yield from _limits(statement.axis)


def _pruned(body: Block) -> Block:
    """Without the statements whose results nobody can see."""
    sources: dict[Buffer, list[Buffer]] = {}
    pending: list[Buffer] = []

    def trace(block: Block, bound: tuple[Expr, ...]) -> None:
        for s in block:
            if isinstance(s, Loop):
                trace(s.body, (*bound, s.axis))
                pending.extend(load.value for limit in _limits(s.axis) for load in loads(limit))
            elif isinstance(s, Assign):
                assert s.op != "set" or {*s.axes} <= {*bound, *axes_of(s.out)}, f"{s.out} is set more than once"
                read = (s.out, s.value, *_limits(*s.axes))
                sources.setdefault(s.buffer, []).extend(load.value for expr in read for load in loads(expr))

    trace(body, ())
    pending += [buffer for buffer in sources if not buffer.scratch]
    live: set[Buffer] = set()
    while pending:
        if (buffer := pending.pop()) not in live:
            live.add(buffer)
            pending += sources.get(buffer, ())

    def keep(block: Block) -> Block:
        kept = [replace(s, body=keep(s.body)) if isinstance(s, Loop) else s for s in block]
        return [s for s in kept if (s.buffer in live if isinstance(s, Assign) else not isinstance(s, Loop) or s.body)]

    return keep(body)
