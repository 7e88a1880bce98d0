"""Text to statements."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from lark import Token, Tree, UnexpectedCharacters, UnexpectedInput, UnexpectedToken

from netdsl.errors import Error, Span, SpecError
from netdsl.syntax.mistakes import explain
from netdsl.syntax.parser_cache import parser
from netdsl.syntax.transformer import Transformer
from netdsl.syntax.tree import MAX_DEPTH, Node, Statement

MAX_FAULTS = 50
_NUMERIC = re.compile(r"(?:[-+0-9.eE,\s\[\]]+|#.*)*+")
_LONG = 200  # characters: a shorter list of numbers is read token by token
_TO_JSON = {
    r"\+(?<![eE]\+)(?=[0-9.])": "",
    r"\.(?<![0-9]\.)(?=[0-9])": "0.",
    r"\.(?<=[0-9]\.)(?![0-9.])": ".0",
    r",\s*\]": "]",
}


def read(text: str, file: str = "<spec>") -> list[Statement]:
    reader = Reader(text, file)
    statements = reader.statements()
    raise_all(reader.faults)
    return statements


def read_value(text: str, start: str = "value") -> Node:
    """One value, formula or link's end, as Python callers and command flags give them."""
    reader = Reader(text.strip(), "<value>")
    tree = reader.parse(start)
    raise_all(reader.faults)
    return Transformer(reader.span).node(tree)


def in_order(faults: list[Error]) -> list[Error]:
    """Each distinct fault once, by its place in the text."""
    distinct = {(fault.message, fault.span): fault for each in faults for fault in (each, *each.others)}
    for fault in distinct.values():
        fault.others = []
    places = {fault: fault.span.outermost if fault.span else Span("", 0) for fault in distinct.values()}
    return sorted(places, key=lambda fault: (places[fault].line, places[fault].column))


def raise_all(faults: list[Error]) -> None:
    """Raise the first fault in the text, with the others attached."""
    if ordered := in_order(faults):
        ordered[0].others = ordered[1:MAX_FAULTS]
        raise ordered[0] from None


class Reader:
    """Feeds Lark's parser a token at a time, and keeps the tokens and the mistakes."""

    def __init__(self, text: str, file: str) -> None:
        self.text = text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
        self.file, self.lines = file, self.text.split("\n")
        self.tokens: list[Token] = []  # with comments and all line ends, for the formatter
        self.faults: list[Error] = []
        self._statement: list[Token] = []  # the tokens since the last statement ended
        self._open: list[Token] = []

    def span(self, token: Any) -> Span:
        return Span(self.file, token.line, token.column, max(1, len(token.rstrip())), self.lines[token.line - 1])

    def statements(self) -> list[Statement]:
        """The statements that are well formed."""
        tree = self.parse("spec")
        return Transformer(self.span).statements(tree, self.faults) if tree else []

    def parse(self, start: str) -> Tree[Token] | None:
        session: Any = parser().parse_interactive(self.text, start=start)
        state, place = session.parser_state, session.lexer_thread.state.line_ctr
        restart = state.state_stack[:], state.value_stack[:]
        while len(self.faults) < MAX_FAULTS:
            try:
                for token in self._significant(session.lexer_thread.lex(state), place):
                    state.feed_token(token)
                    self._statement.append(token)
                    if token.type == "_NL":
                        restart, self._statement = (state.state_stack[:], state.value_stack[:]), []
                    elif token == "{" and len(state.state_stack) > 4 * MAX_DEPTH:
                        raise self._too_deep(token)
                end = Token("$END", "", len(self.text), len(self.lines), len(self.lines[-1]) + 1)
                tree: Tree[Token] = state.feed_token(end, True)
                return tree
            except SpecError as fault:
                self.faults.append(fault)
                break
            except UnexpectedInput as fault:
                found = self._culprit(fault)
                self.faults.append(explain(found, self._statement, self._open, self.tokens, self.span))
                if start != "spec" or found.type == "$END" or not self._skip_statement(found, place):
                    break
                state.state_stack[:], state.value_stack[:] = restart
        return None

    def _significant(self, tokens: Iterator[Token], place: Any) -> Iterator[Token]:
        for token in tokens:
            last = self._statement[-1] if self._statement else None
            if token.type == "LSQB" and last in ("=", "(", ","):
                token = self._numbers(token, place) or token
            self.tokens.append(token)
            if token.type == "COMMENT" or (token.type == "_NL" and (self._open or last == ",")):
                continue
            yield token
            if token.type in ("LPAR", "LSQB"):
                self._open.append(token)
                if len(self._open) > MAX_DEPTH:
                    raise self._too_deep(token)
            elif token.type in ("RPAR", "RSQB"):
                self._open.pop()

    def _too_deep(self, token: Token) -> SpecError:
        return SpecError(f"brackets are nested more than {MAX_DEPTH} deep", self.span(token), "write it more simply")

    def _numbers(self, bracket: Any, place: Any) -> Token | None:
        """A long list of plain numbers as one token, read by the JSON decoder."""
        run = _NUMERIC.match(self.text, bracket.start_pos)
        written = run[0] if run and "[" * 33 not in run[0][:33] else ""
        if len(written) < _LONG or (self._open and written.find("]") < _LONG and self._open[-1] == "["):
            return None
        tidy = written = re.sub("#.*", lambda comment: " " * len(comment[0]), written)
        for repairs in ({}, _TO_JSON):
            for pattern, replacement in repairs.items():
                tidy = re.sub(pattern, replacement, tidy)
            with suppress(ValueError, RecursionError):
                numbers, end = json.JSONDecoder().raw_decode(tidy)
                end = len(written) - len(written.split("]", tidy.count("]", 0, end))[-1])
                text = self.text[bracket.start_pos : bracket.start_pos + end]
                place.feed(text[1:])
                token = Token.new_borrow_pos("NUMBERS", text, bracket)
                token.value = numbers
                return token
        return None

    def _culprit(self, fault: Any) -> Token:
        if isinstance(fault, UnexpectedToken) and fault.token.type in ("$END", "_NL"):
            token: Token = fault.token
            return token
        # In a state that does not expect it, the lexer may take a word for something else; so look afresh.
        start = fault.pos_in_stream if isinstance(fault, UnexpectedCharacters) else fault.token.start_pos
        word = re.compile(r"""[\w.]+|"[^"\n]*"|<?->|\*\*|=>|//|.""", re.DOTALL).match(self.text, start or 0)
        return Token("WORD", word[0] if word else "", start, fault.line, fault.column)

    def _skip_statement(self, found: Any, place: Any) -> bool:
        """Move to the end of a faulty statement. False when it is not clear where that is."""
        first = self._statement[0] if self._statement else found
        end = re.compile(r"(?:.*,[^\S\n]*(?:#.*)?\n)*.*").match(self.text, found.start_pos)
        stop = end.end() if end else len(self.text)
        skipped = re.sub(r'"[^"\n]*"|#.*', "", self.text[first.start_pos : stop])
        skipped += "{" * self.text[stop : stop + 200].lstrip().startswith("{")  # a block that opens a line too late
        if first == "}" or any(skipped.count(pair[0]) != skipped.count(pair[1]) for pair in ("()", "[]", "{}")):
            return False
        place.feed(self.text[place.char_pos : stop])
        self._statement, self._open = [], []
        return True
