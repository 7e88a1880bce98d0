"""Where the table lies in a text file: its separator, decimal mark, comments, title and header."""

from __future__ import annotations

import csv
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass

from netdsl.errors import DataError, Span
from netdsl.reading.cells import GAP_WORDS, parse
from netdsl.reading.columns import parse_column
from netdsl.reading.notation import is_written_number
from netdsl.reading.table import is_numbered, loosely, numbered, quoted
from netdsl.wording import counted

SAMPLE = 100  # lines
SEPARATORS = {"comma": ",", "semicolon": ";", "tab": "\t", "bar": "|", "space": " "}
MOST_COLUMNS = 200_000
_DETECTOR_SAMPLE = 50_000  # characters
_COMMENT = re.compile(r"#+( |$)")  # Other lines that open with `#` may be data, such as `#ff0000,red` or `#N/A,5`.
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
    """The rows of some lines, less blank ones and comments. `whole` is false for lines that may stop in mid-row."""
    if separator == " ":
        lines = [line.replace("\t", " ").strip() for line in lines]
    done = 0  # the lines that the rows so far have taken: only the line after them can be a comment
    uncommented = ("\n" if i == done and _COMMENT.match(line) else line + "\n" for i, line in enumerate(lines))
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
        rows = _with_row_names(rows, width, lines)
    if not any(is_known(cells) for _, cells in rows if len(cells) == width):
        rows = _rows_among_comments(file, lines[:above], mark, rows, width, header, is_known) + rows
    top = next((i for i, (_, cells) in enumerate(rows) if is_known(cells) and len(cells) == width), None)
    if top is None or header is False or _holds_data(rows[:top], rows[top + 1 :], width):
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
    if not header:
        return Layout(file, mark, comma, numbered(width), first[0] - 1, notes)
    below = [row for row in rows[top + 1 :] if len(row[1]) == width]
    names, extra = first[1], below[: _extra_headers(body)]
    if extra:
        notes.append(f"The header of `{file}` takes {len(extra) + 1} rows, from line {first[0]}.")
        if len(extra) > 1 and _filled(extra[-1][1][1:]) == 0:  # pandas names its index in a row of its own
            names = [extra[-1][1][0], *names[1:]]
        elif not _tells_apart(names) and _tells_apart(extra[0][1]):  # the first row only groups the columns
            names = extra[0][1]
    line, cells = [first, *extra][-1]
    start = line + "".join(cells).count("\n")
    return Layout(file, mark, comma, distinct_names(names, Span(file, first[0])), start, notes)


def _too_wide(file: str) -> DataError:
    return DataError(f"`{file}` has over {MOST_COLUMNS:,} columns, which is the limit", help="give a line to each row")


def _with_row_names(rows: list[Record], width: int, lines: list[str]) -> list[Record]:
    """The rows with an empty heading added, if the header lacks one for R's row names or for a trailing separator."""
    (line, names), body = rows[0], [cells for _, cells in rows[1:]]
    if not body or len(names) != width - 1 or any(len(cells) != width for cells in body) or any(map(_is_number, names)):
        return rows
    if not any(cells[-1].strip() for cells in body):
        return [(line, [*names, ""]), *rows[1:]]
    firsts = [cells[0] for cells in body]
    in_quotes = all(lines[row[0] - 1].startswith('"') for row in rows)
    names_rows = firsts == [str(row + 1) for row in range(len(body))] or not any(map(_is_number, firsts))
    if len(set(firsts)) == len(firsts) and (in_quotes or width > 2 and names_rows) and any(map(_is_number, body[0])):
        return [(line, ["", *names]), *rows[1:]]
    return rows


