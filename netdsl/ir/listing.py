"""A program as text for people to read."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import count

import numpy as np

from netdsl.formula import Expr, const
from netdsl.ir.analysis import affine
from netdsl.ir.nodes import Assign, Block, Buffer, Loop, extent
from netdsl.ir.program import buffers_of
from netdsl.syntax.tree import Node
from netdsl.syntax.writer import OPERATIONS, write_name, write_node

LONG = 12  # operations from which a part that a formula repeats is written once, under a name
SHOWN = 16  # values of a table
_SYMBOLS = {op: symbol for symbol, op in OPERATIONS.items()} | {"neg": "-"}
_ASSIGNMENTS = {"set": "=", "add": "+=", "max": "max="}


class Listing:
    """Buffers keep their own names, numbered where several share one. Dimensions of size 1 are left out."""

    def __init__(self, axis_names: Mapping[Expr, str]) -> None:
        self.axis_names = dict(axis_names)
        self._names: dict[Buffer, str] = {}
        self._taken = Counter[str]()

    def name(self, buffer: Buffer) -> str:
        if buffer not in self._names:
            self._taken[buffer.name] += 1
            number = self._taken[buffer.name]
            text = buffer.name + f"#{number}" * (number > 1)
            self._names[buffer] = text if buffer.name.replace(".", "_").isidentifier() else write_name(text)
        return self._names[buffer]

    def declaration(self, buffer: Buffer) -> str:
        sizes = [size for size in buffer.shape if size != 1]
        text = self.name(buffer) + (str(sizes) if sizes else "")
        if not buffer.constant:
            return text
        values = [f"{value:g}" for value in np.broadcast_to(buffer.initial, buffer.shape).flat[: SHOWN + 1]]
        return f"{text} = {', '.join(values[:SHOWN])}{', ...' * (len(values) > SHOWN)}"

    def declarations(self, block: Block) -> list[str]:
        """Those of the buffers that a block uses, which are numbered in that order."""
        return [self.declaration(buffer) for buffer in buffers_of(block)]

    def lines(self, block: Block, bound: Mapping[Expr, str] | None = None) -> Iterator[str]:
        """`bound` names the axes of the loops around the block."""
        bound = bound or {}
        for statement in block:
            if isinstance(statement, Assign):
                yield from self._assignment(statement, bound)
            elif isinstance(statement, Loop):
                index, limit = statement.axis, statement.axis.value.limit
                names = self._named((index,), bound)
                if extent(index) == 1 and limit and limit.op in ("lt", "le", "eq", "ne"):
                    yield f"if {write_node(self._node(limit, bound))}:"
                    names = {**bound, index: "0"}
                else:
                    yield f"for {self._range(index, names)}{', backwards' * statement.reverse}:"
                yield from (f"    {line}" for line in self.lines(statement.body, names))
            else:
                yield "call back into Python"

    def _assignment(self, statement: Assign, bound: Mapping[Expr, str]) -> Iterator[str]:
        names = self._named(statement.axes, bound)
        free = ", ".join(self._range(index, names) for index in statement.axes if index not in bound)
        uses = Counter(arg for node in statement.value.walk() for arg in node.args)
        repeated = [node for node, times in uses.items() if times > 1 and node.size >= LONG and node.op != "load"]
        parts = []
        for number, node in enumerate(sorted(repeated, key=lambda node: node.size), 1):
            parts.append(f"    with v{number} = {write_node(self._node(node, names))}")
            names[node] = f"v{number}"
        out, value = (write_node(self._node(formula, names)) for formula in (statement.out, statement.value))
        yield f"{out} {_ASSIGNMENTS[statement.op]} {value}" + f"   for {free}" * bool(free)
        yield from parts

    def _named(self, axes: tuple[Expr, ...], bound: Mapping[Expr, str]) -> dict[Expr, str]:
        names = dict(bound)
        letters = (letter + "'" * primes for primes in count() for letter in "ijklmn")
        spare = (letter for letter in letters if letter not in bound.values())
        return names | {index: self.axis_names.get(index) or next(spare) for index in axes if index not in names}

    def _range(self, index: Expr, names: Mapping[Expr, str]) -> str:
        limit = index.value.limit
        return f"{names[index]} < {write_node(self._node(limit, names), 2) if limit else extent(index)}"

    def _node(self, expr: Expr, names: Mapping[Expr, str]) -> Node:
        if expr in names or expr.op == "axis":
            return Node("name", names.get(expr) or self.axis_names.get(expr, "turn"))
        if expr.op == "const":
            return Node("name", f"{expr.value:.7g}") if expr.value >= 0 else Node("literal", expr.value)
        if expr.op == "load":
            indices = [index for index, size in zip(expr.args, expr.value.shape, strict=True) if size != 1]
            shown = [write_node(self._node(_collected(index), names)) for index in indices]
            return Node("name", self.name(expr.value) + f"[{', '.join(shown)}]" * bool(shown))
        args = tuple(self._node(arg, names) for arg in expr.args)
        return Node("operation", _SYMBOLS[expr.op], args) if expr.op in _SYMBOLS else Node("call", expr.op, args)


def _collected(index: Expr) -> Expr:
    """The index with its constants added up, so that `t + 1 - 1` reads as `t`."""
    terms, offset = affine(index)
    total = sum((term * factor for term, factor in terms.items()), const(0))
    return total - -offset if offset < 0 else total + offset
