"""Numbers as they are written for people: `1,234.5`, `1.234,5 €`, `(12)`, `774 m2` or `5%`."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from netdsl.reading.cells import Cells, Doubt

MARKS = {"point": ".", "comma": ","}
_OTHER_MARK = {".": ",", ",": "."}
_CURRENCY = (
    r"(?:[A-Z]{0,2}\$|[£¥\u20a0-\u20bf]|USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|NZD|SEK|NOK|DKK|PLN|BRL|Rs\.?|kr\.?)"
)
# A unit that follows a space may be any word. One that does not must be known, since `3A` and `2nd` are not quantities.
_UNIT = re.compile(
    rf"{_CURRENCY}|[%‰]|°[CF]?|[kcmµμn]?m[23²³]?|[kmµμ]?g|[mcd]?[lL]|[mµμn]?s|min|hr?|[kMG]?(?:Wh?|Hz)|[kMGT]B|"
    r"[hkM]?Pa|lbs?|oz|ft|mph|km/h|m/s|kcal|ppm|dB"
)
_NUMBER = re.compile(
    rf"""(?x) (?P<sign>[-+−–(]?) (?:(?P<currency>{_CURRENCY})\s?)? (?P<inner_sign>[-−–(]?)
    (?P<digits>[.,]?[0-9]+(?:[.,'’\s][0-9]+)*) (?P<exponent>[eE][-+]?[0-9]+)? \)?
    (?:\s?(?P<unit>{_UNIT.pattern})|\s(?P<word>[^\W\d_][\w/²³.]{{0,11}}))? (?P<last_sign>[-)]?)"""
)
_GROUPED = (
    r"[1-9][0-9]{{0,2}}(?:(?:[{0}][0-9]{{2}})*|(?:[{0}][0-9]{{3}})*)[{0}][0-9]{{3}}"  # also as in India: 1,23,456
)
_DIGITS = {
    mark: re.compile("(?:[0-9]*|" + _GROUPED.format(other + r"'’\s") + rf")(?:\{mark}[0-9]+)?")
    for mark, other in _OTHER_MARK.items()
}
_TO_PLAIN = {mark: str.maketrans(mark, ".", other + "'’ \t\xa0\u202f\u2009") for mark, other in _OTHER_MARK.items()}
_STATE_THE_MARK = "state `decimal=point` or `decimal=comma`, whichever the file has before its fractions"
_SAMPLE = 200  # words


class _Number(NamedTuple):
    """What a word is worth if the decimal mark is a point, and if it is a comma. NaN means that it cannot be so."""

    by_point: float
    by_comma: float
    digits: str
    unit: str

    def value(self, mark: str) -> float:
        return self.by_point if mark == "." else self.by_comma


def _parse(word: str) -> _Number | None:
    if len(word) > 40 or not (found := _NUMBER.fullmatch(word)):
        return None
    sign, currency, inner_sign, digits, exponent, unit, other_unit, last_sign = found.groups("")
    if currency and (unit or other_unit) or word.count("(") != word.count(")"):
        return None
    unit = currency or unit or (other_unit.removesuffix("s") if len(other_unit) > 3 else other_unit)
    sign = "-" if sign.strip("+") or inner_sign or last_sign else ""
    exponent = exponent or {"%": "e-2", "‰": "e-3"}.get(unit, "")
    values = [
        float(sign + digits.translate(_TO_PLAIN[mark]) + exponent) if _DIGITS[mark].fullmatch(digits) else math.nan
        for mark in ".,"
    ]
    if unit in ("$", "£") and "," in digits and not math.isnan(values[0]):  # `$1,234` is never a dollar and a bit
        values[1] = math.nan
    return _Number(values[0], values[1], digits, unit) if any(map(math.isfinite, values)) else None


def is_written_number(word: str) -> bool:
    """Whether a word is a number even with no column to judge it by, which `5 apples` and `1 Main` are not."""
    return bool((number := _parse(word)) and (not number.unit or _UNIT.fullmatch(number.unit)))


def _has_written_numbers(words: Sequence[str]) -> bool:
    """Judged from a sample. Codes such as 07030 are read already."""
    return not all(map(str.isdigit, words)) and any(map(_parse, words[:: len(words) // _SAMPLE + 1]))


class WrittenNumbers:
    """The words of a column that are numbers, and what they show of the decimal mark."""

    def __init__(self, cells: Cells) -> None:
        self.cells = cells
        used = cells.used_codes if cells.of_words(_has_written_numbers) else []
        self.found = {code: number for code in used if (number := _parse(cells.words[code]))}
        units = {number.unit for number in self.found.values()} - {""}
        if len(units) > 1 and not all(map(_UNIT.fullmatch, units)):  # such as `3 days` and `2 weeks`, or addresses
            self.found = {code: it for code, it in self.found.items() if not it.unit or _UNIT.fullmatch(it.unit)}

    @cached_property
    def proved_marks(self) -> set[str]:
        """The decimal marks without which some word would be no number."""
        numbers = self.found.values()
        return {mark for mark in ".," if any(math.isnan(it.value(_OTHER_MARK[mark])) for it in numbers)}

    def read(self, stated: str | None, usual: str | None, trained: str | None) -> Cells:
        """The cells with these words as numbers.

        The decimal mark is the `stated` one; or the one that the column proves; or that of the notation that the model
        was `trained` on; or the `usual` one in the rest of the file.
        """
        cells = self.cells
        if not self.found or cells.codes is None:
            return cells
        example, _, trained_unit = (trained or "").partition(" ")
        either_way = [code for code, it in self.found.items() if it.by_point < it.by_comma or it.by_point > it.by_comma]
        word = cells.words[either_way[0]] if either_way else ""
        seen = "," if "," in word else "."
        learned = example[-2] if seen in example else None
        sure = stated or (min(self.proved_marks) if len(self.proved_marks) == 1 else None) or learned
        mark = sure or usual or "."

        by_code = np.full(len(cells.words) + 1, np.nan)
        by_code[list(self.found)] = [number.value(mark) for number in self.found.values()]
        values = by_code[cells.codes]
        numbers = np.where(np.isnan(values), cells.numbers, values)
        doubt = self._mixed_marks(mark) or self._mixed_units(None if trained is None else trained_unit)
        if either_way and not (stated or learned or doubt):
            others = abs(numbers[~np.isin(cells.codes, either_way) & ~np.isnan(numbers)])
            if seen == mark:  # `1.097` is what it seems, unless it stands among hundreds in a file with no fractions
                doubtful = not (sure or usual) and bool((others >= 100).any())
            else:  # `1,234` is a thousand and more, unless the rest of the column makes it look like a slip
                largest = others.max() if len(others) else 100
                doubtful = not (sure or usual) or largest < 100 or not sure and largest >= 1000
            if doubtful:
                number = self.found[either_way[0]]
                doubt = Doubt(word, f"may be {number.by_point:g} or {number.by_comma:g}", _STATE_THE_MARK)
        return replace(cells, numbers=numbers, notation=self._notation(mark), doubt=doubt)

    def _mixed_marks(self, mark: str) -> Doubt | None:
        for code, number in self.found.items():
            if not math.isfinite(number.value(mark)):
                reason = f"is not a number where the decimal mark is `{mark}`"
                return Doubt(self.cells.words[code], reason, f"correct the cell, or {_STATE_THE_MARK}")
        return None

    def _mixed_units(self, trained: str | None) -> Doubt | None:
        """`trained` is the unit in the training table, or None if this is that table."""
        cells = self.cells
        examples = {number.unit: cells.words[code] for code, number in reversed(self.found.items())}
        units = [unit for unit in examples if unit]
        if not units:
            return None
        remedy = "write the whole column in one unit; or state `categorical=` or `ignore=`"
        if len(units) > 1:
            return Doubt(examples[units[0]], f"is in another unit than `{examples[units[1]]}`", remedy)
        if trained and trained != units[0] or trained == "" and units[0] in "%‰":
            reason = f"is not written as in training, where the numbers had {f'`{trained}`' if trained else 'no unit'}"
            return Doubt(examples[units[0]], reason, "write the column as the training table had it")
        plain = cells.numbers[cells.codes < 0] if cells.codes is not None else cells.numbers
        bare = (abs(plain) > 0).any() or any(not it.unit and it.digits.strip("0.,") for it in self.found.values())
        if bare and not trained:  # a zero needs no unit
            remedy = "write the unit in every cell or in none, and name any gap code in `missing=`"
            return Doubt(examples[units[0]], "has a unit, but other numbers have none", remedy)
        return None

    def _notation(self, mark: str) -> str:
        digits = "".join(number.digits for number in self.found.values())
        unit = next((number.unit for number in self.found.values() if number.unit), "")
        other = _OTHER_MARK[mark]
        example = (
            f"1{other}234{mark}5" if other in digits else f"1234{mark}5" if mark in digits else "1234" * bool(unit)
        )
        return f"{example} {unit}".strip()
