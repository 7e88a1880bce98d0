"""Where the table lies in a text file: its separator, decimal mark, title and header, from the first lines."""

from __future__ import annotations

import csv
import re
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass

from netdsl.data.reading.cells import Cells, is_dressed_number, parse
from netdsl.data.reading.table import counted, is_numbered, loosely, numbered, quoted
from netdsl.errors import DataError, Span

SAMPLE = 100  # lines
SEPARATORS = {"comma": ",", "semicolon": ";", "tab": "\t", "bar": "|", "space": " "}
_ONE_COLUMN = "\x1f"  # a separator that text does not hold
Record = tuple[int, list[str]]  # a row's line number and cells


@dataclass(frozen=True)
class Layout:
    file: str
    separator: str
    decimal_comma: bool
    names: list[str]
    start: int  # lines above the first row of data
    notes: list[str]


def records(file: str, lines: list[str], separator: str, before: int = 0, whole: bool = True) -> Iterator[Record]:
    """The rows of some lines, less the blank ones. `whole` is false for lines that may stop in mid-row."""
    if separator == " ":
        lines = [line.replace("\t", " ").strip() for line in lines]
    reader = csv.reader((line + "\n" for line in lines), delimiter=separator, skipinitialspace=True)
    done = 0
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


def find_layout(
    file: str, lines: list[str], header: bool | None, separator: str | None, decimal: str | None, known: Collection[str]
) -> Layout:
    """`known` holds names that the caller expects: a row with one of them is the header."""
    lines = lines[:SAMPLE]
    mark = SEPARATORS[separator] if separator else _separator(file, lines)
    rows = list(records(file, lines, mark, whole=False))
    if not rows:
        raise DataError(f"`{file}` is empty", help="give a table with a row for each example")
    width = Counter(len(cells) for _, cells in reversed(rows)).most_common(1)[0][0]
    if width == 1 and mark == " ":  # the spaces are within the column's name
        mark = _ONE_COLUMN
        rows = list(records(file, lines, mark, whole=False))
    expected = {loosely(name) for name in known if isinstance(parse(name), str)}

    def is_known(cells: list[str]) -> bool:
        return any(loosely(cell) in expected for cell in cells)

    top = next((i for i, (_, cells) in enumerate(rows) if is_known(cells) and len(cells) == width), None)
    if top is None or header is False or any(_is_data(cells, width) for _, cells in rows[:top]):
        top = next((i for i, (_, cells) in enumerate(rows) if not _is_title(cells, width)), 0)
    first, body = rows[top], [cells for _, cells in rows[top + 1 :] if len(cells) == width]
    if len(first[1]) != width:
        raise ragged(file, first, width, lines[first[0] - 1])
    if header is None:
        header = is_known(first[1]) or _is_header(file, first, body)
    for line, cells in rows[:top]:
        # With no header below it, this may be a header or a row that has lost a cell.
        if not header and (is_known(cells) or _filled(cells) > 1 and not cells[0].startswith("#")):
            raise ragged(file, (line, cells), width, lines[line - 1])

    notes = [f"Skipped the title above line {first[0]} of `{file}`."] if top else []
    if not header:
        notes.append(f"`{file}` has no header, so its columns are numbered from 0.")
    comma = decimal == "comma" if decimal else _has_decimal_commas([first[1], *body], mark)
    if comma and not decimal:
        notes.append(f"Read the commas in the numbers of `{file}` as decimal marks.")
    names = _names(file, first) if header else numbered(width)
    start = first[0] + "".join(first[1]).count("\n") if header else first[0] - 1
    return Layout(file, mark, comma, names, start, notes)


def _separator(file: str, lines: list[str]) -> str:
    sample = re.sub(" +", " ", "\n".join(line.strip(" ") for line in lines if line.strip()))
    marks = [mark for mark in ",;\t|" if mark in sample] or [" "]
    if len(marks) == 1:
        widths = Counter(len(cells) for _, cells in records(file, lines, marks[0], whole=False))
        if len(widths) <= 1:
            return marks[0]  # nothing to choose between, and the detector takes longer to import than to train on iris
    import clevercsv

    with suppress(clevercsv.Error):
        if dialect := clevercsv.Detector().detect(sample.replace("\0", ""), delimiters=[*marks, " "]):
            return dialect.delimiter or _ONE_COLUMN
    raise DataError(f"cannot tell what separates the cells of `{file}`", help="state the `separator=`")


def _filled(cells: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)


def _is_number(cell: str) -> bool:
    label = parse(cell)
    return is_dressed_number(label) if isinstance(label, str) else label == label


def _is_data(cells: list[str], width: int) -> bool:
    return len(cells) == width and _filled(cells) == width and (width > 1 or _is_number(cells[0]))


def _is_title(cells: list[str], width: int) -> bool:
    padded = width > 1 and _filled(cells) == 1 and bool(cells[0].strip())  # as a spreadsheet saves one
    return (len(cells) != width or padded) and isinstance(parse(cells[0]), str) and not _is_number(cells[0])


def _is_header(file: str, first: Record, body: list[list[str]]) -> bool:
    line, cells = first
    if len(cells) > 3 and (is_numbered(cells) or not cells[0] and is_numbered(cells[1:])):
        return True  # as pandas names columns
    below = [[row[index] for row in body] for index in range(len(cells))]
    filled = [(cell, column) for cell, column in zip(cells, below, strict=True) if _filled([cell])]
    above_numbers = [cell for cell, column in filled if any(map(_is_number, column)) and not Cells.of(column).is_text]
    words = [cell for cell in above_numbers if isinstance(parse(cell), str) and not _is_number(cell)]
    if words and any(map(_is_number, above_numbers)):
        raise DataError(
            f"cannot tell whether this line is a header: it has both numbers and words ({quoted(words, 3)})",
            Span(file, line),
            "state `header=true` or `header=false`, or correct the cell",
        )
    if above_numbers:
        return bool(words)
    return not any(_is_number(cell) or cell in column for cell, column in filled)


def _has_decimal_commas(rows: list[list[str]], separator: str) -> bool:
    cells = [cell.strip() for row in rows for cell in row]
    commas = [cell for cell in cells if "," in cell and re.fullmatch(r"[-+]?\d*,\d+([eE][-+]?\d+)?", cell)]
    # 1,234 may be a thousand and more, except where semicolons have taken the comma's place for this very reason.
    sure = any(separator == ";" or not re.fullmatch(r"[-+]?[1-9]\d{0,2},\d{3}", cell) for cell in commas)
    return sure and len(commas) > sum("." in cell and _is_number(cell) for cell in cells)


def _names(file: str, header: Record) -> list[str]:
    line, cells = header
    cells = [cells[0].removeprefix("# "), *cells[1:]]  # as NumPy writes a header
    return distinct_names(cells, Span(file, line))


def distinct_names(cells: list[str], span: Span | None = None) -> list[str]:
    names = [" ".join(cell.split()) or f"unnamed {index}" for index, cell in enumerate(cells)]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise DataError(f"more than one column is named {quoted(repeated)}", span, "give each column its own name")
    return names
