"""What nests have in common when they differ only in their buffers, as those of a repeated block do."""

from __future__ import annotations

from collections.abc import Hashable
from typing import NamedTuple

from netdsl.backends.native.nests import Nest
from netdsl.formula import Expr
from netdsl.ir import Buffer


class Form(NamedTuple):
    text: str  # the nest, with a number in place of each buffer and axis
    buffers: list[Buffer]  # in the order of those numbers


def form_of(nest: Nest) -> Form:
    buffers: dict[Buffer, int] = {}
    numbers: dict[Expr, int] = {index: number for number, index in enumerate(nest.bound)}
    parts: list[Hashable] = [(index.value.extent, bool(index.value.limit)) for index in nest.bound]

    def numbered(expr: Expr) -> int:
        if expr not in numbers:
            detail = expr.value
            if expr.op == "axis":
                detail = detail.extent, detail.limit and numbered(detail.limit)
            elif expr.op == "load":
                detail = buffers.setdefault(detail, len(buffers))
            parts.append((expr.op, detail, *map(numbered, expr.args)))
            numbers[expr] = len(numbers)
        return numbers[expr]

    statements = [(s.op, *map(numbered, (s.out, s.value, *s.axes))) for s in nest.statements]
    axes = [*map(numbered, nest.axes)]
    kinds = [(b.shape, b.integer, b.bits, b.constant, b.external, b.scratch, b.volatile) for b in buffers]
    return Form(repr((parts, statements, axes, nest.independent, kinds)), list(buffers))
