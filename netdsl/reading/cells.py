"""One column's cells, each a number, a word or missing. A number such as `07030` or `5 kg` also keeps its spelling."""

from __future__ import annotations

import math
import re
import unicodedata
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from netdsl.reading.distinct import distinct_numbers

Label = float | str
Rows = NDArray[Any] | slice
T = TypeVar("T")
ALL = slice(None)
MISSING = "?"  # The category of missing cells. No word is spelled so, since a cell that holds it is missing.
# What spreadsheets, databases and languages write for a missing value. Among other words, these are categories.
GAP_WORDS = frozenset(["N/A", "n/a", "#N/A", "na", "n.a.", "<NA>", "NULL", "null", "Null", "None", "NaT", "\\N"])
AS_NAN = dict.fromkeys(["", "NA", MISSING], "nan")
ZERO_PADDED = re.compile(r"0[0-9]+")
# What may be a number, also typed at full width. Python reads `1_0` and `infinity` too; people do not mean them so.
_NUMBER = re.compile(r"\s*[-+－]?(?:[\d.．]++(?:[eE][-+－]?\d++)?|[nN][aA][nN])\s*")
_FEW_CODES = 10  # So few whole numbers, beside words that recur, are codes and not quantities.


def parse(cell: str) -> Label:
    """A finite number, NaN for a missing cell, or else the word."""
    word = cell.strip().strip("\0")
    if word in AS_NAN:
        return math.nan
    if _NUMBER.fullmatch(word):
        with suppress(ValueError):
            if not math.isinf(number := float(word.replace("．", ".").replace("－", "-"))):
                return number
    # Spreadsheets save True as TRUE, and macOS stores an accent apart from its letter.
    return word.capitalize() if word.lower() in ("true", "false") else unicodedata.normalize("NFC", word)


def show(label: Label) -> str:
    return label if isinstance(label, str) else repr(float(label)).removesuffix(".0")


def is_plain(word: str, number: float) -> bool:
    """Whether `show` writes a number as this word, which was read as it. Digits alone are judged without writing it."""
    if len(word) != 16 and word.isdigit() and word.isascii():
        return len(word) < 16 and (word[0] != "0" or word == "0")
    return word == show(number)


class Doubt(NamedTuple):
    """Why a column cannot be trusted as numbers. It is an error only if the column is used as numbers."""

    word: str  # a cell that shows it
    reason: str
    help: str


