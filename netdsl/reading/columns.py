"""Turning a column's texts into `Cells`. Each distinct text is parsed seldom, however many rows hold it."""

from __future__ import annotations

import math
import re
from array import array
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from netdsl.reading.cells import AS_NAN, ZERO_PADDED, Cells, Label, is_plain, parse
from netdsl.reading.distinct import distinct_texts

# Each batch of a column of categories costs a parse of every category, so a batch waits until it is worth that.
_ROWS_FOR_A_CATEGORY = 64
_MOST_WAITING = 64 << 20  # bytes


def parse_column(texts: Sequence[str], spelled: bool = False) -> Cells:
    builder = ColumnBuilder(spelled)
    builder.add_texts(list(texts))
    return builder.cells()


class ColumnBuilder:
    """Collects a column piece by piece, in buffers that grow in place."""

    def __init__(self, spelled: bool = False) -> None:
        self.spelled = spelled  # whether numbers keep their spelling, which is slower
        self.plain = False  # whether the last piece held only numbers, so that the next may be parsed in bulk
        self.whole = True  # whether every number so far is whole, so that the column may yet hold codes
        self._numbers, self._codes = array("d"), array("i")
        self._words: dict[str, int] = {}
        self._waiting: list[NDArray[Any]] = []
        self._last_distinct = 0

    def add_numbers(self, numbers: NDArray[Any]) -> None:
        self._parse_waiting()
        self.whole = self.whole and not (np.floor(numbers) < numbers).any()
        self._numbers.frombytes(numbers.tobytes())

    def add_texts(self, texts: list[str], spelled: bool = False) -> None:
        """With `spelled`, the numbers of this piece keep their spelling."""
        self._parse_waiting()
        if spelled or self.spelled or (numbers := self._all_numbers(texts)) is None:
            self._add_distinct(*distinct_texts(texts), spelled)
        else:
            self._add_parsed(numbers)

    def add_array(self, texts: NDArray[Any]) -> None:
        """As `add_texts`, for NumPy's text of a fixed width, which takes no Python object for each cell."""
        if not (self.spelled or self.whole) and (numbers := _measurements(texts)) is not None:
            self._add_parsed(numbers)
            return
        self.plain = False
        self._waiting.append(texts)
        is_due = sum(map(len, self._waiting)) >= _ROWS_FOR_A_CATEGORY * self._last_distinct
        if is_due or not self.spelled or sum(each.nbytes for each in self._waiting) > _MOST_WAITING:
            self._parse_waiting()

    def cells(self) -> Cells:
        self._parse_waiting()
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

    def _add_parsed(self, numbers: NDArray[Any]) -> None:
        self.add_numbers(numbers)
        self.plain = not np.isnan(numbers).any()

    def _parse_waiting(self) -> None:
        if self._waiting:
            texts, self._waiting = np.concatenate(self._waiting), []
            self._add_distinct(*distinct_texts(texts))

    def _add_distinct(self, texts: list[str], places: NDArray[Any], spelled: bool = False) -> None:
        """`places` holds each row's index in `texts`."""
        self._last_distinct = len(texts)
        values = self._all_numbers(texts)
        if values is not None and not (spelled or self.spelled):
            self._add_parsed(values[places])
            return
        labels = list(map(parse, texts)) if values is None else values.tolist()
        if values is None:
            values = np.array([math.nan if isinstance(label, str) else label for label in labels])
            count = sum(isinstance(label, str) for label in labels)
            if count and np.count_nonzero(~np.isnan(values)) <= 2 * count + 2:  # it looks like a column of categories
                self.spelled = True
        words = map(partial(_word, spelled or self.spelled), texts, labels)
        codes = [-1 if word is None else self._words.setdefault(word, len(self._words)) for word in words]
        self._pad_codes()
        self._codes.frombytes(np.array(codes, np.intc)[places].tobytes())
        self._add_parsed(values[places])
        self.plain = self.plain and self.whole and max(codes, default=-1) < 0

    def _all_numbers(self, texts: Sequence[str]) -> NDArray[Any] | None:
        """The texts as numbers, unless one of them is a word or a zero-padded code."""
        try:
            numbers = np.fromiter(map(float, map(AS_NAN.get, texts, texts)), float, len(texts))
        except ValueError:
            return None
        joined = f" {' '.join(texts)} "
        if np.isinf(numbers).any() or "_" in joined or self.whole and re.search(r" 0[0-9]+ ", joined):
            return None
        return numbers

    def _pad_codes(self) -> None:
        self._codes.extend(array("i", [-1]) * (len(self._numbers) - len(self._codes)))


def _word(spelled: bool, text: str, label: Label) -> str | None:
    """What a cell keeps as text: its word, or a spelling that may say more than its number, as `007` and `1.10` may."""
    if isinstance(label, str):
        return label
    text = text.strip()
    is_telling = "." in text or not is_plain(text, label) if spelled else ZERO_PADDED.fullmatch(text)
    return text if is_telling and not math.isnan(label) else None


def _measurements(texts: NDArray[Any]) -> NDArray[Any] | None:
    """The texts as numbers, if each is one or is missing. Measurements seldom repeat, so each is parsed."""
    numbers, filled = np.full(len(texts), np.nan), ~np.isin(texts, np.array(list(AS_NAN), texts.dtype))
    try:
        numbers[filled] = texts[filled].astype(float)
    except ValueError:
        return None
    return None if np.isinf(numbers).any() or b"_" in texts.tobytes() else numbers
