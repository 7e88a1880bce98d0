"""Finding a model's columns in a new table: by name where both have names, and otherwise by position."""

from __future__ import annotations

from difflib import get_close_matches
from typing import Any

import numpy as np
from numpy.typing import NDArray

from netdsl.data.encoding.coding import Coding
from netdsl.data.encoding.computed import compute
from netdsl.data.encoding.layout import ColumnLayout
from netdsl.errors import DataError
from netdsl.reading.cells import ALL, Cells, parse
from netdsl.reading.table import Table, is_numbered, pattern_inputs, quoted
from netdsl.wording import counted


def match_columns(table: Table, encoding: ColumnLayout, targets: bool) -> Table:
    """The table with the encoding's names on its columns, and its computed columns added."""
    sequence = [coding for coding in encoding.columns if coding.role == "sequence"]
    used = [*encoding.inputs, *(encoding.targets if targets else ()), *sequence]
    needed = _sources(used)
    found = {name: table.find(name) for name in needed}
    stated = list(dict.fromkeys(c.name for c in encoding.columns if c.formula is None or c.name in c.formula.names()))
    named = encoding.states("input") and not is_numbered(stated) and not pattern_inputs(stated)
    if pattern_inputs(table.names) and not (named and all(found.values())):
        columns = _from_patterns(table, encoding, targets)
    elif not is_numbered(table.names) and (named or all(found.values())):
        _require(table, found)
        columns = {name: table.columns[str(match)] for name, match in found.items()}
    elif encoding.states("input") and (encoding.states("target") or not pattern_inputs(stated)):
        columns = _by_position(table, needed, stated, set(_sources(encoding.targets)) - set(_sources(encoding.inputs)))
    else:
        columns = _unit_by_unit(table, encoding, targets)
    quantities = [c for c in encoding.columns if c.name in columns and c.coding in ("number", "binary")]
    notations = {c.name: c.notation for c in quantities if c.role != "sequence"}
    table = table.with_columns(columns).as_trained(notations)
    computed = {c.name: compute(table, c.name, c.formula, len(table)) for c in used if c.formula is not None}
    return table.with_columns(computed)


def _sources(codings: list[Coding]) -> list[str]:
    return list(dict.fromkeys(name for c in codings for name in (sorted(c.formula.names()) if c.formula else [c.name])))


def _require(table: Table, found: dict[str, str | None]) -> None:
    if absent := [name for name, match in found.items() if match is None]:
        spare = [name for name in table.names if name not in found.values()]
        close = get_close_matches(absent[0], spare, n=1)
        remedy = f"is it `{close[0]}`? Rename it" if close else f"add it; the table has {quoted(table.names)}"
        raise DataError(f"`{table.name}` has no column {quoted(absent)}, which the model needs", help=remedy)


def _from_patterns(table: Table, encoding: ColumnLayout, targets: bool) -> dict[str, Cells]:
    """The file says where its inputs end, so a network that divides the columns otherwise is a mistake."""
    inputs, cells = pattern_inputs(table.names), list(table.columns.values())
    sides = [("input", _sources(encoding.inputs), cells[:inputs])]
    sides += [("target", _sources(encoding.targets), cells[inputs:])] * targets
    for side, names, given in sides:
        if side == "target" and len(given) == 1 and not encoding.states("target"):
            return _unit_by_unit(table, encoding, targets)  # it may hold class indices
        if len(given) != len(names):
            message = f"`{table.name}` has {counted(len(given), side)}, but the network takes {len(names):,}"
            raise DataError(message, help="give the data that was made for this network")
    # A visible unit has one name as an input and as an output; its input wins.
    return {name: column for _, names, given in sides[::-1] for name, column in zip(names, given, strict=True)}


def _by_position(table: Table, needed: list[str], stated: list[str], targets: set[str]) -> dict[str, Cells]:
    """Laid out as the training file was, or as that less its targets, or with only the columns needed."""
    layouts = [stated, [name for name in stated if name not in targets], [name for name in stated if name in needed]]
    layouts = [layout for layout in layouts if set(needed) <= set(layout)]
    for layout in layouts:
        if len(layout) == len(table.columns):
            return dict(zip(layout, table.columns.values(), strict=True))
    widths = " or ".join(map(str, sorted({len(layout) for layout in layouts} or {len(needed)})))
    raise DataError(
        f"`{table.name}` has {counted(len(table.columns), 'column')}, but the model takes {widths} by position",
        help=f"lay it out like the training file: {quoted(stated)}",
    )


def _unit_by_unit(table: Table, encoding: ColumnLayout, targets: bool) -> dict[str, Cells]:
    """First the inputs, and then any targets. One column for several plain outputs holds their classes."""
    inputs, outputs = [c.name for c in encoding.inputs], [c.name for c in encoding.targets]
    given, extra = list(table.columns.values()), len(table.columns) - len(inputs)
    if all(layer.columns for layer in encoding.interface.inputs):
        layers = encoding.interface.inputs + (encoding.interface.outputs if targets else [])
        given = [table.columns[name] for layer in layers for name in table.select(layer.columns)]
        extra = len(given) - len(inputs)
    if extra == 1 < len(outputs) and targets and not encoding.states("target"):
        classes = given.pop()
        indices, low = _class_indices(table, classes, encoding), encoding.interface.outputs[0].low_level
        given += [
            Cells(np.where(classes.is_missing, np.nan, np.where(indices == i, 1, low))) for i in range(len(outputs))
        ]
    elif extra != len(outputs) and (targets or extra not in (0, 1)):
        raise DataError(
            f"`{table.name}` has {counted(len(given), 'column')}, but the network has "
            f"{counted(len(inputs), 'input')} and {counted(len(outputs), 'output')}",
            help="give a column for each input, in order, and then "
            + ("one for each" if targets else "any")
            + " target",
        )
    # A visible unit has one name as an input and as an output; its input wins.
    return dict(zip(outputs, given[len(inputs) :], strict=False)) | dict(zip(inputs, given, strict=False))


def _class_indices(table: Table, classes: Cells, encoding: ColumnLayout) -> NDArray[Any]:
    """The output unit that each cell means, by its name or its index. If any name is a number, no cell is an index."""
    names, count = [name for layer in encoding.interface.outputs for name in layer.names or ()], len(encoding.targets)
    if len(names) == count and (classes.is_word.any() or not all(isinstance(parse(name), str) for name in names)):
        indices, wanted, choices = classes.places(names), "one of the classes", f"one of {quoted(names)}"
    else:
        indices, wanted, choices = classes.numbers, "a class index", f"a number from 0 to {count - 1}"
    if (wrong := ~np.isin(indices, range(count)) & ~classes.is_missing).any():
        remedy = f"give {choices}, or a column for each output"
        raise table.fault(f"the last cell is not {wanted}", ALL, int(wrong.argmax()), remedy)
    return indices
