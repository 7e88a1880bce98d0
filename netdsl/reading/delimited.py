"""CSV and its relatives, read a block at a time so that a large file costs little more than its numbers."""

from __future__ import annotations

import re
import warnings
from collections.abc import Collection, Iterator
from dataclasses import replace
from itertools import chain
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from netdsl.errors import DataError, warn
from netdsl.memory import require_memory
from netdsl.reading.cells import ALL, Cells
from netdsl.reading.columns import ColumnBuilder
from netdsl.reading.layout import Layout, find_layout
from netdsl.reading.records import SAMPLE, ragged, records
from netdsl.reading.streams import text_blocks
from netdsl.reading.table import Table, is_numbered
from netdsl.wording import counted

MOST_BLANK_LINES = 2_000_000  # A spreadsheet may save its whole sheet, which has just over a million rows.
_WIDEST = 48  # characters: a column with longer cells is read as Python's strings, and not as an array of text
_NO_ROWS = re.compile(r"\A(?:#+(?: .*)?\n|[,;\t| ]*\n)*+")
_SWAP_MARKS = str.maketrans(",.", ".,")
# A point that can only be a decimal mark: it is in no date, and does not stand before a group of three digits.
_DECIMAL_POINT = re.compile(r"\.(?<!\.\d\.)(?<!\.\d\d\.)(?:\d\d?|\d{4,}|(?<=\D0\.)\d+|(?<=\d{4}\.)\d+)(?![\d.])")
_THOUSANDS_POINT = re.compile(r"\.\d{3}(?!\d)")


def read_delimited(
    stream: IO[bytes],
    file: str,
    header: bool | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    known: Collection[str] = (),
    spelled: Collection[str | int] = (),
    cut_long_rows: bool = False,
) -> Table:
    blocks = text_blocks(stream, file)
    first = _first_lines(blocks, file)
    layout = find_layout(file, first, header, separator, decimal, known)
    body = "".join(first.split("\n", layout.start)[layout.start :])
    *opening, rest = body.split("\n", SAMPLE)
    # The opening lines show which columns hold more than numbers, so that the first big block is read quickly too.
    pieces = [body] if body[: len(body) - len(rest)].count('"') % 2 else ["\n".join([*opening, ""]), rest]
    reader = _Reader(layout, spelled, decimal, cut_long_rows)
    for block in chain(pieces, blocks):
        reader.add(block)
    return reader.table()


def _first_lines(blocks: Iterator[str], file: str) -> str:
    """Enough text to judge the layout by, however many blank rows and comments come first."""
    read, skipped = [], 0
    for block in blocks:
        read.append(block)
        rest = _NO_ROWS.sub("", block, count=1)
        _check_blank_lines(skipped := skipped + block.count("\n", 0, len(block) - len(rest)), file)
        if rest:
            if rest.count("\n") < SAMPLE:  # a last line with no line end comes in a block of its own
                read.append(next(blocks, ""))
            break
    return "".join(read)


def _check_blank_lines(count: int, file: str) -> None:
    if count > MOST_BLANK_LINES:
        message = f"`{file}` has over {MOST_BLANK_LINES:,} blank rows and comments, which is the limit"
        raise DataError(message, help="delete them")


