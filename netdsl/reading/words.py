"""Text that is a stream of numbers, in which a fault must still be told by its line."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain, compress, cycle
from typing import Any

import numpy as np
from numpy.typing import NDArray

from netdsl.errors import Error, Span

MOST_DIGITS = 15  # of a count: any more would not survive as a float
RECOPY = "copy the file again from its source, or correct it"


class Lines:
    """A file's lines, and the kind of error that its faults are."""

    def __init__(self, text: str, name: str, error: type[Error]) -> None:
        self.name, self.error = name, error
        self.lines = text.replace("\r\n", "\n").replace("\r", "\n").rstrip("\n\0\x1a").split("\n")

    def fault(self, index: Any, message: str, help: str = RECOPY) -> Error:
        """At the line with this index; -1 is the last."""
        index = int(index) % len(self.lines)
        return self.error(message, Span(self.name, index + 1, text=self.lines[index][:200]), help)

    def fields(self, mark: str, stop: int | None = None) -> dict[str, tuple[int, str]]:
        """The `key MARK value` lines: each one's index and value, by its key in lower case."""
        found: dict[str, tuple[int, str]] = {}
        for index, line in enumerate(self.lines[:stop]):
            key, marked, value = line.partition(mark)
            key = " ".join(key.lower().split())
            if marked and found.setdefault(key, (index, value.strip()))[0] != index:
                raise self.fault(index, f"`{key[:60]}` is stated twice")
        return found

    def field(self, fields: dict[str, tuple[int, str]], key: str) -> tuple[int, str]:
        if key not in fields:
            last = max((index for index, _ in fields.values()), default=0)
            raise self.fault(last, f"the file has no `{key}` line: it may be cut short")
        return fields[key]

    def count(self, index: int, word: str) -> int:
        if not (word.isascii() and word.isdecimal() and len(word) <= MOST_DIGITS):
            raise self.fault(index, f"`{word[:60]}` is not a count")
        return int(word)

    def number(self, index: int, word: str) -> float:
        with suppress(ValueError):
            if "_" not in word and math.isfinite(value := float(word)):
                return value
        remedy = "write it with a decimal point" if "," in word else RECOPY
        raise self.fault(index, f"`{word[:60]}` is not a finite number", remedy)


class Words:
    """The words of some lines, which are at `places` in their file."""

    def __init__(self, file: Lines, texts: Sequence[str], places: Sequence[int]) -> None:
        self.file, self.texts, self.places = file, texts, np.asarray(places, int)
        self.widths = np.fromiter(map(len, map(str.split, texts)), int, len(texts))

    def __len__(self) -> int:
        return int(self.widths.sum())

    def __iter__(self) -> Iterator[str]:
        return chain.from_iterable(map(str.split, self.texts))

    def line(self, word: Any) -> Any:
        """The index of the line that holds a word, or each of several."""
        return self.places[np.searchsorted(self.widths.cumsum(), word, side="right")]

    def numbers(self, kept: Sequence[bool] | None = None) -> NDArray[Any]:
        """`kept` is a repeating pattern of the words that are numbers."""
        with suppress(ValueError):
            values = np.fromiter(map(float, self if kept is None else compress(self, cycle(kept))), float)
            if np.isfinite(values).all() and not any("_" in text for text in self.texts):
                return values
        placed = zip(self.places.repeat(self.widths).tolist(), self, strict=True)
        return np.array([self.file.number(*each) for each in compress(placed, cycle(kept or [True]))])
