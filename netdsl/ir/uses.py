"""Which statements use each buffer, and in what order."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from netdsl.formula import Expr
from netdsl.ir.analysis import covers
from netdsl.ir.nodes import Assign, Block, Buffer, Loop, axes_of, loads

Visit = tuple[Assign | Loop, tuple[Expr, ...]]  # a statement, and the axes of the loops around it


def visits_of(block: Block, bound: tuple[Expr, ...] = ()) -> Iterator[Visit]:
    for statement in block:
        assert isinstance(statement, Assign | Loop), "a callback may use any buffer"
        yield statement, bound
        if isinstance(statement, Loop):
            yield from visits_of(statement.body, (*bound, statement.axis))


def uses_of(visits: Iterable[Visit]) -> dict[Buffer, list[Visit]]:
    uses: dict[Buffer, list[Visit]] = {}
    for statement, bound in visits:
        axes = (statement.axis,) if isinstance(statement, Loop) else statement.axes
        formulas = () if isinstance(statement, Loop) else (statement.out, statement.value)
        for formula in *formulas, *(index.value.limit for index in axes if index.value.limit):
            for load in loads(formula):
                uses.setdefault(load.value, []).append((statement, bound))
    return uses


def sets_all(statement: Assign, buffer: Buffer, bound: tuple[Expr, ...]) -> bool:
    return (
        statement.op == "set"
        and statement.buffer is buffer
        and covers(statement.out)
        and not any(index in bound for index in axes_of(statement.out))
        and not any(index.value.limit for index in statement.axes if index not in bound)
        and all(load.value is not buffer for load in loads(statement.value))
    )
