"""Questions about statements and their indices."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace

from netdsl.formula import Expr, Value, remembered
from netdsl.ir.nodes import Assign, Block, Buffer, Loop, axes_of, extent


def assignments(block: Block) -> Iterator[Assign]:
    for statement in block:
        if isinstance(statement, Assign):
            yield statement
        elif isinstance(statement, Loop):
            yield from assignments(statement.body)


def written(block: Block) -> dict[Buffer, None]:
    """An ordered set, so that programs come out the same each time."""
    return dict.fromkeys(statement.buffer for statement in assignments(block))


@remembered
def affine(index: Expr) -> tuple[dict[Expr, int], int]:
    """An index as a constant plus multiples of terms. A term is an axis, or something opaque such as a load."""
    terms: dict[Expr, int] = {}

    def collect(node: Expr, factor: int) -> int:
        match node.op, node.args:
            case "const", _:
                return factor * int(node.value)
            case "add" | "sub", (a, b):
                return collect(a, factor) + collect(b, factor if node.op == "add" else -factor)
            case "neg", (a,):
                return collect(a, -factor)
            case "mul", (a, b) if "const" in (a.op, b.op):
                return collect(b, factor * int(a.value)) if a.op == "const" else collect(a, factor * int(b.value))
        terms[node] = terms.get(node, 0) + factor
        return 0

    offset = collect(index, 1)
    return {term: factor for term, factor in terms.items() if factor}, offset


def is_injective(out: Expr, free: Collection[Expr]) -> bool:
    """Whether different values of the free axes in `out` are sure to name different elements."""
    for index in out.args:
        span = 0
        for term, stride in sorted(affine(index)[0].items(), key=lambda item: abs(item[1])):
            if term in free:
                if abs(stride) <= span:
                    return False
                span += abs(stride) * (extent(term) - 1)
            elif any(inner in free for inner in axes_of(term)):
                return False
    return True


def covers(out: Expr) -> bool:
    """Whether `out` names each element of its buffer exactly once."""
    axes = axes_of(out)
    return is_injective(out, axes) and math.prod(map(extent, axes)) == out.value.size


@remembered
def is_whole(expr: Expr) -> bool:
    """Whether a formula is computed in integers. A comparison is not: it gives the real 1 or 0."""
    if expr.op in ("add", "sub", "mul", "neg", "min", "max", "where"):
        return all(map(is_whole, expr.args[expr.op == "where" :]))
    if expr.op in ("const", "load"):
        return bool(expr.value.integer) if expr.op == "load" else isinstance(expr.value, int)
    return expr.op in ("axis", "quotient", "shift", "mul_shift", "below", "mix")


def rewritten(block: Block, change: Callable[[Expr], Value | None]) -> Block:
    """The block with `Assign.rewritten` applied to each of its assignments."""
    inner = (replace(s, body=rewritten(s.body, change)) if isinstance(s, Loop) else s for s in block)
    return [s.rewritten(change) if isinstance(s, Assign) else s for s in inner]
