"""The one example that is worked through, and the limit on its size."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np

from netdsl import data
from netdsl.errors import DataError, Error
from netdsl.graph import arguments
from netdsl.graph.patterns import Full
from netdsl.graph.steps import Row
from netdsl.graph.wiring import Link, Wiring
from netdsl.model.state import ModelState
from netdsl.plan.integration import STAGES
from netdsl.report.context import ModelContext
from netdsl.report.diagram import one_input
from netdsl.syntax.values import plain
from netdsl.syntax.writer import write_value

FEW_STEPS = 4
REPEATS = 100  # how many times over the limit may be used, by steps in time and sweeps of settling


def example_of(model: ModelState, inputs: Any, target: Any, row: int | None, table: Any) -> data.Examples:
    """Given as in a spec's inline rows, or as arrays; or else a row of a table, or of the model's training data."""
    if inputs is None:
        if target is not None or (table is None and not model.has_data):
            remedy = 'give one, such as `--input "1 0"`, or name a table'
            raise DataError("there is no input to work through", help=remedy)
        if table is None:
            return _example(model.prepared().train, row or 0, "training example", model.machine.wiring)
        return _example(ModelContext(model, table).parts["data"], row or 0, "example", model.machine.wiring)
    if row is not None:
        raise DataError("both an input and a row were given", help="give one or the other")
    has_labels = any(coding.coding != "number" for coding in model.encoding.columns if coding.role == "input")
    encoded = None
    if isinstance(inputs, Mapping) or (has_labels and isinstance(inputs, str) and ";" not in inputs):
        encoded = one_input(inputs, model.encoding, model.machine.wiring).inputs
        inputs = np.zeros_like(encoded)  # they only hold the inputs' place, while the target is read as part of a row
    steps, targets = _steps(inputs, model), [] if target is None else _steps(target, model, targets=True)
    if len(targets) not in (0, 1, len(steps)):
        raise DataError(
            f"there are {len(steps)} steps and {len(targets)} targets", help="give one for each, or one in all"
        )
    if len(steps) > 1 and not model.machine.wiring.memory:
        raise DataError("this network has no delays, so it takes one step", help="give one row of inputs")
    arrows = [""] * (len(steps) - len(targets)) + [f" -> {cells}" for cells in targets]
    parsed: Row = arguments.row("; ".join(map("".join, zip(steps, arrows, strict=True))))
    examples = data.from_rows([parsed], model.encoding, "float64")
    return examples if encoded is None else replace(examples, inputs=encoded)


def _steps(given: Any, model: ModelState, targets: bool = False) -> list[str]:
    """Each step's cells, as text."""
    if isinstance(given, str):
        labels = [label for coding in model.encoding.targets for label in coding.categories] if targets else []
        return [write_value(given)] if given in labels else given.strip().removesuffix(";").split(";")
    wiring, cells = model.machine.wiring, np.array(plain(given), object)
    width = sum(layer.size for layer in (wiring.outputs if targets else wiring.inputs))
    rows = cells.reshape(-1, width) if wiring.memory and cells.size and not cells.size % width else cells.reshape(1, -1)
    return [" ".join("?" if cell is None or cell != cell else write_value(cell * 1) for cell in row) for row in rows]


def _example(examples: data.Examples, row: int, noun: str, wiring: Wiring) -> data.Examples:
    if not isinstance(row, Integral) or not 0 <= row < len(examples):
        raise DataError(f"there is no {noun} {row}", help=f"they count from 0 to {len(examples) - 1:,}")
    lengths, rows = examples.lengths, np.array([row])
    if lengths is not None:  # a whole series would fill a book, and its first steps show all that there is to see
        rows = np.arange(lengths[:row].sum(), lengths[: row + 1].sum())
        first_target = 0 if examples.targets is None else int(np.isnan(examples.targets[rows]).all(axis=1).argmin())
        rows = rows if wiring.reversals else rows[: max(FEW_STEPS, first_target + 1)]
    targets = None if examples.targets is None else as_typed(examples.targets[rows])
    return data.Examples(
        as_typed(examples.inputs[rows]), targets, None if lengths is None else np.array([len(rows)], np.int32)
    )


def as_typed(values: Any) -> Any:
    """In float64, by way of the shortest decimals, so that a float32's 7.1 is 7.1 and not 7.0999999."""
    return values.astype(str).astype(float)


def require_small(wiring: Wiring, steps: int, limit: int) -> None:
    links, units = sum(map(_pairs, wiring.links)), sum(layer.size for layer in wiring.layers.values())
    nodes = (node for layer in wiring.layers.values() if layer.formula for node in layer.formula.walk())
    links += sum(math.prod(node.value.space) for node in nodes if node.op == "einsum")  # each product is like a link
    size, sweeps = max(links, units // 2), max((group.steps for group in wiring.settles), default=1)
    stages = [each.steps * len(STAGES[each.by]) for layer in wiring.states if (each := layer.integration)]
    steps *= max(stages, default=1)
    if size > limit:
        found = f"{links:,} links, over" if links == size else f"{units:,} units, over twice"
        message = f"this network has {found} the limit of {limit:,}"
        raise Error(message, help=f"explain a smaller one, or raise the limit: `--limit {size}`")
    if size * steps * sweeps > REPEATS * limit:
        turns = " and ".join([f"{steps:,} steps"] * (steps > 1) + [f"up to {sweeps:,} sweeps"] * (sweeps > 1))
        remedy = f"use fewer, or raise the limit: `--limit {-(-size * steps * sweeps // REPEATS)}`"
        raise Error(f"{size:,} links over {turns} are too many to work through", help=remedy)


def _pairs(link: Link) -> int:
    """A `<->` link joins each pair once."""
    if link.symmetric and link.source != link.target and link.tied:
        return 0
    if link.tensor and isinstance(link.pattern, Full):
        return link.tensor.count
    return link.connections * (link.index_map.choices or 1)
