"""What the parser gives: statements made of nodes, each with its place in the text."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from netdsl.errors import Span

MAX_DEPTH = 100
MAX_NODES = 10_000


@dataclass(frozen=True)
class Node:
    """A value or a formula as written.

    | kind | value | args |
    |---|---|---|
    | `literal` | a number, or a list or array of numbers | |
    | `name`, `text` | the word; the text between the quotes | |
    | `list`, `group` | | the items of `[a, b]`; of `{a, b}` |
    | `call`, `named` | the function; the option | the arguments; the option's value |
    | `operation` | its symbol | one or two operands |
    | `selection` | the layer | a pick for each axis |
    | `slice` | | start, stop and step, each a `blank` where left out |
    | `row`, `arrow` | the text | |
    """

    kind: str
    value: Any = None
    args: tuple[Node, ...] = ()
    span: Span | None = field(default=None, compare=False, repr=False)

    def walk(self) -> Iterator[Node]:
        yield self
        for arg in self.args:
            yield from arg.walk()


@dataclass(frozen=True)
class Statement:
    keyword: str  # the opening word, or else `link` or `shorthand`
    span: Span = field(compare=False)
    subject: tuple[Node, ...] = ()  # the names that it is about; for a link, its ends with the arrows between them
    options: tuple[Node, ...] = ()
    value: Node | None = None  # what follows `=`
    body: tuple[Any, ...] | None = None  # between braces: a network's statements, or the rows and columns of data

    def walk(self) -> Iterator[Node]:
        """Every node outside its body."""
        for node in (*self.subject, *self.options, *filter(None, [self.value])):
            yield from node.walk()
