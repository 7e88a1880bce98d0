"""Tables whose columns already have types: data frames, dicts of columns and Parquet files."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from netdsl.errors import DataError
from netdsl.memory import require_memory
from netdsl.reading.cells import Cells
from netdsl.reading.columns import parse_column
from netdsl.reading.dates import DTYPE
from netdsl.reading.layout import distinct_names
from netdsl.reading.table import Table
from netdsl.wording import counted

PARQUET_SIGNATURE = b"PAR1\x15"  # the format's name, and the first byte of a page's header


def read_parquet(content: bytes, name: str, spelled: Collection[str | int]) -> Table:
    try:
        import pyarrow
        from pyarrow import parquet
    except ImportError:
        remedy = "install it with `pip install 'netdsl[parquet]'`"
        raise DataError(f"`{name}` is a Parquet file, and reading one needs pyarrow", help=remedy) from None
    try:
        file = parquet.ParquetFile(pyarrow.BufferReader(content))
        rows, groups = file.metadata.num_rows, map(file.metadata.row_group, range(file.num_row_groups))
        size = 16 * rows * file.metadata.num_columns + sum(group.total_byte_size for group in groups)
        require_memory(size, f"the {rows:,} rows of `{name}`", "use fewer rows")
        arrow = file.read()
    except pyarrow.ArrowException as fault:
        raise DataError(f"cannot read `{name}` as Parquet: {fault}", help="check that the file is whole") from None
    columns = {}
    for key, column in zip(distinct_names(arrow.column_names), arrow.columns, strict=True):
        if not key.startswith("__index_level_"):  # the row labels of a data frame
            plain = column.cast(column.type.value_type) if pyarrow.types.is_dictionary(column.type) else column
            columns[key] = plain.to_numpy()
    return read_frame(columns, spelled, name)


def read_frame(frame: Any, spelled: Collection[str | int], title: str = "the data frame") -> Table:
    """A dict of columns, pandas, polars, or anything else that has `columns` and gives each as an array."""
    keys = list(frame if isinstance(frame, Mapping) else frame.columns)
    names = distinct_names([str(key) for key in keys])
    kept = Table(title, dict.fromkeys(names, Cells(np.empty(0)))).matching(spelled)
    columns = {name: _cells(frame[key], name, name in kept) for name, key in zip(names, keys, strict=True)}
    table = Table(title, columns)
    for name, cells in columns.items():
        if len(cells.numbers) != len(table):
            counts = f"`{name}` has {counted(len(cells.numbers), 'row')}, but `{names[0]}` has {len(table):,}"
            raise DataError(f"column {counts}", help="give every column a cell for each row")
    if not len(table):
        raise DataError(f"{title} is empty", help="give it a row for each example")
    return table


def _is_plain_number(value: Any) -> bool:
    return type(value) in (int, float) and abs(value) < 1e15


def _cells(series: Any, name: str, spelled: bool) -> Cells:
    zoned = getattr(getattr(series, "dtype", None), "tz", None)  # pandas would give these times as objects
    values = np.asarray(series, DTYPE if zoned else None if hasattr(series, "dtype") else object)  # a list may be mixed
    if values.ndim != 1:
        raise DataError(f"column `{name}` is not a flat list of cells", help="give it one number or text for each row")
    if values.dtype == object and not spelled and all(map(_is_plain_number, values)):
        return Cells(values.astype(float))  # as their text would give, in a fraction of the time
    if values.dtype.kind in "iuf" and not np.isinf(values).any():
        return Cells(values.astype(float, copy=False))
    if values.dtype.kind == "M":
        return Cells.of_dates(values)
    absent = series.isna().tolist() if hasattr(series, "isna") else [value is None for value in values]
    texts = ["" if gone else str(value) for value, gone in zip(values, absent, strict=True)]
    # A float has no spelling of its own: 1.097 is never a thousand and more.
    return parse_column(texts, spelled and not any(isinstance(value, float) and value == value for value in values))
