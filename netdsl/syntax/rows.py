"""Inline examples, between text and numbers."""

from __future__ import annotations

import math
import re
from dataclasses import replace

from netdsl.errors import Span, SpecError
from netdsl.syntax.transformer import number, unquote
from netdsl.syntax.writer import quote, write_number

Cell = float | str  # NaN for `?`; text is a class label. Picture strings are already spread into 0s and 1s.
Steps = tuple[tuple[Cell, ...], ...]

CELL = re.compile(r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|->|;|(?:(?!->)[^\s,;])+""")
_NUMBER = re.compile(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?")
_PIXELS = {"#": 1.0, ".": 0.0, "?": math.nan}


def read_row(text: str, span: Span | None = None) -> tuple[Steps, Steps]:
    """The inputs and the targets at each step."""
    steps: list[list[list[Cell]]] = [[[]]]  # step, side of the arrow, cell

    def fault(message: str, remedy: str, cell: re.Match[str] | None = None) -> SpecError:
        exact = span and cell and "\n" not in text[: cell.start()]
        place = (
            replace(span, column=span.column + cell.start(), length=len(cell[0])) if span and cell and exact else span
        )
        return SpecError(message, place, remedy)

    if "," in text and (cell := _decimal_comma(text)):
        raise fault(
            f"`{cell[0]}` may be one number or two", "write decimals with a point; put a space after a comma", cell
        )
    for cell in CELL.finditer(text):
        word, sides = cell[0], steps[-1]
        quoted = len(word) > 1 and word[0] == word[-1] and word[0] in "\"'"
        if _NUMBER.fullmatch(word):
            sides[-1].append(float(number(word, span)))
        elif word == "?":
            sides[-1].append(math.nan)
        elif word == ";":
            steps.append([[]])
        elif word == "->":
            if len(sides) == 2:
                raise fault("this step has two arrows", "separate the steps of a sequence with `;`", cell)
            sides.append([])
        elif quoted and word[1:-1] and set(word[1:-1]) <= _PIXELS.keys():
            sides[-1] += [_PIXELS[pixel] for pixel in word[1:-1]]
        elif len(sides) == 2 and (quoted or word[0].isalnum() or word[0] == "_"):
            sides[-1].append(unquote(word) if quoted else word)
        else:
            remedy = 'write numbers, `?`, or pictures of `#` and `.` in quotes such as "#.#"; labels follow the arrow'
            raise fault(f"`{word[:40]}` is not a number or a picture", remedy, cell)
    if len(steps) > 1 and steps[-1] == [[]]:
        steps.pop()
    if not all(side for sides in steps for side in sides):
        raise fault("this row has a step with no inputs, or an arrow with no targets", "write it like `1 0 -> 1`")
    return tuple(tuple(sides[0]) for sides in steps), tuple(tuple(sides[1]) if sides[1:] else () for sides in steps)


def _decimal_comma(text: str) -> re.Match[str] | None:
    """Such as `0,5`, in a row where spaces and not commas are what separate the cells."""
    bare = re.sub(r""""[^"]*"|'[^']*'""", lambda quoted: "_" * len(quoted[0]), text)
    return re.search(r"[0-9]+,[0-9]+", bare) if re.search(r"[0-9]\s+[-+]?[0-9]", bare) else None


def write_row(inputs: Steps, targets: Steps) -> str:
    sides = (
        (" ".join(map(_write_cell, cells)) for cells in step if cells) for step in zip(inputs, targets, strict=True)
    )
    return "; ".join(map(" -> ".join, sides))


def _write_cell(cell: Cell) -> str:
    if isinstance(cell, str):
        if cell and set(cell) <= _PIXELS.keys():  # escaped, or it would read back as a picture
            return f'"\\u{{{ord(cell[0]):x}}}{cell[1:]}"'
        return cell if cell.isascii() and cell.isidentifier() else quote(cell)
    return "?" if math.isnan(cell) else write_number(cell)
