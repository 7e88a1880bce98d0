"""Lines of delimited text as rows of cells."""

from __future__ import annotations

import csv
import re
from collections.abc import Iterator

from netdsl.errors import DataError, Span
from netdsl.reading.cells import parse
from netdsl.reading.notation import is_written_number
from netdsl.wording import counted

SAMPLE = 100  # the lines that a file's layout is judged from
COMMENT = re.compile(r"#+( |$)")  # Other lines that open with `#` may be data, such as `#ff0000,red` or `#N/A,5`.
Record = tuple[int, list[str]]  # a row's line number and cells


def records(file: str, lines: list[str], separator: str, before: int = 0, whole: bool = True) -> Iterator[Record]:
    """The rows of some lines, less blank ones and comments. `whole` is false for lines that may stop in mid-row."""
    if separator == " ":
        lines = [line.replace("\t", " ").strip() for line in lines]
    done = 0  # the lines that the rows so far have taken: only the line after them can be a comment
    uncommented = ("\n" if i == done and COMMENT.match(line) else line + "\n" for i, line in enumerate(lines))
    reader = csv.reader(uncommented, delimiter=separator, skipinitialspace=True)
    try:
        for cells in reader:
            if whole and "\n" in "".join(cells):
                # A quote left open swallows the rows below it. Only a strict reading notices.
                next(csv.reader(lines[done : reader.line_num], reader.dialect, strict=True))
            if any(map(str.strip, cells)) or lines[done] == '""':  # the latter is a lone column's missing cell
                yield before + done + 1, cells
            done = reader.line_num
    except csv.Error:
        span = Span(file, before + done + 1, text=lines[done])
        remedy = 'close the quote, and write a quote inside a quoted cell twice: "5"" disk"'
        raise DataError("a quote is never closed, or a cell is too long", span, remedy) from None


def ragged(file: str, record: Record, width: int, text: str) -> DataError:
    line, cells = record
    return DataError(
        f"this row has {counted(len(cells), 'cell')}, but the table has {counted(width, 'column')}",
        Span(file, line, text=text),
        "give it one cell for each column, empty if missing, and quote a cell that holds the separator; "
        "delete the line if it is a note; or state the `separator=`",
    )


def is_number(cell: str) -> bool:
    label = parse(cell)
    return is_written_number(label) if isinstance(label, str) else label == label


def count_filled(cells: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)
