"""Where the table lies in a text file: its separator, decimal mark, comments, title and header."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass

from netdsl.errors import DataError, Span
from netdsl.reading import headers
from netdsl.reading.cells import parse
from netdsl.reading.records import COMMENT, SAMPLE, count_filled, is_number, ragged, records
from netdsl.reading.table import loosely, numbered, quoted

SEPARATORS = {"comma": ",", "semicolon": ";", "tab": "\t", "bar": "|", "space": " "}
MOST_COLUMNS = 200_000
_DETECTOR_SAMPLE = 50_000  # characters
_ONE_COLUMN = "\x1f"  # a separator that text does not hold


@dataclass(frozen=True)
class Layout:
    file: str
    separator: str
    decimal_comma: bool
    names: list[str]
    start: int  # lines above the first row of data
    notes: list[str]


def find_layout(
    file: str, text: str, header: bool | None, separator: str | None, decimal: str | None, known: Collection[str]
) -> Layout:
    """`known` holds names that the caller expects: a row with one of them is the header."""
    # The layout is judged from the lines below any opening comments and blank rows, however many those are.
    opening = re.compile(r"(?:#.*\n|[,;\t| ]*\n)*+").match(text)
    above = text.count("\n", 0, opening.end()) if opening and text[opening.end() :].strip() else 0
    lines = text.split("\n", above + SAMPLE)[: above + SAMPLE]
    if max(max(map(line.count, ",;\t|")) + 1 for line in lines[above:]) > MOST_COLUMNS:
        raise _too_wide(file)
    if hint := re.fullmatch(r"sep=([,;\t|])", lines[0]):  # a line that is written for Excel
        above = 1
    mark = SEPARATORS[separator] if separator else hint[1] if hint else _separator(file, lines[above:])
    rows = list(records(file, lines[above:], mark, above, whole=False))
    if not rows:
        raise DataError(f"`{file}` is empty", help="give a table with a row for each example")
    width = Counter(len(cells) for _, cells in reversed(rows)).most_common(1)[0][0]
    if width > MOST_COLUMNS:
        raise _too_wide(file)
    if width == 1 and mark == " ":  # the spaces are within the column's name
        mark = _ONE_COLUMN
        rows = list(records(file, lines[above:], mark, above, whole=False))
    expected = {loosely(name) for name in known if isinstance(parse(name), str)}

    def is_known(cells: list[str]) -> bool:
        return any(loosely(cell) in expected for cell in cells)

    if header is not False:
        rows = headers.with_row_names(rows, width, lines)
    if not any(is_known(cells) for _, cells in rows if len(cells) == width):
        rows = headers.rows_among_comments(file, lines[:above], mark, rows, width, header, is_known) + rows
    top = next((i for i, (_, cells) in enumerate(rows) if is_known(cells) and len(cells) == width), None)
    if top is None or header is False or headers.holds_data(rows, top, width):
        top = next((i for i, (_, cells) in enumerate(rows) if not headers.is_title(cells, width)), 0)
    first, body = rows[top], [cells for _, cells in rows[top + 1 :] if len(cells) == width]
    if len(first[1]) != width:
        raise ragged(file, first, width, lines[first[0] - 1])
    if header is None:
        header = is_known(first[1]) or headers.is_header(file, first, body)
    for line, cells in rows[:top]:
        # With no header below it, this may be a header or a row that has lost a cell.
        if not header and (is_known(cells) or count_filled(cells) > 1 and not cells[0].startswith("#")):
            raise ragged(file, (line, cells), width, lines[line - 1])

    notes = [f"Skipped the title above line {first[0]} of `{file}`."] if top else []
    if not header:
        notes.append(f"`{file}` has no header, so its columns are numbered from 0.")
    comma = decimal == "comma" if decimal else _has_decimal_commas([first[1], *body], mark)
    if comma and not decimal:
        notes.append(f"Read the commas in the numbers of `{file}` as decimal marks.")
    if not header:
        return Layout(file, mark, comma, numbered(width), first[0] - 1, notes)
    below = [row for row in rows[top + 1 :] if len(row[1]) == width]
    names, extra = first[1], below[: headers.count_extra_headers(body)]
    if extra:
        notes.append(f"The header of `{file}` takes {len(extra) + 1} rows, from line {first[0]}.")
        if len(extra) > 1 and count_filled(extra[-1][1][1:]) == 0:  # pandas names its index in a row of its own
            names = [extra[-1][1][0], *names[1:]]
        elif not headers.tells_apart(names) and headers.tells_apart(extra[0][1]):
            names = extra[0][1]  # the first row only groups the columns
    line, cells = [first, *extra][-1]
    start = line + "".join(cells).count("\n")
    return Layout(file, mark, comma, distinct_names(names, Span(file, first[0])), start, notes)


def _too_wide(file: str) -> DataError:
    return DataError(f"`{file}` has over {MOST_COLUMNS:,} columns, which is the limit", help="give a line to each row")


def _separator(file: str, lines: list[str]) -> str:
    sample = re.sub(" +", " ", "\n".join(line.strip(" ") for line in lines if line.strip() and not COMMENT.match(line)))
    marks = [mark for mark in ",;\t|" if mark in sample] or [" "]
    if len(marks) == 1:
        widths = Counter(len(cells) for _, cells in records(file, lines, marks[0], whole=False))
        if len(widths) <= 1:
            return marks[0]  # nothing to choose between, and the detector takes longer to import than to train on iris
    import clevercsv

    if len(sample) > _DETECTOR_SAMPLE:
        sample = sample[:_DETECTOR_SAMPLE].rsplit("\n", 1)[0]
    with suppress(clevercsv.Error):
        if dialect := clevercsv.Detector().detect(sample.replace("\0", ""), delimiters=[*marks, " "]):
            return dialect.delimiter or _ONE_COLUMN
    raise DataError(f"cannot tell what separates the cells of `{file}`", help="state the `separator=`")


def _has_decimal_commas(rows: list[list[str]], separator: str) -> bool:
    cells = [cell.strip() for row in rows for cell in row]
    commas = [cell for cell in cells if "," in cell and re.fullmatch(r"[-+]?\d*,\d+([eE][-+]?\d+)?", cell)]
    # 1,234 may be a thousand and more, except where semicolons have taken the comma's place for this very reason.
    sure = any(separator == ";" or not re.fullmatch(r"[-+]?[1-9]\d{0,2},\d{3}", cell) for cell in commas)
    return sure and len(commas) > sum("." in cell and is_number(cell) for cell in cells)


def distinct_names(cells: list[str], span: Span | None = None) -> list[str]:
    names = [" ".join(cell.split()) or f"unnamed {index}" for index, cell in enumerate(cells)]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise DataError(f"more than one column is named {quoted(repeated)}", span, "give each column its own name")
    return names
