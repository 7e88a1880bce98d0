"""Predictions as CSV."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from netdsl.data.encoding.interface import unit_names

_ROWS_AT_ONCE = 8192


def unit_columns(layer: str, values: NDArray[Any], names: Sequence[str] | None = None) -> dict[str, NDArray[Any]]:
    return dict(zip(unit_names(layer, values.shape[1], names), values.T, strict=True))


def to_csv(columns: Mapping[str, NDArray[Any]]) -> str:
    """A header and the rows. Numbers have the digits that their precision holds."""
    cells, formats = zip(*map(_ready, columns.values()), strict=True)
    row = ",".join(formats) + "\n"
    pieces = [",".join(map(text_cell, columns)) + "\n"]
    for start in range(0, len(cells[0]), _ROWS_AT_ONCE):
        # One format call for thousands of rows takes a third of the time of the `csv` module.
        block = np.stack([column[start : start + _ROWS_AT_ONCE] for column in cells], axis=1, dtype=object)
        pieces.append(row * len(block) % tuple(block.ravel().tolist()))
    return "".join(pieces)


def _ready(column: NDArray[Any]) -> tuple[NDArray[Any], str]:
    if column.dtype.kind in "iuf":
        return column, "%d" if column.dtype.kind != "f" else "%.7g" if column.dtype.itemsize <= 4 else "%.15g"
    labels = column.tolist()
    safe = {label: text_cell(str(label)) for label in set(labels)}
    return np.array(list(map(safe.__getitem__, labels)), object), "%s"


def text_cell(text: str) -> str:
    """Quoted where need be, and with an apostrophe before whatever a spreadsheet would run as a formula."""
    if re.match(r"\s*[=+\-@＝＋－＠]|[\t\r\n]", text) and not re.fullmatch(r"-\d+(\.\d+)?", text):
        text = "'" + text
    return '"' + text.replace('"', '""') + '"' if re.search(r'[",;\t\r\n]', text) else text
