"""CSV and its relatives, read a block at a time so that a large file costs little more than its numbers."""

from __future__ import annotations

import codecs
from collections.abc import Collection, Iterator
from dataclasses import replace
from itertools import chain
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from netdsl.data.reading.cells import ALL, Gatherer
from netdsl.data.reading.layout import SAMPLE, Layout, find_layout, ragged, records
from netdsl.data.reading.table import Table, counted
from netdsl.errors import DataError
from netdsl.files import decode

BLOCK = 1 << 22  # bytes
_SWAP_MARKS = str.maketrans(",.", ".,")


def read_delimited(
    stream: IO[bytes],
    file: str,
    header: bool | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    known: Collection[str] = (),
) -> Table:
    blocks = _blocks(stream, file)
    first = next(blocks, "")
    if "\0" in first[:100].partition("\n")[0]:
        raise DataError(f"`{file}` is not a text file", help="save the table as CSV")
    layout = find_layout(file, first.split("\n", SAMPLE), header, separator, decimal, known)
    body = "".join(first.split("\n", layout.start)[layout.start :])
    *opening, rest = body.split("\n", SAMPLE)
    # The opening lines show which columns hold more than numbers, so that the first big block is read quickly too.
    pieces = [body] if body[: len(body) - len(rest)].count('"') % 2 else ["\n".join([*opening, ""]), rest]
    reader = _Reader(layout)
    for block in chain(pieces, blocks):
        reader.add(block)
    return reader.table()


def _blocks(stream: IO[bytes], file: str) -> Iterator[str]:
    """Runs of whole rows, with plain line ends."""
    pending: list[str] = []
    quotes = 0
    while content := stream.read(BLOCK):
        wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))  # cannot be cut at a newline byte
        content += stream.read() if wide else stream.readline()
        text = content.decode() if content.isascii() else decode(content, file).removeprefix("\ufeff")
        pending.append(text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text)
        quotes += text.count('"') if '"' in text else 0
        if quotes % 2 == 0:  # or else the block ends inside a quoted cell
            yield "".join(pending)
            pending = []
    yield "".join(pending)


class _Reader:
    def __init__(self, layout: Layout) -> None:
        self.layout, self.done = layout, layout.start
        # Swapping the two marks turns decimal commas into points; the words are swapped back at the end.
        self.separator = layout.separator.translate(_SWAP_MARKS) if layout.decimal_comma else layout.separator
        self.columns = [Gatherer() for _ in layout.names]
        self.plain = [False] * len(layout.names)  # the columns that have held only numbers so far
        self.lines: list[NDArray[Any]] = []
        self.blanks: list[int] = []  # the lines that hold no cell

    def add(self, block: str) -> None:
        if not block:
            return
        text = block.translate(_SWAP_MARKS) if self.layout.decimal_comma else block
        lines = text.removesuffix("\n").split("\n")
        padded_quotes = '"' in text and self.separator != " " and (' "' in text or text.count('"') % 2)
        if padded_quotes or not self._add_regular(lines):
            self._add_any(lines, block)
        self.done += len(lines)

    def _add_regular(self, lines: list[str]) -> bool:
        """NumPy's reader, which is several times quicker, for lines that are one row each and hold no surprise."""
        if not any(self.plain) or not lines[0].strip():
            return False
        fields = np.dtype([(str(index), float if plain else object) for index, plain in enumerate(self.plain)])
        separator = None if self.separator == " " else self.separator
        try:
            rows = np.loadtxt(lines, fields, comments=None, delimiter=separator, quotechar='"', ndmin=1)
        except ValueError:
            return False
        columns = [np.ascontiguousarray(rows[name]) for name in fields.names or ()]
        if len(rows) != len(lines) or any(cells.dtype == float and np.isinf(cells).any() for cells in columns):
            return False
        for column, cells in zip(self.columns, columns, strict=True):
            if cells.dtype == float:
                column.add_numbers(cells)
            else:
                column.add_texts(cells.tolist())
        self.lines.append(np.arange(self.done + 1, self.done + 1 + len(lines)))
        return True

    def _add_any(self, lines: list[str], block: str) -> None:
        file, width = self.layout.file, len(self.columns)
        rows = list(records(file, lines, self.separator, self.done))
        for line, cells in rows:
            if len(cells) != width:
                raise ragged(file, (line, cells), width, block.split("\n")[line - self.done - 1])
        if len(rows) < len(lines):
            used = {line + more for line, cells in rows for more in range("".join(cells).count("\n") + 1)}
            self.blanks += sorted(set(range(self.done + 1, self.done + 1 + len(lines))) - used)
        for index, texts in enumerate(zip(*(cells for _, cells in rows), strict=True)):
            self.plain[index] = self.columns[index].add_texts(texts)
        self.lines.append(np.array([line for line, _ in rows], int))

    def table(self) -> Table:
        layout = self.layout
        if not sum(map(len, self.lines)):
            raise DataError(f"`{layout.file}` has a header but no rows", help="add rows, or state `header=false`")
        columns = {name: column.cells() for name, column in zip(layout.names, self.columns, strict=True)}
        if layout.decimal_comma:
            for name, cells in columns.items():
                columns[name] = replace(cells, words=[word.translate(_SWAP_MARKS) for word in cells.words])
        table = Table(layout.file, columns, lines := np.concatenate(self.lines), list(layout.notes))
        if among := [line for line in self.blanks if lines[0] < line < lines[-1]]:
            table.notes.append(f"Skipped {counted(len(among), 'blank row')} of `{layout.file}`, from line {among[0]}.")
        _refuse_second_header(table)
        return table


def _refuse_second_header(table: Table) -> None:
    """Files that were joined end to end keep a header each."""
    if len(table.columns) > 1 and all(name in cells.words for name, cells in table.columns.items()):
        again = np.logical_and.reduce([cells.codes == cells.words.index(name) for name, cells in table.columns.items()])
        if again.any():
            raise table.fault("this line repeats the header", ALL, int(again.argmax()), "delete it")
