"""Whatever a user gives as a table: a file in any known format, standard input or a data frame."""

from __future__ import annotations

import io
import os
import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from netdsl import files
from netdsl.errors import DataError
from netdsl.reading import frames, pattern_files, workbooks
from netdsl.reading.cells import GAP_WORDS
from netdsl.reading.delimited import read_delimited
from netdsl.reading.notation import MARKS
from netdsl.reading.streams import opened
from netdsl.reading.table import Table, pattern_inputs
from netdsl.reading.totals import foot_totals, subtotals
from netdsl.wording import counted

# Text that is not delimited, by a pattern for its first bytes. A reader takes the file's bytes and its name, and
# returns a Table, with `defaults` and `split` if the format has them, or None if the file is delimited after all.
_PATTERN_FILES: dict[bytes, Callable[[bytes, str], Table | None]] = {
    rb"(bool|real)_(in|out)\s*=": pattern_files.read_proben1,
    rb"\d{1,15}[ \t]+\d{1,15}[ \t]+\d{1,15}[ \t]*[\r\n]": pattern_files.read_fann,
    rb"SNNS pattern definition file": pattern_files.read_snns,
    rb"SNNS result file": pattern_files.refuse_results,
    rb"SNNS network definition file|FANN_F(LO|IX)_\d": pattern_files.refuse_network,
}


def is_table(source: object) -> bool:
    return isinstance(source, Table | str | os.PathLike | Mapping) or hasattr(source, "columns")


def read_table(
    source: Any,
    header: bool | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    dates: str | None = None,
    sheet: str | None = None,
    known: Collection[str] = (),
    spelled: Collection[str | int] = (),
    numeric: Collection[str | int] = (),
    cut_long_rows: bool = False,
) -> Table:
    """Read a path, `-` for standard input, or a data frame.

    `known` holds column names that the caller expects. The numbers of `spelled` columns keep their spelling, so that
    `1.1` and `1.10` differ. Those of `numeric` columns lose it, so that `007` is no longer a code.
    `cut_long_rows` drops a row's extra cells with a warning, for a table whose first column alone can change a result.
    """
    if not is_table(source):
        raise DataError(f"a table is a path or a data frame, not a {type(source).__name__}")
    if isinstance(source, Table):
        table = source
    else:
        if isinstance(source, Mapping) or hasattr(source, "columns"):
            table = frames.read_frame(source, spelled)
        else:
            table = _read_file(source, header, separator, decimal, sheet, known, spelled, cut_long_rows)
        table = _with_numbers(replace(table, stated_mark=MARKS.get(decimal or "")))
        categories = table.matching(spelled)
        gappy = [name for name, cells in table.columns.items() if not GAP_WORDS.isdisjoint(cells.words)]
        quantities = [name for name in gappy if name not in categories and not table.columns[name].is_text]
        table = table.with_columns({name: table.columns[name].without(GAP_WORDS) for name in quantities})
    table = table.with_columns({name: table.columns[name].without_spellings() for name in table.select(list(numeric))})
    return replace(table, date_order=dates) if dates else table


def _with_numbers(cells: Table) -> Table:
    """With written numbers read, and without the rows of totals that a sheet or a delimited file may have."""
    table = cells.with_numbers(dict.fromkeys(cells.columns))
    if cells.lines is None or pattern_inputs(cells.names):
        return table
    for find, what in (foot_totals, "totals at the foot of"), (subtotals, "subtotals in"):
        if rows := find(table):
            assert cells.lines is not None
            note = f"Skipped {counted(len(rows), 'row')} of {what} `{cells.name}`, from line {cells.lines[rows[0]]}."
            kept = np.delete(np.arange(len(cells)), rows)
            columns = {name: column.only(kept) for name, column in cells.columns.items()}
            cells = replace(cells, columns=columns, lines=cells.lines[kept], notes=[*cells.notes, note])
            # The numbers are read again, since a total may be written in another way than its column.
            table = cells.with_numbers(dict.fromkeys(columns))
    return table


def _read_file(
    source: Any,
    header: bool | None,
    separator: str | None,
    decimal: str | None,
    sheet: str | None,
    known: Collection[str],
    spelled: Collection[str | int],
    cut_long_rows: bool,
) -> Table:
    name = "standard input" if source == "-" else os.fspath(source)
    with opened(source, name) as stream:
        head = stream.peek()
        if head.startswith(frames.PARQUET_SIGNATURE):
            return frames.read_parquet(stream.read(), name, spelled)
        if head.startswith(workbooks.SIGNATURES):
            content, notes = workbooks.sheet_as_csv(stream.read(), name, sheet)
            # A sheet's own numbers are written with points here, whatever `decimal=` says of its text.
            sheet_table = read_delimited(io.BytesIO(content), name, header, "comma", "point", known, spelled)
            return replace(sheet_table, notes=notes + sheet_table.notes, usual_mark=None)
        for pattern, reader in _PATTERN_FILES.items() if separator is None else ():
            if re.match(pattern, files.opening(head)):
                if (table := reader(content := stream.read(), name)) is not None:
                    return table
                return read_delimited(io.BytesIO(content), name, header, separator, decimal, known, spelled)
        return read_delimited(stream, name, header, separator, decimal, known, spelled, cut_long_rows)
