"""Rows written in a spec, which are used exactly as written."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from netdsl.data.encoding.coding import Coding
from netdsl.data.encoding.descriptions import describe_targets
from netdsl.data.encoding.encoder import Encoding
from netdsl.data.encoding.fitting import Fitter
from netdsl.data.encoding.interface import DataLayer, Interface, activation_for, check_reach, divide_units
from netdsl.data.encoding.roles import Roles
from netdsl.data.examples import Examples
from netdsl.errors import DataError, Span
from netdsl.graph.steps import Cell, Data, Row
from netdsl.reading.cells import parse, show
from netdsl.reading.columns import parse_column
from netdsl.reading.table import Table, quoted
from netdsl.wording import counted

if TYPE_CHECKING:
    from netdsl.graph import Network

Step = tuple[tuple[Cell, ...], tuple[Cell, ...], Span | None]  # inputs, targets, place


def fit_rows(network: Network, step: Data) -> tuple[Network, list[str]]:
    """The network with what it left open filled in, and with a `column` statement for each output given as labels."""
    if extra := [name for name in step.options if name != "levels"]:
        raise DataError(
            f"{quoted(extra)} cannot apply to inline rows", step.span, "they are used as written: leave it out"
        )
    interface, steps = Interface.of(network), _steps(step.rows)
    choices = ["The rows are the steps of one sequence, since none has a `;`."] * _is_one_sequence(step.rows, interface)
    if network.columns:
        return network, choices
    inputs = _shared(interface.inputs, len(steps[0][0]), "inputs", steps[0][2])
    layers = [replace(layer, units=inputs[layer.name]) if layer.visible else layer for layer in interface.outputs]
    taught = [(targets, span) for _, targets, span in steps if targets]
    if not taught:
        return network.sized(inputs, {}, {}), choices
    width = len(taught[0][0])
    _check_widths(taught, width, "target")
    worded = any(isinstance(cell, str) for targets, _ in taught for cell in targets)
    if not worded and not width == len(layers) < sum(layer.units or 1 for layer in layers):
        if "levels" in step.options:
            raise DataError("`levels` codes class labels, but these targets are numbers", step.span, "leave it out")
        outputs = _shared(layers, width, "outputs", taught[0][1])
        values = np.array([targets for targets, _ in taught], float)
        laid_out = DataLayer.laid_out([replace(layer, units=outputs[layer.name]) for layer in layers])
        return network.sized(inputs, outputs, {p.name: activation_for(values[:, at]) for p, at in laid_out}), choices
    if width != len(layers):
        remedy = "give one cell for each output layer, or else a number for each unit"
        raise DataError(f"a row with a label needs {counted(len(layers), 'target')}, not {width}", taught[0][1], remedy)

    table = _table([layer.name for layer in layers], [targets for targets, _ in taught])
    roles = Roles({name: [name] for name in table.names}, {}, [], True, [], [], [], [])
    fitter = Fitter(table, np.arange(len(table)), replace(interface, outputs=layers), roles, {}, step.span)
    fitter.options = step.options | {"scale": "none", "task": "classification"}
    codings = fitter.targets([layer.name for layer in layers if layer.units > 1 or table.columns[layer.name].words], [])
    chosen = {name: it for name, it in fitter.activations.items() if name in network.unsettled}
    network = network.sized(inputs, {coding.layer: coding.size for coding in codings}, chosen)
    network.columns = [coding.statement() for coding in codings]
    return network, choices + describe_targets(codings, chosen)


def from_rows(rows: Sequence[Row], encoding: Encoding, dtype: DTypeLike = "float32", targets: bool = True) -> Examples:
    """A cell for each input unit, in the user's units if the model was fitted on a table."""
    interface, steps = encoding.interface, _steps(rows)
    _check_widths([(cells, span) for cells, _, span in steps], encoding.input_units.size, "input")
    for cells, _, span in steps:
        if any(isinstance(cell, str) for cell in cells):
            raise DataError("an input must be a number, `?` or a picture", span, "labels go after the arrow")
        if not interface.settles and any(map(math.isnan, cells)):  # type: ignore[arg-type]
            raise DataError("only a network that settles can take an unknown input", span, "give a number for `?`")
    inputs = _narrowed(encoding.input_units([cells for cells, _, _ in steps]), dtype, steps)
    lengths = [len(steps)] if _is_one_sequence(rows, interface) else [len(row.inputs) for row in rows]
    wanted = None
    if targets and any(cells for _, cells, _ in steps):
        wanted = _narrowed(_targets(steps, encoding), dtype, steps)
        check_reach(wanted, interface.outputs)
    return Examples(inputs, wanted, np.array(lengths, np.int32) if interface.memory else None)


