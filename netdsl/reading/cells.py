"""One column's cells, each a number, a word or missing. A number such as `07030` or `5 kg` also keeps its spelling."""

from __future__ import annotations

import math
import re
import unicodedata
from array import array
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from itertools import count, filterfalse
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Label = float | str
Rows = NDArray[Any] | slice
ALL = slice(None)
MISSING = "?"  # The category of missing cells. No word is spelled so, since a cell that holds it is missing.
# What spreadsheets, databases and languages write for a missing value. Among other words, these are categories.
GAP_WORDS = frozenset(["N/A", "n/a", "#N/A", "na", "n.a.", "<NA>", "NULL", "null", "Null", "None", "NaT", "\\N"])
_AS_NAN = dict.fromkeys(["", "NA", MISSING], "nan")
_ZERO_PADDED = re.compile(r"0[0-9]+")
_FEW_CODES = 10  # So few whole numbers, beside words that recur, are codes and not quantities.


def parse(cell: str) -> Label:
    """A finite number, NaN for a missing cell, or else the word."""
    word = cell.strip().strip("\0")
    try:
        number = float(_AS_NAN.get(word, word).replace("．", ".").replace("－", "-"))  # also typed at full width
        if "_" not in word and not math.isinf(number):  # Python reads `1_0` and `infinity`; people do not mean them so
            return number
    except ValueError:
        pass
    # Spreadsheets save True as TRUE, and macOS stores an accent apart from its letter.
    return word.capitalize() if word.lower() in ("true", "false") else unicodedata.normalize("NFC", word)


def show(label: Label) -> str:
    return label if isinstance(label, str) else repr(float(label)).removesuffix(".0")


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
    # The words as dates, in each order that has been tried. Every selection of these cells shares it.
    parsed_dates: dict[str, NDArray[Any]] = field(default_factory=dict, repr=False)

    @classmethod
    def of(cls, texts: Sequence[str], spelled: bool = False) -> Cells:
        builder = ColumnBuilder(spelled)
        builder.add_texts(texts)
        return builder.cells()

    @classmethod
    def of_dates(cls, times: NDArray[Any]) -> Cells:
        """A column of ISO dates, with the time of day if any has one."""
        known, codes = ~np.isnat(times), np.full(len(times), -1, np.intc)
        distinct, codes[known] = np.unique(times[known], return_inverse=True)
        units = (unit for unit in ("D", "s") if (distinct == distinct.astype(f"datetime64[{unit}]")).all())
        words = distinct.astype(f"datetime64[{next(units, 'us')}]").astype(str).tolist()
        return cls(np.full(len(times), np.nan), codes, words)

    def __getitem__(self, rows: Rows) -> Cells:
        return replace(self, numbers=self.numbers[rows], codes=None if self.codes is None else self.codes[rows])

    def first(self, rows: int) -> Cells:
        """The first rows, with no trace of the words that only later ones have."""
        cells = self[:rows]
        if cells.codes is None:
            return cells
        used, codes = np.unique(np.append(cells.codes, -1), return_inverse=True)
        words = [self.words[code] for code in used[1:].tolist()]
        return replace(cells, codes=(codes[:-1] - 1).astype(np.intc) if words else None, words=words, parsed_dates={})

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
    def is_word(self) -> NDArray[Any]:
        """Which cells are neither numbers nor missing."""
        if self.codes is None:
            return np.zeros(len(self.numbers), bool)
        return np.asarray((self.codes >= 0) & np.isnan(self.numbers))

    @property
    def is_missing(self) -> NDArray[Any]:
        return np.asarray(np.isnan(self.numbers) & ~self.is_word)

    @property
    def is_text(self) -> bool:
        """Whether the cells are categories by their look. In any other column, a word is a mistake."""
        if self.codes is None:
            return False
        is_word, filled = self.is_word, np.count_nonzero(~self.is_missing)
        counts = np.bincount(self.codes[is_word], minlength=1)
        if 2 * counts.sum() > filled and self.distinct_numbers <= 2 * np.count_nonzero(counts) + 2:
            return True
        if (np.floor(self.numbers) < self.numbers).any():
            return False
        spellings = np.flatnonzero(np.bincount(self.codes[(self.codes >= 0) & ~is_word])).tolist()
        if any(_ZERO_PADDED.fullmatch(self.words[code]) for code in spellings):
            return True
        recurring = (self.words[code] for code in np.flatnonzero(counts > 1).tolist())
        named = any(word not in GAP_WORDS and any(map(str.isalnum, word)) for word in recurring)
        return bool(named and self.distinct_numbers <= min(_FEW_CODES, filled / 2))

    @property
    def distinct_numbers(self) -> int:
        ordered = np.sort(self.numbers[~np.isnan(self.numbers)])
        return int(np.count_nonzero(ordered[1:] != ordered[:-1])) + bool(len(ordered))

    @property
    def is_whole(self) -> bool:
        return not self.is_word.any() and not (np.floor(self.numbers) < self.numbers).any()

    def factors(self) -> tuple[list[Label], NDArray[Any]]:
        """The distinct labels in order, numbers before words, and each row's index among them (-1 if missing)."""
        places = np.full(len(self.numbers), -1)
        plain = ~np.isnan(self.numbers) if self.codes is None else ~np.isnan(self.numbers) & (self.codes < 0)
        numbers, places[plain] = np.unique(self.numbers[plain], return_inverse=True)
        labels: list[Label] = numbers.tolist()
        if self.codes is None:
            return labels, places
        spelled = self.codes >= 0
        used = sorted(np.flatnonzero(np.bincount(self.codes[spelled])).tolist(), key=self.words.__getitem__)
        ranks = np.zeros(len(self.words), int)
        ranks[used] = len(labels) + np.arange(len(used))
        places[spelled] = ranks[self.codes[spelled]]
        labels += [self.words[code] for code in used]
        if np.isnan(self.numbers[spelled]).all():
            return labels, places
        # Numbers that keep a spelling go among the other numbers, and one that is spelled plainly is just a number.
        values = self._values(len(labels), places)
        labels = [value if label == show(value) else label for label, value in zip(labels, values, strict=True)]
        ordered = {
            label: i for i, label in enumerate(dict.fromkeys(labels[i] for i in np.argsort(values, stable=True)))
        }
        return list(ordered), np.array([*map(ordered.__getitem__, labels), -1])[places]

    def places(self, categories: Sequence[Label]) -> NDArray[Any]:
        """Each row's index among the categories, or -1.

        A number that matches no spelling matches the one category of equal value: a spreadsheet saves `07030` as 7030.
        """
        by_label: dict[Label, int] = {}
        by_value: dict[float, int] = {}
        for index, category in enumerate(categories):
            value = parse(category) if isinstance(category, str) and category != MISSING else category
            by_label[value if isinstance(value, str) or category == show(value) else category] = index
            if not isinstance(value, str):
                by_value[value] = -1 if value in by_value else index
        missing = by_label.get(MISSING, -1)
        by_label = dict.fromkeys(GAP_WORDS, missing) | by_label
        labels, places = self.factors()
        pairs = zip(labels, self._values(len(labels), places), strict=True)
        found = [by_label.get(label, by_value.get(value, -1)) for label, value in pairs]
        return np.asarray(np.array([*found, missing])[places])

    def _values(self, count: int, places: NDArray[Any]) -> list[float]:
        """The number that each of `count` labels stands for, or NaN."""
        values = np.full(count + 1, np.nan)
        values[places] = self.numbers
        return list(values[:-1].tolist())


