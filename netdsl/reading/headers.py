"""Which of a file's first rows are a title, a header or examples."""

from __future__ import annotations

from collections.abc import Callable

from netdsl.errors import DataError, Span
from netdsl.reading.cells import GAP_WORDS, parse
from netdsl.reading.columns import parse_column
from netdsl.reading.records import COMMENT, SAMPLE, Record, count_filled, is_number, records
from netdsl.reading.table import is_numbered, quoted


def is_title(cells: list[str], width: int) -> bool:
    padded = width > 1 and count_filled(cells) == 1 and bool(cells[0].strip())  # as a spreadsheet saves one
    return (len(cells) != width or padded) and isinstance(parse(cells[0]), str) and not is_number(cells[0])


def is_header(file: str, first: Record, body: list[list[str]]) -> bool:
    line, cells = first
    if len(cells) > 3 and (is_numbered(cells) or not cells[0] and is_numbered(cells[1:])):
        return True  # as pandas names columns
    below = [[row[index] for row in body] for index in range(len(cells))]
    filled = [(cell, column) for cell, column in zip(cells, below, strict=True) if count_filled([cell])]
    above_numbers = [
        cell for cell, column in filled if any(map(is_number, column)) and not parse_column(column).is_text
    ]
    words = [cell for cell in above_numbers if isinstance(parse(cell), str) and not is_number(cell)]
    if words and any(map(is_number, above_numbers)):
        raise DataError(
            f"cannot tell whether this line is a header: it has both numbers and words ({quoted(words, 3)})",
            Span(file, line),
            "state `header=true` or `header=false`, or correct the cell",
        )
    if above_numbers:
        return bool(words)
    return not any(is_number(cell) or cell in column for cell, column in filled)


def holds_data(rows: list[Record], top: int, width: int) -> bool:
    """Whether the rows above `top` hold an example, so that an expected name in that row is only one of its cells.

    Words alone do not, if that row plainly heads some numbers: they are then a title, or group the columns.
    """
    above = [cells for _, cells in rows[:top] if len(cells) == count_filled(cells) == width]
    header, *body = (cells for _, cells in rows[top:] if len(cells) == width)
    is_plain = width == 1 or not any(map(is_number, header)) and _words_above_numbers(header, body)
    return any(not is_plain or any(map(is_number, cells)) for cells in above)


def count_extra_headers(body: list[list[str]]) -> int:
    """How many rows below the header also head the columns, as a row of units does."""
    count = next((i for i, cells in enumerate(body[:5]) if any(map(is_number, cells))), 0)
    if not count or len(body) < count + 2:
        return 0
    words = _words_above_numbers(body[0], body[count:])
    if len(words) != 1:
        return count if words else 0
    # One word may be a slip in the first row of data, which must be reported. So no other cell may look like data.
    is_unlike = len(body[0]) > 1 and all(
        not _has_digit(cell) and all(map(_has_digit, filter(str.strip, below)))
        for cell, *below in zip(body[0], *body[count:], strict=True)
        if isinstance(parse(cell), str)
    )
    return count if is_unlike or words[0][0] + words[0][-1] in ("()", "[]") else 0


def _words_above_numbers(cells: list[str], body: list[list[str]]) -> list[str]:
    return [
        word
        for cell, *below in zip(cells, *body, strict=True)
        if isinstance(word := parse(cell), str) and word not in GAP_WORDS
        if any(below) and all(map(is_number, filter(str.strip, below)))
    ]


def tells_apart(names: list[str]) -> bool:
    """Whether each column has a name of its own. The first may be blank, as above a data frame's index."""
    return len({*map(str.strip, names)}) == len(names) and count_filled(names[1:]) == len(names) - 1


def with_row_names(rows: list[Record], width: int, lines: list[str]) -> list[Record]:
    """The rows with an empty heading added, if the header lacks one for R's row names or for a trailing separator."""
    (line, names), body = rows[0], [cells for _, cells in rows[1:]]
    if not body or len(names) != width - 1 or any(len(cells) != width for cells in body) or any(map(is_number, names)):
        return rows
    if not any(cells[-1].strip() for cells in body):
        return [(line, [*names, ""]), *rows[1:]]
    firsts = [cells[0] for cells in body]
    in_quotes = all(lines[row[0] - 1].startswith('"') for row in rows)
    names_rows = firsts == [str(row + 1) for row in range(len(body))] or not any(map(is_number, firsts))
    if len(set(firsts)) == len(firsts) and (in_quotes or width > 2 and names_rows) and any(map(is_number, body[0])):
        return [(line, ["", *names]), *rows[1:]]
    return rows


def rows_among_comments(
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
        text = COMMENT.sub("", line, count=1) if COMMENT.match(line) else line
        for _, cells in records(file, [text], mark, whole=False):
            if len(cells) == width and not is_title(cells, width):
                fitting.append((index + 1, cells))
    data = [row for row in fitting if not COMMENT.match(comments[row[0] - 1]) and any(map(is_number, row[1]))]
    headers = [row for row in fitting if row not in data and (is_known(row[1]) or not any(map(is_number, row[1])))]
    named = [row for row in headers if is_known(row[1])]
    if header is False or not named and not any(map(is_number, next(c for _, c in rows if len(c) == width))):
        return data
    return (named or headers)[-1:] + data


def _has_digit(cell: str) -> bool:
    return any(map(str.isdigit, cell))
