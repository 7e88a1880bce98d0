"""What an editor says of blocks, and of the names that exist only inside one."""

from __future__ import annotations

from collections.abc import Iterator

from netdsl.editor.glossary import Word
from netdsl.errors import Span
from netdsl.graph.expansion import find_block
from netdsl.syntax.blocks import Block, library, write_statement
from netdsl.syntax.scope import Scope
from netdsl.syntax.tree import Node, Statement
from netdsl.syntax.writer import write_name, write_node


def describe(block: Block, scope: Scope) -> Word:
    help = "a declared block" if block.name in scope.blocks else library()[block.name][1]
    return Word(block.name, "function", f"block {block.head}", help)


def usable(scope: Scope) -> list[Block]:
    """The spec's own blocks, those that it took in, and the library's."""
    return [block for name in dict.fromkeys([*scope.blocks, *library()]) if (block := find_block(scope, name))]


def parameters(block: Block) -> list[Word]:
    return [Word(name, "option", block.head, f"a parameter of `{block.name}`", "=") for name, _ in block.parameters]


def local_names(declaration: Statement, scope: Scope) -> Iterator[tuple[Word, Span | None]]:
    """A block's parameters, layers, `let` values and named links, each with its place.

    It takes the statement, since a block that is still being typed may not yet be a valid one.
    """
    head = declaration.subject[0]
    for node in head.args:
        if node.kind in ("name", "named"):
            yield Word(node.value, "name", write_node(node), f"a parameter of `{head.value}`"), node.span
    for statement in declaration.body or ():
        for node in _declared(statement):
            form = write_statement(statement)
            yield Word(write_name(node.value), "name", form, f"in the block `{head.value}`"), node.span
            yield from _inner_layers(node.value, statement, scope)


def _declared(statement: Statement) -> list[Node]:
    if statement.keyword in ("hidden", "let"):
        return list(statement.subject)
    names = (option.args[0] for option in statement.options if (option.kind, option.value) == ("named", "name"))
    return [node for node in names if node.kind in ("name", "text")]


def _inner_layers(name: str, use: Statement, scope: Scope) -> Iterator[tuple[Word, Span | None]]:
    """Those of the block that the statement uses, if it uses one."""
    if use.value and use.value.kind == "call" and (block := find_block(scope, use.value.value)):
        prefix = name + ".0" * any(option.value == "repeat" for option in use.options)
        for statement in (each for each in block.body if each.keyword == "hidden"):
            for node in statement.subject:
                form, help = write_statement(statement), f"in the block `{block.name}`"
                yield Word(write_name(f"{prefix}.{node.value}"), "name", form, help), node.span