class ColumnBuilder:
    """Collects a column piece by piece, in buffers that grow in place."""

    def __init__(self, spelled: bool = False) -> None:
        self.spelled = spelled  # whether numbers keep their spelling, which is slower
        self.plain = False  # whether the last piece held only numbers, so that the next may be parsed in bulk
        self.whole = True  # whether every number so far is whole, so that the column may yet hold codes
        self._numbers, self._codes = array("d"), array("i")
        self._words: dict[str, int] = {}
        # Once numbers keep their spelling, each distinct text is parsed only the first time that it is met.
        self._met: dict[str, int] = {}
        self._met_numbers, self._met_codes = array("d"), array("i")

    def add_numbers(self, numbers: NDArray[Any]) -> None:
        self.whole = self.whole and not (np.floor(numbers) < numbers).any()
        self._numbers.frombytes(numbers.tobytes())

    def add_texts(self, texts: Sequence[str], spelled: bool = False) -> None:
        """With `spelled`, the numbers of this piece keep their spelling."""
        self.plain, spelled = False, spelled or self.spelled
        if not spelled and (numbers := self._all_numbers(texts)) is not None:
            self.plain = not np.isnan(numbers).any()
            return self.add_numbers(numbers)
        if not self.spelled:
            self._met, self._met_numbers, self._met_codes = {}, array("d"), array("i")
        distinct = list(dict.fromkeys(filterfalse(self._met.__contains__, texts)))
        self._met.update(zip(distinct, count(len(self._met))))
        places = np.fromiter(map(self._met.__getitem__, texts), int, len(texts))
        labels = list(map(parse, distinct))
        values = np.array([math.nan if isinstance(label, str) else label for label in labels])
        words = sum(isinstance(label, str) for label in labels)
        if words and np.count_nonzero(~np.isnan(values)) <= 2 * words + 2:  # it looks like a column of categories
            spelled = self.spelled = True
        codes = []
        for text, label in zip(map(str.strip, distinct), labels, strict=True):
            if isinstance(label, str):
                codes.append(self._words.setdefault(label, len(self._words)))
            elif label == label and (spelled and ("." in text or text != show(label)) or _ZERO_PADDED.fullmatch(text)):
                codes.append(self._words.setdefault(text, len(self._words)))
            else:
                codes.append(-1)
        self._pad_codes()
        self._met_codes.extend(codes)
        self._met_numbers.frombytes(values.tobytes())
        self._codes.frombytes(np.frombuffer(self._met_codes, np.intc)[places].tobytes())
        return self.add_numbers(np.frombuffer(self._met_numbers, float)[places])

    def _all_numbers(self, texts: Sequence[str]) -> NDArray[Any] | None:
        """The texts as numbers, unless one of them is a word or a zero-padded code."""
        try:
            numbers = np.fromiter(map(float, map(_AS_NAN.get, texts, texts)), float, len(texts))
        except ValueError:
            return None
        joined = f" {' '.join(texts)} "
        if np.isinf(numbers).any() or "_" in joined or self.whole and re.search(r" 0[0-9]+ ", joined):
            return None
        return numbers

    def cells(self) -> Cells:
        numbers = np.frombuffer(self._numbers, float)
        if not self._words:
            return Cells(numbers)
        self._pad_codes()
        codes, words = np.frombuffer(self._codes, np.intc), list(self._words)
        if self.whole and (spelled := (codes >= 0) & (abs(numbers) < 2**53)).any():
            # Among whole numbers, `1.0` and `+1` are only how some program writes 1. But `1.000` may be a thousand.
            kept = np.array([bool(re.fullmatch(r"0[0-9]+|-?[1-9]\d*\.000", word)) for word in words])
            codes[spelled & ~kept[codes]] = -1
        return Cells(numbers, codes, words)

    def _pad_codes(self) -> None:
        self._codes.extend(array("i", [-1]) * (len(self._numbers) - len(self._codes)))
