"""Blocks as written: their definitions, the library of them, and a body with a use's names put in."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from pathlib import Path

from netdsl.errors import Span, SpecError
from netdsl.syntax.definitions import Parameters, parameters_of, write_head
from netdsl.syntax.parser import read
from netdsl.syntax.tree import MAX_DEPTH, MAX_NODES, Node, Statement
from netdsl.syntax.writer import write_name, write_node

LIBRARY = Path(__file__).parent.parent / "blocks"
BODY_KEYWORDS = ("hidden", "link", "settle", "integrate", "penalty", "let")


@dataclass(frozen=True)
class Block:
    """A named part of a network, with parameters."""

    name: str
    parameters: Parameters
    result: str
    body: tuple[Statement, ...]
    span: Span | None = field(default=None, compare=False)

    @classmethod
    def of(cls, statement: Statement) -> Block:
        head, result = statement.subject
        block = cls(head.value, parameters_of("block", head), result.value, statement.body or (), head.span)
        for inner in block.body:
            if inner.keyword not in BODY_KEYWORDS:
                remedy = "a block holds hidden layers and links; its inputs are its parameters"
                raise SpecError(f"a block cannot hold this `{inner.keyword}` statement", inner.span, remedy)
            for node in inner.subject if inner.keyword in ("hidden", "let") else ():
                if node.value in dict(block.parameters):
                    raise SpecError(f"`{node.value}` is a parameter of `{block.name}`", node.span, "rename one of them")
        if block.result not in block.layers:
            remedy = f"declare it inside the block, as in `hidden {write_name(block.result)}[8]`"
            raise SpecError(f"the block `{block.name}` has no layer `{block.result}` to give", result.span, remedy)
        return block

    @property
    def layers(self) -> list[str]:
        return [node.value for statement in self.body if statement.keyword == "hidden" for node in statement.subject]

    @cached_property
    def own_names(self) -> set[str]:
        """The names of its layers and links, and any that it writes for parts of the blocks it uses, as `a.gate`."""
        options = (option for statement in self.body if statement.keyword == "link" for option in statement.options)
        links = [str(option.args[0].value) for option in options if (option.kind, option.value) == ("named", "name")]
        written = (str(part.value) for statement in self.body for part in statement.walk())
        inside = tuple(f"{layer}." for layer in self.layers)
        return {*self.layers, *links, *(name for name in written if name.startswith(inside))}

    @property
    def head(self) -> str:
        return f"{write_head(self.name, self.parameters)} -> {write_name(self.result)}"

    def __str__(self) -> str:
        return "\n".join([f"block {self.head} {{", *(f"  {write_statement(each)}" for each in self.body), "}"])


@cache
def library() -> dict[str, tuple[Path, str]]:
    """The file of each block that ships with netdsl, and the comment above it, which is its help."""
    texts = {path: path.read_text(encoding="utf-8") for path in sorted(LIBRARY.glob("*.net"))}
    pattern = re.compile(r"^((?:# .*\n)*)block (\w+)", re.MULTILINE)
    return {
        name: (path, " ".join(line[2:] for line in comment.splitlines()))
        for path, text in texts.items()
        for comment, name in pattern.findall(text)
    }


def library_block(name: str) -> Block | None:
    return _blocks_in(library()[name][0])[name] if name in library() else None


@cache
def _blocks_in(path: Path) -> dict[str, Block]:
    """A file is parsed when one of its blocks is first used."""
    return {block.name: block for block in map(Block.of, read(path.read_text(encoding="utf-8"), str(path)))}


def with_nodes(statement: Statement, change: Callable[[Node], Node]) -> Statement:
    subject, options = tuple(map(change, statement.subject)), tuple(map(change, statement.options))
    return replace(statement, subject=subject, options=options, value=statement.value and change(statement.value))


def substituted(node: Node, values: Mapping[str, Node], used_at: Span | None = None) -> Node:
    """The node with a value in place of each of these names, and with the place of use added to its own places."""
    room = MAX_NODES

    def visit(part: Node, depth: int) -> Node:
        nonlocal room
        span = replace(part.span, used_at=used_at) if part.span and used_at else part.span
        args = tuple(visit(arg, depth + 1) for arg in part.args)
        value = values.get(part.value) if part.kind in ("name", "text", "selection", "call") else None
        if value is None or (part.kind == "call" and not _is_function(value)):
            return Node(part.kind, part.value, args, span)
        room -= sum(1 for _ in value.walk())
        if room < 0 or depth + _depth(value) > MAX_DEPTH:
            message = f"this expands to more than {MAX_NODES:,} parts, or more than {MAX_DEPTH} deep"
            raise SpecError(message, span, "give that argument a layer of its own")
        if part.kind == "call":  # the parameter is an activation or a block, which may bring arguments of its own
            return Node("call", value.value, args + value.args, span)
        if part.kind != "selection":
            return replace(value, span=span)
        if value.kind not in ("name", "text", "selection") or (value.args and args):
            message = f"`{part.value}` must be a layer here, and is given `{write_node(value)[:40]}`"
            raise SpecError(message, span, "give a layer's name")
        return Node("selection", value.value, args or value.args, span)

    return visit(node, 0)


def _is_function(value: Node) -> bool:
    """Whether an argument could be an activation or a block."""
    return value.kind in ("name", "call") and "." not in value.value and value.value != "size"


def _depth(node: Node) -> int:
    return 1 + max(map(_depth, node.args), default=0)


def write_statement(statement: Statement) -> str:
    subject = (" " if statement.keyword == "link" else ", ").join(map(write_node, statement.subject))
    value = write_node(statement.value) if statement.value else ""
    parts = [statement.keyword * (statement.keyword != "link"), subject, "=" * bool(subject and value), value]
    options = ": " + ", ".join(map(write_node, statement.options)) if statement.options else ""
    return " ".join(filter(None, parts)) + options