class _Reader:
    def __init__(
        self, layout: Layout, spelled: Collection[str | int], decimal: str | None, cut_long_rows: bool
    ) -> None:
        self.layout, self.done, self.cut_long_rows = layout, layout.start, cut_long_rows
        self.cut: list[int] = []  # the lines that had extra cells
        # Swapping the two marks turns decimal commas into points; the words are swapped back at the end.
        self.separator = layout.separator.translate(_SWAP_MARKS) if layout.decimal_comma else layout.separator
        names = Table(layout.file, dict.fromkeys(layout.names, Cells(np.empty(0)))).matching(spelled)
        unnamed = len(names) < len(spelled) and is_numbered(layout.names)  # then any column may be the one meant
        self.columns = [ColumnBuilder(unnamed or name in names) for name in layout.names]
        self.longest = [_WIDEST] * len(self.columns)  # each column's longest cell, when it was last read as strings
        self.mark = "," if layout.decimal_comma else "." if decimal else None  # the decimal mark, once it is sure
        self.lines: list[NDArray[Any]] = []  # each row's line
        self.skipped: list[NDArray[Any]] = []  # the lines that are blank or comments

    def add(self, block: str) -> None:
        if not block:
            return
        text = block.translate(_SWAP_MARKS) if self.layout.decimal_comma else block
        lines = text.removesuffix("\n").split("\n")
        _check_blank_lines(sum(map(len, self.skipped)) + lines.count(""), self.layout.file)
        rows = sum(map(len, self.lines)) + len(lines)
        require_memory(8 * rows * (len(self.columns) + 1), f"{rows:,} rows of `{self.layout.file}`", "use fewer rows")
        if self.mark is None and "." in text and _DECIMAL_POINT.search(text):
            self.mark = "."
        # Until the file shows its decimal mark, `1.097` may be 1097, so it keeps its spelling to be judged later.
        doubtful = self.mark is None and self.separator != "," and bool(_THOUSANDS_POINT.search(text))
        padded_quotes = '"' in text and self.separator != " " and (' "' in text or text.count('"') % 2)
        comments = "#" in text and re.search(r"(?m)^#+( |$)", text)
        if doubtful or padded_quotes or comments or not self._add_regular(lines, text):
            self._add_any(lines, block, doubtful)
        self.done += len(lines)

    def _add_regular(self, lines: list[str], text: str) -> bool:
        """NumPy's reader, which is several times quicker, for lines that are one row each and hold no surprise."""
        if not lines[0].strip():
            return False
        kinds, strings = self._likely_kinds(text, len(lines)), [np.dtype(object)] * len(self.columns)
        columns = self._load(lines, kinds) or kinds != strings and self._load(lines, strings)
        if not columns:
            return False
        if not any(map(_is_filled, columns)) and not all(line.strip(f' "\t{self.separator}') for line in lines):
            return False  # a blank row
        for index, (column, cells) in enumerate(zip(self.columns, columns, strict=True)):
            if cells.dtype.kind in "fi":
                column.add_numbers(cells.astype(float, copy=False))
            elif cells.dtype.kind in "SU":
                column.add_array(cells)
            else:
                column.add_texts(texts := cells.tolist())
                self.longest[index] = max(map(len, texts))
        self.lines.append(np.arange(self.done + 1, self.done + 1 + len(lines)))
        return True

    def _likely_kinds(self, text: str, rows: int) -> list[np.dtype[Any]]:
        """The quickest type to read each column as, if it goes on as it has so far."""
        codes = any(column.plain and column.whole for column in self.columns) and self._has_leading_zero(text)
        letter, kinds = "S" if text.isascii() else "U", list[np.dtype[Any]]()
        for column, longest in zip(self.columns, self.longest, strict=True):
            if column.plain and not (codes and column.whole):
                kinds.append(np.dtype(np.int64 if column.spelled else float))  # an integer has only one spelling
            else:
                width = (longest + 10) // 8 * 8
                kinds.append(np.dtype(f"{letter}{width}" if width <= _WIDEST else object))
        is_wasteful = rows * sum(kind.itemsize for kind in kinds) > 32 * len(text)  # as when most cells are empty
        return [np.dtype(object) if is_wasteful and kind.kind in "SU" else kind for kind in kinds]

    def _load(self, lines: list[str], kinds: list[np.dtype[Any]]) -> list[NDArray[Any]] | None:
        """The columns, or None if a line is not one row or a cell does not fit its column's type."""
        fields = np.dtype([(str(index), kind) for index, kind in enumerate(kinds)])
        separator = None if self.separator == " " else self.separator
        try:
            # Before 2.3, NumPy only warns as it makes 1.5 an integer.
            with warnings.catch_warnings(action="error", category=DeprecationWarning):
                rows = np.loadtxt(lines, fields, comments=None, delimiter=separator, quotechar='"', ndmin=1)
        except ValueError:
            return None
        columns = [np.ascontiguousarray(rows[name]) for name in fields.names or ()]
        return columns if len(rows) == len(lines) and all(map(_is_exact, columns)) else None

    def _has_leading_zero(self, text: str) -> bool:
        """Whether a cell may be a zero-padded code, whose zeros NumPy's reader would drop."""
        content = np.frombuffer(f"\n{text}".encode(), np.uint8)
        starts = (content[:-2] <= ord('"')) | (content[:-2] == ord(self.separator))  # after a space or a quote, too
        return bool((starts & (content[1:-1] == ord("0")) & (content[2:] - ord("0") < 10)).any())

    def _add_any(self, lines: list[str], block: str, spelled: bool) -> None:
        file, width = self.layout.file, len(self.columns)
        rows = []
        for line, cells in records(file, lines, self.separator, self.done):
            if len(cells) == width:
                rows.append((line, cells))
            elif not cells[0].startswith("#"):
                if len(cells) < width or not self.cut_long_rows:
                    raise ragged(file, (line, cells), width, block.split("\n")[line - self.done - 1])
                rows.append((line, cells[:width]))
                self.cut.append(line)
        if len(rows) < len(lines):
            used = [line + more for line, cells in rows for more in range("".join(cells).count("\n") + 1)]
            self.skipped.append(np.delete(np.arange(len(lines)), np.array(used, int) - self.done - 1) + self.done + 1)
        for index, texts in enumerate(zip(*(cells for _, cells in rows), strict=True)):
            self.columns[index].add_texts(list(texts), spelled)
        self.lines.append(np.array([line for line, _ in rows], int))

    def table(self) -> Table:
        layout = self.layout
        if not sum(map(len, self.lines)):
            raise DataError(f"`{layout.file}` has a header but no rows", help="add rows, or state `header=false`")
        columns = {name: self._cells(column) for name, column in zip(layout.names, self.columns, strict=True)}
        lines = np.concatenate(self.lines)
        table = Table(layout.file, columns, lines, list(layout.notes), usual_mark=self.mark)
        skipped = np.concatenate([lines[:0], *self.skipped])
        if len(among := skipped[(lines[0] < skipped) & (skipped < lines[-1])]):
            what = counted(len(among), "blank row or comment", "blank rows or comments")
            table.notes.append(f"Skipped {what} of `{layout.file}`, from line {among[0]}.")
        if self.cut:
            warn(
                f"`{layout.file}` has {counted(len(self.cut), 'row')} with too many cells, from line {self.cut[0]}; "
                "they are read from the left, so their later columns may be out of place"
            )
        _refuse_second_header(table)
        return table

    def _cells(self, column: ColumnBuilder) -> Cells:
        """The column, with its decimal mark noted if a few of its rows, read alone, could leave that in doubt."""
        cells = column.cells()
        if self.layout.decimal_comma:
            words = [word.translate(_SWAP_MARKS) for word in cells.words]
            return replace(cells, words=words, notation="" if column.whole else "1234,5")
        if self.separator != "," and not column.whole and (cells.numbers[abs(cells.numbers) >= 100] % 1 == 0).any():
            return replace(cells, notation="1234.5")
        return cells


def _is_exact(cells: NDArray[Any]) -> bool:
    """Whether NumPy's reader has lost nothing. It cuts a text short in silence, and reads `inf` as a number."""
    if cells.dtype.kind in "SU":
        return not cells.view(f"u{cells.dtype.alignment}").reshape(len(cells), -1)[:, -1].any()
    return cells.dtype == object or not (abs(cells) >= (2**53 if cells.dtype.kind == "i" else np.inf)).any()


def _is_filled(cells: NDArray[Any]) -> bool:
    """Whether the column plainly has no blank cell."""
    return cells.dtype.kind in "fi" or cells.dtype != object and bool(np.strings.str_len(np.strings.strip(cells)).all())


def _refuse_second_header(table: Table) -> None:
    """Files that were joined end to end keep a header each."""
    if len(table.columns) > 1 and all(name in cells.words for name, cells in table.columns.items()):
        again = np.logical_and.reduce([cells.codes == cells.words.index(name) for name, cells in table.columns.items()])
        if again.any():
            raise table.fault("this line repeats the header", ALL, int(again.argmax()), "delete it")
