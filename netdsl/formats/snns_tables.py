"""The tables of an SNNS network file, read and checked against one another. `snns.py` gives them their meaning."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Any

import numpy as np

from netdsl.errors import SpecError
from netdsl.formats.units_to_layers import Links
from netdsl.reading.words import Lines, Words

Row = tuple[int, list[str]]  # a line's index, and its cells
_FOR_DISPLAY = ("subnet definition", "layer definition", "3d translation")
_READ = ("site definition", "type definition", "unit default", "unit definition", "connection definition", "time delay")


def _with_points(text: str) -> str:
    """SNNS writes decimal commas in some locales. A comma that separates links is followed by `source:`."""
    return re.sub(r",(?<=\d,)(?=\d+(?![\d\s]*:))", ".", text)


@dataclass
class UnitRow:
    """A row of the unit definition section, with its blanks filled in."""

    line: int
    position: str  # on the screen: x, y and z, with commas
    act: float
    bias: float
    status: str
    act_func: str
    out_func: str


class SnnsTables(Lines):
    def __init__(self, text: str, name: str) -> None:
        super().__init__(text, name, SpecError)
        self.sections: dict[str, list[Row]] = {}
        self.header = self.fields(":", self._find_sections())

    def rows(self, section: str, cells: int, needed: bool = False) -> list[Row]:
        """A row with no bar only continues a list in the row above."""
        if needed and not self.sections.get(section):
            raise self.fault(-1, f"the file has no {section} section: it may be cut short")
        rows = [row for row in self.sections.get(section, []) if len(row[1]) > 1]
        for index, row in rows:
            if len(row) < cells:
                raise self.fault(index, f"this row has {len(row)} cells, and the {section} section has {cells}")
        return rows

    def _find_sections(self) -> int | None:
        """Gives the index of the first. A table's rows lie between two rules."""
        first, title, rules = None, "", 0
        for index, line in enumerate(map(str.strip, self.lines)):
            if not line or line.startswith("#"):
                continue
            if line.endswith(":") and (found := re.fullmatch(r"(.{1,60}?)\s+section\s*:", line)):
                if rules == 1:
                    raise self.fault(index, f"the {title} section has no closing rule")
                first, title, rules = first or index, " ".join(found[1].lower().split()), 0
                if title in self.sections or title not in _READ + _FOR_DISPLAY:
                    cause = "comes twice" if title in self.sections else "is not supported"
                    raise self.fault(index, f"the {title} section {cause}", "delete it")
                self.sections[title] = []
            elif line.startswith("--"):
                rules += bool(title)
            elif rules == 1:
                self.sections[title].append((index, [cell.strip() for cell in line.split("|")]))
            elif rules:
                raise self.fault(index, f"this line is after the end of the {title} section")
        if title and rules < 2:
            raise self.fault(-1, f"the file ends inside the {title} section: it may be cut short")
        return first

    def _confirm(self, key: str, found: int) -> None:
        index, value = self.field(self.header, f"no. of {key}")
        if (claimed := self.count(index, value)) != found:
            raise self.fault(index, f"the header says {claimed:,} {key}, but the file has {found:,}")

    def _unit(self, index: int, word: str, count: int) -> int:
        if not 1 <= (number := self.count(index, word)) <= count:
            raise self.fault(index, f"there is no unit {number}")
        return number - 1

    def records(self) -> list[UnitRow]:
        types = {row[0]: row[1:3] for _, row in self.rows("type definition", 3)}
        usual = ["0", "0", "h", "Act_Logistic", "Out_Identity"]
        for index, row in self.rows("unit default", 7):
            usual = [cell or default for cell, default in zip(row[:3] + row[5:7], usual, strict=True)]
            for word in usual[:2]:
                self.number(index, _with_points(word))
        records = []
        for number, (index, row) in enumerate(self.rows("unit definition", 7, needed=True), 1):
            if self.count(index, row[0]) != number:
                raise self.fault(index, f"unit {number} should come next")
            if row[1] and row[1] not in types:
                raise self.fault(index, f"the type `{row[1][:60]}` is not defined")
            stated = row[3:6] + (types[row[1]] if row[1] else [*row[7:], "", ""][:2])
            act, bias, *words = (cell or default for cell, default in zip(stated, usual, strict=True))
            act_value, bias_value = (self.number(index, _with_points(word)) for word in (act, bias))
            records.append(UnitRow(index, row[6], act_value, bias_value, *words))
        self._confirm("units", len(records))
        return records

    def links(self, count: int) -> tuple[Links, Any, list[tuple[int, int, str]]]:
        """The links, each one's inlet, and the inlets: a line, a unit and the function of a site, if it is one."""
        functions = {row[0]: row[1] for _, row in self.rows("site definition", 2)} | {"": ""}
        inlets: list[tuple[int, int, str]] = []
        rows, owners, seen = self.sections.get("connection definition", []), [], set()
        for index, row in rows:
            target, site = ["", "", *row][-3:-1]
            if len(row) > 3 or not (target or inlets):
                raise self.fault(index, "this row is not a target, a site and links")
            if target or site:
                unit = self._unit(index, target, count) if target else inlets[-1][1]
                if site not in functions or (unit, site) in seen:
                    cause = f"the site `{site[:60]}` is not defined" if site not in functions else "this comes twice"
                    raise self.fault(index, cause)
                seen.add((unit, site))
                inlets.append((index, unit, functions[site]))
            owners.append(len(inlets) - 1)
        places, texts = [index for index, _ in rows], [_with_points(row[-1]) for _, row in rows]
        words = Words(self, [text.replace(":", " ").replace(",", " ") for text in texts], places)
        if (wrong := words.widths != [2 * text.count(":") for text in texts]).any():
            raise self.fault(words.places[wrong][0], "these links are not written as `source:weight`")
        sources, weights = words.numbers().reshape(-1, 2).T
        if (wrong := (sources < 1) | (sources > count) | (sources % 1 != 0)).any():
            raise self.fault(words.line(2 * wrong.argmax()), f"there is no unit {sources[wrong][0]:g}")
        self._confirm("connections", len(sources))
        inlet = np.array(owners, int).repeat(words.widths // 2)
        return Links.of(sources - 1, np.array([unit for _, unit, _ in inlets], int)[inlet], weights), inlet, inlets

    def time_delays(self, count: int) -> list[tuple[int, ...]]:
        """For each unit: its line, its layer, the offsets to its reference unit and sources, and whether it borrows."""
        rows = self.rows("time delay", 6, needed=True)
        if len(rows) != count:
            raise self.fault(rows[-1][0], f"the time delay section has {len(rows):,} rows for {count:,} units")
        found = []
        for number, (index, row) in enumerate(rows):
            values = [self.count(index, cell.removeprefix("-")) * (-1) ** cell.startswith("-") for cell in row[:6]]
            if values[0] != number + 1:
                raise self.fault(index, f"unit {number + 1} should come next")
            if values[5] and not 0 <= number + values[3] < count:
                raise self.fault(index, f"there is no unit {number + 1 + values[3]}")
            found.append((index, values[1], *values[3:]))
        return found
