"""Lark's tree to nodes and statements."""

from __future__ import annotations

import math
import re
from collections.abc import Callable
from typing import Any

from lark import Token

from netdsl.errors import Error, Span, SpecError
from netdsl.syntax.tree import MAX_DEPTH, Node, Statement

_ESCAPE = re.compile(r"""\\(["'\\]|u\{[0-9a-fA-F]{1,5}\}|u\{10[0-9a-fA-F]{4}\})""")


def unquote(string: str) -> str:
    r"""The text in quotes. Only \", \', \\ and \u{a} are escapes, so that a path such as "C:\new" stays as typed."""
    return _ESCAPE.sub(lambda found: chr(int(found[1][2:-1], 16)) if found[1][0] == "u" else found[1], string[1:-1])


def number(text: str, span: Span | None) -> int | float:
    if not math.isfinite(value := float(text)):
        raise SpecError("this number is too large", span, "numbers must lie within ±1.8e308")
    return int(text) if len(text) < 400 and text.isdecimal() else value


class Transformer:
    def __init__(self, span: Callable[[Token], Span]) -> None:
        self.span = span

    def statements(self, tree: Any, faults: list[Error]) -> list[Statement]:
        found = []
        for child in tree.children:
            try:
                found.append(self._statement(child, faults))
            except SpecError as fault:
                faults.append(fault)
        return found

    def _statement(self, tree: Any, faults: list[Error]) -> Statement:
        head, *parts = tree.children
        options = next((self._nodes(part.children) for part in parts if getattr(part, "data", "") == "options"), ())
        if tree.data == "link":
            ends = self._nodes(head.children)
            return Statement("link", ends[1].span or self.span(head.children[1]), ends, options)
        body: tuple[Any, ...] | None = None
        value, subject = None, parts[:1]
        match tree.data:
            case "network":
                body = tuple(self.statements(parts[-1], faults))
            case "block":
                subject, body = [parts[0], parts[2]], tuple(self.statements(parts[3], faults))
            case "data" if parts[-1]:
                body = self._nodes(parts[-1].children)
            case "shorthand" | "let" | "define":
                value = self.node(parts[1])
            case "penalty":
                subject, value = [], self.node(parts[0])
            case "layers":
                subject, value = parts[:-2], parts[-2] and self.node(parts[-2])
            case "settle":
                subject = parts[:-1]
            case "set" if parts[0].data == "chain":
                subject = parts[0].children
        keyword = "shorthand" if tree.data == "shorthand" else str(head)
        return Statement(keyword, self.span(head), self._nodes(subject), options, value, body)

    def _nodes(self, trees: list[Any], depth: int = 0) -> tuple[Node, ...]:
        return tuple([self.node(tree, depth) for tree in trees if tree is not None])

    def node(self, tree: Any, depth: int = 0) -> Node:
        if isinstance(tree, Token):
            kind = {"ROW": "row", "ARROW": "arrow", "SIZE": "name"}[tree.type]
            return Node(kind, tree.strip(), (), self.span(tree))
        parts, depth = tree.children, depth + 1
        token = next((part for part in parts if isinstance(part, Token)), None)
        span = None if token is None else self.span(token)
        if depth > MAX_DEPTH and span:
            raise SpecError(f"this formula is more than {MAX_DEPTH} operations deep", span, "split it over layers")
        match tree.data:
            case "number":
                return Node("literal", number(parts[0], span), (), span)
            case "numbers":
                return Node(
                    "literal", parts[0].value, (), span and Span(span.file, span.line, span.column, 1, span.text)
                )
            case "name":
                return Node("name", str(parts[0]), (), span)
            case "text":
                return Node("text", unquote(parts[0]), (), span)
            case "call" | "named":
                return Node(str(tree.data), str(token), self._nodes(parts[1:], depth), span)
            case "list":
                return Node("list", None, self._nodes(parts[1:], depth), span)
            case "operation" | "sign":
                operands = self._nodes([part for part in parts if part is not token], depth)
                if tree.data == "sign" and token == "+":
                    return operands[0]
                if tree.data == "sign" and operands[0].kind == "literal":
                    return Node("literal", -operands[0].value, (), span)
                return Node("operation", str(token), operands, span)
            case "slice":
                bounds = [part for part in parts if part is not token]
                return Node("slice", None, tuple(self.node(b, depth) if b else Node("blank") for b in bounds), span)
            case "selection":
                label = self.node(parts[0])
                picks = self._nodes(parts[1].children, depth) if parts[1] else ()
                return Node("selection", label.value, picks, label.span)
            case "computed":
                label = self.node(parts[0])
                return Node("named", label.value, (self.node(parts[1]),), label.span)
        items = self._nodes(parts, depth)
        return Node("group" if tree.data == "end" else "list", None, items, items[0].span)
