"""Every unit's value for one input, from the reference engine."""

from __future__ import annotations

import csv
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from netdsl import data, runtime
from netdsl.data.reading.cells import Cells
from netdsl.data.reading.table import counted, quoted
from netdsl.drawing.subject import Array, Subject
from netdsl.errors import DataError, Error
from netdsl.graph import arguments
from netdsl.graph.wiring import Wiring


def activations(subject: Subject, row: Any) -> dict[str, Array]:
    """A sequence gives the values at its last step."""
    wiring = subject.wiring
    if subject.network.unsized:
        raise Error("the network's sizes are open, so it has no activations", help="train it, or write the sizes")
    examples = one_input(row, data.Encoding.of(subject.network), wiring)
    machine = runtime.Machine(subject.network, subject.seed, "float64", "numpy")
    values = machine.predict(examples, layers=list(wiring.layers))[-1]
    ends = np.cumsum([layer.size for layer in wiring.layers.values()])
    return dict(zip(wiring.layers, np.split(values, ends[:-1]), strict=True))


def one_input(row: Any, encoding: data.Encoding, wiring: Wiring) -> data.Examples:
    """Text as in a `data` block, or an array. A model fitted on a table also takes a cell for each input column."""
    names = [coding.name for coding in encoding.columns if coding.role == "input"]
    if isinstance(row, str) and names and ";" not in row:
        cells = next(csv.reader([row.strip()], delimiter="," if "," in row else " ", skipinitialspace=True), [])
        if len(cells) == len(names):
            row = dict(zip(names, cells, strict=True))
        elif len(cells) != sum(coding.size for coding in encoding.inputs):
            remedy = f"give one for each of {quoted(names)}"
            raise DataError(
                f"the input has {counted(len(cells), 'cell')}, and the model takes {len(names)}", help=remedy
            )
    if isinstance(row, Mapping):
        table = data.Table("the input", {str(name): Cells.of([str(cell)]) for name, cell in row.items()})
        examples = encoding.encode(table, "float64")[0]
    elif isinstance(row, str):
        examples = data.from_rows([arguments.row(row)], encoding, "float64", targets=False)
    else:
        examples, (centres, scales) = data.from_arrays(row, None, wiring, "float64")[0], encoding.scaling("input")
        examples = replace(examples, inputs=(examples.inputs - centres) / scales)
    if len(examples) != 1:
        raise DataError(f"a picture shows one input, and {len(examples):,} were given", help="give one row or sequence")
    return examples
