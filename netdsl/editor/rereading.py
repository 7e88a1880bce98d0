"""Reading a spec again after an edit. Parsing is most of the work, and most lines are as they were."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from lark import Token

from netdsl.errors import Span
from netdsl.graph.parsing import flattened
from netdsl.syntax.parser import Reader
from netdsl.syntax.tree import Node, Statement


class Rereader(Reader):
    """`known` has the statement of each line, by its text, that is one whole statement with no braces."""

    def __init__(self, text: str, known: Mapping[str, Statement]) -> None:
        super().__init__(text, "<spec>")
        self.known = {line: known[line] for line in self.lines if line in known}
        self._whole: set[int] = set()
        self._reused: list[Statement] = []
        self._braces: list[bool] = []  # for each that is open, whether it holds rows of data or a block's body

    def statements(self) -> list[Statement]:
        """In the order of the text, with a network's own after it and not in its body."""
        fresh = [
            replace(each, body=()) if each.keyword == "network" else each for each in flattened(super().statements())
        ]
        self.known |= {self.lines[each.span.line - 1]: each for each in fresh if each.span.line in self._whole}
        return sorted(fresh + self._reused, key=lambda each: each.span.line)

    def parse(self, start: str) -> Any:
        if (tree := super().parse(start)) is None:
            self._reused.clear()
        return tree

    def _significant(self, tokens: Iterator[Token], place: Any) -> Iterator[Token]:
        return super()._significant(self._unknown(tokens, place), place)

    def _unknown(self, tokens: Iterator[Any], place: Any) -> Iterator[Token]:
        """The tokens of all but the known lines."""
        for token in tokens:
            line, begun = self.lines[token.line - 1], self._statement
            if token.type in ("LBRACE", "RBRACE"):
                is_body = any(each.type in ("DATA", "BLOCK") for each in begun)
                self._braces = [*self._braces, is_body] if token.type == "LBRACE" else self._braces[:-1]
            elif token.type == "_NL":
                is_ended = begun and begun[0].line == token.line and begun[-1] != "," and not self._open
                if is_ended and not (any(self._braces) or "{" in line or "}" in line):
                    self._whole.add(token.line)
            elif line in self.known and not (begun or any(self._braces) or line[: token.column - 1].strip()):
                known = self.known[line]
                self._reused.append(known if known.span.line == token.line else _moved(known, token.line))
                place.feed(line[place.column - 1 :])
                continue
            yield token


def _moved(statement: Statement, line: int) -> Statement:
    def span(old: Span) -> Span:
        return Span(old.file, line, old.column, old.length, old.text)

    def node(old: Node) -> Node:
        return Node(old.kind, old.value, tuple(map(node, old.args)), old.span and span(old.span))

    subject, options = tuple(map(node, statement.subject)), tuple(map(node, statement.options))
    value = statement.value and node(statement.value)
    return Statement(statement.keyword, span(statement.span), subject, options, value)
