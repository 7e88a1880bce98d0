"""Whatever a user gives as a table: a file in any known format, standard input or a data frame."""

from __future__ import annotations

import io
import os
import sys
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from pkgutil import resolve_name
from re import match
from typing import Any

import numpy as np

from netdsl import files
from netdsl.data.reading.cells import Cells
from netdsl.data.reading.dates import DTYPE
from netdsl.data.reading.delimited import read_delimited
from netdsl.data.reading.layout import distinct_names
from netdsl.data.reading.table import Table, counted
from netdsl.errors import DataError

# Formats other than delimited text: a pattern for the file's first bytes, and "module:function" for its reader.
# A reader takes the file's bytes and its name, and returns a Table, with `defaults` and `split` if the format has them.
# It returns None if the file is delimited text after all.
FORMATS = {
    rb"(bool|real)_(in|out)\s*=": "netdsl.data.reading.patterns:read_proben1",
    rb"\d{1,15}[ \t]+\d{1,15}[ \t]+\d{1,15}[ \t]*[\r\n]": "netdsl.data.reading.patterns:read_fann",
    rb"SNNS pattern definition file": "netdsl.data.reading.patterns:read_snns",
    rb"SNNS result file": "netdsl.data.reading.patterns:refuse_results",
    rb"SNNS network definition file|FANN_F(LO|IX)_\d": "netdsl.data.reading.patterns:refuse_network",
}
_HEAD = 4096


def is_table(source: object) -> bool:
    return isinstance(source, Table | str | os.PathLike | Mapping) or hasattr(source, "columns")


def read_table(
    source: Any,
    header: bool | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    dates: str | None = None,
    known: Collection[str] = (),
) -> Table:
    """Read a path, `-` for standard input, or a data frame. `known` holds column names that the caller expects."""
    table = _read(source, header, separator, decimal, known)
    return replace(table, date_order=dates) if dates else table


def _read(
    source: Any, header: bool | None, separator: str | None, decimal: str | None, known: Collection[str]
) -> Table:
    if not is_table(source):
        raise DataError(f"a table is a path or a data frame, not a {type(source).__name__}")
    if isinstance(source, Table):
        return source
    if isinstance(source, Mapping) or hasattr(source, "columns"):
        return _from_frame(source)
    name = "standard input" if source == "-" else os.fspath(source)
    with _opened(source, name) as stream:
        head = files.opening(stream.peek(_HEAD))
        for pattern, reader in FORMATS.items() if separator is None else ():
            if match(pattern, head):
                table: Table | None = resolve_name(reader)(content := stream.read(), name)
                if table is not None:
                    return table
                stream = io.BufferedReader(io.BytesIO(content))
        return read_delimited(stream, name, header, separator, decimal, known)


@contextmanager
def _opened(source: Any, name: str) -> Iterator[Any]:
    import gzip
    import zlib

    try:
        with nullcontext(sys.stdin.buffer) if source == "-" else open(source, "rb") as file:
            stream: Any = file if hasattr(file, "peek") else io.BufferedReader(io.BytesIO(file.read()))
            yield gzip.GzipFile(fileobj=stream) if stream.peek(2).startswith(b"\x1f\x8b") else stream
    except (OSError, EOFError, ValueError, zlib.error) as fault:
        reason = str(getattr(fault, "strerror", None) or fault).lower()
        remedy = "check the path, which in a spec is relative to the spec, and that the file is whole"
        raise DataError(f"cannot read `{name}`: {reason}", help=remedy) from None


def _from_frame(frame: Any) -> Table:
    """A dict of columns, pandas, polars, or anything else that has `columns` and gives each as an array."""
    keys = list(frame if isinstance(frame, Mapping) else frame.columns)
    names = distinct_names([str(key) for key in keys])
    columns = {name: _frame_cells(frame[key], name) for name, key in zip(names, keys, strict=True)}
    table = Table("the data frame", columns)
    for name, cells in columns.items():
        if len(cells.numbers) != len(table):
            counts = f"`{name}` has {counted(len(cells.numbers), 'row')}, but `{names[0]}` has {len(table):,}"
            raise DataError(f"column {counts}", help="give every column a cell for each row")
    if not len(table):
        raise DataError("the data frame is empty", help="give it a row for each example")
    return table


def _frame_cells(series: Any, name: str) -> Cells:
    zoned = getattr(getattr(series, "dtype", None), "tz", None)  # pandas would give these times as objects
    values = np.asarray(
        series, DTYPE if zoned else None if hasattr(series, "dtype") else object
    )  # a list may be ragged or mixed
    if values.ndim != 1:
        raise DataError(f"column `{name}` is not a flat list of cells", help="give it one number or text for each row")
    if values.dtype.kind in "iuf" and not np.isinf(values).any():
        return Cells(values.astype(float, copy=False))
    if values.dtype.kind == "M":
        return Cells.of_dates(values)
    absent = np.asarray(series.isna()) if hasattr(series, "isna") else np.equal(values, np.array(None))
    return Cells.of(["" if gone else str(value) for value, gone in zip(values, absent.tolist(), strict=True)])
