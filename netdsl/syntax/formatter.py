"""The standard layout. It changes only spaces and blank lines: words, comments and line breaks stay as written."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby
from typing import Any

from netdsl.syntax.parser import Reader, raise_all

INDENT = "  "
_OPENERS, _CLOSERS = ("(", "[", "{"), (")", "]", "}")
_OPERANDS = ("NAME", "STRING", "NUMBER", "RPAR", "RSQB")
_IN_NUMBERS = re.compile(
    r"(?P<_NL>\n)|(?P<COMMENT>#.*)|(?P<LSQB>\[)|(?P<RSQB>\])|(?P<COMMA>,)|(?P<NUMBER>[^][#,\s]([^][#\n]*[^][#,\s])?)"
)
_IN_ROW = re.compile(r"(?P<_NL>\n)|(?P<ROW>\S.*)")


@dataclass
class _Line:
    depth: int = 0
    code: str = ""
    comment: str = ""


def format_spec(text: str, file: str = "<spec>") -> str:
    """The spec in the standard layout, with its own kind of line end. A spec with a syntax error is refused.

    >>> format_spec("x->h :delay = 1,frozen#old")
    'x -> h: delay=1, frozen  #old\\n'
    """
    reader = Reader(text, file)
    reader.statements()
    raise_all(reader.faults)
    lines = _without_spare_blanks(list(_lines(_words(reader.tokens))))
    return "".join(line + ("\r\n" if "\r\n" in text else "\n") for line in _with_comments(lines))


def _words(tokens: Iterable[Any]) -> Iterator[tuple[str, str]]:
    """Each token's type and text. The two kinds that may span lines are taken apart."""
    for token in tokens:
        if token.type == "NUMBERS":
            yield from (
                (part.lastgroup or "", re.sub(r"\s*,\s*(?=\S)", ", ", part[0]) if part["NUMBER"] else part[0])
                for part in _IN_NUMBERS.finditer(token)
            )
        elif token.type == "ROW":
            yield from ((part.lastgroup or "", part[0].rstrip() or "\n") for part in _IN_ROW.finditer(token))
        else:
            yield token.type, str(token)
    yield "_NL", "\n"


def _lines(words: Iterable[tuple[str, str]]) -> Iterator[_Line]:
    line, statement = _Line(), _Statement()
    opened: list[tuple[str, int]] = []  # each open bracket or block, and the depth of what it holds
    for kind, text in words:
        inside = opened[-1][0] if opened else "block"
        if not line.code and not line.comment:
            runs_on = inside in ("block", "{") and statement.last.endswith(",")
            line.depth = (opened[-1][1] - (text in _CLOSERS) if opened else 0) + (runs_on and inside == "block")
        if kind == "_NL":
            yield line
            line = _Line()
            if inside == "block" and not statement.last.endswith(","):
                statement = _Statement()
        elif kind == "COMMENT":
            line.comment = text.rstrip()
        else:
            block = text == "{" and statement.keyword in ("NETWORK", "DATA", "BLOCK")
            space = " " if block or (text == "}" and inside == "block") else statement.space_before(kind, text, inside)
            line.code += (space if line.code else "") + text
            statement.add(kind, text, inside)
            if block:
                opened.append(("block", 1 + sum(bracket == "block" for bracket, _ in opened)))
                statement = _Statement()
            elif text in _OPENERS:
                opened.append((text, line.depth + 1))
            elif text in _CLOSERS:
                opened.pop()


class _Statement:
    """What has been seen of one statement, as far as spacing depends on it."""

    def __init__(self) -> None:
        self.keyword = self.last = self.last_kind = ""
        self.in_options = False
        self.glued = False  # the last word takes no space after it

    def space_before(self, kind: str, text: str, inside: str) -> str:
        if self.last_kind == "ROLE":
            return " " * (len("output ") - len(self.last)) or " "
        applied = text in ("(", "[") and self.last_kind in ("NAME", "STRING")
        separator = text in (",", ":", *_CLOSERS) and not (text == ":" and self.last == ",")
        return "" if self.glued or applied or separator or self._joins(kind, text, inside) else " "

    def add(self, kind: str, text: str, inside: str) -> None:
        sign = kind in ("PLUS", "MINUS") and self.last_kind not in _OPERANDS
        self.glued = text in _OPENERS or sign or self._joins(kind, text, inside) or (text == ":" and inside == "[")
        self.in_options |= text == ":" and inside == "block"
        self.keyword, self.last, self.last_kind = self.keyword or kind, text, kind

    def _joins(self, kind: str, text: str, inside: str) -> bool:
        """An operator with no space on either side."""
        if text == "=":
            return self.in_options or inside != "block"
        if kind == "MINUS":
            return self.keyword == "NETWORK" and not self.in_options and inside == "block"
        return text in ("^", "@", "..") and not (text == ".." and self.last.endswith("."))


def _without_spare_blanks(lines: list[_Line]) -> list[_Line]:
    """One blank line at most, and none at the edges of a file or a block."""
    kept: list[_Line] = []
    waiting = False
    for line in lines:
        if not line.code and not line.comment:
            waiting = True
            continue
        if waiting and kept and not kept[-1].code.endswith(_OPENERS) and not line.code.startswith(_CLOSERS):
            kept.append(_Line())
        kept.append(line)
        waiting = False
    return kept


def _with_comments(lines: list[_Line]) -> Iterator[str]:
    """Comments at the ends of neighbouring lines are lined up."""
    for both, run in groupby(lines, lambda line: bool(line.code and line.comment)):
        pairs = [(INDENT * line.depth + line.code, line.comment) for line in run]
        width = max(len(code) for code, _ in pairs) + 2 if both else 0
        yield from ((code.ljust(width) + comment).rstrip() for code, comment in pairs)