def answers(encoding: Encoding, row: Row, outputs: NDArray[Any]) -> list[tuple[Cell, ...]]:
    """The network's answer at each step of a row, cell for cell like the row's targets."""
    found: list[tuple[Cell, ...]] = []
    for (_, cells, span), units in zip(_steps([row]), outputs, strict=True):
        if not cells:
            found.append(())
        elif _is_by_column(cells, encoding, span):
            found.append(tuple(_answer(encoding, coding, units) for coding in encoding.targets))
        else:
            found.append(tuple(encoding.output_values(units).tolist()))
    return found


def _answer(encoding: Encoding, coding: Coding, outputs: NDArray[Any]) -> Cell:
    units, labels = outputs[None, encoding.units(coding)], [*coding.categories, *encoding.abstentions(coding)]
    return labels[int(encoding.places(coding, units)[0])] if coding.is_classes else float(coding.values(units)[0])


def _is_by_column(cells: tuple[Cell, ...], encoding: Encoding, span: Span | None) -> bool:
    """Whether the targets have a cell for each column, such as a label, rather than a number for each unit."""
    codings, units = encoding.targets, sum(layer.units for layer in encoding.interface.outputs)
    labels = [parse(cell) if isinstance(cell, str) else cell for cell in cells]
    pairs = zip(labels, codings, strict=False)
    fit = (
        x in (*c.categories, *encoding.abstentions(c)) or x != x if c.is_classes else not isinstance(x, str)
        for x, c in pairs
    )
    if len(cells) == len(codings) and all(fit):
        return encoding.states("target")
    if len(cells) == units and not any(isinstance(cell, str) for cell in cells):
        return False
    classes = [show(label) for coding in codings for label in coding.categories]
    raise DataError(
        f"the network cannot give {quoted(map(show, cells))}",
        span,
        f"give {counted(units, 'number')} after the arrow"
        + (f", or a class: {quoted(classes, 24)}" if classes else ""),
    )


def _targets(steps: list[Step], encoding: Encoding) -> NDArray[Any]:
    wanted = np.full((len(steps), encoding.target_units.size), np.nan)
    labelled = []
    for index, (_, cells, span) in enumerate(steps):
        if cells and _is_by_column(cells, encoding, span):
            labelled.append(index)
        elif cells:
            wanted[index] = encoding.target_units(cells)
    if labelled:
        table = _table([coding.name for coding in encoding.targets], [steps[index][1] for index in labelled])
        wanted[labelled] = encoding.matrix(encoding.targets, table, slice(None), float)
    return wanted


def _steps(rows: Sequence[Row]) -> list[Step]:
    return [
        (inputs, targets, row.span)
        for row in rows
        for inputs, targets in zip(row.inputs, row.targets or [()] * len(row.inputs), strict=True)
    ]


def _is_one_sequence(rows: Sequence[Row], interface: Interface) -> bool:
    return bool(interface.memory) and len(rows) > 1 and all(len(row.inputs) == 1 for row in rows)


def _table(names: list[str], rows: list[tuple[Cell, ...]]) -> Table:
    columns = (parse_column(list(map(show, cells))) for cells in zip(*rows, strict=True))
    return Table("the inline rows", dict(zip(names, columns, strict=True)))


def _shared(layers: list[DataLayer], width: int, what: str, span: Span | None) -> dict[str, int]:
    try:
        return divide_units(layers, width, what)
    except DataError as fault:
        raise DataError(fault.message, span, fault.help) from None


def _check_widths(rows: list[tuple[tuple[Cell, ...], Span | None]], width: int, what: str) -> None:
    for cells, span in rows:
        if len(cells) != width:
            remedy = "give every row the same number, counting each character of a picture as one"
            raise DataError(f"this row has {counted(len(cells), what)}, where {width} are needed", span, remedy)


def _narrowed(values: NDArray[Any], dtype: DTypeLike, steps: list[Step]) -> NDArray[Any]:
    with np.errstate(over="ignore"):
        narrow = values.astype(dtype)
    if (huge := np.isinf(narrow)).any():
        span = steps[int(huge.any(axis=1).argmax())][2]
        raise DataError(f"a number is too large for {np.dtype(dtype)}", span, "use `precision=float64`")
    return narrow