@dataclass(frozen=True, eq=False)
class Cells:
    numbers: NDArray[Any]  # float64; NaN where the cell is a word or missing
    codes: NDArray[Any] | None = None  # each cell's index in `words`, or -1; None when there are no words
    words: Sequence[str] = ()  # also the spellings of those numbers that keep one
    notation: str = ""  # how the numbers are written, if not plainly, as an example: "1.234,5 €"
    doubt: Doubt | None = None
    known: dict[Any, Any] = field(default_factory=dict, repr=False)  # for `of_words`

    @classmethod
    def of_dates(cls, times: NDArray[Any]) -> Cells:
        """A column of ISO dates, with the time of day if any has one."""
        known, codes = ~np.isnat(times), np.full(len(times), -1, np.intc)
        distinct, codes[known] = np.unique(times[known], return_inverse=True)
        units = (unit for unit in ("D", "s") if (distinct == distinct.astype(f"datetime64[{unit}]")).all())
        words = distinct.astype(f"datetime64[{next(units, 'us')}]").astype(str).tolist()
        return cls(np.full(len(times), np.nan), codes, words)

    def __getitem__(self, rows: Rows) -> Cells:
        codes = None if self.codes is None else self.codes[rows]
        return Cells(self.numbers[rows], codes, self.words, self.notation, self.doubt, self.known)

    def of_words(self, function: Callable[..., T], *arguments: Any) -> T:
        """`function(words, *arguments)`, worked out once for these cells and every selection of them."""
        if (key := (function, *arguments)) not in self.known:
            self.known[key] = function(self.words, *arguments)
        result: T = self.known[key]
        return result

    def only(self, rows: Rows) -> Cells:
        """Some rows, with no trace of the words that only the others have."""
        cells = self[rows]
        if cells.codes is None:
            return cells
        used, codes = np.unique(np.append(cells.codes, -1), return_inverse=True)
        words = [self.words[code] for code in used[1:].tolist()]
        return replace(cells, codes=(codes[:-1] - 1).astype(np.intc) if words else None, words=words, known={})

    def without(self, words: Collection[str]) -> Cells:
        """With these words taken as missing cells. A word that is a number matches it however it is spelled."""
        labels = set(map(parse, words))
        gone = np.isin(self.numbers, [label for label in labels if not isinstance(label, str)])
        if self.codes is not None:
            gone |= np.isin(self.codes, [code for code, word in enumerate(self.words) if word in labels])
        if not gone.any():
            return self
        codes = None if self.codes is None else np.where(gone, -1, self.codes)
        return replace(self, numbers=np.where(gone, np.nan, self.numbers), codes=codes)

    def without_spellings(self) -> Cells:
        return self if self.codes is None else replace(self, codes=np.where(self.is_word, self.codes, -1))

    def label(self, row: int) -> Label:
        """The cell as a category: its word or its spelling, or else its number."""
        number = float(self.numbers[row])
        if self.codes is None or self.codes[row] < 0 or self.words[self.codes[row]] == show(number):
            return number
        return self.words[int(self.codes[row])]

    @property
    def used_codes(self) -> list[int]:
        """The places in `words` of those that some cell holds."""
        return [] if self.codes is None else np.flatnonzero(np.bincount(self.codes + 1)[1:]).tolist()

    @property
    def is_word(self) -> NDArray[Any]:
        """Which cells are neither numbers nor missing."""
        if self.codes is None:
            return np.zeros(len(self.numbers), bool)
        return np.asarray((self.codes >= 0) & np.isnan(self.numbers))

    @property
    def is_missing(self) -> NDArray[Any]:
        is_nan: NDArray[Any] = np.isnan(self.numbers)
        return is_nan if self.codes is None else is_nan & (self.codes < 0)

    @property
    def is_text(self) -> bool:
        """Whether the cells are categories by their look. In any other column, a word is a mistake."""
        if self.codes is None:
            return False
        is_word, filled = self.is_word, np.count_nonzero(~self.is_missing)
        counts = np.bincount(self.codes[is_word], minlength=1)
        if 2 * counts.sum() > filled and self.distinct_count <= 2 * np.count_nonzero(counts) + 2:
            return True
        if (np.floor(self.numbers) < self.numbers).any():
            return False
        spellings = np.flatnonzero(np.bincount(self.codes[(self.codes >= 0) & ~is_word])).tolist()
        if any(ZERO_PADDED.fullmatch(self.words[code]) for code in spellings):
            return True
        recurring = (self.words[code] for code in np.flatnonzero(counts > 1).tolist())
        named = any(word not in GAP_WORDS and any(map(str.isalnum, word)) for word in recurring)
        return bool(named and self.distinct_count <= min(_FEW_CODES, filled / 2))

    @property
    def distinct_count(self) -> int:
        """How many different numbers there are."""
        return len(np.unique_counts(self.numbers[~np.isnan(self.numbers)]).counts)

    @property
    def counts(self) -> NDArray[Any]:
        """How many rows have each label, or are missing, in no set order."""
        if self.codes is None:
            return np.unique(self.numbers, return_counts=True)[1]
        return np.bincount(self.factors()[1] + 1)

    @property
    def is_whole(self) -> bool:
        return not self.is_word.any() and not (np.floor(self.numbers) < self.numbers).any()

    def factors(self) -> tuple[list[Label], NDArray[Any]]:
        """The distinct labels in order, numbers before words, and each row's index among them (-1 if missing)."""
        plain = ~np.isnan(self.numbers) if self.codes is None else ~np.isnan(self.numbers) & (self.codes < 0)
        if plain.all():
            numbers, places = distinct_numbers(self.numbers)
            return numbers.tolist(), places
        used = sorted(self.used_codes, key=self.words.__getitem__)
        numbers, among_numbers = distinct_numbers(self.numbers[plain])
        ranks = np.full(len(self.words) + 1, -1)
        ranks[used] = len(numbers) + np.arange(len(used))
        places = np.full(len(plain), -1) if self.codes is None else ranks[self.codes]
        places[plain] = among_numbers
        labels: list[Label] = [*numbers.tolist(), *map(self.words.__getitem__, used)]
        if np.count_nonzero(~np.isnan(self.numbers)) == len(among_numbers):
            return labels, places
        # Numbers that keep a spelling go among the other numbers, and one that is spelled plainly is just a number.
        values = np.full(len(labels) + 1, np.nan)
        values[places] = self.numbers
        for index in np.flatnonzero(~np.isnan(values[:-1]))[len(numbers) :].tolist():
            if is_plain(str(labels[index]), value := values.item(index)):
                labels[index] = value
        ordered: dict[Label, int] = {}
        order, ranks = np.argsort(values[:-1], stable=True), np.full(len(labels) + 1, -1)
        ranks[order] = [ordered.setdefault(labels[index], len(ordered)) for index in order.tolist()]
        return list(ordered), ranks[places]

    def places(self, categories: Sequence[Label]) -> NDArray[Any]:
        """Each row's index among the categories, or -1."""
        return Categories(categories).places(self)


class Categories:
    """Finds cells among some labels.

    A number that matches no spelling matches the one category of equal value: a spreadsheet saves `07030` as 7030.
    """

    def __init__(self, labels: Sequence[Label]) -> None:
        self.by_text: dict[str, int] = {}
        self.by_value: dict[float, int] = {}
        for index, label in enumerate(labels):
            value = parse(label) if isinstance(label, str) and label != MISSING else label
            self.by_text[value if isinstance(value, str) else show(label)] = index
            if not isinstance(value, str):
                self.by_value[value] = -1 if value in self.by_value else index
        self.missing = self.by_text.get(MISSING, -1)
        self.by_text = dict.fromkeys(GAP_WORDS, self.missing) | self.by_text

    def places(self, cells: Cells) -> NDArray[Any]:
        """Each row's index among the labels, or -1."""
        codes = np.full(len(cells.numbers), -1) if cells.codes is None else cells.codes
        places, is_number = cells.of_words(self._of_words)[codes], ~np.isnan(cells.numbers)
        if is_number.any():
            for rows, find in (codes < 0, self._of_number), ((codes >= 0) & (places < 0), self._of_value):
                numbers, among = distinct_numbers(cells.numbers[rows & is_number])
                places[rows & is_number] = np.array([*map(find, numbers.tolist())], int)[among]
        return np.asarray(places)

    def _of_words(self, words: Sequence[str]) -> NDArray[Any]:
        """The last is for a missing cell, whose code is -1."""
        return np.array([*(self.by_text.get(word, -1) for word in words), self.missing])

    def _of_number(self, number: float) -> int:
        return self.by_text.get(show(number), self._of_value(number))

    def _of_value(self, number: float) -> int:
        return self.by_value.get(number, -1)