def _rows_among_comments(
    file: str,
    comments: list[str],
    mark: str,
    rows: list[Record],
    width: int,
    header: bool | None,
    is_known: Callable[[list[str]], bool],
) -> list[Record]:
    """The opening lines that belong to the table, though they start with `#`: a header as NumPy writes it, or data."""
    fitting = []
    for index, line in list(enumerate(comments))[-SAMPLE:]:
        text = _COMMENT.sub("", line, count=1) if _COMMENT.match(line) else line
        for _, cells in records(file, [text], mark, whole=False):
            if len(cells) == width and not _is_title(cells, width):
                fitting.append((index + 1, cells))
    data = [row for row in fitting if not _COMMENT.match(comments[row[0] - 1]) and any(map(_is_number, row[1]))]
    headers = [row for row in fitting if row not in data and (is_known(row[1]) or not any(map(_is_number, row[1])))]
    named = [row for row in headers if is_known(row[1])]
    if header is False or not named and not any(map(_is_number, next(c for _, c in rows if len(c) == width))):
        return data
    return (named or headers)[-1:] + data


def _extra_headers(body: list[list[str]]) -> int:
    """How many rows below the header also head the columns, as a row of units does."""
    count = next((i for i, cells in enumerate(body[:5]) if any(map(_is_number, cells))), 0)
    if not count or len(body) < count + 2:
        return 0
    pairs = list(zip(map(parse, body[0]), zip(*body[count:], strict=True), strict=True))
    words = [
        word
        for word, cells in pairs
        if isinstance(word, str) and word not in GAP_WORDS and any(cells)
        if all(_is_number(cell) or not cell.strip() for cell in cells)
    ]
    if len(words) != 1:
        return count if words else 0
    # One word may be a slip in the first row of data, which must be reported. So no other cell may look like data.
    is_unlike = all(
        not _has_digit(word) and all(map(_has_digit, filter(str.strip, cells)))
        for word, cells in pairs
        if isinstance(word, str)
    )
    return count if len(pairs) > 1 and is_unlike or words[0][0] + words[0][-1] in ("()", "[]") else 0


def _has_digit(cell: str) -> bool:
    return any(map(str.isdigit, cell))


def _tells_apart(names: list[str]) -> bool:
    """Whether each column has a name of its own. The first may be blank, as above a data frame's index."""
    return len({*map(str.strip, names)}) == len(names) and _filled(names[1:]) == len(names) - 1


def _separator(file: str, lines: list[str]) -> str:
    sample = re.sub(
        " +", " ", "\n".join(line.strip(" ") for line in lines if line.strip() and not _COMMENT.match(line))
    )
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


def _filled(cells: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)


def _is_number(cell: str) -> bool:
    label = parse(cell)
    return is_written_number(label) if isinstance(label, str) else label == label


def _holds_data(above: list[Record], below: list[Record], width: int) -> bool:
    """Whether the rows above a header hold an example. Words alone above numbers are a title, or group the columns."""
    full = [cells for _, cells in above if len(cells) == _filled(cells) == width]
    is_numeric = width == 1 or any(_is_number(cell) for _, cells in below for cell in cells)
    return any(not is_numeric or any(map(_is_number, cells)) for cells in full)


def _is_title(cells: list[str], width: int) -> bool:
    padded = width > 1 and _filled(cells) == 1 and bool(cells[0].strip())  # as a spreadsheet saves one
    return (len(cells) != width or padded) and isinstance(parse(cells[0]), str) and not _is_number(cells[0])


def _is_header(file: str, first: Record, body: list[list[str]]) -> bool:
    line, cells = first
    if len(cells) > 3 and (is_numbered(cells) or not cells[0] and is_numbered(cells[1:])):
        return True  # as pandas names columns
    below = [[row[index] for row in body] for index in range(len(cells))]
    filled = [(cell, column) for cell, column in zip(cells, below, strict=True) if _filled([cell])]
    above_numbers = [
        cell for cell, column in filled if any(map(_is_number, column)) and not parse_column(column).is_text
    ]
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


def distinct_names(cells: list[str], span: Span | None = None) -> list[str]:
    names = [" ".join(cell.split()) or f"unnamed {index}" for index, cell in enumerate(cells)]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise DataError(f"more than one column is named {quoted(repeated)}", span, "give each column its own name")
    return names
