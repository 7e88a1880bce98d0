"""A table as it was read: named columns, and where each row came from."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from netdsl.errors import DataError, Span, suggest, warn
from netdsl.reading.cells import ALL, GAP_WORDS, Cells, Rows, show
from netdsl.reading.dates import DTYPE, ORDERS, depends_on_order, likely_orders, parse_dates
from netdsl.reading.notation import WrittenNumbers

_DATE_SAMPLE = 40  # rows
_DATE_HEADING = re.compile(r"(?i)(.*[\W_])?(?<!\bto\W)(?<!_to_)(date|datum|fecha)([\W_].*)?|datetime|day|week|month")
_SAVE_AS_DATES = "if it holds a spreadsheet's serial numbers of days, format the column as dates and save it again"
_CORRECT_IT = "correct the cell, or name it in `missing=` if it is a gap; `categorical=` or `ignore=` may suit"


class Split(NamedTuple):
    """The numbers of the rows in each part."""

    train: NDArray[Any]
    validation: NDArray[Any]
    test: NDArray[Any]


@dataclass(frozen=True, eq=False)
class Table:
    name: str  # for messages
    columns: dict[str, Cells]  # named by their numbers when the file has no header
    lines: NDArray[Any] | None = None  # each row's line in the file
    notes: list[str] = field(default_factory=list)  # what the reader decided, as sentences
    defaults: dict[str, Any] = field(default_factory=dict)  # data options that the file's format implies
    split: Split | None = None  # the parts, when the file states them
    date_order: str | None = None  # the `dates=` option, if it was stated
    stated_mark: str | None = None  # the decimal mark, if `decimal=` stated it
    usual_mark: str | None = None  # the decimal mark that the file's numbers show, if any does
    added: NDArray[Any] | None = None  # which rows are not the file's, but fill a gap in a series or go on past its end

    def __len__(self) -> int:
        for cells in self.columns.values():
            return len(cells.numbers)
        return 0

    @property
    def names(self) -> list[str]:
        return list(self.columns)

    @property
    def count_added(self) -> int:
        return 0 if self.added is None else int(self.added.sum())

    def find(self, name: str) -> str | None:
        """The column of that name or, failing that, the only one that differs just in case and spacing."""
        if name in self.columns:
            return name
        alike = [other for other in self.columns if loosely(other) == loosely(name)]
        return alike[0] if len(alike) == 1 else None

    def select(self, wanted: str | int | Iterable[str | int], span: Span | None = None) -> list[str]:
        """The columns that names, globs and indices stand for, each once, in the order asked."""
        names, found = self.names, []
        for item in listed(wanted):
            if isinstance(item, str):
                name = self.find(item)
                matches = [name] if name is not None else [other for other in names if fnmatchcase(other, item)]
            else:
                matches = []
            if not matches and re.fullmatch(r"-?\d{1,9}", str(item)) and -len(names) <= int(item) < len(names):
                matches = [names[int(item)]]
            if not matches:
                remedy = suggest(str(item), names)
                if is_numbered(names):
                    remedy = f"it has no header, so give a number from 0 to {len(names) - 1}, or `header=true`"
                raise DataError(f"`{self.name}` has no column `{item}`", span, remedy)
            found += matches
        return list(dict.fromkeys(found))

    def matching(self, wanted: Iterable[str | int]) -> list[str]:
        """As `select`, but it passes over what the table does not have."""
        found = []
        for item in wanted:
            with suppress(DataError):
                found += self.select(item)
        return found

    def with_columns(self, columns: Mapping[str, Cells]) -> Table:
        """With these columns added, or put in the place of those of the same names."""
        return replace(self, columns={**self.columns, **columns}) if columns else self

    def without(self, words: Collection[str]) -> Table:
        """With these words or numbers taken as missing cells, in every column."""
        if not words:
            return self
        table = replace(self, columns={name: cells.without(words) for name, cells in self.columns.items()})
        # A gap code such as -999 may have been all that cast doubt on a column of `5 kg`.
        return table.with_numbers({name: None for name, cells in table.columns.items() if cells.doubt})

    def with_numbers(self, notations: Mapping[str, str | None]) -> Table:
        """With words such as `1.234,5 €` read as numbers, in the columns named.

        Each name comes with the column's notation in the training table, or with None if this is that table.
        """
        written = {name: WrittenNumbers(self.columns[name]) for name in notations if self.columns[name].words}
        if not any(column.found for column in written.values()):
            return self
        proved = {mark for column in written.values() for mark in column.proved_marks}
        usual = self.usual_mark or (proved.pop() if len(proved) == 1 else None)
        columns = {name: column.read(self.stated_mark, usual, notations[name]) for name, column in written.items()}
        return replace(self, columns=self.columns | columns, usual_mark=usual)

    def as_trained(self, notations: Mapping[str, str]) -> Table:
        """With the columns that a model takes as numbers read as they were in its training table."""
        columns = {name: self.columns[name].without(GAP_WORDS) for name in notations if self.columns[name].words}
        differing = {
            name: notations[name] for name, it in columns.items() if it.doubt or it.notation != notations[name]
        }
        return self.with_columns(columns).with_numbers(differing)

    def numbers(self, name: str, rows: Rows = ALL) -> NDArray[Any]:
        """A column that must hold numbers, with NaN for its missing cells."""
        column = self.columns[name]
        if doubt := column.doubt:
            row = int(np.argmax(column.codes == column.words.index(doubt.word)))
            raise self.fault(f"`{doubt.word}` {doubt.reason}, in column `{name}`", ALL, row, doubt.help)
        cells = column[rows]
        if cells.codes is not None and cells.is_word.any():
            first = int(cells.is_word.argmax())
            word = str(cells.label(first))
            raise self.fault(f"`{word[:60]}` is not a number, in column `{name}`", rows, first, _CORRECT_IT)
        return cells.numbers

    def is_dates(self, name: str) -> bool:
        """Whether a column holds dates or times, judged from rows spread over all of it."""
        cells = self.columns[name]
        if cells.codes is None and _are_no_dates(cells.numbers[:1]):
            return False
        filled = np.flatnonzero(~cells.is_missing)
        sample = cells[filled[:: len(filled) // _DATE_SAMPLE + 1]]
        if not sample.is_word.any() and _are_no_dates(sample.numbers):
            return False
        words = [word for row in range(len(sample.numbers)) if (word := show(sample.label(row))) not in GAP_WORDS]
        dated = max(np.count_nonzero(~np.isnat(parse_dates(words, order))) for order in ORDERS)
        if not sample.is_word.any():  # numbers such as 20240131 can be dates by chance, but not several of them
            return bool(dated == len(words) and len(set(words)) > 2)
        return bool(dated > 0.75 * len(words))

    def warn_of_serials(self, names: Iterable[str]) -> None:
        """They may be plain numbers after all, so they are not turned into dates."""
        for name in filter(_DATE_HEADING.fullmatch, names):
            numbers = self.columns[name].numbers
            if len(known := numbers[~np.isnan(numbers)]) and _are_serials(known):
                warn(
                    f"column `{name}` of `{self.name}` is read as numbers, such as {show(known[0])}, and so tells no "
                    f"week or season; {_SAVE_AS_DATES}, or else state `numeric=`"
                )

    def dates(self, name: str, order: str | None = None) -> tuple[NDArray[Any], str | None]:
        """A column that must hold dates, with NaT for its missing cells, and the order that it was read in.

        `order` is that of the training table. Without it or `dates=`, the whole column decides. The order that
        comes back is None if no cell's spelling depends on it.
        """
        cells, order = self.columns[name], self.date_order or order
        if cells.codes is None or (~cells.is_word & ~cells.is_missing).any():  # some are numbers, such as 20240131
            labels, codes = cells.factors()
            cells = Cells(cells.numbers, codes, list(map(show, labels)))
        assert cells.codes is not None

        def times(order: str) -> NDArray[Any]:
            return cells.of_words(_times, order)

        if order is None and cells.of_words(_any_depends_on_order):
            order, *others = likely_orders(cells.words, times)
            for other in others:
                if (differ := (times(order).view(int) != times(other).view(int))[cells.codes]).any():
                    row = int(differ.argmax())
                    days = " or ".join(str(times(each)[cells.codes[row]])[:10] for each in (order, other))
                    message = f"`{cells.label(row)}` may be {days}, and no date in column `{name}` shows which"
                    raise self.fault(message, ALL, row, f"state `dates={order}` or `dates={other}`")
        values = times(order or ORDERS[0])[cells.codes]
        wrong = np.isnat(values) & (cells.codes >= 0)
        if wrong.any() and (wrong := wrong & ~cells.without(GAP_WORDS).is_missing).any():
            word = show(cells.label(row := int(wrong.argmax())))
            remedy = _SAVE_AS_DATES if _are_serials(cells.numbers[row]) else _CORRECT_IT
            if order and depends_on_order(word):
                remedy = f"it was read as `dates={order}`: correct the cell, or state another order"
            raise self.fault(f"`{word[:60]}` is not a date, in column `{name}`", ALL, row, remedy)
        return values, order

    def iso_dates(self, name: str, order: str | None) -> Cells:
        """A column of dates with one spelling for each, whichever the file has and whatever its other rows hold."""
        times, codes = np.unique(self.dates(name, order)[0].astype("datetime64[ms]"), return_inverse=True)
        words = np.datetime_as_string(times, unit="auto").tolist()
        return Cells(np.full(len(self), np.nan), np.where(np.isnat(times)[codes], -1, codes), words)

    def fault(self, message: str, rows: Rows, place: int, help: str) -> DataError:
        """An error at the `place`th of some rows."""
        row = int(np.arange(len(self))[rows][place])
        if self.lines is None:
            row -= 0 if self.added is None else int(self.added[: row + 1].sum())
            return DataError(f"{message}, in row {row} of {self.name} (counting from 0)", help=help)
        return DataError(message, Span(self.name, int(self.lines[row])), help)


def _are_no_dates(numbers: NDArray[Any]) -> bool:
    """Whether some number is not of the form 20240131."""
    return bool(((numbers <= 19e6) | (numbers >= 21e6)).any())


def _are_serials(numbers: NDArray[Any]) -> bool:
    """Whether they are days from 1970 to 2050, as a spreadsheet counts them."""
    return bool(((numbers >= 25_569) & (numbers <= 55_153)).all())


def _times(words: Sequence[str], order: str) -> NDArray[Any]:
    """The last is for a missing cell, whose code is -1."""
    return np.append(parse_dates(words, order), np.array("NaT", DTYPE))


def _any_depends_on_order(words: Sequence[str]) -> bool:
    return any(map(depends_on_order, words))


def numbered(count: int) -> list[str]:
    return [str(index) for index in range(count)]


def is_numbered(names: Sequence[str]) -> bool:
    return list(names) == numbered(len(names))


def pattern_names(inputs: int, outputs: int) -> list[str]:
    """For the columns of a file that has no names, but says which are its inputs and which its targets."""
    return [f"{side}[{index}]" for side, count in (("x", inputs), ("y", outputs)) for index in range(count)]


def pattern_inputs(names: Sequence[str]) -> int:
    """How many inputs there are, if these are `pattern_names`; otherwise 0."""
    inputs = sum(name.startswith("x[") for name in names)
    return inputs if inputs and list(names) == pattern_names(inputs, len(names) - inputs) else 0


def loosely(text: str) -> str:
    return "".join(text.split()).replace("_", "").casefold()


def listed(value: Any) -> list[Any]:
    """An option that takes one item or several."""
    return [] if value is None else list(value) if isinstance(value, list | tuple | range | np.ndarray) else [value]


def quoted(names: Iterable[object], most: int = 8) -> str:
    names = list(names)
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(f"`{name}`" for name in names[:most]) + more
