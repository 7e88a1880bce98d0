"""One column's cells, each a number, a word or missing."""

from __future__ import annotations

import math
import re
import unicodedata
from array import array
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

Label = float | str
Rows = NDArray[Any] | slice
ALL = slice(None)
MISSING = "?"  # as a category. No word is spelt so, since a cell that holds it is missing.
_AS_NAN = dict.fromkeys(["", "NA", MISSING], "nan")
# Numbers as they are written for people: 1,234.5 or 1 234 or $5 or 12%. They are refused, not taken for categories.
_DRESSED_NUMBER = re.compile(
    r"[-+−(]?[$€£¥]?\s?[-+−]?(\d{1,3}([.,'’\s]\d{3})+|\d+)([.,]\d+)?([eE][-+]?\d+)?\s?[%$€£)]?"
)


def parse(cell: str) -> Label:
    """A finite number, NaN for a missing cell, or else the word."""
    word = cell.strip().strip("\0")
    try:
        number = float(_AS_NAN.get(word, word))
        if "_" not in word and not math.isinf(number):  # Python reads `1_0` and `infinity`; people do not mean them so
            return number
    except ValueError:
        pass
    # Spreadsheets save True as TRUE, and macOS stores an accent apart from its letter.
    return word.capitalize() if word.lower() in ("true", "false") else unicodedata.normalize("NFC", word)


def show(label: Label) -> str:
    return label if isinstance(label, str) else repr(float(label)).removesuffix(".0")


@dataclass(frozen=True, eq=False)
class Cells:
    numbers: NDArray[Any]  # float64; NaN where the cell is a word or missing
    codes: NDArray[Any] | None = None  # a place in `words`, or -1; None when there are no words
    words: Sequence[str] = ()
    # The words as dates, in each order that has been tried. Every selection of these cells shares it.
    parsed_dates: dict[str, NDArray[Any]] = field(default_factory=dict, repr=False)

    @classmethod
    def of(cls, texts: Sequence[str]) -> Cells:
        gathered = Gatherer()
        gathered.add_texts(texts)
        return gathered.cells()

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

    def without(self, words: Collection[str]) -> Cells:
        """With these words taken as missing cells."""
        gone = [code for code, word in enumerate(self.words) if word in words]
        if self.codes is None or not gone:
            return self
        return replace(self, codes=np.where(np.isin(self.codes, gone), -1, self.codes))

    def label(self, row: int) -> Label:
        return (
            self.words[self.codes[row]] if self.codes is not None and self.codes[row] >= 0 else float(self.numbers[row])
        )

    @property
    def is_word(self) -> NDArray[Any]:
        return np.zeros(len(self.numbers), bool) if self.codes is None else self.codes >= 0

    @property
    def is_missing(self) -> NDArray[Any]:
        return np.asarray(np.isnan(self.numbers) & ~self.is_word)

    @property
    def is_text(self) -> bool:
        """Whether it is mainly words. In any other column a word is a mistake, even one as common as `N/A` can be."""
        if self.codes is None:
            return False
        counts = np.bincount(self.codes[self.codes >= 0], minlength=len(self.words)).tolist()
        words = [n for n, word in zip(counts, self.words, strict=True) if n and not is_dressed_number(word)]
        return bool(2 * sum(words) > np.count_nonzero(~self.is_missing) and self.distinct_numbers <= 2 * len(words) + 2)

    @property
    def distinct_numbers(self) -> int:
        ordered = np.sort(self.numbers[~np.isnan(self.numbers)])
        return int(np.count_nonzero(ordered[1:] != ordered[:-1])) + bool(len(ordered))

    @property
    def is_whole(self) -> bool:
        return not self.is_word.any() and not (np.floor(self.numbers) < self.numbers).any()

    def factors(self) -> tuple[list[Label], NDArray[Any]]:
        """The distinct values in order, numbers before words, and each row's place among them (-1 if missing)."""
        places = np.full(len(self.numbers), -1)
        known = ~np.isnan(self.numbers)
        numbers, places[known] = np.unique(self.numbers[known], return_inverse=True)
        labels: list[Label] = numbers.tolist()
        if self.codes is not None:
            known = self.codes >= 0
            used = sorted(np.flatnonzero(np.bincount(self.codes[known])).tolist(), key=self.words.__getitem__)
            ranks = np.zeros(len(self.words), int)
            ranks[used] = len(labels) + np.arange(len(used))
            places[known] = ranks[self.codes[known]]
            labels += [self.words[code] for code in used]
        return labels, places

    def places(self, categories: Sequence[Label]) -> NDArray[Any]:
        """Each row's place among the categories, or -1."""
        labels, places = self.factors()
        known = {parse(c) if isinstance(c, str) and c != MISSING else c: i for i, c in enumerate(categories)}
        return np.asarray(np.array([known.get(label, -1) for label in [*labels, MISSING]])[places])


def is_dressed_number(word: str) -> bool:
    return len(word) < 40 and bool(_DRESSED_NUMBER.fullmatch(word))


class Gatherer:
    """Collects a column piece by piece, in buffers that grow in place."""

    def __init__(self) -> None:
        self._numbers, self._codes = array("d"), array("i")
        self._words: dict[str, int] = {}

    def add_numbers(self, numbers: NDArray[Any]) -> None:
        self._numbers.frombytes(numbers.tobytes())

    def add_texts(self, texts: Sequence[str]) -> bool:
        """Returns whether every one was a number."""
        try:
            numbers = np.fromiter(map(float, map(_AS_NAN.get, texts, texts)), float, len(texts))
            if not np.isinf(numbers).any() and "_" not in "".join(texts):
                self.add_numbers(numbers)
                return not np.isnan(numbers).any()
        except ValueError:
            pass
        distinct = {text: place for place, text in enumerate(dict.fromkeys(texts))}
        places = np.fromiter(map(distinct.__getitem__, texts), int, len(texts))
        labels = list(map(parse, distinct))
        codes = [self._words.setdefault(x, len(self._words)) if isinstance(x, str) else -1 for x in labels]
        self._pad_codes()
        self._codes.frombytes(np.array(codes, np.intc)[places].tobytes())
        self.add_numbers(np.array([math.nan if isinstance(x, str) else x for x in labels])[places])
        return False

    def cells(self) -> Cells:
        numbers = np.frombuffer(self._numbers, float)
        if not self._words:
            return Cells(numbers)
        self._pad_codes()
        return Cells(numbers, np.frombuffer(self._codes, np.intc), list(self._words))

    def _pad_codes(self) -> None:
        self._codes.extend(array("i", [-1]) * (len(self._numbers) - len(self._codes)))
