"""A worked step as sections of lines, and its four formats."""

from __future__ import annotations

import json
import math
import re
import textwrap
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from netdsl.drawing.tikz import escape_latex
from netdsl.errors import Error, suggest
from netdsl.files import PathLike, write_atomically
from netdsl.formula import Expr
from netdsl.report.explain.maths import Latex, Notation, Quantity

FORMATS = {"text": ".txt", "markdown": ".md", "latex": ".tex", "json": ".json"}
WIDTH = 110


@dataclass
class Line:
    quantity: Quantity
    formula: Expr | None = None
    note: str = ""

    def parts(self, notation: Notation) -> tuple[list[str], list[str], str]:
        """The formula's terms, the same with the numbers put in, and the result. What would only repeat is empty."""
        result = notation.number(self.quantity.value)
        if self.formula is None:
            return [], [], result
        symbols, numbers = notation.symbols(self.formula), notation.numbers(self.formula)
        return symbols if self.formula.leaves() else [], numbers if numbers != [result] else [], result


@dataclass
class Section:
    title: str
    notes: list[str] = field(default_factory=list)
    lines: list[Line] = field(default_factory=list)


@dataclass(repr=False)
class Explanation:
    """Prints as text, and shows as Markdown in a notebook. `explanation["net(h)"]` is a line's result."""

    title: str
    sections: list[Section]
    digits: int = 6

    def __getitem__(self, name: str) -> float:
        notation = Notation(self.digits)
        values = {notation.name(line.quantity): line.quantity.value for part in self.sections for line in part.lines}
        if name not in values:
            raise Error(f"no line works out `{name}`", help=suggest(name, values))
        return values[name]

    def render(self, format: str) -> str:
        if format not in FORMATS:
            raise Error(f"there is no format `{format}`", help=suggest(format, FORMATS))
        return json.dumps(self.data(), indent=2) + "\n" if format == "json" else str(getattr(self, format)())

    def save(self, path: PathLike) -> None:
        """In the format that the extension names."""
        write_atomically(path, self.render(format_of(path)))

    def data(self) -> dict[str, Any]:
        """What the JSON holds. Values are not rounded, and one that is not finite is None."""
        notation = Notation(self.digits)

        def entry(line: Line) -> dict[str, Any]:
            (symbols, numbers, _), value = line.parts(notation), line.quantity.value
            texts = {"formula": " ".join(symbols), "numbers": " ".join(numbers), "note": line.note}
            named = {"name": notation.name(line.quantity), "value": value if math.isfinite(value) else None}
            return named | {key: text or None for key, text in texts.items()}

        parts = [{"title": s.title, "notes": s.notes, "lines": list(map(entry, s.lines))} for s in self.sections]
        return {"title": self.title, "sections": parts}

    def text(self) -> str:
        notation, rows = Notation(self.digits), [self.title, "=" * len(self.title)]
        for section in self.sections:
            rows += ["", section.title, "-" * len(section.title)]
            rows += [row for note in section.notes for row in textwrap.wrap(note, WIDTH, break_on_hyphens=False)]
            rows += [""] * bool(section.notes and section.lines)
            rows += [row for line in section.lines for row in _as_text(line, notation)]
        return "\n".join(rows) + "\n"

    def markdown(self) -> str:
        notation, blocks = Notation(self.digits), [f"# {_escape_markdown(self.title)}"]
        for section in self.sections:
            blocks += [f"## {_escape_markdown(section.title)}", *map(_escape_markdown, section.notes)]
            rows = ["| quantity | formula | with the numbers | result |", "|---|---|---|---|"]
            for line in section.lines:
                symbols, numbers, result = line.parts(notation)
                formula = " ".join(filter(None, [_code(" ".join(symbols)), _escape_markdown(line.note)]))
                rows.append(
                    f"| {_code(notation.name(line.quantity))} | {formula} | {_code(' '.join(numbers))} | {result} |"
                )
            blocks += ["\n".join(rows)] * bool(section.lines)
        return "\n\n".join(blocks) + "\n"

    def latex(self) -> str:
        """A whole document. Each line is a paragraph of inline mathematics, so that long sums break by themselves."""
        notation, blocks = Latex(self.digits), [_PREAMBLE, rf"\section*{{{escape_latex(self.title)}}}"]
        for section in self.sections:
            blocks += [rf"\subsection*{{{escape_latex(section.title)}}}", *map(escape_latex, section.notes)]
            for line in section.lines:
                symbols, numbers, result = line.parts(notation)
                sides = filter(None, [notation.name(line.quantity), " ".join(symbols), " ".join(numbers), result])
                note = rf"\quad({escape_latex(line.note)})" if line.note else ""
                blocks.append(rf"\hangindent=2em ${' = '.join(sides)}${note}")
        return "\n\n".join([*blocks, r"\end{document}"]) + "\n"

    __str__ = __repr__ = text
    _repr_markdown_ = markdown


_PREAMBLE = r"""\documentclass{article}
\usepackage{amsmath}
\usepackage[margin=2cm]{geometry}
\setlength{\parskip}{0.5ex}
\begin{document}
\raggedright"""


def format_of(path: PathLike) -> str:
    by_extension = {extension: name for name, extension in FORMATS.items()}
    if (extension := Path(path).suffix.lower()) not in by_extension:
        raise Error(f"cannot tell the format of `{path}`", help=f"end its name in one of {', '.join(by_extension)}")
    return by_extension[extension]


def _as_text(line: Line, notation: Notation) -> list[str]:
    """On one row if it fits, and otherwise with the equals signs under one another."""
    symbols, numbers, result = line.parts(notation)
    name, sides = f"  {notation.name(line.quantity)}", list(filter(None, [symbols, numbers, [result]]))
    note = f"   ({line.note})" if line.note else ""
    if len(row := " = ".join([name, *map(" ".join, sides)]) + note) <= WIDTH:
        return [row]
    rows: list[str] = []
    for first, *others in sides:
        rows.append(f"{' ' * len(name) if rows else name} = {first}")
        for term in others:
            if len(rows[-1]) + len(term) >= WIDTH:
                rows.append(" " * (len(name) + 2))
            rows[-1] += f" {term}"
    return [*rows[:-1], rows[-1] + note]


def _escape_markdown(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>&|$~#!]", r"\\\g<0>", text)


def _code(text: str) -> str:
    """A code span for a table's cell, fenced by more backticks than it holds."""
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return text and fence + text.replace("|", r"\|") + fence
