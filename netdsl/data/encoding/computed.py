"""Columns that are formulas of other columns, of the row's place and of chance."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from netdsl.errors import DataError, Span
from netdsl.formula import ACROSS, REDUCTIONS, Expr, leaf, rewrite, substitute
from netdsl.formula.evaluate import evaluate
from netdsl.reading.cells import ALL, Cells
from netdsl.reading.table import Table

PLACES = {"progress", "row()"}  # the names that stand for where a row is


def with_computed(
    table: Table, formulas: Mapping[str, Expr], rows: int, random: np.random.Generator, span: Span | None = None
) -> Table:
    """The table with these columns added. Each formula sees the ones before it."""
    for name, formula in formulas.items():
        table = table.with_columns({name: compute(table, name, formula, rows, random, span)})
    return table


def compute(
    table: Table,
    name: str,
    formula: Expr,
    rows: int,
    random: np.random.Generator | None = None,
    span: Span | None = None,
) -> Cells:
    values: dict[Any, Any] = {"progress": np.linspace(0, 1, rows), "row()": np.arange(rows, dtype=float)}
    missing = np.zeros(rows, bool)
    for source in sorted(formula.names() - PLACES):
        values[source] = table.numbers(table.select(source, span)[0])
        missing |= np.isnan(values[source])

    def draw(node: Expr) -> Expr | None:
        if node.op in (*REDUCTIONS, *ACROSS):
            remedy = "that would mix test rows into training rows; netdsl centres and scales columns itself"
            raise DataError(f"column `{name}` cannot use `{node.op}`, which reads other rows", span, remedy)
        if node.op == "random" and random:
            values[node] = random.random(rows)
            return leaf(node)
        return None

    numbers = np.where(missing, np.nan, np.asarray(evaluate(rewrite(formula, draw), values), float))
    if (wrong := ~np.isfinite(numbers) & ~missing).any():
        message, remedy = f"computed column `{name}` has no finite value", "guard the formula with `where` or `max`"
        raise (
            table.fault(message, ALL, int(wrong.argmax()), remedy) if len(table) else DataError(message, span, remedy)
        )
    return Cells(numbers)


def repeatable(formulas: Mapping[str, Expr]) -> dict[str, Expr]:
    """Those that depend on the file's columns alone, written over those. A model can compute them again."""
    whole: dict[str, Expr] = {}
    for name, formula in formulas.items():
        whole[name] = substitute(formula, whole)
        if whole[name].size > 10_000:
            raise DataError(f"the formula of column `{name}` is too large", help="keep it within 10,000 operations")
    return {
        name: formula
        for name, formula in whole.items()
        if PLACES.isdisjoint(formula.names()) and all(node.op != "random" for node in formula.walk())
    }


def tied_to(targets: Sequence[str], formulas: Mapping[str, Expr], table: Table) -> set[str]:
    """Columns that a target is computed from, or that are computed from one, as `price` and `log(price)` are."""
    origins: dict[str, set[str]] = {}
    for name, formula in formulas.items():
        read = table.select(sorted(formula.names() - PLACES))
        origins[name] = {name}.union(*(origins.get(each, {each}) for each in read))
    telling = set().union(*(origins.get(name, {name}) for name in targets))
    return telling | {name for name, sources in origins.items() if sources & telling}
